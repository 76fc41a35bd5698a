#include <sys/inotify.h>
#include <unistd.h>

#include "collect/session.h"

/* The probes in one file. A uprobe belongs to an inode, whatever is written to it later. */
struct planted_file {
    const char *name;
    GArray *links;
    int watch;
    guint count;               /* how many of the module's probes; G_MAXUINT if they were refused */
    struct switched *switched; /* under --max-overhead: all but the loader's; or NULL */
};

/* The probes of one process, which outlast an exec, or those of everyone. */
struct planting {
    struct scope scope;
    bool lost_anchor;
    bool without_returns;
    GHashTable *files; /* inode -> struct planted_file */
};

static void free_file(void *data)
{
    struct planted_file *file = data;

    links_close(file->links);
    switched_free(file->switched);
    g_free(file);
}

static GHashTable *new_files(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_file);
}

static void free_planting(void *planting)
{
    g_hash_table_unref(((struct planting *)planting)->files);
    g_free(planting);
}

void planting_init(struct session *session)
{
    session->plantings = g_hash_table_new_full(NULL, NULL, NULL, free_planting);
    session->file_watcher = session->request->all ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
}

static struct planting *find_planting(const struct session *session, pid_t pid)
{
    return g_hash_table_lookup(session->plantings, GINT_TO_POINTER(pid));
}

/* Plants those of the module's probes that the file does not have yet. */
static bool attach_new(struct session *session, const struct planting *planting,
                       struct module *module, struct planted_file *file, GError **error)
{
    g_autoptr(GArray) steady = g_array_new(FALSE, FALSE, sizeof(struct probe));
    g_autoptr(GArray) in_bursts = g_array_new(FALSE, FALSE, sizeof(struct probe));
    g_autoptr(GArray) probes = planting->without_returns && !file->count
                                   ? module_entry_probes(session, module)
                                   : g_array_ref(module->probes);

    for (guint i = file->count; i < probes->len; i++) {
        const struct probe *probe = &g_array_index(probes, struct probe, i);

        g_array_append_vals(session->board && probe->code != &process_code ? in_bursts : steady,
                            probe, 1);
    }
    file->count = module->probes->len;
    if (in_bursts->len && !file->switched)
        file->switched = switched_new(session->board, module->binary->fd);
    return links_attach(session->kernel, steady, module->binary->fd, planting->scope, file->links,
                        error) &&
           (!in_bursts->len ||
            switched_add(file->switched, module->binary, in_bursts, planting->scope, error));
}

/* Half of an allocator's probes would give wrong numbers. */
static void refuse_file(struct session *session, struct planted_file *file, const GError *cause)
{
    links_close(file->links);
    file->links = links_new();
    g_clear_pointer(&file->switched, switched_free);
    file->count = G_MAXUINT;
    if (session->started || session->request->all)
        host_warn(&session->host, "cannot probe %s, so its events are missing: %s", file->name,
                  cause->message);
    else if (!session->failure)
        fail(&session->failure, "cannot probe %s: %s", file->name, cause->message);
}

static void plant_file(struct session *session, struct planting *planting, struct module *module)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", module->binary->fd);
    struct planted_file *file = g_new(struct planted_file, 1);
    g_autoptr(GError) error = NULL;

    *file = (struct planted_file){.name = module->name, .links = links_new(), .watch = -1};
    if (session->file_watcher >= 0)
        file->watch = inotify_add_watch(session->file_watcher, path, IN_MODIFY);
    g_hash_table_insert(planting->files, GSIZE_TO_POINTER(module->key.inode), file);
    if (!attach_new(session, planting, module, file, &error))
        refuse_file(session, file, error);
}

/* The probes that a runtime has added since the file was planted. */
static void plant_more(struct session *session, struct planting *planting, struct module *module,
                       struct planted_file *file)
{
    g_autoptr(GError) error = NULL;

    if (!attach_new(session, planting, module, file, &error))
        host_warn(&session->host, "cannot add a probe to %s: %s", module->name, error->message);
}

static bool plant_missing(struct session *session, struct planting *planting, struct image *image,
                          bool is_late)
{
    bool planted = false;

    for (guint i = 0; i < image->mappings->len; i++) {
        struct module *module = g_array_index(image->mappings, struct mapping, i).module;
        struct planted_file *file =
            g_hash_table_lookup(planting->files, GSIZE_TO_POINTER(module->key.inode));

        if (file && file->count < module->probes->len)
            plant_more(session, planting, module, file);
        if (module->probes->len == 0 || file)
            continue;
        plant_file(session, planting, module);
        planted = true;
        if ((is_late || (image->slipped && !module->starts_later && session->started)) &&
            module->counts_something)
            image_mark_late(session, image);
    }
    return planted;
}

