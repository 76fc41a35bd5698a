#include "profile/group.h"

#include <fnmatch.h>

#include "profile/hash.h"
#include "profile/installed.h"
#include "profile/touching.h"

struct grouping {
    const struct view *view;
    GHashTable *traits; /* function -> its enum trait bits; may be NULL */
};

enum trait {
    KNOWN = 1,
    SKIPPED = 2,
    INSTALLED = 4,
    ONLY_TOUCHES = 8
};

struct rows {
    GHashTable *by_key;
    GPtrArray *groups;
    enum counter metric;
    const struct sample *last_visited;
};

const char *key_word(enum key key)
{
    static const char *const names[KEY_COUNT] = {"region",  "type",      "line", "module", "thread",
                                                 "process", "container", "size", "holder"};

    return names[key];
}

bool key_parse(const char *name, enum key *key)
{
    for (*key = 0; *key < KEY_COUNT; ++*key)
        if (g_ascii_strcasecmp(name, key_word(*key)) == 0)
            return true;
    return false;
}

bool view_has(const struct view *view, enum key key)
{
    for (int i = 0; i < view->key_count; i++)
        if (view->keys[i] == key)
            return true;
    return false;
}

void view_add(struct view *view, enum key key)
{
    if (!view_has(view, key))
        view->keys[view->key_count++] = key;
}

void view_set_metric(struct view *view, enum counter metric)
{
    view->asks_for_peak = metric == PEAK_BYTES;
    view->metric = view->asks_for_peak ? AT_PEAK_BYTES : metric;
}

enum counter view_named_metric(const struct view *view)
{
    return view->asks_for_peak ? PEAK_BYTES : view->metric;
}

bool view_shows(const struct view *view, const struct sample *sample)
{
    return !view->running || !sample_has_ended(sample);
}

bool name_matches(const char *glob, const char *name)
{
    return g_str_equal(glob, name) || fnmatch(glob, name, 0) == 0;
}

bool function_matches(const char *glob, const struct function *function)
{
    return name_matches(glob, function->region) || name_matches(glob, function->name);
}

static bool is_skipped(const struct view *view, const struct function *function)
{
    FOR_EACH_POINTER (const char, glob, view->skip)
        if (function_matches(glob, function))
            return true;
    return false;
}

/* Works them out once for a function, if there is a table to keep them in. */
static unsigned traits_of(struct grouping *grouping, const struct function *function)
{
    const struct view *view = grouping->view;
    unsigned traits =
        grouping->traits ? GPOINTER_TO_UINT(g_hash_table_lookup(grouping->traits, function)) : 0;

    if (traits)
        return traits;
    traits = KNOWN | (view->skip && is_skipped(view, function) ? SKIPPED : 0) |
             (view->own_code && is_installed(function) ? INSTALLED : 0) |
             (only_touches(function) ? ONLY_TOUCHES : 0);
    if (grouping->traits)
        g_hash_table_insert(grouping->traits, (void *)function, GUINT_TO_POINTER(traits));
    return traits;
}

static bool is_wrapper(struct grouping *grouping, const struct function *function)
{
    const GPtrArray *globs = grouping->view->skip;

    return function->wrapper || (globs && globs->len && traits_of(grouping, function) & SKIPPED);
}

/*
 * The innermost interpreted frame that is no wrapper. Without one, the innermost frame that is no
 * wrapper, nor a nameless helper inside one.
 */
static guint innermost_region(struct grouping *grouping, const struct sample *sample)
{
    const struct stack *stack = sample->stack;
    bool is_page = sample->counters.measured & HAS(RESIDENT_BYTES);
    guint region = 0;

    for (guint i = 0; i < stack->depth; i++)
        if (stack->frames[i]->function->interpreted &&
            !is_wrapper(grouping, stack->frames[i]->function))
            return i;
    for (guint i = 0; i < stack->depth; i++) {
        const struct function *function = stack->frames[i]->function;

        if (function->module != stack->frames[region]->function->module || i > region + 2)
            break;
        if (is_wrapper(grouping, function) ||
            (is_page && traits_of(grouping, function) & ONLY_TOUCHES))
            region = i + 1;
        else if (!function->unnamed)
            break;
    }
    return MIN(region, stack->depth - 1);
}

static bool is_own(struct grouping *grouping, const struct function *function)
{
    return !(traits_of(grouping, function) & INSTALLED) && !is_wrapper(grouping, function);
}

static guint region_index(struct grouping *grouping, const struct sample *sample)
{
    const struct stack *stack = sample->stack;
    guint region = innermost_region(grouping, sample);
    bool is_interpreted = stack->frames[region]->function->interpreted;
    /* A whole native stack begins with start-up code, wherever that was linked in. */
    guint end = stack->depth - (!is_interpreted && !stack->truncated);

    for (guint i = region; grouping->view->own_code && i < end; i++)
        if (stack->frames[i]->function->interpreted == is_interpreted &&
            is_own(grouping, stack->frames[i]->function))
            return i;
    return region;
}

guint sample_region(const struct sample *sample)
{
    static const struct view plain;

    return innermost_region(&(struct grouping){.view = &plain}, sample);
}

