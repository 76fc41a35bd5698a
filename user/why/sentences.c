#include "why/sentences.h"

#include "profile/advice.h"
#include "profile/amounts.h"
#include "profile/holdings.h"
#include "why/scripts.h"

#define SURE_SHARE 0.8 /* a maker with less is named with its share, and with the next */
#define NAMED_SHARE 0.15
#define TURNOVER 2      /* times its growth, of new blocks in a row */
#define LEAST_GROWN 100 /* one in so many of a row's bytes */
#define FEW_BLOCKS 3
#define ENOUGH_LOOKS 4
#define LONGER 10 /* how many times as long to watch */

struct part {
    const struct profile_process *process;
    size_t bytes;
};

static struct part largest_part(const struct profile *profile, const struct survey_row *row)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);
    struct part best = {profile->data.processes->pdata[0], 0};

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        if (sample->holder != row->holder || !sample->process)
            continue;
        size_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(sums, sample->process)) +
                     sample->counters.value[RESIDENT_BYTES];

        g_hash_table_insert(sums, sample->process, GSIZE_TO_POINTER(sum));
        if (sum > best.bytes)
            best = (struct part){sample->process, sum};
    }
    return best;
}

const struct profile_process *process_with_most(const struct profile *profile,
                                                const struct survey_row *row)
{
    return largest_part(profile, row).process;
}

static double percent(int64_t part, int64_t whole)
{
    return MIN(100 * (double)part / (double)MAX(whole, 1), 100);
}

static void append_bytes(GString *text, const char *before, int64_t bytes, const char *after)
{
    g_autofree char *amount = format_bytes(bytes);

    g_string_append_printf(text, "%s%s%s", before, amount, after);
}

static GString *begin_with_bytes(int64_t bytes, const char *after)
{
    GString *text = g_string_new(NULL);

    append_bytes(text, "", bytes, after);
    return text;
}

/* Windows do not see who frees older blocks, so then the largest maker may only be replacing. */
static bool has_turnover(const struct survey_row *row)
{
    return row->makers->len > 1 && row_growth(row) > row_size(row) / LEAST_GROWN &&
           row->seen_bytes > TURNOVER * row_growth(row) &&
           g_array_index(row->makers, struct maker, 1).share * (double)row->seen_bytes >
               (double)row_growth(row) / 4;
}

/* ", filled by A (a.c:1)", or with the shares of the first two. Nothing if there is no maker. */
static void append_makers(GString *text, const char *verb, const struct survey_row *row)
{
    FOR_EACH (const struct maker, maker, row->makers) {
        g_autofree char *label = maker_label(maker);

        if (INDEX_OF(maker) > 1 ||
            (INDEX_OF(maker) && maker->share < NAMED_SHARE && !has_turnover(row)))
            break;
        g_string_append_printf(text, "%s%s", INDEX_OF(maker) ? " and " : verb, label);
        if (maker->share >= SURE_SHARE && !has_turnover(row))
            break;
        g_string_append_printf(text, " for %.0f%%", 100 * maker->share);
    }
}

static char *longer_watch(const struct profile *profile)
{
    double minutes = LONGER * (double)survey_length_ns(profile->survey) / 60e9;

    return minutes < 1 ? g_strdup("-d 1m") : g_strdup_printf("-d %.0fm", minutes);
}

static void append_if_makers_are_thin(GString *text, const struct profile *profile,
                                      const struct survey_row *row)
{
    g_autofree char *longer = longer_watch(profile);

    if (!row->makers->len && profile->survey->windows)
        g_string_append_printf(text, " No maker was seen; watch for longer, with %s.", longer);
    else if (row->makers->len && row->seen_blocks < FEW_BLOCKS)
        g_string_append_printf(text, " The maker was seen only %s; to be sure, watch with %s.",
                               row->seen_blocks == 1 ? "once" : "twice", longer);
}

/* A holder that began to fill just now, in a process that is far older, may be in a long cycle. */
static bool append_if_trend_is_thin(GString *text, const struct finding *finding)
{
    const struct survey *survey = finding->profile->survey;
    double filling_ns = (double)survey_length_ns(survey) * (double)row_size(finding->row) /
                        (double)MAX(finding->growth, 1);
    g_autofree char *longer = longer_watch(finding->profile);
    size_t before = text->len;

    if (survey->times->len < ENOUGH_LOOKS)
        g_string_append_printf(text, " That rests on only %u looks; to be sure, watch with %s.",
                               survey->times->len, longer);
    else if (filling_ns < LONGER * (double)survey_length_ns(survey) / 2 &&
             (double)survey->age_ns > 4 * filling_ns + 60e9)
        g_string_append_printf(text,
                               " At this rate it was empty %.0f s ago, so it may be emptied now "
                               "and then; to be sure, watch with %s.",
                               filling_ns / 1e9, longer);
    return text->len > before;
}

static void append_if_nameless(GString *text, const struct survey_row *row)
{
    const struct function *maker =
        row->makers->len ? g_array_index(row->makers, struct maker, 0).frame->function : NULL;
    const char *name = maker && maker->unnamed ? maker->region : row->holder;
    const char *address = strstr(name, ":0x");

    if (address)
        g_string_append_printf(text,
                               " For names, install the debug symbols of %.*s, or add --debug-dir.",
                               (int)(address - name), name);
}

