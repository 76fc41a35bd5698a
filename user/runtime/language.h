/* What a language adds: events from its runtime, and its frames in the stacks of any source. */
#pragma once

#include "profile/unused.h"
#include "source/source.h"

/* Any function may be NULL. `state` is what source.create() returned. */
struct language {
    const char *name;
    struct source source;                /* its objects, tasks and collections */
    const struct object_reader *objects; /* for snapshots; or NULL */
    const char *command;                 /* how the name of its interpreter begins; or NULL */
    unsigned can_supply;                 /* enum supply */

    /* Whether return probes harm a process that maps this file. Asked whatever --runtime says. */
    bool (*forbids_returns)(struct binary *binary);
    /* Appends struct frame for `raw`, innermost first, or returns false if it is not its frame. */
    bool (*name_frame)(void *state, struct image *image, uint64_t raw, GPtrArray *frames);
    /* May reorder or drop the named frames of a row. */
    void (*edit_stack)(void *state, struct image *image, GPtrArray *frames);
    /* Before unused frames and names are freed: adds those that it keeps for an image. */
    void (*list_in_use)(void *state, const struct image *image, InUse *in_use);
    /* After that for every image: drops what it keeps for none of them. */
    void (*drop_unused)(void *state, InUse *in_use);
};

/* Ends with NULL. */
extern const struct language *const languages[];

/*
 * The languages that --runtime chooses among, by index; NULL past the last. A language that
 * measures nothing by itself is no choice: its frames are always named.
 */
const struct language *measuring_language(int index);
