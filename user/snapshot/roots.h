/* Native roots: the words of static data, registers, stacks and other memory outside the heap. */
#pragma once

#include "snapshot/scan.h"

enum table_part {
    WHOLE_TABLE,
    TABLE_HEAD /* all that a copy lacks if it was freed while we read it */
};

/* Returns a new array of the roots that point far into a block, for roots_offer_inner(). */
GArray *roots_claim_static(struct scan *scan);
void roots_offer_inner(struct scan *scan, const GArray *inside);
/* The objects in the heap of a runtime's collector. */
void roots_claim_collected(struct scan *scan);
/* After all other static data. */
void roots_claim_libc(struct scan *scan);
/* From `words`, or from `place` if that is NULL; and from what `place` held before the scan. */
void roots_offer(struct scan *scan, const char *holder, const GArray *words, struct range place);
void roots_claim_threads(struct scan *scan);
/* For a process that ran: each claims what the tables that those roots point to hold by now. */
void roots_reread_static(struct scan *scan, enum table_part part);
void roots_reread_threads(struct scan *scan);
/* Those in the memory that is left, which may be the program's own or an unknown allocator's. */
void roots_claim_anonymous(struct scan *scan, uint32_t label);
void roots_claim_range(struct scan *scan, struct range range, uint32_t label);
