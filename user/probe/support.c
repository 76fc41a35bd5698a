#include "probe/support.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 64 /* more than loading one object takes */

static bool file_has(const char *path, const char *words)
{
    g_autofree char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) && strstr(text, words);
}

/* libbpf takes a failed test of a feature for its absence, and then fails for some other reason. */
static bool lacks_descriptors(void)
{
    int taken[SPARE_DESCRIPTORS], count = 0;

    while (count < SPARE_DESCRIPTORS && (taken[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(taken[i]);
    return count < SPARE_DESCRIPTORS;
}

static bool is_too_old(void)
{
    struct utsname system;

    return uname(&system) == 0 && strverscmp(system.release, "6.1") < 0;
}

char *explain_refusal(int cause)
{
    const char *advice = "ALLOCPROF_DEBUG=1 shows the kernel's log";

    if (lacks_descriptors())
        return explain_errno(EMFILE);
    if (file_has("/sys/kernel/security/lockdown", "[confidentiality]"))
        return g_strdup("the kernel is locked down for confidentiality; boot it with "
                        "lockdown=integrity");
    if (cause == ENOMEM || cause == E2BIG)
        advice = "lower --max-blocks or --max-stacks, or raise allocprof's memory limit";
    else if (cause == EPERM && !file_has("/proc/self/uid_map", " 4294967295"))
        advice = "root in a user namespace may not use BPF; run allocprof on the host";
    else if (cause == EPERM)
        advice = "a seccomp filter or security module forbids BPF; run allocprof outside it";
    else if (is_too_old())
        advice = "Linux 6.1 or later is needed";
    return g_strdup_printf("%s; %s", g_strerror(cause), advice);
}

bool check_btf(GError **error)
{
    return access("/sys/kernel/btf/vmlinux", R_OK) == 0 ||
           fail(error, "the kernel has no BTF (/sys/kernel/btf/vmlinux); mount /sys, or use a "
                       "kernel built with CONFIG_DEBUG_INFO_BTF");
}

int uprobe_event_type(void)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/sys/bus/event_source/devices/uprobe/type", &text, NULL, NULL))
        return -1;
    return (int)g_ascii_strtoll(text, NULL, 10);
}

bool check_uprobes(GError **error)
{
    return uprobe_event_type() >= 0 ||
           fail(error, "the kernel has no uprobes (/sys/bus/event_source/devices/uprobe); use a "
                       "kernel built with CONFIG_UPROBE_EVENTS");
}

bool check_proc(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);

    return (self && g_ascii_strtoll(self, NULL, 10) == getpid()) ||
           fail(error, "/proc does not show allocprof's PID namespace; run "
                       "'mount -t proc proc /proc' in it");
}

int create_multi_link(const struct multi_link *link)
{
    struct {
        uint32_t program, target, attach_type, flags;
        uint64_t path, offsets, semaphores, cookies;
        uint32_t count, probe_flags, pid, padding;
    } request = {
        .program = link->program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)link->path,
        .offsets = (uintptr_t)link->offsets,
        .semaphores = (uintptr_t)link->semaphores,
        .cookies = (uintptr_t)link->cookies,
        .count = link->count,
        .probe_flags = link->on_return,
        .pid = link->pid,
    };

    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

bool has_sound_multi_links(void)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                                  {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
    uint64_t offset = 0;

    if (getenv("ALLOCPROF_NO_MULTI_LINKS"))
        return false;
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_zero, 2, &options);
    struct multi_link trial = {.program = program, .path = "/", .offsets = &offset, .count = 1};

    if (program < 0)
        return false;
    /* A kernel that has them objects to the directory. The filter's fix also refused PID -1. */
    bool exist = create_multi_link(&trial) < 0 && errno == EBADF;

    trial.pid = -1;
    bool sound = exist && create_multi_link(&trial) < 0 && errno == EINVAL;

    close(program);
    return sound;
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && getenv("ALLOCPROF_DEBUG") ? vfprintf(stderr, format, arguments)
                                                             : 0;
}

void quieten_libbpf(void)
{
    libbpf_set_print(print_libbpf);
}
