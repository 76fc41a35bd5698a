#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "binary/swift/tool.h"

#include "binary/swift/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define ANSWER_TIMEOUT_US (2 * G_USEC_PER_SEC)
#define MAX_ANSWER (64 * 1024)
/* A symbol can crash or hang the tool. Restart it for the others, but not without end. */
#define MAX_STARTS 3

static GMutex lock;
static struct {
    pid_t pid;     /* 0 when it is not running */
    int questions; /* a socket, which unlike a pipe can be written without risking SIGPIPE */
    int answers;   /* a terminal, since on anything else the tool holds its output back */
    unsigned starts;
} tool;

/* Relative entries are passed over: we are root, maybe in a directory of someone else's. */
static char *find_program(void)
{
    g_auto(GStrv) directories = g_strsplit(g_getenv("PATH") ?: "", ":", -1);

    for (char **directory = directories; *directory; directory++) {
        g_autofree char *path = g_build_filename(*directory, "swift-demangle", NULL);

        if (g_path_is_absolute(path) && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
            access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

static bool open_terminal(int ends[2])
{
    char name[64];
    struct termios mode;

    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (ends[0] < 0 || unlockpt(ends[0]) != 0 || ptsname_r(ends[0], name, sizeof(name)) != 0)
        return false;
    ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[1] < 0 || tcgetattr(ends[1], &mode) != 0)
        return false;
    cfmakeraw(&mode);
    return tcsetattr(ends[1], TCSANOW, &mode) == 0;
}

/* In a process group of its own, so that Ctrl-C leaves it running for the last report. */
static pid_t spawn(char *program, int input, int output)
{
    char *arguments[] = {program, "--simplified", "--compact", NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    bool failed =
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) ||
        posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
        posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) ||
        posix_spawnattr_setsigmask(&attributes, &none) ||
        posix_spawnattr_setsigdefault(&attributes, &all) ||
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                  POSIX_SPAWN_SETPGROUP) ||
        posix_spawn(&pid, program, &files, &attributes, arguments, environ);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failed ? 0 : pid;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

static bool start(void)
{
    int sockets[2] = {-1, -1}, terminal[2] = {-1, -1};

    if (tool.starts == MAX_STARTS)
        return false;
    tool.starts++;

    g_autofree char *program = find_program();
    if (program && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
        open_terminal(terminal))
        tool.pid = spawn(program, sockets[1], terminal[1]);
    close_if_open(sockets[1]);
    close_if_open(terminal[1]);
    if (!tool.pid) {
        close_if_open(sockets[0]);
        close_if_open(terminal[0]);
        return false;
    }
    tool.questions = sockets[0];
    tool.answers = terminal[0];
    return true;
}

static void stop(void)
{
    if (!tool.pid)
        return;
    /* If something else has reaped it, the number may be another process's by now. */
    if (waitpid(tool.pid, NULL, WNOHANG) == 0) {
        kill(-tool.pid, SIGKILL);
        while (waitpid(tool.pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    close(tool.questions);
    close(tool.answers);
    tool.pid = 0;
}

static char *read_answer(const char *ending)
{
    gint64 deadline = g_get_monotonic_time() + ANSWER_TIMEOUT_US;
    g_autoptr(GString) answer = g_string_new(NULL);

    while (answer->len < MAX_ANSWER) {
        struct pollfd ready = {.fd = tool.answers, .events = POLLIN};
        gint64 left_ms = (deadline - g_get_monotonic_time()) / 1000;
        char chunk[4096];

        if (left_ms <= 0 || poll(&ready, 1, left_ms) == 0)
            break;
        ssize_t length = read(tool.answers, chunk, sizeof(chunk));
        if (length < 0 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (length <= 0)
            break;
        g_string_append_len(answer, chunk, length);
        if (g_str_has_suffix(answer->str, ending))
            return g_strndup(answer->str, answer->len - strlen(ending));
    }
    return NULL;
}

/*
 * A decoded identifier can hold newlines, so a newline does not end an answer. We send a random
 * number after the symbol and wait for its echo.
 */
static char *ask(const char *symbol)
{
    g_autofree char *ending = g_strdup_printf("\n%u\n", g_random_int());
    g_autofree char *question = g_strconcat(symbol, ending, NULL);
    ssize_t length = strlen(question);

    /* It fits in the socket's buffer unless the tool has stopped reading. */
    if (send(tool.questions, question, length, MSG_NOSIGNAL | MSG_DONTWAIT) != length)
        return NULL;
    return read_answer(ending);
}

char *swift_demangle_with_tool(const char *symbol)
{
    g_autofree char *name = NULL;

    if (!sw_may_be_symbol(symbol))
        return NULL;
    g_mutex_lock(&lock);
    if (tool.pid || start()) {
        name = ask(symbol);
        if (!name)
            stop();
    }
    g_mutex_unlock(&lock);

    /* The tool echoes what it cannot read. */
    if (!name || strcmp(name, symbol) == 0 || !sw_fit_to_show(name))
        return NULL;
    return g_steal_pointer(&name);
}

void swift_demangle_tool_stop(void)
{
    g_mutex_lock(&lock);
    stop();
    tool.starts = 0;
    g_mutex_unlock(&lock);
}
