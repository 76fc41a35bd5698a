#include "allocator/mimalloc/copies.h"

#define MAX_COPIES 64
#define LAST_CLASS 72
#define QUEUES 75
#define LEAST_QUEUE_WORDS 3 /* first page, last page and block size */
#define MOST_QUEUE_WORDS 4  /* version 3 has a count too */
#define HEAP_REACH 2048     /* from the first queue to any field that we seek */

struct search {
    struct space *space;
    struct loaded_file *file;
    GArray *copies;
};

static uint64_t class_size(unsigned class)
{
    return 8 * (class <= 8 ? class : (uint64_t)(5 + (class - 9) % 4) << ((class - 9) / 4 + 1));
}

/* Each queue ends with its block size, and the series of those is mimalloc's signature. */
static void try_queues(struct search *search, uint64_t last_size_at, size_t stride)
{
    uint64_t words[QUEUES * MOST_QUEUE_WORDS];
    struct copy copy = {search->file, last_size_at + 8 - 8 * stride * (LAST_CLASS + 1), false};

    space_read(search->space, copy.queues, words, 8 * stride * QUEUES);
    for (unsigned i = 1; i < QUEUES; i++) {
        if (i <= LAST_CLASS && words[(i + 1) * stride - 1] != class_size(i))
            return;
        copy.has_pages |= words[i * stride] != 0;
    }
    if (search->copies->len < MAX_COPIES)
        g_array_append_val(search->copies, copy);
}

static void search_words(void *search, uint64_t address, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] == class_size(LAST_CLASS))
            for (size_t stride = LEAST_QUEUE_WORDS; stride <= MOST_QUEUE_WORDS; stride++)
                try_queues(search, address + 8 * i, stride);
}

static void visit_variables(struct space *space, const struct loaded_file *file, bool with_zeroed,
                            word_visitor *visit, void *data)
{
    const GArray *mappings = space_mappings(space);
    const struct vma *all = (const struct vma *)mappings->data;
    const struct vma *first = last_starting_by(mappings, file->data.start);

    for (guint i = first ? first - all : 0;
         i < mappings->len && all[i].range.start < file->data.end; i++)
        if (all[i].is_writable && (with_zeroed || !all[i].is_anonymous))
            space_visit(space,
                        (struct range){MAX(all[i].range.start, file->data.start),
                                       MIN(all[i].range.end, file->data.end)},
                        visit, data);
}

GArray *copies_find(struct space *space, const GArray *files)
{
    GArray *copies = ARRAY_OF(struct copy);

    FOR_EACH (struct loaded_file, file, files)
        visit_variables(space, file, false, search_words, &(struct search){space, file, copies});
    return copies;
}

bool copy_has_word(struct space *space, const struct copy *copy, uint64_t word)
{
    uint64_t words[2 * HEAP_REACH / 8];

    space_read(space, copy->queues - HEAP_REACH, words, sizeof(words));
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (words[i] == word)
            return true;
    return false;
}

struct pointer_search {
    struct range data;
    variable_visitor *visit;
    void *visit_data;
};

/* A record has a mapping of its own, or lies in a static buffer. */
static void visit_pointers(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    const struct pointer_search *search = data;

    for (size_t i = 0; i < count; i++)
        if (words[i] && words[i] >> ADDRESS_BITS == 0 &&
            (words[i] % PAGE_BYTES == 0 ||
             (words[i] % 16 == 0 && words[i] >= search->data.start && words[i] < search->data.end)))
            search->visit(search->visit_data, address + 8 * i, words[i]);
}

void copy_visit_pointers(struct space *space, const struct copy *copy, variable_visitor *visit,
                         void *data)
{
    visit_variables(space, copy->file, true, visit_pointers,
                    &(struct pointer_search){copy->file->data, visit, data});
}
