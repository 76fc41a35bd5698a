#include "probe/attachments.h"

#include <sys/inotify.h>
#include <unistd.h>

#include "probe/attached.h"
#include "probe/meters.h"
#include "target/procfs.h"

#define EVERY_PROCESS 0

static void free_file(void *data)
{
    struct attached_file *file = data;

    links_close(file->links);
    g_clear_pointer(&file->window, links_close);
    g_clear_pointer(&file->slow_window, g_array_unref);
    switched_free(file->switched);
    g_slist_free(file->refused);
    g_free(file->name);
    g_free(file);
}

static void free_attachment(void *attachment)
{
    g_hash_table_unref(((struct attachment *)attachment)->files);
    g_free(attachment);
}

struct attachments *attachments_new(struct kernel *kernel, struct processes *processes,
                                    struct quality *quality, bool system_wide, bool in_bursts)
{
    struct attachments *all =
        NEW(struct attachments, processes, quality, system_wide, in_bursts, .state.kernel = kernel);

    all->by_pid = g_hash_table_new_full(NULL, NULL, NULL, free_attachment);
    all->left_out = g_ptr_array_new();
    all->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return all;
}

void attachments_free(struct attachments *all)
{
    g_hash_table_unref(all->by_pid);
    g_ptr_array_unref(all->left_out);
    if (all->watcher >= 0)
        close(all->watcher);
    g_clear_error(&all->refusal);
    g_free(all);
}

void attachments_start(struct attachments *all)
{
    all->started = true;
}

const GError *attachments_failure(const struct attachments *all)
{
    return all->started || all->system_wide || all->counts_something ? NULL : all->refusal;
}

static bool is_for(const struct attachments *all, const struct probe *probe,
                   const struct attachment *attachment, const struct attached_file *file)
{
    return !g_ptr_array_find(all->left_out, probe->program.code, NULL) &&
           is_possible(probe, attachment, file);
}

/* Attaches those of the module's probes that the file lacks. Returns whose failed, or NULL. */
static const struct bpf_code *attach_new(struct attachments *all,
                                         const struct attachment *attachment, struct module *module,
                                         struct attached_file *file, GError **error)
{
    g_autoptr(GArray) permanent = ARRAY_OF(struct probe);
    g_autoptr(GArray) switched = ARRAY_OF(struct probe);

    for (; file->count < module->probes->len; file->count++) {
        const struct probe *probe = &g_array_index(module->probes, struct probe, file->count);
        bool is_switched = all->in_bursts && probe->program.code != &process_code;

        if (is_for(all, probe, attachment, file))
            g_array_append_vals(is_switched ? switched : permanent, probe, 1);
    }
    const struct bpf_code *failed = links_attach_or_blame(
        all->state.kernel, permanent, module->binary->fd, attachment->scope, file->links, error);

    if (failed || switched->len == 0)
        return failed;
    if (!file->switched)
        file->switched = switched_new(&all->state, module->binary->fd);
    return switched_add(file->switched, module->binary, switched, attachment->scope, error)
               ? NULL
               : g_array_index(switched, struct probe, 0).program.code;
}

static void report_refusal(struct attachments *all, const char *name, const GError *cause)
{
    diagnose(all->quality, DIAG_PROBES_REFUSED, 0,
             "cannot probe %s, so some of its events are missing: %s", name, cause->message);
    if (!all->refusal)
        fail(&all->refusal, "cannot probe %s: %s", name, cause->message);
}

/* A source gets all of its probes in a file or none: half of them would give wrong numbers. */
static void attach_file(struct attachments *all, const struct attachment *attachment,
                        struct module *module, struct attached_file *file)
{
    GError *error = NULL;

    for (const struct bpf_code *code; (code = attach_new(all, attachment, module, file, &error));) {
        report_refusal(all, file->name, error);
        g_clear_error(&error);
        links_close(file->links);
        g_clear_pointer(&file->switched, switched_free);
        /* Or a call could count once through the old links and once through the new. */
        links_wait_until_closed();
        file->links = links_new();
        file->count = 0;
        file->refused = g_slist_prepend(file->refused, (void *)code);
    }
    FOR_EACH (const struct probe, probe, module->probes)
        all->counts_something |=
            probe->program.code != &process_code && is_for(all, probe, attachment, file);
}

/* Returns whether the file is new to the attachment. */
static bool attach_module(struct attachments *all, struct attachment *attachment,
                          struct module *module)
{
    void *inode = GSIZE_TO_POINTER(module->key.inode);
    struct attached_file *file = g_hash_table_lookup(attachment->files, inode);
    g_autoptr(GError) error = NULL;

