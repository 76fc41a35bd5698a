#include "profile/growth.h"

#include "profile/advice.h"
#include "profile/amounts.h"
#include "profile/collected_heap.h"
#include "profile/narrow.h"

#define NOTABLE_POOLS (1 << 20)
#define NOTABLE_IN_WINDOW (2 << 20)
#define LEVEL_BYTES (512 << 10) /* a rise of less is an allocator's padding */
#define LEVEL_BLOCKS 100        /* that come and go with requests */
#define BLOCK_OVERHEAD 16       /* what an allocator adds to a block, roughly */
#define LARGE_BLOCK 65536       /* such a one may well be left untouched */
#define LEAST_RESIZE 16         /* a container grows by more than one part in so many */
#define BURSTS_UNDERCOUNT 4     /* their totals may be so many times too low */
#define SAMPLING_ERROR 2

struct held {
    int64_t blocks, live_bytes, at_peak_bytes;
    int64_t large_bytes;      /* live, in stacks whose blocks are large */
    int64_t unfollowed_bytes; /* allocated, where frees are not seen */
};

static bool has_large_blocks(const struct sample *sample)
{
    const int64_t *value = sample->counters.value;

    return value[LIVE] > 0 && value[LIVE_BYTES] / value[LIVE] >= LARGE_BLOCK;
}

static GHashTable *held_by_process(const struct profile *profile)
{
    GHashTable *holdings = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        struct held *holding = g_hash_table_lookup(holdings, sample->process);
        const int64_t *value = sample->counters.value;

        if (!holding)
            g_hash_table_insert(holdings, sample->process, holding = g_new0(struct held, 1));
        holding->blocks += value[LIVE];
        holding->live_bytes += value[LIVE_BYTES];
        holding->large_bytes += has_large_blocks(sample) ? value[LIVE_BYTES] : 0;
        holding->at_peak_bytes +=
            sample->counters.measured & HAS(LIVE_BYTES) ? value[AT_PEAK_BYTES] : 0;
        if (!(sample->counters.measured & HAS(LIVE_BYTES)))
            holding->unfollowed_bytes += value[BYTES] + BLOCK_OVERHEAD * value[ALLOCS];
    }
    return holdings;
}

static const struct held *held_by(GHashTable *holdings, const struct profile_process *process)
{
    static const struct held nothing;
    const struct held *held = g_hash_table_lookup(holdings, process);

    return held ? held : &nothing;
}

static int64_t growth_of(const struct profile_process *process)
{
    return process->memory.anon_end - process->memory.anon_start;
}

static char *advice_on_touches(const struct profile *profile, const struct profile_process *process)
{
    return profile->data.measured & HAS(RESIDENT_BYTES) ? g_strdup(ADVICE_RANK_BY_PAGES)
                                                        : advice_on_pages(process, profile);
}

/* ---- Blocks that took the place of older ones, whose sizes no probe has seen ---- */

static void warn_of_resizing(struct profile *profile, const struct profile_process *process,
                             const struct held *held)
{
    g_autofree char *large = format_bytes(held->large_bytes);
    g_autofree char *reserved = format_bytes(process->memory.data_growth);
    g_autofree char *grown = format_bytes(growth_of(process));
    g_autofree char *advice = advice_on_touches(profile, process);

    diagnose(&profile->quality, DIAG_RESIZED_BLOCKS, process->pid,
             "%s (%d) is growing: it reserved %s more, and its anonymous memory changed by %s. "
             "The rows count %s of large blocks whole, though those took the place of older "
             "ones, as when a container is resized; %s",
             process->comm, process->pid, reserved, grown, large, advice);
}

