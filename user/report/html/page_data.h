/* The lists of JSON in a page, and how many bytes they take, so that a page can keep a bound. */
#pragma once

#include <jansson.h>

#include "profile/selection.h"

/* What stands for the rows, stacks and callers that found no room. */
#define OMITTED "[omitted]"
#define NO_POSITION (-1)

struct list {
    GString *json; /* NULL while it is empty */
    int count;
};

struct page_data {
    size_t size;
    unsigned measured;
    bool has_tables;            /* rows and samples then end with their number */
    double sums[COUNTER_COUNT]; /* of the samples' values, without their signs */
    struct list texts;
    GHashTable *text_positions;
};

void page_data_init(struct page_data *data, const struct selection *shown);
void page_data_release(struct page_data *data);

/* Takes over `value`, and returns its position. */
int list_add(struct page_data *data, struct list *list, json_t *value);
/* As `,"name":[...]`. This empties the list. */
void list_write(FILE *out, const char *name, struct list *list);

/* Its position in `texts`; NO_POSITION for NULL. */
int text_position(struct page_data *data, const char *text);
/* A name or a note, shortened if it is very long. */
json_t *encode_text(const char *text);
/* JSON that is safe inside a script element. Takes over `value`. */
void write_embedded(FILE *out, json_t *value);

/* In whichever counter it is largest: what gets room first. */
double largest_share(const struct page_data *data, const struct counters *counters);
