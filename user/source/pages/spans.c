#include "source/pages/spans.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pages/abi.h"
#include "pages/pages.skel.h"
#include "target/procfs.h"

#define PRESENT_OR_SWAPPED (3ULL << 62)
/* A page has its owner a moment before it is mapped. */
#define SETTLING_NS 200000000
#define MOST_PHYSICAL_GAPS (2ULL << 40)

extern const struct bpf_code pages_code;

struct listed_span {
    struct span_key key;
    uint64_t changed_at;
    uint64_t owned; /* a bit for each page */
    bool has_lazy_pages;
};

struct listing {
    GHashTable *images;
    GArray *spans;
    uint64_t latest;
};

void spans_set_up(struct kernel *kernel)
{
    /* Shared, so that it is no part of a huge page. */
    uint64_t *proof =
        mmap(NULL, sizeof(*proof), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) << PAGE_BITS;

    if (proof == MAP_FAILED)
        return;
    *proof = (uint64_t)g_get_real_time();

    const uint64_t arguments[] = {2 * memory + MOST_PHYSICAL_GAPS, (uintptr_t)proof, *proof};

    kernel_run(kernel, PROGRAM(pages, set_up), arguments, sizeof(arguments));
    munmap(proof, sizeof(*proof));
}

static void list_span(void *data, const void *key, const void *value)
{
    const struct page_span *span = value;
    struct listing *listing = data;
    struct listed_span listed = {*(const struct span_key *)key, span->changed_at, 0, false};

    if (span->changed_at > listing->latest ||
        !g_hash_table_contains(listing->images, GUINT_TO_POINTER(listed.key.image)))
        return;
    for (int i = 0; i < SPAN_PAGES; i++) {
        listed.owned |= (uint64_t)(span->row[i] != 0) << i;
        listed.has_lazy_pages |= IS_LAZY(span->row[i]);
    }
    g_array_append_val(listing->spans, listed);
}

static int compare_images(const void *a, const void *b)
{
    const struct span_key *x = a, *y = b;

    return x->image != y->image ? (x->image > y->image) - (x->image < y->image)
                                : compare_starts(a, b);
}

static void check_span(struct kernel *kernel, int pagemap, const struct listed_span *span)
{
    uint64_t entries[SPAN_PAGES], gone = 0;

    if (pread(pagemap, entries, sizeof(entries), (off_t)(span->key.index * sizeof(entries))) !=
        sizeof(entries))
        return;
    for (int i = 0; i < SPAN_PAGES; i++)
        gone |= (uint64_t) !(entries[i] & PRESENT_OR_SWAPPED) << i;
    if (span->owned && !(span->owned & gone) && !span->has_lazy_pages)
        return;
    /* A full mask drops the span too. */
    const uint64_t arguments[] = {span->key.index, (uint64_t)span->key.pid << 32 | span->key.image,
                                  span->changed_at, span->owned & ~gone ? gone : ~0ULL,
                                  span->has_lazy_pages};

    kernel_run(kernel, PROGRAM(pages, mend_span), arguments, sizeof(arguments));
}

void spans_check(struct kernel *kernel, GHashTable *images, GHashTable *spared, bool is_last)
{
    g_autoptr(GArray) spans = ARRAY_OF(struct listed_span);
    struct listing listing = {images, spans,
                              is_last ? G_MAXINT64 : 1000 * g_get_monotonic_time() - SETTLING_NS};

    map_read(MAP(kernel, pages, spans), list_span, &listing);
    g_array_sort(spans, compare_images);

    const struct listed_span *span = (struct listed_span *)spans->data, *end = span + spans->len;

    while (span < end) {
        const struct image *image = g_hash_table_lookup(images, GUINT_TO_POINTER(span->key.image));
        bool is_final =
            image_has_ended(image) || g_hash_table_contains(spared, GUINT_TO_POINTER(image->id));
        int pagemap = is_final ? -1 : proc_open(image->thread, "pagemap", O_RDONLY);

        for (; span < end && span->key.image == image->id; span++)
            if (pagemap >= 0)
                check_span(kernel, pagemap, span);
        if (pagemap >= 0)
            close(pagemap);
    }
}

struct page_listing {
    uint32_t image;
    GArray *runs;
};

static void list_runs(void *data, const void *raw_key, const void *value)
{
    const struct page_listing *listing = data;
    const struct span_key *key = raw_key;
    const struct page_span *span = value;

    for (int first = 0, end; key->image == listing->image && first < SPAN_PAGES; first = end) {
        uint64_t row = span->row[first], start = (key->index * SPAN_PAGES + first) << PAGE_BITS;

        for (end = first + 1; end < SPAN_PAGES && span->row[end] == row;)
            end++;
        int64_t bytes = (int64_t)(end - first) << PAGE_BITS;
        struct live_block run = {
            {start, start + bytes}, row, 1, bytes << MARK_DOUBLING(span->mark[first])};

        if (row && !IS_LAZY(row))
            g_array_append_val(listing->runs, run);
    }
}

void spans_list_pages(struct kernel *kernel, const struct image *image, GArray *runs)
{
    map_read(MAP(kernel, pages, spans), list_runs, &(struct page_listing){image->id, runs});
}

void spans_sweep(struct kernel *kernel)
{
    kernel_run(kernel, PROGRAM(pages, sweep_spans), &(uint64_t){0}, sizeof(uint64_t));
}
