/* Joins what the instruments saw made with the holders that a scan finds. */
#pragma once

#include "profile/survey.h"
#include "why/witnesses.h"

struct observations {
    struct run *run; /* NULL without BPF */
    struct witnesses *witnesses;
    bool follows_pages;
};

/* Some blocks or pages of one row, which one stack made. */
struct evidence {
    const char *holder;   /* from g_intern_string() */
    const char *type;     /* likewise; or NULL */
    struct making making; /* its stack is the snapshot's */
    guint size_class;
    struct credibility credibility;
};

static inline guint size_class_of(uint64_t size)
{
    return size > 1 ? MIN(g_bit_storage(size - 1), 62) : 0;
}

/* Appends struct evidence. */
void evidence_gather(const struct observations *seen, const struct scan *scan,
                     struct profile *snapshot, GArray *evidence);
