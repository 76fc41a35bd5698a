/* Streams that never block their writer: targets wait for our loop, so it must wait for no reader.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct spool *spool_new(void);
/* Waits until everything is written. */
void spool_free(struct spool *spool);
/* A stream whose text goes to `fd`, in order with the others. Close it first. */
FILE *spool_open(struct spool *spool, int fd);
/* Whether so much is waiting that optional output should be left out. */
bool spool_is_full(struct spool *spool);
