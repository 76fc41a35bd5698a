#include "why/row_types.h"

#include "profile/survey.h"

/* Its elements say more than a container does. */
static bool is_container(const char *type)
{
    static const char containers[] = "^(?:dict|list|tuple|set|frozenset|cell|collections\\..*|"
                                     "(?:std|__gnu_cxx|alloc|core|hashbrown)::.*|\\[.*)$";

    return g_regex_match_simple(containers, type, G_REGEX_RAW, 0);
}

/* A chain of references names a step by its type where the step is an element of a container. */
static const char *outermost_element(const struct sample *sample, GHashTable *types)
{
    for (guint i = sample->stack->depth; i-- > 0;) {
        const char *name = sample->stack->frames[i]->function->name;

        if (g_hash_table_contains(types, name) && !is_container(name))
            return name;
    }
    return sample->type;
}

static const char *type_among(const GPtrArray *samples)
{
    g_autoptr(GHashTable) bytes = g_hash_table_new(NULL, NULL);
    const struct sample *heaviest = NULL;
    size_t most = 0;

    FOR_EACH_POINTER (const struct sample, sample, samples) {
        size_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(bytes, sample->type)) +
                     sample->counters.value[RESIDENT_BYTES];

        g_hash_table_insert(bytes, (char *)sample->type, GSIZE_TO_POINTER(sum));
    }
    FOR_EACH_POINTER (const struct sample, sample, samples) {
        size_t of_type = GPOINTER_TO_SIZE(g_hash_table_lookup(bytes, sample->type));

        if (!heaviest || of_type > most ||
            (of_type == most &&
             sample->counters.value[RESIDENT_BYTES] > heaviest->counters.value[RESIDENT_BYTES])) {
            heaviest = sample;
            most = of_type;
        }
    }
    const char *type = heaviest ? outermost_element(heaviest, bytes) : NULL;

    return type && *type != '[' ? type : NULL;
}

void row_types_choose(struct profile *profile)
{
    g_autoptr(GHashTable) by_holder =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

    FOR_EACH_POINTER (const struct survey_row, row, profile->survey->rows)
        g_hash_table_insert(by_holder, (char *)row->holder, g_ptr_array_new());
    FOR_EACH_POINTER (struct sample, sample, profile->data.samples) {
        GPtrArray *samples = g_hash_table_lookup(by_holder, sample->holder);

        if (samples)
            g_ptr_array_add(samples, sample);
    }
    FOR_EACH_POINTER (struct survey_row, row, profile->survey->rows)
        row->type =
            profile_string(profile, type_among(g_hash_table_lookup(by_holder, row->holder)));
}
