/* A patched page is a private copy, so dropping it brings back the file's own. */
#include <errno.h>
#include <sys/mman.h>

#include "image.h"
#include "processor.h"

#define RETRY_DELAY 4096 /* readings of the mean: about 64 MiB of allocations */

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

struct sampler_control control;
EXPORT_AS(SAMPLER_CONTROL, control);

/*
 * Some programs move their code to anonymous huge pages, which would come back as zeros. Only such
 * memory takes this advice.
 */
static bool is_of_file(uint64_t page)
{
    long error = advise(page, PAGE_BYTES, MADV_WIPEONFORK);

    if (!error) {
        advise(page, PAGE_BYTES, MADV_KEEPONFORK);
        __atomic_store_n(&control.may_undo, 0, __ATOMIC_SEQ_CST);
    }
    return error == -EINVAL;
}

static bool may_undo(void)
{
    return __atomic_load_n(&control.may_undo, __ATOMIC_SEQ_CST) && !current_mean();
}

/* Another's breakpoint or uprobe would be lost with the page. */
static bool has_only_hooks(const struct patched_page *page)
{
    return hash_page((const uint64_t *)page->address, page->patched) == page->hash;
}

/* Once the pages of the busy functions are gone, no hook may run again to drop the others. */
static bool may_drop_all(const struct patched_page *pages)
{
    while (pages->address && has_only_hooks(pages))
        pages++;
    return !pages->address;
}

static bool drop(const struct patched_page *page)
{
    if (!has_only_hooks(page) || !is_of_file(page->address))
        return false;
    long error = advise(page->address, PAGE_BYTES, MADV_DONTNEED);

    return !(error == -EINVAL ? advise(page->address, PAGE_BYTES, MADV_DONTNEED_LOCKED) : error);
}

void consider_undoing(struct thread *thread, const struct patched_page *pages)
{
    if (thread->gap.mean || !may_undo()) {
        thread->undo_delay = 0;
        return;
    }
    if (thread->undo_delay) {
        thread->undo_delay--;
        return;
    }
    __atomic_add_fetch(undoing_threads(), 1, __ATOMIC_SEQ_CST);
    bool has_dropped_all = may_drop_all(pages);

    for (; has_dropped_all && pages->address && may_undo(); pages++)
        has_dropped_all = drop(pages);
    __atomic_sub_fetch(undoing_threads(), 1, __ATOMIC_SEQ_CST);
    /* After a success, the next hook to come here may be another file's. */
    thread->undo_delay = has_dropped_all ? 0 : RETRY_DELAY;
}
