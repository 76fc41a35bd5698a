/* The map of spans, and how to find those of a range without trying every place in it. */
#pragma once

#include "core/maps.h"
#include "pages/abi.h"

/* A group of level 1 is 16 consecutive spans, one of level 2 is 16 of those, and so on. */
#define GROUP_BITS 4
#define GROUP_SIZE (1 << GROUP_BITS)
#define TOP_LEVEL 7
#define END_OF_PAGES (1ULL << (56 - PAGE_BITS))
#define MOST_STEPS (1 << 23) /* of bpf_loop */
#define NO_SPAN (~0ULL)

HASH_MAP(spans, struct span_key, struct page_span, 1);
/*
 * How many spans each group has, by a hash of the group. Groups that share a count only cost a
 * search some steps, and unlike the nodes of a tree, counts need no lock.
 */
ARRAY_MAP(span_counts, __u32, 1);
ARRAY_MAP(page_totals, struct page_totals, 1);

static __always_inline struct page_totals *get_page_totals(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&page_totals, &zero);
}

/* Neighbouring groups share a cache line. */
static __always_inline __u32 *count_of_group(__u32 image, __u64 level, __u64 index)
{
    __u64 group = index >> GROUP_BITS * level;
    __u32 slot =
        ((mix(mix(level << 32 | image, 0), group >> GROUP_BITS) >> 32) + group % GROUP_SIZE) %
        (SPAN_COUNTS_PER_SPAN * config.parts.pages.max_spans);

    return bpf_map_lookup_elem(&span_counts, &slot);
}

__noinline int count_span(__u32 image, __u64 index, __s32 change)
{
    struct page_totals *totals = get_page_totals();

    if (totals)
        __sync_fetch_and_add(&totals->spans, change);
    for (__u64 level = 1; level <= TOP_LEVEL; level++) {
        __u32 *count = count_of_group(image, level, index);

        if (count)
            __sync_fetch_and_add(count, change);
    }
    return 0;
}

static __always_inline struct page_span *create_span(struct span_key *key)
{
    static const struct page_span blank; /* too large for the stack */
    struct page_totals *totals = get_page_totals();
    struct page_span *span = bpf_map_lookup_elem(&spans, key);

    if (span || !totals)
        return span;
    if (bpf_map_update_elem(&spans, key, &blank, BPF_NOEXIST) == 0)
        count_span(key->image, key->index, 1);
    span = bpf_map_lookup_elem(&spans, key);
    if (!span)
        __sync_fetch_and_add(&totals->dropped, 1);
    return span;
}

static __always_inline void delete_span(const struct span_key *key)
{
    __u64 index = key->index;
    __u32 image = key->image;

    if (bpf_map_delete_elem(&spans, key) == 0)
        count_span(image, index, -1);
}

/* Through the spans that hold the pages from `first` up to `end`. */
struct search {
    __u64 first, end;
    __u64 next; /* a span's index */
    __u32 image, pid;
    __u32 level;
};

/* A process is named by its image and PID, as one word. */
static __always_inline struct search begin_search(__u64 process, __u64 first, __u64 end)
{
    return (struct search){
        first,         end,     first / SPAN_PAGES,
        process >> 32, process, end - first > GROUP_SIZE * SPAN_PAGES ? TOP_LEVEL : 0};
}

static __always_inline bool search_is_over(const struct search *search)
{
    return search->first >= search->end || search->next * SPAN_PAGES >= search->end ||
           search->next * SPAN_PAGES >= END_OF_PAGES;
}

/* Takes one step. Returns the index of a span that may exist, or NO_SPAN. */
__noinline __u64 search_on(struct search *search)
{
    if (!search)
        return NO_SPAN;
    __u64 level = search->level & TOP_LEVEL, index = search->next;
    __u32 *count = level ? count_of_group(search->image, level, index) : NULL;

    if (count && *count) {
        search->level = level - 1;
        return NO_SPAN;
    }
    __u64 next = ((index >> GROUP_BITS * level) + 1) << GROUP_BITS * level;

    search->next = next;
    for (__u64 above = 1; above <= TOP_LEVEL && !(next & ((1ULL << GROUP_BITS * above) - 1));
         above++)
        search->level = above;
    return level ? NO_SPAN : index;
}

/* A bit for each page of the span that is in the search's range. */
static __always_inline __u64 pages_in_range(const struct search *search, __u64 index)
{
    __u64 base = index * SPAN_PAGES;
    __u64 from = search->first > base ? search->first - base : 0;
    __u64 to = search->end - base < SPAN_PAGES ? search->end - base : SPAN_PAGES;

    return (1ULL << to) - (1ULL << from);
}

#define WHOLE_SPAN ((1ULL << SPAN_PAGES) - 1)
