/* CPython. docs/python.md tells how it works. */
#include "runtime/python/plan.h"
#include "runtime/python/sampling.h"
#include "target/procfs.h"

DEFINE_BPF_CODE(python, STACK_MAPS);

#define GLIBC_DTV_STRIDE 16
#define MUSL_DTV_STRIDE 8

struct python {
    const struct context *context;
    struct names *names;
    GArray *recipes;
    unsigned names_in_kernel; /* at most */
    struct sampling *sampling;
};

static void *create(const struct context *context)
{
    return NEW(struct python, context, names_new(context->profile), ARRAY_OF(struct python_recipe),
               0, sampling_new(context));
}

static void destroy(void *state)
{
    struct python *python = state;

    sampling_free(python->sampling);
    names_free(python->names);
    g_array_unref(python->recipes);
    g_free(python);
}

static bool supplies(const struct python *python, enum supply supply)
{
    return python->context->supplies & supply;
}

/* Or else a program that has one linked in. */
static bool is_interpreter(const struct module *module)
{
    return g_regex_match_simple("^(lib)?python", module->name, 0, 0);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    struct python *python = state;
    struct build build;

    if (!build_identify(module->binary, &build))
        return;
    if (!build.problem)
        plan_interpreter(python->context, module, &build, python->recipes, probes);
    if (supplies(python, SUPPLY_PICKS))
        sampling_study(module->binary, &build);
    /* Its frames hardly ever show, and the lines of an optimised build take 100 MB. */
    module->skips_dwarf = !build.problem && is_interpreter(module);
    module->source_data[ORIGIN_PYTHON] = g_memdup2(&build, sizeof(build));
}

static const char *what_is_lost(const struct context *context)
{
    return context->supplies & SUPPLY_OBJECTS  ? "native profiling only, which misses most objects"
           : context->supplies & SUPPLY_PICKS  ? "no Python frames or types"
           : context->supplies & SUPPLY_FRAMES ? "no Python frames"
                                               : "no GC figures";
}

static void warn_of_limits(const struct context *context, const struct module *module,
                           const struct build *build)
{
    if (build->problem) {
        warn(context, DIAG_UNSUPPORTED_RUNTIME, "%s%s gets %s: %s",
             is_interpreter(module) ? "" : "the Python in ", module->name, what_is_lost(context),
             build->is_our_problem ? build->problem : build_advice(build));
        return;
    }
    if (build->missed_sites) {
        warn(context, DIAG_INEXACT_RUNTIME,
             "%d of the sites in %s could not be probed, so its counts may be off; try another "
             "build of Python",
             build->missed_sites, module->name);
    }
}

static void note_hidden_frees(const struct context *context, struct python_process *process)
{
    uint32_t version = process->build.version;

    process->hides_frees = true;
    if (context->frees && context->supplies & SUPPLY_OBJECTS)
        warn(context, DIAG_APPROXIMATE_PEAK,
             "Python %u.%u.%u%s does not show when an object goes to a free list, so "
             "temporary and peak_bytes are approximate",
             version >> 24, version >> 16 & 255, version >> 8 & 255,
             build_sees_every_free(&process->build) ? ", in JIT or extension code," : "");
}

static void warn_of_allocator(const struct context *context)
{
    warn(context, DIAG_INEXACT_RUNTIME,
         "Python takes its blocks from an allocator that is not followed, such as "
         "mimalloc, so buffers and the bytes of objects are approximate; unset "
         "PYTHONMALLOC");
}

static void adopt(struct python *python, struct image *image, const struct mapping *mapping)
{
    struct kernel *kernel = python->context->kernel;
    struct python_process *process =
        NEW(struct python_process,
            .build = *(const struct build *)mapping->module->source_data[ORIGIN_PYTHON],
            .module = profile_string(python->context->profile, mapping->module->name),
            .bias = mapping->bias);

    image->source_data[ORIGIN_PYTHON] = process;
    if (!build_sees_every_free(&process->build))
        note_hidden_frees(python->context, process);
    kernel_set(kernel, image->pid, image->id, SETTING(python.bias), mapping->bias);
    kernel_set(kernel, image->pid, image->id, SETTING(python.dtv_stride),
               image_uses_musl(image) ? MUSL_DTV_STRIDE : GLIBC_DTV_STRIDE);
    /* Set this last, as it enables the probes. */
    kernel_set(kernel, image->pid, image->id, SETTING(python.module), mapping->module->id);
    if (supplies(python, SUPPLY_GC_FIGURES))
        gc_begin(python->context, image, process, image->start == START_ADOPTED || image->parent);
}

