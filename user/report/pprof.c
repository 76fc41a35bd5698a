/* Protobuf messages that follow each other merge, so each item is one. */
#include "report/pprof.h"

#include <pprof.pb-c.h>

#include "report/digest.h"
#include "report/gzip.h"
#include "report/labels.h"
#include "report/numbering.h"
#include "report/report.h"
#include "report/summary.h"

#define MAX_LABELS 11

struct writer {
    FILE *out;
    const struct selection *shown;
    const struct pprof_options *options;
    enum counter types[COUNTER_COUNT];
    int type_count;
    GHashTable *strings;  /* text -> position */
    GHashTable *mappings; /* path and build ID -> id */
    struct numbering frames, functions;
};

static const struct function cut_function = {.name = "[truncated]"};
static const struct frame cut_frame = {.function = &cut_function};

static void emit(const struct writer *writer, Pprof__Profile *part)
{
    part->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);

    uint8_t *bytes = g_malloc(pprof__profile__get_packed_size(part));

    fwrite(bytes, 1, pprof__profile__pack(part, bytes), writer->out);
    g_free(bytes);
}

/* NULL is the empty string. */
static int64_t string(struct writer *writer, const char *text)
{
    char *key = (char *)(text ? text : "");
    void *position;

    if (!g_hash_table_lookup_extended(writer->strings, key, NULL, &position)) {
        position = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
        g_hash_table_insert(writer->strings, g_strdup(key), position);
        emit(writer, &(Pprof__Profile){.n_string_table = 1, .string_table = &key});
    }
    return GPOINTER_TO_UINT(position);
}

static void write_comment(struct writer *writer, const char *text)
{
    int64_t comment = string(writer, text);

    emit(writer, &(Pprof__Profile){.n_comment = 1, .comment = &comment});
}

/* Go's four come first. Peaks do not add up over stacks, so they are left out. */
static void choose_types(struct writer *writer)
{
    unsigned measured = selection_totals(writer->shown).measured & writer->options->counters;

    /* Readers want a sample type even where there are no samples. */
    measured = measured ? measured : ALLOCATION_COUNTERS;
    measured &= counters_with(IS_BASIC) | HAS(writer->options->metric);
    for (int in_go = 1; in_go >= 0; in_go--)
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
            if (measured & HAS(counter) && !counter_is(counter, IS_MAXIMUM) &&
                (counter_table[counter].go_name != NULL) == in_go)
                writer->types[writer->type_count++] = counter;
}

static void write_header(struct writer *writer)
{
    const struct pprof_options *options = writer->options;
    g_autoptr(GArray) notes = selection_summary(writer->shown);
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT, *types = &type;
    int64_t first_shown = 0;

    string(writer, "");
    for (int i = 0; i < writer->type_count; i++) {
        enum counter counter = writer->types[i];
        const char *go_name = counter_table[counter].go_name;

        type.type = string(writer, go_name ? go_name : counter_name(counter));
        type.unit = string(writer, counter_is(counter, IN_BYTES) ? "bytes" : "count");
        emit(writer, &(Pprof__Profile){.n_sample_type = 1, .sample_type = &types});
        if (counter == options->metric || (counter == BYTES && !first_shown))
            first_shown = type.type;
    }
    type.type = string(writer, "space");
    type.unit = string(writer, "bytes");
    emit(writer, &(Pprof__Profile){.has_time_nanos = true,
                                   .time_nanos = options->time_ns,
                                   .has_duration_nanos = options->duration_ns != 0,
                                   .duration_nanos = options->duration_ns,
                                   .period_type = &type,
                                   .has_period = true,
                                   .period = 1,
                                   .has_default_sample_type = true,
                                   .default_sample_type = first_shown});
    FOR_EACH (const struct note, note, notes)
        if (note->style == STYLE_WARNING)
            write_comment(writer, note->text);
}

struct labels {
    Pprof__Label items[MAX_LABELS], *pointers[MAX_LABELS];
    size_t count;
};

static Pprof__Label *add_label(struct writer *writer, struct labels *labels, const char *key)
{
    Pprof__Label *label = &labels->items[labels->count];

    pprof__label__init(label);
    label->key = string(writer, key);
    return labels->pointers[labels->count++] = label;
}

static void add_text(struct writer *writer, struct labels *labels, const char *key,
                     const char *text)
{
    Pprof__Label *label = text && *text ? add_label(writer, labels, key) : NULL;

    if (!label)
        return;
    g_autofree char *cut =
        strlen(text) > MAX_PPROF_LABEL_BYTES
            ? g_strndup(text, g_utf8_prev_char(text + MAX_PPROF_LABEL_BYTES + 1) - text)
            : NULL;

    label->has_str = true;
    label->str = string(writer, cut ? cut : text);
}

static void add_number(struct writer *writer, struct labels *labels, const char *key,
                       int64_t number, const char *unit)
{
    Pprof__Label *label = number ? add_label(writer, labels, key) : NULL;

    if (label) {
        label->has_num = label->has_num_unit = true;
        label->num = number;
        label->num_unit = string(writer, unit);
    }
}

