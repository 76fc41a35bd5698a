/* Leaves the cores to the target while the calling thread does work that can wait. */
#pragma once

/* Does nothing without the right to raise a priority again. */
struct yielding *yielding_begin(void);
void yielding_end(struct yielding *yielding);
