#include "target/memory/space.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "binary/debug/debug_file.h"
#include "target/memory/headroom.h"
#include "target/memory/state.h"
#include "target/procfs.h"

#define CACHE_LIFE_US 10000
#define ROOM_CHECK_US 5000

#define BUDGET_FACTOR 32
#define ZEROS_FACTOR 4
#define LEAST_BUDGET (256LL << 20)

/* ---- Mappings ---- */

pid_t space_thread(const struct space *space)
{
    return space->thread;
}

bool space_is_current(const struct space *space)
{
    uint64_t entry;

    /* Our descriptors are for the memory that the process had when they were opened. */
    return pread(space->pagemap, &entry, sizeof(entry), 0) > 0;
}

bool space_refresh(struct space *space)
{
    g_autoptr(GArray) mappings = mappings_read(space->thread, space->paths);

    if (!mappings || !space_is_current(space))
        return false;
    g_hash_table_remove_all(space->occupied);
    g_array_unref(space->mappings);
    space->mappings = g_steal_pointer(&mappings);
    space_drop_cache(space);
    return true;
}

struct space *space_open(pid_t thread, GError **error)
{
    struct space *space = g_new0(struct space, 1);

    space->thread = thread;
    space->mappings = ARRAY_OF(struct vma);
    space->occupied = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    space->paths = g_string_chunk_new(4096);
    /* Not process_vm_readv(), which pins pages, and so copies those that a fork shares. */
    space->memory = proc_open(thread, "mem", O_RDONLY);
    space->pagemap = space->memory < 0 ? -1 : proc_open(thread, "pagemap", O_RDONLY);

    int cause = space->pagemap < 0 ? errno : ESRCH;

    if (space->pagemap < 0 || !space_refresh(space)) {
        fail(error, "cannot read the memory of process %d: %s", thread,
             cause == EACCES || cause == EPERM
                 ? "permission denied; run allocprof with sudo, or with CAP_SYS_PTRACE and "
                   "CAP_DAC_READ_SEARCH"
             : cause == ESRCH || cause == ENOENT ? "it has ended"
                                                 : g_strerror(cause));
        space_free(space);
        return NULL;
    }
    space->headroom = headroom_open(thread);
    /* Pages of zeros are not resident, but have their place in the page tables. */
    space->budget = LEAST_BUDGET + ZEROS_FACTOR * 1024 * MAX(proc_status(thread, "VmPTE"), 0) *
                                       (int64_t)STRETCH_PAGES;
    FOR_EACH (const struct vma, mapping, space->mappings)
        space->budget += BUDGET_FACTOR * mapping->resident;
    return space;
}

void space_free(struct space *space)
{
    if (!space)
        return;
    if (space->memory >= 0)
        close(space->memory);
    if (space->pagemap >= 0)
        close(space->pagemap);
    g_array_unref(space->mappings);
    g_hash_table_unref(space->occupied);
    g_string_chunk_free(space->paths);
    headroom_free(space->headroom);
    g_free(space);
}

const GArray *space_mappings(const struct space *space)
{
    return space->mappings;
}

const struct vma *space_mapping_at(const struct space *space, uint64_t address)
{
    const struct vma *mapping = last_starting_by(space->mappings, address);

    return mapping && address < mapping->range.end ? mapping : NULL;
}

int space_open_file(const struct space *space, const struct vma *mapping)
{
    g_autofree char *link =
        proc_mapping_link(space->thread, mapping->range.start, mapping->range.end);
    int fd = open_regular(link);
    /* Following the link takes a capability that reading memory does not. */
    int root = fd < 0 ? proc_open_root(space->thread) : -1;

    if (root >= 0) {
        fd = open_regular_in(root, mapping->path);
        close(root);
    }
    return fd;
}

/* ---- The budget, and the age of the caches ---- */

bool space_has_room(struct space *space, int64_t bytes, GError **error)
{
    bool has_room = headroom_check(space->headroom, bytes, error);

    if (!has_room)
        space->budget = 0;
    return has_room;
}

void space_drop_cache(struct space *space)
{
    space->generation++;
    space->generation_began = g_get_monotonic_time();
}

void space_look_at_clock(struct space *space)
{
    gint64 now = g_get_monotonic_time();

    if (now - space->generation_began > CACHE_LIFE_US)
        space_drop_cache(space);
    if (now - space->room_checked > ROOM_CHECK_US) {
        space->room_checked = now;
        space_has_room(space, 0, NULL);
    }
}

bool space_is_exhausted(const struct space *space)
{
    return space->budget <= 0;
}
