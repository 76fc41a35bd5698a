/* What the injected image exports, beside sites.h. Like those symbols, these never change. */
#pragma once

#include <stdint.h>

#include "processor.h"

/*
 * Whole pages of .bss, which must be wiped in a forked child. The last uint32_t there counts the
 * threads that may be dropping patched pages.
 */
#define SAMPLER_THREADS allocprof_sample3_threads
/* A struct sampler_control. */
#define SAMPLER_CONTROL allocprof_sample3_control

#define MAX_HOOKED_FILES 64

struct sampler_control {
    uint32_t may_undo;                /* set by allocprof if the process may call madvise */
    uint32_t salt;                    /* random, from allocprof; a forked child gets another */
    uint64_t stubs[MAX_HOOKED_FILES]; /* allocprof's notes; the image does not read them */
};

/* ---- For the stubs, which have the fast paths ---- */

/* A byte for each bucket of addresses, which is 0 if no live block there was picked. */
#define SAMPLER_BUCKET_LOADS allocprof_sample3_bucket_loads
#define BUCKET_BITS 15
/* Small, so that neighbouring blocks share a cache line of the table. */
#define BUCKET_FACTOR 13255

/* A thread's slot is the one that its pointer hashes to, or one of the next few. */
#define THREAD_SLOT_BITS 12
#define THREAD_FACTOR 0x61c88647
#define THREAD_SLOT_SHIFT 6
#define UNITS_LEFT_OFFSET 0
#define OWNER_OFFSET 8

static inline uint32_t hash_address(uint64_t address, uint32_t factor, int bits)
{
    return (uint32_t)address * factor >> (32 - bits);
}

/* The slow paths. Each keeps all registers; arch/.../injected/entries.c says how to get there. */
#define SAMPLER_ON_FREE allocprof_sample3_on_free
#define SAMPLER_ON_CALL allocprof_sample3_on_call
#define SAMPLER_ON_NEW allocprof_sample3_on_new

enum hook_operand {
    OPERAND_SIZE,    /* or the string to copy */
    OPERAND_POINTER, /* a block, where to put one, a string's limit, or what a stand-in needs */
    OPERAND_COUNT,
    HOOK_OPERANDS
};

enum hook_kind {
    HOOK_MALLOC,
    HOOK_STRDUP,
    HOOK_POSIX_MEMALIGN,
    HOOK_FREE,
    HOOK_REALLOC,
    HOOK_REALLOCF,
    HOOK_RESIZE,
};

#define PAGE_WORDS (PAGE_BYTES / sizeof(uint64_t))

struct patched_page {
    uint64_t address; /* 0 ends a list */
    uint64_t hash;    /* of what the file has there */
    /* A bit for each byte that the hash ignores: allocprof may die with only some patches written.
     */
    uint8_t patched[PAGE_WORDS];
};

static inline uint64_t hash_page(const volatile uint64_t *words, const uint8_t *ignored)
{
    uint64_t hash = 0;

    for (unsigned i = 0; i < PAGE_WORDS; i++) {
        uint64_t word = words[i];

        for (int byte = 0; ignored[i] >> byte; byte++)
            word &= ~((ignored[i] >> byte & 1) * 0xffULL << 8 * byte);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return hash;
}

/* Beside each stub. */
struct hook {
    uint64_t pages;    /* the struct patched_page of its file */
    uint64_t stand_in; /* for a function that may throw */
    uint8_t stand_in_operands[HOOK_OPERANDS];
    uint8_t kind;
    uint32_t unused;
};

/* What a stub passes. */
struct hooked_call {
    const struct hook *hook;
    uint64_t operands[HOOK_OPERANDS];
};
