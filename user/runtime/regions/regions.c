/* Per-call regions: the functions that --region names, and what programs mark themselves. */
#include <inttypes.h>

#include "abi_regions.h"
#include "profile/calls.h"
#include "runtime/regions/histograms.h"
#include "runtime/regions/sites.h"
#include "target/procfs.h"

EMBED_BPF(regions);

/* Sweeping asks /proc about every open call, so it waits until so many more seem stuck. */
#define SWEEP_AFTER (MAX_OPEN_CALLS / 16)
#define NAMED_REGIONS 5
#define LOADING_NS 1000000000 /* for a command to load its libraries */

struct regions {
    const struct runtime_host *host;
    struct region_functions functions;
    bool said_missing;
    int64_t open_at_sweep;
};

static void *create(const struct runtime_host *host)
{
    struct regions *regions = g_new0(struct regions, 1);

    regions->host = host;
    region_functions_init(&regions->functions, host);
    return regions;
}

static void destroy(void *state)
{
    region_functions_release(&((struct regions *)state)->functions);
    g_free(state);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    struct regions *regions = state;
    const struct runtime_host *host = regions->host;

    if (host->gc_only)
        return;
    g_autoptr(GArray) functions = region_functions_in(&regions->functions, module);

    plan_markers(module, probes);
    plan_calls(host, module, functions, probes);
    if (host->regions && host->regions->len)
        plan_unwinders(module, probes);
}

static enum return_state plan_return(struct image *image, uint64_t address)
{
    for (guint i = 0; i < image->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(image->mappings, struct mapping, i);

        if (address >= mapping->range.start && address < mapping->range.end &&
            plan_return_site(mapping->module, address - mapping->bias, mapping->module->probes)) {
            image->wants_probes = true;
            return RETURN_PLANNED;
        }
    }
    return image->stale ? RETURN_ASKED : RETURN_UNREACHABLE;
}

/* A function that may leave unseen was called from a place that is not known to have a probe. */
static void on_event(void *state, struct image *image, const struct event *event,
                     size_t size G_GNUC_UNUSED)
{
    int map = kernel_map(((struct regions *)state)->host->kernel, "asked_returns");
    struct return_key key = {event->value, event->image};
    struct return_site site = {0};

    if (!image)
        return;
    bpf_map_lookup_elem(map, &key, &site);
    if (site.state == RETURN_ASKED)
        site.state = plan_return(image, event->value);
    else if (site.state == RETURN_PLANNED && !image->stale)
        site.state = RETURN_PROBED;
    bpf_map_update_elem(map, &key, &site, BPF_ANY);
}

struct sweep {
    int map;
    GHashTable *alive; /* thread or process -> whether it is */
};

static void drop_if_orphaned(void *data, const void *raw_key, const void *call G_GNUC_UNUSED)
{
    const struct stack_key *key = raw_key;
    struct sweep *sweep = data;
    pid_t owner = (pid_t)(key->tid ? key->tid : key->pid);
    void *is_alive;

    if (!g_hash_table_lookup_extended(sweep->alive, GINT_TO_POINTER(owner), NULL, &is_alive)) {
        is_alive = GINT_TO_POINTER(proc_status(owner, "Tgid") == key->pid);
        g_hash_table_insert(sweep->alive, GINT_TO_POINTER(owner), is_alive);
    }
    if (!is_alive)
        bpf_map_delete_elem(sweep->map, key);
}

/* Calls that were open when their thread ended would fill the map in time. */
static void sweep(struct regions *regions)
{
    const struct runtime_host *host = regions->host;
    int64_t open = 0;

    for (guint i = 0; i < host->profile->calls->len; i++) {
        const struct calls *calls = host->profile->calls->pdata[i];

        open += calls->left_open + calls->lost;
    }
    if (open < regions->open_at_sweep + SWEEP_AFTER)
        return;
    g_autoptr(GHashTable) alive = g_hash_table_new(NULL, NULL);
    struct sweep sweep = {kernel_map(host->kernel, "open_calls"), alive};

    kernel_read_map(host->kernel, "open_calls", sizeof(struct stack_key), sizeof(struct open_call),
                    drop_if_orphaned, &sweep);
    regions->open_at_sweep = open;
}

static void warn_of_gaps(const struct runtime_host *host)
{
    int map = kernel_map(host->kernel, "regions_refused"), named = 0;
    uint64_t refused = 0;
    uint32_t zero = 0;

    for (guint i = 0; i < host->profile->calls->len; i++) {
        const struct calls *calls = host->profile->calls->pdata[i];

        if ((calls->left_open || calls->unmatched_ends) && named++ < NAMED_REGIONS)
            host_warn(host,
                      "region %s: %" PRId64 " left open and %" PRId64
                      " ended without a begin; those give no sample",
                      calls->region, calls->left_open, calls->unmatched_ends);
        if (calls->lost)
            host_warn(host, "region %s: %" PRId64 " calls found no room and give no sample",
                      calls->region, calls->lost);
    }
    if (named > NAMED_REGIONS)
        host_warn(host, "%d more regions have calls left open or ends without a begin",
                  named - NAMED_REGIONS);
    if (map >= 0 && bpf_map_lookup_elem(map, &zero, &refused) == 0 && refused)
        host_warn(host,
                  "%" PRIu64 " begins and ends were left out: there is room for %d region names",
                  refused, MAX_REGIONS);
}

static void after_poll(void *state, bool last)
{
    struct regions *regions = state;
    const struct runtime_host *host = regions->host;

    read_histograms(host, regions->functions.names);
    if (last || (!regions->said_missing && host->profile->duration_ns > LOADING_NS)) {
        region_functions_say_missing(&regions->functions, last);
        regions->said_missing = true;
    }
    if (last)
        warn_of_gaps(host);
    else
        sweep(regions);
}

const struct runtime regions_runtime = {
    .origin = ORIGIN_REGIONS,
    .code = &regions_code,
    .create = create,
    .destroy = destroy,
    .plan = plan,
    .on_event = on_event,
    .after_poll = after_poll,
};
