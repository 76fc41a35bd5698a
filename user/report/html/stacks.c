#include "report/html/stacks.h"

#include <inttypes.h>

#include "profile/hash.h"
#include "report/html/tables.h"
#include "report/labels.h"

/* Beyond this, a browser takes too long. */
#define MAX_NODES 400000
/* The room that is kept for each lesser way to store a sample. */
#define RESERVE_BYTES ((size_t)800000)
/* A row's graph begins with these, so they outlast the callers further out. */
#define NEAR_CALLERS 4
#define ROOT 0

/* What is kept of a sample, from the most to the least. */
enum detail {
    WHOLE_STACK,
    BOTH_ENDS,
    REGION_ONLY,
    COUNTERS_ONLY
};

struct edge {
    int64_t parent;
    const struct frame *frame;
};

/* A frame that stands for no code. */
struct heading {
    struct frame frame;
    struct function function;
};

/* The samples that the page cannot tell apart. */
struct entry {
    int node, wrappers, row, tags;
    int64_t values[COUNTER_COUNT], tables;
    size_t size;
};

/* The first four tables give a position + 1. */
struct stacks {
    struct page_data *data;
    const struct page_rows *rows;
    size_t max_size;
    GHashTable *function_positions, *frame_positions, *node_positions, *tag_positions;
    GHashTable *headings; /* by name */
    GHashTable *known_entries;
    GPtrArray *entries;
    struct list functions, frames, nodes, tags;
};

/* For edges, and for entries, whose keys are as long. */
static guint hash_pair(const void *key)
{
    return hash_words(key, sizeof(struct edge));
}

static gboolean same_pair(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct edge)) == 0;
}

G_STATIC_ASSERT(sizeof(struct edge) == offsetof(struct entry, values));

static int look_up(GHashTable *positions, const void *key)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(positions, key)) - 1;
}

static int enter(GHashTable *positions, const void *key, int position)
{
    g_hash_table_insert(positions, (void *)key, GINT_TO_POINTER(position + 1));
    return position;
}

static int function_position(struct stacks *stacks, const struct function *function)
{
    struct page_data *data = stacks->data;
    int position = look_up(stacks->function_positions, function);

    if (position != NO_POSITION)
        return position;
    json_t *value =
        json_pack("[iiiiii]", text_position(data, function->name),
                  text_position(data, function->module), text_position(data, function->file),
                  function->line, function->qualified, !function->region);

    return enter(stacks->function_positions, function, list_add(data, &stacks->functions, value));
}

static int frame_position(struct stacks *stacks, const struct frame *frame)
{
    int position = look_up(stacks->frame_positions, frame);

    if (position != NO_POSITION)
        return position;
    int function = function_position(stacks, frame->function);
    json_t *value = json_pack("[iiii]", function, text_position(stacks->data, frame->file),
                              frame->line, caller_site(stacks->rows, frame));

    return enter(stacks->frame_positions, frame, list_add(stacks->data, &stacks->frames, value));
}

static int add_node(struct stacks *stacks, int parent, const struct frame *frame)
{
    int node = stacks->nodes.count / 2;

    list_add(stacks->data, &stacks->nodes, json_integer(node - parent));
    list_add(stacks->data, &stacks->nodes, json_integer(frame_position(stacks, frame)));
    return node;
}

static int find_child(const struct stacks *stacks, int parent, const struct frame *frame)
{
    return look_up(stacks->node_positions, &(struct edge){parent, frame});
}

static int descend(struct stacks *stacks, int parent, const struct frame *frame)
{
    int node = find_child(stacks, parent, frame);

    return node != NO_POSITION ? node
                               : enter(stacks->node_positions, NEW(struct edge, parent, frame),
                                       add_node(stacks, parent, frame));
}

static const struct frame *heading(struct stacks *stacks, const char *name)
{
    struct heading *known = g_hash_table_lookup(stacks->headings, name);

    if (!known) {
        known = NEW(struct heading, .function.name = name);
        known->frame.function = &known->function;
        g_hash_table_insert(stacks->headings, (char *)name, known);
    }
    return &known->frame;
}

static int tags_position(struct stacks *stacks, const struct sample *sample)
{
    const struct profile_process *process = sample->process;
    struct group_key key = {.type = sample->type,
                            .thread = sample->thread,
                            .tid = sample->tid,
                            .process = process,
                            .holder = sample->holder};
    int position = look_up(stacks->tag_positions, &key);

    if (position != NO_POSITION)
        return position;
    g_autofree char *owner = process ? key_label(&key, KEY_PROCESS, NULL) : NULL;
    g_autofree char *thread = key.thread ? key_label(&key, KEY_THREAD, NULL) : NULL;
    bool is_contained = process && g_strcmp0(process->container, "host") != 0;
    const char *texts[] = {owner, thread, key.type, key.holder,
                           is_contained ? process->container : NULL};
    json_t *tags = json_array();

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i])
            json_array_append_new(tags, json_integer(text_position(stacks->data, texts[i])));
    return enter(stacks->tag_positions, g_memdup2(&key, sizeof(key)),
                 list_add(stacks->data, &stacks->tags, tags));
}

static enum detail affordable_detail(const struct stacks *stacks)
{
    size_t room = stacks->max_size - MIN(stacks->data->size, stacks->max_size);

