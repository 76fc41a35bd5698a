/* Swift: objects, tasks and reference counts, by type. */
#include "runtime/swift/plan.h"
#include "runtime/swift/type_name.h"

EMBED_BPF(swift);

struct swift {
    const struct runtime_host *host;
    GHashTable *released; /* ids of images whose types are still in the kernel */
};

struct image_types {
    int map;
    uint32_t image;
};

static void *create(const struct runtime_host *host)
{
    struct swift *swift = g_new(struct swift, 1);

    *swift = (struct swift){host, g_hash_table_new(NULL, NULL)};
    return swift;
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct swift *)state)->released);
    g_free(state);
}

static unsigned measured(const struct runtime_host *host)
{
    return ALLOCATION_COUNTERS | HAS(RETAINS) | HAS(RELEASES) | HAS(TASKS) |
           (host->frees ? FREE_COUNTERS | HAS(BALANCE) : 0);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    const struct runtime_host *host = ((struct swift *)state)->host;
    guint before = probes->len;

    if (!host->gc_only)
        plan_swift(module, host->frees, probes);
    if (probes->len > before)
        host->profile->measured |= measured(host);
}

static bool find_node(void *data, uint64_t address, struct type_node *node)
{
    const struct image_types *types = data;
    struct type_key key = {address, types->image};

    return bpf_map_lookup_elem(types->map, &key, node) == 0;
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    const struct runtime_host *host = ((struct swift *)state)->host;
    struct image_types types = {kernel_map(host->kernel, "swift_types"), image->id};
    GHashTable *names = image->runtime_data[ORIGIN_SWIFT];

    if (!names)
        names = image->runtime_data[ORIGIN_SWIFT] = g_hash_table_new(NULL, NULL);
    const char *known = g_hash_table_lookup(names, GSIZE_TO_POINTER(row->type));

    if (!known) {
        g_autofree char *name =
            swift_type_name(&(struct type_source){find_node, &types}, row->type);

        if (!name)
            host_warn(host, "some Swift types could not be read or found no room, and are named "
                            "[unknown]");
        known = profile_string(host->profile, name ? name : "[unknown]");
        g_hash_table_insert(names, GSIZE_TO_POINTER(row->type), (char *)known);
    }
    return (struct row_meaning){known, measured(host)};
}

static void release(void *state, struct image *image)
{
    if (!image->runtime_data[ORIGIN_SWIFT])
        return;
    g_hash_table_unref(g_steal_pointer(&image->runtime_data[ORIGIN_SWIFT]));
    g_hash_table_add(((struct swift *)state)->released, GUINT_TO_POINTER(image->id));
}

static void drop_if_released(void *state, const void *key, const void *node G_GNUC_UNUSED)
{
    const struct swift *swift = state;

    if (g_hash_table_contains(swift->released,
                              GUINT_TO_POINTER(((const struct type_key *)key)->image)))
        bpf_map_delete_elem(kernel_map(swift->host->kernel, "swift_types"), key);
}

static void after_poll(void *state, bool last)
{
    struct swift *swift = state;

    if (last || g_hash_table_size(swift->released) == 0)
        return;
    kernel_read_map(swift->host->kernel, "swift_types", sizeof(struct type_key),
                    sizeof(struct type_node), drop_if_released, swift);
    g_hash_table_remove_all(swift->released);
}

const struct runtime swift_runtime = {
    .name = "swift",
    .origin = ORIGIN_SWIFT,
    .code = &swift_code,
    .create = create,
    .destroy = destroy,
    .plan = plan,
    .after_poll = after_poll,
    .release = release,
    .describe = describe,
};
