/*
 * Compares owners with the page tables. Nothing else can as a process exits unheld, and nothing
 * else shows that a page which was freed lazily has been written again: that causes no fault.
 */
#pragma once

#include "arch_page_tables.h"
#include "pages/owners.h"

#define ENTRIES_AT_ONCE 8 /* which divides both a span and a table */

struct review {
    struct change change;
    __u64 base, root;
    __u64 table, above; /* the last table's number plus 1, and its entry_above() */
    /* A bit for each page of a span. */
    __u64 present; /* or swapped */
    __u64 written;
};

__noinline int read_entries(struct review *review, __u64 page, __u64 slot)
{
    __u64 entries[ENTRIES_AT_ONCE], present = 0, written = 0;

    if (!review)
        return 0;
    if (review->table != (page >> TABLE_BITS) + 1) {
        review->table = (page >> TABLE_BITS) + 1;
        review->above = entry_above(review->base, review->root, page);
    }
    if (leads_to_table(review->above))
        bpf_probe_read_kernel(entries, sizeof(entries),
                              (void *)place_of_entry(review->base, review->above, page));
    else
        for (int i = 0; i < ENTRIES_AT_ONCE; i++)
            entries[i] = review->above;
    /* Without branches, which would multiply the verifier's work. */
    for (int i = 0; i < ENTRIES_AT_ONCE; i++) {
        __u64 entry = entries[i], negated = -entry, is_written = -written_bits(entry);

        barrier_var(negated);
        barrier_var(is_written);
        present |= (entry | negated) >> 63 << i;
        written |= is_written >> 63 << i;
    }
    review->present |= present << (slot & 63);
    review->written |= written << (slot & 63);
    return 0;
}

__noinline int read_span(struct review *review, __u64 index)
{
    if (!review)
        return 0;
    review->present = review->written = 0;
    for (__u64 slot = 0; slot < SPAN_PAGES; slot += ENTRIES_AT_ONCE)
        read_entries(review, index * SPAN_PAGES + slot, slot);
    return 0;
}

static __always_inline bool has_lazy_pages(__u32 image)
{
    __u64 key = lazy_row(image);
    const struct row *row = bpf_map_lookup_elem(&rows, &key);

    return row && row->tally[TALLY_LIVE_BYTES];
}

/* Its action is RELEASE for the pages that are gone, or TAKE_BACK for those that were written. */
static long review_next_span(__u64 step, struct review *review)
{
    struct change *change = &review->change;

    if (search_is_over(&change->search))
        return 1;
    __u64 index = search_on(&change->search);

    if (index == NO_SPAN)
        return 0;
    read_span(review, index);
    change_span(change, index,
                pages_in_range(&change->search, index) &
                    (change->action == RELEASE ? ~review->present : review->written));
    return 0;
}

__noinline int review_pages(const struct process *p, __u64 first, __u64 end, __u32 action)
{
    struct page_totals *totals = get_page_totals();

    if (!p || !totals || !totals->memory_base || !p->inherited.pages.memory ||
        (action == TAKE_BACK && !has_lazy_pages(p->image)))
        return 0;
    struct mm_struct *mm = (void *)p->inherited.pages.memory;
    struct review review = {{begin_search(name_of(p), first, end), .action = action},
                            .base = totals->memory_base,
                            .root = (__u64)BPF_CORE_READ(mm, pgd)};

    bpf_loop(MOST_STEPS, review_next_span, &review, 0);
    settle(&review.change);
    return 0;
}

__noinline int owns(const struct page_span *span, __u64 slot, __u64 mask)
{
    barrier_var(slot);
    return span && slot < SPAN_PAGES && mask >> slot & 1 && span->row[slot];
}

static long end_at_first_table(__u64 step, struct search *search)
{
    if (search_is_over(search))
        return 1;
    struct span_key key = {search_on(search), search->image, search->pid};
    const struct page_span *span = key.index != NO_SPAN ? bpf_map_lookup_elem(&spans, &key) : NULL;
    __u64 mask = pages_in_range(search, key.index);

    for (__u64 slot = 0; span && slot < SPAN_PAGES; slot++) {
        if (owns(span, slot, mask)) {
            search->end = (((key.index * SPAN_PAGES + slot) >> TABLE_BITS) + 1) << TABLE_BITS;
            return 1;
        }
    }
    return 0;
}

/* The end of the first table that has owned pages of a range, or else of the range. */
__noinline __u64 end_of_first_table(__u64 process, __u64 first, __u64 end)
{
    struct search search = begin_search(process, first, end);

    bpf_loop(MOST_STEPS, end_at_first_table, &search, 0);
    return search.end < end ? search.end : end;
}

/*
 * Once for each image, before the kernel takes its memory apart. The kernel may have begun on the
 * range from `first` to `end`, and tells of that as soon as it has been through one table.
 */
static __always_inline void review_at_end(struct process *p, __u64 first, __u64 end)
{
    struct page_totals *totals = get_page_totals();

    if (!totals || !totals->memory_base ||
        __sync_lock_test_and_set(&p->inherited.pages.final_image, p->image) == p->image)
        return;
    review_pages(p, 0, first, RELEASE);
    review_pages(p, end_of_first_table(name_of(p), first, end), END_OF_PAGES, RELEASE);
    review_pages(p, 0, END_OF_PAGES, TAKE_BACK);
}

/* Nothing is mapped just below the base. */
static long try_base(__u64 step, __u64 *base)
{
    __u8 byte;

    if (bpf_probe_read_kernel(&byte, 1, (void *)*base) == 0)
        return 1;
    *base += BASE_ALIGNMENT;
    return 0;
}

/*
 * Finds totals.memory_base, which only some kernels have a symbol for. No physical address is above
 * `most`. As a proof, the tables must lead from the caller's `address` to `word`.
 */
static __always_inline void find_memory_base(__u64 most, __u64 address, __u64 word)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct page_totals *totals = get_page_totals();
    __u64 root = (__u64)BPF_CORE_READ(task, mm, pgd), page = address >> PAGE_BITS;
    __u64 base =
        root - LOWEST_BASE(root) > most ? (root - most) & -BASE_ALIGNMENT : LOWEST_BASE(root);

    bpf_loop((root - base) / BASE_ALIGNMENT, try_base, &base, 0);

    __u64 above = entry_above(base, root, page);
    __u64 entry = leads_to_table(above) ? kernel_word(place_of_entry(base, above, page)) : 0;

    if (totals && entry & ENTRY_PRESENT && kernel_word(base + ENTRY_ADDRESS(entry)) == word)
        totals->memory_base = base;
}
