#include "probe/kernel.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "probe/links.h"
#include "probe/support.h"

#define BATCH 1024
#define UPDATE_TRIES 100

EMBED_BPF(process);

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && getenv("ALLOCPROF_DEBUG") ? vfprintf(stderr, format, arguments)
                                                             : 0;
}

int kernel_map(const struct kernel *kernel, const char *name)
{
    void *fd;

    return g_hash_table_lookup_extended(kernel->maps, name, NULL, &fd) ? GPOINTER_TO_INT(fd) : -1;
}

static uint32_t entries_for(const struct capacity *capacity, const struct bpf_map *map)
{
    const char *name = bpf_map__name(map);

    if (g_str_equal(name, "blocks"))
        return capacity->blocks - capacity->blocks / 3;
    if (g_str_equal(name, "more_blocks"))
        return MAX(capacity->blocks / 3, 1);
    if (g_str_equal(name, "rows"))
        return capacity->stacks;
    if (g_str_equal(name, "chunks"))
        return capacity->stacks + MAX_FRAMES / CHUNK_FRAMES * MIN(capacity->stacks, 16384);
    if (g_str_equal(name, "processes"))
        return capacity->processes;
    if (g_str_equal(name, "turns"))
        return MAX(libbpf_num_possible_cpus(), 1);
    return bpf_map__max_entries(map);
}

static bool prepare(struct kernel *kernel, struct bpf_object *object, bool for_multi_link)
{
    struct bpf_program *program;
    struct bpf_map *map;

    bpf_object__for_each_map(map, object)
    {
        int shared = kernel_map(kernel, bpf_map__name(map));

        if (!bpf_map__is_internal(map) &&
            (shared >= 0 ? bpf_map__reuse_fd(map, shared)
                         : bpf_map__set_max_entries(map, entries_for(&kernel->capacity, map))))
            return false;
    }
    bpf_object__for_each_program(program, object)
    {
        if (for_multi_link && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
            bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
    }
    return true;
}

static struct bpf_object *load(struct kernel *kernel, const struct bpf_code *code,
                               bool for_multi_link, GError **error)
{
    g_autofree char *name = g_strconcat(code->name, for_multi_link ? "_m" : "_p", NULL);
    struct bpf_object *object = g_hash_table_lookup(kernel->objects, name);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
    struct bpf_map *map;

    if (object)
        return object;
    object = bpf_object__open_mem(code->start, code->end - code->start, &options);
    if (!object || !prepare(kernel, object, for_multi_link) || bpf_object__load(object)) {
        fail(error, "cannot load the BPF programs for %s: %s; %s", code->name, g_strerror(errno),
             errno == EPERM ? "run as root, outside any sandbox that forbids BPF"
             : errno == ENOMEM || errno == E2BIG
                 ? "lower --max-blocks or --max-stacks"
                 : "Linux 6.1 or later is needed, and ALLOCPROF_DEBUG=1 shows the kernel's log");
        bpf_object__close(object);
        return NULL;
    }
    bpf_object__for_each_map(map, object)
    {
        if (!bpf_map__is_internal(map) && kernel_map(kernel, bpf_map__name(map)) < 0)
            g_hash_table_insert(kernel->maps, g_strdup(bpf_map__name(map)),
                                GINT_TO_POINTER(bpf_map__fd(map)));
    }
    g_hash_table_insert(kernel->objects, g_steal_pointer(&name), object);
    return object;
}

bool kernel_load(struct kernel *kernel, const struct bpf_code *code, GError **error)
{
    return load(kernel, code, kernel->multi_links, error) != NULL;
}

int kernel_program(struct kernel *kernel, const struct bpf_code *code, const char *name,
                   bool for_multi_link, GError **error)
{
    struct bpf_object *object = load(kernel, code, for_multi_link, error);

    return object ? bpf_program__fd(bpf_object__find_program_by_name(object, name)) : -1;
}

struct kernel *kernel_open(struct capacity capacity, GError **error)
{
    if (!check_privilege(error) || !check_btf(error) || !check_uprobes(error) || !check_proc(error))
        return NULL;
    struct kernel *kernel = g_new0(struct kernel, 1);

    libbpf_set_print(print_libbpf);
    kernel->capacity = capacity;
    kernel->multi_links = has_sound_multi_links();
    kernel->maps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    kernel->objects =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)bpf_object__close);
    kernel->lifecycle = g_ptr_array_new();
    kernel->command_program =
        kernel_program(kernel, &process_code, "run_command", kernel->multi_links, error);
    if (kernel->command_program >= 0) {
        void *control = mmap(NULL, sizeof(struct control), PROT_READ | PROT_WRITE, MAP_SHARED,
                             kernel_map(kernel, "control"), 0);

        if (control != MAP_FAILED) {
            kernel->control = control;
            kernel->control->self = getpid();
            kernel_command(kernel, COMMAND_LOCATE, 0, 0);
            return kernel;
        }
        fail(error, "cannot map the BPF control block: %s", g_strerror(errno));
    }
    kernel_free(kernel);
    return NULL;
}

void kernel_free(struct kernel *kernel)
{
    if (!kernel)
        return;
    for (guint i = 0; i < kernel->lifecycle->len; i++)
        bpf_link__destroy(kernel->lifecycle->pdata[i]);
    if (kernel->control)
        munmap(kernel->control, sizeof(struct control));
    g_ptr_array_unref(kernel->lifecycle);
    g_hash_table_unref(kernel->objects);
    g_hash_table_unref(kernel->maps);
    g_free(kernel);
}

