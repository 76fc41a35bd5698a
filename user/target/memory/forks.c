#include "target/memory/forks.h"

#include "target/procfs.h"

#define PF_FORKNOEXEC 0x40

/* Fields of /proc/PID/stat, counted from the end of the name. */
enum {
    STAT_PARENT = 2,
    STAT_FLAGS = 7,
    STAT_CODE_START = 24,
    STAT_CODE_END,
    STAT_STACK_START
};

static GStrv stat_of(pid_t pid)
{
    g_autofree char *stat = proc_read(proc_live_thread(pid, 0), "stat");
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end : "", " ", -1);

    return g_strv_length(fields) > STAT_STACK_START ? g_steal_pointer(&fields) : NULL;
}

pid_t forked_from(pid_t pid)
{
    g_auto(GStrv) own = stat_of(pid);
    pid_t parent = own ? (pid_t)g_ascii_strtoll(own[STAT_PARENT], NULL, 10) : 0;
    g_auto(GStrv) parents = parent ? stat_of(parent) : NULL;

    if (!parents || !(g_ascii_strtoull(own[STAT_FLAGS], NULL, 10) & PF_FORKNOEXEC))
        return 0;
    for (int field = STAT_CODE_START; field <= STAT_STACK_START; field++)
        if (!g_str_equal(own[field], parents[field]))
            return 0;
    return parent;
}
