#include "collect/parts.h"

#include "runtime/perf_map.h"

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
    struct context context = {
        .kernel = parts->kernel,
        .ledger = parts->ledger,
        .profile = parts->profile,
        .objects = request->mode->languages == OBJECTS_AND_COLLECTORS,
        .pages = request->pages,
        .frees = request->frees,
        .why_no_returns = why_no_returns(parts),
        .system_wide = request->all,
        .regions = request->regions,
        .sample_bytes = request->sample_bytes,
        .injects = request->inject,
    };

    parts->sources = sources_new(request, context);
    return sources_attach(parts->sources, error);
}

bool parts_create(struct parts *parts, GError **error)
{
    const struct request *request = parts->request;
    struct quality *quality = &parts->profile->quality;
    struct capacity capacity = request->capacity;
    const struct bpf_code *ahead[ORIGIN_COUNT + 1] = {0};
    struct page_config pages = {.max_spans = MAX(capacity.blocks / BLOCKS_PER_SPAN, LEAST_SPANS),
                                .announces_code = !request->mode->uses_uprobes};
    struct config config = {
        .all = request->all,
        .follow = request->follow,
        .by_thread = request->by_thread,
        .by_size = request->by_size,
        .frees = request->frees,
        .awaits_scans = request->mode == &exact_mode && request->pids->len,
        .only_counts = getenv("ALLOCPROF_ONLY_COUNTS") != NULL,
        .parts = {.pages = pages, .budget.is_metered = request->max_overhead > 0}};

    /* Even when empty, the block maps are half of our memory. */
    if (!request->frees)
        capacity.blocks = 1;
    sources_foresee_code(request, ahead);
    parts->kernel = kernel_open(capacity, config, ahead, error);
    if (!parts->kernel ||
        (request->mode->uses_uprobes &&
         !run_trial(parts->kernel, request->command != NULL, &parts->trial, error)))
        return false;
    parts->profile->run.has_threads = request->by_thread;
    parts->profile->run.has_sizes = request->by_size;
    parts->profile->run.is_gc_only = request->mode == &gc_mode;
    parts->ledger = ledger_new(parts->kernel);
    parts->cache = cache_new();
    parts->late_names = late_names_new(parts->profile);
    parts->processes = processes_new(parts->profile, request->comm, request->cgroup);
    parts->tracer = tracer_new();
    parts->attachments = attachments_new(parts->kernel, parts->processes, quality, request->all,
                                         config.parts.budget.is_metered);

    struct throttle_setup setup = {.max_overhead = request->max_overhead,
                                   .is_command = request->command != NULL,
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
        g_clear_pointer(&image->perf_map, perf_map_free);
        processes_remove(parts->processes, image);
        released++;
    }
    return released;
}

void parts_release(struct parts *parts)
{
    g_clear_pointer(&parts->attachments, attachments_free);
    if (parts->processes)
        parts_release_images(parts, IMAGE_NEW);
    g_clear_pointer(&parts->throttle, throttle_free);
    g_clear_pointer(&parts->sources, sources_free);
    g_clear_pointer(&parts->tracer, tracer_free);
    g_clear_pointer(&parts->processes, processes_free);
    g_clear_pointer(&parts->cache, cache_free);
    g_clear_pointer(&parts->late_names, late_names_free);
    g_free(parts->ledger);
    kernel_free(parts->kernel);
}
