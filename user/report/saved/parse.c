/* The inverse of report/json.c. Keys that it does not know are passed over. */
#include "error.h"
#include "profile/calls.h"
#include "profile/collected_heap.h"
#include "profile/history.h"
#include "profile/holdings.h"
#include "report/json.h"
#include "report/saved/survey.h"
#include "report/saved/upgrade.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_QUOTED 80
#define LAST_START_MS (INT64_MAX / 2000000)

static void decode_version(struct reader *reader, json_t *value)
{
    double version = json_number_value(value);

    if (version > SAVED_FORMAT_VERSION)
        fail(&reader->error,
             "%s has format version %g, newer than the %d that this allocprof reads; upgrade it",
             reader->saved->name, version, SAVED_FORMAT_VERSION);
    else if (version != SAVED_FORMAT_VERSION)
        fail(&reader->error, "%s is not an allocprof profile: its \"version\" is not %d",
             reader->saved->name, SAVED_FORMAT_VERSION);
}

static struct counters get_counters(struct reader *reader, const json_t *object)
{
    struct counters counters = {0};

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        counters.measured |= member(object, counter_name(counter)) ? HAS(counter) : 0;
        counters.value[counter] = get_number(reader, object, counter_name(counter), 0);
    }
    return counters;
}

static int64_t get_size(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = member(object, key);

    return value ? as_number(reader, value, key, 0, MAX_SIZE) : 0;
}

static void decode_totals(struct reader *reader, json_t *object)
{
    reader->totals = get_counters(reader, object);
    reader->profile->data.measured = reader->totals.measured;
}

static void decode_quality(struct reader *reader, json_t *object)
{
    struct quality *quality = &reader->profile->quality;
    json_t *warnings = get_list(reader, object, "warnings");
    json_t *diagnostics = get_list(reader, object, "diagnostics");
    json_t *whole = member(object, "whole_intervals");
    json_t *intervals = whole ? whole : member(object, "intervals");

    quality->lost = get_number(reader, object, "lost", 0);
    quality->estimated = get_flag(reader, object, "estimated");
    quality_parse_method(quality, get_text(reader, object, "method"));
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *message = as_text(reader, json_array_get(warnings, i), "warnings");
        json_t *typed = json_array_get(diagnostics, i);
        const char *kind = get_text(reader, typed, "kind");

        quality_add(quality, kind, get_int(reader, typed, "pid"), message);
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        const json_t *interval = member(intervals, counter_name(counter));
        int64_t pair[2];

        if (!interval)
            continue;
        as_pair(reader, interval, "intervals", pair);
        quality->has_interval |= HAS(counter);
        quality->interval[counter] = (struct interval){pair[0], pair[1]};
    }
}

static void decode_run(struct reader *reader, json_t *object)
{
    struct profile *profile = reader->profile;
    const json_t *start = member(object, "start_ms");

    profile->run.start_ms = start ? as_number(reader, start, "start_ms", 0, LAST_START_MS) : 0;
    profile->data.peak_bytes = get_number(reader, object, "peak_bytes", NOT_SAVED);
    profile->run.duration_ns = get_size(reader, object, "duration_ns");
    profile->run.probe_hits = get_number(reader, object, "probe_hits", 0);
    profile->run.probe_cost_ns = get_number(reader, object, "probe_cost_ns", 0);
    profile->run.own_cpu_ns = get_number(reader, object, "own_cpu_ns", 0);
    profile->run.has_threads = get_flag(reader, object, "threads");
    profile->run.has_sizes = get_flag(reader, object, "sizes");
    profile->run.is_snapshot = get_flag(reader, object, "snapshot");
    profile->run.is_gc_only = get_flag(reader, object, "gc_only");
}

static void get_globs(struct reader *reader, const json_t *object, const char *key,
                      GPtrArray *globs)
{
    json_t *list = get_list(reader, object, key);

    for (size_t i = 0; i < json_array_size(list); i++)
        g_ptr_array_add(globs, (char *)as_text(reader, json_array_get(list, i), key));
}

