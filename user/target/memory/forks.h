/* Whom a process shares the pages with that it has not written. */
#pragma once

#include <sys/types.h>

/* Its parent, if it was forked from that one and neither has run another program since; else 0. */
pid_t forked_from(pid_t pid);
