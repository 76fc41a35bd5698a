#include "target/memory/counted_pages.h"

#include "profile/hash.h"
#include "target/memory/pagemap.h"

#define CHUNK_PAGES 512

/* Frames and addresses have device and inode 0. It has no padding, so that it compares as bytes. */
struct chunk_key {
    uint64_t device, inode;
    uint64_t number;
    uint64_t layer; /* of digests, from 1: an address may have had several pages. Else 0 */
};

struct chunk {
    struct chunk_key key;
    uint32_t words[]; /* a bit for each page; or in a layer, its digest */
};

struct counted_pages {
    GHashTable *chunks;
    struct chunk *recent;
};

static guint hash_key(const void *key)
{
    return hash_words(key, sizeof(struct chunk_key));
}

static gboolean are_equal_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct chunk_key)) == 0;
}

struct counted_pages *counted_pages_new(void)
{
    return NEW(struct counted_pages,
               .chunks = g_hash_table_new_full(hash_key, are_equal_keys, g_free, NULL));
}

void counted_pages_free(struct counted_pages *counted)
{
    g_hash_table_unref(counted->chunks);
    g_free(counted);
}

static uint32_t *words_of(struct counted_pages *counted, struct chunk_key key)
{
    if (!counted->recent || !are_equal_keys(counted->recent, &key))
        counted->recent = g_hash_table_lookup(counted->chunks, &key);
    if (!counted->recent) {
        counted->recent = g_malloc0(sizeof(struct chunk) +
                                    (key.layer ? CHUNK_PAGES * sizeof(uint32_t) : CHUNK_PAGES / 8));
        counted->recent->key = key;
        g_hash_table_add(counted->chunks, counted->recent);
    }
    return counted->recent->words;
}

static bool add_numbered(struct counted_pages *counted, uint64_t device, uint64_t inode,
                         uint64_t page)
{
    uint32_t *words = words_of(counted, (struct chunk_key){device, inode, page / CHUNK_PAGES, 0});
    uint32_t *word = &words[page % CHUNK_PAGES / 32], bit = 1U << page % 32;
    bool is_new = !(*word & bit);

    *word |= bit;
    return is_new;
}

/* A page that a fork shares has one address in all processes, and cannot change. */
static bool add_by_content(struct counted_pages *counted, struct space *space, uint64_t address)
{
    uint64_t content[PAGE_BYTES / 8], page = address / PAGE_BYTES;

    if (!space_read(space, address, content, sizeof(content)))
        return true;
    uint32_t digest = hash_words(content, sizeof(content)) | 1;

    for (struct chunk_key key = {.number = page / CHUNK_PAGES, .layer = 1};; key.layer++) {
        uint32_t *known = &words_of(counted, key)[page % CHUNK_PAGES];

        if (*known == digest)
            return false;
        if (!*known) {
            *known = digest;
            return true;
        }
    }
}

/*
 * A transparent huge page may be called exclusive for its first part alone, and one of hugetlb
 * because the processes share its page table too.
 */
static bool may_be_shared(const struct vma *mapping, uint64_t entry)
{
    return !(entry & PAGE_IS_EXCLUSIVE) || (mapping->has_huge_pages && mapping->shares_pages) ||
           (mapping->is_hugetlb && mapping->is_shared);
}

bool counted_pages_add(struct counted_pages *counted, struct space *space,
                       const struct vma *mapping, uint64_t address, uint64_t entry)
{
    /* A frame that one target frees may go to the next, so only shared ones are noted. */
    if (!may_be_shared(mapping, entry))
        return true;
    if (PAGE_FRAME(entry))
        return add_numbered(counted, 0, 0, PAGE_FRAME(entry));
    if (entry & PAGE_IS_FILE && mapping->inode)
        return add_numbered(counted, mapping->device, mapping->inode,
                            (mapping->offset + address - mapping->range.start) / PAGE_BYTES);
    /* Workers may well fill huge pages of their own alike. */
    return add_by_content(counted, space, address) || entry & PAGE_IS_EXCLUSIVE;
}
