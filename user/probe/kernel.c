#include "probe/kernel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "budget/abi.h"
#include "core/process.skel.h"
#include "probe/capabilities.h"
#include "probe/kernel_types.h"
#include "probe/support.h"

DEFINE_BPF_CODE(process, CORE_MAPS);

struct object {
    const struct bpf_code *code;
    bool for_multi_link;
    struct opened_object opened;
    GThread *loader; /* while it is loaded ahead; it returns an errno */
};

struct tracepoint {
    const struct bpf_code *code;
    struct bpf_link *link;
};

struct kernel {
    struct control *control;
    struct burst_control *burst_control; /* NULL unless the run is metered */
    struct capacity capacity;
    struct config config;
    bool multi_links;
    int types;
    GPtrArray *objects;                      /* struct object */
    struct bpf_map *shared[MAX_SHARED_MAPS]; /* each from the first object that had it */
    GArray *tracepoints;                     /* struct tracepoint */
};

static void close_object(void *data)
{
    struct object *object = data;

    if (object->loader)
        g_thread_join(object->loader);
    if (object->opened.skeleton)
        bpf_object__destroy_skeleton(object->opened.skeleton);
    free(object->opened.typed);
    g_free(object);
}

static struct object *find_object(const struct kernel *kernel, const struct bpf_code *code,
                                  bool for_multi_link)
{
    FOR_EACH_POINTER (struct object, object, kernel->objects)
        if (object->code == code && object->for_multi_link == for_multi_link)
            return object;
    return NULL;
}

static void set_size(struct bpf_object *object, const char *map, uint32_t entries)
{
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, map), entries);
}

static void set_sizes(struct bpf_object *object, struct capacity capacity)
{
    set_size(object, "blocks", capacity.blocks - capacity.blocks / 3);
    set_size(object, "more_blocks", MAX(capacity.blocks / 3, 1));
    set_size(object, "rows", 2 * capacity.stacks);
    set_size(object, "chunks", WHOLE_CHUNKS(capacity.stacks) / 3 * 4);
    set_size(object, "processes", capacity.processes);
}

/* Every object names the budget's maps, but only a metered run creates them. */
static void set_up_budget_maps(struct bpf_map *const shared[], struct budget_config budget)
{
#define CREATE_IF_METERED(map) bpf_map__set_autocreate(shared[SHARED_##map], budget.is_metered);
    BUDGET_MAPS(CREATE_IF_METERED)
    bpf_map__set_max_entries(shared[SHARED_slices], MAX(libbpf_num_possible_cpus(), 1));
}

static bool reuse(struct bpf_map *map, const struct bpf_map *loaded)
{
    return !map || !loaded || bpf_map__is_internal(map) || !bpf_map__autocreate(map) ||
           bpf_map__reuse_fd(map, bpf_map__fd(loaded)) == 0;
}

static bool prepare(const struct kernel *kernel, const struct object *object)
{
    const struct bpf_object_skeleton *skeleton = object->opened.skeleton;
    /* The same code, loaded for the other kind of link, has all of its maps already. */
    const struct object *twin = find_object(kernel, object->code, !object->for_multi_link);
    bool ready = true;

    set_up_budget_maps(object->opened.shared, kernel->config.parts.budget);
    if (kernel->objects->len == 0)
        set_sizes(*skeleton->obj, kernel->capacity);
    for (int i = 0; twin && i < skeleton->map_cnt; i++)
        ready &= reuse(*skeleton->maps[i].map, *twin->opened.skeleton->maps[i].map);
    for (int i = 0; !twin && i < MAX_SHARED_MAPS; i++)
        ready &= reuse(object->opened.shared[i], kernel->shared[i]);
    for (int i = 0; object->for_multi_link && i < skeleton->prog_cnt; i++)
        if (bpf_program__type(*skeleton->progs[i].prog) == BPF_PROG_TYPE_KPROBE)
            bpf_program__set_expected_attach_type(*skeleton->progs[i].prog, ATTACH_UPROBE_MULTI);
    return ready;
}

