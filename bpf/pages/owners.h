/* Which row owns each page, by address. Ranges are in pages, and leave out their end. */
#pragma once

#include "core/ledger.h"
#include "pages/spans.h"

#define NO_ROW 3 /* the owner of our own pages */

HASH_MAP(tagged, __u32, struct tagged_bytes, 1 << 16); /* by image */

static __always_inline __u64 name_of(const struct process *p)
{
    return (__u64)p->image << 32 | p->pid;
}

/* Every page is followed until a quarter of the spans are in use; then half as many at each 16th.
 */
static __always_inline __u32 current_doubling(const struct page_totals *totals)
{
    __s64 sixteenths = 16 * (__u64)totals->spans / config.parts.pages.max_spans;

    return sixteenths < 4 ? 0 : (sixteenths - 3) & 15;
}

static __always_inline bool is_picked(__u32 image, __u64 index, __u32 doubling)
{
    return !(mix(mix(image, index), 0) >> 32 & ((1 << doubling) - 1));
}

/* The key of the one row for all that an image has freed lazily. */
static __always_inline __u64 lazy_row(__u32 image)
{
    return mix(mix(0, image), PAGE_LAZY) | 1;
}

static __always_inline __s64 bytes_of(__u64 mark)
{
    return 1LL << (PAGE_BITS + MARK_DOUBLING(mark));
}

static __always_inline void add_to_tag(__u32 image, __u64 tag, __s64 bytes)
{
    static const struct tagged_bytes blank;
    struct tagged_bytes *sums = bpf_map_lookup_elem(&tagged, &image);

    if (!sums) {
        bpf_map_update_elem(&tagged, &image, &blank, BPF_NOEXIST);
        sums = bpf_map_lookup_elem(&tagged, &image);
    }
    barrier_var(tag);
    if (sums && tag < PAGE_TAGS)
        __sync_fetch_and_add(&sums->of[tag], bytes);
}

/* Where blocks are followed too, the peak is theirs. */
__noinline int add_to_owner(__u32 pid, __u64 owner, __u64 mark, __s64 bytes)
{
    struct process *p = bpf_map_lookup_elem(&processes, &pid);
    struct control *c = get_control();

    if (!p || !c)
        return 0;
    if (IS_LAZY(owner))
        owner = lazy_row(p->image);
    else if (MARK_TAG(mark))
        add_to_tag(p->image, MARK_TAG(mark), bytes);

    struct row *row = bpf_map_lookup_elem(&rows, &owner);

    if (row && config.frees)
        __sync_fetch_and_add(&row->tally[TALLY_LIVE_BYTES], bytes);
    else if (row)
        add_to_level(c, p, row->tally, bytes);
    return 0;
}

enum action {
    OWN,
    OWN_IF_FREE,
    RELEASE,
    FREE_LAZILY,
    TAKE_BACK, /* what was freed lazily */
    TAG,       /* the pages of one row */
};

struct change {
    struct search search;
    __u64 row;
    /* Neighbours mostly go from one owner to one other, and are counted together. */
    __u64 from, to;
    __u32 count;
    __u8 from_mark, to_mark;
    __u8 action, mark;
};

/* The loss comes first, or the total would pass through a false peak. */
static __always_inline void settle(struct change *change)
{
    __u32 pid = change->search.pid;

    if (!change->count)
        return;
    if (change->from)
        add_to_owner(pid, change->from, change->from_mark,
                     -bytes_of(change->from_mark) * change->count);
    if (change->to)
        add_to_owner(pid, change->to, change->to_mark, bytes_of(change->to_mark) * change->count);
    change->count = 0;
}

static __always_inline __u64 next_owner(const struct change *change, __u64 old)
{
    switch (change->action) {
    case OWN:
        return change->row;
    case OWN_IF_FREE:
        return old ? old : change->row;
    case RELEASE:
        return 0;
    case FREE_LAZILY:
        return old & ~1ULL;
    case TAKE_BACK:
        return old ? old | 1 : 0;
    default:
        return old;
    }
}

__noinline int change_page(struct change *change, struct page_span *span, __u64 slot, __u64 mask)
{
    barrier_var(slot);
    if (!change || !span || slot >= SPAN_PAGES || !(mask >> slot & 1))
        return 0;
    __u64 from = span->row[slot], to = next_owner(change, from);
    __u8 from_mark = span->mark[slot], to_mark = from_mark;

    if (change->action == OWN || (to && !from))
        to_mark = change->mark;
    else if (change->action == TAG && from == change->row)
        to_mark = change->mark | MARK_DOUBLING(from_mark);
    if ((to == from && to_mark == from_mark) ||
        __sync_val_compare_and_swap(&span->row[slot], from, to) != from)
        return 0;
    span->mark[slot] = to_mark;
    from_mark = from ? from_mark : 0;
    if ((from ^ change->from) | (to ^ change->to) | (from_mark ^ change->from_mark) |
        (to_mark ^ change->to_mark))
        settle(change);
    change->from = from;
    change->to = to;
    change->from_mark = from_mark;
    change->to_mark = to_mark;
    change->count++;
    return 0;
}

