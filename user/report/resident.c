#include "report/resident.h"

#include "profile/amounts.h"
#include "profile/group.h"
#include "report/labels.h"

static void add_memory(struct resident_sum *sum, const struct memory *memory)
{
    sum->processes++;
    sum->memory.rss_start += memory->rss_start;
    sum->memory.rss_end += memory->rss_end;
    sum->memory.rss_peak += memory->rss_peak;
    sum->memory.anon_start += memory->anon_start;
    sum->memory.anon_end += memory->anon_end;
    sum->memory.copied += memory->copied;
    sum->memory.counts_pages_once |= memory->counts_pages_once;
    for (enum area area = 0; area < AREA_COUNT; area++) {
        sum->memory.counted[area] += memory->counted[area];
        sum->repeated_bytes += memory->areas[area] - memory->counted[area];
    }
}

struct resident_sum resident_sum(const struct profile *profile)
{
    enum counter level = level_of(profile->data.measured);
    struct resident_sum sums[2] = {{.have_ended = false}, {.have_ended = true}};

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->memory.is_known)
            add_memory(&sums[process->ended], &process->memory);
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        if (!sample->process || !sample->process->memory.is_known ||
            g_strcmp0(sample->type, SHARED_PAGE_TYPE) == 0)
            continue;
        struct resident_sum *sum = &sums[sample->process->ended];

        sum->live_bytes += sample->counters.value[level];
        if (g_strcmp0(sample->type, COPIED_PAGE_TYPE) == 0)
            sum->copied_bytes += sample->counters.value[level];
    }
    return sums[sums[0].processes == 0];
}

/* Then the rows of an ended process cannot be told from those of others. */
static bool has_merged_rows(const struct profile *profile)
{
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (sample->process ? sample->process->pid == 0 : sample == profile->data.other)
            return true;
    return false;
}

static int64_t lazy_bytes(const struct profile *profile, bool have_ended)
{
    enum counter level = level_of(profile->data.measured);
    int64_t bytes = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (sample->process && sample->process->ended == have_ended &&
            g_strcmp0(sample->type, LAZY_PAGE_TYPE) == 0)
            bytes += sample->counters.value[level];
    return bytes;
}

char *resident_note(const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);
    int64_t growth = sum.memory.anon_end - sum.memory.anon_start;
    g_autofree char *start = format_bytes(sum.memory.rss_start),
                    *end = format_bytes(sum.memory.rss_end);
    g_autofree char *change = format_bytes(ABS(growth)), *peak = format_bytes(sum.memory.rss_peak);
    g_autofree char *live = amount_label(LIVE_BYTES, sum.live_bytes, profile->quality.method);
    g_autofree char *copied = format_bytes(sum.copied_bytes);
    int64_t given_back = lazy_bytes(profile, sum.have_ended);
    g_autofree char *lazy = format_bytes(given_back);

    if (!sum.processes)
        return NULL;
    GString *line = g_string_new("Resident");

    if (sum.processes > 1)
        g_string_append_printf(line, " in %d processes", sum.processes);
    g_string_append_printf(line, ": %s to %s%s", start, end, sum.have_ended ? " at exit" : "");
    if (sum.processes == 1 && sum.memory.rss_peak > sum.memory.rss_end + sum.memory.rss_end / 10)
        g_string_append_printf(line, ", %s at most", peak);
    g_string_append_printf(line, "; anonymous memory %s by %s", growth < 0 ? "shrank" : "grew",
                           change);
    if (!(profile->data.measured & HAS(level_of(profile->data.measured))) ||
        (sum.have_ended && has_merged_rows(profile)))
        return g_string_free(line, FALSE);
    g_string_append_printf(line, ", and the rows hold %s", live);
    if (growth > 1 << 20 && sum.live_bytes / 2 <= growth)
        g_string_append_printf(line, " (%.0f%%)", 100 * (double)sum.live_bytes / (double)growth);
    if (sum.copied_bytes > MAX(1 << 20, sum.live_bytes / 5))
        g_string_append_printf(
            line, ", of which %s is shared pages that were copied on a write (see --by type)",
            copied);
    if (given_back > 1 << 20)
        g_string_append_printf(
            line, "; %s of that was given back with MADV_FREE, and stays until the kernel needs it",
            lazy);
    return g_string_free(line, FALSE);
}

char *areas_note(const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);
    g_autofree char *whole = format_bytes(sum.memory.rss_end - sum.repeated_bytes);
    int64_t *areas = sum.memory.counted;
    GString *line = g_string_new(NULL);

    g_string_printf(line, sum.processes > 1 ? "Resident in %d processes" : "Resident",
                    sum.processes);
    g_string_append_printf(line, ": %s", whole);
    for (const char *separator = " = ";; separator = " + ") {
        enum area largest = 0;

        for (enum area area = 0; area < AREA_COUNT; area++)
            largest = areas[area] > areas[largest] ? area : largest;
        if (areas[largest] <= 0)
            return g_string_free(line, FALSE);
        g_autofree char *part = format_bytes(areas[largest]);

        g_string_append_printf(line, "%s%s %s", separator, part, area_names[largest]);
        areas[largest] = 0;
    }
}

char *sharing_note(const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);
    g_autofree char *each = format_bytes(sum.memory.rss_end);

    if (!profile->run.is_snapshot || sum.processes < 2)
        return NULL;
    return sum.memory.counts_pages_once
               ? g_strdup_printf("Pages that they share count once, for the first that uses them; "
                                 "their VmRSS adds up to %s",
                                 each)
               : g_strdup("Pages that they share count in each");
}

char *copies_note(const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);
    g_autofree char *copied = format_bytes(sum.memory.copied);

    return sum.memory.copied > MAX(1 << 20, (sum.memory.rss_end - sum.repeated_bytes) / 5)
               ? g_strdup_printf("%s is pages that were shared at a fork, and copied on a write; "
                                 "see whose with --by holder -m copied-bytes",
                                 copied)
               : NULL;
}

char *coverage_note(const struct selection *shown)
{
    struct resident_sum sum = resident_sum(shown->profile);
    int64_t whole = sum.memory.rss_end - sum.repeated_bytes;
    int64_t listed = sum.memory.counted[AREA_PYTHON] + sum.memory.counted[AREA_MALLOC];

    /* Where no heap could be walked, the rows may still have the objects that were reached. */
    listed = listed ? listed : MIN(selection_totals(shown).value[LIVE_BYTES], whole);
    return shown->profile->run.is_snapshot && !shown->profile->survey && listed < whole / 2
               ? g_strdup_printf("The rows and their shares cover %s %.0f%% of resident memory",
                                 listed < whole / 100 ? "under" : "only",
                                 MAX(100 * (double)listed / (double)whole, 1))
               : NULL;
}
