#include "source/sampler/sampler.h"

#include <math.h>

#include "binary/elf/symbols.h"
#include "lib/sampler/injected/interface.h"
#include "lib/sampler/sites.h"
#include "own_files.h"
#include "profile/advice.h"
#include "sampler/abi.h"
#include "sampler/sampler.skel.h"

#define LIBRARY "liballocprof-sample.so"
#define SMALL_BLOCK 16
#define MOST_VARIANCE 0.65
#define USEFUL_FACTOR 10
/* The deviation of how much slower a program is in a window. A tight loop loses a sixth. */
#define WINDOW_DRIFT 0.08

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

static void *create(const struct context *context)
{
    context->profile->data.measured |= context->block_counters;
    return (void *)context;
}

static uint64_t find_site(struct binary *binary, const char *name, uint64_t index)
{
    uint64_t first = binary_function(binary, name), address = first + index * INSTRUCTION_ALIGNMENT;

    return first && is_nop(binary, address) ? address : 0;
}

bool is_current_sampler(struct binary *binary)
{
    static const char *const events[] = {
        G_STRINGIFY(SAMPLER_PICKED), G_STRINGIFY(SAMPLER_FREED), G_STRINGIFY(SAMPLER_KEPT),
        G_STRINGIFY(SAMPLER_PYTHON_PICKED), G_STRINGIFY(SAMPLER_PYTHON_FILLED)};

    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        if (!find_site(binary, events[i], 0))
            return false;
    return binary_symbol(binary, G_STRINGIFY(SAMPLER_PYTHON_HOOK));
}

bool is_injected_sampler(struct binary *binary)
{
    return is_current_sampler(binary) && binary_symbol(binary, G_STRINGIFY(SAMPLER_CONTROL)) &&
           binary_symbol(binary, G_STRINGIFY(SAMPLER_THREADS));
}

bool has_preloaded_sampler(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->is_hidden && !mapping->module->is_injected)
            return true;
    return false;
}

bool has_outdated_sampler(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->is_hidden && !is_current_sampler(mapping->module->binary))
            return true;
    return false;
}

static void plan_event(struct module *module, const char *name, struct program program, bool frees,
                       GArray *probes)
{
    union sampler_cookie cookie = {
        .place = {argument_place(1), argument_place(2), argument_place(3)},
        .weight_place = argument_place(4),
        .follows_frees = frees};
    uint64_t address = find_site(module->binary, name, 0);

    if (g_str_equal(name, G_STRINGIFY(SAMPLER_PYTHON_WINDOW_PICKED)))
        cookie.window_place = argument_place(5);
    if (address)
        add_probe(probes, module, (struct probe){.program = program},
                  (struct site){address, cookie.common});
}

static void plan_events(struct module *module, bool frees, GArray *probes)
{
    plan_event(module, G_STRINGIFY(SAMPLER_PICKED), PROGRAM(sampler, sampler_picked), frees,
               probes);
    plan_event(module, G_STRINGIFY(SAMPLER_PYTHON_PICKED), PROGRAM(sampler, sampler_python_picked),
               frees, probes);
    plan_event(module, G_STRINGIFY(SAMPLER_PYTHON_FILLED), PROGRAM(sampler, sampler_python_filled),
               frees, probes);
    plan_event(module, G_STRINGIFY(SAMPLER_PYTHON_WINDOW_PICKED),
               PROGRAM(sampler, sampler_python_picked), frees, probes);
    if (!frees) {
        plan_event(module, G_STRINGIFY(SAMPLER_FREED), PROGRAM(sampler, sampler_python_filled),
                   false, probes);
        return;
    }
    plan_event(module, G_STRINGIFY(SAMPLER_FREED), PROGRAM(sampler, sampler_freed), true, probes);
    plan_event(module, G_STRINGIFY(SAMPLER_KEPT), PROGRAM(sampler, sampler_kept), true, probes);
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

static void plan(void *state, struct module *module, GArray *probes)
{
    const struct context *context = state;
    guint before = probes->len;

    warn_if_allocator_is_inlined(context, module);
    if (!is_sampler(module->binary))
        return;
    module->is_hidden = true;
    if (!is_current_sampler(module->binary)) {
        module->traits |= TRAIT_REFUSES_SAMPLER;
        return;
    }
    module->is_injected = is_injected_sampler(module->binary);
    plan_events(module, context->frees, probes);
    if (!plan_mean(module, context->sample_bytes, probes))
        g_array_set_size(probes, before);
}

/* The program's own definitions come before those of any library. */
static bool prepare(void *state, struct image *image)
{
    const struct context *context = state;

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->traits & TRAIT_LINKED_MALLOC && !image->is_ignored &&
            has_preloaded_sampler(image))
            diagnose_with(&context->profile->quality, DIAG_LINKED_ALLOCATOR, image->pid,
                          "start it without LD_PRELOAD, and allocprof can hook that allocator",
                          "%s has an allocator linked in, which a preloaded sampler cannot see",
                          mapping->module->name);
    return false;
}

