#include "collect/events.h"

#include <errno.h>

#include "collect/endings.h"
#include "collect/files.h"
#include "collect/holders.h"
#include "collect/injection.h"
#include "collect/resident.h"
#include "collect/samples.h"
#include "core/process.skel.h"
#include "target/procfs.h"

struct events {
    const struct parts *parts;
    struct ring_buffer *ring;
    uint64_t lost;
};

/* A new image runs at once, unless we hold it. Under -a its files may have probes already. */
static bool runs_unprobed(const struct parts *parts, const struct event *event)
{
    return !parts->request->all && !(tracer_is_holding(parts->tracer) && event->is_traced);
}

static void on_fork(const struct parts *parts, const struct event *event)
{
    struct image *parent = processes_find(parts->processes, event->value);
    struct image *child =
        processes_begin(parts->processes, event->image, (pid_t)event->pid, event->comm,
                        event->kind == EVENT_VFORK ? START_VFORK : START_FORK, parent);

    if (!parent)
        return;
    sources_fork(parts->sources, parent, child);
    if (runs_unprobed(parts, event) && event->kind == EVENT_FORK)
        processes_mark_late(parts->processes, child);
}

static void on_exec(const struct parts *parts, const struct event *event)
{
    struct image *old = processes_find(parts->processes, event->value);
    struct image *image = processes_begin(parts->processes, event->image, (pid_t)event->pid,
                                          event->comm, START_EXEC, old);

    if (old)
        old->record->was_replaced = true;
    attachments_after_exec(parts->attachments, image->pid);
    if (runs_unprobed(parts, event))
        processes_mark_late(parts->processes, image);
}

static void on_process_exit(const struct parts *parts, struct image *image, const char *last_comm)
{
    samples_note_end(parts->samples, image, ledger_totals(parts->ledger).peak_bytes);
    if (!processes_exit(parts->processes, image, last_comm))
        return;
    if (parts->request->command && image->is_requested)
        attachments_drop_command(parts->attachments, image->pid);
    else
        attachments_drop_process(parts->attachments, image->pid);
}

static void on_ending(const struct parts *parts, const struct image *image,
                      const struct ending_event *ending)
{
    samples_note_end(parts->samples, image, (int64_t)ending->event.value);
    if (image->is_ignored)
        return;
    resident_on_ending(parts->resident, image, ending);
    endings_note(parts->endings, image, ending);
}

/* Returns whether the source planned more probes. */
static bool on_source_event(const struct parts *parts, struct image *image,
                            const struct event *event, size_t size)
{
    enum event_effect effect = sources_on_event(parts->sources, image, event, size);

    if (effect == EFFECT_SHUTDOWN) {
        sources_on_shutdown(parts->sources, image);
        holders_on_shutdown(parts->holders, image);
        resident_on_shutdown(parts->resident, image, event->signal != 0);
    }
    return effect == EFFECT_NEW_PROBES;
}

static void on_load(struct image *image, const struct event *event)
{
    image->last_load = event->signal ? LOAD_HELD : LOAD_NOT_HELD;
    image->loads = event->value;
}

static int on_event(void *data, void *bytes, size_t size)
{
    const struct parts *parts = data;
    const struct event *event = bytes;
    struct image *image = processes_find(parts->processes, event->image);
    bool needs_scan = event->kind == EVENT_MODULE || event->kind == EVENT_LOADER;

    if (event->signal)
        tracer_expect_signal(parts->tracer, (pid_t)event->tid, event->signal);
    if (event->kind == EVENT_FORK || event->kind == EVENT_VFORK)
        on_fork(parts, event);
    else if (event->kind == EVENT_EXEC)
        on_exec(parts, event);
    else if (event->kind == EVENT_MODULE)
        files_open_announced(parts, bytes);
    else if (event->kind == EVENT_SOURCE)
        needs_scan = on_source_event(parts, image, event, size);
    else if (event->kind == EVENT_RING)
        injection_note_ring(parts->injection, bytes);
    else if (image && event->kind == EVENT_ENDING)
        on_ending(parts, image, bytes);
    else if (image && event->kind == EVENT_EXIT)
        on_process_exit(parts, image, event->comm);
    else if (image && event->kind == EVENT_LINK_THREAD_EXIT)
        attachments_thread_exited(parts->attachments, image, (pid_t)event->value);
    else if (image && event->kind == EVENT_LOADER)
        on_load(image, event);
    else if (image && event->kind == EVENT_UNTRACED)
        tracer_take(parts->tracer, (pid_t)event->tid);
    if (image && needs_scan)
        processes_queue_scan(parts->processes, image);
    return 0;
}

struct events *events_new(const struct parts *parts, GError **error)
{
    int map = bpf_map__fd(MAP(parts->kernel, process, events));
    struct events events = {parts, ring_buffer__new(map, on_event, (void *)parts, NULL), 0};

    if (events.ring)
        return g_memdup2(&events, sizeof(events));
    fail(error, "cannot read BPF events: %s", g_strerror(errno));
    return NULL;
}

void events_free(struct events *events)
{
    ring_buffer__free(events->ring);
    g_free(events);
}

int events_fd(const struct events *events)
{
    return ring_buffer__epoll_fd(events->ring);
}

/* After events were lost, only the kernel's map says which images are running. */
static void reconcile(const struct parts *parts)
{
    g_autoptr(GPtrArray) known = processes_list(parts->processes);
    g_autoptr(GHashTable) actual = kernel_list_images(parts->kernel);
    GHashTableIter each;
    void *id, *value;

    for (g_hash_table_iter_init(&each, actual); g_hash_table_iter_next(&each, &id, &value);) {
        pid_t pid = GPOINTER_TO_INT(value);
        g_autofree char *comm = proc_comm(pid);

        processes_begin(parts->processes, GPOINTER_TO_UINT(id), pid, comm ? comm : "?",
                        START_UNKNOWN, processes_find_running(parts->processes, pid));
    }
    FOR_EACH_POINTER (struct image, image, known)
        if (!g_hash_table_contains(actual, GUINT_TO_POINTER(image->id)))
            on_process_exit(parts, image, NULL);
}

void events_drain(struct events *events)
{
    uint64_t lost = ledger_totals(events->parts->ledger).losses[LOSS_EVENTS];

    ring_buffer__consume(events->ring);
    if (lost != events->lost)
        reconcile(events->parts);
    events->lost = lost;
}
