/* What bell.bpf.c shares with user/probe. */
#pragma once

#include "core/abi.h"

struct armed_bell {
    __u32 was_passed; /* by a thread that could not wait */
    __u32 is_patient; /* its thread waits as long as a command's would */
};

struct ring_event {
    struct event event; /* value: the ring */
    struct armed_bell bell;
};

/* Whoever first enters a ring in the map decides: the thread withdraws, or user space answers. */
enum ring_state {
    RING_WITHDRAWN,
    RING_DISMISSED,
    RING_CLAIMED, /* user space is about to stop the thread */
    RING_HELD,    /* the thread will stop before it has run another instruction */
};

struct ring {
    __u64 state;
    __u64 registers[TRAP_FRAME_WORDS]; /* once held: as they were before the probed instruction */
};

/* Before each of a thread's seccomp filters, in what list_filters() writes. */
struct filter_header {
    __u32 length; /* in instructions; 0 if they cannot be had */
    __u32 is_strict;
};

ASSERT_SIZE(struct ring_event, 48);
ASSERT_SIZE(struct ring, 8 + 8 * TRAP_FRAME_WORDS);
ASSERT_SIZE(struct filter_header, 8);
