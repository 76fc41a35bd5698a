/* The code objects and types that the probes have described, by their ids. */
#pragma once

#include "profile/unused.h"
#include "python/abi.h"

struct type_name {
    const char *name; /* a string of the profile */
    unsigned header;  /* the bytes of an object's block that come before it */
};

struct names *names_new(struct profile *profile);
void names_free(struct names *names);

/* Takes a notice of code, lines or a type. Its contents come from the target and are untrusted. */
void names_learn(struct names *names, const struct python_event *event, size_t size);
const struct frame *names_frame(struct names *names, uint64_t raw);
/* NULL if it is not known. */
const struct type_name *names_type(const struct names *names, uint64_t id);
/*
 * In a stack with no Python frame, puts [interpreter] in the place of the innermost frames if they
 * are the interpreter's own. `module` is the name of its file.
 */
void names_hide_interpreter(struct names *names, const char *module, GPtrArray *frames);
/* If the stack is that of a task's creation, charges it to the caller outside asyncio. */
void names_charge_task(struct names *names, GPtrArray *frames);
void names_release_image(struct names *names, uint32_t image);
/* Forgets the code and types that only released images had, and adds the rest to `in_use`. */
void names_drop_unused(struct names *names, InUse *in_use);
