/* The struct language for Julia. */
#include "runtime/julia/julia.h"

#include "binary/elf/symbols.h"

DEFINE_BPF_CODE(julia, STACK_MAPS);

static void *create(const struct context *context)
{
    return NEW(struct julia, .context = context, .module_of_file = g_hash_table_new(NULL, NULL));
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct julia *)state)->module_of_file);
    g_free(state);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    guint before = probes->len;

    julia_plan(((struct julia *)state)->context, module, probes);
    /* Julia blocks all signals while it loads its runtime, but not for its system image. */
    module->starts_later = probes->len > before;
}

static struct julia_process *process_of(const struct image *image)
{
    return image ? image->source_data[ORIGIN_JULIA] : NULL;
}

static struct julia_process *add_process(struct julia *julia, struct image *image)
{
    struct julia_process *process = process_of(image);

    if (process)
        return process;
    process =
        NEW(struct julia_process, .julia = julia, .image = image,
            .symbols = g_hash_table_new(NULL, NULL), .modules = g_hash_table_new(NULL, NULL),
            .types = g_hash_table_new(NULL, NULL), .type_ids = g_hash_table_new(NULL, NULL),
            .frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
            .jit = jit_new(), .noted = julia_new_notes());
    return image->source_data[ORIGIN_JULIA] = process;
}

static const struct mapping *find_role(const struct image *image, enum julia_role role)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (julia_module(mapping->module) && julia_module(mapping->module)->role == role)
            return mapping;
    return NULL;
}

/* Returns the address of the variable `name`, or 0, and stores it in `setting` for the probes. */
static uint64_t locate(const struct julia_process *process, const struct mapping *mapping,
                       const char *name, unsigned setting)
{
    const struct symbol *symbol = mapping ? binary_symbol(mapping->module->binary, name) : NULL;

    if (!symbol)
        return 0;
    kernel_set(process->julia->context->kernel, process->image->pid, process->image->id, setting,
               mapping->bias + symbol->address);
    return mapping->bias + symbol->address;
}

static void set_up_runtime(struct julia_process *process, const struct mapping *runtime)
{
    const struct context *context = process->julia->context;
    const struct julia_module *data = julia_module(runtime->module);

    process->minor = data->minor;
    process->runtime = *runtime;
    if (context->supplies & SUPPLY_GC_FIGURES)
        julia_start_gc(process, runtime);
    if (!(context->supplies & SUPPLY_OBJECTS))
        return;
    if (data->sees_collections)
        kernel_set(context->kernel, process->image->pid, process->image->id, SETTING(julia.sweep),
                   1);
    if (data->counts_objects)
        context->profile->data.measured |= ALLOCATION_COUNTERS;
    if (data->counts_tasks)
        context->profile->data.measured |= HAS(TASKS);
}

static bool prepare(void *state, struct image *image)
{
    const struct mapping *runtime = find_role(image, ROLE_RUNTIME);
    const struct mapping *compiler = find_role(image, ROLE_COMPILER);

    if (!runtime)
        return false;
    struct julia_process *process = add_process(state, image);
    const struct context *context = process->julia->context;

    if (!process->runtime.module)
        set_up_runtime(process, runtime);
    if (!(context->supplies & SUPPLY_FRAMES))
        return process->gc != NULL;
    process->small_types = locate(process, find_role(image, ROLE_LOADER), "jl_small_typeof",
                                  SETTING(julia.small_types));
    process->registry = locate(process, compiler, "_ZL13DebugRegistry", SETTING(julia.registry));
    if (compiler && !process->registry)
        warn(context, DIAG_UNKNOWN_NAMES,
             "%s lacks the symbol DebugRegistry, so JIT frames have no names; use Julia 1.10 "
             "or 1.12, not stripped",
             compiler->module->name);
    julia_learn_precompiled(process);
    jit_learn_all(process, false);
    return false;
}

static enum event_effect on_event(void *state G_GNUC_UNUSED, struct image *image,
                                  const struct event *event, size_t size)
{
    struct julia_process *process = process_of(image);

    if (!process)
        return EFFECT_NONE;
    if (size == sizeof(struct julia_gc_event))
        julia_collected(process, (const struct julia_gc_event *)event);
    else if (event->value)
        jit_learn(process, event->value);
    else
        julia_learn_precompiled(process);
    return EFFECT_NONE;
}

static void poll(void *state G_GNUC_UNUSED, struct image *image, bool last)
{
    struct julia_process *process = process_of(image);

    if (!process)
        return;
    julia_poll_untyped(process, last || image->state == IMAGE_FINAL);
    julia_poll_gc(process);
    /* Native rows have Julia frames too, and no probe copies those. */
    jit_learn_all(process, image->state == IMAGE_EXITING);
    julia_learn_precompiled(process);
}

static void list_in_use(void *state G_GNUC_UNUSED, const struct image *image, InUse *in_use)
{
    const struct julia_process *process = image->source_data[ORIGIN_JULIA];

    if (!process)
        return;
    FOR_EACH_VALUE (const GPtrArray, frames, process->frames)
        FOR_EACH_POINTER (const struct frame, frame, frames)
            use_frame(in_use, frame);
}

static void release(void *state G_GNUC_UNUSED, struct image *image)
{
    struct julia_process *process = process_of(image);

    if (!process)
        return;
    julia_end_gc(process);
    julia_drop_copies(process);
    julia_drop_untyped(process);
    g_hash_table_unref(process->symbols);
    g_hash_table_unref(process->modules);
    g_hash_table_unref(process->types);
    g_hash_table_unref(process->type_ids);
    g_hash_table_unref(process->frames);
    g_array_unref(process->noted);
    jit_free(process->jit);
    g_clear_pointer(&image->source_data[ORIGIN_JULIA], g_free);
}

static bool name_frame(void *state G_GNUC_UNUSED, struct image *image, uint64_t raw,
                       GPtrArray *frames)
{
    return process_of(image) && julia_name_frame(process_of(image), raw, frames);
}

static void edit_stack(void *state G_GNUC_UNUSED, struct image *image, GPtrArray *frames)
{
    if (process_of(image))
        julia_edit_stack(frames);
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    const struct context *context = ((struct julia *)state)->context;
    const char *type = julia_row_type(add_process(state, image), row->type);
    bool is_task = row->type == JULIA_TYPE_TASK;

    if (!type)
        warn(context, DIAG_UNKNOWN_NAMES,
             "the type of some Julia objects could not be read; they are [unknown], so tell them "
             "apart by region");
    return (struct row_meaning){profile_string(context->profile, type ? type : "[unknown]"),
                                is_task ? HAS(TASKS) : ALLOCATION_COUNTERS};
}

const struct language julia_language = {
    .name = "julia",
    .source = {.origin = ORIGIN_JULIA,
               .code = &julia_code,
               .create = create,
               .destroy = destroy,
               .plan = plan,
               .prepare = prepare,
               .on_event = on_event,
               .poll = poll,
               .release_image = release,
               .describe = describe},
    .can_supply = SUPPLY_FRAMES | SUPPLY_OBJECTS | SUPPLY_GC_FIGURES | SUPPLY_GC_PAUSES,
    .forbids_returns = julia_is_loader,
    .name_frame = name_frame,
    .edit_stack = edit_stack,
    .list_in_use = list_in_use,
};
