/* Warnings from a comparison of each process's rows with its resident memory. */
#pragma once

#include "profile/group.h"

void growth_judge(struct profile *profile);
/* The same over the window of --last. */
void growth_judge_window(struct profile *profile, const struct view *view);
