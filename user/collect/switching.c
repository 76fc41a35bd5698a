#include "collect/switching.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "probe/meters.h"

/* Of those made hot at one time. A few tell the cost of a trap, and each doubles its own. */
#define ECHOED_SITES 2

struct switched {
    const struct switchboard *board;
    int fd;
    GArray *probes; /* echoes too */
    GArray *links[HEAT_COUNT];
};

bool switchboard_promote(struct switchboard *board, double allowed_ns)
{
    __u64 costs[SITE_SLOTS], *shared = board->kernel->control->cold_ns;
    bool promoted = false;
    double left = 0;
    int rank = 0;

    memcpy(costs, shared, sizeof(costs));
    memset(shared, 0, sizeof(costs));
    for (int i = 0; i < SITE_SLOTS; i++)
        left += board->is_hot[i] ? 0 : (double)costs[i];
    while (left > allowed_ns) {
        int busiest = -1;

        for (int i = 0; i < SITE_SLOTS; i++)
            if (!board->is_hot[i] && (busiest < 0 || costs[i] > costs[busiest]))
                busiest = i;
        promoted = board->is_hot[busiest] = true;
        left -= (double)costs[busiest];
        board->has_echo[busiest] = rank++ < ECHOED_SITES && costs[busiest] > allowed_ns;
    }
    return promoted;
}

struct switched *switched_new(const struct switchboard *board, int fd)
{
    struct switched *file = g_new(struct switched, 1);

    *file = (struct switched){board,
                              fcntl(fd, F_DUPFD_CLOEXEC, 0),
                              g_array_new(FALSE, FALSE, sizeof(struct probe)),
                              {links_new(), links_new()}};
    return file;
}

void switched_free(struct switched *file)
{
    if (!file)
        return;
    for (int heat = 0; heat < HEAT_COUNT; heat++)
        links_close(file->links[heat]);
    g_array_unref(file->probes);
    if (file->fd >= 0)
        close(file->fd);
    g_free(file);
}

static bool belongs(const struct switched *file, const struct probe *probe, enum heat heat,
                    struct scope scope)
{
    const struct switchboard *board = file->board;
    uint64_t site = probe->offset;

    /* Such links close one after another, and a change of heat would close them all. */
    if (!uses_multi_links(board->kernel, scope))
        return heat == HOT && !is_echo(probe, &site);
    if (is_echo(probe, &site))
        return heat == HOT && board->has_echo[site % SITE_SLOTS];
    return (heat == HOT) == board->is_hot[site % SITE_SLOTS];
}

static bool attach(struct switched *file, guint first, enum heat heat, struct scope scope,
                   GError **error)
{
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(struct probe));
    struct kernel *kernel = file->board->kernel;

    for (guint i = first; file->board->is_in[heat] && i < file->probes->len; i++) {
        struct probe probe = g_array_index(file->probes, struct probe, i);

        probe.cookie.flags |= heat == HOT ? SITE_HOT : 0;
        if (belongs(file, &probe, heat, scope))
            g_array_append_val(chosen, probe);
    }
    scope.epoch += kernel->control->generation[heat];
    return links_attach(kernel, chosen, file->fd, scope, file->links[heat], error);
}

bool switched_add(struct switched *file, struct binary *binary, const GArray *probes,
                  struct scope scope, GError **error)
{
    g_autoptr(GArray) with_echoes = g_array_copy((GArray *)probes);
    guint first = file->probes->len;

    meters_add_echoes(binary, with_echoes);
    g_array_append_vals(file->probes, with_echoes->data, with_echoes->len);
    return attach(file, first, COLD, scope, error) && attach(file, first, HOT, scope, error);
}

bool switched_renew(struct switched *file, enum heat heat, struct scope scope, GError **error)
{
    links_close(file->links[heat]);
    file->links[heat] = links_new();
    return attach(file, 0, heat, scope, error);
}

guint switched_slow_links(const struct switched *file, struct scope scope)
{
    return uses_multi_links(file->board->kernel, scope) ? 0 : file->links[HOT]->len;
}