static void append_growth(GString *text, const char *before, const struct finding *finding)
{
    g_autofree char *length = format_seconds(survey_length_ns(finding->profile->survey));

    append_bytes(text, before, finding->growth, " in ");
    g_string_append(text, length);
}

/* What the rows in brackets are, for those that a verdict may name. */
static void append_subject(GString *text, const char *holder)
{
    static const char *const meanings[][2] = {
        {HOLDER_ANONYMOUS, "Memory from mmap or static data, outside the heaps,"},
        {ROW_SHARED, "Shared memory"},
        {ROW_STACKS, "The memory of threads' stacks"},
        {ROW_FILES, "The resident part of mapped files, which the kernel can drop,"}};
    const char *subject = holder;

    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++)
        subject = g_str_equal(holder, meanings[i][0]) ? meanings[i][1] : subject;
    g_string_append(text, subject);
}

static void append_process(GString *text, const struct finding *finding)
{
    struct part part = largest_part(finding->profile, finding->row);

    if (finding->profile->data.processes->len > 1 &&
        (double)part.bytes > SURE_SHARE * (double)row_size(finding->row))
        g_string_append_printf(text, " in %s (%d)", part.process->comm, part.process->pid);
}

char *sentence_growing(const struct finding *finding)
{
    GString *text = g_string_new(NULL);

    append_subject(text, finding->row->holder);
    g_string_append(text, " is growing");
    append_process(text, finding);
    g_string_append_printf(text, ": %.0f%% of the growth",
                           percent(finding->growth, finding->whole_growth));
    append_makers(text, ", filled by ", finding->row);
    g_string_append_c(text, '.');
    if (has_turnover(finding->row))
        g_string_append(text, " Most of its new blocks replace older ones, so the smaller maker "
                              "may be the one at fault.");
    if (!append_if_trend_is_thin(text, finding) && !g_str_equal(finding->row->holder, ROW_STACKS))
        append_if_makers_are_thin(text, finding->profile, finding->row);
    append_if_nameless(text, finding->row);
    return g_string_free(text, FALSE);
}

char *sentence_leaked(const struct finding *finding)
{
    bool is_certain = !quality_count(&finding->profile->quality, DIAG_NO_REGISTERS) ||
                      finding->trend == TREND_GROWING;
    GString *text =
        begin_with_bytes(finding->bytes, is_certain ? " is leaked for certain" : " is leaked");

    append_process(text, finding);
    append_makers(text, ", by ", finding->row);
    if (finding->trend == TREND_GROWING)
        append_growth(text, ", and that grew by ", finding);
    g_string_append_c(text, '.');
    if (finding->trend == TREND_GROWING)
        append_if_makers_are_thin(text, finding->profile, finding->row);
    else if (finding->trend == TREND_LEVEL && survey_length_ns(finding->profile->survey))
        g_string_append(text, " The leak did not grow meanwhile.");
    append_if_nameless(text, finding->row);
    return g_string_free(text, FALSE);
}

char *sentence_large(const struct finding *finding)
{
    static const char *const trends[] = {[TREND_LEVEL] = ", and is not growing",
                                         [TREND_GROWING] = ", and grows a little",
                                         [TREND_SWINGING] = ", and rises and falls",
                                         [TREND_SLOWING] = ", and grows ever more slowly",
                                         [TREND_LEVELLED] = ", and has stopped growing",
                                         [TREND_SUDDEN] = ""};
    GString *text = g_string_new(NULL);

    append_subject(text, finding->row->holder);
    append_bytes(text, " is large: ", finding->bytes, "");
    append_process(text, finding);
    g_string_append_printf(text, ", or %.0f%% of the memory",
                           percent(finding->bytes, finding->whole));
    append_makers(text, ", filled by ", finding->row);
    if (survey_length_ns(finding->profile->survey))
        g_string_append(text, trends[finding->trend]);
    append_if_nameless(g_string_append_c(text, '.'), finding->row);
    return g_string_free(text, FALSE);
}

char *sentence_free(const struct finding *finding)
{
    const struct survey *survey = finding->profile->survey;
    const char *holder = finding->row->holder;
    GString *text = begin_with_bytes(finding->bytes, "");

    if (g_str_equal(holder, ROW_LAZY_FREE)) {
        g_string_append(text, " was given back lazily, with MADV_FREE. The kernel takes it when it "
                              "is short of memory; MADV_DONTNEED would return it at once.");
        return g_string_free(text, FALSE);
    }
    g_string_append_printf(text, " is free, but %s has not given it back",
                           g_str_equal(holder, ROW_PYTHON_FREE) ? "Python" : "malloc");
    if (finding->trend == TREND_GROWING)
        append_growth(text, ", and that grew by ", finding);
    if (g_str_equal(holder, ROW_MALLOC_FREE) && survey->trim_call &&
        survey->trimmable_bytes > finding->bytes / 4) {
        g_string_append_printf(text, ". A call of %s in the program", survey->trim_call);
        append_bytes(text, " would return ", survey->trimmable_bytes, ".");
    } else {
        g_string_append(text, ". It lies between live blocks, so new ones will reuse it, but only "
                              "a lower peak or a restart would return it.");
    }
    return g_string_free(text, FALSE);
}

