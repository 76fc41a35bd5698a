#include "graph/paths.h"

#define MAX_DEPTH 48
#define MAX_PATHS 500000

/* A path with less below it is not shown. */
#define LEAST_OWN_BYTES 512
#define LEAST_INSTALLED_BYTES 8192
#define MOST_SHOWN 65536

static guint hash_step(const void *key)
{
    const struct step *step = key;

    return ((step->from * 2654435761U + step->label) * 2654435761U + step->kind) * 2654435761U >> 4;
}

static gboolean same_step(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct step, to)) == 0;
}

struct paths *paths_new(struct graph *graph)
{
    struct paths *paths = g_new0(struct paths, 1);

    paths->graph = graph;
    paths->all = ARRAY_OF(struct path);
    paths->steps = g_hash_table_new_full(hash_step, same_step, g_free, NULL);
    g_array_append_vals(paths->all, &(struct path){.is_named = true}, 1);
    return paths;
}

void paths_free(struct paths *paths)
{
    g_array_unref(paths->all);
    g_hash_table_unref(paths->steps);
    g_free(paths);
}

static uint32_t take_step(struct paths *paths, struct step step)
{
    const struct label *label = graph_label_at(paths->graph, step.label);
    const struct path *from = paths_get(paths, step.from);
    struct path path = {step.from,
                        step.label,
                        step.kind,
                        from->depth + 1,
                        step.from ? from->root_label : step.label,
                        .is_named = from->is_named && label->style != STYLE_UNNAMED,
                        .is_own = step.from ? from->is_own : label->is_own};

    for (uint32_t at = step.from; at; at = paths_get(paths, at)->parent) {
        struct path *earlier = paths_get(paths, at);

        if (earlier->label == path.label && earlier->kind == path.kind &&
            earlier->is_named == path.is_named) {
            earlier->is_recursive = true;
            return at;
        }
    }
    if (step.from && (path.depth > MAX_DEPTH || paths->all->len >= MAX_PATHS))
        return step.from;
    return g_array_append_val(paths->all, path)->len - 1;
}

uint32_t paths_extend(struct paths *paths, uint32_t from, uint32_t label, uint16_t kind)
{
    struct step step = {from, label, kind, NO_PATH};
    struct step *recent = &paths->recent[(hash_step(&step) >> 12) % RECENT_STEPS];

    if (recent->to && same_step(recent, &step))
        return recent->to;
    const struct step *known = g_hash_table_lookup(paths->steps, &step);

    step.to = known ? known->to : take_step(paths, step);
    if (!known && (!from || g_hash_table_size(paths->steps) < 2 * MAX_PATHS))
        g_hash_table_add(paths->steps, g_memdup2(&step, sizeof(step)));
    *recent = step;
    return step.to;
}

/* Takes over `name`. */
static void begin_holder(struct paths *paths, struct path *path, char *name, bool is_own)
{
    path->holder = g_string_chunk_insert_const(paths->graph->strings, name);
    path->is_holder = true;
    path->has_own_holder = is_own;
    g_free(name);
}

/* The members of a local variable go inside its parentheses. */
static char *join_name(const char *holder, const struct label *label)
{
    int length = (int)strlen(holder);

    if (label->style != STYLE_MEMBER)
        return g_strjoin(label->style == STYLE_ATTRIBUTE ? "." : "", holder, label->text, NULL);
    length -= g_str_has_suffix(holder, ")");
    return g_strdup_printf("%.*s.%s%s", length, holder, label->text, holder + length);
}

/*
 * A holder's name follows attributes up to the first container. But where a library merely carries
 * the program's own frame or its one instance of a class, the line to change is in those.
 */
static void name_holder(struct paths *paths, struct path *path, const struct path *parent)
{
    const struct label *label = graph_label_at(paths->graph, path->label);
    const struct kind *kind = graph_kind_at(paths->graph, path->kind);
    bool is_held = path_root_label(paths, path->parent)->style != STYLE_VERDICT;
    bool may_change_hands = is_held && !parent->has_own_holder;
    /* Whoever has one task reaches all the others, through their loop. */
    bool is_own_task = is_held && label->style == STYLE_TASK_LOCAL && label->is_own;
    bool is_local = label->style == STYLE_LOCAL || label->style == STYLE_TASK_LOCAL;

    if (!path->parent || is_own_task ||
        (is_local && (parent->is_holder || (may_change_hands && label->is_own)))) {
        begin_holder(paths, path, g_strdup(label->text), label->is_own);
    } else if (may_change_hands && kind->is_own && path->objects == 1) {
        begin_holder(paths, path, g_strconcat(kind->name, " (instance)", NULL), true);
    } else if (parent->is_holder && label->style != STYLE_UNNAMED && !path->is_recursive) {
        begin_holder(paths, path, join_name(parent->holder, label), parent->has_own_holder);
    } else {
        path->holder = parent->holder;
        path->has_own_holder = parent->has_own_holder;
    }
}

void paths_name_holders(struct paths *paths)
{
    g_autoptr(GArray) sums = ZEROS_OF(int64_t, paths->all->len);
    int64_t *below = (int64_t *)sums->data;

    for (uint32_t i = paths->all->len - 1; i > NO_PATH; i--) {
        below[i] += paths_get(paths, i)->bytes;
        below[paths_get(paths, i)->parent] += below[i];
    }
    for (uint32_t i = NO_PATH + 1; i < paths->all->len; i++) {
        struct path *path = paths_get(paths, i);
        const struct path *parent = paths_get(paths, path->parent);
        int64_t least = parent->has_own_holder ? LEAST_OWN_BYTES : LEAST_INSTALLED_BYTES;

        if (path->parent && (parent->shown != path->parent ||
                             below[i] < MAX(least, MIN(below[NO_PATH] / MOST_SHOWN, 1 << 20)))) {
            path->shown = parent->shown;
            path->holder = parent->holder;
            continue;
        }
        path->shown = i;
        name_holder(paths, path, parent);
    }
}
