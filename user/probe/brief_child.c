#include "probe/brief_child.h"

#include <glib.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES 32768 /* the loader saves all vector registers as it binds a call */

pid_t brief_child_run(int (*work)(void *), void *argument)
{
    g_autofree char *stack = g_malloc(STACK_BYTES);
    pid_t child = clone(work, stack + STACK_BYTES, CLONE_VM | CLONE_FILES | CLONE_VFORK, argument);

    if (child > 0)
        TEMP_FAILURE_RETRY(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT | __WCLONE));
    return child;
}

void brief_child_reap(pid_t child)
{
    if (child > 0)
        waitpid(child, NULL, WNOHANG | __WCLONE);
}
