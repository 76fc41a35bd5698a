#include "report/html/overview.h"

#include "report/html/areas.h"
#include "report/html/page_data.h"
#include "report/html/tables.h"
#include "report/resident.h"
#include "report/summary.h"
#include "report/table.h"

#define NAMED_PROGRAMS 3
#define MAX_NOTES_BYTES 30000
#define MAX_DETAILS_BYTES 100000
#define SEE_THE_TABLE "There is more than this page has room for; -f table gives all of it."

struct program {
    const char *name;
    double weight;
    guint order;
};

static json_t *encode_notes(const struct selection *shown, const struct view *view)
{
    static const char *const classes[] = {
        [STYLE_HEADING] = "heading", [STYLE_WARNING] = "warning", [STYLE_FAINT] = "faint"};
    g_autoptr(GArray) notes = (view->shows_survey ? survey_summary : selection_summary)(shown);
    g_autofree char *drawn = has_areas(shown->profile) ? areas_note(shown->profile) : NULL;
    json_t *list = json_array();
    size_t size = 0;

    FOR_EACH (const struct note, note, notes) {
        if (g_strcmp0(note->text, drawn) == 0)
            continue;
        size += strlen(note->text);
        json_array_append_new(
            list, json_pack("[so]", classes[note->style],
                            encode_text(size > MAX_NOTES_BYTES ? SEE_THE_TABLE : note->text)));
        if (size > MAX_NOTES_BYTES)
            break;
    }
    return list;
}

static json_t *encode_details(const struct selection *shown, const struct view *view)
{
    g_autofree char *text = details_text(shown, view, 0, false);

    if (strlen(text) <= MAX_DETAILS_BYTES)
        return json_string(text);
    const char *end = g_strrstr_len(text, MAX_DETAILS_BYTES, "\n");

    return json_pack("s%+", text, end ? (size_t)(end + 1 - text) : 0, SEE_THE_TABLE);
}

static int compare_programs(const void *a, const void *b)
{
    const struct program *x = a, *y = b;

    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight)
                                  : (x->order > y->order) - (x->order < y->order);
}

/* A program's shares of all counters, added up: one that the metric misses may be the main one. */
static void weigh_programs(const struct selection *shown, GHashTable *programs)
{
    struct page_data data;

    page_data_init(&data, shown);
    FOR_EACH_POINTER (const struct sample, sample, shown->samples) {
        struct program *program =
            sample->process ? g_hash_table_lookup(programs, sample->process->comm) : NULL;

        for (enum counter counter = 0; program && counter < COUNTER_COUNT; counter++)
            if (counter_is_weight(counter) && sample->counters.value[counter] > 0)
                program->weight += (double)sample->counters.value[counter] / data.sums[counter];
    }
    page_data_release(&data);
}

/*
 * The heaviest programs, and always the first, which is the command. Other programs without weight
 * count only if none has any.
 */
static json_t *encode_subject(const struct selection *shown)
{
    g_autoptr(GHashTable) programs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    json_t *names = json_array();
    int count = 0;

    FOR_EACH_POINTER (const struct profile_process, process, shown->profile->data.processes)
        if (!g_hash_table_contains(programs, process->comm))
            g_hash_table_insert(programs, (char *)process->comm,
                                NEW(struct program, process->comm, 0, g_hash_table_size(programs)));
    weigh_programs(shown, programs);

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(programs), compare_programs);

    for (GList *node = sorted; node; node = node->next) {
        const struct program *program = node->data, *heaviest = sorted->data;
        bool is_first = program->order == 0;

        if (!is_first && program->weight == 0 && heaviest->weight > 0)
            continue;
        if (count++ < NAMED_PROGRAMS || is_first)
            json_array_append_new(names, encode_text(program->name));
    }
    return json_pack("{so si}", "names", names, "count", count);
}

static const char *meaning_of(const struct profile *profile, enum counter counter)
{
    return profile->run.is_snapshot && counter == RESIDENT_BYTES
               ? "Live bytes that are in memory, with a shared page counted once"
               : counter_table[counter].meaning;
}

static json_t *encode_counters(const struct selection *shown)
{
    struct figures figures = total_figures(shown);
    struct counters totals = figures.counters;
    json_t *list = json_array();

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        bool is_change = shown->window_ns && (counter == LIVE_BYTES || counter == RESIDENT_BYTES);

        if (totals.measured & HAS(counter))
            json_array_append_new(list,
                                  json_pack("{ss ss sb sb sb sb sI}", "name", counter_name(counter),
                                            "meaning", meaning_of(shown->profile, counter),
                                            "isBound", counter_is(counter, IS_MAXIMUM), "isBytes",
                                            counter_is(counter, IN_BYTES), "isWeight",
                                            counter_is_weight(counter), "isChange", is_change,
                                            "total", (json_int_t)totals.value[counter]));
    }
    if (has_tables(shown))
        json_array_append_new(list, json_pack("{ss ss sb sb sb sb sI}", "name", TABLES_NAME,
                                              "meaning", TABLES_MEANING, "isBound", false,
                                              "isBytes", false, "isWeight", true, "isChange", false,
                                              "total", (json_int_t)figures.tables));
    return list;
}

json_t *encode_overview(const struct selection *shown, const struct view *view)
{
    json_t *keys = json_array();

    for (int k = 0; k < view->key_count; k++)
        json_array_append_new(keys, json_string(key_word(view->keys[k])));
    return json_pack("{so so so so so ss sb sb sb}", "programs", encode_subject(shown), "notes",
                     encode_notes(shown, view), "keys", keys, "counters", encode_counters(shown),
                     "details", encode_details(shown, view), "metric", counter_name(view->metric),
                     "estimated", shown->profile->quality.method != METHOD_EXACT, "cumulative",
                     view->cumulative, "snapshot", shown->profile->run.is_snapshot);
}
