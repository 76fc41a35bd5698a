/* Names the frames of a Julia process, and separates Julia code from runtime internals. */
#include "binary/debug/lines.h"
#include "runtime/julia/jit_object.h"
#include "runtime/julia/julia.h"

/* In function.symbol, since `wrapper` is no part of a function's identity. */
#define INLINED "inlined"

/* What is known of one return address in compiled Julia code. */
struct place {
    const struct method *method;
    const char *container; /* used as the module of code that is not a method */
    struct source_frame sources[MAX_INLINE_DEPTH];
    int depth;
};

/* Functions whose whole job is to get memory or a task for their caller. */
static bool is_allocator(const struct method *method)
{
    static const char *const parts[] = {"_growend", "_growbeg", "array_new_memory", "_string_n"};

    /* Core.eval is the only frame for allocations by interpreted code. */
    if (g_str_equal(method->module, "Core"))
        return !g_str_equal(method->name, "eval");
    if (!g_str_equal(method->module, "Base"))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (strstr(method->name, parts[i]))
            return true;
    return g_str_equal(method->name, "Task");
}

static const char *plain_file(const char *file)
{
    while (file && g_str_has_prefix(file, "./"))
        file += 2;
    return file;
}

static void add_frame(struct profile *profile, GPtrArray *frames, struct function function,
                      const struct source_frame *source)
{
    function.qualified = function.interpreted = true;
    g_ptr_array_add(frames, (void *)profile_frame(profile, profile_function(profile, function),
                                                  plain_file(source->file), MAX(source->line, 0)));
}

/* Debug data has no modules, so guess from the file. Only Julia's own files have relative paths. */
static const char *guess_module(struct julia *julia, const char *file, const char *otherwise)
{
    const char *known =
        g_hash_table_lookup(julia->module_of_file, profile_string(julia->context->profile, file));

    if (file && g_str_equal(file, "boot.jl"))
        return "Core";
    if (file && !strchr(file, '/') && g_str_has_suffix(file, ".jl"))
        return "Base";
    return known ? known : otherwise;
}

/* An inlined function has no method object to identify it, so its caller is charged. */
static void add_inlined(struct julia *julia, const struct source_frame *source,
                        const struct method *outer, GPtrArray *frames)
{
    const char *file = plain_file(source->file);
    g_autofree char *name = g_strdup(source->name ? source->name : "");

    if (g_str_has_suffix(name, ";"))
        name[strlen(name) - 1] = '\0';
    if (*name)
        add_frame(julia->context->profile, frames,
                  (struct function){.module = g_strcmp0(file, outer->file) == 0
                                                  ? outer->module
                                                  : guess_module(julia, file, outer->module),
                                    .name = name,
                                    .file = file,
                                    .symbol = INLINED,
                                    .wrapper = true},
                  source);
}

static void name_place(struct julia *julia, const struct place *place, GPtrArray *frames)
{
    struct profile *profile = julia->context->profile;
    const struct source_frame *outermost = &place->sources[MAX(place->depth - 1, 0)];
    struct method method = {NULL, outermost->name, plain_file(outermost->definition_file),
                            outermost->definition_line};

    if (place->method && place->method->file) {
        method = *place->method;
    } else if (place->method) {
        method.module = place->method->module;
        method.name = place->method->name;
    } else if (method.name) {
        /* Top-level code has no method, and a precompiled file's methods may be unread. */
        method.module = guess_module(julia, method.file, place->container);
    } else {
        /* A stub between calling conventions, or one that binds a ccall. */
        add_frame(profile, frames,
                  (struct function){.module = place->container, .name = "[stub]", .wrapper = true},
                  outermost);
        return;
    }
    for (int i = 0; i < place->depth - 1; i++)
        add_inlined(julia, &place->sources[i], &method, frames);
    add_frame(profile, frames,
              (struct function){.module = method.module,
                                .name = method.name,
                                .file = method.file,
                                .line = method.line,
                                .wrapper = is_allocator(&method)},
              outermost);
}

