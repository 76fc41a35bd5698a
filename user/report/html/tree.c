#include "report/html/tree.h"

#include <inttypes.h>

#include "profile/group.h"
#include "profile/hash.h"
#include "report/labels.h"
#include "report/numbering.h"

/* Beyond this, a browser takes too long. */
#define MAX_NODES 400000

struct node {
    uint32_t parent;
    uint32_t label;
    uint32_t position;
    struct counters *own; /* NULL unless a stack ends here */
};

struct tree {
    GPtrArray *nodes;
    GHashTable *children;
    GHashTable *headings; /* name -> a function that stands for no code */
    struct numbering labels;
};

void write_embedded(FILE *out, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    for (const char *at = text; at && *at; at++) {
        if (*at == '<' || *at == '>' || *at == '&')
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at, out);
    }
    free(text);
    json_decref(value);
}

static guint hash_node(const void *node)
{
    return hash_words(node, offsetof(struct node, position));
}

static gboolean same_node(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct node, position)) == 0;
}

static void free_node(void *node)
{
    g_free(((struct node *)node)->own);
    g_free(node);
}

static struct node *find_child(struct tree *tree, const struct node *parent,
                               const struct function *function)
{
    return g_hash_table_lookup(
        tree->children,
        &(struct node){.parent = parent->position, .label = number_of(&tree->labels, function)});
}

static struct node *descend(struct tree *tree, const struct node *parent,
                            const struct function *function)
{
    struct node wanted = {parent ? parent->position : 0, number_of(&tree->labels, function),
                          tree->nodes->len, NULL};
    struct node *node = g_hash_table_lookup(tree->children, &wanted);

    if (!node) {
        node = g_memdup2(&wanted, sizeof(wanted));
        g_ptr_array_add(tree->nodes, node);
        if (parent)
            g_hash_table_add(tree->children, node);
    }
    return node;
}

static const struct function *heading(struct tree *tree, const char *name)
{
    struct function *function = g_hash_table_lookup(tree->headings, name);

    if (!function) {
        function = NEW(struct function, .name = name);
        g_hash_table_insert(tree->headings, (char *)name, function);
    }
    return function;
}

static void add_sample(struct tree *tree, const struct sample *sample)
{
    const struct stack *stack = sample->stack;
    struct node *node = descend(tree, tree->nodes->pdata[0], heading(tree, root_label(sample)));

    if (stack->truncated)
        node = descend(tree, node, heading(tree, "[truncated]"));
    for (guint i = stack->depth; i-- > 0;) {
        const struct function *function = stack->frames[i]->function;
        guint region;

        if (tree->nodes->len >= MAX_NODES && !find_child(tree, node, function) &&
            i > (region = sample_region(sample))) {
            node = descend(tree, node, heading(tree, "[omitted]"));
            node = descend(tree, node, stack->frames[region]->function);
            break;
        }
        node = descend(tree, node, function);
    }
    if (!node->own)
        node->own = g_new0(struct counters, 1);
    counters_add(node->own, &sample->counters);
}

static double largest_share(const struct sample *sample, const struct counters *totals)
{
    double largest = 0;

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (totals->value[counter] > 0)
            largest = MAX(largest,
                          (double)sample->counters.value[counter] / (double)totals->value[counter]);
    return largest;
}

static int compare_shares(const void *a, const void *b, void *totals)
{
    double x = largest_share(*(struct sample *const *)a, totals);
    double y = largest_share(*(struct sample *const *)b, totals);

    return (x < y) - (x > y);
}

static void write_labels(FILE *out, const GPtrArray *functions)
{
    for (guint i = 0; i < functions->len; i++) {
        const struct function *function = functions->pdata[i];
        g_autofree char *place =
            function->file ? g_strdup_printf("%s:%d", function->file, function->line) : NULL;

        fputc(i ? ',' : '[', out);
        write_embedded(out, json_pack("[ss?s?]", frame_label(function), function->region, place));
    }
    fputc(']', out);
}

static void write_nodes(FILE *out, const GPtrArray *array, unsigned weights)
{
    struct node *const *nodes = (struct node *const *)array->pdata;
    const char *separator = "";

    fputs(",\n\"parents\":", out);
    for (guint i = 0; i < array->len; i++)
        fprintf(out, "%c%u", i ? ',' : '[', nodes[i]->parent);
    fputs("],\n\"names\":", out);
    for (guint i = 0; i < array->len; i++)
        fprintf(out, "%c%u", i ? ',' : '[', nodes[i]->label);
    fputs("],\n\"own\":{", out);
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        if (!(weights & HAS(counter)))
            continue;
        fprintf(out, "%s\"%s\":", separator, counter_name(counter));
        for (guint i = 0; i < array->len; i++)
            fprintf(out, "%c%" PRId64, i ? ',' : '[',
                    nodes[i]->own ? nodes[i]->own->value[counter] : 0);
        fputc(']', out);
        separator = ",\n";
    }
    fputc('}', out);
}

void write_tree(FILE *out, const struct profile *profile, unsigned weights)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func(free_node);
    g_autoptr(GHashTable) children = g_hash_table_new(hash_node, same_node);
    g_autoptr(GHashTable) headings = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    struct counters totals = profile_totals(profile);
    struct tree tree = {.nodes = nodes, .children = children, .headings = headings};

    numbering_init(&tree.labels);
    descend(&tree, NULL, heading(&tree, "all"));
    g_ptr_array_extend(samples, profile->samples, NULL, NULL);
    g_ptr_array_sort_with_data(samples, compare_shares, &totals);
    FOR_EACH_POINTER (struct sample, sample, samples)
        if (!counters_are_zero(&sample->counters))
            add_sample(&tree, sample);
    fputs("{\"labels\":", out);
    write_labels(out, tree.labels.items);
    write_nodes(out, nodes, weights);
    fputc('}', out);
    numbering_release(&tree.labels);
}
