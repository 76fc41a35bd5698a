/* The other half of bpf/julia_untyped.h: a thread's last object has no next one to settle it. */
#include "runtime/julia/julia.h"

/* The type that was last seen in a place, for when the process is killed. */
struct note {
    uint64_t serial;
    uint64_t type;
};

static uint64_t count_places(const struct julia_process *process)
{
    int places = kernel_map(process->julia->host->kernel, "julia_places");
    uint64_t count = 0;

    if (places >= 0)
        bpf_map_lookup_elem(places, &process->image->id, &count);
    return MIN(count, JULIA_MAX_PLACES);
}

/* The map's value goes on with a stack, in a layout that only the probes know. */
static bool read_place(int map, const struct julia_key *key, struct julia_untyped *untyped)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    if (bpf_obj_get_info_by_fd(map, &info, &size))
        return false;
    g_autofree struct julia_untyped *value = g_malloc0(MAX(info.value_size, sizeof(*value)));

    if (bpf_map_lookup_elem(map, key, value))
        return false;
    *untyped = *value;
    return untyped->object != 0;
}

static void flush(const struct julia_process *process, struct julia_flush request)
{
    struct kernel *kernel = process->julia->host->kernel;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &request, .ctx_size_in = sizeof(request));

    if (bpf_prog_test_run_opts(
            kernel_program(kernel, &julia_code, "julia_flush", kernel->multi_links, NULL), &run))
        host_warn(process->julia->host, "the last Julia object of a thread could not be counted");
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
    const struct kernel *kernel = process->julia->host->kernel;
    int map = kernel_map(kernel, "julia_waiting");
    struct julia_untyped untyped;

    g_array_set_size(process->noted, count_places(process));
    for (guint place = 0; place < process->noted->len; place++) {
        struct note *note = &g_array_index(process->noted, struct note, place);
        struct julia_key key = {place, process->image->id, 0};

        if (!read_place(map, &key, &untyped))
            continue;
        uint64_t type = read_type(process, &untyped);

        if (type != JULIA_TYPE_UNKNOWN || note->serial != untyped.serial)
            *note = (struct note){untyped.serial, type};
        /* Between bursts it is usual for a collection to take the object unseen. */
        if (last && (note->type != JULIA_TYPE_UNKNOWN || !kernel->control->burst))
            flush(process, (struct julia_flush){key.image, place, note->serial, note->type});
    }
}

GArray *julia_new_notes(void)
{
    return g_array_new(FALSE, TRUE, sizeof(struct note));
}

void julia_drop_untyped(struct julia_process *process)
{
    const struct kernel *kernel = process->julia->host->kernel;
    uint64_t places = count_places(process);

    for (struct julia_key key = {0, process->image->id, 0}; key.value < places; key.value++)
        bpf_map_delete_elem(kernel_map(kernel, "julia_waiting"), &key);
    if (places)
        bpf_map_delete_elem(kernel_map(kernel, "julia_places"), &process->image->id);
}
