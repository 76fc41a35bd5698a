/*
 * Finds where the members of a JSON object and the items of a list begin and end, so that jansson
 * can parse one at a time: a tree of the whole would take many times the file's size.
 */
#pragma once

#include "containers.h"

/* A stretch of the file, not parsed yet. */
struct json_text {
    const char *start;
    const char *end;
};

enum outline_fault {
    OUTLINE_SOUND,
    OUTLINE_CUT_OFF,
    OUTLINE_TOO_DEEP,
    OUTLINE_MALFORMED,
};

/* A walk through one object or list. After a fault, `rest.start` is where it lies. */
struct outline {
    struct json_text rest;
    char closer;
    bool has_begun;
    enum outline_fault fault;
};

/* False unless `text` starts with `opener`, which is '{' or '['. */
bool outline_open(struct outline *outline, struct json_text text, char opener);
/* False at the end and after a fault. `key` keeps its quotes, and is NULL for a list. */
bool outline_next(struct outline *outline, struct json_text *key, struct json_text *value);

bool json_text_is_blank(struct json_text text);
