#include "collect/steer.h"

#include "budget/cpu_split.h"
#include "collect/loop/state.h"
#include "collect/samples.h"
#include "probe/meters.h"
#include "source/pages/spans.h"

struct run *steer_begin(const struct request *request, GError **error)
{
    struct run *run = g_new(struct run, 1);

    if (!run_begin(run, request, error)) {
        steer_end(run);
        return NULL;
    }
    catch_up(run);
    start_profiling(run);
    pace_start(&run->pace);
    return run;
}

void steer_end(struct run *run)
{
    run_end(run);
    profile_free(run->parts.profile);
    g_free(run);
}

void steer_keep_up(struct run *run)
{
    attachments_drop_changed_files(run->parts.attachments);
    catch_up(run);
    poll_as_due(run, g_get_monotonic_time(), false);
}

static struct image *scanned_image(const struct run *run, pid_t pid)
{
    struct image *image = processes_find_running(run->parts.processes, pid);

    return image && image->state == IMAGE_RUNNING ? image : NULL;
}

struct window_size steer_size_window(struct run *run, pid_t pid, unsigned origins)
{
    g_autoptr(GPtrArray) codes = sources_codes(run->parts.sources, origins);
    const struct image *image = scanned_image(run, pid);

    return image ? attachments_size_window(run->parts.attachments, image, codes)
                 : (struct window_size){0};
}

bool steer_load_window(struct run *run, pid_t pid, unsigned origins, GError **error)
{
    g_autoptr(GPtrArray) codes = sources_codes(run->parts.sources, origins);
    const struct image *image = scanned_image(run, pid);

    return !image || attachments_load_window(run->parts.attachments, image, codes, error);
}

bool steer_open_window(struct run *run, pid_t pid, unsigned origins, GError **error)
{
    g_autoptr(GPtrArray) codes = sources_codes(run->parts.sources, origins);
    const struct image *image = scanned_image(run, pid);

    /* Until the last probe is in, a block could be seen made and not seen freed. */
    kernel_set_probing(run->parts.kernel, false);

    bool is_open = !image || attachments_open_window(run->parts.attachments, image, codes, error);

    kernel_set_probing(run->parts.kernel, is_open);
    return is_open;
}

int64_t steer_cost_ns(struct run *run)
{
    struct cost cost = meters_total_cost(run->parts.kernel);

    /* Or the names of a long window's functions would overflow the ring. */
    events_drain(run->events);
    return (int64_t)probe_cost_ns(&cost, &run->parts.trial);
}

GArray *steer_list_blocks(struct run *run, pid_t pid)
{
    GArray *blocks = ARRAY_OF(struct live_block);
    const struct image *image = scanned_image(run, pid);

    if (image)
        list_plain_blocks(run->parts.ledger, image, blocks);
    return blocks;
}

static void note_row(void *rows, const void *key, const void *block)
{
    g_hash_table_insert(rows, GSIZE_TO_POINTER(((const struct block_key *)key)->address),
                        GSIZE_TO_POINTER(((const struct block *)block)->row));
}

GHashTable *steer_close_window(struct run *run)
{
    GHashTable *rows = g_hash_table_new(NULL, NULL);

    attachments_close_windows(run->parts.attachments);
    links_wait_until_closed();
    ledger_take_blocks(run->parts.ledger, note_row, rows);
    return rows;
}

GArray *steer_list_pages(struct run *run, pid_t pid)
{
    GArray *runs = ARRAY_OF(struct live_block);
    const struct image *image = scanned_image(run, pid);

    if (image)
        spans_list_pages(run->parts.kernel, image, runs);
    return runs;
}

const struct sample *steer_sample(const struct run *run, uint64_t row)
{
    return samples_find(run->parts.samples, row);
}