/* A key or a metric that a later release added gives way to the default. */
static void decode_view(struct reader *reader, json_t *object)
{
    struct view *view = &reader->saved->view;
    json_t *keys = get_list(reader, object, "by");
    const char *metric = get_text(reader, object, "metric");
    enum counter counter;
    enum key key;

    for (size_t i = 0; i < json_array_size(keys); i++)
        if (key_parse(as_text(reader, json_array_get(keys, i), "by"), &key))
            view_add(view, key);
    get_globs(reader, object, "skip", view->skip);
    get_globs(reader, object, "excuse", view->excuses);
    if (metric && counter_parse(metric, &counter))
        view_set_metric(view, counter);
    view->has_default_keys = get_flag(reader, object, "default_by");
    view->has_default_metric = get_flag(reader, object, "default_metric");
    view->shows_survey = get_flag(reader, object, "survey");
    view->own_code = get_flag(reader, object, "own_code");
    view->running = get_flag(reader, object, "running");
    view->last_us = get_size(reader, object, "last_ns") / 1000;
    view->cumulative = get_flag(reader, object, "cumulative");
}

static void decode_histogram(struct reader *reader, const json_t *buckets, int64_t samples,
                             GArray *histogram)
{
    int64_t previous = INT64_MIN, pair[2];
    size_t i = 0;

    for (; i < json_array_size(buckets); i++) {
        as_pair(reader, json_array_get(buckets, i), "histograms", pair);
        if (pair[0] < previous || pair[1] < 0 || pair[1] > samples)
            break;
        g_array_append_vals(histogram, &(struct bucket){pair[0], pair[1]}, 1);
        previous = pair[0];
        samples -= pair[1];
    }
    if (samples || i < json_array_size(buckets))
        damaged(reader, "a histogram is out of order, or does not add up to \"samples\"");
}

static void decode_calls(struct reader *reader, json_t *object)
{
    struct calls *calls =
        profile_add_calls(reader->profile, as_text(reader, member(object, "region"), "region"),
                          get_flag(reader, object, "marked"));

    calls->samples = as_number(reader, member(object, "samples"), "samples", 0, INT64_MAX);
    calls->unmatched_ends = get_number(reader, object, "unmatched_ends", 0);
    calls->left_open = get_number(reader, object, "left_open", 0);
    calls->lost = get_number(reader, object, "lost", 0);
    calls->allocs_elsewhere = get_number(reader, object, "allocs_elsewhere", 0);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        json_t *buckets = get_list(reader, member(object, "histograms"), counter_name(counter));

        if (!buckets)
            continue;
        calls->measured |= HAS(counter);
        decode_histogram(reader, buckets, calls->samples, calls->histogram[counter]);
    }
}

static void decode_gc(struct reader *reader, json_t *object)
{
    int pid = (int)as_number(reader, member(object, "pid"), "pid", INT_MIN, INT_MAX);
    struct gc_figures *gc = profile_add_gc(reader->profile, pid, 0, 0);
    json_t *sizes = get_list(reader, object, "heap_bytes");

    gc->interpreter = get_number(reader, object, "interpreter", 0);
    gc->generation = get_int(reader, object, "generation");
    gc->collections = get_number(reader, object, "collections", NOT_MEASURED);
    gc->collected = get_number(reader, object, "collected", NOT_MEASURED);
    gc->uncollectable = get_number(reader, object, "uncollectable", NOT_MEASURED);
    gc->pause_ns = get_number(reader, object, "pause_ns", NOT_MEASURED);
    gc->longest_pause_ns = get_number(reader, object, "longest_pause_ns", NOT_MEASURED);
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        int64_t size =
            as_number(reader, json_array_get(sizes, i), "heap_bytes", INT64_MIN, INT64_MAX);

        g_array_append_val(gc->heap_bytes, size);
    }
}

static void decode_moment(struct reader *reader, json_t *value)
{
    int64_t pair[2];

    as_pair(reader, value, "timeline", pair);
    g_array_append_vals(reader->profile->data.timeline, &(struct moment){pair[0], pair[1]}, 1);
}

static unsigned decode_traits(const json_t *names)
{
    unsigned traits = 0;

    for (size_t i = 0; i < json_array_size(names); i++)
        for (int bit = 0; bit < TRAIT_COUNT; bit++)
            if (g_strcmp0(json_string_value(json_array_get(names, i)), trait_names[bit]) == 0)
                traits |= 1U << bit;
    return traits;
}

static void decode_stripped_files(struct reader *reader, const json_t *list,
                                  struct profile_process *process)
{
    for (size_t i = 0; i < json_array_size(list) && !reader->error; i++) {
        json_t *each = json_array_get(list, i), *rows = get_list(reader, each, "merged");
        GArray *merged =
            process_add_stripped_file(process, as_text(reader, member(each, "module"), "module"),
                                      as_text(reader, member(each, "path"), "path"),
                                      as_text(reader, member(each, "build_id"), "build_id"));

        for (size_t j = 0; j < json_array_size(rows); j++) {
            struct merged_pointers row = {get_number(reader, json_array_get(rows, j), "first", 0),
                                          get_number(reader, json_array_get(rows, j), "last", 0)};

            g_array_append_val(merged, row);
        }
    }
}

