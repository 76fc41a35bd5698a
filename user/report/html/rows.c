#include "report/html/rows.h"

#include "report/html/tables.h"
#include "report/labels.h"

struct listing {
    struct page_rows *rows;
    struct page_data *data;
    const struct view *view;
    struct list list;
    GHashTable *positions; /* key -> position + 1 */
    GHashTable *parts;     /* a site or a scope, as a key -> its number + 1 */
    const struct sample *last_visited;
    struct figures rest;
};

static int number_of_part(struct listing *listing, const struct group_key *part)
{
    int number = GPOINTER_TO_INT(g_hash_table_lookup(listing->parts, part));

    if (!number) {
        number = (int)g_hash_table_size(listing->parts) + 1;
        g_hash_table_insert(listing->parts, g_memdup2(part, sizeof(*part)),
                            GINT_TO_POINTER(number));
    }
    return number - 1;
}

static int site_of(struct listing *listing, const struct group_key *key)
{
    struct group_key site = {
        .function = key->function, .file = key->file, .line = key->line, .module = key->module};

    return number_of_part(listing, &site);
}

static int scope_of(struct listing *listing, struct group_key key)
{
    key.function = NULL;
    key.file = key.module = NULL;
    key.line = 0;
    return number_of_part(listing, &key);
}

static int add_row(struct listing *listing, const struct group_key *key,
                   const struct figures *figures, GHashTable *namesakes)
{
    const struct counters *counters = &figures->counters;
    json_t *labels = json_array(), *values = json_array();

    for (int k = 0; k < listing->view->key_count; k++) {
        g_autofree char *label = key_label(key, listing->view->keys[k], namesakes);

        json_array_append_new(labels, json_integer(text_position(listing->data, label)));
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (listing->data->measured & HAS(counter))
            json_array_append_new(values, counters->measured & HAS(counter)
                                              ? json_integer(counters->value[counter])
                                              : json_null());
    /* By type, all tables are in one row: a 0 would say that lists have none. */
    if (listing->data->has_tables)
        json_array_append_new(values, view_has(listing->view, KEY_TYPE) && !figures->tables
                                          ? json_null()
                                          : json_integer(figures->tables));
    return list_add(
        listing->data, &listing->list,
        json_pack("[iioo]", scope_of(listing, *key), site_of(listing, key), labels, values));
}

static void note_charge(void *data, const struct group_key *key, const struct sample *sample,
                        guint frame)
{
    struct listing *listing = data;
    const struct frame *caller = sample->stack->frames[frame];

    /* A sample's first visit is to its region. */
    if (listing->last_visited != sample) {
        int row = GPOINTER_TO_INT(g_hash_table_lookup(listing->positions, key)) - 1;

        if (row == NO_POSITION) {
            struct figures figures = sample_figures(sample);

            row = listing->list.count;
            counters_add(&listing->rest.counters, &figures.counters);
            listing->rest.tables += figures.tables;
        }
        g_hash_table_insert(listing->rows->charges, (void *)sample, NEW(struct charge, row, frame));
    } else if (!g_hash_table_contains(listing->rows->caller_sites, caller)) {
        g_hash_table_insert(listing->rows->caller_sites, (void *)caller,
                            GINT_TO_POINTER(site_of(listing, key) + 1));
    }
    listing->last_visited = sample;
}

static int compare_shares(const void *a, const void *b, void *data)
{
    double x = largest_share(data, &(*(struct group *const *)a)->counters);
    double y = largest_share(data, &(*(struct group *const *)b)->counters);

    return (x < y) - (x > y);
}

void write_rows(FILE *out, struct page_rows *rows, struct page_data *data,
                const struct selection *shown, const struct view *view, size_t max_size)
{
    g_autoptr(GPtrArray) groups = selection_group(shown, view);
    g_autoptr(GHashTable) namesakes =
        find_namesakes((struct group *const *)groups->pdata, groups->len);
    g_autoptr(GHashTable) positions = g_hash_table_new(group_key_hash, group_key_equal);
    g_autoptr(GHashTable) parts =
        g_hash_table_new_full(group_key_hash, group_key_equal, g_free, NULL);
    g_autoptr(GPtrArray) table_groups = group_tables(shown, view);
    g_autoptr(GHashTable) tables = g_hash_table_new(group_key_hash, group_key_equal);
    struct listing listing = {rows, data, view, .positions = positions, .parts = parts};

    *rows = (struct page_rows){.charges = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                               .caller_sites = g_hash_table_new(NULL, NULL)};
    FOR_EACH_POINTER (struct group, group, table_groups)
        g_hash_table_insert(tables, &group->key, &group->counters);
    g_ptr_array_sort_with_data(groups, compare_shares, data);
    FOR_EACH_POINTER (struct group, group, groups) {
        if (data->size >= max_size)
            break;
        struct figures figures =
            figures_of(&group->counters, g_hash_table_lookup(tables, &group->key));
        int position = add_row(&listing, &group->key, &figures, namesakes);

        g_hash_table_insert(positions, &group->key, GINT_TO_POINTER(position + 1));
    }
    selection_visit(shown, view, note_charge, &listing);
    rows->omitted = groups->len - (guint)listing.list.count;
    listing.rest.counters.value[PEAK_BYTES] =
        MIN(listing.rest.counters.value[PEAK_BYTES], shown->profile->data.peak_bytes);
    if (listing.rest.counters.measured)
        add_row(&listing, &(struct group_key){.special = OMITTED}, &listing.rest, NULL);
    list_write(out, "rows", &listing.list);
}

void page_rows_release(struct page_rows *rows)
{
    g_hash_table_unref(rows->charges);
    g_hash_table_unref(rows->caller_sites);
}

struct charge charge_of(const struct page_rows *rows, const struct sample *sample)
{
    const struct charge *charge = g_hash_table_lookup(rows->charges, sample);

    return charge ? *charge : (struct charge){NO_POSITION, sample_region(sample)};
}

int caller_site(const struct page_rows *rows, const struct frame *frame)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(rows->caller_sites, frame)) - 1;
}
