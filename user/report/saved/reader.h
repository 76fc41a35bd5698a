/* Typed access to a saved profile. The first fault is kept; after it, results are harmless. */
#pragma once

#include <jansson.h>

#include "report/saved/outline.h"
#include "report/saved/saved.h"

#define MAX_SIZE (1LL << 60)

struct reader {
    struct saved *saved;
    struct profile *profile;
    struct json_text text;
    const char *at; /* the start of the item being read */
    GError *error;

    /* For the upgrade step. */
    struct counters totals;
    bool has_memory;

    /* What later items refer to by position. */
    GPtrArray *functions, *frames, *stacks;
    int64_t magnitude[COUNTER_COUNT]; /* of the samples so far; bounds every sum of them */
    int64_t other_bytes;              /* likewise for memory and history, in KiB */
};

typedef void decoder(struct reader *reader, json_t *value);

void damaged(struct reader *reader, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* These do nothing if `text` is absent. */
void decode_value(struct reader *reader, struct json_text text, decoder *decode);
void decode_items(struct reader *reader, struct json_text text, decoder *decode);

/* `what` names the value in a message. */
int64_t as_number(struct reader *reader, const json_t *value, const char *what, int64_t least,
                  int64_t most);
const char *as_text(struct reader *reader, const json_t *value, const char *what);
void *as_reference(struct reader *reader, const json_t *value, const char *what,
                   const GPtrArray *list);
/* [first, second] */
void as_pair(struct reader *reader, const json_t *value, const char *what, int64_t pair[2]);

/* 0 for NULL. Each is bounded so that sums over any number of processes and levels stay in range.
 */
int64_t get_bytes(struct reader *reader, const json_t *value, const char *what);

/* These take a member that may be absent or null. */
json_t *member(const json_t *object, const char *key);
int64_t get_number(struct reader *reader, const json_t *object, const char *key, int64_t absent);
int get_int(struct reader *reader, const json_t *object, const char *key);
const char *get_text(struct reader *reader, const json_t *object, const char *key);
bool get_flag(struct reader *reader, const json_t *object, const char *key);
json_t *get_list(struct reader *reader, const json_t *object, const char *key);
