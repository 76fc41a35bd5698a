/* The saved profile; docs/formats.md describes it. Written one element at a time, a line each. */
#include "report/json.h"

#include "error.h"
#include "profile/calls.h"
#include "profile/collected_heap.h"
#include "profile/history.h"
#include "profile/holdings.h"
#include "report/diff.h"
#include "report/numbering.h"
#include "report/report.h"
#include "report/survey_json.h"

struct writer {
    const struct view *view;
    bool is_snapshot;
    struct numbering processes, functions, frames, stacks;
    GHashTable *positions; /* a sample's serial -> its position, from 1 */
};

typedef json_t *encoder(struct writer *writer, const void *item);

static json_t *position_in(struct numbering *list, const void *item)
{
    return json_integer(number_of(list, item));
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
}

static void set_number(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(number));
}

static void set_flag(json_t *object, const char *key, bool flag)
{
    if (flag)
        json_object_set_new(object, key, json_true());
}

static void set_place(json_t *object, const char *file, int64_t line)
{
    set_text(object, "file", file);
    if (file)
        set_number(object, "line", line);
}

json_t *with_counters(json_t *object, const struct counters *counters)
{
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counters->measured & HAS(counter))
            set_number(object, counter_name(counter), counters->value[counter]);
    return object;
}

static void set_key(json_t *row, const struct group_key *key, enum key which)
{
    const char *name = key_word(which);

    if (key->special) {
        set_text(row, name, key->special);
    } else if (which == KEY_REGION || which == KEY_LINE) {
        set_text(row, "region", key->function->region);
        set_text(row, "symbol", key->function->symbol);
    } else if (which == KEY_TYPE) {
        set_text(row, name, key->type ? key->type : NATIVE_TYPE);
    } else if (which == KEY_MODULE) {
        set_text(row, name, key->module);
    } else if (which == KEY_THREAD) {
        set_text(row, name, key->thread);
        set_number(row, "tid", key->tid);
    } else if (which == KEY_PROCESS) {
        set_text(row, name, key->process->comm);
        set_number(row, "pid", key->process->pid);
        set_number(row, "image", key->process->image);
    } else if (which == KEY_CONTAINER) {
        set_text(row, name, key->container);
        set_text(row, "pod_uid", key->pod_uid);
    } else if (which == KEY_HOLDER) {
        set_text(row, name, key->holder);
    } else {
        set_number(row, name, (int64_t)key->size);
    }
}

json_t *json_of_row(const struct view *view, const struct group *group)
{
    const struct group_key *key = &group->key;
    json_t *row = json_object();

    for (int i = 0; i < view->key_count; i++)
        set_key(row, key, view->keys[i]);
    if (key->function && view_has(view, KEY_LINE)) {
        set_text(row, "file", key->file);
        set_number(row, "line", key->line);
    } else if (key->function) {
        set_place(row, key->function->file, key->function->line);
    }
    return with_counters(row, &group->counters);
}

static json_t *encode_row(struct writer *writer, const void *item)
{
    return json_of_row(writer->view, item);
}

static json_t *encode_survey_row(struct writer *writer G_GNUC_UNUSED, const void *item)
{
    return json_of_survey_row(item);
}

static json_t *encode_measured_row(struct writer *writer, const void *item)
{
    return json_of_measured_row(item, &writer->stacks);
}

static json_t *encode_percentiles(const struct calls *calls, enum counter counter)
{
    json_t *object = json_object();

    for (int p = 0; p < USUAL_PERCENTILE_COUNT; p++) {
        g_autofree char *name = g_strdup_printf("p%d", usual_percentiles[p]);

        set_number(object, name, calls_percentile(calls, counter, 1000 * usual_percentiles[p]));
    }
    return object;
}

static json_t *encode_histogram(const GArray *histogram)
{
    json_t *buckets = json_array();

    FOR_EACH (const struct bucket, bucket, histogram)
        json_array_append_new(
            buckets, json_pack("[II]", (json_int_t)bucket->value, (json_int_t)bucket->count));
    return buckets;
}

