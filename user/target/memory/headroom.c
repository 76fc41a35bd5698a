#include "target/memory/headroom.h"

#include "profile/amounts.h"
#include "target/procfs.h"

#define MARGIN_BYTES (12 << 20)
#define NO_LIMIT (1LL << 60) /* version 1 has a larger number for "max" */

/* The files of a group that give a limit and what counts against it. */
struct limit_files {
    const char *limit, *usage;
    const char *limit_key; /* if the limit is one line of its file */
};

struct cgroup_version {
    const char *file_system;
    const char *controller; /* in the mount's options and in /proc/PID/cgroup */
    struct limit_files limits[2];
    const char *const *cache_keys, *const *dirty_keys; /* in memory.stat; each ends with NULL */
};

/* Version 1 has the memory controller if it is mounted at all. */
static const struct cgroup_version versions[] = {
    {"cgroup",
     "memory",
     /* These limits include those of ancestors that a container cannot see. */
     {{"memory.stat", "memory.usage_in_bytes", "hierarchical_memory_limit"},
      {"memory.stat", "memory.memsw.usage_in_bytes", "hierarchical_memsw_limit"}},
     (const char *const[]){"total_inactive_file", "total_active_file", NULL},
     (const char *const[]){"total_dirty", "total_writeback", NULL}},
    {"cgroup2",
     "",
     {{"memory.max", "memory.current", NULL}, {"memory.high", "memory.current", NULL}},
     (const char *const[]){"inactive_file", "active_file", "slab_reclaimable", NULL},
     (const char *const[]){"file_dirty", "file_writeback", NULL}},
};

struct group_limit {
    char *group, *directory;
    const char *usage_file;
    int64_t bytes;
};

struct headroom {
    const struct cgroup_version *version;
    GArray *limits;
    char *refusal;
};

/* ---- A group's figures ---- */

static char *read_in(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* The number after `key`, or with no key the whole text; -1 if there is none. */
static int64_t number_in(const char *text, const char *key)
{
    g_autofree char *lines = g_strconcat("\n", text ? text : "", NULL);
    g_autofree char *start = key ? g_strconcat("\n", key, " ", NULL) : g_strdup("\n");
    const char *line = strstr(lines, start), *digits = line ? line + strlen(start) : "";

    return g_ascii_isdigit(*digits) ? g_ascii_strtoll(digits, NULL, 10) : -1;
}

static int64_t sum_of(const char *text, const char *const *keys)
{
    int64_t sum = 0;

    for (; *keys; keys++) {
        int64_t value = number_in(text, *keys);

        sum += MAX(value, 0);
    }
    return sum;
}

/* Clean cache is room too, but takes longer to read, so it is added only if `wanted` needs it. */
static int64_t room_under(const struct headroom *headroom, const struct group_limit *limit,
                          int64_t wanted)
{
    g_autofree char *usage = read_in(limit->directory, limit->usage_file);
    int64_t room = limit->bytes - number_in(usage, NULL);

    if (room >= wanted)
        return room;
    g_autofree char *stat = read_in(limit->directory, "memory.stat");
    int64_t clean =
        sum_of(stat, headroom->version->cache_keys) - sum_of(stat, headroom->version->dirty_keys);

    return room + MAX(clean, 0);
}

/* ---- Which groups we share ---- */

static bool is_in_list(const char *list, const char *word)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);

    return g_str_equal(list, word) || g_strv_contains((const char *const *)words, word);
}

static char *group_in(const char *groups, const struct cgroup_version *version)
{
    g_auto(GStrv) lines = g_strsplit(groups, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

        if (g_strv_length(fields) == 3 && is_in_list(fields[1], version->controller))
            return g_strdup(fields[2]);
    }
    return NULL;
}

/* The rest of `path` if that is `ancestor` or below it; else NULL. */
static const char *path_below(const char *path, const char *ancestor)
{
    if (!g_str_has_prefix(path, ancestor))
        return NULL;
    const char *rest = g_str_equal(ancestor, "/") ? path : path + strlen(ancestor);

    /* A group outside our cgroup namespace begins with "/..". */
    if (g_str_equal(rest, "/..") || g_str_has_prefix(rest, "/../"))
        return NULL;
    return !*rest || *rest == '/' ? rest : NULL;
}

