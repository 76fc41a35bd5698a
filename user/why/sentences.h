/* The words of the verdicts. Each function returns a new string. */
#pragma once

#include "profile/collected_heap.h"
#include "profile/survey.h"
#include "why/trend.h"

/* A row, and what the verdicts have found out about it. */
struct finding {
    const struct profile *profile;
    const struct survey_row *row;
    enum trend trend;
    int64_t bytes, growth;       /* of the row, or of all rows of its kind */
    int64_t whole, whole_growth; /* the latter of all rows that grew */
};

char *sentence_growing(const struct finding *finding);
char *sentence_leaked(const struct finding *finding);
char *sentence_large(const struct finding *finding);
char *sentence_free(const struct finding *finding);
char *sentence_copied(const struct finding *finding);
char *sentence_garbage(const struct finding *finding);
char *sentence_tasks(const struct finding *finding);
char *sentence_opaque(const struct finding *finding);
char *sentence_scripted(const struct finding *finding);
/* For a row that grew, but not through the whole watch. */
char *sentence_doubt(const struct finding *finding);

/* The process that has the most of that row; it may be the first. */
const struct profile_process *process_with_most(const struct profile *profile,
                                                const struct survey_row *row);
