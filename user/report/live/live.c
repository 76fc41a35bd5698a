/* Owns the terminal, and decides when to read the profile and to draw. */
#include "report/live/live.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "error.h"
#include "own_files.h"
#include "report/live/keys.h"

#define REFRESH_US G_USEC_PER_SEC
#define ESCAPE_DELAY_MS 25
/* With very many stacks, refresh less often rather than take a core. */
#define PAUSE_FACTOR 5

struct live {
    struct screen screen;
    FILE *keyboard;
    int signals;
    SCREEN *terminal;
    gint64 next_refresh;

    /* Messages wait until the screen is given back. */
    FILE *real_stderr;
    char *messages;
    size_t messages_size;
};

/* The archive has its own. No command runs beside the live view, so none inherits the variable. */
static void use_bundled(const char *variable, const char *folder)
{
    const char *path = own_file(folder);

    if (path)
        setenv(variable, path, true);
}

struct live *live_new(struct view *view, Checkpoints *checkpoints)
{
    /* Keys come from the terminal itself, since stdin may be taken, as it is under xargs. */
    FILE *keyboard = fopen("/dev/tty", "re");
    sigset_t signals;

    if (!keyboard)
        return NULL;
    struct live *live = g_new0(struct live, 1);

    /* Now, while no other thread can be reading the environment. */
    use_bundled("LOCPATH", "bundled/locale");
    if (!getenv("TERMINFO_DIRS"))
        use_bundled("TERMINFO_DIRS", "bundled/terminfo");
    sigemptyset(&signals);
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGQUIT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    live->signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    live->keyboard = keyboard;
    screen_init(&live->screen, view, checkpoints);
    return live;
}

static void hold_messages(struct live *live)
{
    FILE *held =
        isatty(STDERR_FILENO) ? open_memstream(&live->messages, &live->messages_size) : NULL;

    if (held) {
        live->real_stderr = stderr;
        stderr = held;
    }
}

static void close_terminal(struct live *live)
{
    endwin();
    /* Or it would draw again after Ctrl-Z. */
    signal(SIGTSTP, SIG_DFL);
    delscreen(g_steal_pointer(&live->terminal));
}

static void restore_terminal(void)
{
    endwin();
}

bool live_start(struct live *live, int epoll)
{
    /* Names are UTF-8, here as in the table, whatever sudo left of the locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    live->terminal = newterm(NULL, stdout, live->keyboard);
    if (live->terminal && !tigetstr("cup"))
        close_terminal(live);
    if (!live->terminal) {
        say("no live view with TERM=%s; try TERM=xterm, or wait for the table",
            getenv("TERM") ? getenv("TERM") : "");
        return false;
    }
    at_quick_exit(restore_terminal);
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    hold_messages(live);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fileno(live->keyboard), &(struct epoll_event){EPOLLIN, {0}});
    epoll_ctl(epoll, EPOLL_CTL_ADD, live->signals, &(struct epoll_event){EPOLLIN, {0}});
    return true;
}

/* Returns false to quit. A new size comes back from getch() as a key. */
static bool take_signals(struct live *live)
{
    struct pollfd keyboard = {fileno(live->keyboard), 0, 0};
    struct signalfd_siginfo signal;
    struct winsize size;

    while (read(live->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (signal.ssi_signo == SIGQUIT)
            return false;
        if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
            resizeterm(size.ws_row, size.ws_col);
    }
    /* A terminal that has hung up is readable for ever. */
    return poll(&keyboard, 1, 0) <= 0;
}

/* Returns whether it was due. */
static bool update_if_due(struct live *live, struct feed feed)
{
    gint64 now = g_get_monotonic_time();

    if (live->screen.paused || now < live->next_refresh)
        return false;
    screen_update(&live->screen, feed.current(feed.data));
    live->next_refresh = now + MAX(REFRESH_US, PAUSE_FACTOR * (g_get_monotonic_time() - now));
    return true;
}

gint64 live_wake(struct live *live, struct feed feed)
{
    struct screen *screen = &live->screen;

    if (!take_signals(live))
        return LIVE_QUIT;
    bool changed = update_if_due(live, feed);

    for (int key; (key = getch()) != ERR; changed = true) {
        if (key != KEY_RESIZE && !press_key(screen, key))
            return LIVE_QUIT;
        update_if_due(live, feed);
        if (screen->must_save)
            screen->saved = feed.save(screen->board.profile, screen->board.view);
        screen->must_save = false;
    }
    /* A terminal that was stopped with Ctrl-S would stop the loop too. */
    if (changed && poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, 0) > 0)
        screen_draw(screen);
    return screen->paused ? G_MAXINT64 : live->next_refresh;
}

void live_free(struct live *live)
{
    if (!live)
        return;
    if (live->terminal)
        close_terminal(live);
    if (live->real_stderr) {
        fclose(stderr);
        stderr = live->real_stderr;
        fputs(live->messages, stderr);
        free(live->messages);
    }
    setlocale(LC_CTYPE, "C");
    screen_release(&live->screen);
    fclose(live->keyboard);
    close(live->signals);
    g_free(live);
}
