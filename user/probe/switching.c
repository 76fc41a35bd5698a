#include "probe/switching.h"

#include <fcntl.h>
#include <unistd.h>

#include "probe/meters.h"

struct switched {
    const struct switch_state *state;
    int fd;
    GArray *probes; /* timing probes too */
    GArray *links[SITE_GROUPS];
    GArray *slow_sites; /* without multi-links, the offset of each hot link's site */
};

struct switched *switched_new(const struct switch_state *state, int fd)
{
    return NEW(struct switched, state, fcntl(fd, F_DUPFD_CLOEXEC, 0), ARRAY_OF(struct probe),
               {links_new(), links_new()}, ARRAY_OF(uint64_t));
}

void switched_free(struct switched *file)
{
    if (!file)
        return;
    for (int group = 0; group < SITE_GROUPS; group++)
        links_close(file->links[group]);
    g_array_unref(file->probes);
    g_array_unref(file->slow_sites);
    if (file->fd >= 0)
        close(file->fd);
    g_free(file);
}

static bool belongs(const struct switched *file, const struct probe *probe, enum site_group group,
                    struct scope scope)
{
    const struct switch_state *state = file->state;
    uint64_t site = probe->offset;

    if (probe->phase != PHASE_ANY && probe->phase != meters_phase(state->kernel))
        return false;
    /* Such links close one after another, and moving a site between groups would close them all. */
    if (!uses_multi_links(state->kernel, scope))
        return group == HOT_SITES && !is_timing_probe(probe, &site);
    if (is_timing_probe(probe, &site))
        return group == HOT_SITES && state->sites.is_timed[site % SITE_SLOTS];
    return (group == HOT_SITES) == state->sites.is_hot[site % SITE_SLOTS];
}

static bool attach(struct switched *file, guint first, enum site_group group, struct scope scope,
                   GError **error)
{
    g_autoptr(GArray) chosen = ARRAY_OF(struct probe);
    struct kernel *kernel = file->state->kernel;

    for (guint i = first; file->state->is_attached[group] && i < file->probes->len; i++) {
        struct probe probe = g_array_index(file->probes, struct probe, i);

        probe.cookie.flags |= group == HOT_SITES ? SITE_HOT : 0;
        if (belongs(file, &probe, group, scope))
            g_array_append_val(chosen, probe);
    }
    scope.epoch += file->state->generation[group];
    links_sort_probes(chosen);

    guint before = file->links[group]->len;
    bool done = links_attach(kernel, chosen, file->fd, scope, file->links[group], error);

    for (guint i = before; !uses_multi_links(kernel, scope) && i < file->links[group]->len; i++)
        g_array_append_val(file->slow_sites,
                           g_array_index(chosen, struct probe, i - before).offset);
    return done;
}

bool switched_add(struct switched *file, struct binary *binary, const GArray *probes,
                  struct scope scope, GError **error)
{
    g_autoptr(GArray) all = g_array_copy((GArray *)probes);
    guint first = file->probes->len;

    meters_add_timing_probes(binary, all);
    g_array_append_vals(file->probes, all->data, all->len);
    return attach(file, first, COLD_SITES, scope, error) &&
           attach(file, first, HOT_SITES, scope, error);
}

/* Hundreds of links take a minute to close, but a target is relieved once a few have gone. */
static void close_dearest_first(struct switched *file)
{
    for (guint i = 0; i < file->slow_sites->len; i++)
        link_close_in_turn(g_array_index(file->links[HOT_SITES], int, i),
                           meters_hot_site_cost(file->state->kernel,
                                                g_array_index(file->slow_sites, uint64_t, i)));
    g_array_set_size(file->links[HOT_SITES], 0);
    g_array_set_size(file->slow_sites, 0);
}

bool switched_renew(struct switched *file, enum site_group group, struct scope scope,
                    GError **error)
{
    if (group == HOT_SITES && file->slow_sites->len)
        close_dearest_first(file);
    links_close(file->links[group]);
    file->links[group] = links_new();
    return attach(file, 0, group, scope, error);
}

guint switched_slow_links(const struct switched *file, struct scope scope)
{
    return uses_multi_links(file->state->kernel, scope) ? 0 : file->links[HOT_SITES]->len;
}
