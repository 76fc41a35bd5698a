/*
 * Types. Most are only read past, but exactly: the stack must stay in step, and a function type
 * says how many labels come before it. A type without a name is known by its sort.
 */
#include "binary/demangle/swift/rules.h"

void sw_pop_type(struct sw_reader *r)
{
    sw_pop(r, SW_TYPE);
}

void sw_pop_protocol(struct sw_reader *r)
{
    if (sw_drop(r, SW_NAMED_TYPE))
        return;
    sw_pop(r, SW_DECL_NAME);
    sw_pop(r, SW_CONTEXT);
}

struct sw_value sw_pop_function_type(struct sw_reader *r)
{
    struct sw_value function = {.kind = SW_FUNCTION_TYPE, .text = "function"};

    sw_drop_all(r, SW_EFFECT);
    struct sw_value parameters = sw_pop(r, SW_TYPE | SW_EMPTY_LIST);
    sw_pop(r, SW_TYPE | SW_EMPTY_LIST);
    function.arity = parameters.kind & (SW_TUPLE | SW_EMPTY_LIST) ? parameters.arity : 1;
    return function;
}

static void pop_tuple_element(struct sw_reader *r)
{
    sw_drop(r, SW_VARIADIC);
    sw_drop(r, SW_IDENTIFIER);
    sw_pop_type(r);
}

static void pop_requirement(struct sw_reader *r)
{
    sw_pop(r, SW_REQUIREMENT);
}

static void replace_type(struct sw_reader *r, const char *sort)
{
    sw_pop_type(r);
    sw_push_text(r, SW_OTHER_TYPE, sort);
}

/* inout, weak and the like keep the name, but a tuple so marked is one parameter, not many. */
static void qualify_type(struct sw_reader *r)
{
    struct sw_value type = sw_pop(r, SW_TYPE);

    type.kind = SW_OTHER_TYPE;
    sw_push(r, type);
}

static void push_existential(struct sw_reader *r)
{
    sw_pop_list(r, sw_pop_protocol);
    sw_push_text(r, SW_OTHER_TYPE, "existential");
}

static void read_builtin(struct sw_reader *r)
{
    if (sw_accept_any(r, "fi")) {
        sw_index(r);
    } else if (sw_accept(r, "v")) {
        sw_index(r);
        sw_pop_type(r);
    } else if (sw_accept(r, "V")) {
        sw_pop_type(r);
        sw_pop_type(r);
    } else {
        sw_expect_any(r, "AbBcdDeIjoOpPtw");
    }
    sw_push_text(r, SW_OTHER_TYPE, "builtin");
}

static bool accept_c_type(struct sw_reader *r)
{
    if (!sw_accept(r, "zB") && !sw_accept(r, "zC"))
        return false;
    sw_bytes(r, sw_number(r));
    return true;
}

/* A lowered function type has one operand for each calling convention that it lists. */
static void read_lowered_function(struct sw_reader *r)
{
    if (sw_accept(r, "s")) {
        sw_pop_generic_arguments(r);
        sw_pop(r, SW_SIGNATURE);
    }
    if (sw_accept(r, "I"))
        sw_pop_generic_arguments(r);
    sw_drop(r, SW_SIGNATURE);
    while (sw_accept_any(r, "PeANOdlfr"))
        continue;
    sw_expect_any(r, "ygxt");
    accept_c_type(r);
    while (!r->failed && !sw_accept(r, "_")) {
        if (sw_accept_any(r, "iclbnXxygevpmroduak"))
            sw_pop_type(r);
        else
            sw_expect_any(r, "BCMJOKVWAIGhHTLwYz");
    }
    sw_push_text(r, SW_OTHER_TYPE, "function");
}

static void push_box(struct sw_reader *r)
{
    sw_pop_list(r, sw_pop_type);
    sw_push_text(r, SW_OTHER_TYPE, "box");
}

static void read_special_type(struct sw_reader *r)
{
    if (sw_accept_any(r, "fUKBLCAEO") || accept_c_type(r)) {
        sw_push(r, sw_pop_function_type(r));
    } else if (sw_accept_any(r, "ouwD")) {
        qualify_type(r);
    } else if (sw_accept_any(r, "Mm")) {
        sw_expect_any(r, "tTo");
        replace_type(r, "metatype");
    } else if (sw_accept(r, "p")) {
        replace_type(r, "metatype");
    } else if (sw_accept(r, "l")) {
        push_existential(r);
    } else if (sw_accept(r, "c")) {
        sw_pop_type(r);
        push_existential(r);
    } else if (sw_accept(r, "P")) {
        sw_pop_list(r, pop_requirement);
        replace_type(r, "existential");
    } else if (sw_accept(r, "b")) {
        replace_type(r, "box");
    } else if (sw_accept(r, "x")) {
        push_box(r);
    } else if (sw_accept(r, "X")) {
        sw_pop(r, SW_SIGNATURE);
        sw_pop_list(r, sw_pop_type);
        push_box(r);
    } else {
        sw_fail(r);
    }
}

static void read_annotation(struct sw_reader *r)
{
    if (sw_accept_any(r, "iktug")) {
        qualify_type(r);
        return;
    }
    if (sw_accept_any(r, "cK"))
        sw_pop_type(r);
    else if (sw_accept(r, "j"))
        sw_expect_any(r, "frdl");
    else
        sw_expect_any(r, "abACT");
    sw_push_mark(r, SW_EFFECT);
}

bool sw_read_type(struct sw_reader *r)
{
    if (sw_accept(r, "y")) {
        sw_push_mark(r, SW_EMPTY_LIST);
    } else if (sw_accept(r, "_")) {
        sw_push_text(r, SW_UNDERSCORE, "_");
    } else if (sw_accept(r, "C")) {
        sw_push_remembered(r, sw_pop_declaration(r, SW_CLASS));
    } else if (sw_accept_any(r, "VOPa")) {
        sw_push_remembered(r, sw_pop_declaration(r, SW_NAMED_TYPE));
    } else if (sw_accept(r, "t")) {
        unsigned arity = sw_pop_list(r, pop_tuple_element);

        sw_push(r, (struct sw_value){.kind = SW_TUPLE, .arity = arity, .text = "tuple"});
    } else if (sw_accept(r, "d")) {
        sw_push_mark(r, SW_VARIADIC);
    } else if (sw_accept(r, "c")) {
        sw_push(r, sw_pop_function_type(r));
    } else if (sw_accept(r, "K")) {
        sw_push_mark(r, SW_EFFECT);
    } else if (sw_accept_any(r, "zhn")) {
        qualify_type(r);
    } else if (sw_accept(r, "m")) {
        replace_type(r, "metatype");
    } else if (sw_accept(r, "p")) {
        push_existential(r);
    } else if (sw_accept(r, "B")) {
        read_builtin(r);
    } else if (sw_accept(r, "I")) {
        read_lowered_function(r);
    } else if (sw_accept(r, "X")) {
        read_special_type(r);
    } else if (sw_accept(r, "Y")) {
        read_annotation(r);
    } else {
        return false;
    }
    return true;
}