static void decode_process(struct reader *reader, json_t *object)
{
    struct profile_process *process = profile_add_process(reader->profile, 0, 0);

    process->pid = get_int(reader, object, "pid");
    process->image = (uint32_t)get_number(reader, object, "image", 0);
    process->comm = as_text(reader, member(object, "comm"), "comm");
    process->container = as_text(reader, member(object, "container"), "container");
    process->pod_uid = get_text(reader, object, "pod_uid");
    process->not_covered = get_text(reader, object, "not_covered");
    process->heap = collected_heap_named(get_text(reader, object, "heap"));
    process->traits = decode_traits(get_list(reader, object, "traits"));
    process->late = get_flag(reader, object, "late");
    process->ended = get_flag(reader, object, "ended");
    decode_stripped_files(reader, get_list(reader, object, "stripped_files"), process);
}

#define GET_BYTES(name) .name = get_bytes(reader, member(object, #name), #name)

static void decode_area(struct reader *reader, const json_t *object, struct memory *memory)
{
    const char *kind = as_text(reader, member(object, "kind"), "kind");
    const json_t *resident = member(object, "resident_bytes"),
                 *counted = member(object, "counted_bytes");
    enum area area = 0;

    while (area < AREA_COUNT && !g_str_equal(kind, area_names[area]))
        area++;
    if (reader->error)
        return;
    /* A later release may see further into anonymous memory. */
    area = area < AREA_COUNT ? area : AREA_ANONYMOUS;
    memory->areas[area] += get_bytes(reader, resident, "areas");
    memory->counted[area] += get_bytes(reader, counted ? counted : resident, "areas");
    memory->counts_pages_once |= counted != NULL;
}

static void decode_memory(struct reader *reader, json_t *object)
{
    struct profile_process *process =
        as_reference(reader, member(object, "process"), "process", reader->profile->data.processes);

    json_t *areas = get_list(reader, object, "areas");

    if (reader->error)
        return;
    process->is_scanned = member(object, "unsettled_bytes");
    process->memory = (struct memory){
        .is_known = true,
        GET_BYTES(rss_start),
        GET_BYTES(rss_end),
        GET_BYTES(rss_peak),
        GET_BYTES(anon_start),
        GET_BYTES(anon_end),
        GET_BYTES(older_frees),
        .copied = get_bytes(reader, member(object, "copied_bytes"), "copied_bytes"),
        .unsettled = get_bytes(reader, member(object, "unsettled_bytes"), "unsettled_bytes")};
    for (size_t i = 0; i < json_array_size(areas); i++)
        decode_area(reader, json_array_get(areas, i), &process->memory);
}

static void decode_reading(struct reader *reader, json_t *object)
{
    struct reading *reading = history_add(reader->profile, get_size(reader, object, "time_ns"));
    json_t *levels = get_list(reader, object, "live_bytes");

    *reading = (struct reading){reading->time_ns,
                                GET_BYTES(unlisted_bytes),
                                GET_BYTES(most_unlisted),
                                GET_BYTES(most_unlisted_running),
                                GET_BYTES(anon_growth),
                                .is_excerpt = !json_object_get(object, "anon_growth"),
                                GET_BYTES(ended_anon_growth),
                                .levels = reading->levels};
    if (!json_object_get(object, "most_unlisted_running"))
        reading->most_unlisted_running = NOT_SAVED;
    for (size_t i = 0; i < json_array_size(levels) && !reader->error; i++) {
        const json_t *pair = json_array_get(levels, i);
        const struct sample *sample = as_reference(reader, json_array_get(pair, 0), "live_bytes",
                                                   reader->profile->data.samples);
        int64_t bytes = get_bytes(reader, json_array_get(pair, 1), "live_bytes");

        if (!reader->error)
            g_array_append_vals(reading->levels, &(struct level){sample->serial, bytes}, 1);
    }
    int64_t ended = get_size(reader, object, "ended_samples");

    reading->ended_levels = (guint)CLAMP(ended, 0, reading->levels->len);
}