    /* A source may plan more probes later. */
    if (file && file->count < module->probes->len &&
        attach_new(all, attachment, module, file, &error))
        diagnose(all->quality, DIAG_PROBES_REFUSED, 0, "cannot add a probe to %s: %s", module->name,
                 error->message);
    if (file || module->probes->len == 0)
        return false;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", module->binary->fd);

    file = NEW(struct attached_file, .name = g_strdup(module->name), .links = links_new(),
               .watch = -1);
    if (all->watcher >= 0)
        file->watch = inotify_add_watch(all->watcher, path, IN_MODIFY);
    g_hash_table_insert(attachment->files, inode, file);
    attach_file(all, attachment, module, file);
    return true;
}

/* With `is_late`, the image has been running without the probes that it gets now. */
static bool attach_missing(struct attachments *all, struct attachment *attachment,
                           struct image *image, bool is_late)
{
    bool attached = false;

    FOR_EACH (const struct mapping, mapping, image->mappings) {
        struct module *module = mapping->module;
        bool ran_unheld =
            image->last_load == LOAD_NOT_HELD && !module->starts_later && all->started;

        if (!attach_module(all, attachment, module))
            continue;
        attached = true;
        if ((is_late || ran_unheld) && module->counts_events)
            processes_mark_late(all->processes, image);
    }
    return attached;
}

/* The old probes work until the new ones are attached; the epoch says which of the two count. */
static void attach_again(struct attachments *all, struct attachment *attachment,
                         struct image *image, bool is_held)
{
    GHashTable *old = attachment->files;
    bool had_gap = !uses_multi_links(all->state.kernel, attachment->scope) && !is_held;

    attachment->files = g_hash_table_new_full(NULL, NULL, NULL, free_file);
    attachment->scope.thread = image->thread;
    attachment->scope.epoch++;
    attachment->lost_thread = attachment->is_outdated = false;
    attachment->without_returns = image->without_returns;
    attachment->has_shadow_stack = image->has_shadow_stack;
    attach_missing(all, attachment, image, had_gap);
    kernel_set(all->state.kernel, image->pid, image->id, SETTING_EPOCH, attachment->scope.epoch);
    g_hash_table_unref(old);
}

bool attachments_update(struct attachments *all, struct image *image, bool is_held)
{
    pid_t pid = all->system_wide ? EVERY_PROCESS : image->pid;
    struct attachment *attachment = attachment_of(all, pid);

    if (!attachment) {
        attachment = NEW(struct attachment, .scope = {pid, pid ? image->thread : 0, 0},
                         .without_returns = image->without_returns,
                         .has_shadow_stack = image->has_shadow_stack,
                         .files = g_hash_table_new_full(NULL, NULL, NULL, free_file));
        g_hash_table_insert(all->by_pid, GINT_TO_POINTER(pid), attachment);
    }
    bool attached = attachment->lost_thread || attachment->is_outdated ||
                    attachment->without_returns != image->without_returns ||
                    attachment->has_shadow_stack != image->has_shadow_stack;

    if (attached)
        attach_again(all, attachment, image, is_held);
    if (pid)
        kernel_set(all->state.kernel, pid, image->id, SETTING_LINK_THREAD,
                   attachment->scope.thread);
    attachments_drop_changed_files(all);
    attached |= attach_missing(all, attachment, image, all->started && !is_held);
    /* The thread may have exited before the kernel knew to tell us. */
    if (pid && attached && proc_status(attachment->scope.thread, "VmSize") < 0)
        attachments_thread_exited(all, image, attachment->scope.thread);
    return attached;
}

static bool is_same_set(GPtrArray *a, GPtrArray *b)
{
    FOR_EACH_POINTER (const void, member, a)
        if (!g_ptr_array_find(b, member, NULL))
            return false;
    return a->len == b->len;
}

/* Probes on one instruction must be attached together to keep their order, so all are renewed. */
void attachments_leave_out(struct attachments *all, GPtrArray *codes)
{
    if (is_same_set(all->left_out, codes))
        return;
    g_ptr_array_unref(all->left_out);
    all->left_out = g_ptr_array_ref(codes);
    if (g_hash_table_size(all->by_pid) == 0)
        return;
    g_autoptr(GPtrArray) images = processes_list(all->processes);

    meters_note_pause(all->state.kernel);
    FOR_EACH_VALUE (struct attachment, attachment, all->by_pid)
        attachment->is_outdated = true;
    /* Epochs are a process's own, so under -a the old probes must be out before the new count. */
    if (all->system_wide) {
        attachments_drop_all(all);
        links_wait_until_closed();
    }
    FOR_EACH_POINTER (struct image, image, images)
        if (image->state == IMAGE_RUNNING && (all->system_wide || attachment_of(all, image->pid)))
            attachments_update(all, image, false);
}

