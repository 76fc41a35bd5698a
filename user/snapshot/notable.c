#include "snapshot/notable.h"

#include "profile/advice.h"
#include "profile/amounts.h"
#include "profile/collected_heap.h"

#define NOTABLE_LEAK (1 << 20)

static bool is_notable(const struct memory *memory, int64_t bytes, int parts)
{
    return bytes > NOTABLE_BYTES && bytes > memory->rss_end / parts;
}

static double percent(const struct memory *memory, int64_t bytes)
{
    return 100 * (double)bytes / (double)MAX(memory->rss_end, 1);
}

static void report_free(const struct scan *scan, const struct profile_process *process,
                        struct quality *quality)
{
    const struct memory *memory = &process->memory;
    const struct object_reader *reader = scan->runtime.reader;
    int64_t unused =
        memory->areas[AREA_MALLOC_FREE] + (reader ? memory->areas[reader->free_area] : 0);
    int64_t trimmable = MIN(scan->native.trimmable, memory->areas[AREA_MALLOC_FREE]);
    g_autofree char *amount = format_bytes(unused), *returned = format_bytes(trimmable);
    bool is_worth_trimming = trimmable > unused / 4;
    g_autofree char *remedy =
        is_worth_trimming
            ? g_strdup_printf("a call of %s in the program would give back %s",
                              scan->native.trim_call, returned)
            : g_strdup("few whole pages of it can be given back, but new blocks will reuse it");

    bool is_most = is_notable(memory, unused, 2);

    if (is_most || (is_worth_trimming && is_notable(memory, trimmable, 6)))
        diagnose(quality, DIAG_FRAGMENTATION, process->pid,
                 "%s of %s (%d) was freed, but its allocator has not given it back%s; %s", amount,
                 process->comm, process->pid,
                 is_most ? ", so the rows are not why it is large" : "", remedy);
}

static void report_lazily_freed(const struct profile_process *process, struct quality *quality)
{
    int64_t lazy = process->memory.areas[AREA_LAZY_FREE];
    g_autofree char *amount = format_bytes(lazy);

    if (is_notable(&process->memory, lazy, 5))
        diagnose(quality, DIAG_LAZY_FREE, process->pid,
                 "%s of %s (%d) is given back lazily, with MADV_FREE; it counts as resident until "
                 "the kernel is short of memory",
                 amount, process->comm, process->pid);
}

static void report_collected(const struct profile_process *process, struct quality *quality)
{
    if (!process->heap)
        return;
    int64_t bytes = process->memory.areas[process->heap->area];
    g_autofree char *amount = format_bytes(bytes);
    g_autofree char *lister = collected_heap_lister(process->heap, process->pid);
    g_autofree char *share =
        bytes ? g_strdup_printf("%s (%.0f%%)", amount, percent(&process->memory, bytes))
              : g_strdup("some of the anonymous memory");

    diagnose(quality, DIAG_COLLECTED_HEAP, process->pid,
             "%s of %s (%d) is %s, whose objects are in no row; list it with %s", share,
             process->comm, process->pid, process->heap->title, lister);
}

static void report_leaked(const struct scan *scan, const struct profile_process *process,
                          struct quality *quality)
{
    g_autofree char *amount = format_bytes(scan->leaked_bytes);
    g_autofree char *advice =
        process->heap || !advice_can_probe(process) ? NULL : advice_on_holders(process);

    if (scan_counters(scan) & HAS(LEAKED) && scan->leaked_bytes > NOTABLE_LEAK &&
        scan->leaked_bytes > scan->live_bytes / 20)
        diagnose_with(
            quality, DIAG_LEAKED, process->pid, advice,
            "%s of %s (%d), or %.0f%% of its live bytes, is leaked: nothing reachable points to it",
            amount, process->comm, process->pid,
            100 * (double)scan->leaked_bytes / (double)scan->live_bytes);
}

void notable_report(const struct scan *scan, const struct profile_process *process,
                    struct quality *quality)
{
    report_collected(process, quality);
    report_leaked(scan, process, quality);
    report_free(scan, process, quality);
    report_lazily_freed(process, quality);
}
