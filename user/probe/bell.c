#include "probe/bell.h"

#include "sampler/bell.skel.h"

DEFINE_BPF_CODE(bell, CORE_MAPS);

bool bell_attach(struct kernel *kernel, const struct image *image, const struct module *module,
                 const GArray *sites, GArray *links, GError **error)
{
    g_autoptr(GArray) probes = ARRAY_OF(struct probe);

    FOR_EACH (const uint64_t, site, sites) {
        struct probe probe = {.program = PROGRAM(bell, ring_bell)};

        if (binary_offset_of(module->binary, *site, &probe.offset))
            g_array_append_val(probes, probe);
    }
    struct scope scope = {image->pid, image->thread, 0};
    guint wanted =
        links->len + (uses_multi_links(kernel, scope) ? MIN(probes->len, 1) : probes->len);

    return links_attach(kernel, probes, module->binary->fd, scope, links, error) &&
           (links->len == wanted || fail(error, "its thread has ended"));
}

void bell_arm(struct kernel *kernel, const struct image *image, bool arms)
{
    if (arms)
        map_update(MAP(kernel, bell, armed), &image->id,
                   &(struct armed_bell){.is_patient = getenv("ALLOCPROF_PATIENT") != NULL});
    else
        map_delete(MAP(kernel, bell, armed), &image->id);
}

bool bell_was_passed(struct kernel *kernel, const struct image *image)
{
    struct armed_bell bell;

    return map_lookup(MAP(kernel, bell, armed), &image->id, &bell) && bell.was_passed;
}

static bool answer(struct kernel *kernel, uint64_t ring, enum ring_state state)
{
    const struct ring value = {.state = state};

    return bpf_map__update_elem(MAP(kernel, bell, rings), &ring, sizeof(ring), &value,
                                sizeof(value), BPF_NOEXIST) == 0;
}

bool bell_claim(struct kernel *kernel, uint64_t ring)
{
    return answer(kernel, ring, RING_CLAIMED);
}

void bell_dismiss(struct kernel *kernel, uint64_t ring)
{
    map_update(MAP(kernel, bell, rings), &ring, &(struct ring){.state = RING_DISMISSED});
}

bool bell_read_ring(struct kernel *kernel, uint64_t ring, struct ring *held)
{
    return map_lookup(MAP(kernel, bell, rings), &ring, held) && held->state == RING_HELD;
}