guint attachments_switch(struct attachments *all, enum site_group group, bool attach,
                         const struct hot_sites *sites)
{
    guint slow_links = 0;

    attachments_drop_changed_files(all);
    all->state.sites = *sites;
    all->state.is_attached[group] = attach;
    if (attach)
        all->state.generation[group] = meters_next_generation(all->state.kernel, group);
    FOR_EACH_VALUE (const struct attachment, attachment, all->by_pid) {
        FOR_EACH_VALUE (struct attached_file, file, attachment->files) {
            g_autoptr(GError) error = NULL;

            slow_links +=
                file->switched ? switched_slow_links(file->switched, attachment->scope) : 0;
            if (!file->switched || switched_renew(file->switched, group, attachment->scope, &error))
                continue;
            g_clear_pointer(&file->switched, switched_free);
            report_refusal(all, file->name, error);
        }
    }
    return slow_links;
}

void attachments_thread_exited(struct attachments *all, struct image *image, pid_t tid)
{
    struct attachment *attachment = attachment_of(all, image->pid);

    if (attachment && attachment->scope.thread == tid) {
        attachment->lost_thread = true;
        image->exiting_thread = tid;
        processes_queue_scan(all->processes, image);
    }
}

void attachments_after_exec(struct attachments *all, pid_t pid)
{
    struct attachment *attachment = attachment_of(all, pid);

    if (attachment && attachment->scope.thread != pid)
        attachment->lost_thread = true;
}

void attachments_drop_command(struct attachments *all, pid_t pid)
{
    const struct attachment *attachment = attachment_of(all, pid);

    /* The other kind takes seconds to close, in which the next run could attach nothing. */
    if (attachment && uses_multi_links(all->state.kernel, attachment->scope))
        FOR_EACH_VALUE (const struct attached_file, file, attachment->files)
            links_close_after_exit(file->links);
    attachments_drop_process(all, pid);
}

void attachments_drop_process(struct attachments *all, pid_t pid)
{
    g_hash_table_remove(all->by_pid, GINT_TO_POINTER(pid));
}

void attachments_drop_file(struct attachments *all, uint64_t inode)
{
    struct attachment *everyone = attachment_of(all, EVERY_PROCESS);
    const struct attached_file *file =
        everyone ? g_hash_table_lookup(everyone->files, GSIZE_TO_POINTER(inode)) : NULL;

    if (!file)
        return;
    inotify_rm_watch(all->watcher, file->watch);
    g_hash_table_remove(everyone->files, GSIZE_TO_POINTER(inode));
}

static bool maps_inode(const GArray *mappings, uint64_t inode)
{
    FOR_EACH (const struct mapping, mapping, mappings)
        if (mapping->module->key.inode == inode)
            return true;
    return false;
}

/* Watching the file is not enough: it may be overwritten and loaded again before we hear of it. */
void attachments_drop_unmapped(struct attachments *all, const struct image *image,
                               const GArray *mappings, bool is_held)
{
    struct attachment *attachment = attachment_of(all, image->pid);
    bool dropped = false;

    FOR_EACH (const struct mapping, old, image->mappings) {
        uint64_t inode = old->module->key.inode;

        if (attachment && old->module->probes->len && !maps_inode(mappings, inode))
            dropped |= g_hash_table_remove(attachment->files, GSIZE_TO_POINTER(inode));
    }
    if (dropped && is_held)
        links_wait_until_closed();
}

void attachments_drop_all(struct attachments *all)
{
    g_hash_table_remove_all(all->by_pid);
}

static void drop_watched_file(struct attachments *all, struct attachment *attachment, int watch)
{
    GHashTableIter each;
    void *file;

    for (g_hash_table_iter_init(&each, attachment->files);
         g_hash_table_iter_next(&each, NULL, &file);) {
        struct image *image = processes_find_running(all->processes, attachment->scope.pid);

        if (((struct attached_file *)file)->watch != watch)
            continue;
        g_hash_table_iter_remove(&each);
        /* It may still run the file, which was perhaps only touched. */
        if (image) {
            image->last_load = LOAD_NOT_HELD;
            processes_queue_whole_scan(all->processes, image);
        }
    }
}

/* Left in a file that was overwritten, probes would land inside the new code's instructions. */
void attachments_drop_changed_files(struct attachments *all)
{
    struct inotify_event event;
    bool changed = false;

    while (read(all->watcher, &event, sizeof(event)) == sizeof(event)) {
        if (!(event.mask & IN_MODIFY))
            continue;
        inotify_rm_watch(all->watcher, event.wd);
        FOR_EACH_VALUE (struct attachment, attachment, all->by_pid)
            drop_watched_file(all, attachment, event.wd);
        changed = true;
    }
    if (changed)
        links_wait_until_closed();
}

int attachments_watch_fd(const struct attachments *all)
{
    return all->watcher;
}
