/*
 * A snapshot of the idle process that FUZZ_TARGET names; with FUZZ_WALKERS, only the walk of its
 * allocators' heaps, which is many times as fast. The input is a list of faults. Each spoils some
 * of the words that are read, and the same ones each time.
 */
#include <stdio.h>
#include <unistd.h>

#include "allocator/heaps.h"
#include "snapshot/snapshot.h"

#define MAX_FAULTS 8
#define KINDS 8
#define MEMORY_OFFSET_BITS 39 /* files and the page map are read below, and heaps above */
#define PROBED_BLOCKS 64      /* one in so many is also looked up by its address */

/* What spoils the words runs for each of them, and is not under test. */
#ifdef __clang__
#define UNWATCHED __attribute__((no_sanitize("coverage", "address", "undefined")))
#else
#define UNWATCHED
#endif

struct fault {
    uint16_t seed;
    uint8_t rarity; /* one word in about 2 to this power */
    uint8_t kind;   /* its upper bits confine the fault to fewer pages */
    uint64_t value;
} __attribute__((packed));

static const struct fault *faults;
static size_t fault_count;

UNWATCHED static uint64_t spoil(const struct fault *fault, uint64_t address, uint64_t word,
                                uint64_t neighbour)
{
    const uint64_t results[KINDS] = {fault->value,
                                     word ^ 1ULL << fault->value % 64,
                                     word + (int8_t)fault->value,
                                     word + 16L * (int16_t)fault->value,
                                     address - 8 * (fault->value % 8),
                                     neighbour,
                                     0,
                                     ~0ULL >> fault->value % 64};

    return results[fault->kind % KINDS];
}

UNWATCHED static bool is_chosen(uint64_t number, unsigned rarity)
{
    return !rarity || number * 0x9e3779b97f4a7c15 >> (64 - rarity) == 0;
}

/* Damage that is dense but local passes the checks of a layout, and so reaches the walk. */
UNWATCHED static bool strikes(const struct fault *fault, uint64_t address)
{
    return is_chosen(address + fault->seed, 4 + fault->rarity % 12) &&
           is_chosen(address / PAGE_BYTES + fault->seed, fault->kind / KINDS % 4 * 2);
}

ssize_t __real_pread(int fd, void *to, size_t size, off_t offset);

UNWATCHED ssize_t __wrap_pread(int fd, void *to, size_t size, off_t offset)
{
    ssize_t got = __real_pread(fd, to, size, offset);
    size_t count = offset >> MEMORY_OFFSET_BITS && offset % 8 == 0 && got > 0 ? got / 8 : 0;
    uint64_t word, before = 0;

    for (size_t i = 0; i < count; i++, before = word) {
        uint64_t address = offset + 8 * i;

        memcpy(&word, (char *)to + 8 * i, sizeof(word));
        for (const struct fault *fault = faults; fault < faults + fault_count; fault++)
            if (strikes(fault, address))
                word = spoil(fault, address, word, before);
        memcpy((char *)to + 8 * i, &word, sizeof(word));
    }
    return got;
}

static void take_snapshot(pid_t pid)
{
    g_autoptr(GArray) pids = g_array_append_val(ARRAY_OF(pid_t), pid);
    struct profile *profile = snapshot_take(&(struct snapshot_request){.pids = pids}, NULL);

    g_assert_nonnull(profile);
    profile_free(profile);
}

static void check_block(void *starts, struct range block, uint16_t gap G_GNUC_UNUSED)
{
    g_assert_cmpuint(block.start, <, block.end);
    g_array_append_val(starts, block.start);
}

/* Says what it found, by which the test knows that the walkers were reached. */
static void walk_heaps(pid_t pid)
{
    struct space *space = space_open(pid, NULL);

    g_assert_nonnull(space);

    g_autoptr(GArray) files = files_list(space), covered = ARRAY_OF(struct range);
    g_autoptr(GArray) starts = ARRAY_OF(uint64_t);
    struct heap_sink sink = {space, covered, check_block, .data = starts};
    struct heaps *heaps = heaps_walk(files, &sink);

    for (guint i = 0; i < starts->len; i += PROBED_BLOCKS)
        heaps_block_at(heaps, g_array_index(starts, uint64_t, i));
    g_assert_cmpint(sink.usage.missing, >=, 0);
    printf("%u %ld\n", starts->len, sink.usage.missing);
    heaps_free(heaps);
    space_free(space);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    faults = (const struct fault *)data;
    fault_count = MIN(size / sizeof(*faults), MAX_FAULTS);
    (getenv("FUZZ_WALKERS") ? walk_heaps : take_snapshot)(atoi(getenv("FUZZ_TARGET")));
    return 0;
}
