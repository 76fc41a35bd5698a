/* Making a layout's slots: flatten.c has the languages' rules, and library.c the containers'. */
#pragma once

#include "snapshot/types/layout.h"

struct flattening {
    struct layouts *layouts;
    struct layout *layout;
    GPtrArray *members; /* keeps each struct member */
    int budget;         /* of types to look at */
    int64_t deadline;   /* in nanoseconds of our CPU time */
};

/* Where in the layout a value lies, and what its surroundings say of its pointers. */
struct place {
    struct flattening *flattening;
    uint64_t offset;
    const struct member *member;
    struct layout *container;
    enum hold hold;
    bool is_doubtful, is_conditional, is_base;
    int depth;
};

static inline struct place moved(struct place place, uint64_t by)
{
    place.offset += by;
    return place;
}

/* Counts one step. False once the layout has taken too many, or too long. */
bool may_go_on(struct place place);
void flatten(struct place place, struct type type);
/* As flatten(), without asking whether it is one of the library's. */
void flatten_members(struct place place, struct type type);
/* The slot's offset and its first `fields` fields count from the place. */
void add_slot(struct place place, struct slot slot, int fields);
/* The slots that are added between these two are the body of `slot`. */
guint open_body(struct place *place, struct slot slot, int fields);
void close_body(struct place place, guint opened);

/* SLOT_IF or SLOT_UNLESS, for a member that is a number. */
struct slot test_of(enum slot_form form, struct type_member tested, uint64_t value);

static inline struct layout *layout_at(struct place place, struct type type, unsigned part)
{
    return layout_of(place.flattening->layouts, type, part);
}

/* False unless the type has a rule of its own. */
bool library_flatten(struct place place, struct type type);
/* Sets the size and the slots of a layout whose `part` is not 0. */
void library_flatten_part(struct place place);
/* A standard type's members mean nothing to the program's author. */
bool library_has(struct type type);
/* For a control block the object inside, else the type itself. */
struct type library_payload(struct type type);
/* Of a type that a compiler only declares, since the library's own file defines it; or 0. */
uint64_t library_size(struct type type);
