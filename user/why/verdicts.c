/* Which rows are worth a sentence, and in which order. docs/why.md has the thresholds. */
#include "profile/amounts.h"
#include "profile/holdings.h"
#include "why/makers.h"
#include "why/scripts.h"
#include "why/sentences.h"
#include "why/whole.h"
#include "why/why.h"

#define LEAST_GROWTH (128 << 10)
#define LEAST_LEAK (1 << 20)
#define LEAST_DOUBTED (1 << 20)
#define LEAST_FILES (64 << 20)
#define MANY_TASKS 1000
#define MOST_VERDICTS 5
#define HORIZON_NS 3600e9     /* growth weighs what it would come to in so long */
#define LEAST_GROWTH_SHARE 10 /* one in so many of the largest growth that has a verdict */

enum verdict_kind {
    GROWING,
    LEAKED_MEMORY,
    LARGE,
    FREE,
    COPIED,
    GARBAGE,
    PILED_TASKS,
    OPAQUE,
    SCRIPTED,
    NO_VERDICT
};

static const struct {
    const char *name;
    char *(*sentence)(const struct finding *finding);
    double least_share; /* of the memory, unless it grows */
    double weight;      /* of its bytes: the surer a remedy is, the more */
} kinds[] = {
    [GROWING] = {"growing", sentence_growing, 0, 0.5},
    [LEAKED_MEMORY] = {"leaked", sentence_leaked, 0.02, 4},
    [LARGE] = {"large", sentence_large, 0.2, 0.5},
    [FREE] = {"free", sentence_free, 0.25, 1},
    [COPIED] = {"copied", sentence_copied, 0.2, 1.5},
    [GARBAGE] = {"garbage", sentence_garbage, 0.1, 1.5},
    [PILED_TASKS] = {"tasks", sentence_tasks, 0.2, 1},
    [OPAQUE] = {"opaque", sentence_opaque, 0.2, 1},
    [SCRIPTED] = {"opaque", sentence_scripted, 0.2, 1},
};

struct judging {
    struct profile *profile;
    struct survey *survey;
    int64_t whole, whole_growth;
    bool tasks_pile_up;
};

static bool is_among(const struct survey_row *row, const char *const *holders)
{
    return g_strv_contains(holders, row->holder);
}

/* These follow other rows, or hold what has no name for a moment. */
static bool is_incidental(const struct survey_row *row)
{
    return is_among(row,
                    (const char *const[]){ROW_HEADERS, HOLDER_UNSETTLED, HOLDER_UNKNOWN, NULL});
}

static bool is_copied(const struct survey_row *row)
{
    return g_str_has_prefix(row->holder, COPIED_PREFIX);
}

static bool is_free(const struct survey_row *row)
{
    return is_among(row,
                    (const char *const[]){ROW_MALLOC_FREE, ROW_PYTHON_FREE, ROW_LAZY_FREE, NULL});
}

static bool is_opaque(const struct profile *profile, const struct survey_row *row)
{
    if (!g_str_has_suffix(row->holder, " heap]") && !g_str_equal(row->holder, HOLDER_ANONYMOUS))
        return false;
    const struct profile_process *process = process_with_most(profile, row);
    g_autofree char *heap = process->heap ? whole_row_of_heap(process->heap) : NULL;

    if (!g_str_equal(row->holder, HOLDER_ANONYMOUS))
        return g_strcmp0(row->holder, heap) == 0;
    return process->heap
               ? !process->memory.counted[process->heap->area]
               : quality_count(&profile->quality, DIAG_UNWALKED_ALLOCATOR) && !row->makers->len;
}

static enum verdict_kind kind_of(const struct judging *judging, const struct finding *finding)
{
    const struct survey_row *row = finding->row;

    /* Every process has some tens of MiB of code. */
    if (g_str_equal(row->holder, ROW_FILES) &&
        finding->bytes < MAX(LEAST_FILES, judging->whole / 2))
        return NO_VERDICT;
    if (is_incidental(row) || is_copied(row) || (row->is_of_tasks && judging->tasks_pile_up))
        return NO_VERDICT;
    if (g_str_equal(row->holder, HOLDER_UNREACHABLE))
        return LEAKED_MEMORY;
    if (g_str_equal(row->holder, HOLDER_GARBAGE))
        return GARBAGE;
    if (is_free(row))
        return FREE;
    if (finding->bytes >= LEAST_GROWTH && interpreter_of(judging->profile, row))
        return SCRIPTED;
    if (is_opaque(judging->profile, row))
        return OPAQUE;
    return finding->trend == TREND_GROWING && !g_str_equal(row->holder, ROW_FILES) ? GROWING
                                                                                   : LARGE;
}

static struct finding examine(const struct judging *judging, const struct survey_row *row)
{
    const GArray *times = judging->survey->times, *lasting = row->lasting_sizes;
    struct finding finding = {judging->profile,
                              row,
                              trend_of(times, row->sizes, LEAST_GROWTH),
                              row_size(row),
                              row_growth(row),
                              judging->whole,
                              judging->whole_growth};

    if (finding.trend != TREND_GROWING && lasting &&
        trend_of(times, lasting, LEAST_GROWTH) == TREND_GROWING) {
        finding.trend = TREND_GROWING;
        finding.growth = sizes_growth(lasting);
    }
    return finding;
}

/* A collector's own tables and a compiler's output grow beside the heap. */
static bool is_beside_collected_heap(const struct finding *finding)
{
    return g_str_equal(finding->row->holder, HOLDER_ANONYMOUS) &&
           process_with_most(finding->profile, finding->row)->heap;
}

