#include "collect/parts.h"

#include "collect/endings.h"
#include "collect/holders.h"
#include "collect/injection.h"
#include "collect/resident.h"
#include "collect/samples.h"
#include "collect/slowdown.h"
#include "target/image_table.h"

#define BLOCKS_PER_SPAN 24 /* so that --max-blocks sets the room for pages too */
#define LEAST_SPANS 64

static const char *why_no_returns(const struct parts *parts)
{
    if (parts->request->force_frees)
        return NULL;
    /* Any process may install a filter at any moment. */
    if (parts->trial.returns_kill_under_seccomp)
        return "on this kernel that kills a process under a seccomp filter";
    return parts->request->all ? "-a could not spare the processes that it would harm" : NULL;
}

static bool create_sources(struct parts *parts, GError **error)
{
    const struct request *request = parts->request;
    const struct plan *plan = parts->plan;
    struct context context = {
        .kernel = parts->kernel,
        .ledger = parts->ledger,
        .profile = parts->profile,
        .block_counters = plan->block_counters,
        .page_counters = plan->page_counters,
        .frees = plan->follows_frees,
        .is_exact_at_first = plan->is_exact_at_first,
        .why_no_returns = why_no_returns(parts),
        .system_wide = request->all,
        .regions = request->regions,
        .sample_bytes = plan->sample_bytes,
        .injects = plan->injects_sampler,
    };

    parts->sources = sources_new(request, context, parts->attachments);
    parts->injection = injection_new(parts);
    return sources_start(parts->sources, plan->is_steered ? 0 : EVERY_ORIGIN, error);
}

static struct config config_of(const struct request *request)
{
    const struct plan *plan = &request->plan;
    struct page_config pages = {.max_spans =
                                    MAX(request->capacity.blocks / BLOCKS_PER_SPAN, LEAST_SPANS),
                                .announces_code = !plan->places_probes};

    return (struct config){
        .all = request->all,
        .follow = request->follow,
        .by_thread = request->by_thread,
        .by_size = request->by_size,
        .frees = plan->follows_frees,
        .frees_may_end = plan->follows_frees && plan->is_exact_at_first,
        .awaits_scans = plan->sees_every_block && request->pids->len,
#ifdef BENCHMARK_SWITCHES
        .only_counts = getenv("ALLOCPROF_ONLY_COUNTS") != NULL,
#endif
        .parts = {.pages = pages, .budget.is_metered = plan->method == METHOD_BURSTS}};
}

bool parts_create(struct parts *parts, GError **error)
{
    const struct request *request = parts->request;
    const struct plan *plan = parts->plan;
    struct quality *quality = &parts->profile->quality;
    struct capacity capacity = request->capacity;
    const struct bpf_code *ahead[ORIGIN_COUNT + 2] = {0};
    struct config config = config_of(request);

    /* Even when empty, the block maps are half of our memory. */
    if (!plan->follows_frees)
        capacity.blocks = 1;
    sources_foresee_code(request, ahead);
    parts->kernel = kernel_open(capacity, config, ahead, error);
    if (!parts->kernel ||
        (plan->places_probes &&
         !run_trial(parts->kernel, request->command != NULL, &parts->trial, error)))
        return false;
    parts->profile->run.has_threads = request->by_thread;
    parts->profile->run.has_sizes = request->by_size;
    parts->profile->run.is_gc_only = plan->only_collectors;
    /* Bursts count exactly until their first pause. */
    if (plan->method == METHOD_SAMPLING)
        quality->method = METHOD_SAMPLING;
    parts->ledger = ledger_new(parts->kernel);
    parts->cache = cache_new();
    parts->late_names = late_names_new(parts->profile);
    parts->processes = processes_new(parts->profile, request->comm, request->cgroup);
    parts->tracer = tracer_new();
    parts->perf_maps = perf_maps_new();
    parts->samples = samples_new(parts);
    parts->resident = resident_new(parts);
    parts->endings = endings_new(parts);
    parts->slowdown = slowdown_new(parts);
    parts->holders = holders_new(parts);
    parts->attachments = attachments_new(parts->kernel, parts->processes, quality, request->all,
                                         plan->method == METHOD_BURSTS);

    struct throttle_setup setup = {.max_overhead = plan->max_overhead,
                                   .is_command = request->command != NULL,
                                   .exact_overhead = plan->exact_overhead,
                                   .trial = parts->trial,
                                   .kernel = parts->kernel,
                                   .ledger = parts->ledger,
                                   .attachments = parts->attachments,
                                   .processes = parts->processes,
                                   .quality = quality};

    return create_sources(parts, error) && kernel_watch_processes(parts->kernel, error) &&
           (parts->throttle = throttle_new(&setup, error));
}

guint parts_release_images(const struct parts *parts, enum image_state from_state)
{
    g_autoptr(GPtrArray) images = processes_list(parts->processes);
    guint released = 0;

    FOR_EACH_POINTER (struct image, image, images) {
        if (image->state < from_state)
            continue;
        sources_release_image(parts->sources, image);
        image_table_remove(parts->perf_maps, image);
        samples_release_image(parts->samples, image);
        resident_release_image(parts->resident, image);
        injection_release_image(parts->injection, image);
        processes_remove(parts->processes, image);
        released++;
    }
    return released;
}

void parts_release(struct parts *parts)
{
    if (parts->injection)
        injection_leave(parts->injection);
    g_clear_pointer(&parts->holders, holders_free);
    g_clear_pointer(&parts->attachments, attachments_free);
    if (parts->processes)
        parts_release_images(parts, IMAGE_NEW);
    g_clear_pointer(&parts->injection, injection_free);
    g_clear_pointer(&parts->endings, endings_free);
    g_clear_pointer(&parts->slowdown, slowdown_free);
    g_clear_pointer(&parts->resident, resident_free);
    g_clear_pointer(&parts->samples, samples_free);
    g_clear_pointer(&parts->perf_maps, g_hash_table_unref);
    g_clear_pointer(&parts->throttle, throttle_free);
    g_clear_pointer(&parts->sources, sources_free);
    g_clear_pointer(&parts->tracer, tracer_free);
    g_clear_pointer(&parts->processes, processes_free);
    g_clear_pointer(&parts->cache, cache_free);
    g_clear_pointer(&parts->late_names, late_names_free);
    g_free(parts->ledger);
    kernel_free(parts->kernel);
}