static bool prepare(void *state, struct image *image)
{
    struct python *python = state;

    FOR_EACH (const struct mapping, mapping, image->mappings) {
        const struct build *build = mapping->module->source_data[ORIGIN_PYTHON];

        if (!build)
            continue;
        warn_of_limits(python->context, mapping->module, build);
        if (!build->problem && !image->source_data[ORIGIN_PYTHON])
            adopt(python, image, mapping);
    }
    return image->source_data[ORIGIN_PYTHON] != NULL;
}

static const struct build *build_of(const struct mapping *mapping)
{
    return mapping->module->source_data[ORIGIN_PYTHON];
}

/* The interpreter's mapping, if the run samples it; even that of a build with a problem. */
static const struct mapping *sampled_mapping(const struct python *python, const struct image *image)
{
    if (!supplies(python, SUPPLY_PICKS) || !image->mappings)
        return NULL;
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (build_of(mapping))
            return mapping;
    return NULL;
}

static void hook(void *state, struct image *image, const struct mapping *sampler,
                 struct entry *entry)
{
    struct python *python = state;
    const struct mapping *mapping = sampled_mapping(python, image);

    if (mapping)
        sampling_hook(python->sampling, image, mapping, build_of(mapping), sampler, entry);
}

static void before_stop(void *state)
{
    sampling_stop(((struct python *)state)->sampling);
}

/* The kernel has copied the settings, and the child may exit before it is scanned. */
static void on_fork(void *state, const struct image *parent, struct image *child)
{
    const struct python_process *original = parent->source_data[ORIGIN_PYTHON];
    struct python *python = state;

    if (!original || child->start == START_VFORK || child->source_data[ORIGIN_PYTHON])
        return;
    struct python_process *process = NEW(
        struct python_process, .build = original->build, .module = original->module,
        .bias = original->bias, .padding = original->padding, .hides_frees = original->hides_frees);

    child->source_data[ORIGIN_PYTHON] = process;
    if (supplies(python, SUPPLY_GC_FIGURES))
        gc_begin(python->context, child, process, true);
}

static void count_name(void *count, const void *key G_GNUC_UNUSED, const void *name G_GNUC_UNUSED)
{
    ++*(unsigned *)count;
}

/* The kernel's map is a cache that keeps the names of ended processes, so empty it now and then. */
static void make_room_for_names(struct python *python)
{
    const struct bpf_map *names = kernel_shared_map(python->context->kernel, SHARED_python_names);

    if (++python->names_in_kernel < MAX_NAMES)
        return;
    python->names_in_kernel = 0;
    map_read(names, count_name, &python->names_in_kernel);
    if (python->names_in_kernel < MAX_NAMES / 2)
        return;
    map_drain(names, count_name, &python->names_in_kernel);
    python->names_in_kernel = 0;
}

static bool needs_sweep(const struct python *python, const struct python_process *process)
{
    return python->context->frees && supplies(python, SUPPLY_OBJECTS) && !process->swept &&
           process->hides_frees;
}

static void warn_of_live(const struct python *python, const char *cause)
{
    warn(python->context, DIAG_APPROXIMATE_LIVE,
         "frees, live and live_bytes are approximate for types with free lists, such as "
         "float, tuple, list and dict: %s",
         cause);
}

/* Call only while the image is held, or after profiling has stopped. */
static void take_last_look(struct python *python, struct image *image)
{
    struct python_process *process = image->source_data[ORIGIN_PYTHON];

    process->gc_is_final = true;
    if (!needs_sweep(python, process))
        return;
    process->swept = true;
    if (!sweep_free_lists(python->context, python->names, image, process->padding))
        warn_of_live(python, "a process's memory could not be read");
}

static enum event_effect on_event(void *state, struct image *image, const struct event *event,
                                  size_t size)
{
    const struct python_event *notice = (const struct python_event *)event;
    struct python_process *process = image ? image->source_data[ORIGIN_PYTHON] : NULL;
    struct python *python = state;

    if (size < sizeof(*notice))
        return EFFECT_NONE;
    if (notice->notice == NOTICE_PADDING && process) {
        process->padding = DEBUG_PADDING;
    } else if (notice->notice == NOTICE_UNSEEN_FREE && process) {
        note_hidden_frees(python->context, process);
    } else if (notice->notice == NOTICE_UNSEEN_BLOCKS) {
        warn_of_allocator(python->context);
    } else if (notice->notice == NOTICE_SHUTDOWN && process) {
        if (event->signal && supplies(python, SUPPLY_GC_FIGURES)) {
            gc_poll(python->context, image, process, true);
            take_last_look(python, image);
        }
        if (supplies(python, SUPPLY_GC_FIGURES))
            gc_note_shutdown(python->context, image, process);
        process->shut_down = true;
        return EFFECT_SHUTDOWN;
    } else {
        names_learn(python->names, notice, size);
        make_room_for_names(python);
    }
    return EFFECT_NONE;
}

