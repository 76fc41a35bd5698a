#include "target/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

int take_over_signals(struct inheritance *inheritance)
{
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGCONT);
    sigaddset(&signals, SIGUSR1);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, &inheritance->blocked);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->on_child);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &inheritance->on_pipe);

    /* Each link is a descriptor. If this is refused, what we have may well do. */
    getrlimit(RLIMIT_NOFILE, &inheritance->files);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){inheritance->files.rlim_max, inheritance->files.rlim_max});
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

void suspend_self(void)
{
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

static bool read_id(const char *variable, guint64 *id)
{
    const char *text = getenv(variable);

    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

bool calling_user(uid_t *uid, gid_t *gid)
{
    guint64 user, group;

    if (geteuid() != 0 || !read_id("SUDO_UID", &user) || !read_id("SUDO_GID", &group))
        return false;
    *uid = (uid_t)user;
    *gid = (gid_t)group;
    return true;
}

static bool become_calling_user(void)
{
    uid_t uid;
    gid_t gid;

    if (!calling_user(&uid, &gid) || uid == 0)
        return true;
    const struct passwd *user = getpwuid(uid);

    if (user) {
        setenv("HOME", user->pw_dir, 1);
        setenv("USER", user->pw_name, 1);
        setenv("LOGNAME", user->pw_name, 1);
    }
    return (user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) == 0 && setgid(gid) == 0 &&
           setuid(uid) == 0;
}

static void preload_first(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    g_autofree char *all = g_strjoin(":", library, others && *others ? others : NULL, NULL);

    setenv("LD_PRELOAD", all, 1);
}

static G_GNUC_NORETURN void run_child(int gate, int errors, char *const *argv, bool as_root,
                                      const struct inheritance *inheritance)
{
    char go;

    if (read(gate, &go, 1) != 1)
        _exit(127);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigaction(SIGPIPE, &inheritance->on_pipe, NULL);
    if (as_root || become_calling_user()) {
        setrlimit(RLIMIT_NOFILE, &inheritance->files);
        sigprocmask(SIG_SETMASK, &inheritance->blocked, NULL);
        execvp(argv[0], argv);
    }
    int cause = errno;

    _exit(write(errors, &cause, sizeof(cause)) < 0 ? 126 : 127);
}

bool launch_prepare(struct launch *launch, char *const *argv, bool as_root,
                    const struct inheritance *inheritance, GError **error)
{
    int gate[2], errors[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) ||
        pipe2(errors, O_CLOEXEC | O_NONBLOCK) || (launch->pid = fork()) < 0)
        return fail(error, "cannot start %s: %s", argv[0], g_strerror(errno));
    if (launch->pid == 0) {
        close(gate[1]);
        if (launch->preload)
            preload_first(launch->preload);
        run_child(gate[0], errors[1], argv, as_root, inheritance);
    }
    close(gate[0]);
    close(errors[1]);
    launch->gate = gate[1];
    launch->errors = errors[0];
    return true;
}

void launch_release(struct launch *launch)
{
    send(launch->gate, "", 1, MSG_NOSIGNAL);
    close(launch->gate);
}

int launch_failure(struct launch *launch)
{
    int cause;

    return read(launch->errors, &cause, sizeof(cause)) == sizeof(cause) ? cause : 0;
}
