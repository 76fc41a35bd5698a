#include "probe/ledger.h"

#include "budget/abi.h"
#include "core/process.skel.h"

/* Sweeping walks the whole block map, so it gets at most this share of our time. */
#define SWEEP_PAUSE_FACTOR 50

const enum counter tally_counters[TALLY_COUNT] = {
    [TALLY_ALLOCS] = ALLOCS,         [TALLY_BYTES] = BYTES,           [TALLY_FREES] = FREES,
    [TALLY_LIVE_BYTES] = LIVE_BYTES, [TALLY_PEAK_BYTES] = PEAK_BYTES, [TALLY_TEMPORARY] = TEMPORARY,
    [TALLY_RETAINS] = RETAINS,       [TALLY_RELEASES] = RELEASES,     [TALLY_TASKS] = TASKS,
    [TALLY_BALANCE] = BALANCE,
};

struct ledger {
    struct kernel *kernel;
    struct control *control;
    const struct bpf_map *rows, *chunks, *blocks, *more_blocks;
    int64_t dead_blocks; /* of rows that were removed */
    gint64 next_sweep;
};

struct ledger *ledger_new(struct kernel *kernel)
{
    return NEW(struct ledger, .kernel = kernel, .control = kernel_control(kernel),
               .rows = MAP(kernel, process, rows), .chunks = MAP(kernel, process, chunks),
               .blocks = MAP(kernel, process, blocks),
               .more_blocks = MAP(kernel, process, more_blocks));
}

struct ledger_totals ledger_totals(const struct ledger *ledger)
{
    const struct control *control = ledger->control;
    struct ledger_totals now = {.live_bytes = control->live_bytes,
                                .peak_bytes = control->peak_bytes,
                                .peak_time_ns = (int64_t)control->peak_time,
                                .unread_chunks = control->unread_chunks,
                                .lost_mark = control->lost_mark};

    memcpy(now.lost, control->lost, sizeof(now.lost));
    memcpy(now.losses, control->losses, sizeof(now.losses));
    return now;
}

void tallies_to_counters(const __s64 tally[TALLY_COUNT], struct counters *counters)
{
    for (int i = 0; i < TALLY_COUNT; i++)
        counters->value[tally_counters[i]] =
            counters->measured & HAS(tally_counters[i]) ? tally[i] : 0;
    counters->value[LIVE] =
        counters->measured & HAS(LIVE) ? tally[TALLY_ALLOCS] - tally[TALLY_FREES] : 0;
    counters->value[RESIDENT_BYTES] =
        counters->measured & HAS(RESIDENT_BYTES) ? tally[TALLY_LIVE_BYTES] : 0;
}

void ledger_read_rows(const struct ledger *ledger, bool only_touched, entry_visitor *visit,
                      void *data)
{
    const struct burst_control *burst = kernel_burst_control(ledger->kernel);
    uint64_t count = only_touched ? burst->touched_count : 0;
    struct row row;

    if (!only_touched || count > MAX_TOUCHED_ROWS) {
        map_read(ledger->rows, visit, data);
        return;
    }
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);

    for (uint64_t i = 0; i < count; i++) {
        uint64_t key = burst->touched[i];

        /* Two threads may each have listed it. */
        if (g_hash_table_add(listed, GSIZE_TO_POINTER(key)) && map_lookup(ledger->rows, &key, &row))
            visit(data, &key, &row);
    }
}

void ledger_reset_touched(struct ledger *ledger)
{
    kernel_burst_control(ledger->kernel)->touched_count = 0;
}

void ledger_take_stack(struct ledger *ledger, uint64_t key, const struct row *row,
                       uint64_t frames[MAX_FRAMES])
{
    size_t count = CHUNKS_OF(MIN(row->depth, MAX_FRAMES));

    for (size_t i = 0; i < count; i++) {
        struct chunk chunk;

        if (!map_take(ledger->chunks, &(uint64_t){CHUNK_KEY(key, i)}, &chunk))
            chunk = (struct chunk){0};
        memcpy(frames + i * CHUNK_FRAMES, &chunk, sizeof(chunk));
    }
    __atomic_fetch_sub(&ledger->control->unread_chunks, count, __ATOMIC_RELAXED);
}

void ledger_remove_row(struct ledger *ledger, uint64_t key)
{
    struct row row;

    if (!map_take(ledger->rows, &key, &row))
        return;
    ledger->dead_blocks += row.tally[TALLY_ALLOCS] - row.tally[TALLY_FREES];
    __atomic_fetch_sub(&ledger->control->row_count, 1, __ATOMIC_RELAXED);
}

void ledger_sweep(struct ledger *ledger)
{
    gint64 start = g_get_monotonic_time();
    int64_t room = bpf_map__max_entries(ledger->blocks) + bpf_map__max_entries(ledger->more_blocks);

    if (!ledger->dead_blocks || (start < ledger->next_sweep && ledger->dead_blocks <= room / 8))
        return;
    kernel_command(ledger->kernel, COMMAND_SWEEP, 0, 0);
    ledger->dead_blocks = 0;
    ledger->next_sweep = start + SWEEP_PAUSE_FACTOR * (g_get_monotonic_time() - start);
}

int64_t ledger_older_frees(const struct ledger *ledger, uint32_t pid, uint32_t image)
{
    struct process process;

    return map_lookup(MAP(ledger->kernel, process, processes), &pid, &process) &&
                   process.image == image
               ? process.older_frees
               : 0;
}

void ledger_read_blocks(const struct ledger *ledger, entry_visitor *visit, void *data)
{
    map_read(ledger->blocks, visit, data);
    map_read(ledger->more_blocks, visit, data);
}

void ledger_take_blocks(struct ledger *ledger, entry_visitor *visit, void *data)
{
    map_drain(ledger->blocks, visit, data);
    map_drain(ledger->more_blocks, visit, data);
}

uint64_t ledger_block_row(const struct ledger *ledger, const struct block_key *key)
{
    struct block block;

    return map_lookup(ledger->blocks, key, &block) || map_lookup(ledger->more_blocks, key, &block)
               ? block.row
               : 0;
}

bool ledger_free_block(struct ledger *ledger, const struct block_key *key)
{
    struct block block;
    struct row row;

    if (!map_take(ledger->blocks, key, &block) && !map_take(ledger->more_blocks, key, &block))
        return true;
    if (!map_lookup(ledger->rows, &block.row, &row))
        return false;
    if (row.mark.peak != ledger->control->peak_bytes)
        row.mark = (struct peak_mark){ledger->control->peak_bytes, row.tally[TALLY_LIVE_BYTES]};
    row.tally[TALLY_FREES]++;
    row.tally[TALLY_LIVE_BYTES] -= (int64_t)block.size;
    return map_update(ledger->rows, &block.row, &row);
}
