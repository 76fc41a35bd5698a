#include "target/memory/mappings.h"

#include <unistd.h>

#include "target/procfs.h"

#define MAX_GUARD_BYTES 65536
#define TRIES 5
#define COUNTER_DRIFT (512 << 10) /* VmRSS lacks what each CPU has yet to add */

static void close_mapping(void *mapping)
{
    if (((struct vma *)mapping)->fd >= 0)
        close(((struct vma *)mapping)->fd);
}

static const char *next_field(const char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* The list repeats a mapping that grew while it was read. Returns the one below `start`, or NULL.
 */
static const struct vma *drop_outdated(GArray *mappings, uint64_t start)
{
    struct vma *last;

    while ((last = last_starting_by(mappings, UINT64_MAX)) && last->range.start >= start)
        g_array_set_size(mappings, mappings->len - 1);
    if (last)
        last->range.end = MIN(last->range.end, start);
    return last;
}

static void add_mapping(GArray *mappings, GStringChunk *paths, const char *line)
{
    const char *modes = next_field(line), *offset = next_field(modes);
    const char *device = next_field(offset), *inode = next_field(device), *path = next_field(inode);
    struct vma mapping = {.offset = g_ascii_strtoull(offset, NULL, 16),
                          .inode = g_ascii_strtoull(inode, NULL, 10),
                          .path = g_string_chunk_insert_const(paths, path),
                          .is_readable = modes[0] == 'r',
                          .is_writable = modes[1] == 'w',
                          .is_executable = modes[2] == 'x',
                          .is_shared = modes[3] == 's',
                          .fd = FD_UNOPENED};
    char *end;

    mapping.range.start = g_ascii_strtoull(line, &end, 16);
    mapping.range.end = g_ascii_strtoull(end + 1, NULL, 16);
    mapping.is_anonymous =
        !mapping.is_shared &&
        ((*inode == '0' && !g_str_has_prefix(path, "[v")) ||
         g_str_has_prefix(path, "/anon_hugepage") || g_str_equal(path, "/dev/zero"));

    mapping.device = g_ascii_strtoull(device, &end, 16) << 32;
    mapping.is_on_disk = mapping.device != 0;
    mapping.device |= g_ascii_strtoull(end + 1, NULL, 16);

    const struct vma *below = drop_outdated(mappings, mapping.range.start);

    mapping.has_guard = below && below->is_anonymous && !below->is_readable &&
                        below->range.end == mapping.range.start &&
                        below->range.end - below->range.start <= MAX_GUARD_BYTES;
    g_array_append_val(mappings, mapping);
}

static void read_field(struct vma *mapping, const char *line)
{
    int64_t bytes = 1024 * g_ascii_strtoll(next_field(line), NULL, 10);

    if (g_str_has_prefix(line, "Rss:")) {
        mapping->resident += bytes;
    } else if (g_str_has_prefix(line, "Shared_Clean:") || g_str_has_prefix(line, "Shared_Dirty:")) {
        mapping->shares_pages |= bytes > 0;
    } else if (g_str_has_prefix(line, "Anonymous:")) {
        mapping->written += bytes;
    } else if (bytes && strstr(line, "_Hugetlb:")) {
        mapping->resident += bytes;
        mapping->written += mapping->is_shared ? 0 : bytes;
        mapping->is_hugetlb = true;
    } else if (bytes && (g_str_has_prefix(line, "AnonHugePages:") || strstr(line, "PmdMapped:"))) {
        mapping->has_huge_pages = true;
    } else if (g_str_has_prefix(line, "LazyFree:")) {
        mapping->lazily_freed = bytes;
    } else if (g_str_has_prefix(line, "Swap:")) {
        mapping->swapped = bytes;
    } else if (g_str_has_prefix(line, "VmFlags:")) {
        mapping->is_device = strstr(line, " io") || strstr(line, " pf") || strstr(line, " mm");
        mapping->is_unreserved = strstr(line, " nr");
    }
}

static GArray *parse(char *text, GStringChunk *paths)
{
    GArray *mappings = ARRAY_OF(struct vma);

    g_array_set_clear_func(mappings, close_mapping);
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        if (!g_ascii_isupper(*line))
            add_mapping(mappings, paths, line);
        else if (mappings->len)
            read_field(&g_array_index(mappings, struct vma, mappings->len - 1), line);
    }
    return mappings;
}

/* How far their sum is from every size between the two. VmRSS leaves out hugetlb pages. */
static int64_t disagreement(const GArray *mappings, int64_t before, int64_t after)
{
    int64_t sum = 0;

    FOR_EACH (const struct vma, mapping, mappings)
        sum += mapping->is_hugetlb ? 0 : mapping->resident;
    return MAX(MAX(MIN(before, after) - sum, sum - MAX(before, after)), 0);
}

GArray *mappings_read(pid_t thread, GStringChunk *paths)
{
    GArray *best = NULL;
    int64_t least = INT64_MAX;
    struct resident before = {0}, after = {0};

    proc_resident(thread, &before);
    /* A mapping that moves meanwhile is listed twice, or not at all. */
    for (int i = 0; i < TRIES && least > COUNTER_DRIFT + after.rss / 200; i++, before = after) {
        g_autofree char *text = proc_read(thread, "smaps");

        if (!text || !*text || !proc_resident(thread, &after))
            break;
        g_autoptr(GArray) mappings = parse(text, paths);
        int64_t off = disagreement(mappings, before.rss, after.rss);

        if (off < least) {
            g_clear_pointer(&best, g_array_unref);
            best = g_steal_pointer(&mappings);
            least = off;
        }
    }
    return best;
}

GArray *mappings_list(pid_t thread, GStringChunk *paths)
{
    g_autofree char *text = proc_read(thread, "maps");

    return text && *text ? parse(text, paths) : NULL;
}
