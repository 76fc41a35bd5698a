#include "collect/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <malloc.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "allocator/allocator.h"
#include "binary/debug/debug_file.h"
#include "probe/unwinder.h"
#include "target/procfs.h"

#define DELETED " (deleted)"

static struct module *get_module(const struct parts *parts, uint32_t id, struct module_key key,
                                 const char *path)
{
    struct module *module = cache_find(parts->cache, id);

    if (!module) {
        g_autofree char *name = g_path_get_basename(path);

        module = cache_add(parts->cache, id, key);
        module->name = profile_name(parts->profile, name);
        module->path = profile_name(parts->profile, path);
    }
    module->last_used = g_get_monotonic_time();
    return module;
}

static uint64_t mount_of(int directory, const char *path)
{
    struct statx status;

    return statx(directory, path, AT_EMPTY_PATH, STATX_MNT_ID, &status) ? 0 : status.stx_mnt_id;
}

/*
 * Nobody unmounts our root or, if we have mounts of our own, the host's; and a container's is
 * detached even while it is in use.
 */
static bool blocks_unmount(int fd, int root)
{
    uint64_t mount = mount_of(fd, "");
    struct statfs system;

    return mount != mount_of(AT_FDCWD, "/") && mount != mount_of(AT_FDCWD, "/proc/1/root") &&
           !(mount == mount_of(root, "") && fstatfs(fd, &system) == 0 &&
             system.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* Takes over `fd`. */
static void load(const struct parts *parts, struct module *module, int fd, int root,
                 const char *path)
{
    show_progress(parts->request, "reading the unwind table of", module->name);
    module->opened = true;
    module->blocks_unmount = blocks_unmount(fd, root);
    module->binary = binary_open(fd);
    g_hash_table_remove_all(module->names);
    if (module->binary) {
        g_autofree char *build_id = binary_build_id(module->binary);

        module->build_id = profile_name(parts->profile, build_id);
        binary_find_debug_files(module->binary, root, path);
        module->heap = binary_collected_heap(module->binary, module->name);
        module->traits = binary_traits(module->binary) | allocator_traits(module->binary);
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
    int fd = g_str_equal(alias, path) ? -1 : open_regular_in(root, alias);
    struct module_key key;

    if (fd < 0)
        return;
    if (unwinder_identify(parts->kernel, fd, &key) == module->id)
        module->name = profile_name(parts->profile, image->comm);
    close(fd);
}

/* Takes over `fd`. A path may lead to another file by now, so the kernel has to confirm it. */
static struct module *load_if_same(const struct parts *parts, struct module_key wanted, int fd,
                                   int root, const char *path)
{
    struct module_key key;
    uint32_t id = fd >= 0 ? unwinder_identify(parts->kernel, fd, &key) : 0;
    struct module *module =
        id && key.inode == wanted.inode ? get_module(parts, id, key, path) : NULL;

    if (module && !module->opened)
        load(parts, module, fd, root, path);
    else if (fd >= 0)
        close(fd);
    return module;
}

/* Tries each way to a file that `thread` maps. NULL, with errno, if none leads there. */
static struct module *reach(const struct parts *parts, struct module_key key, const char *link,
                            pid_t thread, int root, const char *path)
{
    int fd = open_regular(link), cause = fd < 0 ? errno : ESTALE;
    struct module *module = load_if_same(parts, key, fd, root, path);

    /* Following the link takes a capability that a container may lack. */
    if (module || (module = load_if_same(parts, key, open_regular_in(root, path), root, path)))
        return module;
    g_autoptr(GPtrArray) lower = g_ptr_array_new_with_free_func(g_free);

    /* Once a file has been copied up in an overlay, both lead to the copy. */
    proc_lower_paths(thread, path, lower);
    proc_lower_paths(getpid(), path, lower);
    for (guint i = 0; i < lower->len && !module; i++)
        module = load_if_same(parts, key, open_regular(lower->pdata[i]), root, path);
    errno = cause;
    return module;
}

static void report_unreachable(const struct parts *parts, const struct image *image,
                               const char *path, int cause)
{
    g_autofree char *why = cause == ESTALE
                               ? g_strdup("its path leads to a copy, and the layer that "
                                          "holds the original is out of reach")
                               : explain_errno(cause);

    if (!image->is_ignored)
        diagnose(&parts->profile->quality, DIAG_PROBES_REFUSED, 0,
                 "cannot open %s, so stacks end there and an allocator in it is missed: %s",
                 cause == EMFILE ? "every mapped file" : path, why);
}

struct module *files_of_mapping(const struct parts *parts, const struct image *image,
                                const struct code_mapping *code)
{
    struct module *module = cache_find(parts->cache, code->module);

    if (module && module->opened)
        return module;
    g_autofree char *link = proc_mapping_link(image->thread, code->start, code->end);
    g_autofree char *path = g_file_read_link(link, NULL);

    if (!path)
        return NULL;
    if (g_str_has_suffix(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    int root = proc_open_root(image->thread);

    module = reach(parts, code->key, link, image->thread, root, path);

    int cause = errno;

    if (module && image->is_requested)
        prefer_invoked_name(parts, module, image, root, path);
    /* Otherwise it is a device, or was unmapped meanwhile. */
    if (!module && g_file_test(link, G_FILE_TEST_IS_REGULAR))
        report_unreachable(parts, image, path, cause);
    if (root >= 0)
        close(root);
    return module;
}

void files_add(const struct parts *parts, int fd, const char *path)
{
    struct module_key key = {0};

    unwinder_identify(parts->kernel, fd, &key);
    load_if_same(parts, key, fd, -1, path);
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

void files_open_announced(const struct parts *parts, const struct module_event *event)
{
    g_autofree char *path = announced_path(event);
    g_autofree char *link = proc_mapping_link((pid_t)event->event.tid, event->start, event->end);
    struct module *module = get_module(parts, event->event.value, event->key, path);
    const struct image *image = processes_find(parts->processes, event->event.image);
    /* The process may be gone already; its parent most likely has the same root. */
    const pid_t roots[] = {(pid_t)event->event.tid, image ? image->parent : 0, getpid()};

    for (size_t i = 0; i < G_N_ELEMENTS(roots) && !module->opened; i++) {
        int root = proc_open_root(roots[i]);

        if (root < 0)
            continue;
        reach(parts, event->key, link, roots[i], root, path);
        close(root);
    }
}

void files_release_idle(const struct parts *parts)
{
    g_autoptr(GPtrArray) idle = cache_evict_idle(parts->cache);
    uint32_t newest = 0;

    FOR_EACH_POINTER (const struct module, module, idle) {
        /* A file that was only touched is a second module, which relies on the same probes. */
        if (!cache_has_inode(parts->cache, module->key.inode))
            attachments_drop_file(parts->attachments, module->key.inode);
        sources_release_module(parts->sources, module);
        unwinder_drop_module(parts->kernel, module);
        newest = MAX(newest, module->id);
    }
    if (newest)
        unwinder_drop_strays(parts->kernel, parts->cache, newest);
    if (cache_release_tables(parts->cache))
        malloc_trim(0);
}