static void label_sample(struct writer *writer, struct labels *labels, const struct sample *sample)
{
    if (sample->process) {
        add_text(writer, labels, "process", sample->process->comm);
        add_number(writer, labels, "pid", sample->process->pid, NULL);
        add_text(writer, labels, "container", sample->process->container);
        add_text(writer, labels, "pod_uid", sample->process->pod_uid);
        add_text(writer, labels, "type", sample->type ? sample->type : NATIVE_TYPE);
    }
    add_text(writer, labels, "holder", sample->holder);
    add_text(writer, labels, "thread", sample->thread);
    add_number(writer, labels, "tid", sample->thread ? sample->tid : 0, NULL);
    add_number(writer, labels, "size", (int64_t)sample->size, "bytes");
    add_text(writer, labels, "estimated", estimate_label(&writer->shown->profile->quality));
    if (writer->options->labels_series)
        add_number(writer, labels, "series", (int64_t)sample->serial, NULL);
}

static bool has_values(const struct writer *writer, const struct sample *sample)
{
    for (int i = 0; i < writer->type_count; i++)
        if (sample->counters.value[writer->types[i]])
            return true;
    return false;
}

static void write_sample(struct writer *writer, const struct sample *sample)
{
    const struct stack *stack = sample->stack;
    g_autofree uint64_t *locations = g_new(uint64_t, stack->depth + 1);
    int64_t values[COUNTER_COUNT];
    Pprof__Sample message = PPROF__SAMPLE__INIT, *messages = &message;
    struct labels labels = {.count = 0};
    guint first = 0;

    /* Readers rank by the innermost frame, and would put a few wrappers above everything. */
    while (first + 1 < stack->depth && stack->frames[first]->function->wrapper)
        first++;
    for (guint i = first; i < stack->depth + stack->truncated; i++)
        locations[message.n_location_id++] =
            1 + number_of(&writer->frames, i < stack->depth ? stack->frames[i] : &cut_frame);
    for (int i = 0; i < writer->type_count; i++)
        values[message.n_value++] = sample->counters.value[writer->types[i]];
    label_sample(writer, &labels, sample);
    message.location_id = locations;
    message.value = values;
    message.n_label = labels.count;
    message.label = labels.pointers;
    emit(writer, &(Pprof__Profile){.n_sample = 1, .sample = &messages});
}

/* It claims every kind of detail, so that no reader goes looking for the file. */
static uint64_t mapping_of(struct writer *writer, const struct function *function)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT, *mappings = &mapping;

    if (!function->path)
        return 0;
    g_autofree char *key = g_strconcat(function->path, "\n", function->build_id, NULL);

    mapping.id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->mappings, key));
    if (mapping.id)
        return mapping.id;
    mapping.id = g_hash_table_size(writer->mappings) + 1;
    mapping.memory_limit = FRAME_ADDRESS_LIMIT;
    mapping.filename = string(writer, function->path);
    mapping.build_id = string(writer, function->build_id);
    mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
    g_hash_table_insert(writer->mappings, g_steal_pointer(&key), GUINT_TO_POINTER(mapping.id));
    emit(writer, &(Pprof__Profile){.n_mapping = 1, .mapping = &mappings});
    return mapping.id;
}

static void write_location(struct writer *writer, guint position)
{
    const struct frame *frame = writer->frames.items->pdata[position];
    Pprof__Line line = PPROF__LINE__INIT, *lines = &line;
    Pprof__Location location = PPROF__LOCATION__INIT, *locations = &location;

    line.function_id = 1 + number_of(&writer->functions, frame->function);
    line.line = frame->file ? frame->line : 0;
    location.id = 1 + position;
    location.mapping_id = mapping_of(writer, frame->function);
    /* Grafana Alloy tells stacks apart by this alone. */
    location.address = frame_address(frame);
    location.n_line = 1;
    location.line = &lines;
    emit(writer, &(Pprof__Profile){.n_location = 1, .location = &locations});
}

static void write_function(struct writer *writer, guint position)
{
    const struct function *function = writer->functions.items->pdata[position];
    Pprof__Function message = PPROF__FUNCTION__INIT, *messages = &message;

    message.id = 1 + position;
    message.name = string(writer, frame_label(function));
    /* Where the two names are equal, pprof cuts brackets out of them. */
    message.system_name = string(writer, function->symbol);
    message.filename = string(writer, function->file);
    message.start_line = function->file ? function->line : 0;
    emit(writer, &(Pprof__Profile){.n_function = 1, .function = &messages});
}

void pprof_write(FILE *out, const struct selection *shown, const struct pprof_options *options)
{
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) mappings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct writer writer = {.out = gzip_open(out, false),
                            .shown = shown,
                            .options = options,
                            .strings = strings,
                            .mappings = mappings};

    numbering_init(&writer.frames);
    numbering_init(&writer.functions);
    choose_types(&writer);
    write_header(&writer);
    FOR_EACH_POINTER (struct sample, sample, shown->samples)
        if (has_values(&writer, sample))
            write_sample(&writer, sample);
    for (guint i = 0; i < writer.frames.items->len; i++)
        write_location(&writer, i);
    for (guint i = 0; i < writer.functions.items->len; i++)
        write_function(&writer, i);
    numbering_release(&writer.frames);
    numbering_release(&writer.functions);
    /* A failure stays on `out`, for the caller to see. */
    fclose(writer.out);
}

static void write_pprof(FILE *out, const struct selection *shown, const struct view *view)
{
    pprof_write(out, shown,
                &(struct pprof_options){.metric = view->metric,
                                        .counters = ~0U,
                                        .time_ns = shown->profile->run.start_ms * 1000000,
                                        .duration_ns = shown->profile->run.duration_ns});
}

const struct format pprof_format = {
    .name = "pprof", .ending = ".pb.gz", .is_gzip = true, .write = write_pprof};
