#include "report/live/screen.h"

#include <curses.h>

#include "error.h"
#include "report/labels.h"
#include "report/resident.h"
#include "report/summary.h"
#include "report/table.h"

enum {
    TITLE_LINE,
    TOTALS_LINE,
    NOTES_LINE,
};

/* Below the notes. */
enum {
    STATE_LINE,
    HEADING_LINE,
    FIRST_ROW_LINE,
};

/* On resident memory, and on trust. */
#define NOTE_COUNT 2
/* A lower terminal keeps its lines for rows. */
#define LINES_TO_WRAP 16
#define MAX_LINES_OF_NOTE 3

/* So that columns stay in place while their figures change. */
#define FIGURE_WIDTH 9

static const char help[] =
    "Up Down j k   choose a row; also PgUp, PgDn, Home and End\n"
    "Enter         open the callers of the row, then those of a caller\n"
    "Esc           go back, or clear the filter\n"
    "s S           sort by the next or previous figure; also Right, Left\n"
    "g G           group by the next or previous key\n"
    "c             count callees in their callers' rows, or stop that\n"
    "/             show only the rows that hold some text\n"
    "p Space       pause the screen; counting goes on\n"
    "d             totals, warnings, calls and garbage collections\n"
    "w             save the profile so far as JSON, in the current directory\n"
    "q             stop, and leave the table on the screen";

void screen_init(struct screen *screen, struct view *view, Checkpoints *checkpoints)
{
    *screen = (struct screen){.details = g_string_new(NULL)};
    board_init(&screen->board, view, checkpoints);
}

void screen_release(struct screen *screen)
{
    board_release(&screen->board);
    g_free(screen->subject);
    g_free(screen->trust);
    g_free(screen->resident);
    g_free(screen->saved);
    g_string_free(screen->details, TRUE);
}

static char *subject_of(const struct profile *profile)
{
    const struct profile_process *first = NULL;
    guint running = 0;

    for (guint i = profile->data.processes->len; i-- > 0;) {
        const struct profile_process *process = profile->data.processes->pdata[i];

        running += !process->ended;
        first = process->ended ? first : process;
    }
    if (!first)
        return g_strdup("no process");
    return running == 1 ? g_strdup_printf("%s (%d)", first->comm, first->pid)
                        : g_strdup_printf("%u processes", running);
}

static char *trust_in(const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    g_autofree char *lost = format_count(quality->lost);
    guint warnings = quality->diagnostics->len;
    GString *line = g_string_new(NULL);

    if (quality->method)
        g_string_append_printf(line, "Estimated from %s. ", quality_method_name(quality));
    if (quality->lost)
        g_string_append_printf(line, "%s event%s lost. ", lost, quality->lost > 1 ? "s" : "");
    if (warnings)
        g_string_append_printf(line, "%u warning%s: press d. ", warnings, warnings > 1 ? "s" : "");
    g_string_append_printf(line, "Probes cost about %.1f%% of a core.", probe_load(profile));
    return g_string_free(line, FALSE);
}

void screen_update(struct screen *screen, const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    g_autofree char *details = details_text(ALL_OF(profile), screen->board.view, COLS, true);

    board_update(&screen->board, profile);
    g_free(screen->subject);
    g_free(screen->trust);
    screen->subject = subject_of(profile);
    screen->trust = trust_in(profile);
    g_free(screen->resident);
    screen->resident = resident_note(profile);
    screen->is_doubtful = quality->method || quality->lost || quality->diagnostics->len;
    g_string_assign(screen->details, details);
}

/* What does not fit is cut off, where curses would go on in the next line. */
static void put(int line, attr_t attributes, const char *text)
{
    const char *end = text_prefix(text, COLS);

    if (move(line, 0) == ERR)
        return;
    clrtoeol();
    addnstr(text, (int)(end - text));
    mvchgat(line, 0, -1, attributes, 0, NULL);
}

/* Returns the line after the note. */
static int put_note(int line, attr_t attributes, const char *note)
{
    g_autofree char *text = NULL;
    size_t size;
    struct terminal wrapper = {open_memstream(&text, &size), LINES < LINES_TO_WRAP ? 0 : COLS,
                               false};

    write_styled_line(&wrapper, STYLE_FAINT, note);
    fclose(wrapper.out);

    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    int count = 0;

    for (; lines[count] && count < MAX_LINES_OF_NOTE; count++)
        put(line + count, attributes, lines[count]);
    return line + count;
}

