#include "report/live/board.h"

#include "profile/bursts.h"
#include "report/labels.h"

static const struct {
    enum key keys[2];
    int count;
} groupings[] = {
    {{KEY_REGION}, 1},    {{KEY_LINE}, 1},    {{KEY_TYPE}, 1},
    {{KEY_MODULE}, 1},    {{KEY_PROCESS}, 1}, {{KEY_PROCESS, KEY_REGION}, 2},
    {{KEY_CONTAINER}, 1}, {{KEY_THREAD}, 1},  {{KEY_SIZE}, 1},
};

struct tally {
    struct board *board;
    GHashTable *by_key;
    const struct sample *last_opened;
};

static void release_step(void *step)
{
    g_free(((struct step *)step)->label);
}

static void free_row(void *row)
{
    g_strfreev(((struct board_row *)row)->labels);
    g_free(row);
}

void board_init(struct board *board, struct view *view, Checkpoints *checkpoints)
{
    *board = (struct board){.view = view,
                            .checkpoints = checkpoints,
                            .by_rate = !counter_is(view->metric, IS_LEVEL),
                            .filter = g_string_new(NULL),
                            .path = ARRAY_OF(struct step),
                            .rows = g_ptr_array_new_with_free_func(free_row)};
    g_array_set_clear_func(board->path, release_step);
}

void board_release(struct board *board)
{
    checkpoint_free(board->now);
    checkpoint_free(board->before);
    g_string_free(board->filter, TRUE);
    g_array_unref(board->path);
    g_ptr_array_unref(board->rows);
}

/* The key of the frame beyond the opened path. False if the sample did not come along it. */
static bool caller_key(const GArray *path, const struct stack *stack, guint frame,
                       struct group_key *key)
{
    const struct step *steps = (const struct step *)path->data;

    /* Of a row that is no function, such as a type, the first caller is the region. */
    frame += steps[0].key.function != NULL;
    for (guint i = 1; i < path->len; i++, frame++)
        if (frame >= stack->depth ||
            row_function(stack->frames[frame]->function) != steps[i].key.function)
            return false;
    if (frame < stack->depth)
        *key = (struct group_key){.function = row_function(stack->frames[frame]->function)};
    else
        *key = (struct group_key){.special = stack->truncated ? "[truncated]" : "[no caller]"};
    return true;
}

static void charge(void *data, const struct group_key *charged, const struct sample *sample,
                   guint frame)
{
    struct tally *tally = data;
    struct board *board = tally->board;
    struct counters now = checkpoint_counters(board->now, sample);
    struct counters before = checkpoint_counters(board->before, sample);
    struct group_key key = *charged;

    if (counters_are_zero(&now))
        return;
    if (board->path->len) {
        if (sample == tally->last_opened || !group_key_equal(&key, board->path->data))
            return;
        tally->last_opened = sample;
        if (!caller_key(board->path, sample->stack, frame, &key))
            return;
    }
    struct board_row *row = g_hash_table_lookup(tally->by_key, &key);

    if (!row) {
        row = g_new0(struct board_row, 1);
        row->group.key = key;
        g_hash_table_add(tally->by_key, row);
    }
    if (row->group.last_added != sample) {
        counters_add(&row->group.counters, &now);
        counters_add(&row->before, &before);
    }
    row->group.last_added = sample;
}

static GStrv labels_of(const struct board *board, const struct group_key *key,
                       GHashTable *namesakes)
{
    int count = board->path->len ? 1 : board->view->key_count;
    GStrv labels = g_new0(char *, count + 1);

    for (int k = 0; k < count; k++) {
        enum key which = board->path->len ? KEY_REGION : board->view->keys[k];

        labels[k] = fit_label(board->view, which, key_label(key, which, namesakes));
    }
    return labels;
}

/* The filter chooses among rows, and leaves their callers alone. */
static bool passes_filter(const struct board *board, GStrv labels)
{
    if (board->filter->len == 0 || board->path->len)
        return true;
    for (; *labels; labels++)
        if (strcasestr(*labels, board->filter->str))
            return true;
    return false;
}

int64_t board_value(const struct board *board, const struct counters *now,
                    const struct counters *before, struct figure figure)
{
    int64_t value = now->value[figure.counter];
    int64_t elapsed_ns = board->now->time_ns - (board->before ? board->before->time_ns : 0);

    if (!figure.is_rate)
        return value;
    value = MAX(value - before->value[figure.counter], 0);
    return (int64_t)MIN((double)value * 1e9 / (double)MAX(elapsed_ns, 1) + 0.5, 0x1p62);
}