static json_t *encode_calls(struct writer *writer G_GNUC_UNUSED, const void *item)
{
    const struct calls *calls = item;
    json_t *object = json_pack("{ss sb}", "region", calls->region, "marked", calls->marked);
    json_t *histograms = json_object();

    set_number(object, "samples", calls->samples);
    set_number(object, "unmatched_ends", calls->unmatched_ends);
    set_number(object, "left_open", calls->left_open);
    set_number(object, "lost", calls->lost);
    set_number(object, "allocs_elsewhere", calls->allocs_elsewhere);
    for (enum counter counter = 0; calls->samples && counter < COUNTER_COUNT; counter++) {
        if (!(calls->measured & HAS(counter)))
            continue;
        json_object_set_new(object, counter_name(counter), encode_percentiles(calls, counter));
        json_object_set_new(histograms, counter_name(counter),
                            encode_histogram(calls->histogram[counter]));
    }
    json_object_set_new(object, "histograms", histograms);
    return object;
}

/* With the heap's sizes from the one at `first`. */
static json_t *json_of_gc(const struct gc_figures *gc, guint first)
{
    const char *const names[] = {"collections", "collected", "uncollectable", "pause_ns",
                                 "longest_pause_ns"};
    const int64_t values[] = {gc->collections, gc->collected, gc->uncollectable, gc->pause_ns,
                              gc->longest_pause_ns};
    json_t *object = json_pack("{si sI si}", "pid", gc->pid, "interpreter",
                               (json_int_t)gc->interpreter, "generation", gc->generation);

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (values[i] != NOT_MEASURED)
            set_number(object, names[i], values[i]);
    if (gc->heap_bytes->len) {
        json_t *sizes = json_array();

        for (guint i = first; i < gc->heap_bytes->len; i++)
            json_array_append_new(sizes, json_integer(g_array_index(gc->heap_bytes, int64_t, i)));
        json_object_set_new(object, "heap_bytes", sizes);
    }
    return object;
}

static json_t *encode_gc(struct writer *writer G_GNUC_UNUSED, const void *item)
{
    return json_of_gc(item, 0);
}