    if (room > 2 * RESERVE_BYTES && stacks->nodes.count / 2 < MAX_NODES)
        return WHOLE_STACK;
    return room > RESERVE_BYTES ? BOTH_ENDS : room ? REGION_ONLY : COUNTERS_ONLY;
}

/* Sets the entry's node and wrappers. Returns whether the stack has all its callers. */
static bool place_stack(struct stacks *stacks, const struct sample *sample, guint region,
                        struct entry *entry)
{
    const struct stack *stack = sample->stack;
    int node = descend(stacks, ROOT, heading(stacks, root_label(sample)));
    guint left = stack->depth;

    if (stack->truncated)
        node = descend(stacks, node, heading(stacks, "[truncated]"));
    for (; left > 0; left--) {
        enum detail detail = affordable_detail(stacks);
        int child = find_child(stacks, node, stack->frames[left - 1]);

        if (detail > BOTH_ENDS || (child == NO_POSITION && detail != WHOLE_STACK))
            break;
        node = child == NO_POSITION ? descend(stacks, node, stack->frames[left - 1]) : child;
    }
    guint inner = region + 1 + (affordable_detail(stacks) <= BOTH_ENDS ? NEAR_CALLERS : 0);
    bool is_whole = left <= inner;

    if (!is_whole)
        node = descend(stacks, node, heading(stacks, OMITTED));
    for (left = MIN(left, inner); left > region; left--)
        node = descend(stacks, node, stack->frames[left - 1]);
    entry->node = node;
    entry->wrappers = (int)(region - left);
    return is_whole;
}

static void format_entry(GString *json, const struct entry *entry, const struct page_data *data)
{
    g_string_printf(json, "[%d,%d,%d,%d", entry->node, entry->wrappers, entry->row, entry->tags);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (data->measured & HAS(counter))
            g_string_append_printf(json, ",%" PRId64, entry->values[counter]);
    if (data->has_tables)
        g_string_append_printf(json, ",%" PRId64, entry->tables);
    g_string_append_c(json, ']');
}

static void add_to_entry(struct stacks *stacks, const struct entry *wanted,
                         const struct sample *sample)
{
    struct figures figures = sample_figures(sample);
    struct entry *entry = g_hash_table_lookup(stacks->known_entries, wanted);
    g_autoptr(GString) json = g_string_new(NULL);

    if (!entry) {
        entry = g_memdup2(wanted, sizeof(*wanted));
        g_hash_table_add(stacks->known_entries, entry);
        g_ptr_array_add(stacks->entries, entry);
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        entry->values[counter] += counter_is_weight(counter) ? figures.counters.value[counter] : 0;
    entry->tables += figures.tables;
    format_entry(json, entry, stacks->data);
    stacks->data->size = stacks->data->size - entry->size + json->len + 1;
    entry->size = json->len + 1;
}

/* Returns whether it has all its callers. */
static bool add_sample(struct stacks *stacks, const struct sample *sample)
{
    struct entry entry = {.row = NO_POSITION, .tags = NO_POSITION};
    bool is_whole = false;

    if (affordable_detail(stacks) == COUNTERS_ONLY) {
        entry.node = descend(stacks, ROOT, heading(stacks, OMITTED));
    } else {
        struct charge charge = charge_of(stacks->rows, sample);

        entry.row = charge.row;
        entry.tags = tags_position(stacks, sample);
        is_whole = place_stack(stacks, sample, charge.region, &entry);
    }
    add_to_entry(stacks, &entry, sample);
    return is_whole;
}

static void write_entries(FILE *out, const struct stacks *stacks)
{
    g_autoptr(GString) json = g_string_new(NULL);

    fputs(",\n\"samples\":[", out);
    for (guint i = 0; i < stacks->entries->len; i++) {
        format_entry(json, stacks->entries->pdata[i], stacks->data);
        fprintf(out, "%s%s", i ? "," : "", json->str);
    }
    fputc(']', out);
}

static int compare_shares(const void *a, const void *b, void *data)
{
    double x = largest_share(data, &(*(struct sample *const *)a)->counters);
    double y = largest_share(data, &(*(struct sample *const *)b)->counters);

    return (x < y) - (x > y);
}

guint write_stacks(FILE *out, struct page_data *data, const struct selection *shown,
                   const struct page_rows *rows, size_t max_size)
{
    g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) nodes = g_hash_table_new_full(hash_pair, same_pair, g_free, NULL);
    g_autoptr(GHashTable) tags =
        g_hash_table_new_full(group_key_hash, group_key_equal, g_free, NULL);
    g_autoptr(GHashTable) headings = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) known_entries = g_hash_table_new(hash_pair, same_pair);
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    struct stacks stacks = {data,  rows, max_size, functions,     frames,
                            nodes, tags, headings, known_entries, .entries = entries};
    guint shortened = 0;

    add_node(&stacks, ROOT, heading(&stacks, "all"));
    g_ptr_array_extend(samples, shown->samples, NULL, NULL);
    g_ptr_array_sort_with_data(samples, compare_shares, data);
    FOR_EACH_POINTER (const struct sample, sample, samples)
        if (!counters_are_zero(&sample->counters))
            shortened += !add_sample(&stacks, sample);
    list_write(out, "functions", &stacks.functions);
    list_write(out, "frames", &stacks.frames);
    list_write(out, "nodes", &stacks.nodes);
    list_write(out, "tags", &stacks.tags);
    write_entries(out, &stacks);
    return shortened;
}