static void poll_image(void *state, struct image *image, bool last)
{
    struct python_process *process = image->source_data[ORIGIN_PYTHON];
    struct python *python = state;
    const struct mapping *sampled = sampled_mapping(python, image);

    if (sampled)
        sampling_poll(python->sampling, image, sampled, build_of(sampled), last);
    if (!process || !supplies(python, SUPPLY_GC_FIGURES))
        return;
    gc_poll(python->context, image, process, false);
    if (!last || image_has_ended(image))
        return;
    if (needs_sweep(python, process) && process->shut_down)
        warn_of_live(python, "a process shut down before its free lists could be read");
    else if (needs_sweep(python, process) && image->state != IMAGE_EXITING &&
             proc_any_thread_runs(image->pid))
        warn_of_live(python, "a process was running while its free lists were read");
    if (!process->shut_down)
        take_last_look(python, image);
}

static void release(void *state, struct image *image)
{
    g_autofree struct python_process *process = image->source_data[ORIGIN_PYTHON];
    struct python *python = state;

    sampling_forget(python->sampling, image);
    names_release_image(python->names, image->id);
    if (!process || !supplies(python, SUPPLY_GC_FIGURES))
        return;
    if (process->made_objects && needs_sweep(python, process))
        warn_of_live(python, "a process shut down before its free lists could be read");
    if (image_has_ended(image) && !process->build.has_gc_sites && !process->gc_is_final &&
        supplies(python, SUPPLY_GC_PAUSES)) {
        warn(python->context, DIAG_INCOMPLETE_GC,
             "the GC figures of a Python process that ended lack its last moments, as its "
             "build has no symbols");
    }
    gc_end(python->context, image, process);
}

static void release_module(void *state, const struct module *module)
{
    map_delete(kernel_shared_map(((struct python *)state)->context->kernel, SHARED_python_builds),
               &module->id);
}

static bool name_frame(void *state, struct image *image G_GNUC_UNUSED, uint64_t raw,
                       GPtrArray *frames)
{
    if (FRAME_KIND(raw) != FRAME_PYTHON)
        return false;
    g_ptr_array_add(frames, (void *)names_frame(((struct python *)state)->names, raw));
    return true;
}

static void edit_stack(void *state, struct image *image, GPtrArray *frames)
{
    const struct python_process *process = image->source_data[ORIGIN_PYTHON];
    struct python *python = state;

    names_charge_task(python->names, frames);
    if (process)
        names_hide_interpreter(python->names, process->module, frames);
}

static void drop_unused(void *state, InUse *in_use)
{
    names_drop_unused(((struct python *)state)->names, in_use);
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    struct python_process *process = image->source_data[ORIGIN_PYTHON];
    struct python *python = state;
    const struct type_name *type = names_type(python->names, row->type);
    const char *untyped = row->type == ID_BUFFER ? "[buffer]" : "[unknown]";

    if (process)
        process->made_objects = true;
    return (struct row_meaning){
        type ? type->name : profile_string(python->context->profile, untyped),
        python->context->block_counters | (supplies(python, SUPPLY_OBJECTS) ? HAS(TASKS) : 0)};
}

/* Optimised builds inline most calls of each, but hardly of all. */
static const char *const allocating_functions[] = {
    "PyObject_Malloc",     "PyMem_Malloc",     "PyMem_Realloc",   "PyUnicode_New",
    "PyType_GenericAlloc", "_PyObject_GC_New", "PyLong_FromLong", NULL};

extern const struct object_reader python_reader;

const struct language python_language = {
    .name = "python",
    .source = {.origin = ORIGIN_PYTHON,
               .code = &python_code,
               .allocating_functions = allocating_functions,
               .create = create,
               .destroy = destroy,
               .plan = plan,
               .prepare = prepare,
               .hook = hook,
               .before_stop = before_stop,
               .fork = on_fork,
               .on_event = on_event,
               .poll = poll_image,
               .release_image = release,
               .describe = describe,
               .release_module = release_module},
    .command = "python",
    .objects = &python_reader,
    .can_supply = SUPPLY_FRAMES | SUPPLY_OBJECTS | SUPPLY_PICKS | SUPPLY_GC_FIGURES |
                  SUPPLY_GC_PAUSES | SUPPLY_SHUTDOWN,
    .name_frame = name_frame,
    .edit_stack = edit_stack,
    .drop_unused = drop_unused,
};
