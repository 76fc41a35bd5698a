/*
 * What `why` adds to its last snapshot: each row's size at every look, who made its blocks, and
 * the verdicts. The strings and stacks are the profile's.
 */
#pragma once

#include "profile/names.h"

/* The rows for memory that is no block. Blocks that only anonymous memory holds join that row. */
#define ROW_FILES "[files]"
#define ROW_STACKS "[stacks]"
#define ROW_SHARED "[shared memory]"
#define ROW_MALLOC_FREE "[free in malloc]"
#define ROW_PYTHON_FREE "[free in Python]"
#define ROW_LAZY_FREE "[lazily freed]"
#define ROW_HEADERS "[malloc headers]"
#define COPIED_PREFIX "[copied] "

/* A stack that made part of a row. */
struct making {
    struct stack *stack;
    int64_t bytes; /* that the stack stands for; only their ratios are sure */
    bool is_touch; /* the stack touched pages first, and allocated no block */
};

struct maker {
    const struct frame *frame;
    const struct frame *through; /* the library's function below that frame; or NULL */
    double share;
    GPtrArray *makings; /* the heaviest first */
};

struct survey_row {
    const char *holder;
    const char *type;      /* of what the holder keeps; or NULL */
    GArray *sizes;         /* int64_t: resident bytes at each look */
    GArray *lasting_sizes; /* the same in the processes that were there throughout; or NULL */
    GArray *makings;       /* struct making */
    int64_t seen_blocks;   /* on which those rest */
    int64_t seen_bytes;    /* that those blocks have */
    bool is_of_tasks;      /* the row grows with the tasks that pile up */
    GArray *makers;        /* struct maker, the largest share first; follows from the view */
};

enum crowd_kind {
    CROWD_OF_TASKS,
    CROWD_OF_THREADS,
    CROWD_OF_PROCESSES,
    CROWD_KINDS
};

extern const struct crowd_facts {
    const char *name; /* in the plural */
    int least;        /* new ones that are worth a verdict */
} crowd_kinds[CROWD_KINDS];

/* What there are ever more of. For a runtime's tasks, the place where most of the new ones wait. */
struct survey_tasks {
    struct survey_row *row; /* its sizes count them, and its makers start them; or NULL */
    const char *file;
    int line;
    enum crowd_kind kind;
};

struct survey_verdict {
    const char *kind;
    const struct survey_row *row;
    int64_t bytes;
    double weight; /* by which verdicts are ranked */
    char *message;
};

struct survey {
    GArray *times;   /* int64_t: of each look, in ns since the first */
    GPtrArray *rows; /* the largest first */
    struct survey_tasks tasks;
    int64_t age_ns; /* of the first target, at the last look; or 0 */
    int64_t windows;
    int64_t requested; /* processes, whose descendants the others are */
    int64_t trimmable_bytes;
    const char *trim_call; /* or NULL */
    GArray *verdicts; /* struct survey_verdict, the most important first; follow from the view */
};

struct survey *survey_new(void);
void survey_free(struct survey *survey);
struct survey_row *survey_row_new(const char *holder);

int64_t survey_length_ns(const struct survey *survey);
int64_t row_size(const struct survey_row *row);
int64_t row_growth(const struct survey_row *row);
int64_t sizes_growth(const GArray *sizes);
bool survey_has_verdict(const struct survey *survey, const struct survey_row *row);
/* A new array of all rows, with that of the tasks. */
GPtrArray *survey_all_rows(const struct survey *survey);

struct survey_totals {
    int64_t size, growth;
};

struct survey_totals survey_totals(const struct survey *survey);

/* Each returns a new string: "shop.etl:load (etl.py:7)", and "30 s". `file` may be NULL. */
char *place_label(const char *region, const char *file, int line);
char *maker_label(const struct maker *maker);
char *format_seconds(int64_t nanoseconds);
