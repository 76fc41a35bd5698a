/*
 * A process that dies closes its links one by one, and lets go of the threads that it traces only
 * then: with many targets, half a minute later. The heir shares our descriptors, so our death
 * closes none. The heir then closes them side by side.
 */
#pragma once

/* Before any thread or link is made. At the limit on processes there is no heir. */
void heir_appoint(void);
/* Once the links are closed. */
void heir_dismiss(void);
