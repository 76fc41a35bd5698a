#include <time.h>

#include "snapshot/types/flatten.h"

#define MAX_TYPES 20000 /* in one layout */
#define MAX_ALL_TYPES 2000000
#define MAX_NAME_LENGTH 200

/* In crafted DWARF any one step may be slow. Real DWARF takes far less than this. */
#define LEAST_ALLOWED_NS 5000000000LL
#define ALLOWED_NS_PER_BYTE 500
#define STEPS_PER_CLOCK 16

struct layouts {
    GHashTable *all;
    GPtrArray *members;
    int budget;
    int64_t spent_ns;
};

static guint hash_layout(const void *key)
{
    const struct layout *layout = key;

    return g_direct_hash(layout->type.die.addr) + layout->part;
}

static gboolean same_layout(const void *one, const void *other)
{
    const struct layout *a = one, *b = other;

    return a->type.die.addr == b->type.die.addr && a->part == b->part;
}

static void free_layout(void *data)
{
    struct layout *layout = data;

    g_clear_pointer(&layout->slots, g_array_unref);
    g_free(layout);
}

struct layouts *layouts_new(void)
{
    return NEW(struct layouts, g_hash_table_new_full(hash_layout, same_layout, free_layout, NULL),
               g_ptr_array_new_with_free_func(g_free), .budget = MAX_ALL_TYPES);
}

void layouts_free(struct layouts *layouts)
{
    g_hash_table_unref(layouts->all);
    g_ptr_array_unref(layouts->members);
    g_free(layouts);
}

struct layout *layout_of(struct layouts *layouts, struct type type, unsigned part)
{
    struct layout wanted = {.type = type, .part = part};
    struct layout *layout = g_hash_table_lookup(layouts->all, &wanted);

    if (!layout && type.die.addr)
        g_hash_table_add(layouts->all, layout = g_memdup2(&wanted, sizeof(wanted)));
    return layout;
}

static int64_t cpu_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

bool may_go_on(struct place place)
{
    struct flattening *flattening = place.flattening;

    if (flattening->budget % STEPS_PER_CLOCK == 1 && cpu_time() > flattening->deadline)
        flattening->budget = 0;
    return flattening->budget && flattening->budget--;
}

static void add_slots(struct layouts *layouts, struct layout *layout)
{
    int64_t start = cpu_time(), bytes = 0;

    FOR_EACH_POINTER (const struct debug_data, data, layout->type.data->all)
        bytes += (int64_t)data->file->size;

    int64_t left = LEAST_ALLOWED_NS + ALLOWED_NS_PER_BYTE * bytes - layouts->spent_ns;
    int allowed = left > 0 ? MIN(MAX_TYPES, layouts->budget) : 0;
    struct flattening flattening = {layouts, layout, layouts->members, allowed, start + left};
    struct place place = {.flattening = &flattening, .is_base = true};

    layout->slots = ARRAY_OF(struct slot);
    if (layout->part) {
        library_flatten_part(place);
    } else {
        layout->size = library_size(layout->type);
        layout->alignment = MAX(die_number(&layout->type.die, DW_AT_alignment), 1);
        layout->is_scalar = type_tag(layout->type) == DW_TAG_base_type;
        flatten(place, layout->type);
    }
    layouts->budget -= allowed - flattening.budget;
    layouts->spent_ns += cpu_time() - start;
    FOR_EACH (const struct slot, slot, layout->slots)
        layout->has_links |=
            (slot->form == SLOT_POINTER || slot->is_inner) && slot->target == layout;
}

struct layout *layout_ready(struct layouts *layouts, struct layout *layout)
{
    if (!layout || layout->ready)
        return layout ? layout->ready : NULL;
    struct layout *defined =
        layout->part ? layout : layout_of(layouts, type_defined(layout->type), 0);

    if (!defined->slots)
        add_slots(layouts, defined);
    return layout->ready = defined->ready = defined;
}

char *layout_name(const struct layout *layout)
{
    g_autofree char *name = type_name(library_payload(layout->type));

    return g_strdup_printf("%.*s%s", MAX_NAME_LENGTH, name,
                           strlen(name) > MAX_NAME_LENGTH ? "..." : "");
}
