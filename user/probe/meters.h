/* Each process's CPU time and probe cost, with counting on and with it off. */
#pragma once

#include "binary/binary.h"
#include "probe/links.h"

extern const struct bpf_code clock_code;

/* Appends probes just after those in `probes`, which measure what a trap costs in the target. */
void meters_add_echoes(struct binary *binary, GArray *probes);
/* If so, sets the offset of the probe that it follows. */
bool is_echo(const struct probe *probe, uint64_t *follows);

bool meters_start(struct kernel *kernel, GError **error);
/* Books the CPU time used so far, and from now on counts events or not. */
void meters_switch(struct kernel *kernel, bool enabled);
/* Visits each image's struct meter, and resets it. */
void meters_drain(struct kernel *kernel, entry_visitor *visit, void *data);