/* The notes keep the room that they once needed, so that rows do not jump as figures change. */
static void draw_notes(struct screen *screen)
{
    int line = put_note(NOTES_LINE, A_NORMAL, screen->resident ? screen->resident : "");

    line = put_note(line, screen->is_doubtful ? A_BOLD : A_DIM, screen->trust);
    if (screen->columns != COLS || LINES < LINES_TO_WRAP)
        screen->body_line = 0;
    screen->columns = COLS;
    screen->body_line = MAX(screen->body_line, MAX(line, NOTES_LINE + NOTE_COUNT));
}

static char *figure_name(struct figure figure)
{
    return g_strdelimit(g_strconcat(counter_name(figure.counter), figure.is_rate ? "/s" : "", NULL),
                        "_", ' ');
}

static char *figure_label(const struct board *board, const struct counters *now,
                          const struct counters *before, struct figure figure)
{
    if (!(now->measured & HAS(figure.counter)))
        return g_strdup("-");
    return amount_label(figure.counter, board_value(board, now, before, figure),
                        board->profile->quality.method);
}

static void draw_title(const struct screen *screen)
{
    int seconds = (int)(screen->board.now->time_ns / 1000000000);
    g_autofree char *title =
        g_strdup_printf("%sallocprof: %s for %d:%02d:%02d", screen->paused ? "PAUSED  " : "",
                        screen->subject, seconds / 3600, seconds / 60 % 60, seconds % 60);

    put(TITLE_LINE, A_BOLD, title);
}

static void draw_totals(const struct board *board)
{
    g_autoptr(GArray) figures = board_figures(board);
    struct counters before = board->before ? board->before->totals : (struct counters){0};
    g_autoptr(GString) line = g_string_new(NULL);

    for (guint i = 0; i < figures->len; i++) {
        struct figure figure = g_array_index(figures, struct figure, i);
        g_autofree char *amount = figure_label(board, &board->now->totals, &before, figure);
        bool is_unit = figure.is_rate && figure.counter == BYTES;
        size_t fitting = line->len;

        g_string_append_printf(line, "%s%s%s%s%s", i ? ", " : "", amount, is_unit ? "" : " ",
                               is_unit ? "" : total_name(figure.counter),
                               figure.is_rate ? "/s" : "");
        if (i > 0 && (int)line->len > COLS) {
            g_string_truncate(line, fitting);
            break;
        }
    }
    put(TOTALS_LINE, A_NORMAL, line->str);
}

static void append_path(GString *line, const GArray *path)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < path->len; i++)
        g_string_append_printf(names, "%s%s", i ? " < " : "",
                               g_array_index(path, struct step, i).label);
    g_string_append(line, "Callers of ");

    g_autofree char *fitted = shorten(names->str, MAX(COLS - (int)line->len, FIGURE_WIDTH));

    g_string_append(line, fitted);
}

static void draw_state(const struct board *board, int body_line)
{
    const struct view *view = board->view;
    g_autofree char *order = figure_name((struct figure){view->metric, board->by_rate});
    g_autofree char *count = format_count(board->rows->len);
    g_autofree char *filter = printable(board->filter->str);
    g_autoptr(GString) line = g_string_new(NULL);

    if (board->path->len) {
        append_path(line, board->path);
    } else {
        g_string_printf(line, "%s row%s", count, board->rows->len == 1 ? "" : "s");
        if (*filter)
            g_string_append_printf(line, " with \"%s\"", filter);
        for (int k = 0; k < view->key_count; k++)
            g_string_append_printf(line, "%s%s", k ? "," : " by ", key_word(view->keys[k]));
        g_string_append_printf(line, "%s, sorted by %s", view->cumulative ? " with callees" : "",
                               order);
    }
    put(body_line + STATE_LINE, A_NORMAL, line->str);
}

