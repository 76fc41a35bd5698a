/* The other side of bpf/core/ledger.h: rows, their stacks, live blocks and totals. */
#pragma once

#include "probe/kernel.h"
#include "profile/counters.h"

/* The counter that each tally is reported as. LIVE has none: it is allocs less frees.
 In a row of pages, TALLY_LIVE_BYTES is RESIDENT_BYTES. */
extern const enum counter tally_counters[TALLY_COUNT];

struct ledger_totals {
    int64_t live_bytes;
    int64_t peak_bytes;
    int64_t peak_time_ns;  /* by the monotonic clock */
    int64_t unread_chunks; /* of new stacks */
    __s64 lost[TALLY_COUNT];
    struct peak_mark lost_mark;
    __u64 losses[LOSS_COUNT];
};

struct ledger *ledger_new(struct kernel *kernel);
struct ledger_totals ledger_totals(const struct ledger *ledger);
/* Sets those of `counters` that are measured. */
void tallies_to_counters(const __s64 tally[TALLY_COUNT], struct counters *counters);

/* Visits each uint64_t key and struct row; perhaps only those touched since the list was reset. */
void ledger_read_rows(const struct ledger *ledger, bool only_touched, entry_visitor *visit,
                      void *data);
void ledger_reset_touched(struct ledger *ledger);
/* Takes the row's stack out of the kernel, which has no further use for it. */
void ledger_take_stack(struct ledger *ledger, uint64_t key, const struct row *row,
                       uint64_t frames[MAX_FRAMES]);
/* For a row of an image that has ended. Its blocks go at a later ledger_sweep(). */
void ledger_remove_row(struct ledger *ledger, uint64_t key);
void ledger_sweep(struct ledger *ledger);

/* The frees that a running image has made of blocks that were not on the ledger. */
int64_t ledger_older_frees(const struct ledger *ledger, uint32_t pid, uint32_t image);
/* Visits each struct block_key and struct block. */
void ledger_read_blocks(const struct ledger *ledger, entry_visitor *visit, void *data);
/* Likewise, and takes each off the ledger without counting a free. */
void ledger_take_blocks(struct ledger *ledger, entry_visitor *visit, void *data);
/* The row of a live block, or 0. */
uint64_t ledger_block_row(const struct ledger *ledger, const struct block_key *key);
/* Counts a free that no probe saw. No probe may be counting in the block's image. */
bool ledger_free_block(struct ledger *ledger, const struct block_key *key);
