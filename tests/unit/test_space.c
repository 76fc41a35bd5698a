/* Reading our own memory, with a pagemap that the test tampers with. */
#include "target/memory/space.h"

#include <sys/mman.h>
#include <unistd.h>

#include "target/memory/pagemap.h"
#include "unit.h"

static uint64_t word = 0x1234;
static uint64_t false_entry;
static int false_reads, reads;

bool __real_pagemap_read(int pagemap, uint64_t address, uint64_t *entries, size_t count);

bool FAKE(pagemap_read)(int pagemap, uint64_t address, uint64_t *entries, size_t count)
{
    uint64_t index = ((uintptr_t)&word - address) / PAGE_BYTES;
    bool is_read = __real_pagemap_read(pagemap, address, entries, count);

    if (index < count && reads++ < false_reads)
        entries[index] = false_entry;
    return is_read;
}

/* The word as it is read while its page has `entry` for so many looks. */
static uint64_t read_with(uint64_t entry, int looks)
{
    struct space *space = space_open(getpid(), NULL);

    word++;
    false_entry = entry;
    false_reads = looks;
    reads = 0;

    uint64_t value = space_word(space, (uintptr_t)&word);

    space_free(space);
    return value;
}

static void a_page_that_the_kernel_is_moving_is_waited_for(void **state G_GNUC_UNUSED)
{
    uint64_t value = read_with(PAGE_IS_SWAPPED, 3);

    assert_int_equal(value, word);
}

static void a_page_that_never_arrives_is_given_up(void **state G_GNUC_UNUSED)
{
    assert_int_equal(read_with(PAGE_IS_SWAPPED, G_MAXINT), 0);
}

static void a_guard_page_is_not_waited_for(void **state G_GNUC_UNUSED)
{
    assert_int_equal(read_with(PAGE_IS_SWAPPED | 1ULL << 58, G_MAXINT), 0);
    assert_int_equal(reads, 1);
}

static void reading_ahead_brings_no_page_in(void **state G_GNUC_UNUSED)
{
    enum {
        PAGES = 200,
        UNTOUCHED_EVERY = 23
    };
    size_t words = PAGE_BYTES / sizeof(uint64_t);
    uint64_t *pages =
        mmap(NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned char is_present[PAGES];

    madvise(pages, PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        if (i % UNTOUCHED_EVERY)
            pages[i * words] = i;

    struct space *space = space_open(getpid(), NULL);

    for (size_t i = 0; i < PAGES; i++)
        assert_int_equal(space_word(space, (uintptr_t)&pages[i * words]),
                         i % UNTOUCHED_EVERY ? i : 0);
    assert_int_equal(mincore(pages, PAGES * PAGE_BYTES, is_present), 0);
    for (size_t i = 0; i < PAGES; i += UNTOUCHED_EVERY)
        assert_false(is_present[i] & 1);
    space_free(space);
    munmap(pages, PAGES * PAGE_BYTES);
}

RUN_TESTS(TEST(reading_ahead_brings_no_page_in),
          TEST(a_page_that_the_kernel_is_moving_is_waited_for),
          TEST(a_page_that_never_arrives_is_given_up), TEST(a_guard_page_is_not_waited_for))
