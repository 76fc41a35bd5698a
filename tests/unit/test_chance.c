/* The sampler's integer arithmetic, beside the C library's floating point. */
#include <math.h>

#include "lib/sampler/chance.h"
#include "unit.h"

static const uint32_t means[] = {1, 7, 4096, 512 << 10, 1 << 30};

static void gaps_are_the_logarithm(void **state G_GNUC_UNUSED)
{
    for (size_t m = 0; m < G_N_ELEMENTS(means); m++) {
        for (uint64_t i = 1; i < 20000; i++) {
            uint64_t random = scramble(i) >> i % 60 | 1;
            long double exact = -(long double)means[m] * logl(ldexpl(random, -64));

            assert_true(fabsl((long double)exponential(random, means[m]) + 0.5L - exact) <= 1);
        }
    }
}

static void chances_are_right_from_tiny_to_certain(void **state G_GNUC_UNUSED)
{
    for (size_t m = 0; m < G_N_ELEMENTS(means); m++) {
        for (uint64_t units = 1; units < 1ULL << 50; units += units / 7 + 1) {
            double exact = -expm1(-(double)units / means[m]);

            assert_close((double)chance_of_point(units, means[m]) / CERTAIN, exact, 1e-5);
        }
    }
}

static void rounding_is_right_on_average(void **state G_GNUC_UNUSED)
{
    const int draws = 100000;
    uint64_t sum = 0;

    for (int i = 0; i < draws; i++)
        sum += divide_by_chance(1, CERTAIN / 10 * 8, scramble(i));
    assert_close((double)sum / draws, 1.25, 0.005);
    assert_int_equal(divide_by_chance(1ULL << 46, CERTAIN, UINT64_MAX), 1ULL << 46);
}

RUN_TESTS(TEST(gaps_are_the_logarithm), TEST(chances_are_right_from_tiny_to_certain),
          TEST(rounding_is_right_on_average))
