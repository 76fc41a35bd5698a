/* The page tables of x86-64. Their entries have physical addresses, which are read at `base`. */
#pragma once

#include "core/mappings.h"

#define ENTRY_PRESENT 1
#define ENTRY_HUGE 0x80
#define ENTRY_NO_ACCESS_BIT 8             /* in place of ENTRY_PRESENT */
#define ENTRY_WRITTEN (0x40 | 1ULL << 58) /* the second stands in while the page is read-only */
#define ENTRY_ADDRESS(entry) ((entry) & ((1ULL << 46) - 4096))
#define TABLE_BITS 9
#define TABLE_SLOT(page) ((page) & ((1 << TABLE_BITS) - 1))

/* The kernel maps all of memory from a random multiple of this, at or above one of two places. */
#define BASE_ALIGNMENT (1ULL << 30)
#define HAS_FIVE_LEVELS(address) ((address) < 0xffff800000000000ULL)
#define LOWEST_BASE(address) \
    (HAS_FIVE_LEVELS(address) ? 0xff11000000000000ULL : 0xffff888000000000ULL)

static __always_inline bool leads_to_table(__u64 entry)
{
    return (entry & (ENTRY_PRESENT | ENTRY_HUGE)) == ENTRY_PRESENT;
}

/* The entry that leads to the page's last table, or else one that stands for all of that table. */
__noinline __u64 entry_above(__u64 base, __u64 root, __u64 page)
{
    __u64 entry = 0, table = root;

    for (int level = HAS_FIVE_LEVELS(base) ? 4 : 3; level > 0; level--) {
        entry = kernel_word(table + 8 * TABLE_SLOT(page >> TABLE_BITS * level));
        if (!leads_to_table(entry))
            break;
        table = base + ENTRY_ADDRESS(entry);
    }
    return entry;
}

/* Where the page's own entry is, if leads_to_table(above). */
static __always_inline __u64 place_of_entry(__u64 base, __u64 above, __u64 page)
{
    return base + ENTRY_ADDRESS(above) + 8 * TABLE_SLOT(page);
}

/* Not 0 if the page was written since its entry was cleaned. Only such pages go to swap. */
static __always_inline __u64 written_bits(__u64 entry)
{
    __u64 is_absent = ~(entry | entry >> ENTRY_NO_ACCESS_BIT) & ENTRY_PRESENT;

    return entry & (ENTRY_WRITTEN | -is_absent >> 1);
}
