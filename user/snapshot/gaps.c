#include "snapshot/gaps.h"

#include "profile/advice.h"
#include "profile/amounts.h"

static bool has_unwalked_heap(const struct scan *scan)
{
    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        if (g_str_equal(mapping->path, "[heap]") && mapping->resident > 16 * (int64_t)PAGE_BYTES)
            return !heaps_any_walked(scan->heaps);
    return false;
}

static void report_unlisted(const struct scan *scan, struct quality *quality, const char *allocator)
{
    const struct scan_request *request = scan->request;
    struct profile_process process = {
        .pid = request->pid, .heap = scan->collected, .traits = scan_traits(scan)};
    g_autofree char *advice = advice_on_holders(&process);

    diagnose(quality, DIAG_UNWALKED_ALLOCATOR, request->pid,
             "%s (%d) uses %s, whose blocks cannot be listed, so its heap counts as anonymous; %s",
             request->comm, request->pid, allocator, advice);
}

static void report_allocator(const struct scan *scan, struct quality *quality)
{
    const struct scan_request *request = scan->request;
    const char *name = scan->unwalked_allocator  ? scan->unwalked_allocator
                       : has_unwalked_heap(scan) ? "an unknown allocator"
                                                 : NULL;

    if (name && request->list_blocks)
        diagnose(quality, DIAG_UNWALKED_ALLOCATOR, request->pid,
                 "%s (%d) uses %s, whose free memory cannot be told from the program's, so "
                 "blocks in %s may be leaks too; for a strict check, run it on %s",
                 request->comm, request->pid, name,
                 request->has_older_blocks ? HOLDER_OLDER : HOLDER_ANONYMOUS,
                 default_allocator()->name);
    else if (name)
        report_unlisted(scan, quality, name);
}

static bool misses_blocks(const struct scan *scan)
{
    if (!scan_may_be_mid_change(scan))
        return scan->torn_bytes;
    /* A profile lists its own blocks, and the rest of the heap matters only as their holder. */
    return scan->torn_bytes > USUAL_TORN_BYTES && (!scan->listed || scan->anonymous_bytes);
}

void gaps_report(const struct scan *scan, struct quality *quality)
{
    const char *comm = scan->request->comm;
    pid_t pid = scan->request->pid;
    g_autofree char *damaged = format_bytes(scan->torn_bytes);
    g_autofree char *swapped = format_bytes(scan->swapped_bytes);

    report_allocator(scan, quality);
    if (scan->runtime.problem)
        diagnose(quality, DIAG_UNSUPPORTED_RUNTIME, pid,
                 "the objects of %s in %s cannot be listed: %s", scan->runtime.reader->title,
                 scan->runtime.file->name, scan->runtime.problem);
    /* Pages in swap are gaps in the heap too. */
    if (!scan->swapped_bytes && misses_blocks(scan))
        diagnose(quality, DIAG_DAMAGED_HEAP, pid,
                 "%s of the heap of %s (%d) %s, so its blocks there are missing%s", damaged, comm,
                 pid,
                 scan_may_be_mid_change(scan) ? "changed while it was read, or is damaged"
                                              : "is damaged",
                 scan_may_be_mid_change(scan) ? "" : ", and none is called a leak");
    if (space_is_exhausted(scan->space))
        diagnose(quality, DIAG_DAMAGED_HEAP, pid,
                 "reading %s (%d) was cut short, as its references led to many times its resident "
                 "memory, so the figures are partial",
                 comm, pid);
    if (scan->graph->is_full)
        diagnose(quality, DIAG_NOT_SCANNED, pid,
                 "%s (%d) has over a billion blocks, or too many pointers between them, so the "
                 "figures are partial",
                 comm, pid);
    if (scan->swapped_bytes)
        diagnose(quality, DIAG_SWAPPED_OUT, pid,
                 "%s of %s (%d) is swapped out and was left there, so blocks and references in it "
                 "are missing, and none is called a leak",
                 swapped, comm, pid);
    if (scan->is_restless && (!scan->request->deadline || scan->unsettled_bytes > USUAL_TORN_BYTES))
        diagnose(quality, DIAG_NOT_SCANNED, pid,
                 "%s (%d) moved its pointers so fast that any leaks are among " HOLDER_UNSETTLED
                 "; look again when it is less busy",
                 comm, pid);
    if (!scan->request->lister && scan->leaked_bytes)
        diagnose(quality, DIAG_NO_REGISTERS, pid,
                 "the registers of %s (%d) could not be read, so a block that only a register "
                 "holds is in " HOLDER_UNREACHABLE,
                 comm, pid);
}
