/* What the loop tells the policy through the throttle, and what the policy asks in return. */
#pragma once

#include <stdint.h>

enum occasion {
    ON_START,   /* also after ON_STOP; the time between the two is in no estimate */
    ON_WAKE,    /* policy_deadline() has come */
    ON_POLL,    /* ends a burst, so that every row can be read */
    ON_SUSPEND, /* begins a pause, as nobody would end a burst */
    ON_STOP,    /* ends a burst, and detaches every site */
    ON_WATCH,   /* only detaches sites that have turned hot in a pause; also while rows are read */
    /* These go on with the occasion before, as its last decision asked. */
    ON_RESULTS,
    ON_ROWS_READ,
};

enum rows_to_read {
    READ_NO_ROWS,
    READ_TOUCHED_ROWS,
    READ_ALL_ROWS
};

/* The image that went furthest over the budget just before the first pause. */
struct payer {
    uint32_t image; /* 0 if none did, as when a suspension began that pause */
    double share;   /* of its CPU time, that went to probes */
};
