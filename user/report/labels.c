#include "report/labels.h"

#include <inttypes.h>

#include "report/grid.h"

static const char *thread_name(const struct group_key *key)
{
    return key->thread ? key->thread : "[unknown]";
}

static char *with_id(const char *name, bool is_merged, int64_t id)
{
    return is_merged ? g_strconcat(name, " (ended)", NULL)
                     : g_strdup_printf("%s (%" PRId64 ")", name, id);
}

static char *with_place(const char *name, const char *file, int64_t line)
{
    g_autofree char *base = g_path_get_basename(file);

    return g_strdup_printf("%s (%s:%" PRId64 ")", name, base, line);
}

static char *format_region(const struct function *function, GHashTable *namesakes)
{
    if (!namesakes || !g_hash_table_contains(namesakes, function->region))
        return g_strdup(function->region);
    if (function->file)
        return with_place(function->region, function->file, function->line);
    return g_strdup_printf("%s (%s)", function->region, function->symbol ? function->symbol : "?");
}

char *key_label(const struct group_key *key, enum key which, GHashTable *namesakes)
{
    g_autofree char *size = format_bytes((int64_t)key->size);

    if (key->special)
        return g_strdup(key->special);
    switch (which) {
    case KEY_REGION:
        return format_region(key->function, namesakes);
    case KEY_LINE:
        return key->file ? with_place(key->function->region, key->file, key->line)
                         : g_strdup(key->function->region);
    case KEY_TYPE:
        return g_strdup(key->type ? key->type : NATIVE_TYPE);
    case KEY_MODULE:
        return g_strdup(key->module);
    case KEY_THREAD:
        return with_id(thread_name(key), key->thread && !key->tid, key->tid);
    case KEY_PROCESS:
        return with_id(key->process->comm, !key->process->pid, key->process->pid);
    case KEY_HOLDER:
        return g_strdup(key->holder);
    case KEY_CONTAINER:
        return key->pod_uid ? g_strdup_printf("%s (pod %s)", key->container, key->pod_uid)
                            : g_strdup(key->container);
    default:
        return g_strconcat("<= ", size, NULL);
    }
}

GHashTable *find_namesakes(struct group *const *groups, guint count)
{
    g_autoptr(GHashTable) first = g_hash_table_new(NULL, NULL);
    GHashTable *namesakes = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < count; i++) {
        const struct function *function = groups[i]->key.function;
        const void *other = function ? g_hash_table_lookup(first, function->region) : NULL;

        if (other && other != function)
            g_hash_table_add(namesakes, (char *)function->region);
        else if (function)
            g_hash_table_insert(first, (char *)function->region, (void *)function);
    }
    return namesakes;
}

char *lasting_key_label(const struct group_key *key, enum key which)
{
    if (!key->special && which == KEY_PROCESS)
        return g_strdup(key->process->comm);
    if (!key->special && which == KEY_THREAD)
        return g_strdup(thread_name(key));
    if (!key->special && which == KEY_CONTAINER)
        return g_strdup(key->container);
    return key_label(key, which, NULL);
}

/* The bracket that closes the one at `open`, or NULL. Operators and arrows have such signs too. */
static const char *closing_bracket(const char *open)
{
    int depth = 0;

    for (const char *at = open; *at; at++) {
        depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        if (depth == 0)
            return at;
    }
    return NULL;
}

char *fit_label(const struct view *view, enum key which, char *label)
{
    char *to = label;
    const char *close = label;

    /* A type's parameters are what tells it from others. */
    if (view->whole_names || (which != KEY_REGION && which != KEY_LINE))
        return label;
    for (const char *at = label; *at; at++) {
        bool follows_name = to > label && (g_ascii_isalnum(to[-1]) || to[-1] == '_') &&
                            !(to - label >= 8 && memcmp(to - 8, "operator", 8) == 0);

        *to++ = *at;
        if (*at == '<' && at[1] != '/' && follows_name && close && (close = closing_bracket(at)))
            at = close - 1;
    }
    *to = '\0';
    return label;
}

const char *frame_label(const struct function *function)
{
    return function->qualified ? function->region : function->name;
}

const char *root_label(const struct sample *sample)
{
    return sample->process && *sample->process->comm ? sample->process->comm : "[all]";
}

const char *estimate_label(const struct quality *quality)
{
    return quality->method ? quality_method_name(quality) : quality->estimated ? "partly" : NULL;
}

char *amount_label(enum counter counter, int64_t value, bool estimated)
{
    g_autofree char *amount = (counter_is(counter, IN_BYTES) ? format_bytes : format_count)(value);

    return g_strconcat(estimated ? "~" : "", amount, NULL);
}

char *counter_label(const struct counters *counters, enum counter counter, bool estimated)
{
    return counters->measured & HAS(counter)
               ? amount_label(counter, counters->value[counter], estimated)
               : g_strdup("-");
}