/* The old probes work until the new ones are in; the epoch says which of the two count. */
static void move_anchor(struct session *session, struct planting *planting, struct image *image)
{
    GHashTable *old = g_steal_pointer(&planting->files);
    bool had_gap = !uses_multi_links(session->kernel, planting->scope) && !command_is_held(session);

    planting->files = new_files();
    planting->scope.anchor = image->thread;
    planting->scope.epoch++;
    planting->lost_anchor = false;
    plant_missing(session, planting, image, had_gap);
    kernel_set(session->kernel, image->pid, image->id, SETTING_EPOCH, planting->scope.epoch);
    g_hash_table_unref(old);
}

bool plant(struct session *session, struct image *image)
{
    pid_t pid = session->request->all ? 0 : image->pid;
    struct planting *planting = find_planting(session, pid);

    if (!planting) {
        planting = g_new0(struct planting, 1);
        planting->scope = (struct scope){pid, pid ? image->thread : 0, 0};
        planting->files = new_files();
        planting->without_returns = image->without_returns;
        g_hash_table_insert(session->plantings, GINT_TO_POINTER(pid), planting);
    }
    bool moved = planting->lost_anchor || planting->without_returns != image->without_returns;

    planting->without_returns = image->without_returns;
    if (moved)
        move_anchor(session, planting, image);
    if (pid)
        kernel_set(session->kernel, pid, image->id, SETTING_ANCHOR, planting->scope.anchor);
    unplant_changed_files(session);

    bool planted =
        plant_missing(session, planting, image, session->started && !command_is_held(session));

    /* It may have gone before the kernel knew to tell us. */
    if (pid && (planted || moved) && proc_status(planting->scope.anchor, "VmSize") < 0)
        planting_lose_anchor(session, image, planting->scope.anchor);
    return planted || moved;
}

static guint switch_files(struct session *session, const struct planting *planting, enum heat heat)
{
    GHashTableIter each;
    guint slow_links = 0;
    void *value;

    for (g_hash_table_iter_init(&each, planting->files);
         g_hash_table_iter_next(&each, NULL, &value);) {
        struct planted_file *file = value;
        g_autoptr(GError) error = NULL;

        if (!file->switched)
            continue;
        slow_links += switched_slow_links(file->switched, planting->scope);
        if (!switched_renew(file->switched, heat, planting->scope, &error))
            refuse_file(session, file, error);
    }
    return slow_links;
}

guint planting_switch(struct session *session, enum heat heat, bool in)
{
    GHashTableIter each;
    guint slow_links = 0;
    void *planting;

    unplant_changed_files(session);
    session->board->is_in[heat] = in;
    session->kernel->control->generation[heat] += in;
    for (g_hash_table_iter_init(&each, session->plantings);
         g_hash_table_iter_next(&each, NULL, &planting);)
        slow_links += switch_files(session, planting, heat);
    return slow_links;
}

void planting_lose_anchor(struct session *session, struct image *image, pid_t tid)
{
    struct planting *planting = find_planting(session, image->pid);

    if (planting && planting->scope.anchor == tid) {
        planting->lost_anchor = true;
        image->exiting_thread = tid;
        image_mark_stale(session, image);
    }
}

void planting_after_exec(struct session *session, pid_t pid)
{
    struct planting *planting = find_planting(session, pid);

    if (planting && planting->scope.anchor != pid)
        planting->lost_anchor = true;
}

void unplant_process(struct session *session, pid_t pid)
{
    g_hash_table_remove(session->plantings, GINT_TO_POINTER(pid));
}

void unplant_file(struct session *session, const struct module *module)
{
    struct planting *everyone = find_planting(session, 0);
    void *inode = GSIZE_TO_POINTER(module->key.inode);
    struct planted_file *file = everyone ? g_hash_table_lookup(everyone->files, inode) : NULL;
    GHashTableIter each;
    void *value;

    if (!file)
        return;
    /* A file that was only touched is a second module, which relies on the same probes. */
    for (g_hash_table_iter_init(&each, session->modules);
         g_hash_table_iter_next(&each, NULL, &value);)
        if (value != module && ((struct module *)value)->key.inode == module->key.inode)
            return;
    inotify_rm_watch(session->file_watcher, file->watch);
    g_hash_table_remove(everyone->files, inode);
}

static gboolean has_watch(void *inode G_GNUC_UNUSED, void *file, void *watch)
{
    return ((struct planted_file *)file)->watch == GPOINTER_TO_INT(watch);
}

/* Left in a file that was overwritten, probes would land inside the new code's instructions. */
void unplant_changed_files(struct session *session)
{
    struct planting *everyone = find_planting(session, 0);
    struct inotify_event event;
    bool changed = false;

    while (everyone && read(session->file_watcher, &event, sizeof(event)) == sizeof(event)) {
        inotify_rm_watch(session->file_watcher, event.wd);
        changed |=
            g_hash_table_foreach_remove(everyone->files, has_watch, GINT_TO_POINTER(event.wd));
    }
    if (changed)
        links_wait_until_closed();
}
