/* CPython 3.11 to 3.15. docs/python.md tells how it works. */
#include "runtime/python/plan.h"
#include "runtime/python/process.h"

EMBED_BPF(python);

#define GLIBC_DTV_STRIDE 16
#define MUSL_DTV_STRIDE 8

struct python {
    const struct runtime_host *host;
    struct names *names;
    GArray *recipes;
    unsigned names_in_kernel; /* at most */
};

static void *create(const struct runtime_host *host)
{
    struct python *python = g_new(struct python, 1);

    *python = (struct python){host, names_new(host->profile),
                              g_array_new(FALSE, FALSE, sizeof(struct python_recipe)), 0};
    return python;
}

static void destroy(void *state)
{
    struct python *python = state;

    names_free(python->names);
    g_array_unref(python->recipes);
    g_free(python);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    struct python *python = state;
    struct build build;

    if (!build_identify(module->binary, &build))
        return;
    if (!build.problem)
        plan_interpreter(python->host, module, &build, python->recipes, probes);
    module->runtime_data[ORIGIN_PYTHON] = g_memdup2(&build, sizeof(build));
}

static void warn_of_limits(const struct runtime_host *host, const struct module *module,
                           const struct build *build)
{
    if (build->problem) {
        host_warn(host, "Python in %s gets %s: %s", module->name,
                  host->gc_only ? "no GC figures"
                                : "native profiling only, which misses most objects",
                  build->problem);
        return;
    }
    if (build->missed_sites) {
        host->profile->quality.estimated = true;
        host_warn(host, "%d of the sites in %s could not be probed, so its counts may be off",
                  build->missed_sites, module->name);
    }
}

static void note_hidden_frees(const struct runtime_host *host, struct python_process *process)
{
    uint32_t version = process->build.version;

    process->hides_frees = true;
    if (host->frees && !host->gc_only)
        profile_warn(host->profile,
                     "Python %u.%u.%u%s does not show when an object goes to a free list, so "
                     "temporary and peak_bytes are approximate",
                     version >> 24, version >> 16 & 255, version >> 8 & 255,
                     build_sees_every_free(&process->build) ? ", in JIT or extension code," : "");
}

static void warn_of_allocator(const struct runtime_host *host)
{
    host->profile->quality.estimated = true;
    host_warn(host, "Python takes its blocks from an allocator that is not followed, such as "
                    "mimalloc, so buffers and the bytes of objects are approximate; unset "
                    "PYTHONMALLOC");
}

static bool uses_musl(const struct image *image)
{
    for (guint i = 0; i < image->mappings->len; i++)
        if (g_str_has_prefix(g_array_index(image->mappings, struct mapping, i).module->name,
                             "ld-musl"))
            return true;
    return false;
}

static void adopt(struct python *python, struct image *image, const struct mapping *mapping)
{
    const struct kernel *kernel = python->host->kernel;
    struct python_process *process = g_new0(struct python_process, 1);

    process->build = *(const struct build *)mapping->module->runtime_data[ORIGIN_PYTHON];
    process->module = mapping->module->name;
    process->bias = mapping->bias;
    image->runtime_data[ORIGIN_PYTHON] = process;
    image->covered = true;
    if (!build_sees_every_free(&process->build))
        note_hidden_frees(python->host, process);
    kernel_set(kernel, image->pid, image->id, PYTHON_BIAS, mapping->bias);
    kernel_set(kernel, image->pid, image->id, PYTHON_DTV_STRIDE,
               uses_musl(image) ? MUSL_DTV_STRIDE : GLIBC_DTV_STRIDE);
    /* Last, as it is what sets the probes going. */
    kernel_set(kernel, image->pid, image->id, PYTHON_MODULE, mapping->module->id);
    gc_begin(python->host, image, process, image->preexisting || image->parent);
}

static void prepare(void *state, struct image *image)
{
    struct python *python = state;

    for (guint i = 0; i < image->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(image->mappings, struct mapping, i);
        const struct build *build = mapping->module->runtime_data[ORIGIN_PYTHON];

        if (!build)
            continue;
        warn_of_limits(python->host, mapping->module, build);
        if (!build->problem && !image->runtime_data[ORIGIN_PYTHON])
            adopt(python, image, mapping);
    }
}

/* The kernel has copied the settings, and the child may be gone before it is looked at. */
static void on_fork(void *state, const struct image *parent, struct image *child)
{
    const struct python_process *original = parent->runtime_data[ORIGIN_PYTHON];
    struct python *python = state;

    if (!original || child->borrows_memory || child->runtime_data[ORIGIN_PYTHON])
        return;
    struct python_process *process = g_new(struct python_process, 1);

    *process = (struct python_process){.build = original->build,
                                       .module = original->module,
                                       .bias = original->bias,
                                       .padding = original->padding,
                                       .hides_frees = original->hides_frees};
    child->runtime_data[ORIGIN_PYTHON] = process;
    child->covered = true;
    gc_begin(python->host, child, process, true);
}

