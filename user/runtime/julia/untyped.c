/* The user-space side of bpf/julia/untyped.h: reads the type of each thread's last object. */
#include "runtime/julia/julia.h"

/* The type last read for a waiting object, in case the process is killed. */
struct note {
    uint64_t serial;
    uint64_t type;
};

static uint64_t count_places(const struct julia_process *process)
{
    uint64_t count;

    if (!map_lookup(JULIA_MAP(process, julia_places), &process->image->id, &count))
        return 0;
    return MIN(count, JULIA_MAX_PLACES);
}

/* The map's value continues with a stack, in a layout that only the probes know. */
static bool read_place(const struct bpf_map *map, const struct julia_key *key,
                       struct julia_untyped *untyped)
{
    size_t size = bpf_map__value_size(map);
    g_autofree struct julia_untyped *value = g_malloc(size);

    if (bpf_map__lookup_elem(map, key, sizeof(*key), value, size, 0))
        return false;
    *untyped = *value;
    return untyped->object != 0;
}

static void flush(const struct julia_process *process, struct julia_flush request)
{
    const struct context *context = process->julia->context;

    if (kernel_run(context->kernel, PROGRAM(julia, julia_flush), &request, sizeof(request)) < 0)
        warn(context, DIAG_UNSUPPORTED_RUNTIME,
             "the last Julia object of a thread could not be counted; check 'allocprof doctor'");
}

/* JULIA_TYPE_UNKNOWN unless the header is still that object's, and holds a type. */
static uint64_t read_type(struct julia_process *process, const struct julia_untyped *untyped)
{
    uint64_t type = JULIA_TAG(julia_word(process, untyped->object - sizeof(uint64_t)));

    if (JULIA_IS_NO_TYPE(type) || julia_collections(process) != untyped->collections)
        return JULIA_TYPE_UNKNOWN;
    if (type >= JULIA_SMALL_TAG_END)
        type = JULIA_TYPE_ID(type, julia_word(process, type + JULIA_TYPE_HASH * sizeof(uint64_t)));
    return julia_row_type(process, type) ? type : JULIA_TYPE_UNKNOWN;
}

void julia_poll_untyped(struct julia_process *process, bool last)
{
    struct kernel *kernel = process->julia->context->kernel;
    struct julia_untyped untyped;

    g_array_set_size(process->noted, count_places(process));
    for (guint place = 0; place < process->noted->len; place++) {
        struct note *note = &g_array_index(process->noted, struct note, place);
        struct julia_key key = {place, process->image->id, 0};

        if (!read_place(JULIA_MAP(process, julia_waiting), &key, &untyped))
            continue;
        uint64_t type = read_type(process, &untyped);

        if (type != JULIA_TYPE_UNKNOWN || note->serial != untyped.serial)
            *note = (struct note){untyped.serial, type};
        /* During a pause, a collection often frees the object unseen; skip it if it has no type. */
        if (last && (note->type != JULIA_TYPE_UNKNOWN || !kernel_pauses(kernel)))
            flush(process, (struct julia_flush){key.image, place, note->serial, note->type});
    }
}

GArray *julia_new_notes(void)
{
    return g_array_new(FALSE, TRUE, sizeof(struct note));
}

void julia_drop_untyped(struct julia_process *process)
{
    uint64_t places = count_places(process);

    for (struct julia_key key = {0, process->image->id, 0}; key.value < places; key.value++)
        map_delete(JULIA_MAP(process, julia_waiting), &key);
    if (places)
        map_delete(JULIA_MAP(process, julia_places), &process->image->id);
}