static struct group_key key_for(const struct view *view, const struct sample *sample,
                                const struct frame *frame)
{
    struct group_key key = {0};

    if (!sample->process)
        return (struct group_key){.special = frame->function->name};
    if (view_has(view, KEY_REGION) || view_has(view, KEY_LINE))
        key.function = row_function(frame->function);
    if (view_has(view, KEY_LINE)) {
        key.file = frame->file;
        key.line = frame->line;
    }
    if (view_has(view, KEY_MODULE))
        key.module = frame->function->module ? frame->function->module : frame->function->name;
    if (view_has(view, KEY_TYPE))
        key.type = sample->type;
    if (view_has(view, KEY_THREAD)) {
        key.thread = sample->thread;
        key.tid = sample->tid;
    }
    if (view_has(view, KEY_PROCESS))
        key.process = sample->process;
    if (view_has(view, KEY_CONTAINER)) {
        key.container = sample->process->container;
        key.pod_uid = sample->process->pod_uid;
    }
    if (view_has(view, KEY_SIZE))
        key.size = sample->size;
    if (view_has(view, KEY_HOLDER))
        key.holder = sample->holder;
    return key;
}

void selection_visit(const struct selection *shown, const struct view *view, charge_visitor *visit,
                     void *data)
{
    g_autoptr(GHashTable) traits = g_hash_table_new(NULL, NULL);
    struct grouping grouping = {view, traits};

    FOR_EACH_POINTER (const struct sample, sample, shown->samples) {
        const struct stack *stack = sample->stack;

        if (counters_are_zero(&sample->counters) || !view_shows(view, sample))
            continue;
        if (sample->holder && sample->counters.value[LIVE] <= 0 &&
            counters_held_bytes(&sample->counters) <= 0)
            continue;
        guint region = region_index(&grouping, sample);

        for (guint at = region; at < (view->cumulative ? stack->depth : region + 1); at++) {
            struct group_key key = key_for(view, sample, stack->frames[at]);

            if (at == region || !is_wrapper(&grouping, stack->frames[at]->function))
                visit(data, &key, sample, at);
        }
    }
}

static void charge(void *data, const struct group_key *key, const struct sample *sample,
                   guint frame)
{
    struct rows *rows = data;
    struct group *group = g_hash_table_lookup(rows->by_key, key);

    if (!group) {
        group = NEW(struct group, .key = *key);
        g_hash_table_add(rows->by_key, group);
        g_ptr_array_add(rows->groups, group);
    }
    if (group->last_added != sample) {
        counters_add(&group->counters, &sample->counters);
        group->samples++;
    }
    /* A sample's first visit is to its region. */
    if (rows->last_visited != sample)
        group->own_weight += sample->counters.value[rows->metric];
    group->depth = MAX(group->depth, sample->stack->depth - frame);
    group->last_added = rows->last_visited = sample;
}

guint group_key_hash(const void *key)
{
    return hash_words(key, sizeof(struct group_key));
}

gboolean group_key_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct group_key)) == 0;
}

/* So that equal rows do not come in the order in which the kernel's map happened to hold them. */
static int compare_keys(const struct group_key *x, const struct group_key *y)
{
    static const struct function no_function;
    static const struct profile_process no_process;
    const struct function *f = x->function ? x->function : &no_function;
    const struct function *g = y->function ? y->function : &no_function;
    const struct profile_process *p = x->process ? x->process : &no_process;
    const struct profile_process *q = y->process ? y->process : &no_process;
    const char *const texts[][2] = {
        {f->region, g->region}, {f->file, g->file},           {f->symbol, g->symbol},
        {x->file, y->file},     {x->module, y->module},       {x->type, y->type},
        {x->thread, y->thread}, {x->container, y->container}, {x->special, y->special},
        {p->comm, q->comm},     {x->holder, y->holder}};
    const int64_t numbers[][2] = {{f->line, g->line},
                                  {x->line, y->line},
                                  {p->image, q->image},
                                  {x->tid, y->tid},
                                  {(int64_t)x->size, (int64_t)y->size}};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i][0] != texts[i][1])
            return g_strcmp0(texts[i][0], texts[i][1]);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (numbers[i][0] != numbers[i][1])
            return numbers[i][0] < numbers[i][1] ? -1 : 1;
    return 0;
}

static int compare_groups(const void *a, const void *b, void *metric)
{
    const struct group *x = *(struct group *const *)a, *y = *(struct group *const *)b;
    const enum counter order[] = {*(const enum counter *)metric, BYTES, ALLOCS, RETAINS};

    for (size_t i = 0; i < G_N_ELEMENTS(order); i++)
        if (x->counters.value[order[i]] != y->counters.value[order[i]])
            return x->counters.value[order[i]] < y->counters.value[order[i]] ? 1 : -1;
    return compare_keys(&x->key, &y->key);
}

GPtrArray *selection_group(const struct selection *shown, const struct view *view)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(group_key_hash, group_key_equal);
    GPtrArray *groups = g_ptr_array_new_with_free_func(g_free);

    selection_visit(shown, view, charge, &(struct rows){by_key, groups, view->metric, NULL});
    /* Stacks need not peak together, so their sum is a bound; the total's peak is another. */
    FOR_EACH_POINTER (struct group, group, groups) {
        int64_t *peak = &group->counters.value[PEAK_BYTES];

        *peak = MIN(*peak, shown->profile->data.peak_bytes);
    }
    g_ptr_array_sort_with_data(groups, compare_groups, (void *)&view->metric);
    return groups;
}
