/* Draws a board with curses. */
#pragma once

#include "report/live/board.h"

enum page {
    PAGE_ROWS,
    PAGE_DETAILS,
    PAGE_HELP,
};

struct screen {
    struct board board;
    enum page page;
    bool paused;
    bool typing; /* a filter */
    bool must_save;
    char *saved;   /* what became of that, until the next key */
    int first;     /* the row or line at the top */
    int height;    /* how many of them there was room for */
    int body_line; /* the first below the notes */
    int columns;   /* of the terminal, when that was worked out */

    /* As of the board's last checkpoint. */
    char *subject;
    char *resident; /* or NULL */
    char *trust;
    bool is_doubtful;
    GString *details;
};

void screen_init(struct screen *screen, struct view *view, Checkpoints *checkpoints);
void screen_release(struct screen *screen);
void screen_update(struct screen *screen, const struct profile *profile);
void screen_draw(struct screen *screen);
/* Or else text: help, or details, which are all there is where no counter is measured. */
bool screen_shows_rows(const struct screen *screen);
