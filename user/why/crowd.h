/* Many of one kind that may be piling up: a runtime's tasks, threads, or worker processes. */
#pragma once

#include "profile/survey.h"
#include "why/look.h"

struct crowd {
    enum crowd_kind kind;
    const GPtrArray *looks;
    const struct task_wait *place; /* where most of the tasks wait */
    int64_t notable;               /* how many tasks are new, or else how many there are */
};

/* False if the looks show none. */
bool crowd_find(const GPtrArray *looks, struct crowd *crowd);
int64_t crowd_size(const struct crowd *crowd, const struct look *look);
/* Whether the row grows because the crowd does. */
bool crowd_holds(const struct crowd *crowd, const struct survey_row *row);
/* Whether the block was made to start one of the crowd. */
bool crowd_began_with(const struct crowd *crowd, const struct evidence *block);
