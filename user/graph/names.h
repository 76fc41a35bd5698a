/* What a graph calls its blocks (kinds) and its references (labels). */
#pragma once

#include "containers.h"

struct graph;

/* Which of an object's references its runtime's collector cannot see. */
enum opacity {
    HIDES_NOTHING,
    HIDES_ITEMS,
    HIDES_ALL
};

/* What a row's type is. */
struct kind {
    const char *name; /* NULL for a block of malloc's */
    bool is_own;      /* a class of the program's, not of an installed package */
    enum opacity opacity;
};

enum {
    KIND_NATIVE,
    KIND_BUFFER,
    KIND_SPARE,
    KIND_UNKNOWN
};

enum label_style {
    STYLE_UNNAMED,
    STYLE_ATTRIBUTE,
    STYLE_REMARK, /* its text follows a holder's name as it is */
    STYLE_LOCAL,
    STYLE_TASK_LOCAL, /* of a coroutine */
    STYLE_MODULE,
    STYLE_NATIVE_ROOT,
    STYLE_MEMBER,  /* of a native struct */
    STYLE_VERDICT, /* such as [garbage] */
};

/* The name of a reference or a root. */
struct label {
    const char *text;
    enum label_style style;
    bool is_own;
    bool may_be_data; /* an attribute that the program's code is not known to name */
};

enum {
    LABEL_ITEM,
    LABEL_INNER,   /* to what belongs to the object itself, such as its __dict__ */
    LABEL_CONTENT, /* a name that adds nothing, as from a cell to its value */
    /* For words that merely point into a block. Each holds an object only at its very address. */
    LABEL_POINTER, /* and the next ones, for each 16 bytes further in */
    LABEL_INTERIOR = LABEL_POINTER + 5,
    LABEL_DOUBTFUL,    /* an interior word that has a second sign of being stale */
    LABEL_PAST_HEADER, /* three, five or seven words in, as after the header of a wrapper of malloc
                        */
    LABEL_PAST_LENGTH, /* one word in, as after the length that a wrapper of malloc keeps */
    LABEL_PEER,        /* anywhere into a native block of the same size, as in a list or a tree */
};

/* For graph_new() and graph_free(). */
void graph_add_names(struct graph *graph);
void graph_free_names(struct graph *graph);

uint16_t graph_kind(struct graph *graph, struct kind kind);
uint32_t graph_label(struct graph *graph, const char *text, enum label_style style, bool is_own);
/* Each says that an attribute's name occurs in the program's code. */
void graph_confirm_label(struct graph *graph, uint32_t label);
void graph_confirm_name(struct graph *graph, const char *name);