/* Returns an errno. */
static void *load_skeleton(void *data)
{
    const struct object *object = data;

    return GINT_TO_POINTER(-bpf_object__load_skeleton(object->opened.skeleton));
}

/* Adds it to the kernel's, to be loaded. NULL with errno on failure. */
static struct object *open_object(struct kernel *kernel, const struct bpf_code *code,
                                  bool for_multi_link)
{
    g_autofree char *types = g_strdup_printf("/proc/self/fd/%d", kernel->types);
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types);
    struct object *object =
        NEW(struct object, code, for_multi_link, code->open(&kernel->config, &options), NULL);

    if (!object->opened.typed || !prepare(kernel, object)) {
        int cause = errno;

        close_object(object);
        errno = cause;
        return NULL;
    }
    g_ptr_array_add(kernel->objects, object);
    return object;
}

/* Loads `object`, which is NULL if it failed to open, or waits for its loader. */
static struct object *finish_loading(struct kernel *kernel, const struct bpf_code *code,
                                     struct object *object, GError **error)
{
    int cause =
        !object ? errno
                : GPOINTER_TO_INT(object->loader ? g_thread_join(g_steal_pointer(&object->loader))
                                                 : load_skeleton(object));

    if (!object || cause) {
        g_autofree char *why = explain_refusal(cause);

        fail(error, "cannot load the BPF programs for %s: %s", code->name, why);
        g_ptr_array_remove(kernel->objects, object);
        return NULL;
    }
    for (int i = 0; i < MAX_SHARED_MAPS; i++)
        if (!kernel->shared[i])
            kernel->shared[i] = object->opened.shared[i];
    return object;
}

static struct object *load(struct kernel *kernel, const struct bpf_code *code, bool for_multi_link,
                           GError **error)
{
    struct object *object = find_object(kernel, code, for_multi_link);
    struct object *twin = find_object(kernel, code, !for_multi_link);

    if (object && !object->loader)
        return object;
    if (twin && twin->loader && !finish_loading(kernel, code, twin, error))
        return NULL;
    return finish_loading(kernel, code, object ? object : open_object(kernel, code, for_multi_link),
                          error);
}

/* Objects can load side by side once their shared maps exist: a copy without programs makes them.
 */
static bool load_ahead(struct kernel *kernel, const struct bpf_code *const *codes, GError **error)
{
    if (!codes || !*codes)
        return true;
    struct object *maps = open_object(kernel, *codes, false);

    for (int i = 0; maps && i < maps->opened.skeleton->prog_cnt; i++)
        bpf_program__set_autoload(*maps->opened.skeleton->progs[i].prog, false);
    if (!finish_loading(kernel, *codes, maps, error))
        return false;
    maps->code = NULL;
    for (; *codes; codes++) {
        struct object *object = open_object(kernel, *codes, kernel->multi_links);

        if (object)
            object->loader = g_thread_new("loader", load_skeleton, object);
    }
    return true;
}

bool kernel_load(struct kernel *kernel, const struct bpf_code *code, GError **error)
{
    return load(kernel, code, kernel->multi_links, error) != NULL;
}

const struct bpf_map *kernel_map(const struct kernel *kernel, const struct bpf_code *code,
                                 size_t member)
{
    const struct object *object = find_object(kernel, code, true);

    if (!object)
        object = find_object(kernel, code, false);
    return object && !object->loader
               ? G_STRUCT_MEMBER(struct bpf_map *, object->opened.typed, member)
               : NULL;
}

const struct bpf_map *kernel_shared_map(const struct kernel *kernel, enum shared_map map)
{
    return kernel->shared[map];
}

