#include "target/processes.h"

#include <fnmatch.h>

#include "target/container.h"

struct processes {
    struct profile *profile;
    const char *comm, *cgroup;
    GHashTable *images;  /* id -> struct image, until its last rows are read */
    GHashTable *running; /* pid -> struct image */
    GArray *queue;       /* ids, of which the first `dequeued` are done */
    guint dequeued;
    uint32_t newest;
    struct process_counts counts;
};

struct processes *processes_new(struct profile *profile, const char *comm, const char *cgroup)
{
    struct processes *table =
        NEW(struct processes, .profile = profile, .comm = comm, .cgroup = cgroup);

    table->images = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)image_free);
    table->running = g_hash_table_new(NULL, NULL);
    table->queue = ARRAY_OF(uint32_t);
    return table;
}

void processes_free(struct processes *table)
{
    g_hash_table_unref(table->images);
    g_hash_table_unref(table->running);
    g_array_unref(table->queue);
    g_free(table);
}

struct image *processes_find(const struct processes *table, uint32_t id)
{
    return g_hash_table_lookup(table->images, GUINT_TO_POINTER(id));
}

struct image *processes_find_running(const struct processes *table, pid_t pid)
{
    return g_hash_table_lookup(table->running, GINT_TO_POINTER(pid));
}

bool processes_has_removed(const struct processes *table, uint32_t id)
{
    return id <= table->newest && !processes_find(table, id);
}

GPtrArray *processes_list(const struct processes *table)
{
    GPtrArray *list = g_ptr_array_sized_new(g_hash_table_size(table->images));

    FOR_EACH_VALUE (struct image, image, table->images)
        g_ptr_array_add(list, image);
    return list;
}

struct process_counts processes_counts(const struct processes *table)
{
    struct process_counts counts = table->counts;

    counts.running = g_hash_table_size(table->running);
    counts.ended = g_hash_table_size(table->images) - counts.running;
    return counts;
}

bool processes_set_cgroup(struct processes *table, struct image *image, char *cgroup)
{
    if (cgroup) {
        g_free(image->cgroup);
        image->cgroup = cgroup;
    }
    g_autofree char *container = image->cgroup ? container_name(image->cgroup) : NULL;
    g_autofree char *pod = image->cgroup ? pod_uid(image->cgroup) : NULL;
    bool allowed = !table->cgroup || (image->cgroup && cgroups_match(image->cgroup, table->cgroup));

    image->record->container = profile_name(table->profile, container ? container : "[unknown]");
    image->record->pod_uid = profile_name(table->profile, pod);
    image->is_ignored = !allowed || (table->comm && fnmatch(table->comm, image->comm, 0) != 0);
    return allowed;
}

static struct image *add(struct processes *table, uint32_t id, pid_t pid, const char *comm,
                         enum image_start start, const struct image *from)
{
    struct image *image = image_new(id, pid, comm);

    image->start = start;
    image->record = profile_add_process(table->profile, pid, id);
    image->record->comm = profile_name(table->profile, image->comm);
    processes_set_cgroup(table, image, from ? g_strdup(from->cgroup) : NULL);
    g_hash_table_insert(table->images, GUINT_TO_POINTER(id), image);
    table->newest = MAX(table->newest, id);
    return image;
}

void processes_advance(struct image *image, enum image_state state)
{
    image->state = MAX(image->state, state);
}

/* Returns whether it was the running image of its PID. */
static bool end(struct processes *table, struct image *image)
{
    processes_advance(image, IMAGE_ENDED);
    return processes_find_running(table, image->pid) == image &&
           g_hash_table_remove(table->running, GINT_TO_POINTER(image->pid));
}

struct image *processes_begin(struct processes *table, uint32_t id, pid_t pid, const char *comm,
                              enum image_start start, struct image *from)
{
    struct image *image = processes_find(table, id);

    if (!image) {
        image = add(table, id, pid, comm, start, from);
        g_hash_table_insert(table->running, GINT_TO_POINTER(pid), image);
    }
    processes_queue_scan(table, image);
    /* It may have been adopted before its event was read. */
    if (start == START_VFORK)
        image->start = start;
    if (from && (start == START_FORK || start == START_VFORK)) {
        image->parent = from->pid;
        image_set_mappings(image, g_array_ref(from->mappings));
        image->record->heap = from->record->heap;
        image->record->traits = from->record->traits;
    } else if (from && from != image) {
        image->parent = from->parent;
        image->is_requested = from->is_requested;
        /* The memory that it had is gone, and its PID is this one's now. */
        from->record->memory = (struct memory){0};
        from->record->is_notable = false;
        end(table, from);
    }
    return image;
}

struct image *processes_of_row(struct processes *table, const struct row *row)
{
    struct image *image = processes_find(table, row->image);

    if (!image) {
        image = add(table, row->image, (pid_t)row->pid, row->comm, START_UNKNOWN, NULL);
        processes_advance(image, IMAGE_ENDED);
    }
    return image;
}

bool processes_exit(struct processes *table, struct image *image, const char *last_comm)
{
    if (last_comm) {
        g_free(image->comm);
        image->comm = g_strndup(last_comm, COMM_LENGTH);
        image->record->comm = profile_name(table->profile, image->comm);
    }
    table->counts.requested_running -= image->is_requested && !image_has_ended(image);
    return end(table, image);
}

void processes_remove(struct processes *table, struct image *image)
{
    table->counts.unscanned += image->start == START_EXEC && image->coverage == COVERAGE_UNKNOWN &&
                               !image->is_ignored && !image->record->samples;
    image->record->ended = image_has_ended(image);
    end(table, image);
    g_hash_table_remove(table->images, GUINT_TO_POINTER(image->id));
}

void processes_mark_requested(struct processes *table, struct image *image)
{
    table->counts.requested_running += !image->is_requested;
    image->is_requested = true;
}

void processes_mark_late(struct processes *table, struct image *image)
{
    if (image->is_ignored)
        return;
    table->counts.late += !image->record->late;
    image->record->late = true;
}

void processes_queue_scan(struct processes *table, struct image *image)
{
    if (!image->needs_scan && !image_has_ended(image))
        g_array_append_val(table->queue, image->id);
    image->needs_scan = true;
}

void processes_queue_whole_scan(struct processes *table, struct image *image)
{
    image->code_pages = 0;
    processes_queue_scan(table, image);
}

guint processes_queue_length(const struct processes *table)
{
    return table->queue->len - table->dequeued;
}

struct image *processes_dequeue(struct processes *table)
{
    uint32_t id = g_array_index(table->queue, uint32_t, table->dequeued++);
    struct image *image = processes_find(table, id);

    /* Only now and then, as it moves the rest. */
    if (2 * table->dequeued >= table->queue->len) {
        g_array_remove_range(table->queue, 0, table->dequeued);
        table->dequeued = 0;
    }
    if (!image || image_has_ended(image))
        return NULL;
    image->needs_scan = false;
    return image;
}
