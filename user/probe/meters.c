#include "probe/meters.h"

#include <bpf/bpf.h>

#include "binary/code/sites.h"
#include "budget/clock.skel.h"
#include "core/process.skel.h"

DEFINE_BPF_CODE(clock, CORE_MAPS);

void meters_add_timing_probes(struct binary *binary, GArray *probes)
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
            union timing_cookie cookie = {.distance = (int16_t)distance,
                                          .site_is_stepped = first.cookie.flags / SITE_STEPPED};
            struct probe timing = {PROGRAM(clock, time_trap), .cookie = cookie.common,
                                   .phase = first.phase};

            if (distance == cookie.distance && binary_offset_of(binary, sites[n], &timing.offset) &&
                g_hash_table_add(taken, GSIZE_TO_POINTER(timing.offset)))
                g_array_append_val(probes, timing);
        }
    }
}

bool is_timing_probe(const struct probe *probe, uint64_t *site)
{
    if (probe->program.code == &clock_code)
        *site = probe->offset - ((union timing_cookie)probe->cookie).distance;
    return probe->program.code == &clock_code;
}

struct cost meters_total_cost(const struct kernel *kernel)
{
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct cost *each = g_new0(struct cost, cpus);
    struct cost sum = {0};

    bpf_map__lookup_elem(MAP(kernel, process, costs), &(uint32_t){0}, sizeof(uint32_t), each,
                         cpus * sizeof(*each), 0);
    for (int i = 0; i < cpus; i++) {
        sum.hits += each[i].hits;
        sum.stepped_hits += each[i].stepped_hits;
        sum.timed_hits += each[i].timed_hits;
        sum.timed_ns += each[i].timed_ns;
    }
    return sum;
}

uint64_t meters_hits_of(const struct kernel *kernel, pid_t pid, uint32_t image)
{
    struct process process;

    return map_lookup(MAP(kernel, process, processes), &pid, &process) && process.image == image
               ? process.sampled_hits * TIMED_HIT_INTERVAL
               : 0;
}

bool meters_start(struct kernel *kernel, const double trap_ns[2], GError **error)
{
    for (int stepped = 0; stepped < 2; stepped++)
        kernel_burst_control(kernel)->trap_ns[stepped] = (uint32_t)trap_ns[stepped];
    if (!kernel_trace(kernel, PROGRAM(clock, on_switch), error))
        return false;
    int first_slice =
        kernel_program(kernel, PROGRAM(clock, first_slice), kernel_has_multi_links(kernel), NULL);

    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

        /* Fails only for a CPU that is offline. */
        bpf_prog_test_run_opts(first_slice, &run);
    }
    return true;
}

void meters_switch(struct kernel *kernel, bool counting)
{
    const uint64_t arguments[] = {libbpf_num_possible_cpus(), counting};

    kernel_run(kernel, PROGRAM(clock, charge_slices), arguments, sizeof(arguments));
}

int meters_find_running(struct kernel *kernel, enum look look)
{
    const uint64_t arguments[] = {libbpf_num_possible_cpus(), look};

    return (int)kernel_run(kernel, PROGRAM(clock, find_running), arguments, sizeof(arguments));
}

bool meters_is_held_up(const struct kernel *kernel, pid_t pid)
{
    struct process process;

    return map_lookup(MAP(kernel, process, processes), &pid, &process) &&
           process.parts.busy_period.is_held_up;
}

void meters_begin_burst(struct kernel *kernel, double whole_period_ns)
{
    kernel_burst_control(kernel)->cpu_ns = 0;
    kernel_burst_control(kernel)->whole_period_ns = (uint64_t)whole_period_ns;
    meters_switch(kernel, true);
}

double meters_burst_cpu(const struct kernel *kernel)
{
    return (double)kernel_burst_control(kernel)->cpu_ns;
}

bool meters_take_whole_period(struct kernel *kernel)
{
    return !__sync_lock_test_and_set(&kernel_burst_control(kernel)->whole_period_ns, 0);
}

void meters_drain(struct kernel *kernel, entry_visitor *visit, void *data)
{
    map_drain(MAP(kernel, process, meters), visit, data);
}

void meters_note_pause(struct kernel *kernel)
{
    kernel_control(kernel)->pauses++;
}

void meters_end_exact_phase(struct kernel *kernel)
{
    kernel_control(kernel)->frees_have_ended = true;
    /* Threads read their settings again after a pause. */
    meters_note_pause(kernel);
}

enum phase meters_phase(struct kernel *kernel)
{
    return kernel_control(kernel)->frees_have_ended ? PHASE_BURSTS : PHASE_EXACT;
}

uint32_t meters_next_generation(struct kernel *kernel, enum site_group group)
{
    return ++kernel_burst_control(kernel)->generation[group];
}

void meters_set_allowance(struct kernel *kernel, double ns)
{
    kernel_burst_control(kernel)->allowance_ns = (int64_t)ns;
}

double meters_allowance(const struct kernel *kernel)
{
    return (double)kernel_burst_control(kernel)->allowance_ns;
}

double meters_take_switching_cost(struct kernel *kernel)
{
    return (double)__sync_lock_test_and_set(&kernel_burst_control(kernel)->switching_ns, 0);
}

void meters_take_site_costs(struct kernel *kernel, enum site_group group, __u64 ns[SITE_SLOTS])
{
    memcpy(ns, kernel_burst_control(kernel)->site_ns[group], SITE_SLOTS * sizeof(*ns));
    memset(kernel_burst_control(kernel)->site_ns[group], 0, SITE_SLOTS * sizeof(*ns));
}

uint64_t meters_hot_site_cost(const struct kernel *kernel, uint64_t offset)
{
    return kernel_burst_control(kernel)->site_ns[HOT_SITES][offset % SITE_SLOTS];
}
