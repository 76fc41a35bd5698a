#include "collect/request.h"
#include "source/sampler.h"

static const char *why_no_pages(const struct image *image)
{
    return image->mappings->len == 0 && image->has_foreign_code ? "not an x86-64 program" : NULL;
}

static const char *why_no_allocator(const struct image *image)
{
    bool covered = image->coverage == COVERAGE_SOME;

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->heap == &go_heap)
            return covered ? "a Go program: only its C allocations are seen; use Go's pprof for "
                             "the rest"
                           : "a Go program, which manages its own heap; use --pages, or Go's pprof";
    if (image->mappings->len == 0)
        return why_no_pages(image);
    if (!covered && !image_is_dynamic(image))
        return "a static program without a malloc symbol; use --pages or a build that is not "
               "stripped, or install its debug symbols";
    if (!covered && image->start == START_ADOPTED)
        return "a program with no allocator that --runtime allows; check 'allocprof doctor -p PID'";
    return NULL;
}

static const char *why_no_sampler(const struct image *image)
{
    bool is_dynamic = image_is_dynamic(image);

    if (image->coverage == COVERAGE_SOME)
        return why_no_allocator(image);
    /* A program that has just started may yet load the library. */
    return is_dynamic && image->start != START_ADOPTED ? NULL : sampler_absence(is_dynamic);
}

#define PROBES_ALLOCATORS                                                    \
    .languages = OBJECTS_AND_COLLECTORS, .uses_uprobes = true,               \
    .why_not_covered = why_no_allocator, .failure = "no allocator found in", \
    .failure_ending = ": it is gone, or has no allocator that --runtime allows"

const struct mode exact_mode = {NULL, {&heap_source, &regions_source}, PROBES_ALLOCATORS};
const struct mode burst_mode = {"--max-overhead", {&heap_source}, PROBES_ALLOCATORS};

const struct mode sample_mode = {
    .option = "--sample",
    .sources = {&sampler_source},
    .languages = ONLY_SAMPLED,
    .uses_uprobes = true,
    .preload = sampler_library,
    .why_not_covered = why_no_sampler,
    .failure = "cannot sample",
    .failure_ending = ": it is gone, or ignores LD_PRELOAD; leave out --sample",
};

const struct mode gc_mode = {
    .option = "--gc-only",
    .languages = ONLY_COLLECTORS,
    .uses_uprobes = true,
    .failure = "no garbage collector that allocprof knows in",
    .failure_ending = "; leave out --gc-only",
};

const struct mode pages_mode = {
    .option = "--pages",
    .languages = ONLY_FRAMES,
    .why_not_covered = why_no_pages,
    .failure = "cannot follow the pages of",
    .failure_ending = ": it is gone",
};

const struct mode *const modes[] = {&exact_mode, &burst_mode, &sample_mode,
                                    &gc_mode,    &pages_mode, NULL};
