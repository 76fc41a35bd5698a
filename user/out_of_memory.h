/*
 * An allocation that fails, in our code or in any library, ends the program with an error. So no
 * caller checks for one. What must not be left half done is undone through at_quick_exit().
 */
#pragma once

/* Call this first, so that the error is printed after all else is undone. */
void out_of_memory_init(void);
