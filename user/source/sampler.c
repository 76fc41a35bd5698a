#include "source/sampler.h"

#include <math.h>

#include "binary/symbols.h"
#include "lib/sampler/sites.h"
#include "own_files.h"
#include "profile/advice.h"
#include "sampler/abi.h"
#include "sampler/sampler.skel.h"
#include "source/sampler_bypass.h"

#define LIBRARY "liballocprof-sample.so"
#define INJECTED_LIBRARY "liballocprof-inject.so"
#define SMALL_BLOCK 16

DEFINE_BPF_CODE(sampler, STACK_MAPS);

bool is_sampler(struct binary *binary)
{
    return binary_function(binary, G_STRINGIFY(SAMPLER_PICKED));
}

static const char *find_library(const char *name, GError **error)
{
    const char *path = own_file(name);

    if (!path)
        fail(error,
             "%s is neither beside allocprof nor in ../lib/allocprof; run 'make' or 'make install' "
             "again",
             name);
    return path;
}

const char *sampler_injected_library(GError **error)
{
    return find_library(INJECTED_LIBRARY, error);
}

const char *sampler_library(GError **error)
{
    const char *path = find_library(LIBRARY, error);

    if (!path || !strpbrk(path, " :$"))
        return path;
    fail(error,
         "LD_PRELOAD cannot name %s; install allocprof under a path without spaces, "
         "colons or dollar signs",
         path);
    return NULL;
}

unsigned sampler_counters(const struct context *context)
{
    return ALLOCATION_COUNTERS | (context->frees ? FREE_COUNTERS & ~HAS(TEMPORARY) : 0);
}

static void *create(const struct context *context)
{
    context->profile->measured |= sampler_counters(context);
    quality_set_method(&context->profile->quality, "sampling");
    return (void *)context;
}

static uint64_t find_site(struct binary *binary, const char *name, uint64_t index)
{
    uint64_t address = binary_function(binary, name);

    return address && is_nop(binary, address + index) ? address + index : 0;
}

static bool plan_event(struct module *module, const char *name, struct program program, bool frees,
                       GArray *probes)
{
    union sampler_cookie cookie = {
        .place = {argument_place(1), argument_place(2), argument_place(3)},
        .weight_place = argument_place(4),
        .follows_frees = frees};
    struct site site = {find_site(module->binary, name, 0), cookie.common};

    if (site.address)
        add_probe(probes, module, (struct probe){.program = program}, site);
    return site.address;
}

static bool plan_mean(struct module *module, uint64_t mean, GArray *probes)
{
    const struct symbol *bits = binary_symbol(module->binary, G_STRINGIFY(SAMPLER_MEAN));

    for (int bit = 0; bits && bit < SAMPLER_MEAN_BITS; bit++) {
        struct probe probe = {.program = PROGRAM(sampler, sampler_set_mean)};
        struct site site = {find_site(module->binary, G_STRINGIFY(SAMPLER_MEAN_SITES), bit), {0}};

        if (!site.address ||
            !binary_offset_of(module->binary, bits->address + bit * sizeof(uint16_t),
                              &probe.semaphore))
            return false;
        if (mean >> bit & 1)
            add_probe(probes, module, probe, site);
    }
    return bits;
}

/* The program's own definitions come before those of any library. */
bool has_linked_allocator(struct module *module)
{
    return module->traits & TRAIT_LINKED_MALLOC;
}

static void plan(void *state, struct module *module, GArray *probes)
{
    const struct context *context = state;
    guint before = probes->len;

    bypass_study(module);
    module->is_hidden =
        plan_event(module, G_STRINGIFY(SAMPLER_PICKED), PROGRAM(sampler, sampler_picked),
                   context->frees, probes) &&
        (!context->frees || (plan_event(module, G_STRINGIFY(SAMPLER_FREED),
                                        PROGRAM(sampler, sampler_freed), true, probes) &&
                             plan_event(module, G_STRINGIFY(SAMPLER_KEPT),
                                        PROGRAM(sampler, sampler_kept), true, probes))) &&
        plan_mean(module, context->sample_bytes, probes);
    if (!module->is_hidden)
        g_array_set_size(probes, before);
    /* The first release of the library lacks these. */
    if (module->is_hidden &&
        plan_event(module, G_STRINGIFY(SAMPLER_PYTHON_PICKED),
                   PROGRAM(sampler, sampler_python_picked), context->frees, probes))
        plan_event(module, G_STRINGIFY(SAMPLER_PYTHON_FILLED),
                   PROGRAM(sampler, sampler_python_filled), context->frees, probes);
}