static void collect_key(void *keys, const void *key, const void *value G_GNUC_UNUSED)
{
    g_array_append_vals(keys, key, 1);
}

/* The kernel's map is a cache that keeps the names of ended processes, so empty it now and then. */
static void make_room_for_names(struct python *python)
{
    const struct kernel *kernel = python->host->kernel;

    if (++python->names_in_kernel < MAX_NAMES)
        return;
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    kernel_read_map(kernel, "python_names", sizeof(uint64_t), 2 * sizeof(uint64_t), collect_key,
                    keys);
    python->names_in_kernel = keys->len < MAX_NAMES / 2 ? keys->len : 0;
    for (guint i = 0; i < keys->len && !python->names_in_kernel; i++)
        bpf_map_delete_elem(kernel_map(kernel, "python_names"), &g_array_index(keys, uint64_t, i));
}

static bool needs_sweep(const struct python *python, const struct python_process *process)
{
    return python->host->frees && !python->host->gc_only && !process->swept && process->hides_frees;
}

static void warn_of_live(const struct python *python, const char *cause)
{
    python->host->profile->quality.estimated = true;
    profile_warn(python->host->profile,
                 "frees, live and live_bytes are approximate for types with free lists, such as "
                 "float, tuple, list and dict: %s",
                 cause);
}

/* The image stands still, or profiling has stopped. */
static void take_last_look(struct python *python, struct image *image)
{
    struct python_process *process = image->runtime_data[ORIGIN_PYTHON];

    process->gc_is_final = true;
    if (!needs_sweep(python, process))
        return;
    process->swept = true;
    if (!sweep_free_lists(python->host, python->names, image, process->padding))
        warn_of_live(python, "a process's memory could not be read");
}

static void on_event(void *state, struct image *image, const struct event *event, size_t size)
{
    const struct python_event *notice = (const struct python_event *)event;
    struct python_process *process = image ? image->runtime_data[ORIGIN_PYTHON] : NULL;
    struct python *python = state;

    if (size < sizeof(*notice))
        return;
    if (notice->notice == NOTICE_PADDING && process) {
        process->padding = DEBUG_PADDING;
    } else if (notice->notice == NOTICE_UNSEEN_FREE && process) {
        note_hidden_frees(python->host, process);
    } else if (notice->notice == NOTICE_UNSEEN_BLOCKS) {
        warn_of_allocator(python->host);
    } else if (notice->notice == NOTICE_SHUTDOWN && process) {
        if (event->signal) {
            gc_poll(python->host, image, process, true);
            take_last_look(python, image);
        }
        process->shut_down = true;
    } else {
        names_learn(python->names, notice, size);
        make_room_for_names(python);
    }
}

static void poll_image(void *state, struct image *image, bool last)
{
    struct python_process *process = image->runtime_data[ORIGIN_PYTHON];
    struct python *python = state;

    if (!process)
        return;
    gc_poll(python->host, image, process, false);
    if (!last || image->ended)
        return;
    if (needs_sweep(python, process) && process->shut_down)
        warn_of_live(python, "a process shut down before its free lists could be read");
    else if (needs_sweep(python, process) && !image->saw_last_poll && any_thread_runs(image->pid))
        warn_of_live(python, "a process was running while its free lists were read");
    if (!process->shut_down)
        take_last_look(python, image);
}

static void release(void *state, struct image *image)
{
    g_autofree struct python_process *process = image->runtime_data[ORIGIN_PYTHON];
    struct python *python = state;

    if (!process)
        return;
    if (process->made_objects && needs_sweep(python, process))
        warn_of_live(python, "a process shut down before its free lists could be read");
    if (image->ended && !process->build.has_gc_sites && !process->gc_is_final) {
        python->host->profile->quality.estimated = true;
        profile_warn(python->host->profile,
                     "the GC figures of a Python process that ended lack its last moments, as its "
                     "build has no symbols; install its debug symbols");
    }
    gc_end(python->host, image, process);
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
    const struct python_process *process = image->runtime_data[ORIGIN_PYTHON];
    struct python *python = state;

    names_charge_task(python->names, frames);
    if (process)
        names_hide_interpreter(python->names, process->module, frames);
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    struct python_process *process = image->runtime_data[ORIGIN_PYTHON];
    struct python *python = state;
    const struct type_name *type = names_type(python->names, row->type);
    const char *untyped = row->type == ID_BUFFER ? "[buffer]" : "[unknown]";

    if (process)
        process->made_objects = true;
    return (struct row_meaning){type ? type->name : profile_string(python->host->profile, untyped),
                                ALLOCATION_COUNTERS | HAS(TASKS) |
                                    (python->host->frees ? FREE_COUNTERS : 0)};
}

const struct runtime python_runtime = {
    .name = "python",
    .origin = ORIGIN_PYTHON,
    .code = &python_code,
    .create = create,
    .destroy = destroy,
    .plan = plan,
    .prepare = prepare,
    .fork = on_fork,
    .on_event = on_event,
    .poll = poll_image,
    .release = release,
    .name_frame = name_frame,
    .edit_stack = edit_stack,
    .describe = describe,
};
