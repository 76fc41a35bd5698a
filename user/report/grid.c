#include "report/grid.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define MIN_TEXT_WIDTH 8
#define GOOD_TEXT_WIDTH 28
#define INDENT 2

struct terminal terminal_of(FILE *out)
{
    struct terminal terminal = {out, 0, false};
    const char *no_colour = getenv("NO_COLOR");
    struct winsize size;

    if (isatty(fileno(out))) {
        terminal.width =
            ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
        terminal.colour = !(no_colour && *no_colour) && g_strcmp0(getenv("TERM"), "dumb") != 0;
    }
    return terminal;
}

static int character_width(const char *at)
{
    gunichar c = g_utf8_get_char(at);

    return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

int text_width(const char *text)
{
    int width = 0;

    for (; *text; text = g_utf8_next_char(text))
        width += character_width(text);
    return width;
}

const char *text_prefix(const char *text, int width)
{
    while (*text && (width -= character_width(text)) >= 0)
        text = g_utf8_next_char(text);
    return text;
}

static void write_in_style(const struct terminal *terminal, enum style style, const char *text)
{
    static const int codes[] = {[STYLE_HEADING] = 1, [STYLE_WARNING] = 33, [STYLE_FAINT] = 2};

    if (terminal->colour)
        fprintf(terminal->out, "\033[%dm%s\033[0m\n", codes[style], text);
    else
        fprintf(terminal->out, "%s\n", text);
}

/* The space to break at, after a comma if there is one; or the end of the text. */
static const char *line_end(const char *text, int width)
{
    const char *space = NULL, *clause = NULL, *at = text;

    for (int room = width; *at && (room >= 0 || !space); at = g_utf8_next_char(at)) {
        if (*at == ' ' && at > text)
            space = at;
        if (at == space && strchr(",;:", at[-1]) && room < width / 3)
            clause = at;
        room -= character_width(at);
        if (room >= 0 && !*g_utf8_next_char(at))
            space = clause = NULL;
    }
    return clause ? clause : space ? space : at;
}

void write_styled_line(const struct terminal *terminal, enum style style, const char *text)
{
    for (int indent = 0; *text; indent = INDENT) {
        const char *end =
            terminal->width ? line_end(text, terminal->width - indent) : strchr(text, 0);
        g_autofree char *line = g_strdup_printf("%*s%.*s", indent, "", (int)(end - text), text);

        write_in_style(terminal, style, line);
        text = end + (*end == ' ');
    }
}

/* What follows the last scope, as "resize" does in "app:std::vector<>::resize". */
static const char *own_name(const char *text)
{
    const char *scope = g_strrstr(text, "::"), *colon = strchr(text, ':');

    return scope ? scope + 2 : colon ? colon + 1 : text;
}

char *shorten(const char *text, int width)
{
    if (text_width(text) <= width)
        return g_strdup(text);
    /* The end of a name says more than its start, and a function more than its module. */
    const char *function = strchrnul(text, ':'), *tail = text + strlen(text);
    int room = width - 2, spare = room - text_width(function);
    int own_spare = room - text_width(own_name(text));
    const char *head_end = text_prefix(text, *function && spare >= 0 ? spare
                                             : own_spare >= 0        ? MIN(own_spare, room / 3)
                                                                     : room / 3);
    g_autofree char *head = g_strndup(text, head_end - text);

    room -= text_width(head);
    while (character_width(g_utf8_prev_char(tail)) <= room) {
        tail = g_utf8_prev_char(tail);
        room -= character_width(tail);
    }
    return g_strconcat(head, "..", tail, NULL);
}

static void free_column(void *column)
{
    g_ptr_array_unref(((struct column *)column)->cells);
    g_free(column);
}

GPtrArray *grid_new(void)
{
    return g_ptr_array_new_with_free_func(free_column);
}

void column_add(struct column *column, char *text)
{
    int width = text_width(text);

    column->width = MAX(column->width, width);
    g_ptr_array_add(column->cells, text);
}

struct column *grid_add_column(GPtrArray *grid, const char *heading, bool is_text)
{
    struct column *column =
        NEW(struct column, .is_text = is_text, .cells = g_ptr_array_new_with_free_func(g_free));

    column_add(column, g_strdelimit(g_ascii_strup(heading, -1), "_", ' '));
    g_ptr_array_add(grid, column);
    return column;
}

/* With no text column wider than `text_limit`. */
static int grid_width(const GPtrArray *grid, int text_limit)
{
    int total = -COLUMN_GAP;

    FOR_EACH_POINTER (const struct column, column, grid)
        total += COLUMN_GAP + (column->is_text ? MIN(column->width, text_limit) : column->width);
    return total;
}

void grid_fit(GPtrArray *grid, int width, int text_room)
{
    int text_limit = MAX(width, MIN_TEXT_WIDTH);

    for (guint i = grid->len; i-- > 0 && grid_width(grid, text_room) > width;)
        if (((struct column *)grid->pdata[i])->optional)
            g_ptr_array_remove_index(grid, i);
    while (text_limit > MIN_TEXT_WIDTH && grid_width(grid, text_limit) > width)
        text_limit--;
    FOR_EACH_POINTER (struct column, column, grid)
        if (column->is_text)
            column->width = MIN(column->width, text_limit);
}

char *grid_line(const GPtrArray *grid, guint row)
{
    GString *line = g_string_new(NULL);
    int spaces = 0;

    FOR_EACH_POINTER (const struct column, column, grid) {
        g_autofree char *text = shorten(column->cells->pdata[row], column->width);
        int padding = column->width - text_width(text);

        g_string_append_printf(line, "%*s%s", spaces + (column->is_text ? 0 : padding), "", text);
        spaces = COLUMN_GAP + (column->is_text ? padding : 0);
    }
    return g_strchomp(g_string_free(line, FALSE));
}

/* Enough for each function's own name, and a little of what comes before it. */
static int room_for_names(const GPtrArray *grid, int width)
{
    int room = GOOD_TEXT_WIDTH;

    FOR_EACH_POINTER (const struct column, column, grid)
        for (guint i = 0; column->is_text && i < column->cells->len; i++)
            room = MAX(room,
                       MIN(text_width(own_name(column->cells->pdata[i])) + MIN_TEXT_WIDTH, width));
    return room;
}

void grid_write(GPtrArray *grid, const struct terminal *terminal)
{
    guint rows = ((struct column *)grid->pdata[0])->cells->len;

    if (terminal->width)
        grid_fit(grid, terminal->width, room_for_names(grid, terminal->width));
    for (guint row = 0; row < rows; row++) {
        g_autofree char *line = grid_line(grid, row);

        if (row == 0)
            write_in_style(terminal, STYLE_HEADING, line);
        else
            fprintf(terminal->out, "%s\n", line);
    }
}
