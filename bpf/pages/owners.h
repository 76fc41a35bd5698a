/* Which row owns each page, by address. Ranges are in pages, and leave out their end. */
#pragma once

#include "core/ledger.h"
#include "pages/abi.h"

#define MOST_MOVED_SPANS (1 << 20)

HASH_MAP(spans, struct span_key, struct span, 1);
ARRAY_MAP(page_totals, struct page_totals, 1);

static __always_inline struct page_totals *get_page_totals(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&page_totals, &zero);
}

/* Every page is followed until a quarter of the spans are in use; then half as many at each 16th.
 */
static __always_inline __u32 current_doubling(const struct page_totals *totals)
{
    __s64 sixteenths = 16 * (__u64)totals->spans / config.max_spans;

    return sixteenths < 4 ? 0 : (sixteenths - 3) & 15;
}

static __always_inline bool is_picked(__u32 image, __u64 index, __u32 doubling)
{
    return !(mix(mix(image, index), 0) >> 32 & ((1 << doubling) - 1));
}

/* Where blocks are followed too, the peak is theirs. */
__noinline int add_to_row(__u32 pid, __u64 key, __s64 bytes)
{
    struct row *row = bpf_map_lookup_elem(&rows, &key);
    struct process *p = bpf_map_lookup_elem(&processes, &pid);
    struct control *c = get_control();

    if (!row || !p || !c)
        return 0;
    if (config.frees)
        __sync_fetch_and_add(&row->tally[TALLY_LIVE_BYTES], bytes);
    else
        add_to_level(c, p, row->tally, bytes);
    return 0;
}

/* A change of owner for a range. */
struct change {
    __u64 first, end;
    __u64 row;  /* 0 releases the pages */
    __u64 mask; /* of the pages in each span that it is for */
    __u32 image, pid;
    __u32 doubling;
    __u32 keeps_owners;
    __s64 gained;
    /* Neighbours mostly have one owner, whose loss is summed here. */
    __u64 loser;
    __s64 lost;
};

static __always_inline void settle_loss(struct change *change)
{
    if (change->lost)
        add_to_row(change->pid, change->loser, -change->lost);
    change->lost = 0;
}

static __always_inline struct span *create_span(struct span_key *key)
{
    static const struct span blank; /* too large for the stack */
    struct page_totals *totals = get_page_totals();
    struct span *span = bpf_map_lookup_elem(&spans, key);

    if (span || !totals)
        return span;
    if (bpf_map_update_elem(&spans, key, &blank, BPF_NOEXIST) == 0)
        __sync_fetch_and_add(&totals->spans, 1);
    span = bpf_map_lookup_elem(&spans, key);
    if (!span)
        __sync_fetch_and_add(&totals->dropped, 1);
    return span;
}

static __always_inline void delete_span(const struct span_key *key)
{
    struct page_totals *totals = get_page_totals();

    if (totals && bpf_map_delete_elem(&spans, key) == 0)
        __sync_fetch_and_add(&totals->spans, -1);
}

__noinline int change_page(struct change *change, struct span *span, __u64 slot)
{
    barrier_var(slot);
    if (!change || !span || slot >= SPAN_PAGES || !(change->mask >> slot & 1) ||
        (change->keeps_owners && span->row[slot]))
        return 0;
    __u64 old_bytes = 1ULL << (PAGE_BITS + (span->doubling[slot] & 15));
    __u64 old = __sync_lock_test_and_set(&span->row[slot], change->row);

    span->doubling[slot] = change->doubling;
    change->gained += 1ULL << (PAGE_BITS + (change->doubling & 15));
    if (!old)
        return 0;
    if (old != change->loser)
        settle_loss(change);
    change->loser = old;
    change->lost += old_bytes;
    return 0;
}

__noinline int change_span(struct change *change, __u64 index)
{
    if (!change || (change->row && !is_picked(change->image, index, change->doubling)))
        return 0;
    struct span_key key = {index, change->image, change->pid};
    struct span *span = change->row ? create_span(&key) : bpf_map_lookup_elem(&spans, &key);
    __u64 base = index * SPAN_PAGES, first = change->first > base ? change->first - base : 0;

    if (!span)
        return 0;
    if (change->row)
        span->changed_at = bpf_ktime_get_ns();
    for (__u64 i = 0; i < SPAN_PAGES && first + i < SPAN_PAGES && base + first + i < change->end;
         i++)
        change_page(change, span, first + i);
    /* Another thread may be about to write to a span that reaches outside the range. */
    if (!change->row && change->mask == ~0ULL && !first && base + SPAN_PAGES <= change->end)
        delete_span(&key);
    return 0;
}

