/*
 * The walkers of glibc's and Python's heaps, on the idle process that FUZZ_TARGET names. The input
 * is a list of faults. Each spoils some of the words that are read, and the same ones each time.
 */
#include <unistd.h>

#include "snapshot/snapshot.h"

#define MAX_FAULTS 8

struct fault {
    uint16_t seed;
    uint8_t rarity; /* one word in about 2 to this power */
    uint8_t kind;
    uint64_t value;
} __attribute__((packed));

static const struct fault *faults;
static size_t fault_count;

static uint64_t spoil(const struct fault *fault, uint64_t address, uint64_t word,
                      uint64_t neighbour)
{
    const uint64_t results[] = {fault->value,
                                word ^ 1ULL << fault->value % 64,
                                word + (int8_t)fault->value,
                                word + 16L * (int16_t)fault->value,
                                address - 8 * (fault->value % 8),
                                neighbour,
                                0,
                                ~0ULL >> fault->value % 64};

    return results[fault->kind % G_N_ELEMENTS(results)];
}

ssize_t __real_pread(int fd, void *to, size_t size, off_t offset);

ssize_t __wrap_pread(int fd, void *to, size_t size, off_t offset)
{
    ssize_t got = __real_pread(fd, to, size, offset);
    /* Files and the page map are read at smaller offsets than most of a process's memory. */
    size_t count = offset >> 44 && offset % 8 == 0 && got > 0 ? got / 8 : 0;
    uint64_t word, before = 0;

    for (size_t i = 0; i < count; i++, before = word) {
        uint64_t address = offset + 8 * i;

        memcpy(&word, (char *)to + 8 * i, sizeof(word));
        for (const struct fault *fault = faults; fault < faults + fault_count; fault++)
            if ((address + fault->seed) * 0x9e3779b97f4a7c15 >> (60 - fault->rarity % 12) == 0)
                word = spoil(fault, address, word, before);
        memcpy((char *)to + 8 * i, &word, sizeof(word));
    }
    return got;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GArray) pids = ARRAY_OF(pid_t);
    struct snapshot_request request = {pids, false};

    g_array_append_vals(pids, &(pid_t){atoi(getenv("FUZZ_TARGET"))}, 1);
    faults = (const struct fault *)data;
    fault_count = MIN(size / sizeof(*faults), MAX_FAULTS);

    struct profile *profile = snapshot_take(&request, NULL);

    g_assert_nonnull(profile);
    profile_free(profile);
    return 0;
}
