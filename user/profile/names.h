/*
 * A profile's strings, functions, frames and stacks. Strings are printable, and all four are
 * interned: equal ones have equal addresses. While a profile grows, those that are out of use are
 * freed now and then (unused.h).
 */
#pragma once

#include "containers.h"

struct profile;

struct function {
    const char *module;
    const char *name;
    const char *file; /* of the definition, or NULL */
    int line;
    const char *symbol;   /* tells it from others of its name where there is no file; or NULL */
    const char *path;     /* of its ELF file, as the target knew it; or NULL */
    const char *build_id; /* of that file, in hexadecimal; or NULL */
    bool qualified;       /* it goes by "module:name" even in folded stacks */
    bool unnamed;
    bool wrapper;     /* its allocations are its caller's */
    bool interpreted; /* the allocations of the native code that it calls are its own */

    /* Filled in by profile_function(). */
    const char *region;
    const struct function
        *first_build; /* of those that differ only in their ELF file; NULL if it is */
};

struct frame {
    const struct function *function;
    const char *file; /* where in the function, or NULL */
    int line;
    uint64_t address; /* in its ELF file, if a debug file could say more of it later; or 0 */
};

struct stack {
    int users;
    bool truncated;
    guint depth;
    const struct frame *frames[]; /* innermost first */
};

enum text_lifetime {
    WHILE_IN_USE,
    WHOLE_RUN
};

struct name_tables {
    GHashTable *strings; /* text -> enum text_lifetime */
    GHashTable *functions;
    GHashTable *first_builds;
    GHashTable *frames;
    GHashTable *stacks;
};

void name_tables_init(struct name_tables *names);
void name_tables_release(struct name_tables *names);

/* The string lasts as long as the profile. NULL gives NULL. */
const char *profile_string(struct profile *profile, const char *text);
/* The same, for text of which there is ever more: it lasts while it is in use. */
const char *profile_name(struct profile *profile, const char *text);
const struct function *profile_function(struct profile *profile, struct function function);
/* What tells two builds of its file apart: the build ID, or else the path; or NULL. */
const char *function_build(const struct function *function);
/* The function that stands for all its builds, which share a row. */
const struct function *row_function(const struct function *function);
const struct frame *profile_frame(struct profile *profile, const struct function *function,
                                  const char *file, int line);
const struct frame *profile_frame_at(struct profile *profile, struct frame frame);
/* A frame that stands for no code, such as "[unknown]". */
const struct frame *profile_placeholder(struct profile *profile, const char *name);
struct stack *profile_stack(struct profile *profile, const GPtrArray *frames, bool truncated);
/* Frees the stack with its last user. */
void profile_release_stack(struct profile *profile, struct stack *stack);
void profile_replace_stack(struct profile *profile, struct stack **stack, const GPtrArray *frames,
                           bool truncated);
/* The stack "[other]" for a selection, which must add nothing to its profile. */
struct stack *other_stack(void);
