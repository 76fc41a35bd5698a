#include "runtime/perf_map.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/elf/regular_file.h"
#include "error.h"
#include "runtime/jit_names.h"
#include "target/image_table.h"
#include "target/procfs.h"

#define MAX_KEPT_BYTES (128 << 20) /* of all maps together */
#define BYTES_PER_UPDATE (32 << 20)
#define MAX_LINE_BYTES 1024
#define ENTRY_OVERHEAD 96
#define CLOCK_SLACK_S 2

struct entry {
    struct range range;
    const struct frame *frame; /* once it has been asked for */
    char text[];
};

static size_t kept_bytes;

struct perf_map {
    int root;
    char *path;
    uid_t owner;
    gint64 started_s;
    enum compiler compiler;
    GTree *entries;
    off_t offset; /* read so far */
    /* The line, or part of one, that ended there: the JVM writes its file anew each time. */
    char *last_line;
    bool is_behind; /* so an entry may have been replaced further on */
    struct stat seen;
    int refusal; /* the errno of the last try to open the file, unless there was no file */
    bool has_advised;
};

static void free_entry(void *entry)
{
    kept_bytes -= ENTRY_OVERHEAD + strlen(((struct entry *)entry)->text);
    g_free(entry);
}

static int compare_entries(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return compare_starts(a, b);
}

static struct perf_map *perf_map_new(const struct image *image)
{
    g_autofree char *pids = proc_status_text(image->thread, "NStgid");
    const char *innermost = pids ? strrchr(pids, '\t') : NULL;

    return NEW(struct perf_map, .root = proc_open_root(image->thread),
               .path = g_strdup_printf("/tmp/perf-%d.map",
                                       innermost ? (pid_t)strtol(innermost, NULL, 10) : image->pid),
               .owner = (uid_t)proc_status(image->thread, "Uid"),
               .started_s = proc_start_time(image->pid), .compiler = compiler_of(image),
               .entries = g_tree_new_full(compare_entries, NULL, free_entry, NULL));
}

struct perf_map *perf_map_find(PerfMaps *maps, const struct image *image)
{
    return image_table_find(maps, image);
}

struct perf_map *perf_map_of(PerfMaps *maps, const struct image *image)
{
    struct perf_map *map = perf_map_find(maps, image);

    if (!map) {
        map = image_table_put(maps, image, perf_map_new(image));
        perf_map_update(map);
    }
    return map;
}

void perf_map_prepare(PerfMaps *maps, const struct image *image)
{
    enum compiler compiler = compiler_of(image);

    if (compiler != COMPILER_OTHER)
        perf_map_of(maps, image)->compiler = compiler;
}

static void perf_map_free(void *data)
{
    struct perf_map *map = data;

    if (map->root >= 0)
        close(map->root);
    g_free(map->path);
    g_free(map->last_line);
    g_tree_unref(map->entries);
    g_free(map);
}

PerfMaps *perf_maps_new(void)
{
    return image_table_new(perf_map_free);
}

static int seek_overlap(const void *entry, const void *wanted)
{
    const struct range *have = entry, *range = wanted;

    return range->end <= have->start ? -1 : range->start >= have->end;
}

/* "START SIZE NAME". Code that was there before has been thrown away. */
static void add_line(struct perf_map *map, const char *line)
{
    char *end;
    uint64_t start = g_ascii_strtoull(line, &end, 16), size = g_ascii_strtoull(end, &end, 16);
    struct range range = {start, start + size};

    if (*end != ' ' || range.end <= range.start)
        return;
    for (GTreeNode *old; (old = g_tree_search_node(map->entries, seek_overlap, &range));)
        g_tree_remove(map->entries, g_tree_node_key(old));
    if (kept_bytes > MAX_KEPT_BYTES)
        return;
    struct entry *entry = g_malloc(sizeof(*entry) + strlen(end));

    *entry = (struct entry){.range = range};
    g_stpcpy(entry->text, end + 1);
    g_strchomp(entry->text);
    kept_bytes += ENTRY_OVERHEAD + strlen(entry->text);
    g_tree_insert(map->entries, entry, entry);
}

static bool continues(const struct perf_map *map, int fd)
{
    char line[MAX_LINE_BYTES];
    ssize_t length = map->last_line ? (ssize_t)strlen(map->last_line) : 0;

    return length && pread(fd, line, length, map->offset - length) == length &&
           memcmp(line, map->last_line, length) == 0;
}