/* Returns the column that the rows are sorted by, or NULL. */
static const struct column *fill_grid(GPtrArray *grid, const struct board *board, guint first,
                                      guint count)
{
    struct board_row *const *rows = (struct board_row *const *)board->rows->pdata;
    g_autoptr(GArray) figures = board_figures(board);
    const struct column *sorted = NULL;

    FOR_EACH (const struct figure, each, figures) {
        struct figure figure = *each;
        g_autofree char *name = figure_name(figure);
        struct column *column = grid_add_column(grid, name, false);

        column->width = MAX(column->width, FIGURE_WIDTH + counter_is(figure.counter, IN_BYTES));
        column->optional = !board_is_sorted_by(board, figure);
        sorted = column->optional ? sorted : column;
        for (guint i = first; i < first + count; i++)
            column_add(column,
                       figure_label(board, &rows[i]->group.counters, &rows[i]->before, figure));
    }
    for (int k = 0; k < (board->path->len ? 1 : board->view->key_count); k++) {
        struct column *column = grid_add_column(
            grid, board->path->len ? "caller" : key_word(board->view->keys[k]), true);

        for (guint i = first; i < first + count; i++)
            column_add(column, g_strdup(rows[i]->labels[k]));
    }
    /* Room for names, whichever are in view. */
    struct column *last = grid->pdata[grid->len - 1];

    last->width = MAX(last->width, COLS);
    grid_fit(grid, COLS, COLS * 2 / 5 / (board->path->len ? 1 : board->view->key_count));
    return sorted;
}

static void draw_rows(struct screen *screen)
{
    const struct board *board = &screen->board;
    int total = (int)board->rows->len, selected = (int)board->selected;
    g_autoptr(GPtrArray) grid = grid_new();

    screen->height = MAX(LINES - 1 - screen->body_line - FIRST_ROW_LINE, 1);
    screen->first = MAX(MIN(screen->first, total - screen->height), 0);
    screen->first = CLAMP(screen->first, selected - screen->height + 1, selected);

    int count = MIN(screen->height, total - screen->first);
    const struct column *sorted = fill_grid(grid, board, screen->first, count);

    draw_state(board, screen->body_line);
    for (int row = 0; row <= count; row++) {
        g_autofree char *text = grid_line(grid, row);

        put(screen->body_line + HEADING_LINE + row,
            row == 0                              ? A_BOLD
            : screen->first + row - 1 == selected ? A_REVERSE
                                                  : A_NORMAL,
            text);
    }
    for (guint i = 0, x = 0; sorted && i < grid->len; i++) {
        const struct column *column = grid->pdata[i];

        if (column == sorted)
            mvchgat(screen->body_line + HEADING_LINE, x, column->width, A_BOLD | A_UNDERLINE, 0,
                    NULL);
        x += column->width + COLUMN_GAP;
    }
    if (total == 0)
        put(screen->body_line + FIRST_ROW_LINE, A_DIM,
            board->filter->len ? "No row matches." : "Nothing yet.");
}

static void draw_text(struct screen *screen, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    int total = (int)g_strv_length(lines);

    screen->height = MAX(LINES - 1 - screen->body_line - HEADING_LINE, 1);
    screen->first = MAX(MIN(screen->first, total - screen->height), 0);
    for (int i = 0; i < screen->height && screen->first + i < total; i++)
        put(screen->body_line + HEADING_LINE + i, A_NORMAL, lines[screen->first + i]);
}

static void draw_keys(const struct screen *screen, bool has_rows)
{
    g_autofree char *filter = printable(screen->board.filter->str);
    g_autofree char *prompt = g_strconcat("Filter: ", filter, NULL);
    const char *keys =
        "q quit  ? help  s sort  g group  / filter  p pause  Enter callers  d details";

    if (screen->saved)
        keys = screen->saved;
    else if (screen->page != PAGE_ROWS)
        keys = "q quit  Esc back  Up and Down scroll";
    else if (!has_rows)
        keys = "q quit  p pause  Up and Down scroll";
    else if (screen->board.path->len)
        keys = "q quit  ? help  s sort  p pause  Enter callers  Esc back";
    put(LINES - 1, screen->typing ? A_NORMAL : A_DIM, screen->typing ? prompt : keys);
    move(LINES - 1, MIN(text_width(prompt), COLS - 1));
    curs_set(screen->typing);
}

bool screen_shows_rows(const struct screen *screen)
{
    return screen->page == PAGE_ROWS && screen->board.now->totals.measured;
}

void screen_draw(struct screen *screen)
{
    erase();
    draw_title(screen);
    draw_totals(&screen->board);
    draw_notes(screen);
    if (screen_shows_rows(screen))
        draw_rows(screen);
    else
        draw_text(screen, screen->page == PAGE_HELP ? help : screen->details->str);
    draw_keys(screen, screen_shows_rows(screen));
    refresh();
}