static struct bpf_program *load_program(struct kernel *kernel, struct program program,
                                        bool for_multi_link, GError **error)
{
    const struct object *object = load(kernel, program.code, for_multi_link, error);

    return object ? G_STRUCT_MEMBER(struct bpf_program *, object->opened.typed, program.member)
                  : NULL;
}

int kernel_program(struct kernel *kernel, struct program program, bool for_multi_link,
                   GError **error)
{
    const struct bpf_program *loaded = load_program(kernel, program, for_multi_link, error);

    return loaded ? bpf_program__fd(loaded) : -1;
}

bool kernel_trace_at(struct kernel *kernel, struct program program, const char *tracepoint,
                     GError **error)
{
    const struct bpf_program *loaded = load_program(kernel, program, kernel->multi_links, error);
    struct bpf_link *link = !loaded      ? NULL
                            : tracepoint ? bpf_program__attach_raw_tracepoint(loaded, tracepoint)
                                         : bpf_program__attach(loaded);

    if (link)
        g_array_append_vals(kernel->tracepoints, &(struct tracepoint){program.code, link}, 1);
    else if (loaded)
        fail(error, "cannot attach to %s: %s; use a kernel built with CONFIG_BPF_EVENTS",
             tracepoint ? tracepoint : bpf_program__section_name(loaded), g_strerror(errno));
    return link != NULL;
}

bool kernel_trace(struct kernel *kernel, struct program program, GError **error)
{
    return kernel_trace_at(kernel, program, NULL, error);
}

void kernel_untrace(struct kernel *kernel, const struct bpf_code *code)
{
    for (guint i = kernel->tracepoints->len; i-- > 0;) {
        const struct tracepoint *tracepoint =
            &g_array_index(kernel->tracepoints, struct tracepoint, i);

        if (tracepoint->code != code)
            continue;
        bpf_link__destroy(tracepoint->link);
        g_array_remove_index(kernel->tracepoints, i);
    }
}

int64_t kernel_run(struct kernel *kernel, struct program program, const void *context, size_t size)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = context, .ctx_size_in = size);

    if (bpf_prog_test_run_opts(kernel_program(kernel, program, kernel->multi_links, NULL), &run))
        return -1;
    return run.retval;
}

int kernel_iterate(struct kernel *kernel, struct program program, union bpf_iter_link_info which)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    int link = bpf_link_create(kernel_program(kernel, program, kernel->multi_links, NULL), 0,
                               BPF_TRACE_ITER, &options);

    if (link < 0)
        return -1;
    int list = bpf_iter_create(link);

    close(link);
    return MAX(list, -1);
}

/* The only value of an array, in our memory; NULL on failure. */
static void *map_value(const struct bpf_map *map, GError **error)
{
    void *value = mmap(NULL, bpf_map__value_size(map), PROT_READ | PROT_WRITE, MAP_SHARED,
                       bpf_map__fd(map), 0);

    if (value != MAP_FAILED)
        return value;
    fail(error, "cannot map the BPF control block: %s", g_strerror(errno));
    return NULL;
}

static bool map_controls(struct kernel *kernel, GError **error)
{
    kernel->control = map_value(kernel->shared[SHARED_control], error);
    if (!kernel->control || !kernel->config.parts.budget.is_metered)
        return kernel->control != NULL;
    kernel->burst_control = map_value(kernel->shared[SHARED_burst_control], error);
    return kernel->burst_control != NULL;
}