/* A long line is cut. One without its end is still being written, and a null byte ends the file. */
static void read_lines(struct perf_map *map, FILE *file)
{
    char line[MAX_LINE_BYTES];

    if (!continues(map, fileno(file))) {
        map->offset = 0;
        g_clear_pointer(&map->last_line, g_free);
    }
    off_t end = map->offset + BYTES_PER_UPDATE;

    for (fseeko(file, map->offset, SEEK_SET);
         map->offset < end && fgets(line, sizeof(line), file);) {
        if (!g_str_has_suffix(line, "\n") && strlen(line) < sizeof(line) - 1)
            break;
        if (!map->last_line || g_str_has_suffix(map->last_line, "\n"))
            add_line(map, line);
        map->offset += (off_t)strlen(line);
        g_free(map->last_line);
        map->last_line = g_strdup(line);
    }
    map->is_behind = map->offset >= end;
}

/* Anyone can write to /tmp, and an earlier process may have had this PID. */
static bool is_the_targets(const struct perf_map *map, const struct stat *status)
{
    return (status->st_uid == map->owner || status->st_uid == 0) && status->st_nlink == 1 &&
           status->st_mtime >= map->started_s - CLOCK_SLACK_S;
}

bool perf_map_update(struct perf_map *map)
{
    int fd = map->root >= 0 ? open_plain_in(map->root, map->path) : -1;
    struct stat now;

    map->refusal = fd < 0 && map->root >= 0 && errno != ENOENT ? errno : 0;
    if (fd < 0)
        return false;
    bool is_new = fstat(fd, &now) == 0 && is_the_targets(map, &now) &&
                  (map->is_behind || now.st_size != map->seen.st_size ||
                   memcmp(&now.st_mtim, &map->seen.st_mtim, sizeof(now.st_mtim)) != 0);
    FILE *file = is_new ? fdopen(fd, "r") : NULL;

    if (!file) {
        close(fd);
        return false;
    }
    map->seen = now;
    read_lines(map, file);
    fclose(file);
    return !map->is_behind;
}

bool perf_map_has_names(const struct perf_map *map)
{
    return g_tree_nnodes(map->entries) > 0;
}

bool perf_map_name_frame(struct perf_map *map, struct profile *profile, uint64_t address,
                         GPtrArray *frames)
{
    struct entry *entry =
        g_tree_search(map->entries, seek_overlap, &(struct range){address, address + 1});

    if (!entry || map->is_behind)
        return false;
    if (!entry->frame)
        entry->frame = jit_frame(profile, map->compiler, entry->text);
    if (entry->frame)
        g_ptr_array_add(frames, (void *)entry->frame);
    return true;
}

static gboolean forget_frame(void *range G_GNUC_UNUSED, void *entry, void *data G_GNUC_UNUSED)
{
    ((struct entry *)entry)->frame = NULL;
    return FALSE;
}

void perf_map_forget_frames(struct perf_map *map)
{
    g_tree_foreach(map->entries, forget_frame, NULL);
}

void perf_map_advise(struct perf_map *map, const struct image *image, struct quality *quality)
{
    if (map->has_advised || perf_map_has_names(map))
        return;
    g_autofree char *advice =
        compiler_advice(map->compiler, image_has_ended(image) ? 0 : image->pid);

    map->has_advised = true;
    if (quality_count(quality, DIAG_MISSING_JIT_NAMES) >= NAMED_PROCESSES)
        return;
    if (map->refusal) {
        g_autofree char *why = map->refusal == ELOOP || map->refusal == EINVAL
                                   ? g_strdup("it must be a regular file, behind no link")
                                   : explain_errno(map->refusal);

        diagnose(quality, DIAG_MISSING_JIT_NAMES, image->pid,
                 "the compiled code of %s (%d) is [jit], as its %s cannot be opened: %s",
                 image->comm, image->pid, map->path, why);
    } else if (advice) {
        diagnose(quality, DIAG_MISSING_JIT_NAMES, image->pid,
                 "the compiled code of %s (%d) is [jit], as it has no %s; %s", image->comm,
                 image->pid, map->path, advice);
    }
}
