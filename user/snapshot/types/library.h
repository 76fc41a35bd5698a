/* The rules for the standard libraries' types. library.c applies those of library_rules.c. */
#pragma once

#include "snapshot/types/flatten.h"

enum shape {
    SHAPE_WRAPPER, /* it gives its name to the container inside, and its hold to pointers */
    SHAPE_SHARED,  /* members: the object's pointer, the control block's */
    SHAPE_COUNTED, /* a control block; members: the object; its count is at `header` */
    SHAPE_OPTIONAL,
    SHAPE_VARIANT,
    SHAPE_STRING,
    SHAPE_BUFFER, /* members: those of its form */
    SHAPE_NODES,  /* members: the first node, and for a hash table the buckets and their count */
    SHAPE_BTREE,
};

#define TARGET_OF_FIRST (-1)

struct rule {
    const char *names; /* of templates; a regular expression */
    enum shape shape;
    enum slot_form form;
    enum hold hold;
    const char *members[MAX_FIELDS + 1]; /* for find_either() */
    int argument;       /* of the template, that is its element's type; or TARGET_OF_FIRST */
    uint8_t link;       /* the offset of the first link in a node */
    uint8_t links;      /* how many of them lead on */
    uint8_t header;     /* bytes of a node before its element; for a string, its own size */
    int64_t dead_count; /* of a control block whose object is gone */
};

/* A rule, and what it found in one type. */
struct match {
    const struct rule *rule;
    struct type type;
    struct type_member members[MAX_FIELDS + 1];
    int count;
};

bool find_rule(struct type type, struct match *match);
/* `paths` has one for type_find_member(), or several with "|" between them. */
bool find_either(struct type type, const char *paths, struct type_member *member);