static int compare_rows(const void *a, const void *b, void *data)
{
    const struct board *board = data;
    const struct board_row *x = *(struct board_row *const *)a, *y = *(struct board_row *const *)b;
    const struct figure order[] = {
        {board->view->metric, board->by_rate}, {board->view->metric, false}, {BYTES, false}};

    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        int64_t first = board_value(board, &x->group.counters, &x->before, order[i]);
        int64_t second = board_value(board, &y->group.counters, &y->before, order[i]);

        if (first != second)
            return first < second ? 1 : -1;
    }
    for (int k = 0; x->labels[k]; k++)
        if (!g_str_equal(x->labels[k], y->labels[k]))
            return strcmp(x->labels[k], y->labels[k]);
    return 0;
}

static void select_key(struct board *board, const struct group_key *key)
{
    if (!g_ptr_array_find_with_equal_func(board->rows, key, group_key_equal, &board->selected))
        board->selected = 0;
}

void board_arrange(struct board *board)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(group_key_hash, group_key_equal);
    guint count;

    g_ptr_array_set_size(board->rows, 0);
    board->selected = 0;
    selection_visit(ALL_OF(board->profile), board->view, charge,
                    &(struct tally){board, by_key, NULL});

    g_autofree void **rows = g_hash_table_get_keys_as_array(by_key, &count);
    g_autoptr(GHashTable) namesakes = find_namesakes((struct group *const *)rows, count);

    for (guint i = 0; i < count; i++) {
        struct board_row *row = rows[i];

        row->labels = labels_of(board, &row->group.key, namesakes);
        if (passes_filter(board, row->labels))
            g_ptr_array_add(board->rows, row);
        else
            free_row(row);
    }
    g_ptr_array_sort_with_data(board->rows, compare_rows, board);
}

void board_update(struct board *board, const struct profile *profile)
{
    /* Once it has been moved, the selection stays with its row. */
    bool follows = board->selected > 0;
    struct group_key key = {0};

    if (follows)
        key = ((struct board_row *)board->rows->pdata[board->selected])->group.key;
    board->profile = profile;
    view_fit_to_bursts(board->view, profile);
    checkpoint_free(board->before);
    board->before = board->now;
    board->now = checkpoint_take(profile, board->checkpoints);
    board_arrange(board);
    if (follows)
        select_key(board, &key);
}

bool board_is_sorted_by(const struct board *board, struct figure figure)
{
    return figure.counter == board->view->metric && figure.is_rate == board->by_rate;
}

GArray *board_figures(const struct board *board)
{
    const struct counters *totals = &board->now->totals;
    GArray *measured = ARRAY_OF(struct figure);

    for (int column = 1; column <= 2 * COUNTER_COUNT; column++) {
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
            struct figure figure = {counter, counter_table[counter].rate_column == column};

            if (totals->measured & HAS(counter) &&
                (figure.is_rate || counter_table[counter].sum_column == column))
                g_array_append_val(measured, figure);
        }
    }
    return measured;
}

void board_sort_by_next(struct board *board, int direction)
{
    g_autoptr(GArray) measured = board_figures(board);
    int count = (int)measured->len, at = 0;

    if (count == 0)
        return;
    while (at < count && !board_is_sorted_by(board, g_array_index(measured, struct figure, at)))
        at++;
    at = at == count ? 0 : (at + count + direction) % count;
    view_set_metric(board->view, g_array_index(measured, struct figure, at).counter);
    board->by_rate = g_array_index(measured, struct figure, at).is_rate;
    board_arrange(board);
}

static bool is_recorded(const struct profile *profile, enum key key)
{
    return key == KEY_THREAD ? profile->run.has_threads : key != KEY_SIZE || profile->run.has_sizes;
}

void board_group_by_next(struct board *board, int direction)
{
    struct view *view = board->view;
    int count = G_N_ELEMENTS(groupings), at = direction > 0 ? -1 : 0;

    for (int i = 0; i < count; i++)
        if (groupings[i].count == view->key_count &&
            memcmp(groupings[i].keys, view->keys, view->key_count * sizeof(enum key)) == 0)
            at = i;
    do
        at = (at + count + direction) % count;
    while (!is_recorded(board->profile, groupings[at].keys[0]));
    view->key_count = groupings[at].count;
    memcpy(view->keys, groupings[at].keys, sizeof(groupings[at].keys));
    g_array_set_size(board->path, 0);
    board_arrange(board);
}

void board_select(struct board *board, gint64 row)
{
    board->selected = (guint)MAX(MIN(row, (gint64)board->rows->len - 1), 0);
}

void board_open(struct board *board)
{
    const struct board_row *row = board->rows->len ? board->rows->pdata[board->selected] : NULL;

    if (!row || row->group.key.special)
        return;
    g_array_append_vals(board->path, &(struct step){row->group.key, g_strjoinv(" ", row->labels)},
                        1);
    board_arrange(board);
}

void board_close(struct board *board)
{
    guint depth = board->path->len;

    if (depth == 0)
        return;
    struct group_key key = g_array_index(board->path, struct step, depth - 1).key;

    g_array_set_size(board->path, depth - 1);
    board_arrange(board);
    select_key(board, &key);
}
