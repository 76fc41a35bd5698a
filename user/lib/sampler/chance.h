/* The sampler's arithmetic, in integers: floating point would set the program's exception flags. */
#pragma once

#include <stdint.h>

#define CERTAIN (1ULL << 56)

typedef unsigned __int128 wide;

/* SplitMix64's finaliser. */
static inline uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

/* floor(-mean * ln(random / 2^64)) */
static inline uint64_t exponential(uint64_t random, uint32_t mean)
{
    const uint64_t ln2 = 0xb17217f7d1cf79abULL; /* times 2^64 */
    int zeros = __builtin_clzll(random | 1);
    uint64_t mantissa = (random | 1) << zeros, fraction = 0;

    /* Each squaring gives one more bit of the logarithm. */
    for (int i = 0; i < 32; i++) {
        uint64_t square = (wide)mantissa * mantissa >> 64, carry = square >> 63;

        fraction = fraction << 1 | carry;
        mantissa = square << (1 - carry);
    }
    uint64_t log2 = ((uint64_t)(zeros + 1) << 32) - fraction;

    return (wide)(uint64_t)((wide)log2 * ln2 >> 64) * mean >> 32;
}

/* 1 - exp(-units / mean), where CERTAIN is 1. */
static inline uint64_t chance_of_point(uint64_t units, uint32_t mean)
{
    const int halvings = 6;

    if (units / mean >= 32)
        return CERTAIN;
    uint64_t x = (wide)units * (CERTAIN >> halvings) / mean, chance = 0;

    for (int n = 10; n > 0; n--)
        chance = ((wide)x * (CERTAIN - chance) >> 56) / n;
    for (int i = 0; i < halvings; i++)
        chance = 2 * chance - (uint64_t)((wide)chance * chance >> 56);
    return chance;
}

/* Rounds up or down at random, so that sums are right on average. */
static inline uint64_t divide_by_chance(uint64_t value, uint64_t chance, uint64_t random)
{
    return ((wide)value * CERTAIN + ((wide)random * chance >> 64)) / chance;
}