/* Free memory and a collected heap swell and shrink with the load, so only much growth counts. */
static bool counts_as_growing(enum verdict_kind kind, const struct finding *finding)
{
    bool is_restless =
        kind == FREE || kind == OPAQUE || kind == COPIED || is_beside_collected_heap(finding);

    if (is_restless && finding->bytes < NOTABLE_BYTES)
        return false;
    return finding->trend == TREND_GROWING && kind != LARGE &&
           (!is_restless ||
            (finding->growth > LEAST_DOUBTED && finding->growth > finding->whole_growth / 2));
}

static void add_verdict(const struct judging *judging, enum verdict_kind kind,
                        const struct finding *finding)
{
    bool grows = counts_as_growing(kind, finding);
    double weight = kinds[kind].weight * (double)finding->bytes;

    if (!grows && (finding->bytes < (kind == LEAKED_MEMORY ? LEAST_LEAK : NOTABLE_BYTES) ||
                   (double)finding->bytes < kinds[kind].least_share * (double)judging->whole))
        return;
    if (grows)
        weight += (double)finding->growth * HORIZON_NS /
                  (double)MAX(survey_length_ns(judging->survey), 1);

    g_autofree char *sentence = kinds[kind].sentence(finding);
    struct survey_verdict verdict = {kinds[kind].name, finding->row,
                                     kind == GROWING ? finding->growth : finding->bytes, weight,
                                     printable(sentence)};

    g_array_append_val(judging->survey->verdicts, verdict);
}

/* One finding for all rows that pass the test, under the name of the largest. Its row may be NULL.
 */
static struct finding examine_together(const struct judging *judging,
                                       bool (*belongs)(const struct survey_row *row))
{
    struct finding sum = {judging->profile, .whole = judging->whole,
                          .whole_growth = judging->whole_growth};

    FOR_EACH_POINTER (const struct survey_row, row, judging->survey->rows) {
        if (!belongs(row))
            continue;
        if (!sum.row)
            sum.trend = examine(judging, sum.row = row).trend;
        sum.bytes += row_size(row);
        sum.growth += row_growth(row);
    }
    return sum;
}

static bool is_of_tasks(const struct survey_row *row)
{
    return row->is_of_tasks;
}

static void judge_tasks(struct judging *judging)
{
    const struct survey_row *tasks = judging->survey->tasks.row;
    struct finding finding = examine_together(judging, is_of_tasks);
    guint before = judging->survey->verdicts->len;

    if (!tasks || !finding.row)
        return;
    finding.trend = trend_of(judging->survey->times, tasks->sizes,
                             crowd_kinds[judging->survey->tasks.kind].least);
    /* With one look, many tasks are all the sign that there can be. */
    if (finding.trend == TREND_GROWING ||
        (judging->survey->times->len == 1 && row_size(tasks) >= MANY_TASKS))
        add_verdict(judging, PILED_TASKS, &finding);
    judging->tasks_pile_up = judging->survey->verdicts->len > before;
}

static void doubt(const struct judging *judging, const struct finding *finding)
{
    if (finding->trend == TREND_LEVEL || finding->trend == TREND_GROWING ||
        finding->growth < MAX(LEAST_DOUBTED, judging->whole_growth / 3))
        return;
    g_autofree char *sentence = sentence_doubt(finding);

    diagnose(&judging->profile->quality, DIAG_THIN_EVIDENCE, 0, "%s", sentence);
}

static void judge_rows(const struct judging *judging)
{
    int64_t most = 0;

    FOR_EACH_POINTER (const struct survey_row, row, judging->survey->rows) {
        struct finding finding = examine(judging, row);

        most = finding.trend == TREND_GROWING ? MAX(most, finding.growth) : most;
    }
    FOR_EACH_POINTER (const struct survey_row, row, judging->survey->rows) {
        struct finding finding = examine(judging, row);
        enum verdict_kind kind = kind_of(judging, &finding);

        if (kind == GROWING &&
            (finding.growth < most / LEAST_GROWTH_SHARE || !counts_as_growing(kind, &finding)))
            kind = LARGE;
        if (kind == SCRIPTED && finding.growth < most / 2)
            finding.trend = TREND_LEVEL;
        if (kind != NO_VERDICT)
            add_verdict(judging, kind, &finding);
        if (kind == LARGE && !g_str_equal(row->holder, ROW_FILES))
            doubt(judging, &finding);
    }
}

static int compare_verdicts(const void *a, const void *b)
{
    const struct survey_verdict *x = a, *y = b;

    return (x->weight < y->weight) - (x->weight > y->weight);
}

void why_conclude(struct profile *profile, const struct view *view)
{
    struct survey *survey = profile->survey;
    struct judging judging = {profile, survey, .whole = survey_totals(survey).size};

    FOR_EACH_POINTER (const struct survey_row, row, survey->rows)
        judging.whole_growth += is_incidental(row) ? 0 : MAX(examine(&judging, row).growth, 0);
    makers_choose(profile, view);
    quality_drop(&profile->quality, DIAG_THIN_EVIDENCE, ANY_PID);
    g_array_set_size(survey->verdicts, 0);
    judge_tasks(&judging);
    judge_rows(&judging);

    struct finding copied = examine_together(&judging, is_copied);

    if (copied.row && !(judging.tasks_pile_up && copied.row->is_of_tasks))
        add_verdict(&judging, COPIED, &copied);
    g_array_sort(survey->verdicts, compare_verdicts);
    g_array_set_size(survey->verdicts, MIN(survey->verdicts->len, MOST_VERDICTS));
}