static bool prepare(void *state, struct image *image)
{
    bypass_find_linked(state, image);
    return false;
}

static void poll_image(void *state, struct image *image, bool last)
{
    bypass_look(state, image, last);
}

static void release_image(void *state, struct image *image)
{
    const struct context *context = state;

    map_delete(MAP(context->kernel, sampler, unfilled_picks), &image->id);
    bypass_forget(image);
}

static struct row_meaning describe(void *state, struct image *image G_GNUC_UNUSED,
                                   const struct row *row G_GNUC_UNUSED)
{
    return (struct row_meaning){NULL, sampler_counters(state)};
}

/* The score interval of a Poisson count, each unit of which weighs `unit`. */
static void set_interval(struct quality *quality, const struct counters *totals,
                         enum counter counter, double unit)
{
    const double z = 1.96;
    double value = (double)MAX(totals->value[counter], 0), middle = value + z * z * unit / 2;
    double half = z * sqrt(unit * value + z * z * unit * unit / 4);

    if (!(totals->measured & HAS(counter)))
        return;
    quality->interval[counter] = (struct interval){llround(middle - half), llround(middle + half)};
    quality->has_interval |= HAS(counter);
}

static void set_count_interval(struct quality *quality, const struct counters *totals,
                               enum counter counter, double variance, uint64_t mean)
{
    int64_t value = totals->value[counter], *high = &quality->interval[counter].high;

    set_interval(quality, totals, counter, MAX(variance, 0) / (double)MAX(value, 1));
    /* Three means' worth of small blocks go without a single pick one time in twenty. */
    *high = MAX(*high, value + (int64_t)(3 * mean / SMALL_BLOCK));
}

/* NULL where the cause is another, which has its own warning. */
static const char *advice_without_picks(const struct context *context)
{
    const struct profile *profile = context->profile;
    bool could_pick = false;

    FOR_EACH_POINTER (const struct profile_process, process, profile->processes)
        could_pick |= advice_can_sample(process) && !process->not_covered;
    if (!could_pick)
        return NULL;
    return context->injects ? "lower --sample"
                            : "lower --sample, and see that the library comes before any allocator "
                              "in LD_PRELOAD";
}

static void after_poll(void *state, bool last G_GNUC_UNUSED)
{
    const struct context *context = state;
    struct ledger_totals now = ledger_totals(context->ledger);
    double allocs = (double)now.variance[ALLOCS_VARIANCE],
           frees = (double)now.variance[FREES_VARIANCE];
    struct quality *quality = &context->profile->quality;
    struct counters totals = profile_totals(context->profile);

    quality->has_interval = 0;
    /* No block adds more variance than if it were many tiny ones. */
    set_interval(quality, &totals, BYTES, (double)context->sample_bytes);
    set_interval(quality, &totals, LIVE_BYTES, (double)context->sample_bytes);
    set_count_interval(quality, &totals, ALLOCS, allocs, context->sample_bytes);
    set_count_interval(quality, &totals, FREES, frees, context->sample_bytes);
    set_count_interval(quality, &totals, LIVE, allocs - frees, context->sample_bytes);
    if (!totals.value[ALLOCS])
        diagnose_with(quality, DIAG_NOTHING_SAMPLED, 0, advice_without_picks(context),
                      "no block was picked");
}

const struct source sampler_source = {
    .origin = ORIGIN_NATIVE,
    .code = &sampler_code,
    .create = create,
    .plan = plan,
    .prepare = prepare,
    .poll = poll_image,
    .release_image = release_image,
    .after_poll = after_poll,
    .describe = describe,
};