static void warn_of_replacing(struct profile *profile, const struct profile_process *process,
                              const struct held *held, int64_t rise)
{
    g_autofree char *live = format_bytes(held->live_bytes), *risen = format_bytes(rise);
    g_autofree char *grown = format_bytes(growth_of(process));
    /* Memory stays level too while a leak fills free space, in malloc's heap or a collected one. */
    int64_t more_blocks = held->blocks - process->memory.older_frees;
    bool has_more = more_blocks > MAX(MIN(LEVEL_BLOCKS, held->blocks / 100), held->blocks / 1000);
    bool is_level = rise <= LEVEL_BYTES && !process->heap && !has_more;
    g_autofree char *count = format_count(more_blocks);
    g_autofree char *sign = has_more ? g_strdup_printf("it has %s more blocks than before", count)
                            : rise > LEVEL_BYTES || !process->heap
                                ? g_strconcat("its memory rose by ", risen, NULL)
                                : g_strconcat("the rows do not show ", process->heap->title, NULL);

    if (is_level)
        diagnose(&profile->quality, DIAG_REPLACED_OLDER, process->pid,
                 "the %s that is live in %s (%d) mostly replaced older blocks, as in a full "
                 "cache, and is no sign of a leak: its anonymous memory changed by only %s",
                 live, process->comm, process->pid, grown);
    else
        diagnose(&profile->quality, DIAG_REPLACED_OLDER, process->pid,
                 "much of the %s that is live in %s (%d) replaced older blocks, as in a full "
                 "cache, but a leak may be among the rest: %s",
                 live, process->comm, process->pid, sign);
}

/*
 * A large block is resident only as it is filled, so its size shows in the address space first.
 * The rise is from the lowest point, as a leak may follow a free of as much.
 */
static bool judge_older(struct profile *profile, const struct profile_process *process,
                        const struct held *held)
{
    const struct memory *memory = &process->memory;
    int64_t rise = MAX(memory->anon_end - memory->anon_least + MAX(memory->shared_growth, 0),
                       memory->data_growth);
    int64_t least_resize = held->large_bytes / LEAST_RESIZE;

    if (held->live_bytes <= NOTABLE_BYTES || memory->is_stale)
        return false;
    if (held->large_bytes > held->live_bytes / 2 &&
        MAX(growth_of(process), memory->data_growth) > least_resize) {
        /* The sampler does not see the frees of older blocks. */
        if ((!memory->older_frees && !profile_is_sampled(profile)) ||
            MIN(held->live_bytes - memory->data_growth, memory->anon_start) < held->large_bytes / 4)
            return false;
        warn_of_resizing(profile, process, held);
        return true;
    }
    if (memory->anon_start <= held->live_bytes / 2 || growth_of(process) >= held->live_bytes / 4 ||
        !memory->older_frees || 4 * memory->older_frees < held->blocks)
        return false;
    warn_of_replacing(profile, process, held, rise);
    return true;
}

/* ---- Growth beyond the rows ---- */

/* `lost` may be any process's. */
/* How much more than their estimate the sampled rows may hold. */
static int64_t sampling_margin(const struct profile *profile)
{
    const struct quality *quality = &profile->quality;

    return profile_is_sampled(profile) && quality->has_interval & HAS(LIVE_BYTES)
               ? (quality->interval[LIVE_BYTES].high - quality->interval[LIVE_BYTES].low) / 2
               : 0;
}

static bool outgrew_rows(const struct profile *profile, const struct profile_process *process,
                         const struct held *held, const struct held *lost, int64_t margin)
{
    int64_t explained = held->live_bytes + BLOCK_OVERHEAD * held->blocks + held->unfollowed_bytes +
                        lost->live_bytes + lost->unfollowed_bytes + margin;

    if (profile->quality.method == METHOD_BURSTS)
        explained *= BURSTS_UNDERCOUNT;
    return growth_of(process) > NOTABLE_BYTES && explained < growth_of(process) / 2;
}

static char *advice_beyond_rows(const struct profile *profile,
                                const struct profile_process *process)
{
    /* A collected heap has a warning of its own. */
    g_autofree char *contents = process->heap ? NULL : advice_on_contents(process);
    g_autofree char *pages = advice_on_touches(profile, process);

    return contents ? g_strconcat(contents, "; ", pages, NULL) : g_steal_pointer(&pages);
}