static void release_image(void *state, struct image *image)
{
    const struct context *context = state;

    map_delete(MAP(context->kernel, sampler, unfilled_picks), &image->id);
}

static struct row_meaning describe(void *state, struct image *image G_GNUC_UNUSED,
                                   const struct row *row G_GNUC_UNUSED)
{
    const struct context *context = state;

    return (struct row_meaning){NULL, context->block_counters};
}

struct listing {
    uint32_t image;
    GArray *halves;
};

/* The entry's `owner` has half of the pick's own size, and its `size` one of the two estimates. */
static void list_half(void *data, const void *raw_key, const void *value)
{
    const struct listing *listing = data;
    const struct block_key *key = raw_key;
    const struct block *block = value;
    struct live_block half = {
        {key->address, key->address + block->owner}, block->row, 1, block->size};

    if (key->image == listing->image)
        g_array_append_val(listing->halves, half);
}

/* A pick has two entries, at its address and the next, as bpf/sampler/picks.h says. */
static void list_blocks(void *state, const struct image *image, GArray *blocks)
{
    const struct context *context = state;
    g_autoptr(GArray) halves = ARRAY_OF(struct live_block);

    ledger_read_blocks(context->ledger, list_half, &(struct listing){image->id, halves});
    g_array_sort(halves, compare_starts);
    for (guint i = 0; i + 1 < halves->len; i++) {
        struct live_block pick = g_array_index(halves, struct live_block, i);
        const struct live_block *second = &g_array_index(halves, struct live_block, i + 1);

        if (pick.range.start % 2 || second->range.start != pick.range.start + 1)
            continue;
        pick.range.end += (second->range.end - second->range.start) << 16;
        pick.count = second->bytes;
        g_array_append_val(blocks, pick);
    }
}

/* `uncertain` of `value` is a Poisson count of things that weigh `unit`: its score interval. */
static struct interval interval_around(int64_t value, double uncertain, double unit)
{
    const double z = 1.96;
    double middle = (double)MAX(value, 0) + z * z * unit / 2;
    double half = z * sqrt(unit * uncertain + z * z * unit * unit / 4);

    return (struct interval){llround(middle - half), llround(middle + half)};
}

/*
 * A block of x means adds a variance of x^2 / (e^x - 1) square means. That is less than x, as for
 * many tiny blocks, and however large the block is, less than MOST_VARIANCE.
 */
static void set_bytes_interval(struct profile *profile, const struct counters *totals,
                               enum counter bytes, enum counter blocks, double mean,
                               double window_variance)
{
    double uncertain = window_variance / mean;

    if (!(totals->measured & HAS(bytes)))
        return;
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        const int64_t *value = sample->counters.value;

        uncertain +=
            MAX(MIN((double)value[bytes], MOST_VARIANCE * mean * (double)value[blocks]), 0);
    }

    /* The picks of a window come together, and so weigh as one thing. */
    double unit = MAX(mean, uncertain * mean / (double)MAX(totals->value[bytes], 1));

    profile->quality.interval[bytes] =
        interval_around(totals->value[bytes], uncertain * mean / unit, unit);
    profile->quality.has_interval |= HAS(bytes);
}

