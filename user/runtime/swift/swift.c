/* Swift: objects, tasks and reference counts, by type. */
#include "runtime/swift/plan.h"
#include "runtime/swift/type_name.h"

DEFINE_BPF_CODE(swift, STACK_MAPS);

struct swift {
    const struct context *context;
    GHashTable *released; /* ids of images whose types are still in the kernel */
};

struct image_types {
    const struct bpf_map *map;
    uint32_t image;
};

static void *create(const struct context *context)
{
    return NEW(struct swift, context, g_hash_table_new(NULL, NULL));
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct swift *)state)->released);
    g_free(state);
}

static unsigned measured(const struct context *context)
{
    return ALLOCATION_COUNTERS | HAS(RETAINS) | HAS(RELEASES) | HAS(TASKS) |
           (context->frees ? FREE_COUNTERS | HAS(BALANCE) : 0);
}

static void plan_phase(const struct context *context, struct module *module, GArray *probes,
                       bool frees, enum phase phase)
{
    guint first = probes->len;

    plan_swift(module, frees, probes);
    keep_to_phase(context, probes, first, phase);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    const struct context *context = ((struct swift *)state)->context;
    guint before = probes->len;

    if (context->frees && context->is_exact_at_first)
        plan_phase(context, module, probes, false, PHASE_BURSTS);
    plan_phase(context, module, probes, context->frees, context->frees ? PHASE_EXACT : PHASE_ANY);
    if (probes->len > before)
        context->profile->data.measured |= measured(context);
}

static bool find_node(void *data, uint64_t address, struct type_node *node)
{
    const struct image_types *types = data;
    struct type_key key = {address, types->image};

    return map_lookup(types->map, &key, node);
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    const struct context *context = ((struct swift *)state)->context;
    struct image_types types = {MAP(context->kernel, swift, swift_types), image->id};
    GHashTable *names = image->source_data[ORIGIN_SWIFT];

    if (!names)
        names = image->source_data[ORIGIN_SWIFT] = g_hash_table_new(NULL, NULL);
    const char *known = g_hash_table_lookup(names, GSIZE_TO_POINTER(row->type));

    if (!known) {
        g_autofree char *name =
            swift_type_name(&(struct type_source){find_node, &types}, row->type);

        if (!name)
            warn(context, DIAG_UNKNOWN_NAMES,
                 "some Swift types could not be read or found no room, and are named "
                 "[unknown]; tell them apart by region");
        known = profile_string(context->profile, name ? name : "[unknown]");
        g_hash_table_insert(names, GSIZE_TO_POINTER(row->type), (char *)known);
    }
    return (struct row_meaning){known, measured(context)};
}

static void release(void *state, struct image *image)
{
    if (!image->source_data[ORIGIN_SWIFT])
        return;
    g_hash_table_unref(g_steal_pointer(&image->source_data[ORIGIN_SWIFT]));
    g_hash_table_add(((struct swift *)state)->released, GUINT_TO_POINTER(image->id));
}

static bool is_released(void *released, const void *key)
{
    return g_hash_table_contains(released, GUINT_TO_POINTER(((const struct type_key *)key)->image));
}

static void after_poll(void *state, bool last)
{
    struct swift *swift = state;

    if (last || g_hash_table_size(swift->released) == 0)
        return;
    map_delete_if(MAP(swift->context->kernel, swift, swift_types), is_released, swift->released);
    g_hash_table_remove_all(swift->released);
}

const struct language swift_language = {
    .name = "swift",
    .source = {.origin = ORIGIN_SWIFT,
               .code = &swift_code,
               .create = create,
               .destroy = destroy,
               .plan = plan,
               .after_poll = after_poll,
               .release_image = release,
               .describe = describe},
    .can_supply = SUPPLY_OBJECTS,
};
