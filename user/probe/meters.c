#include "probe/meters.h"

#include "binary/sites.h"

EMBED_BPF(clock);

void meters_add_echoes(struct binary *binary, GArray *probes)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    guint count = probes->len;

    for (guint i = 0; i < count; i++)
        g_hash_table_add(taken, GSIZE_TO_POINTER(g_array_index(probes, struct probe, i).offset));
    for (guint i = 0; i < count; i++) {
        struct probe first = g_array_index(probes, struct probe, i);
        uint64_t address, sites[2];

        if (!binary_address_of(binary, first.offset, &address))
            continue;
        for (int n = sites_just_after(binary, address, sites); n-- > 0;) {
            int64_t distance = (int64_t)(sites[n] - address);
            struct probe echo = {
                &clock_code, "time_echo",
                .cookie = {.op = first.cookie.flags / SITE_STEPPED, .extra = (uint16_t)distance}};

            if (distance == (int16_t)distance && binary_offset_of(binary, sites[n], &echo.offset) &&
                g_hash_table_add(taken, GSIZE_TO_POINTER(echo.offset)))
                g_array_append_val(probes, echo);
        }
    }
}

bool is_echo(const struct probe *probe, uint64_t *follows)
{
    if (probe->code == &clock_code)
        *follows = probe->offset - (int16_t)probe->cookie.extra;
    return probe->code == &clock_code;
}

static int program(struct kernel *kernel, const char *name)
{
    return kernel_program(kernel, &clock_code, name, kernel->multi_links, NULL);
}

bool meters_start(struct kernel *kernel, GError **error)
{
    if (!kernel_trace(kernel, &clock_code, "on_switch", error))
        return false;
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

        /* Fails only for a CPU that is offline. */
        bpf_prog_test_run_opts(program(kernel, "first_turn"), &run);
    }
    kernel->control->metered = true;
    return true;
}

void meters_switch(struct kernel *kernel, bool enabled)
{
    const uint64_t arguments[] = {libbpf_num_possible_cpus(), enabled};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

    bpf_prog_test_run_opts(program(kernel, "settle_turns"), &run);
}

void meters_drain(struct kernel *kernel, entry_visitor *visit, void *data)
{
    kernel_drain_map(kernel, "meters", sizeof(uint32_t), sizeof(struct meter), visit, data);
}