struct kernel *kernel_open(struct capacity capacity, struct config config,
                           const struct bpf_code *const *ahead, GError **error)
{
    if (!check_privilege(error) || !check_btf(error) || !check_uprobes(error) || !check_proc(error))
        return NULL;
    quieten_libbpf();

    int types = kernel_types_open();

    if (types < 0) {
        g_autofree char *why = explain_refusal(errno);

        fail(error, "cannot read the kernel's BTF: %s", why);
        return NULL;
    }
    struct kernel *kernel = g_new(struct kernel, 1);

    config.self = getpid();
    config.max_stacks = capacity.stacks;
    *kernel = (struct kernel){
        .capacity = capacity,
        .config = config,
        .multi_links = has_sound_multi_links(),
        .types = types,
        .objects = g_ptr_array_new_with_free_func(close_object),
        .tracepoints = ARRAY_OF(struct tracepoint),
    };
    if (load_ahead(kernel, ahead, error) && kernel_load(kernel, &process_code, error) &&
        map_controls(kernel, error)) {
        kernel_command(kernel, COMMAND_LOCATE, 0, 0);
        return kernel;
    }
    kernel_free(kernel);
    return NULL;
}

void kernel_free(struct kernel *kernel)
{
    if (!kernel)
        return;
    FOR_EACH (const struct tracepoint, tracepoint, kernel->tracepoints)
        bpf_link__destroy(tracepoint->link);
    if (kernel->control)
        munmap(kernel->control, sizeof(struct control));
    if (kernel->burst_control)
        munmap(kernel->burst_control, sizeof(struct burst_control));
    g_array_unref(kernel->tracepoints);
    g_ptr_array_unref(kernel->objects);
    close(kernel->types);
    g_free(kernel);
}

bool kernel_has_multi_links(const struct kernel *kernel)
{
    return kernel->multi_links;
}

bool kernel_watch_processes(struct kernel *kernel, GError **error)
{
    return kernel_trace(kernel, PROGRAM(process, on_signal), error) &&
           kernel_trace(kernel, PROGRAM(process, on_exit), error) &&
           kernel_trace(kernel, PROGRAM(process, on_exec), error) &&
           kernel_trace(kernel, PROGRAM(process, on_fork), error);
}

static void list_image(void *images, const void *pid, const void *process)
{
    g_hash_table_insert(images, GUINT_TO_POINTER(((const struct process *)process)->image),
                        GUINT_TO_POINTER(*(const uint32_t *)pid));
}

GHashTable *kernel_list_images(const struct kernel *kernel)
{
    GHashTable *images = g_hash_table_new(NULL, NULL);

    map_read(MAP(kernel, process, processes), list_image, images);
    return images;
}

bool kernel_follows(const struct kernel *kernel, uint32_t pid)
{
    struct process process;

    return map_lookup(MAP(kernel, process, processes), &pid, &process);
}

uint32_t kernel_command(struct kernel *kernel, enum command command, uint64_t argument,
                        uint32_t image)
{
    const uint64_t words[5] = {command, argument, image};
    int64_t result = kernel_run(kernel, PROGRAM(process, run_command), words, sizeof(words));

    return (uint32_t)MAX(result, 0);
}

void kernel_set(struct kernel *kernel, uint32_t pid, uint32_t image, unsigned setting,
                uint64_t value)
{
    const uint64_t words[] = {COMMAND_SET, pid, image, setting, value};

    kernel_run(kernel, PROGRAM(process, run_command), words, sizeof(words));
}

void kernel_set_counting(struct kernel *kernel, bool enabled)
{
    kernel->control->enabled = kernel->control->is_profiling = enabled;
}

void kernel_set_probing(struct kernel *kernel, bool enabled)
{
    kernel->control->enabled = enabled;
}

void kernel_set_forgetting(struct kernel *kernel, bool forgets)
{
    kernel->control->forgets = forgets;
}

void kernel_set_holding(struct kernel *kernel, bool hold)
{
    kernel->control->hold = hold;
}

void kernel_set_answering(struct kernel *kernel, bool answers)
{
    kernel->control->has_left = !answers;
}

uint32_t kernel_pauses(const struct kernel *kernel)
{
    return kernel->control->pauses;
}

struct control *kernel_control(const struct kernel *kernel)
{
    return kernel->control;
}

struct burst_control *kernel_burst_control(const struct kernel *kernel)
{
    return kernel->burst_control;
}
