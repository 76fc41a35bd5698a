/* JSON Lines: how things stand, on one line whose length does not grow with the run's. */
#include "report/json.h"
#include "report/report.h"
#include "report/resident.h"

static json_t *encode_top_rows(const struct selection *shown, const struct view *view)
{
    g_autoptr(GPtrArray) groups = selection_group(shown, view);
    json_t *rows = json_array();

    for (guint i = 0; i < groups->len && (!view->top || i < view->top); i++)
        json_array_append_new(rows, json_of_row(view, groups->pdata[i]));
    return rows;
}

/* The processes that the table's line on resident memory is about. */
static json_t *encode_memory(const struct profile *profile)
{
    bool have_ended = resident_sum(profile).have_ended;
    json_t *list = json_array();

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->memory.is_known && process->ended == have_ended)
            json_array_append_new(
                list, with_memory(json_pack("{si ss ss ss* sb}", "pid", process->pid, "process",
                                            process->comm, "container", process->container,
                                            "pod_uid", process->pod_uid, "ended", process->ended),
                                  &process->memory));
    return list;
}

static void write_jsonl(FILE *out, const struct selection *shown, const struct view *view)
{
    const struct profile *profile = shown->profile;
    struct counters totals = selection_totals(shown);
    json_t *line = json_pack(
        "{si sI sI so so so so so}", "version", SAVED_FORMAT_VERSION, "time_ms",
        (json_int_t)profile->run.start_ms + profile->run.duration_ns / 1000000, "duration_ns",
        (json_int_t)profile->run.duration_ns, "totals", with_counters(json_object(), &totals),
        "rows", encode_top_rows(shown, view), "gc", json_of_latest_gc(profile), "memory",
        encode_memory(profile), "quality", json_of_quality(shown));

    json_dumpf(line, out, JSON_COMPACT);
    fputc('\n', out);
    json_decref(line);
}

const struct format jsonl_format = {
    .name = "jsonl", .ending = ".jsonl", .is_log = true, .write = write_jsonl};
