#include "snapshot/stack_copies.h"

#include "probe/stack_sample.h"
#include "snapshot/stacks.h"
#include "target/procfs.h"

#define MAX_COPY_BYTES (8 << 20)
#define MAX_ALL_BYTES (32 << 20)
#define ROUNDS 12
#define ROUNDS_PER_SAMPLING 3
/* The heap changes meanwhile, so only the thread that most often owns it is awaited long. */
#define MAIN_SAMPLING_US (2L * G_USEC_PER_SEC)
#define OTHER_SAMPLING_US 50000

struct copying {
    struct scan *scan;
    GArray *copies;
    GHashTable *done; /* struct thread_stack */
    size_t bytes;
    gint64 start;
    bool has_main_thread;
};

/* NULL if it is copied already, or is no stack that we know. */
static const struct thread_stack *wanted_stack(const struct copying *copying, uint64_t pointer)
{
    const struct thread_stack *stack = stack_at(copying->scan->stacks, pointer);

    return stack && !g_hash_table_contains(copying->done, stack) ? stack : NULL;
}

/* Takes over the copy's bytes. */
static void keep(struct copying *copying, struct stack_copy copy)
{
    const struct thread_stack *stack = wanted_stack(copying, copy.memory.start);
    const struct vma *mapping = space_mapping_at(copying->scan->space, copy.memory.start);

    if (!stack) {
        g_free(copy.memory.bytes);
        return;
    }
    copy.is_main_thread = mapping && g_str_equal(mapping->path, "[stack]");
    copying->has_main_thread |= copy.is_main_thread;
    g_hash_table_add(copying->done, (void *)stack);
    g_array_append_val(copying->copies, copy);
}

static struct registers registers_of(const struct thread_state *thread)
{
    static const int preserved[] = {DWARF_PRESERVED_REGISTERS};
    static const int scratch[] = {DWARF_SCRATCH_REGISTERS};
    bool has_all = thread->thread_pointer; /* which /proc does not tell */
    struct registers registers = {0};

    register_set(&registers, DWARF_STACK_POINTER, thread->stack_pointer);
    register_set(&registers, DWARF_PROGRAM_COUNTER, thread->program_counter);
    for (size_t i = 0; i < G_N_ELEMENTS(preserved) && has_all; i++)
        register_set(&registers, preserved[i], thread->preserved[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(scratch) && has_all && !thread->has_called_exit; i++)
        register_set(&registers, scratch[i], thread->scratch[i]);
    return registers;
}

/* It has no bytes if it is not wanted, or there is no room. */
static struct stack_copy copy_stack(struct copying *copying, const struct thread_state *thread)
{
    const struct thread_stack *stack = wanted_stack(copying, thread->stack_pointer);
    uint64_t end = !stack ? 0 : stack->record ? stack->record : stack->range.end;
    size_t size = MIN(end - MIN(end, thread->stack_pointer), MAX_COPY_BYTES);

    if (!size || copying->bytes + size > MAX_ALL_BYTES)
        return (struct stack_copy){0};
    struct stack_copy copy = {
        {thread->stack_pointer, size, g_malloc(size)}, registers_of(thread), false};

    copying->bytes += size;
    space_read(copying->scan->space, copy.memory.start, copy.memory.bytes, size);
    return copy;
}

/* The thread that is held at its exit may be on its way to rest, but not back to user space. */
static bool has_rested(const struct scan *scan, const struct thread_state *before,
                       const struct thread_state *after)
{
    return scan->request->is_held ||
           (after && !before->is_on_processor && !after->is_on_processor &&
            before->switches == after->switches && before->stack_pointer == after->stack_pointer);
}

/* Copies the stacks of the threads that do not run meanwhile. Returns whether any did run. */
static bool copy_resting(struct copying *copying)
{
    const struct scan_request *request = copying->scan->request;
    g_autoptr(GArray) before = thread_list(request->lister, request->pid);
    g_autoptr(GArray) copies = ARRAY_OF(struct stack_copy);
    g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
    bool has_any_run = false;

    space_drop_cache(copying->scan->space);
    FOR_EACH (const struct thread_state, thread, before)
        g_array_append_vals(copies, (struct stack_copy[]){copy_stack(copying, thread)}, 1);

    g_autoptr(GArray) after = thread_list(request->lister, request->pid);

    FOR_EACH (struct thread_state, thread, after)
        g_hash_table_insert(by_id, GUINT_TO_POINTER(thread->id), thread);
    FOR_EACH (const struct stack_copy, copy, copies) {
        const struct thread_state *thread =
            &g_array_index(before, struct thread_state, INDEX_OF(copy));

        if (has_rested(copying->scan, thread,
                       g_hash_table_lookup(by_id, GUINT_TO_POINTER(thread->id)))) {
            keep(copying, *copy);
        } else if (copy->memory.bytes) {
            has_any_run = true;
            copying->bytes -= copy->memory.size;
            g_free(copy->memory.bytes);
        }
    }
    /* /proc has no registers of a thread that runs. */
    return has_any_run || (!request->lister && proc_any_thread_runs(request->pid));
}

static void sample(struct copying *copying, pid_t thread, gint64 deadline)
{
    struct stack_copy copy;

    if (stack_sample_take(thread, deadline, &copy.registers, &copy.memory))
        keep(copying, copy);
}

static void sample_running(struct copying *copying)
{
    pid_t pid = copying->scan->request->pid;
    g_autoptr(GArray) threads = proc_threads(pid);

    FOR_EACH (const pid_t, thread, threads)
        if (*thread != pid)
            sample(copying, *thread, copying->start + OTHER_SAMPLING_US);
    if (!copying->has_main_thread)
        sample(copying, pid, copying->start + MAIN_SAMPLING_US);
}

static void release_copy(void *copy)
{
    g_free(((struct stack_copy *)copy)->memory.bytes);
}

GArray *stack_copies_take(struct scan *scan)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    struct copying copying = {scan, ARRAY_OF(struct stack_copy), done,
                              0,    g_get_monotonic_time(),      false};

    g_array_set_clear_func(copying.copies, release_copy);
    for (int round = 1; round <= ROUNDS && copy_resting(&copying); round++) {
        if (round % ROUNDS_PER_SAMPLING)
            continue;
        sample_running(&copying);
        if (copying.has_main_thread && g_get_monotonic_time() > copying.start + OTHER_SAMPLING_US)
            break;
    }
    return copying.copies;
}
