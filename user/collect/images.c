#include <errno.h>

#include "collect/session.h"

static struct image *image_by_id(const struct session *session, uint32_t id)
{
    return g_hash_table_lookup(session->images, GUINT_TO_POINTER(id));
}

void image_mark_stale(struct session *session, struct image *image)
{
    if (!image->stale && !image->ended)
        g_ptr_array_add(session->stale, GUINT_TO_POINTER(image->id));
    image->stale = true;
}

void image_mark_late(struct session *session, struct image *image)
{
    if (image->ignored)
        return;
    session->late_images += !image->record->late;
    image->record->late = true;
}

static struct image *add_image(struct session *session, uint32_t id, pid_t pid, const char *comm,
                               const struct image *origin)
{
    struct image *image = image_new(id, pid, comm);

    image->cgroup = origin ? g_strdup(origin->cgroup) : NULL;
    image->record = profile_add_process(session->profile, pid, id);
    g_hash_table_insert(session->images, GUINT_TO_POINTER(id), image);
    image_describe(session, image);
    return image;
}

static struct image *begin_image(struct session *session, uint32_t id, pid_t pid, const char *comm,
                                 const struct image *origin)
{
    struct image *image = image_by_id(session, id);

    if (image)
        return image;
    image = add_image(session, id, pid, comm, origin);
    g_hash_table_insert(session->running, GINT_TO_POINTER(pid), image);
    image_mark_stale(session, image);
    return image;
}

static void end_image(struct session *session, struct image *image, bool process_too)
{
    if (!image || image->ended)
        return;
    image->ended = true;
    if (g_hash_table_lookup(session->running, GINT_TO_POINTER(image->pid)) == image) {
        g_hash_table_remove(session->running, GINT_TO_POINTER(image->pid));
        if (process_too)
            unplant_process(session, image->pid);
    }
    session->targets_running -= image->named_by_user && process_too;
}

struct image *image_adopt(struct session *session, pid_t pid)
{
    uint32_t id = kernel_command(session->kernel, COMMAND_ADOPT, pid, 0);
    g_autofree char *comm = proc_comm(pid);

    /* If it had exited before it was adopted, no event would ever end it. */
    if (!id || !comm || !proc_live_thread(pid, 0)) {
        kernel_command(session->kernel, COMMAND_FORGET, pid, id);
        return NULL;
    }
    struct image *image = begin_image(session, id, pid, comm, NULL);

    image->preexisting = true;
    return image;
}

struct image *image_of_row(struct session *session, const struct row *row)
{
    struct image *image = image_by_id(session, row->image);

    if (!image) {
        image = add_image(session, row->image, (pid_t)row->pid, row->comm, NULL);
        image->ended = true;
    }
    return image;
}

void image_release(struct session *session, struct image *image)
{
    FOR_EACH_RUNTIME (runtime, session, release)
        runtime->is->release(runtime->state, image);
    image_publish_layout(session, image, 0);
    if (session->extrapolation)
        extrapolation_forget(session->extrapolation, image->id);
    session->unseen_images += image->unseen && !image->ignored && !image->record->samples;
    image->record->ended = true;
    image_free(image);
}

static void on_fork(struct session *session, const struct event *event)
{
    const struct image *parent = image_by_id(session, event->value);
    struct image *child =
        begin_image(session, event->image, (pid_t)event->pid, event->comm, parent);

    child->borrows_memory = event->kind == EVENT_VFORK;
    if (!parent)
        return;
    child->parent = parent->pid;
    image_set_mappings(child, g_array_ref(parent->mappings));
    FOR_EACH_RUNTIME (runtime, session, fork)
        runtime->is->fork(runtime->state, parent, child);
    if (!session->request->all && !command_is_held(session) && !child->borrows_memory)
        image_mark_late(session, child);
}

static void on_exec(struct session *session, const struct event *event)
{
    struct image *old = image_by_id(session, event->value);

    end_image(session, old, false);
    struct image *image = begin_image(session, event->image, (pid_t)event->pid, event->comm, old);

    if (old) {
        image->named_by_user = old->named_by_user;
        image->parent = old->parent;
        /* The old probes are still in, and unless it is held they have counted already. */
        image->without_returns = old->without_returns && !command_is_held(session);
    }
    image->unseen = session->request->all;
    planting_after_exec(session, image->pid);
    if (!session->request->all && !command_is_held(session))
        image_mark_late(session, image);
}