json_t *json_of_latest_gc(const struct profile *profile)
{
    g_autoptr(GHashTable) names = profile_process_names(profile);
    json_t *list = json_array();

    FOR_EACH_POINTER (const struct gc_figures, gc, profile->data.gc) {
        json_t *object = json_of_gc(gc, MAX(gc->heap_bytes->len, 1) - 1);

        set_text(object, "process", g_hash_table_lookup(names, GINT_TO_POINTER(gc->pid)));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *encode_traits(unsigned traits)
{
    json_t *names = json_array();

    for (int bit = 0; bit < TRAIT_COUNT; bit++)
        if (traits >> bit & 1)
            json_array_append_new(names, json_string(trait_names[bit]));
    return names;
}

static json_t *encode_stripped_files(const GArray *files)
{
    json_t *list = json_array();

    FOR_EACH (const struct stripped_file, file, files) {
        json_t *merged = json_array();

        FOR_EACH (const struct merged_pointers, each, file->merged)
            json_array_append_new(merged, json_pack("{sI sI}", "first", (json_int_t)each->first,
                                                    "last", (json_int_t)each->last));
        json_array_append_new(list,
                              json_pack("{ss ss ss so}", "module", file->module, "path", file->path,
                                        "build_id", file->build_id, "merged", merged));
    }
    return list;
}

static json_t *encode_process(struct writer *writer, const void *item)
{
    const struct profile_process *process = item;
    json_t *object =
        json_pack("{si sI ss ss}", "pid", process->pid, "image", (json_int_t)process->image, "comm",
                  process->comm, "container", process->container);

    json_decref(position_in(&writer->processes, process));
    set_text(object, "pod_uid", process->pod_uid);
    set_text(object, "not_covered", process->not_covered);
    set_text(object, "heap", process->heap ? area_names[process->heap->area] : NULL);
    if (process->traits)
        json_object_set_new(object, "traits", encode_traits(process->traits));
    if (process->stripped_files)
        json_object_set_new(object, "stripped_files",
                            encode_stripped_files(process->stripped_files));
    set_flag(object, "late", process->late);
    set_flag(object, "ended", process->ended);
    return object;
}

static json_t *encode_areas(const struct memory *memory)
{
    json_t *areas = json_array();

    for (enum area area = 0; area < AREA_COUNT; area++) {
        json_t *object = json_pack("{ss}", "kind", area_names[area]);

        set_number(object, "resident_bytes", memory->areas[area]);
        if (memory->counts_pages_once)
            set_number(object, "counted_bytes", memory->counted[area]);
        json_array_append_new(areas, object);
    }
    return areas;
}

json_t *with_memory(json_t *object, const struct memory *memory)
{
    set_number(object, "rss_start", memory->rss_start);
    set_number(object, "rss_end", memory->rss_end);
    set_number(object, "rss_peak", memory->rss_peak);
    set_number(object, "anon_start", memory->anon_start);
    set_number(object, "anon_end", memory->anon_end);
    set_number(object, "older_frees", memory->older_frees);
    return object;
}

static json_t *encode_memory(struct writer *writer, const void *item)
{
    const struct profile_process *process = item;
    const struct memory *memory = &process->memory;

    if (!memory->is_known)
        return NULL;
    json_t *object = json_pack("{si so}", "pid", process->pid, "process",
                               position_in(&writer->processes, process));

    with_memory(object, memory);
    if (writer->is_snapshot || process->is_scanned)
        set_number(object, "unsettled_bytes", memory->unsettled);
    if (writer->is_snapshot)
        json_object_set_new(object, "areas", encode_areas(memory));
    if (memory->copied)
        set_number(object, "copied_bytes", memory->copied);
    return object;
}

/* A sample that has been merged into another since is as good as unlisted. */
static json_t *encode_reading(struct writer *writer, const void *item)
{
    const struct reading *reading = item;
    json_t *levels = json_array(), *object = json_object();
    int64_t unlisted = reading->unlisted_bytes, ended = 0;

    FOR_EACH (const struct level, level, reading->levels) {
        void *position = g_hash_table_lookup(writer->positions, GSIZE_TO_POINTER(level->sample));

        ended += position && INDEX_OF(level) >= running_levels(reading);
        if (position)
            json_array_append_new(levels,
                                  json_pack("[II]", (json_int_t)GPOINTER_TO_UINT(position) - 1,
                                            (json_int_t)level->live_bytes));
        else
            unlisted += level->live_bytes;
    }
    set_number(object, "time_ns", reading->time_ns);
    if (!reading->is_excerpt)
        set_number(object, "anon_growth", reading->anon_growth);
    if (reading->ended_anon_growth)
        set_number(object, "ended_anon_growth", reading->ended_anon_growth);
    if (ended)
        set_number(object, "ended_samples", ended);
    set_number(object, "unlisted_bytes", unlisted);
    set_number(object, "most_unlisted", reading->most_unlisted);
    set_number(object, "most_unlisted_running", reading->most_unlisted_running);
    json_object_set_new(object, "live_bytes", levels);
    return object;
}

static json_t *encode_holdings(const GArray *holdings)
{
    json_t *list = json_array();

    FOR_EACH (const struct holding, holding, holdings)
        json_array_append_new(
            list, with_counters(json_pack("{ss}", "holder", holding->holder), &holding->counters));
    return list;
}

static json_t *encode_sample(struct writer *writer, const void *item)
{
    const struct sample *sample = item;

    if (counters_are_zero(&sample->counters))
        return NULL;
    json_t *object = json_pack("{so}", "stack", position_in(&writer->stacks, sample->stack));

    g_hash_table_insert(writer->positions, GSIZE_TO_POINTER(sample->serial),
                        GUINT_TO_POINTER(g_hash_table_size(writer->positions) + 1));
    if (sample->process)
        json_object_set_new(object, "process", position_in(&writer->processes, sample->process));
    set_text(object, "type", sample->type);
    set_text(object, "thread", sample->thread);
    if (sample->thread)
        set_number(object, "tid", sample->tid);
    if (sample->size)
        set_number(object, "size", (int64_t)sample->size);
    set_text(object, "holder", sample->holder);
    if (sample->holdings)
        json_object_set_new(object, "holders", encode_holdings(sample->holdings));
    return with_counters(object, &sample->counters);
}

static json_t *encode_stack(struct writer *writer, const void *item)
{
    const struct stack *stack = item;
    json_t *frames = json_array(), *object = json_pack("{so}", "frames", frames);

    for (guint i = 0; i < stack->depth; i++)
        json_array_append_new(frames, position_in(&writer->frames, stack->frames[i]));
    set_flag(object, "truncated", stack->truncated);
    return object;
}

static json_t *encode_frame(struct writer *writer, const void *item)
{
    const struct frame *frame = item;
    json_t *object =
        json_pack("{so}", "function", position_in(&writer->functions, frame->function));

    set_place(object, frame->file, frame->line);
    if (frame->address)
        set_number(object, "address", (int64_t)frame->address);
    return object;
}

static json_t *encode_function(struct writer *writer G_GNUC_UNUSED, const void *item)
{
    const struct function *function = item;
    json_t *object = json_object();

    set_text(object, "module", function->module);
    set_text(object, "name", function->name);
    set_place(object, function->file, function->line);
    set_text(object, "symbol", function->symbol);
    set_text(object, "path", function->path);
    set_text(object, "build_id", function->build_id);
    set_flag(object, "qualified", function->qualified);
    set_flag(object, "unnamed", function->unnamed);
    set_flag(object, "wrapper", function->wrapper);
    set_flag(object, "interpreted", function->interpreted);
    return object;
}

static json_t *encode_intervals(const struct quality *quality, unsigned counters)
{
    json_t *object = json_object();

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (counters & HAS(counter))
            json_object_set_new(object, counter_name(counter),
                                json_pack("[II]", (json_int_t)quality->interval[counter].low,
                                          (json_int_t)quality->interval[counter].high));
    return object;
}

json_t *json_of_quality(const struct selection *shown)
{
    const struct profile *profile = shown->profile;
    json_t *warnings = json_array(), *diagnostics = json_array();

    FOR_EACH_POINTER (const struct diagnostic, each, profile->quality.diagnostics) {
        json_array_append_new(warnings, json_string(each->message));
        json_array_append_new(diagnostics, json_pack("{ss si ss}", "kind", each->kind, "pid",
                                                     each->pid, "message", each->message));
    }
    json_t *object = json_pack("{sI sI sb so so}", "lost", (json_int_t)profile->quality.lost,
                               "truncated_stacks", (json_int_t)selection_truncated(shown),
                               "estimated", profile->quality.estimated || profile->quality.method,
                               "warnings", warnings, "diagnostics", diagnostics);

    set_text(object, "method", quality_method_name(&profile->quality));
    if (shown->has_interval)
        json_object_set_new(object, "intervals",
                            encode_intervals(&profile->quality, shown->has_interval));
    return object;
}

/* --last leaves out the interval of live bytes, which the file needs to be looked at in full. */
static json_t *encode_quality(const struct selection *shown)
{
    const struct quality *whole = &shown->profile->quality;
    json_t *object = json_of_quality(shown);

    if (whole->has_interval != shown->has_interval)
        json_object_set_new(object, "whole_intervals",
                            encode_intervals(whole, whole->has_interval));
    return object;
}

static json_t *encode_run(const struct profile *profile)
{
    json_t *object = json_pack(
        "{sI sI sI sI sI sb sb}", "peak_bytes", (json_int_t)profile->data.peak_bytes, "start_ms",
        (json_int_t)profile->run.start_ms, "duration_ns", (json_int_t)profile->run.duration_ns,
        "probe_hits", (json_int_t)profile->run.probe_hits, "probe_cost_ns",
        (json_int_t)profile->run.probe_cost_ns, "threads", profile->run.has_threads, "sizes",
        profile->run.has_sizes);

    if (profile->run.own_cpu_ns)
        set_number(object, "own_cpu_ns", profile->run.own_cpu_ns);
    set_flag(object, "snapshot", profile->run.is_snapshot);
    set_flag(object, "gc_only", profile->run.is_gc_only);
    return object;
}

static json_t *encode_globs(const GPtrArray *globs)
{
    json_t *list = json_array();

    for (guint i = 0; globs && i < globs->len; i++) {
        g_autofree char *glob = printable(globs->pdata[i]);

        json_array_append_new(list, json_string(glob));
    }
    return list;
}

static json_t *encode_view(const struct view *view)
{
    json_t *keys = json_array();

    for (int i = 0; i < view->key_count; i++)
        json_array_append_new(keys, json_string(key_word(view->keys[i])));

    json_t *object =
        json_pack("{so ss sb so}", "by", keys, "metric", counter_name(view_named_metric(view)),
                  "cumulative", view->cumulative, "skip", encode_globs(view->skip));

    if (view->excuses && view->excuses->len)
        json_object_set_new(object, "excuse", encode_globs(view->excuses));
    set_flag(object, "default_by", view->has_default_keys);
    set_flag(object, "default_metric", view->has_default_metric);
    set_flag(object, "survey", view->shows_survey);
    set_flag(object, "own_code", view->own_code);
    set_flag(object, "running", view->running);
    if (view->last_us)
        set_number(object, "last_ns", 1000 * view->last_us);
    return object;
}

json_t *json_of_timeline(const GArray *timeline)
{
    json_t *moments = json_array();

    FOR_EACH (const struct moment, moment, timeline)
        json_array_append_new(moments, json_pack("[II]", (json_int_t)moment->time_ns,
                                                 (json_int_t)moment->live_bytes));
    return moments;
}

static void write_value(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_ENCODE_ANY);
    json_decref(value);
}

static void write_member(FILE *out, const char *name, json_t *value)
{
    fprintf(out, ",\n\"%s\": ", name);
    write_value(out, value);
}

static void write_list(FILE *out, struct writer *writer, const char *name, const GPtrArray *items,
                       encoder *encode)
{
    const char *separator = "\n ";

    fprintf(out, ",\n\"%s\": [", name);
    for (guint i = 0; i < items->len; i++) {
        json_t *value = encode(writer, items->pdata[i]);

        if (value) {
            fputs(separator, out);
            write_value(out, value);
            separator = ",\n ";
        }
    }
    fputs("]", out);
}

static void write_json(FILE *out, const struct selection *shown, const struct view *view)
{
    const struct profile *profile = shown->profile;
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    struct writer writer = {
        .view = view, .is_snapshot = profile->run.is_snapshot, .positions = positions};
    struct numbering *lists[] = {&writer.processes, &writer.functions, &writer.frames,
                                 &writer.stacks};
    g_autoptr(GPtrArray) groups = selection_group(shown, view);
    struct counters totals = selection_totals(shown);

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        numbering_init(lists[i]);

    fprintf(out, "{\"version\": %d", SAVED_FORMAT_VERSION);
    write_member(out, "totals", with_counters(json_object(), &totals));
    write_member(out, "quality", encode_quality(shown));
    write_member(out, "run", encode_run(profile));
    write_member(out, "view", encode_view(view));
    if (profile->survey)
        write_member(out, "verdicts", json_of_verdicts(profile->survey));
    if (view->shows_survey)
        write_list(out, &writer, "rows", profile->survey->rows, encode_survey_row);
    else
        write_list(out, &writer, "rows", groups, encode_row);
    write_list(out, &writer, "calls", profile->data.calls, encode_calls);
    write_list(out, &writer, "gc", profile->data.gc, encode_gc);
    write_member(out, "timeline", json_of_timeline(profile->data.timeline));
    /* Each of these lists is filled by the one before it. */
    write_list(out, &writer, "processes", profile->data.processes, encode_process);
    if (!profile->run.lacks_endings)
        write_list(out, &writer, "memory", profile->data.processes, encode_memory);
    /* Only the totals and the rows are narrowed: the file can be looked at again in full. */
    write_list(out, &writer, "samples", profile->data.samples, encode_sample);
    if (profile->data.history->len)
        write_list(out, &writer, "history", profile->data.history, encode_reading);
    if (profile->survey) {
        write_member(out, "survey", json_of_survey(profile->survey, &writer.stacks));
        write_list(out, &writer, "survey_rows", profile->survey->rows, encode_measured_row);
    }
    write_list(out, &writer, "stacks", writer.stacks.items, encode_stack);
    write_list(out, &writer, "frames", writer.frames.items, encode_frame);
    write_list(out, &writer, "functions", writer.functions.items, encode_function);
    fputs("}\n", out);

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        numbering_release(lists[i]);
}

const struct format json_format = {
    .name = "json", .ending = ".json", .write = write_json, .write_diff = write_diff_json};
