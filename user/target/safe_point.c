#include "target/safe_point.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binary/elf/symbols.h"
#include "processor.h"
#include "target/procfs.h"

#define SAMPLE_NS 50000
#define QUIET_US 20000
#define FRAME_ROOM 16384
#define MUSL_CONDITION_WAIT 2

/* An allocator, the loader, or what they call while they hold a lock. */
static bool may_hold_lock(struct module *module)
{
    return binary_function(module->binary, "malloc") ||
           g_regex_match_simple(
               "^(ld-|lib(m|dl|rt|pthread|gcc_s|stdc\\+\\+|c\\+\\+(abi)?|unwind)[-.]|"
               "(memfd:)?liballocprof)",
               module->name, 0, 0);
}

/* The C library may call the allocator through the program's stubs, which come before its code. */
static void add_code(GArray *code, const struct mapping *mapping)
{
    struct range range = mapping->range;
    GElf_Shdr text;

    if (binary_section(mapping->module->binary, ".text", &text))
        range.start = MAX(range.start, mapping->bias + text.sh_addr);
    if (range.start < range.end)
        g_array_append_val(code, range);
}

struct safe_places safe_places_of(const struct image *image)
{
    struct safe_places places = {ARRAY_OF(struct range), image_uses_musl(image), false};

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (!may_hold_lock(mapping->module))
            add_code(places.code, mapping);
    return places;
}

static bool is_safe_code(const void *places, uint64_t pc)
{
    const struct range *range = last_starting_by(((const struct safe_places *)places)->code, pc);

    return range && pc < range->end;
}

/* None of these returns early with part of its work done, and no allocator waits in one. */
static bool is_safe_wait(const struct safe_places *places, const struct activity *activity)
{
    static const long waits[] = {
        SYS_read,          SYS_readv,           SYS_recvfrom,   SYS_recvmsg,
        SYS_accept,        SYS_accept4,         SYS_ppoll,      SYS_pselect6,
        SYS_epoll_pwait,   SYS_epoll_pwait2,    SYS_nanosleep,  SYS_clock_nanosleep,
        SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_wait4,      SYS_waitid,
        SYS_msgrcv,        SYS_semop,           SYS_semtimedop, OLDER_WAIT_CALLS};
    uint64_t operation = activity->arguments[1] & FUTEX_CMD_MASK;

    /* Condition variables and joins wait like this, and the locks of allocators do not. */
    if (activity->call == SYS_futex)
        return operation == FUTEX_WAIT_BITSET ||
               (places->is_musl && operation == FUTEX_WAIT &&
                (uint32_t)activity->arguments[2] == MUSL_CONDITION_WAIT);
    if ((activity->call == SYS_recvfrom && activity->arguments[3] & MSG_WAITALL) ||
        (activity->call == SYS_recvmsg && activity->arguments[2] & MSG_WAITALL))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(waits); i++)
        if (activity->call == waits[i])
            return true;
    return false;
}

/* The kernel keeps no account of how long these have waited. */
static bool would_be_prolonged(const struct activity *activity)
{
    long call = activity->call;

    if (IS_EPOLL_WAIT(call))
        return (int)activity->arguments[3] > 1000;
    return ((call == SYS_epoll_pwait2 || call == SYS_semtimedop) && activity->arguments[3]) ||
           (call == SYS_rt_sigtimedwait && activity->arguments[2]);
}

/* Asked before a stop, which would cut a long write short. */
static bool may_interrupt(const struct safe_places *places, pid_t tid)
{
    g_autofree char *text = proc_read(tid, "syscall");
    char *rest = text;
    struct activity activity = {.call =
                                    text && g_ascii_isdigit(*text) ? strtol(text, &rest, 10) : -1};

    for (size_t i = 0; activity.call >= 0 && i < G_N_ELEMENTS(activity.arguments); i++)
        activity.arguments[i] = strtoull(rest, &rest, 16);
    return activity.call == SYS_restart_syscall ||
           (is_safe_wait(places, &activity) &&
            (places->may_prolong || !would_be_prolonged(&activity)));
}

/* The end of the thread's own stack, or 0 if it is on another, which may have no room to spare. */
static uint64_t end_of_stack(const char *maps, const struct activity *activity)
{
    for (char *line = (char *)maps, *next; line && (next = strchr(line, '\n')); line = next + 1) {
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);

        if (activity->sp < start + FRAME_ROOM || activity->sp >= end)
            continue;
        if (activity->thread_pointer > activity->sp && activity->thread_pointer < end)
            return activity->thread_pointer;
        return memmem(line, next - line, " [stack]", strlen(" [stack]")) ? end : 0;
    }
    return 0;
}

static bool is_at_safe_point(const struct borrowed *thread, const struct safe_places *places,
                             const char *maps)
{
    struct activity activity;

    if (!borrow_activity(thread, &activity) ||
        !(activity.call < 0 ? is_safe_code(places, activity.pc) : is_safe_wait(places, &activity)))
        return false;
    uint64_t end = end_of_stack(maps, &activity);

    return end && borrow_all_interrupted(thread, end, is_safe_code, places);
}

/*
 * A timer that fires only in user space, so that no system call is disturbed. It sends a signal
 * that the thread ignores, and which stops it because it is traced. Returns -1 on failure.
 */
static int open_timer(pid_t tid)
{
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(timer),
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = SAMPLE_NS,
                                    .disabled = true,
                                    .exclude_kernel = true};
    int signal = proc_inert_signal(tid);
    int fd = signal ? (int)syscall(SYS_perf_event_open, &timer, tid, -1, -1, 0) : -1;

    if (fd >= 0 && (fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) ||
                    fcntl(fd, F_SETSIG, signal) || fcntl(fd, F_SETFL, O_ASYNC))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool stop_at_safe_point(struct borrowed *thread, pid_t tid, const struct safe_places *places,
                        gint64 patience_us)
{
    g_autofree char *maps = proc_read(tid, "maps");
    gint64 end = g_get_monotonic_time() + patience_us;

    while (g_get_monotonic_time() < end) {
        int timer = open_timer(tid);

        ioctl(timer, PERF_EVENT_IOC_REFRESH, 1);

        enum wait_result result = borrow_wait(thread, QUIET_US);

        close(timer);
        if (result == WAIT_RUNNING && may_interrupt(places, tid)) {
            borrow_interrupt(thread);
            result = borrow_wait(thread, G_USEC_PER_SEC);
        }
        if (result == WAIT_STOPPED && is_at_safe_point(thread, places, maps))
            return true;
        if (result == WAIT_LOST || (result == WAIT_STOPPED && !borrow_resume(thread)))
            break;
    }
    return false;
}