static long change_nth_span(__u64 step, struct change *change)
{
    change_span(change, change->first / SPAN_PAGES + step);
    return 0;
}

static long change_listed_span(void *map, struct span_key *key, struct span *span,
                               struct change *change)
{
    if (key->image == change->image && key->index >= change->first / SPAN_PAGES &&
        key->index * SPAN_PAGES < change->end)
        change_span(change, key->index);
    return 0;
}

static __always_inline __u64 spans_between(__u64 first, __u64 end)
{
    return first < end ? (end - 1) / SPAN_PAGES - first / SPAN_PAGES + 1 : 0;
}

/* Gives pages to `row`. A process is named by its image and PID, as one word. */
__noinline int own_pages(__u64 process, __u64 first, __u32 count, __u64 row, __u32 keeps_owners)
{
    struct page_totals *totals = get_page_totals();

    if (!totals)
        return 0;
    struct change change = {.first = first,
                            .end = first + count,
                            .row = row,
                            .mask = ~0ULL,
                            .image = process >> 32,
                            .pid = process,
                            .doubling = current_doubling(totals),
                            .keeps_owners = keeps_owners};

    if (change.doubling > totals->most_doubling)
        totals->most_doubling = change.doubling;
    bpf_loop(spans_between(change.first, change.end), change_nth_span, &change, 0);
    settle_loss(&change);
    add_to_row(change.pid, row, change.gained);
    return 0;
}

__noinline int release_pages(__u64 process, __u64 first, __u64 end, __u64 mask)
{
    struct change change = {
        .first = first, .end = end, .mask = mask, .image = process >> 32, .pid = process};
    __u64 count = spans_between(first, end);

    /* A reservation may span terabytes. */
    if (count > config.max_spans)
        bpf_for_each_map_elem(&spans, change_listed_span, &change, 0);
    else
        bpf_loop(count, change_nth_span, &change, 0);
    settle_loss(&change);
    return 0;
}

struct move {
    __u64 first, end;
    __u64 distance;
    __u64 now;
    __u32 image, pid;
};

__noinline int move_page(struct move *move, struct span *from, __u64 page)
{
    __u64 slot = page % SPAN_PAGES;

    barrier_var(slot);
    if (!move || !from || slot >= SPAN_PAGES || page < move->first || page >= move->end)
        return 0;
    __u64 row = __sync_lock_test_and_set(&from->row[slot], 0), doubling = from->doubling[slot];
    struct span_key key = {(page + move->distance) / SPAN_PAGES, move->image, move->pid};
    struct span *to = row ? create_span(&key) : NULL;

    slot = (page + move->distance) % SPAN_PAGES;
    barrier_var(slot);
    if (to && slot < SPAN_PAGES) {
        __u64 old_doubling = to->doubling[slot];

        to->changed_at = move->now;
        to->doubling[slot] = doubling;
        row = __sync_lock_test_and_set(&to->row[slot], row);
        doubling = old_doubling;
    }
    if (row)
        add_to_row(move->pid, row, -(1LL << (PAGE_BITS + (doubling & 15))));
    return 0;
}

static long move_nth_span(__u64 step, struct move *move)
{
    struct span_key key = {move->first / SPAN_PAGES + step, move->image, move->pid};
    struct span *from = bpf_map_lookup_elem(&spans, &key);
    __u64 base = key.index * SPAN_PAGES;

    if (!from)
        return 0;
    for (__u64 i = 0; i < SPAN_PAGES; i++)
        move_page(move, from, base + i);
    if (base >= move->first && base + SPAN_PAGES <= move->end)
        delete_span(&key);
    return 0;
}

__noinline int move_pages(__u64 process, __u64 first, __u64 end, __u64 to)
{
    struct move move = {first, end, to - first, bpf_ktime_get_ns(), process >> 32, process};
    __u64 count = spans_between(first, end);

    if (count <= MOST_MOVED_SPANS)
        bpf_loop(count, move_nth_span, &move, 0);
    return 0;
}