bool kernel_trace(struct kernel *kernel, const struct bpf_code *code, const char *name,
                  GError **error)
{
    struct bpf_object *object = load(kernel, code, kernel->multi_links, error);

    if (!object)
        return false;
    struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, name));

    if (!link)
        return fail(error,
                    "cannot attach to the scheduler's tracepoints: %s; use a kernel built with "
                    "CONFIG_BPF_EVENTS",
                    g_strerror(errno));
    g_ptr_array_add(kernel->lifecycle, link);
    return true;
}

bool kernel_watch_processes(struct kernel *kernel, GError **error)
{
    return kernel_trace(kernel, &process_code, "on_exit", error) &&
           kernel_trace(kernel, &process_code, "on_exec", error) &&
           kernel_trace(kernel, &process_code, "on_fork", error);
}

static uint32_t run_command(const struct kernel *kernel, const uint64_t words[5])
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = words, .ctx_size_in = 5 * sizeof(*words));

    return bpf_prog_test_run_opts(kernel->command_program, &run) ? 0 : run.retval;
}

uint32_t kernel_command(const struct kernel *kernel, enum command command, uint64_t argument,
                        uint32_t image)
{
    return run_command(kernel, (uint64_t[5]){command, argument, image});
}

void kernel_set(const struct kernel *kernel, uint32_t pid, uint32_t image, enum setting setting,
                uint64_t value)
{
    run_command(kernel, (uint64_t[5]){COMMAND_SET, pid, image, setting, value});
}

uint32_t kernel_identify(const struct kernel *kernel, int fd, struct module_key *key)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    uint32_t module = 0;

    if (page == MAP_FAILED)
        return 0;
    /* It fails while one of our other threads maps or unmaps something. */
    for (int i = 0; i < UPDATE_TRIES && !module; i++) {
        module = kernel_command(kernel, COMMAND_IDENTIFY, (uintptr_t)page, 0);
        if (!module)
            usleep(100);
    }
    munmap(page, 1);
    *key = kernel->control->identified;
    return module;
}

/* The kernel refills its pool of map elements in the background, and we can outrun it. */
static bool update_patiently(int map, const void *key, const void *value)
{
    for (int i = 0; i < UPDATE_TRIES; i++) {
        int error = bpf_map_update_elem(map, key, value, BPF_ANY);

        if (error != -ENOMEM)
            return error == 0;
        usleep(100);
    }
    return false;
}

bool kernel_add_table(const struct kernel *kernel, uint32_t module, const GArray *rows)
{
    int pages = kernel_map(kernel, "table_pages");
    uint32_t size = rows->len;

    for (uint32_t first = 0; first < size; first += PAGE_ROWS) {
        struct piece_key key = {module, first / PAGE_ROWS};
        struct unwind_page page = {0};

        memcpy(page.rows, &g_array_index(rows, struct unwind_row, first),
               MIN(PAGE_ROWS, size - first) * sizeof(struct unwind_row));
        if (!update_patiently(pages, &key, &page))
            size = 0;
    }
    return update_patiently(kernel_map(kernel, "table_sizes"), &module, &size) && size == rows->len;
}

void kernel_drop_module(const struct kernel *kernel, uint32_t module, const struct module_key *key)
{
    struct piece_key page = {module, 0};

    bpf_map_delete_elem(kernel_map(kernel, "modules"), key);
    bpf_map_delete_elem(kernel_map(kernel, "table_sizes"), &module);
    while (bpf_map_delete_elem(kernel_map(kernel, "table_pages"), &page) == 0)
        page.index++;
}

static void visit_entries(int map, __typeof__(bpf_map_lookup_batch) *read_batch, size_t key_size,
                          size_t value_size, entry_visitor *visit, void *data)
{
    char *keys = g_malloc(BATCH * (key_size + value_size)), *values = keys + BATCH * key_size;
    uint64_t position = 0;
    int error = 0;

    for (void *from = NULL; map >= 0 && !error; from = &position) {
        uint32_t count = BATCH;

        error = read_batch(map, from, &position, keys, values, &count, NULL);
        for (uint32_t i = 0; i < count && (!error || error == -ENOENT); i++)
            visit(data, keys + i * key_size, values + i * value_size);
    }
    g_free(keys);
}

void kernel_read_map(const struct kernel *kernel, const char *name, size_t key_size,
                     size_t value_size, entry_visitor *visit, void *data)
{
    visit_entries(kernel_map(kernel, name), bpf_map_lookup_batch, key_size, value_size, visit,
                  data);
}

void kernel_drain_map(const struct kernel *kernel, const char *name, size_t key_size,
                      size_t value_size, entry_visitor *visit, void *data)
{
    visit_entries(kernel_map(kernel, name), bpf_map_lookup_and_delete_batch, key_size, value_size,
                  visit, data);
}

struct cost kernel_cost(const struct kernel *kernel)
{
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct cost *each = g_new0(struct cost, cpus);
    struct cost sum = {0};
    uint32_t zero = 0;

    bpf_map_lookup_elem(kernel_map(kernel, "costs"), &zero, each);
    for (int i = 0; i < cpus; i++) {
        sum.hits += each[i].hits;
        sum.stepped_hits += each[i].stepped_hits;
        sum.timed_hits += each[i].timed_hits;
        sum.timed_ns += each[i].timed_ns;
    }
    return sum;
}
