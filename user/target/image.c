#include "target/image.h"

#include "target/procfs.h"

/* GLib before 2.76 caches the headers of freed arrays: one for each image would pin the heap. */
static GArray *no_mappings(void)
{
    static GArray *empty;

    if (!empty)
        empty = ARRAY_OF(struct mapping);
    return g_array_ref(empty);
}

struct image *image_new(uint32_t id, pid_t pid, const char *comm)
{
    struct image *image = NEW(struct image, .id = id);

    image->pid = image->thread = pid;
    image->comm = g_strndup(comm, COMM_LENGTH);
    image->mappings = no_mappings();
    return image;
}

static void count_users(const GArray *mappings, int change)
{
    gint64 now = g_get_monotonic_time();

    FOR_EACH (const struct mapping, mapping, mappings) {
        struct module *module = mapping->module;

        module->users += change;
        module->last_used = now;
    }
}

void image_set_mappings(struct image *image, GArray *mappings)
{
    count_users(mappings, 1);
    count_users(image->mappings, -1);
    g_array_unref(image->mappings);
    image->mappings = mappings;
}

bool image_has_ended(const struct image *image)
{
    return image->state >= IMAGE_ENDED;
}

bool image_is_dynamic(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (binary_segment(mapping->module->binary, PT_INTERP))
            return true;
    return false;
}

bool image_uses_musl(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (g_str_has_prefix(mapping->module->name, "ld-musl"))
            return true;
    return false;
}

bool image_announces_spawns(const struct image *image)
{
    bool announces = false;

    FOR_EACH (const struct mapping, mapping, image->mappings) {
        /* It makes its own system calls. */
        if (mapping->module->heap == &go_heap)
            return false;
        announces |= mapping->module->announces_spawns;
    }
    return announces;
}

bool image_read(const struct image *image, uint64_t address, void *to, size_t size)
{
    return !image_has_ended(image) && proc_read_memory(image->thread, address, to, size);
}

void image_free(struct image *image)
{
    count_users(image->mappings, -1);
    g_array_unref(image->mappings);
    g_free(image->comm);
    g_free(image->cgroup);
    g_free(image);
}
