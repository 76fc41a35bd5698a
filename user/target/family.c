#include "target/family.h"

#include <unistd.h>

#include "target/procfs.h"

bool check_pid(pid_t pid, GError **error)
{
    long process = proc_status(pid, "Tgid");

    if (process < 0)
        return fail(error, "no process has PID %d; find the right one with 'pgrep -a NAME'", pid);
    if (process != pid)
        return fail(error, "%d is a thread; use its process, -p %ld", pid, process);
    if (pid == getpid() || !proc_live_thread(pid, 0))
        return fail(error,
                    "%d is a zombie, a kernel thread or allocprof itself; name a running "
                    "program",
                    pid);
    return true;
}

bool check_pids(const GArray *pids, GError **error)
{
    FOR_EACH (const pid_t, listed, pids)
        if (!check_pid(*listed, error))
            return false;
    return true;
}

bool is_our_ancestor(pid_t pid)
{
    pid_t ancestor = getppid();

    while (ancestor > 1 && ancestor != pid)
        ancestor = (pid_t)proc_status(ancestor, "PPid");
    return ancestor == pid;
}

void report_left_out(struct quality *quality, pid_t about, const GArray *pids, const char *how)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < MIN(pids->len, NAMED_PROCESSES); i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autofree char *comm = proc_comm(pid);

        g_string_append_printf(names, "%s%s (%d)", i ? ", " : "", comm ? comm : "?", pid);
    }
    if (pids->len)
        diagnose(quality, DIAG_EXISTING_CHILDREN, about, "%u process%s %s: %s%s", pids->len,
                 pids->len > 1 ? "es" : "", how, names->str,
                 pids->len > NAMED_PROCESSES ? ", ..." : "");
}
