#include "probe/stack_sample.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target/procfs.h"

#define PERIOD_NS 20000
#define STEP_MS 5
#define STACK_BYTES (65536 - 1024) /* a record's size has 16 bits */
#define RING_BYTES (PAGE_BYTES + (128 << 10))

static const int sampled_registers[] = {DWARF_SAMPLED_REGISTERS};

struct record {
    struct perf_event_header header;
    uint64_t abi;
    uint64_t registers[G_N_ELEMENTS(sampled_registers)];
    uint64_t room;
    uint8_t stack[STACK_BYTES];
    uint64_t copied;
};

static int open_event(pid_t thread, bool skips_kernel)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attributes),
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_period = PERIOD_NS,
                                         .sample_type =
                                             PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                         .disabled = true,
                                         .exclude_kernel = skips_kernel,
                                         .wakeup_events = 1,
                                         .sample_regs_user = SAMPLED_REGISTER_MASK,
                                         .sample_stack_user = STACK_BYTES};

    return (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool read_record(const struct perf_event_mmap_page *ring, struct registers *registers,
                        struct copied_memory *stack)
{
    const struct record *record = (const void *)((const char *)ring + ring->data_offset);

    if (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) < sizeof(*record) ||
        record->header.type != PERF_RECORD_SAMPLE || record->header.size != sizeof(*record) ||
        record->abi != PERF_SAMPLE_REGS_ABI_64)
        return false;
    *registers = (struct registers){0};
    for (size_t i = 0; i < G_N_ELEMENTS(sampled_registers); i++)
        register_set(registers, sampled_registers[i], record->registers[i]);
    *stack = (struct copied_memory){registers->values[DWARF_STACK_POINTER], record->copied,
                                    g_memdup2(record->stack, record->copied)};
    return true;
}

static bool is_runnable(pid_t thread)
{
    g_autofree char *state = proc_status_text(thread, "State");

    return state && state[strspn(state, " \t")] == 'R';
}

/* On a loaded machine, a thread may wait long for a processor. */
static bool await_sample(int event, pid_t thread, gint64 deadline)
{
    while (poll(&(struct pollfd){event, POLLIN, 0}, 1, STEP_MS) <= 0)
        if (!is_runnable(thread) || g_get_monotonic_time() > deadline)
            return false;
    return true;
}

bool stack_sample_take(pid_t thread, gint64 deadline, struct registers *registers,
                       struct copied_memory *stack)
{
    if (g_get_monotonic_time() > deadline || !is_runnable(thread))
        return false;
    int event = open_event(thread, false);

    /* Only the privileged may sample a thread while it is in the kernel. */
    if (event < 0 && (event = open_event(thread, true)) < 0)
        return false;
    void *ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    /* The event disables itself after one sample. */
    bool is_taken = ring != MAP_FAILED && ioctl(event, PERF_EVENT_IOC_REFRESH, 1) == 0 &&
                    await_sample(event, thread, deadline) && read_record(ring, registers, stack);

    if (ring != MAP_FAILED)
        munmap(ring, RING_BYTES);
    close(event);
    return is_taken;
}