static void decode_function(struct reader *reader, json_t *object)
{
    struct function function = {
        .name = as_text(reader, member(object, "name"), "name"),
        .module = get_text(reader, object, "module"),
        .file = get_text(reader, object, "file"),
        .line = get_int(reader, object, "line"),
        .symbol = get_text(reader, object, "symbol"),
        .path = get_text(reader, object, "path"),
        .build_id = get_text(reader, object, "build_id"),
        .qualified = get_flag(reader, object, "qualified"),
        .unnamed = get_flag(reader, object, "unnamed"),
        .wrapper = get_flag(reader, object, "wrapper"),
        .interpreted = get_flag(reader, object, "interpreted"),
    };

    g_ptr_array_add(reader->functions, (void *)profile_function(reader->profile, function));
}

static void decode_frame(struct reader *reader, json_t *object)
{
    const struct function *function =
        as_reference(reader, member(object, "function"), "function", reader->functions);
    const char *file = get_text(reader, object, "file");
    struct frame frame = {function, file, get_int(reader, object, "line"),
                          (uint64_t)get_number(reader, object, "address", 0)};

    g_ptr_array_add(reader->frames, (void *)profile_frame_at(reader->profile, frame));
}

static void decode_stack(struct reader *reader, json_t *object)
{
    json_t *positions = get_list(reader, object, "frames");
    g_autoptr(GPtrArray) frames = g_ptr_array_sized_new(json_array_size(positions));
    bool truncated = get_flag(reader, object, "truncated");

    for (size_t i = 0; i < json_array_size(positions); i++)
        g_ptr_array_add(
            frames, as_reference(reader, json_array_get(positions, i), "frames", reader->frames));
    if (frames->len == 0)
        damaged(reader, "a stack has no frames");
    g_ptr_array_add(reader->stacks, profile_stack(reader->profile, frames, truncated));
}

static void check_sums(struct reader *reader, const struct counters *counters)
{
    for (enum counter counter = 0; counter < COUNTER_COUNT && !reader->error; counter++) {
        /* Counts of several kinds are added up, as events. */
        int64_t most = INT64_MAX / (counter_is(counter, IN_BYTES) ? 2 : 8);

        reader->magnitude[counter] += ABS(counters->value[counter]);
        if (reader->magnitude[counter] > most)
            damaged(reader, "the sum of \"%s\" is out of range", counter_name(counter));
    }
}

static void decode_holdings(struct reader *reader, const json_t *list, struct sample *sample)
{
    if (list)
        sample->holdings = ARRAY_OF(struct holding);
    for (size_t i = 0; i < json_array_size(list) && !reader->error; i++) {
        const json_t *each = json_array_get(list, i);
        struct holding holding = {as_text(reader, member(each, "holder"), "holder"),
                                  get_counters(reader, each)};

        /* Twice, as it is also taken off the rest of its sample. */
        check_sums(reader, &holding.counters);
        check_sums(reader, &holding.counters);
        g_array_append_val(sample->holdings, holding);
    }
}

static void decode_sample(struct reader *reader, json_t *object)
{
    struct profile *profile = reader->profile;
    struct stack *stack = as_reference(reader, member(object, "stack"), "stack", reader->stacks);
    const json_t *owner = member(object, "process"), *size = member(object, "size");
    struct profile_process *process =
        owner ? as_reference(reader, owner, "process", profile->data.processes) : NULL;

    if (reader->error)
        return;
    struct sample *sample = profile_add_sample_at(profile, process, stack);

    sample->type = get_text(reader, object, "type");
    sample->thread = get_text(reader, object, "thread");
    sample->tid = get_int(reader, object, "tid");
    sample->size = size ? as_number(reader, size, "size", 0, INT64_MAX) : 0;
    sample->counters = get_counters(reader, object);
    sample->has_ended = !process && g_str_equal(stack->frames[0]->function->name, "[other]");
    check_sums(reader, &sample->counters);
    if (profile->run.is_snapshot)
        sample->holder = as_text(reader, member(object, "holder"), "holder");
    decode_holdings(reader, get_list(reader, object, "holders"), sample);
}

/* Each comes after those that it refers to. Rows and verdicts follow from the rest. */
static const struct part {
    const char *key;
    decoder *decode;
    bool is_list;
    bool is_required;
} parts[] = {
    {"version", decode_version, false, true},
    {"totals", decode_totals, false, true},
    {"quality", decode_quality, false, true},
    {"run", decode_run, false, true},
    {"view", decode_view, false, false},
    {"calls", decode_calls, true, false},
    {"gc", decode_gc, true, false},
    {"timeline", decode_moment, true, false},
    {"processes", decode_process, true, true},
    {"memory", decode_memory, true, false},
    {"functions", decode_function, true, true},
    {"frames", decode_frame, true, true},
    {"stacks", decode_stack, true, true},
    {"samples", decode_sample, true, true},
    {"history", decode_reading, true, false},
    {"survey", decode_survey, false, false},
    {"survey_rows", decode_survey_row, true, false},
};