static char *directory_of(const char *group, const char *mounts,
                          const struct cgroup_version *version)
{
    g_auto(GStrv) lines = g_strsplit(mounts, "\n", -1);

    /* A later mount may hide an earlier one. */
    for (guint i = g_strv_length(lines); i-- > 0;) {
        g_auto(GStrv) fields = g_strsplit(lines[i], " ", -1);
        guint count = g_strv_length(fields);

        if (count < 10 || !g_str_equal(fields[count - 3], version->file_system) ||
            (*version->controller && !is_in_list(fields[count - 1], version->controller)))
            continue;
        g_autofree char *root = g_strcompress(fields[3]), *place = g_strcompress(fields[4]);
        const char *rest = path_below(group, root);

        if (rest)
            return g_strconcat(place, rest, NULL);
    }
    return NULL;
}

static void add_limits(struct headroom *headroom, const char *group, const char *mounts)
{
    g_autofree char *directory = directory_of(group, mounts, headroom->version);

    for (size_t i = 0; directory && i < G_N_ELEMENTS(headroom->version->limits); i++) {
        const struct limit_files *files = &headroom->version->limits[i];
        g_autofree char *text = read_in(directory, files->limit);
        int64_t bytes = number_in(text, files->limit_key);

        if (bytes >= 0 && bytes < NO_LIMIT)
            g_array_append_vals(
                headroom->limits,
                &(struct group_limit){printable(group), g_strdup(directory), files->usage, bytes},
                1);
    }
}

static void add_shared_limits(struct headroom *headroom, const char *mounts, const char *group,
                              const char *target_group)
{
    g_autofree char *parent = g_path_get_dirname(group);

    if (path_below(target_group, group))
        add_limits(headroom, group, mounts);
    if (!g_str_equal(parent, group))
        add_shared_limits(headroom, mounts, parent, target_group);
}

static void release_limit(void *limit)
{
    g_free(((struct group_limit *)limit)->group);
    g_free(((struct group_limit *)limit)->directory);
}

struct headroom *headroom_find(const char *mounts, const char *our_groups,
                               const char *target_groups)
{
    struct headroom *headroom = NEW(struct headroom, .limits = ARRAY_OF(struct group_limit));

    g_array_set_clear_func(headroom->limits, release_limit);
    for (size_t i = 0; i < G_N_ELEMENTS(versions) && !headroom->version; i++) {
        g_autofree char *ours = group_in(our_groups, &versions[i]);
        g_autofree char *targets = group_in(target_groups, &versions[i]);

        if (ours && targets) {
            headroom->version = &versions[i];
            add_shared_limits(headroom, mounts, ours, targets);
        }
    }
    if (!headroom->limits->len)
        g_clear_pointer(&headroom, headroom_free);
    return headroom;
}

struct headroom *headroom_open(pid_t target)
{
    g_autofree char *mounts = read_in("/proc/self", "mountinfo");
    g_autofree char *ours = read_in("/proc/self", "cgroup"), *targets = proc_read(target, "cgroup");

    return mounts && ours && targets ? headroom_find(mounts, ours, targets) : NULL;
}

void headroom_free(struct headroom *headroom)
{
    if (!headroom)
        return;
    g_array_unref(headroom->limits);
    g_free(headroom->refusal);
    g_free(headroom);
}

static char *refusal_by(const struct headroom *headroom, const struct group_limit *limit,
                        int64_t wanted)
{
    int64_t room = room_under(headroom, limit, wanted);

    if (room >= wanted)
        return NULL;
    g_autofree char *left = format_bytes(MAX(room, 0)), *whole = format_bytes(limit->bytes);
    g_autofree char *needed = format_bytes(wanted);

    return g_strdup_printf("the scan shares the control group %s with its target, and "
                           "needs at least %s more, where %s of the limit of %s is left; run "
                           "allocprof outside that group, or raise the limit",
                           limit->group, needed, left, whole);
}

bool headroom_check(struct headroom *headroom, int64_t bytes, GError **error)
{
    if (!headroom)
        return true;
    FOR_EACH (const struct group_limit, limit, headroom->limits)
        if (!headroom->refusal)
            headroom->refusal = refusal_by(headroom, limit, bytes + MARGIN_BYTES);
    if (headroom->refusal)
        g_set_error_literal(error, HEADROOM_ERROR, STATUS_FAILURE, headroom->refusal);
    return !headroom->refusal;
}

bool headroom_check_for(pid_t target, int64_t bytes, GError **error)
{
    struct headroom *headroom = headroom_open(target);
    bool has_room = headroom_check(headroom, bytes, error);

    headroom_free(headroom);
    return has_room;
}