/* A nameless frame still counts as Julia code, or the code that loaded it would be charged. */
static void add_nameless(const struct julia_process *process, GPtrArray *frames)
{
    struct profile *profile = process->julia->context->profile;
    struct function function = {.name = "[jit]", .interpreted = true};

    if (process->registry)
        warn(process->julia->context, DIAG_UNKNOWN_NAMES,
             "no method could be read from Julia's DebugRegistry, so JIT frames have no "
             "names; use Julia 1.10 or 1.12");
    g_ptr_array_add(frames,
                    (void *)profile_frame(profile, profile_function(profile, function), NULL, 0));
}

static bool name_jit_frame(struct julia_process *process, uint64_t address, GPtrArray *frames)
{
    struct place place = {.method = jit_method(process, address), .container = "Main"};
    uint64_t offset;
    struct binary *binary = jit_binary(process, address, &offset);

    if (binary)
        place.depth = binary_source_at(binary, JIT_CODE_BASE + offset, place.sources);
    if (place.method || binary)
        name_place(process->julia, &place, frames);
    else if (jit_is_empty(process->jit))
        add_nameless(process, frames);
    return frames->len > 0;
}

static void name_precompiled_frame(struct julia_process *process, const struct module *module,
                                   uint64_t address, GPtrArray *frames)
{
    julia_learn_precompiled(process);

    struct place place = {.method = julia_function_at(module, address), .container = module->name};

    place.depth = binary_source_at(module->binary, address, place.sources);
    if (!julia_module(module)->count)
        warn(process->julia->context, DIAG_UNKNOWN_NAMES,
             "the methods of %s could not be read from the process, so the modules of its "
             "frames are guesses; use Julia 1.10 or 1.12",
             module->name);
    if (place.method || place.depth || julia_module(module)->count)
        name_place(process->julia, &place, frames);
}

static struct module *module_by_id(const struct image *image, uint32_t id)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->id == id)
            return mapping->module;
    return NULL;
}

static bool look_up(struct julia_process *process, uint64_t raw, GPtrArray *frames)
{
    if (FRAME_KIND(raw) == FRAME_ANONYMOUS)
        return name_jit_frame(process, FRAME_VALUE(raw), frames);

    struct module *module =
        FRAME_KIND(raw) == FRAME_NATIVE ? module_by_id(process->image, FRAME_MODULE(raw)) : NULL;
    uint64_t address;

    if (!module || !julia_module(module) ||
        !binary_address_of(module->binary, FRAME_OFFSET(raw), &address))
        return false;
    if (julia_module(module)->role == ROLE_PRECOMPILED) {
        name_precompiled_frame(process, module, address, frames);
        return frames->len > 0;
    }
    /* A stack ends at the allocator's caller, wherever in the allocator it was taken. */
    return julia_module(module)->role == ROLE_RUNTIME && julia_function_at(module, address);
}

bool julia_name_frame(struct julia_process *process, uint64_t raw, GPtrArray *frames)
{
    GPtrArray *known = g_hash_table_lookup(process->frames, GSIZE_TO_POINTER(raw));

    if (!known) {
        g_autoptr(GPtrArray) found = g_ptr_array_new();

        if (!look_up(process, raw, found))
            return false;
        known = g_steal_pointer(&found);
        g_hash_table_insert(process->frames, GSIZE_TO_POINTER(raw), known);
    }
    g_ptr_array_extend(frames, known, NULL, NULL);
    return true;
}

static bool is_glue(const struct frame *frame, const struct frame *callee)
{
    const struct function *function = frame->function;

    /* The entry that unboxes a method's arguments has that method's name, but no line. */
    if (function->interpreted)
        return g_str_equal(function->name, "[stub]") ||
               (function == callee->function && callee->line && !frame->line);
    return function->module && g_str_has_prefix(function->module, "libjulia-internal");
}

/* Leaves out the runtime's frames between two Julia functions, as Julia's stack traces do. */
void julia_edit_stack(GPtrArray *frames)
{
    bool in_julia = false;
    guint kept = 0;

    FOR_EACH_POINTER (const struct frame, frame, frames) {
        if (!in_julia || !is_glue(frame, frames->pdata[kept - 1]))
            frames->pdata[kept++] = (void *)frame;
        in_julia |= frame->function->interpreted;
    }
    g_ptr_array_set_size(frames, (gint)kept);
}