static bool is_key(struct json_text quoted, const char *key)
{
    size_t length = strlen(key);

    return (size_t)(quoted.end - quoted.start) == length + 2 &&
           memcmp(quoted.start + 1, key, length) == 0;
}

static void find_parts(struct reader *reader, struct json_text found[G_N_ELEMENTS(parts)])
{
    const char *name = reader->saved->name;
    struct outline outline;
    struct json_text key, value;

    if (json_text_is_blank(reader->text)) {
        fail(&reader->error, "%s is empty", name);
        return;
    }
    if (!outline_open(&outline, reader->text, '{')) {
        fail(&reader->error,
             "%s is not an allocprof profile: it is no JSON object; save one with -o NAME.json",
             name);
        return;
    }
    while (outline_next(&outline, &key, &value)) {
        size_t i = 0;

        while (i < G_N_ELEMENTS(parts) && !is_key(key, parts[i].key))
            i++;
        if (i < G_N_ELEMENTS(parts))
            found[i] = value;
        else if (!is_key(key, "rows") && !is_key(key, "verdicts") && !reader->saved->unknown_key)
            reader->saved->unknown_key = g_strndup(key.start, MIN(key.end - key.start, MAX_QUOTED));
    }
    reader->at = outline.rest.start;
    if (outline.fault == OUTLINE_CUT_OFF)
        fail(&reader->error, "%s is cut off: its JSON ends early; copy it again", name);
    else if (outline.fault == OUTLINE_TOO_DEEP)
        fail(&reader->error, "%s is nested deeper than the limit of %d levels", name,
             MAX_SAVED_NESTING);
    else if (outline.fault)
        damaged(reader, "this is not JSON");
    else if (!json_text_is_blank(outline.rest))
        damaged(reader, "more text follows the end of the profile");
}

static void read_parts(struct reader *reader)
{
    struct json_text found[G_N_ELEMENTS(parts)] = {0};

    find_parts(reader, found);
    /* Other programs' files have a "version" too, so that alone does not make one ours. */
    if (found[1].start)
        decode_value(reader, found[0], decode_version);
    for (size_t i = 0; i < G_N_ELEMENTS(parts) && !reader->error; i++)
        if (parts[i].is_required && !found[i].start)
            fail(&reader->error, "%s is not an allocprof profile: it has no \"%s\"",
                 reader->saved->name, parts[i].key);
    for (size_t i = 1; i < G_N_ELEMENTS(parts); i++) {
        (parts[i].is_list ? decode_items : decode_value)(reader, found[i], parts[i].decode);
        reader->has_memory |= parts[i].decode == decode_memory && found[i].start;
    }
}

bool saved_parse(struct saved *saved, const char *name, const char *text, size_t size,
                 GError **error)
{
    g_autoptr(GPtrArray) functions = g_ptr_array_new();
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    g_autoptr(GPtrArray) stacks = g_ptr_array_new();
    size_t mark = strlen(BYTE_ORDER_MARK);
    bool has_mark = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0;

    *saved = (struct saved){
        .name = name,
        .profile = profile_new(),
        .view = {.metric = BYTES, .skip = g_ptr_array_new(), .excuses = g_ptr_array_new()}};

    struct reader reader = {.saved = saved,
                            .profile = saved->profile,
                            .text = {text + (has_mark ? mark : 0), text + size},
                            .functions = functions,
                            .frames = frames,
                            .stacks = stacks};

    read_parts(&reader);
    saved->view.shows_survey &= saved->profile->survey != NULL;
    if (saved->view.key_count == 0)
        view_add(&saved->view, KEY_REGION);
    if (reader.error)
        g_propagate_error(error, reader.error);
    else
        upgrade_profile(&reader);
    return !reader.error;
}

void saved_release(struct saved *saved)
{
    profile_free(saved->profile);
    g_clear_pointer(&saved->unknown_key, g_free);
    g_clear_pointer(&saved->view.skip, g_ptr_array_unref);
    g_clear_pointer(&saved->view.excuses, g_ptr_array_unref);
}
