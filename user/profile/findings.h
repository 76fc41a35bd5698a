/* Warnings that right figures may lead to the wrong code. */
#pragma once

#include "profile/group.h"

/* Those that compare each process's rows with its resident memory, or follow from its end. */
void findings_on_memory(struct profile *profile);
/* Those that depend on what is ranked. It replaces earlier ones. */
void findings_on_view(struct profile *profile, const struct view *view);
