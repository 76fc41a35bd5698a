#include "probe/capabilities.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target/procfs.h"

static bool has(int capability)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets))
        return false;
    uint64_t held = sets[0].effective | (uint64_t)sets[1].effective << 32;

    /* The kernel takes each of these two for the narrower ones that were split from it. */
    if (held & 1ULL << CAP_SYS_ADMIN)
        held |= 1ULL << CAP_BPF | 1ULL << CAP_PERFMON | 1ULL << CAP_CHECKPOINT_RESTORE;
    if (held & 1ULL << CAP_DAC_OVERRIDE)
        held |= 1ULL << CAP_DAC_READ_SEARCH;
    return held >> capability & 1;
}

bool check_privilege(GError **error)
{
    if (has(CAP_BPF) && has(CAP_PERFMON))
        return true;
    if (geteuid() == 0)
        return fail(error, "probes need CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN, which root here "
                           "lacks; run allocprof on the host or in a privileged container");
    return fail(error, "probes need root, or CAP_BPF and CAP_PERFMON; run allocprof with sudo");
}

static bool is_denied(pid_t thread, const char *name)
{
    int fd = proc_open(thread, name, O_RDONLY | O_DIRECTORY);

    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == EACCES;
}

bool check_access(pid_t pid, GError **error)
{
    static const char fix[] = "takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";

    if (has(CAP_SYS_PTRACE) && has(CAP_DAC_READ_SEARCH))
        return true;
    if (!pid)
        return fail(error, "other users' processes are missed, as reading them %s", fix);
    pid_t thread = proc_live_thread(pid, 0);

    /* The kernel guards the first by the rules of tracing, and the second by its owner. */
    return !(is_denied(thread, "root") || is_denied(thread, "map_files")) ||
           fail(error, "reading process %d %s; run allocprof with sudo, or with those", pid, fix);
}

bool may_use_perf_uprobes(void)
{
    return has(CAP_SYS_ADMIN);
}

GPtrArray *missing_abilities(void)
{
    static const struct {
        int capability;
        const char *loss;
    } abilities[] = {
        {CAP_SYS_PTRACE, "without CAP_SYS_PTRACE, other users' processes cannot be read"},
        {CAP_DAC_READ_SEARCH, "without CAP_DAC_READ_SEARCH, other users' processes cannot be read"},
        {CAP_CHECKPOINT_RESTORE, "without CAP_CHECKPOINT_RESTORE, a program or library that was "
                                 "deleted or replaced cannot be read"},
        {CAP_DAC_OVERRIDE,
         "without CAP_DAC_OVERRIDE, --inject cannot enter other users' processes"},
        {CAP_SYS_ADMIN, "without CAP_SYS_ADMIN, probes need multi-links and a living main thread"},
    };
    GPtrArray *losses = g_ptr_array_new();

    for (size_t i = 0; i < G_N_ELEMENTS(abilities); i++)
        if (!has(abilities[i].capability))
            g_ptr_array_add(losses, (void *)abilities[i].loss);
    return losses;
}
