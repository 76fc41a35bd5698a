#include "report/live/keys.h"

#include <curses.h>

#define ESCAPE 27
#define DELETE 127
#define CONTROL(letter) ((letter) - '@')
#define MAX_FILTER_BYTES 200
#define FAR (1 << 30)

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key)
{
    return key == KEY_BACKSPACE || key == DELETE || key == '\b';
}

static void type(struct screen *screen, int key)
{
    GString *filter = screen->board.filter;
    const char *last = g_utf8_find_prev_char(filter->str, filter->str + filter->len);

    screen->typing = key != ESCAPE && !is_enter(key);
    if (key == ESCAPE || key == CONTROL('U'))
        g_string_truncate(filter, 0);
    else if (is_backspace(key))
        g_string_truncate(filter, last ? last - filter->str : 0);
    else if (key >= ' ' && key <= UCHAR_MAX && filter->len < MAX_FILTER_BYTES)
        g_string_append_c(filter, (char)key);
    board_arrange(&screen->board);
}

static int lines_to_move(int key, int height)
{
    switch (key) {
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_PPAGE:
        return -height;
    case KEY_NPAGE:
        return height;
    case KEY_HOME:
        return -FAR;
    case KEY_END:
        return FAR;
    default:
        return 0;
    }
}

static void act_on_rows(struct screen *screen, int key)
{
    struct board *board = &screen->board;

    if (key == 's' || key == KEY_RIGHT || key == 'S' || key == KEY_LEFT) {
        board_sort_by_next(board, key == 's' || key == KEY_RIGHT ? 1 : -1);
    } else if (key == 'g' || key == 'G') {
        board_group_by_next(board, key == 'g' ? 1 : -1);
    } else if (is_enter(key)) {
        board_open(board);
    } else if ((key == ESCAPE || is_backspace(key)) && board->path->len) {
        board_close(board);
    } else if (key == ESCAPE) {
        type(screen, key);
    } else if (key == 'c' || key == '/') {
        board->view->cumulative ^= key == 'c';
        screen->typing = key == '/';
        g_array_set_size(board->path, 0);
        board_arrange(board);
    }
}

static void turn_to(struct screen *screen, enum page page)
{
    screen->page = screen->page == page ? PAGE_ROWS : page;
    screen->first = 0;
}

bool press_key(struct screen *screen, int key)
{
    gint64 lines = lines_to_move(key, screen->height);

    g_clear_pointer(&screen->saved, g_free);
    if (key == CONTROL('L'))
        clearok(curscr, TRUE);
    else if (screen->typing)
        type(screen, key);
    else if (key == 'q')
        return false;
    else if (key == 'w')
        screen->must_save = true;
    else if (key == 'p' || key == ' ')
        screen->paused = !screen->paused;
    else if (key == '?' || key == 'h' || key == 'd')
        turn_to(screen, key == 'd' ? PAGE_DETAILS : PAGE_HELP);
    else if (screen_shows_rows(screen) && lines)
        board_select(&screen->board, screen->board.selected + lines);
    else if (screen_shows_rows(screen))
        act_on_rows(screen, key);
    else if (key == ESCAPE || is_backspace(key))
        turn_to(screen, PAGE_ROWS);
    else
        screen->first = (int)CLAMP(screen->first + lines, 0, FAR);
    return true;
}
