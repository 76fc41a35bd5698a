/* What the live view shows, apart from any terminal. */
#pragma once

#include "profile/checkpoint.h"
#include "profile/group.h"

/* A column of figures. */
struct figure {
    enum counter counter;
    bool is_rate;
};

struct board_row {
    struct group group;
    struct counters before; /* at the checkpoint before the last */
    GStrv labels;           /* one for each key; just one in a list of callers */
};

/* A row that was opened. Its key is only compared: its process may be gone. */
struct step {
    struct group_key key;
    char *label;
};

struct board {
    const struct profile *profile;
    Checkpoints *checkpoints;
    struct view *view;
    struct checkpoint *now, *before;
    bool by_rate; /* sorted by the rate of the view's metric, and not by its sum */
    GString *filter;
    GArray *path; /* struct step: a row, one of its callers, one of that one's, ... */

    GPtrArray *rows;
    guint selected;
};

void board_init(struct board *board, struct view *view, Checkpoints *checkpoints);
void board_release(struct board *board);
/* Takes a new checkpoint, and arranges the rows. */
void board_update(struct board *board, const struct profile *profile);
/* After a change of the view or the filter. */
void board_arrange(struct board *board);

/* struct figure: those that were measured, the most telling first. */
GArray *board_figures(const struct board *board);
bool board_is_sorted_by(const struct board *board, struct figure figure);
int64_t board_value(const struct board *board, const struct counters *now,
                    const struct counters *before, struct figure figure);

/* `direction` is 1 or -1. */
void board_sort_by_next(struct board *board, int direction);
void board_group_by_next(struct board *board, int direction);
void board_select(struct board *board, gint64 row);
/* Shows the callers of the selected row, and goes back. */
void board_open(struct board *board);
void board_close(struct board *board);
