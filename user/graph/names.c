#include "graph/graph.h"

void graph_add_names(struct graph *graph)
{
    const struct kind kinds[] = {[KIND_NATIVE] = {0},
                                 [KIND_BUFFER] = {.name = "[buffer]"},
                                 [KIND_SPARE] = {.name = "[free list]"},
                                 [KIND_UNKNOWN] = {.name = "[unknown]"}};
    const struct label labels[] = {
        [LABEL_CONTENT] = {.text = "", STYLE_REMARK}, [LABEL_PEER] = {0}};

    graph->kinds = g_array_append_vals(ARRAY_OF(struct kind), kinds, G_N_ELEMENTS(kinds));
    graph->labels = g_array_append_vals(ARRAY_OF(struct label), labels, G_N_ELEMENTS(labels));
    graph->kind_numbers = g_hash_table_new(NULL, NULL);
    graph->label_numbers = g_hash_table_new(NULL, NULL);
    graph->attributes = g_hash_table_new(g_str_hash, g_str_equal);
    graph->strings = g_string_chunk_new(65536);
}

void graph_free_names(struct graph *graph)
{
    g_array_unref(graph->kinds);
    g_array_unref(graph->labels);
    g_hash_table_unref(graph->kind_numbers);
    g_hash_table_unref(graph->label_numbers);
    g_hash_table_unref(graph->attributes);
    g_string_chunk_free(graph->strings);
}

/* Types of one name, such as a class and the C type that replaces it, may differ in opacity. */
uint16_t graph_kind(struct graph *graph, struct kind kind)
{
    kind.name = g_string_chunk_insert_const(graph->strings, kind.name);

    void *key = GSIZE_TO_POINTER(GPOINTER_TO_SIZE(kind.name) << 2 | kind.opacity);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(graph->kind_numbers, key));

    if (number || graph->kinds->len > UINT16_MAX)
        return number ? number : KIND_UNKNOWN;
    g_hash_table_insert(graph->kind_numbers, key, GUINT_TO_POINTER(graph->kinds->len));
    return g_array_append_val(graph->kinds, kind)->len - 1;
}

uint32_t graph_label(struct graph *graph, const char *text, enum label_style style, bool is_own)
{
    const char *kept = g_string_chunk_insert_const(graph->strings, text);
    void *key = GSIZE_TO_POINTER(GPOINTER_TO_SIZE(kept) << 4 | style);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(graph->label_numbers, key));

    if (number)
        return number;
    g_hash_table_insert(graph->label_numbers, key, GUINT_TO_POINTER(graph->labels->len));
    if (style == STYLE_ATTRIBUTE)
        g_hash_table_insert(graph->attributes, (char *)kept, GUINT_TO_POINTER(graph->labels->len));
    g_array_append_vals(graph->labels,
                        &(struct label){kept, style, is_own, style == STYLE_ATTRIBUTE}, 1);
    return graph->labels->len - 1;
}

void graph_confirm_label(struct graph *graph, uint32_t label)
{
    g_array_index(graph->labels, struct label, label).may_be_data = false;
}

void graph_confirm_name(struct graph *graph, const char *name)
{
    graph_confirm_label(graph, GPOINTER_TO_UINT(g_hash_table_lookup(graph->attributes, name)));
}
