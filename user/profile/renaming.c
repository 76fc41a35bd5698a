#include "profile/renaming.h"

#include "error.h"

#define MAX_CANDIDATES 100
#define COMM_CHARACTERS 15

/* Module -> the set of its functions' names. */
static GHashTable *list_modules(const struct profile *profile)
{
    GHashTable *modules =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_hash_table_unref);

    FOR_EACH_VALUE (const struct function, function, profile->names.functions) {
        if (!function->module || function->interpreted)
            continue;
        GHashTable *names = g_hash_table_lookup(modules, function->module);

        if (!names)
            g_hash_table_insert(modules, (char *)function->module,
                                names = g_hash_table_new(g_str_hash, g_str_equal));
        if (!function->unnamed)
            g_hash_table_add(names, (char *)function->name);
    }
    return modules;
}

static GList *only_in(GHashTable *modules, GHashTable *others)
{
    g_autoptr(GList) all = g_hash_table_get_keys(modules);
    GList *only = NULL;
    int count = 0;

    all = g_list_sort(g_steal_pointer(&all), (GCompareFunc)strcmp);
    for (GList *node = all; node && count < MAX_CANDIDATES; node = node->next) {
        if (!g_hash_table_contains(others, node->data)) {
            only = g_list_append(only, node->data);
            count++;
        }
    }
    return only;
}

static bool differ_only_in_version(const char *a, const char *b)
{
    static const char version[] = "0123456789.-_";

    for (;; a++, b++) {
        a += strspn(a, version);
        b += strspn(b, version);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* The share of the fewer names that both have. */
static double likeness(GHashTable *a, GHashTable *b)
{
    guint common = 0, fewer = MIN(g_hash_table_size(a), g_hash_table_size(b));

    FOR_EACH_VALUE (const char, name, a)
        common += g_hash_table_contains(b, name);
    return fewer ? (double)common / fewer : 0;
}

static void rename_module(struct profile *profile, const char *from, const char *to)
{
    g_autofree char *old_comm = g_strndup(from, COMM_CHARACTERS);
    g_autofree char *new_comm =
        g_utf8_substring(to, 0, MIN(g_utf8_strlen(to, -1), COMM_CHARACTERS));

    FOR_EACH_VALUE (struct function, function, profile->names.functions) {
        if (function->module != from)
            continue;
        g_autofree char *region = g_strconcat(to, ":", function->name, NULL);

        function->module = profile_string(profile, to);
        function->region = profile_string(profile, region);
    }
    FOR_EACH_POINTER (struct profile_process, process, profile->data.processes)
        if (g_str_equal(process->comm, old_comm))
            process->comm = profile_string(profile, new_comm);
    say("%s is taken for an older %s", from, to);
}

void rename_like(struct profile *old, const struct profile *new)
{
    g_autoptr(GHashTable) before = list_modules(old), after = list_modules(new);
    g_autoptr(GList) gone = only_in(before, after), come = only_in(after, before);

    for (GList *from = gone; from; from = from->next) {
        double most = 0.5;
        GList *best = NULL;

        for (GList *to = come; to; to = to->next) {
            double score = differ_only_in_version(from->data, to->data) +
                           likeness(g_hash_table_lookup(before, from->data),
                                    g_hash_table_lookup(after, to->data));

            if (score > most) {
                most = score;
                best = to;
            }
        }
        if (best)
            rename_module(old, from->data, best->data);
        come = g_list_delete_link(g_steal_pointer(&come), best);
    }
}