char *sentence_copied(const struct finding *finding)
{
    bool is_python = process_with_most(finding->profile, finding->row)->traits & TRAIT_PYTHON;
    GString *text = g_string_new(NULL);

    append_bytes(text, "Workers have copied ", finding->bytes, " that they shared at the fork, ");
    g_string_append_printf(text, "%.0f%% of it in %s",
                           percent(row_size(finding->row), finding->bytes),
                           finding->row->holder + strlen(COPIED_PREFIX));
    append_makers(text, ", touched by ", finding->row);
    g_string_append(
        text, is_python ? ". Python writes to each object that it reads or collects: keep "
                          "such data in arrays or bytes, and call gc.freeze() before the fork."
                        : ". One write copies a whole page: keep what workers change apart.");
    return g_string_free(text, FALSE);
}

char *sentence_garbage(const struct finding *finding)
{
    GString *text = begin_with_bytes(finding->bytes,
                                     " is garbage in cycles, which waits for Python's collector");

    append_makers(text, ", made by ", finding->row);
    if (finding->trend == TREND_GROWING)
        append_growth(text, ", and that grew by ", finding);
    g_string_append(text, ". Break the cycles, or have the collector run more often.");
    return g_string_free(text, FALSE);
}

char *sentence_tasks(const struct finding *finding)
{
    const struct survey *survey = finding->profile->survey;
    const struct survey_row *row = survey->tasks.row;
    g_autofree char *place = place_label(row->holder, survey->tasks.file, survey->tasks.line);
    g_autofree char *count = format_count(row_size(row)), *more = format_count(row_growth(row));
    g_autofree char *length = format_seconds(survey_length_ns(survey));
    GString *text = g_string_new(NULL);

    if (survey->tasks.kind != CROWD_OF_TASKS)
        g_string_printf(text, "%s pile up: there are %s",
                        survey->tasks.kind == CROWD_OF_THREADS ? "Threads" : "Processes", count);
    else if (finding->trend == TREND_GROWING)
        g_string_printf(text, "Tasks pile up: %s wait in %s", count, place);
    else
        g_string_printf(text, "%s tasks wait in %s", count, place);
    if (finding->trend == TREND_GROWING)
        g_string_append_printf(text, ", %s more in %s", more, length);
    append_makers(text, ", started by ", row);
    append_bytes(text, ". They hold ", finding->bytes, ".");
    if (finding->trend == TREND_GROWING && survey->tasks.kind != CROWD_OF_PROCESSES)
        append_if_makers_are_thin(text, finding->profile, row);
    return g_string_free(text, FALSE);
}

char *sentence_opaque(const struct finding *finding)
{
    const struct profile_process *process = process_with_most(finding->profile, finding->row);
    g_autofree char *lister = process->heap ? collected_heap_lister(process->heap, process->pid)
                                            : advice_on_holders(process);
    GString *text = begin_with_bytes(finding->bytes, "");

    g_string_append_printf(text, ", or %.0f%% of the memory, is in %s",
                           percent(finding->bytes, finding->whole),
                           process->heap ? process->heap->title : "a heap of an unknown layout");
    if (finding->trend == TREND_GROWING)
        append_growth(text, ", and that grew by ", finding);
    g_string_append_printf(text, ". allocprof cannot read that heap; %s%s.",
                           process->heap ? "list it with " : "", lister);
    return g_string_free(text, FALSE);
}

char *sentence_scripted(const struct finding *finding)
{
    const struct interpreter *interpreter = interpreter_of(finding->profile, finding->row);
    GString *text = begin_with_bytes(finding->bytes, "");

    g_string_append_printf(text, ", or %.0f%% of the memory, is a %s script's",
                           percent(finding->bytes, finding->whole), interpreter->language);
    append_process(text, finding);
    if (finding->trend == TREND_GROWING)
        append_growth(text, ", and that grew by ", finding);
    g_string_append_printf(text,
                           ". allocprof cannot see its variables or lines; list them with %s.",
                           interpreter->lister);
    return g_string_free(text, FALSE);
}

char *sentence_doubt(const struct finding *finding)
{
    static const char *const doubts[] = {[TREND_SWINGING] = "but fell in between",
                                         [TREND_SLOWING] = "but ever more slowly",
                                         [TREND_LEVELLED] = "and then stood still",
                                         [TREND_SUDDEN] =
                                             "but not at enough looks to call it a trend"};
    g_autofree char *longer = longer_watch(finding->profile);
    GString *text = g_string_new(finding->row->holder);

    append_bytes(text, " grew by ", finding->growth, "");
    append_makers(text, ", filled by ", finding->row);
    g_string_append_printf(text, ", %s; to be sure, watch with %s", doubts[finding->trend], longer);
    return g_string_free(text, FALSE);
}
