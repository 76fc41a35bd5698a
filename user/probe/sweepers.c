#include "probe/sweepers.h"

#include <sys/stat.h>

#include "containers.h"
#include "probe/brief_child.h"
#include "probe/links.h"
#include "probe/support.h"

struct swept_file {
    GHashTable *offsets; /* those that are covered */
    GArray *sweepers;
    guint links;
};

static GHashTable *by_inode, *by_link;

static void free_file(void *data)
{
    struct swept_file *file = data;

    g_hash_table_unref(file->offsets);
    g_array_unref(file->sweepers);
    g_free(file);
}

struct swept_file *sweepers_of(int fd)
{
    struct stat status = {0};

    if (!by_inode) {
        by_inode = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_file);
        by_link = g_hash_table_new(NULL, NULL);
    }
    fstat(fd, &status);
    g_autofree char *inode = g_strdup_printf("%lx:%lx", status.st_dev, status.st_ino);
    struct swept_file *file = g_hash_table_lookup(by_inode, inode);

    if (!file) {
        file = NEW(struct swept_file, g_hash_table_new(NULL, NULL), ARRAY_OF(int), 0);
        g_hash_table_insert(by_inode, g_steal_pointer(&inode), file);
    }
    return file;
}

static int end_at_once(void *unused G_GNUC_UNUSED)
{
    return 0;
}

void sweepers_cover(struct swept_file *file, int program, const char *path, const GArray *probes)
{
    g_autoptr(GArray) offsets = ARRAY_OF(uint64_t);
    g_autoptr(GArray) semaphores = ARRAY_OF(uint64_t);

    FOR_EACH (const struct probe, probe, probes) {
        if (!g_hash_table_add(file->offsets, GSIZE_TO_POINTER(probe->offset)))
            continue;
        g_array_append_vals(offsets, &probe->offset, 1);
        g_array_append_vals(semaphores, &probe->semaphore, 1);
    }
    pid_t ended = offsets->len ? brief_child_run(end_at_once, NULL) : -1;
    int sweeper =
        ended < 0 ? -1
                  : create_multi_link(&(struct multi_link){program, path, (uint64_t *)offsets->data,
                                                           (uint64_t *)semaphores->data,
                                                           .count = offsets->len, .pid = ended});

    brief_child_reap(ended);
    if (sweeper >= 0)
        g_array_append_val(file->sweepers, sweeper);
    else
        FOR_EACH (const uint64_t, offset, offsets)
            g_hash_table_remove(file->offsets, GSIZE_TO_POINTER(*offset));
}

void sweepers_hold(struct swept_file *file, int link)
{
    file->links++;
    g_hash_table_insert(by_link, GINT_TO_POINTER(link), file);
}

static gboolean give_up_unused(void *inode G_GNUC_UNUSED, void *data, void *links)
{
    const struct swept_file *file = data;

    if (!file->links)
        g_array_append_vals(links, file->sweepers->data, file->sweepers->len);
    return !file->links;
}

void sweepers_release(GArray *links)
{
    void *file;

    if (!by_inode)
        return;
    FOR_EACH (const int, link, links)
        if (g_hash_table_steal_extended(by_link, GINT_TO_POINTER(*link), NULL, &file))
            ((struct swept_file *)file)->links--;
    g_hash_table_foreach_remove(by_inode, give_up_unused, links);
}
