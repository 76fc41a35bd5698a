#include "snapshot/root_places.h"

#include "allocator/heaps.h"
#include "processor.h"
#include "snapshot/stacks.h"
#include "source/sampler/sampler.h"

#define SMALL_LIBRARY (1 << 20)

/* It may have been made read-only since. In a file's code, only our own probes are written. */
static bool may_hold_pointers(const struct vma *mapping)
{
    if (mapping->is_shared)
        return mapping->is_writable && mapping->resident;
    return mapping->written &&
           (mapping->is_anonymous || mapping->is_writable || !mapping->is_executable);
}

void visit_written(const struct space *space, struct range range, range_visitor *visit, void *data)
{
    const GArray *mappings = space_mappings(space);
    const struct vma *all = (const struct vma *)mappings->data;
    const struct vma *first = last_starting_by(mappings, range.start);

    for (guint i = first ? first - all : 0; i < mappings->len && all[i].range.start < range.end;
         i++)
        if (may_hold_pointers(&all[i]) && all[i].range.end > range.start)
            visit(data, (struct range){MAX(range.start, all[i].range.start),
                                       MIN(range.end, all[i].range.end)});
}

struct range stack_of(const GArray *stacks, const struct thread_state *thread)
{
    uint64_t pointer = thread->stack_pointer;
    const struct thread_stack *stack = stack_at(stacks, pointer);

    if (!stack)
        return (struct range){0};
    uint64_t start = thread->is_running        ? 0
                     : thread->has_called_exit ? pointer
                                               : pointer - RED_ZONE;

    return (struct range){MAX(start, stack->range.start), stack->range.end};
}

struct range locals_of(const struct space *space, const GArray *stacks,
                       const struct thread_state *thread)
{
    uint64_t record = thread->thread_pointer;
    const struct vma *mapping = space_mapping_at(space, record);

    /* Those of a thread that was created lie at the top of its stack. */
    if (!mapping || (stack_at(stacks, record) &&
                     stack_at(stacks, record) == stack_at(stacks, thread->stack_pointer)))
        return (struct range){0};
    return (struct range){record - MIN(BELOW_THREAD_POINTER, record - mapping->range.start),
                          MIN(record + ABOVE_THREAD_POINTER, mapping->range.end)};
}

/* The heap may have grown since its mappings were listed. */
bool may_be_on_heap(const struct space *space, uint64_t word)
{
    const struct vma *below = last_starting_by(space_mappings(space), word);
    const struct vma *mapping = space_mapping_at(space, word);

    return mapping ? mapping->is_anonymous : below && word >> ADDRESS_BITS == 0 && word % 8 == 0;
}

bool file_is_only_allocator(const struct loaded_file *file)
{
    return !file->is_program && is_allocator_library(file->name);
}

bool file_is_runtime(const struct loaded_file *file)
{
    static const char *const prefixes[] = {"ld-",    "libpthread", "libstdc++",
                                           "libc++", "libgcc_s",   "libstd-"};

    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(file->name, prefixes[i]) && strstr(file->name, ".so"))
            return true;
    return file->is_libc || file_is_only_allocator(file);
}

/* The sampler may be a copy under any name. Its table of picks makes its data unusually large. */
bool file_is_sampler(const struct space *space, struct loaded_file *file)
{
    bool is_worth_opening = file->data.end - file->data.start > SMALL_LIBRARY &&
                            file->data.start - file->code < SMALL_LIBRARY;
    struct binary *binary = is_worth_opening ? file_binary(space, file) : NULL;

    return binary ? is_sampler(binary) : strstr(file->name, "liballocprof-") != NULL;
}
