#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/debug_file.h"
#include "binary/symbols.h"
#include "binary/unwind_table.h"
#include "collect/session.h"
#include "unwind_x86_64.h"

/* A file that nobody runs is kept for a while, as the next process often runs it again. */
#define MAX_IDLE_MODULES 64
#define MIN_IDLE_US (2L * G_USEC_PER_SEC)
#define MAX_IDLE_US (300L * G_USEC_PER_SEC)

static void free_module(void *data)
{
    struct module *module = data;

    binary_free(module->binary);
    g_clear_pointer(&module->probes, g_array_unref);
    g_hash_table_unref(module->names);
    for (int i = 0; i < ORIGIN_COUNT; i++)
        g_free(module->runtime_data[i]);
    g_free(module);
}

void modules_init(struct session *session)
{
    session->modules = g_hash_table_new_full(NULL, NULL, NULL, free_module);
    session->module_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct module *module_by_id(const struct session *session, uint32_t id)
{
    return g_hash_table_lookup(session->modules, GUINT_TO_POINTER(id));
}

static struct module *get_module(struct session *session, uint32_t id, struct module_key key,
                                 const char *path)
{
    struct module *module = module_by_id(session, id);

    if (!module) {
        g_autofree char *name = g_path_get_basename(path);

        module = g_new0(struct module, 1);
        module->id = id;
        module->key = key;
        module->name = profile_string(session->profile, name);
        module->path = profile_string(session->profile, path);
        module->names = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
        g_hash_table_insert(session->modules, GUINT_TO_POINTER(id), module);
    }
    module->last_used = g_get_monotonic_time();
    return module;
}

static int open_root(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root", pid);

    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Takes over `fd`. */
static void load(struct session *session, struct module *module, int fd, int root, const char *path)
{
    g_autoptr(GArray) table = NULL;

    show_progress(session, "reading the unwind table of", module->name);
    module->opened = true;
    module->binary = binary_open(fd);
    g_hash_table_remove_all(module->names);
    if (module->binary) {
        g_autofree char *build_id = binary_build_id(module->binary);

        module->build_id = profile_string(session->profile, build_id);
        binary_find_debug_files(module->binary, root, path);
        module->is_go = binary_is_go(module->binary);
        table = unwind_table_build(module->binary);
    } else {
        /* Code that a JIT compiler keeps in a file or a memfd. */
        struct unwind_row everywhere = {0, RULE_FRAME_POINTER};

        table = g_array_new(FALSE, FALSE, sizeof(everywhere));
        g_array_append_val(table, everywhere);
    }
    show_progress(session, NULL, NULL);
    if (!kernel_add_table(session->kernel, module->id, table))
        host_warn(&session->host, "no room for the unwind table of %s: stacks end there",
                  module->name);
}

/* redis-server is a link to redis-check-rdb, and its user knows it by the former. */
static void prefer_invoked_name(struct session *session, struct module *module,
                                const struct image *image, int root, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *alias = g_build_filename(directory, image->comm, NULL);
    int fd = open_regular_in(root, alias);
    struct module_key key;

    if (fd < 0)
        return;
    if (kernel_identify(session->kernel, fd, &key) == module->id)
        module->name = profile_string(session->profile, image->comm);
    close(fd);
}

static char *mapping_link(pid_t pid, uint64_t start, uint64_t end)
{
    return g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
}

static char *stat_key(const struct stat *s)
{
    return g_strdup_printf("%lx %lx %lx %lx.%lx", s->st_dev, s->st_ino, s->st_size,
                           s->st_mtim.tv_sec, s->st_mtim.tv_nsec);
}

static struct module *open_mapping(struct session *session, const struct image *image,
                                   const char *link, const char *path)
{
    int root = open_root(image->thread), fd = open_regular(link);
    struct module *module = NULL;
    struct module_key key;
    struct stat status;
    uint32_t id;

    /* Following the link takes a capability that a container may lack. */
    if (fd < 0 && errno == EPERM)
        fd = open_regular_in(root, path);
    if (fd >= 0 && fstat(fd, &status) == 0 && (id = kernel_identify(session->kernel, fd, &key))) {
        module = get_module(session, id, key, path);
        g_hash_table_insert(session->module_ids, stat_key(&status), GUINT_TO_POINTER(id));
    }
    if (module && !module->opened) {
        if (image->named_by_user)
            prefer_invoked_name(session, module, image, root, path);
        load(session, module, fd, root, path);
    } else if (fd >= 0) {
        close(fd);
    }
    if (root >= 0)
        close(root);
    return module;
}

struct module *module_of_mapping(struct session *session, const struct image *image,
                                 const struct mapped_file *file)
{
    g_autofree char *link = mapping_link(image->thread, file->start, file->end);
    struct module *module = NULL;
    struct stat status;

    if (stat(link, &status) == 0) {
        g_autofree char *key = stat_key(&status);

        module =
            module_by_id(session, GPOINTER_TO_UINT(g_hash_table_lookup(session->module_ids, key)));
    }
    return module ? module : open_mapping(session, image, link, file->path);
}

static char *announced_path(const struct module_event *event)
{
    GString *path = g_string_new(NULL);

    for (int i = 0; i < PATH_PARTS && event->path[i][0]; i++) {
        g_autofree char *part = g_strndup(event->path[i], PATH_PART_LENGTH);

        if (!g_str_equal(part, "."))
            g_string_prepend_c(g_string_prepend(path, part), '/');
    }
    return g_string_free(path, FALSE);
}

/* Takes over `fd`. Whatever led to it, only the kernel's word says that it is the same file. */
static void load_if_same(struct session *session, struct module *module, int fd, int root,
                         const char *path)
{
    struct module_key key;

    if (fd >= 0 && !module->opened && kernel_identify(session->kernel, fd, &key) == module->id)
        load(session, module, fd, root, path);
    else if (fd >= 0)
        close(fd);
}

void module_announced(struct session *session, const struct module_event *event)
{
    g_autofree char *path = announced_path(event);
    g_autofree char *link = mapping_link((pid_t)event->event.tid, event->start, event->end);
    struct module *module = get_module(session, event->event.value, event->key, path);
    const struct image *image =
        g_hash_table_lookup(session->images, GUINT_TO_POINTER(event->event.image));
    /* The process may be gone already; its parent most likely has the same root. */
    const pid_t roots[] = {(pid_t)event->event.tid, image ? image->parent : 0, getpid()};

    for (size_t i = 0; i < G_N_ELEMENTS(roots) && !module->opened; i++) {
        int root = open_root(roots[i]);

        if (root < 0)
            continue;
        load_if_same(session, module, open_regular(link), root, path);
        load_if_same(session, module, open_regular_in(root, path), root, path);
        close(root);
    }
}

static void plan_loader_probe(struct module *module, GArray *probes)
{
    uint64_t address = binary_function(module->binary, "_dl_debug_state");

    if (address)
        add_probe(probes, module, (struct probe){.code = &process_code, .program = "on_loader"},
                  (struct site){address, {0}});
}

const GArray *module_probes(struct session *session, struct module *module)
{
    if (module->probes)
        return module->probes;
    module->probes = g_array_new(FALSE, FALSE, sizeof(struct probe));
    if (module->binary) {
        show_progress(session, "reading the symbols of", module->name);
        FOR_EACH_RUNTIME (runtime, session, plan) {
            guint before = module->probes->len;

            runtime->is->plan(runtime->state, module, module->probes);
            module->counts_something |=
                module->probes->len > before && runtime->is->origin != ORIGIN_REGIONS;
        }
        plan_loader_probe(module, module->probes);
        for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
            module->forbids_returns |=
                (*runtime)->forbids_returns && (*runtime)->forbids_returns(module->binary);
        show_progress(session, NULL, NULL);
    }
    return module->probes;
}

GArray *module_entry_probes(struct session *session, struct module *module)
{
    GArray *probes = g_array_new(FALSE, FALSE, sizeof(struct probe));

    for (guint i = 0; i < module->probes->len; i++) {
        const struct probe *probe = &g_array_index(module->probes, struct probe, i);
        bool replaced = false;

        FOR_EACH_RUNTIME (runtime, session, plan_entries)
            replaced |= probe->code == runtime->is->code;
        if (!replaced && !probe->on_return)
            g_array_append_vals(probes, probe, 1);
    }
    FOR_EACH_RUNTIME (runtime, session, plan_entries)
        runtime->is->plan_entries(runtime->state, module, probes);
    return probes;
}

static int compare_last_use(const void *a, const void *b)
{
    const struct module *x = *(struct module *const *)a, *y = *(struct module *const *)b;

    return (x->last_used < y->last_used) - (x->last_used > y->last_used);
}

static gboolean is_dropped(void *key G_GNUC_UNUSED, void *id, void *session)
{
    return !module_by_id(session, GPOINTER_TO_UINT(id));
}

void modules_drop_idle(struct session *session)
{
    g_autoptr(GPtrArray) idle = g_ptr_array_new();
    gint64 now = g_get_monotonic_time();
    GHashTableIter each;
    bool dropped = false;
    void *value;

    for (g_hash_table_iter_init(&each, session->modules);
         g_hash_table_iter_next(&each, NULL, &value);)
        if (((struct module *)value)->users == 0)
            g_ptr_array_add(idle, value);
    g_ptr_array_sort(idle, compare_last_use);
    for (guint i = 0; i < idle->len; i++) {
        struct module *module = idle->pdata[i];

        if (now - module->last_used < (i < MAX_IDLE_MODULES ? MAX_IDLE_US : MIN_IDLE_US))
            continue;
        unplant_file(session, module);
        kernel_drop_module(session->kernel, module->id, &module->key);
        g_hash_table_remove(session->modules, GUINT_TO_POINTER(module->id));
        dropped = true;
    }
    if (dropped)
        g_hash_table_foreach_remove(session->module_ids, is_dropped, session);
}
