#include "probe/sweepers.h"

#include <sys/stat.h>

#include "containers.h"
#include "probe/brief_child.h"
#include "probe/links.h"
#include "probe/support.h"

struct sweeper {
    int link; /* or -1 */
    guint holders;
};

static GHashTable *by_sites, *by_holder;

static char *name_sites(int fd, const GArray *probes)
{
    GString *name = g_string_new(NULL);
    struct stat status = {0};

    fstat(fd, &status);
    g_string_printf(name, "%lx:%lx", status.st_dev, status.st_ino);
    FOR_EACH (const struct probe, probe, probes)
        g_string_append_printf(name, " %lx", probe->offset);
    return g_string_free(name, FALSE);
}

static int end_at_once(void *unused G_GNUC_UNUSED)
{
    return 0;
}

static int attach(int program, const char *path, const GArray *probes)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) words = ZEROS_OF(uint64_t, 2 * probes->len);
    uint64_t *offsets = (uint64_t *)words->data, *semaphores = offsets + probes->len;
    struct multi_link request = {program, path, offsets, semaphores,
                                 .pid = brief_child_run(end_at_once, NULL)};

    FOR_EACH (const struct probe, probe, probes) {
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(probe->offset)))
            continue;
        offsets[request.count] = probe->offset;
        semaphores[request.count++] = probe->semaphore;
    }
    int link = request.pid > 0 ? create_multi_link(&request) : -1;

    brief_child_reap(request.pid);
    return link;
}

struct sweeper *sweepers_cover(int program, int fd, const char *path, const GArray *probes)
{
    if (!by_sites) {
        by_sites = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        by_holder = g_hash_table_new(NULL, NULL);
    }
    g_autofree char *name = name_sites(fd, probes);
    struct sweeper *sweeper = g_hash_table_lookup(by_sites, name);

    if (!sweeper) {
        sweeper = NEW(struct sweeper, .link = attach(program, path, probes));
        g_hash_table_insert(by_sites, g_steal_pointer(&name), sweeper);
    }
    return sweeper;
}

void sweepers_hold(struct sweeper *sweeper, int link)
{
    sweeper->holders++;
    g_hash_table_insert(by_holder, GINT_TO_POINTER(link), sweeper);
}

static gboolean give_up_unheld(void *name G_GNUC_UNUSED, void *data, void *links)
{
    const struct sweeper *sweeper = data;

    if (!sweeper->holders && sweeper->link >= 0)
        g_array_append_vals(links, &sweeper->link, 1);
    return !sweeper->holders;
}

void sweepers_release(GArray *links)
{
    void *sweeper;

    if (!by_sites)
        return;
    FOR_EACH (const int, link, links)
        if (g_hash_table_steal_extended(by_holder, GINT_TO_POINTER(*link), NULL, &sweeper))
            ((struct sweeper *)sweeper)->holders--;
    g_hash_table_foreach_remove(by_sites, give_up_unheld, links);
}
