/* A line on the terminal that says what is going on. */
#pragma once

#include <stdbool.h>

/* Whether `fd` is a terminal that we may draw on. */
bool is_foreground(int fd);
/* NULL clears the line. */
void progress_show(const char *step);