static bool judge_surplus(struct profile *profile, const struct profile_process *process,
                          const struct held *held)
{
    bool was_allocated = process->most_live_bytes >= growth_of(process) / 2;

    /* Rows of pages have a warning of their own, and a program that tidies up before it exits
     * has no use for the memory back. */
    if (was_allocated ? process->ended && !process->was_killed
                      : profile->run.metric == RESIDENT_BYTES)
        return false;
    g_autofree char *grown = format_bytes(growth_of(process));

    if (was_allocated) {
        g_autofree char *live = format_bytes(held->live_bytes);
        g_autofree char *peak = format_bytes(process->most_live_bytes);

        diagnose(&profile->quality, DIAG_FRAGMENTATION, process->pid,
                 "%s (%d) grew by %s, but only %s is live: it held %s at its peak, and its "
                 "allocator has not given the freed memory back; " ADVICE_RANK_BY_PEAK,
                 process->comm, process->pid, grown, live, peak);
        return true;
    }
    g_autofree char *rows =
        format_bytes(held->live_bytes + held->unfollowed_bytes + sampling_margin(profile));
    g_autofree char *advice = advice_beyond_rows(profile, process);

    diagnose(&profile->quality, DIAG_UNEXPLAINED_GROWTH, process->pid,
             "%s (%d) grew by %s, and its rows explain at most %s, so they are not the cause: it "
             "may be %s%smmap, thread stacks, loaded code, older blocks that fill up, or an "
             "allocator without symbols; %s",
             process->comm, process->pid, grown, rows, process->heap ? process->heap->title : "",
             process->heap ? ", " : "", advice);
    return true;
}

/* ---- Pages ---- */

static void warn_of_unattributed(struct profile *profile, const struct profile_process *process)
{
    g_autofree char *amount = format_bytes(process->unattributed_bytes);
    g_autofree char *advice = advice_on_contents(process);

    diagnose(&profile->quality, DIAG_UNEXPLAINED_GROWTH, process->pid,
             "%s of the growth of %s (%d) came with no page fault, as with mlock, direct I/O or "
             "pages merged into huge ones%s%s",
             amount, process->comm, process->pid, advice ? "; " : "", advice ? advice : "");
}

/* Never a run that would only send the user back to the pages. */
static char *advice_beyond_pages(const struct profile *profile,
                                 const struct profile_process *process, const struct held *held,
                                 const struct held *lost)
{
    if (process->heap)
        return advice_on_live(process);
    if (profile->data.measured & HAS(LIVE_BYTES))
        return outgrew_rows(profile, process, held, lost, 0) ? advice_on_contents(process)
                                                             : g_strdup(ADVICE_RANK_BY_LIVE);
    if (!advice_can_probe(process))
        return g_strdup("for its blocks, " ADVICE_ON_SYMBOLS);
    return advice_can_sample(process) || !(profile->data.measured & HAS(BYTES))
               ? advice_on_live(process)
               : advice_on_contents(process);
}

static void judge_pages(struct profile *profile, GHashTable *holdings, const struct held *lost)
{
    const struct profile_process *pooled = NULL;
    int64_t pooled_bytes = 0, total = profile_totals(profile).value[RESIDENT_BYTES];
    int named = 0;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes) {
        pooled_bytes += process->pooled_bytes;
        if (!pooled || process->pooled_bytes > pooled->pooled_bytes)
            pooled = process;
        if (process->unattributed_bytes > MAX(NOTABLE_BYTES, growth_of(process) / 2) &&
            named++ < NAMED_PROCESSES)
            warn_of_unattributed(profile, process);
    }
    if (!pooled || pooled_bytes <= MAX(NOTABLE_POOLS, total / 5))
        return;
    g_autofree char *advice = advice_beyond_pages(profile, pooled, held_by(holdings, pooled), lost);

    diagnose(&profile->quality, DIAG_FIRST_TOUCH, pooled->pid,
             "many pages of %s (%d) are %s%s, so their first touch need not be the leak: %s reuse "
             "what other code has touched%s%s",
             pooled->comm, pooled->pid, pooled->heap ? "in " : "",
             pooled->heap ? pooled->heap->title : "its allocator's",
             pooled->heap ? "objects" : "small blocks", advice ? "; " : "", advice ? advice : "");
}

