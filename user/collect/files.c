#include "collect/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <unistd.h>

#include "binary/debug_file.h"
#include "probe/unwinder.h"

static struct module *get_module(const struct parts *parts, uint32_t id, struct module_key key,
                                 const char *path)
{
    struct module *module = cache_find(parts->cache, id);

    if (!module) {
        g_autofree char *name = g_path_get_basename(path);

        module = cache_add(parts->cache, id, key);
        module->name = profile_string(parts->profile, name);
        module->path = profile_string(parts->profile, path);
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
static void load(const struct parts *parts, struct module *module, int fd, int root,
                 const char *path)
{
    show_progress(parts->request, "reading the unwind table of", module->name);
    module->opened = true;
    module->binary = binary_open(fd);
    g_hash_table_remove_all(module->names);
    if (module->binary) {
        g_autofree char *build_id = binary_build_id(module->binary);

        module->build_id = profile_string(parts->profile, build_id);
        binary_find_debug_files(module->binary, root, path);
        module->is_go = binary_is_go(module->binary);
    }
    if (!unwinder_add_table(parts->kernel, module))
        diagnose(&parts->profile->quality, DIAG_TOO_MANY_FILES, 0,
                 "no room for the unwind table of %s: stacks end there", module->name);
    show_progress(parts->request, NULL, NULL);
}

/* redis-server is a link to redis-check-rdb, and its user knows it by the former. */
static void prefer_invoked_name(const struct parts *parts, struct module *module,
                                const struct image *image, int root, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *alias = g_build_filename(directory, image->comm, NULL);
    int fd = open_regular_in(root, alias);
    struct module_key key;

    if (fd < 0)
        return;
    if (unwinder_identify(parts->kernel, fd, &key) == module->id)
        module->name = profile_string(parts->profile, image->comm);
    close(fd);
}

static char *mapping_link(pid_t pid, uint64_t start, uint64_t end)
{
    return g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
}

static struct module *open_mapping(const struct parts *parts, const struct image *image,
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
    if (fd >= 0 && fstat(fd, &status) == 0 && (id = unwinder_identify(parts->kernel, fd, &key))) {
        module = get_module(parts, id, key, path);
        cache_note_file(parts->cache, &status, module);
    }
    if (module && !module->opened) {
        if (image->is_requested)
            prefer_invoked_name(parts, module, image, root, path);
        load(parts, module, fd, root, path);
    } else if (fd >= 0) {
        close(fd);
    }
    if (root >= 0)
        close(root);
    return module;
}

struct module *files_of_mapping(const struct parts *parts, const struct image *image,
                                const struct mapped_file *file)
{
    g_autofree char *link = mapping_link(image->thread, file->start, file->end);
    struct stat status;
    struct module *module =
        stat(link, &status) == 0 ? cache_find_file(parts->cache, &status) : NULL;

    return module ? module : open_mapping(parts, image, link, file->path);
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

/* Takes over `fd`. A path may lead to another file by now, so the kernel has to confirm it. */
static void load_if_same(const struct parts *parts, struct module *module, int fd, int root,
                         const char *path)
{
    struct module_key key;

    if (fd >= 0 && !module->opened && unwinder_identify(parts->kernel, fd, &key) == module->id)
        load(parts, module, fd, root, path);
    else if (fd >= 0)
        close(fd);
}

void files_open_announced(const struct parts *parts, const struct module_event *event)
{
    g_autofree char *path = announced_path(event);
    g_autofree char *link = mapping_link((pid_t)event->event.tid, event->start, event->end);
    struct module *module = get_module(parts, event->event.value, event->key, path);
    const struct image *image = processes_find(parts->processes, event->event.image);
    /* The process may be gone already; its parent most likely has the same root. */
    const pid_t roots[] = {(pid_t)event->event.tid, image ? image->parent : 0, getpid()};

    for (size_t i = 0; i < G_N_ELEMENTS(roots) && !module->opened; i++) {
        int root = open_root(roots[i]);

        if (root < 0)
            continue;
        load_if_same(parts, module, open_regular(link), root, path);
        load_if_same(parts, module, open_regular_in(root, path), root, path);
        close(root);
    }
}

void files_release_idle(const struct parts *parts)
{
    g_autoptr(GPtrArray) idle = cache_evict_idle(parts->cache);

    FOR_EACH_POINTER (const struct module, module, idle) {
        /* A file that was only touched is a second module, which relies on the same probes. */
        if (!cache_has_inode(parts->cache, module->key.inode))
            attachments_drop_file(parts->attachments, module->key.inode);
        sources_release_module(parts->sources, module);
        unwinder_drop_module(parts->kernel, module);
    }
    if (cache_release_tables(parts->cache))
        malloc_trim(0);
}
