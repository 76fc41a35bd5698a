#include "probe/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/process.skel.h"
#include "own_files.h"
#include "probe/capabilities.h"
#include "probe/links.h"

#define ROUNDS 5
#define CALLS 40

__asm__(".text\n"
        "trial_emulated: push %rbp; pop %rbp; ret\n"
        "trial_stepped: mov %rdi, %rax; ret\n"
        "trial_returning: push %rbp; pop %rbp; ret\n");

__attribute__((visibility("hidden"))) void trial_emulated(void);
__attribute__((visibility("hidden"))) void trial_stepped(void);
__attribute__((visibility("hidden"))) void trial_returning(void);

static double time_calls(void (*function)(void))
{
    double best = G_MAXDOUBLE;

    for (int round = 0; round < ROUNDS; round++) {
        gint64 start = g_get_monotonic_time();

        for (int i = 0; i < CALLS; i++)
            function();
        double each = 1000.0 * (double)(g_get_monotonic_time() - start) / CALLS;

        best = MIN(best, each);
    }
    return best;
}

static G_GNUC_NORETURN void be_tried(int channel)
{
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {G_N_ELEMENTS(only_exit), only_exit};
    char go;

    if (read(channel, &go, 1) != 1)
        _exit(0);
    double times[] = {time_calls(trial_emulated), time_calls(trial_stepped)};

    if (write(channel, times, sizeof(times)) < 0)
        _exit(0);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    trial_returning();
    /* What a faulty kernel does, for testing on a sound one. */
    if (getenv("ALLOCPROF_FORCE_SECCOMP_FAULT"))
        syscall(SYS_getppid);
    for (;;)
        syscall(SYS_exit_group, 0);
}

/* The first object is the program itself. */
static int to_file_offset(struct dl_phdr_info *info, size_t size G_GNUC_UNUSED, void *data)
{
    uint64_t *place = data, address = *place - info->dlpi_addr;

    for (const ElfW(Phdr) *s = info->dlpi_phdr; s < info->dlpi_phdr + info->dlpi_phnum; s++)
        if (s->p_type == PT_LOAD && address - s->p_vaddr < s->p_filesz)
            *place = address - s->p_vaddr + s->p_offset;
    return 1;
}

static void add_probe(GArray *probes, void (*function)(void), const char *on_return)
{
    struct probe probe = {PROGRAM(process, do_nothing), on_return, .offset = (uintptr_t)function};

    dl_iterate_phdr(to_file_offset, &probe.offset);
    g_array_append_val(probes, probe);
}

static bool probe_child(struct kernel *kernel, pid_t child, GArray *links, GError **error)
{
    g_autoptr(GArray) probes = ARRAY_OF(struct probe);
    int self = open(own_program(), O_RDONLY | O_CLOEXEC);

    add_probe(probes, trial_emulated, NULL);
    add_probe(probes, trial_stepped, NULL);
    add_probe(probes, trial_returning, "trial");
    bool attached =
        links_attach(kernel, probes, self, (struct scope){child, child, 0}, links, error);

    close(self);
    if (!attached && (kernel_has_multi_links(kernel) || may_use_perf_uprobes()))
        g_prefix_error(error, "the kernel refuses uprobes (is it locked down?): ");
    return attached;
}

bool run_trial(struct kernel *kernel, bool is_brief, struct trial *trial, GError **error)
{
    int channel[2], status = 0;
    double times[2] = {0};

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel))
        return fail(error, "cannot make a socket pair: %s", g_strerror(errno));
    pid_t child = fork();

    if (child == 0) {
        close(channel[0]);
        be_tried(channel[1]);
    }
    close(channel[1]);
    GArray *links = links_new();
    bool tried = child > 0 ? probe_child(kernel, child, links, error)
                           : fail(error, "cannot fork: %s", g_strerror(errno));

    if (tried && (send(channel[0], "", 1, MSG_NOSIGNAL) != 1 ||
                  read(channel[0], times, sizeof(times)) != sizeof(times)))
        tried = fail(error, "a trial probe killed its process; this kernel cannot be used");
    close(channel[0]);
    if (child > 0)
        waitpid(child, &status, 0);
    if (is_brief && kernel_has_multi_links(kernel))
        links_close_after_exit(links);
    links_close(links);
    *trial = (struct trial){WIFSIGNALED(status), times[0], times[1]};
    return tried;
}