static int on_event(void *data, void *bytes, size_t size)
{
    struct session *session = data;
    const struct event *event = bytes;
    struct image *image = image_by_id(session, event->image);

    if (event->signal && session->request->command)
        tracer_expect_signal(&session->tracer, (pid_t)event->tid, event->signal);
    if (event->kind == EVENT_FORK || event->kind == EVENT_VFORK) {
        on_fork(session, event);
    } else if (event->kind == EVENT_EXEC) {
        on_exec(session, event);
    } else if (event->kind == EVENT_MODULE) {
        module_announced(session, bytes);
        if (image)
            image_mark_stale(session, image);
    } else if (event->kind == EVENT_RUNTIME) {
        FOR_EACH_RUNTIME (runtime, session, on_event)
            if (runtime->is->origin == event->origin)
                runtime->is->on_event(runtime->state, image, event, size);
        if (image && image->wants_probes) {
            image->wants_probes = false;
            image_mark_stale(session, image);
        }
    } else if (image && event->kind == EVENT_EXIT) {
        g_free(image->comm);
        image->comm = g_strndup(event->comm, COMM_LENGTH);
        image->record->comm = profile_string(session->profile, image->comm);
        end_image(session, image, true);
    } else if (image && event->kind == EVENT_ANCHOR_EXIT) {
        planting_lose_anchor(session, image, (pid_t)event->value);
    } else if (image && event->kind == EVENT_LOADER) {
        image->loader_ran = true;
        image->slipped = !event->signal;
        image_mark_stale(session, image);
    }
    return 0;
}

bool images_init(struct session *session, GError **error)
{
    session->images = g_hash_table_new(NULL, NULL);
    session->running = g_hash_table_new(NULL, NULL);
    session->stale = g_ptr_array_new();
    session->events =
        ring_buffer__new(kernel_map(session->kernel, "events"), on_event, session, NULL);
    return session->events || fail(error, "cannot read BPF events: %s", g_strerror(errno));
}

static void collect_process(void *processes, const void *pid, const void *process)
{
    g_hash_table_insert(processes, GUINT_TO_POINTER(((const struct process *)process)->image),
                        GUINT_TO_POINTER(*(const uint32_t *)pid));
}

/* After events were lost, the kernel's map of processes is the only truth. */
static void reconcile(struct session *session)
{
    g_autoptr(GHashTable) actual = g_hash_table_new(NULL, NULL);
    g_autoptr(GList) known = g_hash_table_get_values(session->images);
    GHashTableIter each;
    void *id, *pid;

    kernel_read_map(session->kernel, "processes", sizeof(uint32_t), sizeof(struct process),
                    collect_process, actual);
    for (g_hash_table_iter_init(&each, actual); g_hash_table_iter_next(&each, &id, &pid);) {
        struct image *old = g_hash_table_lookup(session->running, pid);
        g_autofree char *comm = proc_comm(GPOINTER_TO_INT(pid));
        struct image *image = begin_image(session, GPOINTER_TO_UINT(id), GPOINTER_TO_INT(pid),
                                          comm ? comm : "?", old);

        if (old && old != image) {
            image->named_by_user = old->named_by_user;
            end_image(session, old, false);
        }
        image_mark_stale(session, image);
    }
    for (GList *node = known; node; node = node->next)
        if (!g_hash_table_contains(actual, GUINT_TO_POINTER(((struct image *)node->data)->id)))
            end_image(session, node->data, true);
}

void images_read_events(struct session *session)
{
    uint64_t lost = session->kernel->control->losses[LOSS_EVENTS];

    ring_buffer__consume(session->events);
    if (lost != session->events_lost)
        reconcile(session);
    session->events_lost = lost;
}

void images_catch_up(struct session *session)
{
    images_read_events(session);

    /* Only those that are stale now, so that a storm of processes cannot keep us here. */
    g_autoptr(GPtrArray) stale = g_steal_pointer(&session->stale);

    session->stale = g_ptr_array_new();
    for (guint i = 0; i < stale->len; i++) {
        struct image *image = image_by_id(session, GPOINTER_TO_UINT(stale->pdata[i]));

        if (image && !image->ended) {
            image->stale = false;
            image_survey(session, image);
            images_read_events(session);
        }
    }
}
