#include "probe/heir.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "containers.h"
#include "probe/closing.h"

static int heir = -1; /* its pidfd */

/* Closes our output, our locks and all else that somebody may wait for. Returns the rest. */
static GArray *close_all_but_bpf(void)
{
    GArray *rest = ARRAY_OF(int);
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);

    for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
        g_autofree char *path = g_strconcat("/proc/self/fd/", name, NULL);
        g_autofree char *file = g_file_read_link(path, NULL);
        int fd = (int)g_ascii_strtoll(name, NULL, 10);

        /* One of those in /proc is the list itself. */
        if (!file || closing_uses(fd) || g_str_has_prefix(file, "/proc/"))
            continue;
        if (g_str_has_prefix(file, "anon_inode:bpf"))
            g_array_append_val(rest, fd);
        else
            close(fd);
    }
    return rest;
}

static G_GNUC_NORETURN void inherit(int parent)
{
    sigset_t all;

    /* A signal to our group, or to all of our name, is not meant for the heir. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "allocprof-heir");
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){parent, POLLIN, 0}, 1, -1));
    links_close(close_all_but_bpf());
    links_wait_until_closed();
    _exit(0);
}

/* The heir stays our child. An orphan would go to a container's first process, often the target. */
void heir_appoint(void)
{
    closing_prepare();

    int self = pidfd_open(getpid(), 0);
    long child = self < 0 ? -1 : syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);

    if (child == 0)
        inherit(self);
    if (child > 0)
        heir = pidfd_open((pid_t)child, 0);
}

void heir_dismiss(void)
{
    if (pidfd_send_signal(heir, SIGKILL, NULL, 0) == 0)
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, heir, &(siginfo_t){0}, WEXITED | __WCLONE));
}