/* What windows add to the variance of a number of bytes. */
static double window_variance(struct pairs pairs, int64_t bytes)
{
    double drift = WINDOW_DRIFT * (double)bytes;

    return (double)MAX(pairs.units, 0) * WINDOW_UNIT * WINDOW_UNIT + drift * drift;
}

/* The same for a number of blocks. Where there are windows, most blocks are theirs. */
static double window_count_variance(struct pairs pairs, int64_t in_windows, int64_t blocks)
{
    double drift = in_windows > 0 ? WINDOW_DRIFT * (double)blocks : 0;

    return (double)MAX(pairs.blocks, 0) + drift * drift;
}

static void set_count_interval(struct quality *quality, const struct counters *totals,
                               enum counter counter, double variance, uint64_t mean)
{
    int64_t value = MAX(totals->value[counter], 0);
    struct interval seen =
        interval_around(value, (double)value, MAX(variance, 0) / (double)MAX(value, 1));
    /* Three means' worth of small blocks go without a single pick one time in twenty. */
    int64_t unseen = (int64_t)(3 * mean / SMALL_BLOCK);

    /* Picks of large blocks alone do not bound a count to within any useful factor. */
    if (!(totals->measured & HAS(counter)) ||
        (totals->value[ALLOCS] && unseen / USEFUL_FACTOR > seen.high))
        return;
    quality->interval[counter] = (struct interval){seen.low, MAX(seen.high, value + unseen)};
    quality->has_interval |= HAS(counter);
}

/* NULL where the cause is another, which has its own warning. */
static const char *advice_without_picks(const struct context *context)
{
    const struct profile *profile = context->profile;
    bool could_pick = false;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        could_pick |= advice_can_sample(process) && !process->not_covered;
    if (!could_pick)
        return NULL;
    return context->injects ? "lower --sample"
                            : "lower --sample, and see that the library comes before any allocator "
                              "in LD_PRELOAD";
}

static struct pick_variance read_variance(const struct context *context)
{
    struct pick_variance variance;

    return map_lookup(MAP(context->kernel, sampler, pick_variance), &(uint32_t){0}, &variance)
               ? variance
               : (struct pick_variance){0};
}

static void after_poll(void *state, bool last G_GNUC_UNUSED)
{
    const struct context *context = state;
    struct pick_variance variance = read_variance(context);
    double allocs = (double)variance.allocs, frees = (double)variance.frees;
    struct quality *quality = &context->profile->quality;
    struct counters totals = profile_totals(context->profile);
    double more =
        window_count_variance(variance.pairs, variance.window_bytes, totals.value[ALLOCS]);
    double more_live =
        window_count_variance(variance.live_pairs, variance.live_window_bytes, totals.value[LIVE]);

    quality->has_interval = 0;
    set_bytes_interval(context->profile, &totals, BYTES, ALLOCS, (double)context->sample_bytes,
                       window_variance(variance.pairs, variance.window_bytes));
    set_bytes_interval(context->profile, &totals, LIVE_BYTES, LIVE, (double)context->sample_bytes,
                       window_variance(variance.live_pairs, variance.live_window_bytes));
    set_count_interval(quality, &totals, ALLOCS, allocs + more, context->sample_bytes);
    set_count_interval(quality, &totals, FREES, frees + more, context->sample_bytes);
    set_count_interval(quality, &totals, LIVE, allocs - frees + more_live, context->sample_bytes);
    if (!totals.value[ALLOCS] && !quality_count(quality, DIAG_NOT_INJECTED))
        diagnose_with(quality, DIAG_NOTHING_SAMPLED, 0, advice_without_picks(context),
                      "no block was picked");
}

const struct source sampler_source = {
    .origin = ORIGIN_NATIVE,
    .code = &sampler_code,
    .create = create,
    .plan = plan,
    .prepare = prepare,
    .release_image = release_image,
    .after_poll = after_poll,
    .describe = describe,
    .list_blocks = list_blocks,
};
