/* The other side of bpf/budget: each process's CPU time, and what the probes cost it. */
#pragma once

#include "binary/elf/binary.h"
#include "budget/abi.h"
#include "probe/links.h"

extern const struct bpf_code clock_code;

/* Appends probes just after those in `probes`, which time a trap in the target itself. */
void meters_add_timing_probes(struct binary *binary, GArray *probes);
/* If so, sets the offset of the site that it times. */
bool is_timing_probe(const struct probe *probe, uint64_t *site);

/* The cost of all hits so far. Unlike the rest, it needs no metered run. */
struct cost meters_total_cost(const struct kernel *kernel);
/* Likewise, about how many of those hits were one image's; 0 once it has ended. */
uint64_t meters_hits_of(const struct kernel *kernel, pid_t pid, uint32_t image);

/* Takes what an emulated and a stepped trap are expected to cost. */
bool meters_start(struct kernel *kernel, const double trap_ns[2], GError **error);
/* Adds the CPU time used so far to the meters, and from now on counts events or not. */
void meters_switch(struct kernel *kernel, bool counting);
/* How many threads of targets are running now. The next counted usage has that too. */
int meters_find_running(struct kernel *kernel, enum look look);
/* Whether it is in the middle of a busy period although it does not run. */
bool meters_is_held_up(const struct kernel *kernel, pid_t pid);
/*
 * Starts counting. If `whole_period_ns` is not 0, the first sleep after so much CPU time ends that,
 * and spends the allowance.
 */
void meters_begin_burst(struct kernel *kernel, double whole_period_ns);
/* The targets' CPU time since then, as of the last meters_switch(). */
double meters_burst_cpu(const struct kernel *kernel);
/* Whether a sleep has ended the burst. None will from now on. */
bool meters_take_whole_period(struct kernel *kernel);
/* Visits each image's struct meter, and resets it. */
void meters_drain(struct kernel *kernel, entry_visitor *visit, void *data);
void meters_note_pause(struct kernel *kernel);
/* Call in a pause, with no site attached. Those of PHASE_BURSTS then replace PHASE_EXACT's. */
void meters_end_exact_phase(struct kernel *kernel);
enum phase meters_phase(struct kernel *kernel);
/* From now on, probes of this group count only if their epoch includes the result. */
uint32_t meters_next_generation(struct kernel *kernel, enum site_group group);

/* Each hit takes its cost off the allowance. An event wakes the loop when none is left. */
void meters_set_allowance(struct kernel *kernel, double ns);
double meters_allowance(const struct kernel *kernel);
/* These give what was spent since the last call: on hot sites while not counting; on each site. */
double meters_take_switching_cost(struct kernel *kernel);
void meters_take_site_costs(struct kernel *kernel, enum site_group group, __u64 ns[SITE_SLOTS]);
/* What the site at this offset has cost since the hot sites' costs were last taken. */
uint64_t meters_hot_site_cost(const struct kernel *kernel, uint64_t offset);