/* `mask` has a bit for each page to change. */
__noinline int change_span(struct change *change, __u64 index, __u64 mask)
{
    if (!change || !mask)
        return 0;
    struct span_key key = {index, change->search.image, change->search.pid};
    struct page_span *span =
        change->action <= OWN_IF_FREE ? create_span(&key) : bpf_map_lookup_elem(&spans, &key);

    if (!span)
        return 0;
    if (change->action <= OWN_IF_FREE || change->action == FREE_LAZILY)
        span->changed_at = bpf_ktime_get_ns();
    /* A fault changes one page. */
    if (!(mask & (mask - 1)))
        return change_page(change, span, __builtin_popcountll(mask - 1), mask);
    for (__u64 slot = 0; slot < SPAN_PAGES; slot++)
        change_page(change, span, slot, mask);
    /* Another thread may be about to write to a span that reaches outside the range. */
    if (change->action == RELEASE && mask == WHOLE_SPAN)
        delete_span(&key);
    return 0;
}

static long own_next_span(__u64 step, struct change *change)
{
    if (search_is_over(&change->search))
        return 1;
    __u64 index = change->search.next++;

    if (is_picked(change->search.image, index, MARK_DOUBLING(change->mark)))
        change_span(change, index, pages_in_range(&change->search, index));
    return 0;
}

/* Pages for a row. */
struct grant {
    __u64 first;
    __u64 row;
    __u32 count;
    __u8 action; /* OWN or OWN_IF_FREE */
    __u8 tag;
};

__noinline int own_pages(__u64 process, const struct grant *grant)
{
    struct page_totals *totals = get_page_totals();

    if (!totals || !grant)
        return 0;
    __u32 doubling = current_doubling(totals);
    struct change change = {begin_search(process, grant->first, grant->first + grant->count),
                            grant->row, .action = grant->action,
                            .mark = MARK(grant->tag, doubling)};

    if (doubling > totals->most_doubling)
        totals->most_doubling = doubling;
    /* The caller has seen that a single page is picked. */
    if (grant->count == 1)
        change_span(&change, change.search.next, 1ULL << grant->first % SPAN_PAGES);
    else
        bpf_loop(MOST_STEPS, own_next_span, &change, 0);
    settle(&change);
    return 0;
}

static long change_next_span(__u64 step, struct change *change)
{
    if (search_is_over(&change->search))
        return 1;
    __u64 index = search_on(&change->search);

    if (index != NO_SPAN)
        change_span(change, index, pages_in_range(&change->search, index));
    return 0;
}

/* Changes those that have an owner. Returns how many steps that took. */
__noinline long change_pages(__u64 process, __u64 first, __u64 end, __u32 action)
{
    struct change change = {begin_search(process, first, end), .action = action};
    long steps = bpf_loop(MOST_STEPS, change_next_span, &change, 0);

    settle(&change);
    return steps;
}

__noinline int release_in_span(__u64 process, __u64 index, __u64 mask)
{
    struct change change = {begin_search(process, 0, 0), .action = RELEASE};

    change_span(&change, index, mask);
    settle(&change);
    return 0;
}

__noinline int tag_pages(__u64 process, __u64 first, __u64 end, __u64 row, __u32 tag)
{
    struct change change = {begin_search(process, first, end), row, .action = TAG,
                            .mark = MARK(tag, 0)};

    bpf_loop(MOST_STEPS, change_next_span, &change, 0);
    settle(&change);
    return 0;
}

struct move {
    struct search search;
    __u64 distance;
    __u64 now;
};

__noinline int move_page(struct move *move, struct page_span *from, __u64 page)
{
    __u64 slot = page % SPAN_PAGES;

    barrier_var(slot);
    if (!move || !from || slot >= SPAN_PAGES || page < move->search.first ||
        page >= move->search.end)
        return 0;
    __u64 row = __sync_lock_test_and_set(&from->row[slot], 0), mark = from->mark[slot];
    struct span_key key = {(page + move->distance) / SPAN_PAGES, move->search.image,
                           move->search.pid};
    struct page_span *to = row ? create_span(&key) : NULL;

    slot = (page + move->distance) % SPAN_PAGES;
    barrier_var(slot);
    if (to && slot < SPAN_PAGES) {
        __u64 old_mark = to->mark[slot];

        to->changed_at = move->now;
        to->mark[slot] = mark;
        row = __sync_lock_test_and_set(&to->row[slot], row);
        mark = old_mark;
    }
    if (row)
        add_to_owner(move->search.pid, row, mark, -bytes_of(mark));
    return 0;
}

static long move_next_span(__u64 step, struct move *move)
{
    if (search_is_over(&move->search))
        return 1;
    struct span_key key = {search_on(&move->search), move->search.image, move->search.pid};
    struct page_span *from = key.index != NO_SPAN ? bpf_map_lookup_elem(&spans, &key) : NULL;

    if (!from)
        return 0;
    for (__u64 i = 0; i < SPAN_PAGES; i++)
        move_page(move, from, key.index * SPAN_PAGES + i);
    if (pages_in_range(&move->search, key.index) == WHOLE_SPAN)
        delete_span(&key);
    return 0;
}

/* Returns how many steps it took. */
__noinline long move_pages(__u64 process, __u64 first, __u64 end, __u64 to)
{
    struct move move = {begin_search(process, first, end), to - first, bpf_ktime_get_ns()};

    return bpf_loop(MOST_STEPS, move_next_span, &move, 0);
}
