/*
 * The collectors' figures. Where the build has sites for a collection, the probes keep them, with
 * pauses and to the process's last moment. Elsewhere they are read from its memory at each poll.
 */
#include "python_gc_stats.h"
#include "runtime/python/process.h"

#define MAX_INTERPRETERS 1024

struct collector {
    struct gc_figures *figures[GENERATIONS];
    struct gc_counts baseline[GENERATIONS];
};

struct reading {
    const struct runtime_host *host;
    const struct image *image;
    struct python_process *process;
};

static void set_counts(struct collector *collector, const struct gc_counts counts[GENERATIONS])
{
    for (int i = 0; i < GENERATIONS; i++) {
        const struct gc_counts *baseline = &collector->baseline[i];

        collector->figures[i]->collections = counts[i].collections - baseline->collections;
        collector->figures[i]->collected = counts[i].collected - baseline->collected;
        collector->figures[i]->uncollectable = counts[i].uncollectable - baseline->uncollectable;
    }
}

static struct collector *collector_of(const struct reading *reading, int64_t interpreter)
{
    GHashTable *collectors = reading->process->collectors;
    struct collector *collector = g_hash_table_lookup(collectors, GSIZE_TO_POINTER(interpreter));

    if (collector)
        return collector;
    collector = g_new0(struct collector, 1);
    for (int i = 0; i < GENERATIONS; i++) {
        collector->figures[i] =
            profile_add_gc(reading->host->profile, reading->image->pid, interpreter, i);
        if (reading->process->build.has_gc_sites)
            collector->figures[i]->pause_ns = 0;
    }
    set_counts(collector, collector->baseline);
    g_hash_table_insert(collectors, GSIZE_TO_POINTER(interpreter), collector);
    return collector;
}

static bool read_image(const void *image, __u64 address, void *to, __u32 size)
{
    return image_read(image, address, to, size);
}

static uint64_t word_at(const struct image *image, uint64_t address)
{
    uint64_t word;

    return image_read(image, address, &word, sizeof(word)) ? word : 0;
}

static void read_interpreters(const struct reading *reading, bool as_baseline)
{
    const struct python_process *process = reading->process;
    const struct python_layout *layout = &process->build.shared.layout;
    const struct image *image = reading->image;
    uint64_t runtime = process->bias + process->build.shared.runtime;
    uint64_t interpreter = word_at(image, runtime + layout->runtime_interpreters);

    for (int i = 0; interpreter && i < MAX_INTERPRETERS; i++) {
        struct gc_counts counts[GENERATIONS];
        int64_t id;

        if (!image_read(image, interpreter + layout->interp_id, &id, sizeof(id)) ||
            !read_gc_stats(layout, interpreter, counts, read_image, image))
            return;
        struct collector *collector = collector_of(reading, id);

        if (as_baseline && !process->build.has_gc_sites)
            memcpy(collector->baseline, counts, sizeof(counts));
        if (!process->build.has_gc_sites)
            set_counts(collector, counts);
        interpreter = word_at(image, interpreter + layout->interp_next);
    }
}

static void read_record(void *data, const void *key, const void *value)
{
    const struct reading *reading = data;
    const struct gc_key *owner = key;
    const struct gc_record *record = value;

    if (owner->image != reading->image->id)
        return;
    struct collector *collector = collector_of(reading, owner->interpreter);

    set_counts(collector, record->counts);
    for (int i = 0; i < GENERATIONS; i++)
        collector->figures[i]->pause_ns = record->pause_ns[i];
}

void gc_begin(const struct runtime_host *host, const struct image *image,
              struct python_process *process, bool has_history)
{
    process->collectors = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (has_history)
        read_interpreters(&(struct reading){host, image, process}, true);
}

void gc_poll(const struct runtime_host *host, const struct image *image,
             struct python_process *process)
{
    struct reading reading = {host, image, process};

    if (!process->shut_down)
        read_interpreters(&reading, false);
    if (process->build.has_gc_sites)
        kernel_read_map(host->kernel, "python_gc", sizeof(struct gc_key), sizeof(struct gc_record),
                        read_record, &reading);
}

void gc_end(const struct runtime_host *host, const struct image *image,
            struct python_process *process)
{
    g_autoptr(GList) ids = g_hash_table_get_keys(process->collectors);

    for (GList *id = ids; id; id = id->next) {
        struct gc_key key = {image->id, (int64_t)GPOINTER_TO_SIZE(id->data)};

        bpf_map_delete_elem(kernel_map(host->kernel, "python_gc"), &key);
    }
    g_hash_table_unref(process->collectors);
}