void growth_judge(struct profile *profile)
{
    g_autoptr(GHashTable) holdings = held_by_process(profile);
    const struct held *lost = profile->data.lost ? held_by(holdings, NULL) : &(struct held){0};
    int named = 0;

    FOR_EACH_POINTER (struct profile_process, process, profile->data.processes) {
        const struct held *held = held_by(holdings, process);

        process->most_live_bytes =
            MAX(process->most_live_bytes, MAX(held->live_bytes, held->at_peak_bytes));
        /* Trimming takes samples away from ended processes. */
        if (!process->memory.is_known || process->not_covered ||
            !(profile->data.measured & HAS(BYTES)) || (process->ended && profile->run.is_trimmed) ||
            named == NAMED_PROCESSES)
            continue;
        if (judge_older(profile, process, held) ||
            (outgrew_rows(profile, process, held, lost, sampling_margin(profile)) &&
             judge_surplus(profile, process, held))) {
            process->is_notable = true;
            named++;
        }
    }
    if (profile->data.measured & HAS(RESIDENT_BYTES))
        judge_pages(profile, holdings, lost);
}

/* ---- The window of --last ---- */

/* The most that a stack's blocks may have added to resident memory in the window. */
static double window_share(const struct sample *change)
{
    const int64_t *value = change->counters.value;
    double per_byte = (double)value[ALLOCS] / (double)MAX(value[BYTES], 1);
    /* A program that tidied up before its exit has kept the pages of what it freed. */
    int64_t bytes =
        sample_has_ended(change) && value[FREES] ? value[PEAK_BYTES] : value[LIVE_BYTES];

    return (double)MAX(bytes, 0) * (1 + 2 * BLOCK_OVERHEAD * per_byte);
}

/* The stack with the most in large blocks, if the rows hold more than has become resident. */
static const struct sample *find_unfilled(const struct profile *profile,
                                          const struct profile_process *process)
{
    const struct sample *largest = NULL;
    int64_t live = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        int64_t bytes = sample->process == process ? sample->counters.value[LIVE_BYTES] : 0;

        live += bytes;
        if (bytes > (largest ? largest->counters.value[LIVE_BYTES] : 0) && has_large_blocks(sample))
            largest = sample;
    }
    return live >= growth_of(process) - growth_of(process) / 10 ? largest : NULL;
}

static const struct profile_process *most_grown(const struct profile *profile)
{
    const struct profile_process *most = NULL;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (!most || growth_of(process) > growth_of(most))
            most = process;
    return most;
}

static char *cause_in_window(const struct profile *profile, const struct profile_process *process,
                             int64_t surplus)
{
    const struct sample *unfilled = find_unfilled(profile, process);
    int64_t reserved = unfilled ? unfilled->counters.value[LIVE_BYTES] : 0;
    g_autofree char *amount = format_bytes(reserved);

    if (process->heap)
        return g_strconcat("growing in ", process->heap->title, NULL);
    if (reserved < surplus / 2 || !unfilled || !unfilled->stack->depth)
        return g_strdup("filling a container that it had reserved, or memory from mmap");
    return g_strdup_printf("filling what it had reserved, such as the %s from %s", amount,
                           unfilled->stack->frames[sample_region(unfilled)]->function->region);
}

void growth_judge_window(struct profile *profile, const struct view *view)
{
    /* The history has the anonymous memory of all processes together. */
    g_auto(Selection) window = profile_narrow(profile, &(struct view){.last_us = view->last_us});
    const struct profile_process *process = most_grown(profile);
    int64_t growth = window.window_anon_growth;
    int error = profile_is_sampled(profile) ? SAMPLING_ERROR : 1;
    double explained = 0;

    FOR_EACH_POINTER (const struct sample, change, window.samples)
        explained += window_share(change);

    int64_t surplus = explained < (double)growth ? growth - (int64_t)explained : 0;

    if (!process || window.window_lacks_anon || process->not_covered ||
        surplus <= error * MAX(NOTABLE_IN_WINDOW, growth / 4) ||
        (process->ended && profile->run.is_trimmed) ||
        quality_count(&profile->quality, DIAG_FRAGMENTATION))
        return;
    g_autofree char *amount = format_bytes(surplus), *length = format_time(window.window_ns);
    g_autofree char *cause = cause_in_window(profile, process, surplus);
    g_autofree char *advice = advice_on_touches(profile, process);

    diagnose(&profile->quality, DIAG_UNALLOCATED_GROWTH, process->pid,
             "%s of the growth in the last %s came with no more live bytes, so no row shows it: "
             "%s (%d) may be %s; %s",
             amount, length, process->comm, process->pid, cause, advice);
}
