/* Per-call regions: the functions that --region names, and what programs mark themselves. */
#include <inttypes.h>

#include "profile/calls.h"
#include "source/regions/histograms.h"
#include "source/regions/sites.h"
#include "target/procfs.h"

DEFINE_BPF_CODE(regions, CORE_MAPS);

/* A sweep checks /proc for every open call, so it waits until this many more calls seem stuck. */
#define SWEEP_AFTER (MAX_OPEN_CALLS / 16)
#define NAMED_REGIONS 5
#define LOADING_NS 1000000000 /* for a command to load its libraries */

struct regions {
    const struct context *context;
    struct region_functions functions;
    bool said_missing;
    int64_t open_at_sweep;
};

static void *create(const struct context *context)
{
    struct regions *regions = NEW(struct regions, .context = context);

    region_functions_init(&regions->functions, context);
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
    const struct context *context = regions->context;
    g_autoptr(GArray) functions = region_functions_in(&regions->functions, module);
    guint first = probes->len;

    plan_markers(module, probes);
    plan_calls(context, module, functions, probes);
    if (context->regions && context->regions->len)
        plan_unwinders(module, probes);
    keep_to_phase(context, probes, first, PHASE_EXACT);
}

static enum return_state plan_return(struct image *image, uint64_t address)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (address >= mapping->range.start && address < mapping->range.end &&
            plan_return_site(mapping->module, address - mapping->bias, mapping->module->probes))
            return RETURN_PLANNED;
    return image->needs_scan ? RETURN_ASKED : RETURN_UNREACHABLE;
}

/* The kernel asks for a probe at the return address of a call whose exit it may not see. */
static enum event_effect on_event(void *state, struct image *image, const struct event *event,
                                  size_t size G_GNUC_UNUSED)
{
    const struct bpf_map *map =
        MAP(((struct regions *)state)->context->kernel, regions, asked_returns);
    struct return_key key = {event->value, event->image};
    struct return_site site = {0};

    if (!image)
        return EFFECT_NONE;
    bool is_new = !map_lookup(map, &key, &site) || site.state == RETURN_ASKED;

    if (is_new)
        site.state = plan_return(image, event->value);
    else if (site.state == RETURN_PLANNED && !image->needs_scan)
        site.state = RETURN_PROBED;
    map_update(map, &key, &site);
    return is_new && site.state == RETURN_PLANNED ? EFFECT_NEW_PROBES : EFFECT_NONE;
}

/* `alive` caches whether each thread or process still exists. */
static bool is_orphaned(void *alive, const void *raw_key)
{
    const struct stack_key *key = raw_key;
    pid_t owner = (pid_t)(key->tid ? key->tid : key->pid);
    void *is_alive;

    if (!g_hash_table_lookup_extended(alive, GINT_TO_POINTER(owner), NULL, &is_alive)) {
        is_alive = GINT_TO_POINTER(proc_status(owner, "Tgid") == key->pid);
        g_hash_table_insert(alive, GINT_TO_POINTER(owner), is_alive);
    }
    return !is_alive;
}

/* Calls that were open when their thread ended would fill the map in time. */
static void sweep(struct regions *regions)
{
    const struct context *context = regions->context;
    int64_t open = 0;

    FOR_EACH_POINTER (const struct calls, calls, context->profile->data.calls)
        open += calls->left_open + calls->lost;
    if (open < regions->open_at_sweep + SWEEP_AFTER)
        return;
    g_autoptr(GHashTable) alive = g_hash_table_new(NULL, NULL);

    map_delete_if(MAP(context->kernel, regions, open_calls), is_orphaned, alive);
    regions->open_at_sweep = open;
}

/* An open call may still end, so it is reported only at the `last` poll. */
static void warn_of_gaps(const struct context *context, bool last)
{
    uint64_t refused = 0;
    int named = 0;

    FOR_EACH_POINTER (const struct calls, calls, context->profile->data.calls) {
        if (((last && calls->left_open) || calls->unmatched_ends) && named++ < NAMED_REGIONS)
            warn(context, DIAG_REGION_UNBALANCED,
                 "region %s: %" PRId64 " left open and %" PRId64
                 " ended without a begin; those give no sample",
                 calls->region, calls->left_open, calls->unmatched_ends);
        if (calls->lost)
            warn(context, DIAG_REGION_OVERFLOW,
                 "region %s: %" PRId64 " calls found no room and give no sample", calls->region,
                 calls->lost);
    }
    if (named > NAMED_REGIONS)
        warn(context, DIAG_REGION_UNBALANCED,
             "%d more regions have calls left open or ends without a begin", named - NAMED_REGIONS);
    if (map_lookup(MAP(context->kernel, regions, regions_refused), &(uint32_t){0}, &refused) &&
        refused)
        warn(context, DIAG_REGION_OVERFLOW,
             "%" PRIu64 " begins and ends were left out: there is room for %d region names",
             refused, MAX_REGIONS);
}

static void after_poll(void *state, bool last)
{
    struct regions *regions = state;
    const struct context *context = regions->context;

    read_histograms(context, regions->functions.names);
    if (last || context->profile->run.duration_ns > LOADING_NS) {
        region_functions_report_missing(&regions->functions, !last && !regions->said_missing);
        regions->said_missing = true;
    }
    warn_of_gaps(context, last);
    if (!last)
        sweep(regions);
}

const struct source regions_source = {
    .origin = ORIGIN_REGIONS,
    .code = &regions_code,
    .is_rare = true,
    .create = create,
    .destroy = destroy,
    .plan = plan,
    .on_event = on_event,
    .after_poll = after_poll,
};
