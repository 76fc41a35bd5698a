/* A block is picked if a random point falls in it. The gaps between points are exponential. */
#include "chance.h"
#include "sampler.h"

/* A thread rereads the mean at least this often, to notice that allocprof has attached. */
#define IDLE_UNITS 16384

/* In .data, as the kernel finds a semaphore by its place in the file. */
static volatile uint16_t mean_bits[SAMPLER_MEAN_BITS]
    __attribute__((section(".data"), aligned(64)));
EXPORT_AS(SAMPLER_MEAN, mean_bits);

uint64_t draw(void)
{
    struct thread *thread = this_thread();

    if (!thread->random)
        thread->random = scramble(new_seed());
    return scramble((thread->random += 0x9e3779b97f4a7c15ULL) ^ process_salt());
}

static bool is_attached(void)
{
    typedef uint64_t __attribute__((may_alias)) four_bits;
    uint64_t any = 0;

    for (int i = 0; i < SAMPLER_MEAN_BITS / 4; i++)
        any |= ((const volatile four_bits *)mean_bits)[i];
    return any;
}

uint32_t current_mean(void)
{
    uint32_t mean = 0;

    if (!is_attached())
        return 0;
    for (int bit = 0; bit < SAMPLER_MEAN_BITS; bit++)
        mean |= (uint32_t)(mean_bits[bit] != 0) << bit;
    return mean;
}

uint32_t cross_gap_at(uint32_t mean, struct gap *gap, size_t *left, size_t size)
{
    bool is_same = mean == gap->mean;

    gap->mean = mean;
    if (!mean) {
        *left = IDLE_UNITS;
        return 0;
    }
    /* Gaps are memoryless, so draw a new one for the part that no earlier gap covers. */
    size_t uncovered = is_same ? size - *left : size;
    bool has_point = (is_same && gap->ends_at_point) || exponential(draw(), mean) <= uncovered;
    uint64_t length = exponential(draw(), mean), most = IDLE_UNITS + mean / 4;

    gap->ends_at_point = length < most;
    *left = length < most ? length : most;
    return has_point ? mean : 0;
}

uint32_t cross_gap(struct gap *gap, size_t *left, size_t size)
{
    uint32_t mean = current_mean();

    if (!mean)
        release_free_lists();
    return cross_gap_at(mean, gap, left, size);
}

void report_pick(pick_site *site, void *block, size_t size, uint32_t mean)
{
    uint64_t chance = chance_of_point(size + 1, mean);

    remember(block);
    site(block, size, divide_by_chance(1, chance, draw()), divide_by_chance(size, chance, draw()));
}
