/*
 * The state of reading one Swift symbol. Private to this directory.
 *
 * A mangled name is a postfix program, so it runs on a stack. We never print signatures, so a
 * value is not a tree but only the text it adds to a name, and nothing here recurses.
 *
 * Failure is sticky: after it, input reads as ended and pops yield blanks, so a rule need not
 * check each step.
 */
#pragma once

#include "containers.h"

/* Bits, so that a rule can accept several. */
enum sw_kind {
    SW_IDENTIFIER = 1 << 0, /* also a module or a label; only its consumer knows */
    SW_NAME = 1 << 1,       /* of an operator or a private declaration */
    SW_LOCAL_NAME = 1 << 2,
    SW_FILE = 1 << 3,
    SW_KNOWN_MODULE = 1 << 4,
    SW_CLASS = 1 << 5,
    SW_NAMED_TYPE = 1 << 6,
    SW_TUPLE = 1 << 7,
    SW_FUNCTION_TYPE = 1 << 8,
    SW_OTHER_TYPE = 1 << 9,
    SW_EXTENSION = 1 << 10,
    SW_ENTITY = 1 << 11,
    SW_HELPER = 1 << 12,
    SW_EMPTY_LIST = 1 << 13,
    SW_UNDERSCORE = 1 << 14, /* follows a list's first item, or stands for no label */
    SW_VARIADIC = 1 << 15,
    SW_EFFECT = 1 << 16, /* async, throws and the like */
    SW_REQUIREMENT = 1 << 17,
    SW_SIGNATURE = 1 << 18,
    SW_CONFORMANCE = 1 << 19,
    SW_CONFORMANCE_REF = 1 << 20,
    SW_RETROACTIVE = 1 << 21,

    SW_DECL_NAME = SW_IDENTIFIER | SW_NAME | SW_LOCAL_NAME,
    SW_MODULE = SW_IDENTIFIER | SW_KNOWN_MODULE,
    SW_NOMINAL = SW_CLASS | SW_NAMED_TYPE,
    SW_TYPE = SW_NOMINAL | SW_TUPLE | SW_FUNCTION_TYPE | SW_OTHER_TYPE,
    SW_CONTEXT = SW_MODULE | SW_NOMINAL | SW_EXTENSION | SW_ENTITY,
    SW_CODE = SW_ENTITY | SW_HELPER,
};

struct sw_value {
    enum sw_kind kind;
    unsigned arity; /* a tuple's elements or a function type's parameters */
    const char *text;
    const char *scope; /* what a local declaration is inside, or NULL */
};

#define SW_MAX_WORDS 26

struct sw_reader {
    const char *at, *end;
    bool failed;
    GArray *stack, *substitutions; /* of struct sw_value */
    GStringChunk *texts;
    size_t pushes_left, text_left;
    struct {
        const char *start;
        size_t length;
    } words[SW_MAX_WORDS];
    unsigned word_count;
    const char *extender; /* the module of the first extension read, or NULL */
};

void sw_reader_init(struct sw_reader *r, const char *start, size_t length);
void sw_reader_clear(struct sw_reader *r);
void sw_fail(struct sw_reader *r);

/* Input. Its end reads as '\0', and consuming that fails. */
char sw_peek(const struct sw_reader *r);
char sw_next(struct sw_reader *r);
bool sw_accept(struct sw_reader *r, const char *literal);
bool sw_accept_any(struct sw_reader *r, const char *set);
void sw_expect_any(struct sw_reader *r, const char *set);
unsigned sw_number(struct sw_reader *r);
unsigned sw_index(struct sw_reader *r);
/* Consumes length bytes; NULL if there are fewer. */
const char *sw_bytes(struct sw_reader *r, size_t length);

/* The stack. */
void sw_push(struct sw_reader *r, struct sw_value value);
void sw_push_text(struct sw_reader *r, enum sw_kind kind, const char *text);
void sw_push_mark(struct sw_reader *r, enum sw_kind kind);
struct sw_value sw_pop(struct sw_reader *r, enum sw_kind kinds);
bool sw_top_is(const struct sw_reader *r, enum sw_kind kinds);
/* Pops the top value only if it is of one of the kinds. */
bool sw_drop(struct sw_reader *r, enum sw_kind kinds);
void sw_drop_all(struct sw_reader *r, enum sw_kind kinds);
/* Pops "item '_' item*" or an empty list, and returns the number of items. */
unsigned sw_pop_list(struct sw_reader *r, void (*pop_item)(struct sw_reader *));
/* Gives the value the next substitution number. */
void sw_remember(struct sw_reader *r, struct sw_value value);
void sw_push_remembered(struct sw_reader *r, struct sw_value value);

/* Text that lives as long as the reader. */
const char *sw_format(struct sw_reader *r, const char *format, ...) G_GNUC_PRINTF(2, 3);
const char *sw_full_name(struct sw_reader *r, struct sw_value value);
