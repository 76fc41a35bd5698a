/* Aligned text for people. */
#pragma once

#include <stdio.h>

#include "profile/amounts.h"

#define COLUMN_GAP 2

struct terminal {
    FILE *out;
    int width; /* 0 if it is no terminal */
    bool colour;
};

struct terminal terminal_of(FILE *out);

enum style {
    STYLE_HEADING,
    STYLE_WARNING,
    STYLE_FAINT,
};

/* On a terminal, a long line is broken between words. */
void write_styled_line(const struct terminal *terminal, enum style style, const char *text);

struct column {
    bool is_text;  /* left-aligned, and shortened if the terminal is narrow */
    bool optional; /* left out, the last one first, if the terminal is narrow */
    int width;
    GPtrArray *cells; /* the heading, then a string for each row */
};

/* An array of struct column, all of one length. */
GPtrArray *grid_new(void);
struct column *grid_add_column(GPtrArray *grid, const char *heading, bool is_text);
/* Takes over `text`. */
void column_add(struct column *column, char *text);
void grid_write(GPtrArray *grid, const struct terminal *terminal);

/* Leaves out columns until text has `text_room`, then narrows text, as far as that goes. */
void grid_fit(GPtrArray *grid, int width, int text_room);
/* Row 0 is the heading. */
char *grid_line(const GPtrArray *grid, guint row);

int text_width(const char *text);
/* The end of as much of `text` as fits in `width` columns. */
const char *text_prefix(const char *text, int width);
/* At most `width` columns of `text`, with an ellipsis for its middle. */
char *shorten(const char *text, int width);
