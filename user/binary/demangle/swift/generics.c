/* Generic parameters, arguments, signatures and conformances. None of them shows in a name. */
#include "binary/demangle/swift/rules.h"

#include <string.h>

static const struct sw_value generic_type = {.kind = SW_OTHER_TYPE, .text = "generic type"};

static void skip_parameter_index(struct sw_reader *r)
{
    if (sw_accept_any(r, "zs"))
        return;
    if (sw_accept(r, "d"))
        sw_index(r);
    sw_index(r);
}

static void pop_associated_name(struct sw_reader *r)
{
    sw_drop(r, SW_NAMED_TYPE); /* its protocol, where the name alone is ambiguous */
    sw_pop(r, SW_IDENTIFIER);
}

static void pop_conformance(struct sw_reader *r)
{
    sw_pop(r, SW_CONFORMANCE);
}

void sw_pop_generic_arguments(struct sw_reader *r)
{
    sw_drop_all(r, SW_RETROACTIVE);
    sw_drop_all(r, SW_TYPE | SW_UNDERSCORE);
    sw_pop(r, SW_EMPTY_LIST);
}

/* A capital letter means a path of names, and a small one a single name. */
static void pop_associated(struct sw_reader *r, char letter)
{
    if (g_ascii_isupper(letter))
        sw_pop_list(r, pop_associated_name);
    else
        pop_associated_name(r);
}

static void read_associated_type(struct sw_reader *r, char letter)
{
    pop_associated(r, letter);
    if (g_ascii_tolower(letter) == 'y')
        skip_parameter_index(r);
    else if (g_ascii_tolower(letter) == 'x')
        sw_pop_type(r);
    sw_push_remembered(r, generic_type);
}

static void read_dependent_type(struct sw_reader *r)
{
    char letter = sw_next(r);

    switch (letter) {
    case 'x':
    case 'X':
    case 'y':
    case 'Y':
    case 'z':
    case 'Z':
        read_associated_type(r, letter);
        return;
    case 'a':
        sw_pop(r, SW_IDENTIFIER);
        sw_pop_type(r);
        sw_remember(r, generic_type);
        break;
    case 'O': /* the declaration of an opaque result, which only 'Qo' consumes */
        sw_push(r, sw_pop(r, SW_ENTITY));
        return;
    case 'o':
        sw_index(r);
        sw_pop_generic_arguments(r);
        sw_pop(r, SW_ENTITY);
        sw_remember(r, generic_type);
        break;
    case 'r':
        break;
    case 'R':
        sw_index(r);
        break;
    case 'e':
        sw_index(r);
        sw_pop_type(r);
        break;
    case 'p':
        sw_pop_type(r);
        sw_pop_type(r);
        break;
    case 'S':
        sw_expect_any(r, "di");
        sw_pop_list(r, sw_pop_type);
        break;
    case 'P':
        sw_pop_list(r, sw_pop_type);
        break;
    default:
        sw_fail(r);
    }
    sw_push(r, generic_type);
}

static void skip_layout(struct sw_reader *r)
{
    if (sw_accept_any(r, "EM")) {
        sw_index(r);
        sw_index(r);
    } else if (sw_accept_any(r, "emS")) {
        sw_index(r);
    } else {
        sw_expect_any(r, "NRTCDUB");
    }
}

/* One letter tells both what is constrained and how; none means "parameter: Protocol". */
static void read_requirement(struct sw_reader *r)
{
    char letter = sw_peek(r);

    if (!sw_accept_any(r, "pPQbcCBstTSlmMLijJIhvV"))
        letter = '-';
    if (strchr("ijJI", letter))
        sw_index(r);

    if (strchr("QBSLI", letter)) {
        sw_pop_type(r);
    } else {
        skip_parameter_index(r);
        if (strchr("pPcCtTmMjJ", letter)) {
            pop_associated(r, letter);
            sw_remember(r, generic_type);
        }
    }

    if (strchr("-pPQ", letter))
        sw_pop_protocol(r);
    else if (strchr("bcCBstTShV", letter))
        sw_pop_type(r);
    else if (strchr("lmML", letter))
        skip_layout(r);
    sw_push_mark(r, SW_REQUIREMENT);
}

static void push_signature(struct sw_reader *r)
{
    sw_drop_all(r, SW_REQUIREMENT);
    sw_push_mark(r, SW_SIGNATURE);
}

static void read_conformance(struct sw_reader *r)
{
    switch (sw_next(r)) {
    case 'P':
    case 'p':
        sw_pop_protocol(r);
        sw_push_mark(r, SW_CONFORMANCE_REF);
        return;
    case 'C':
        sw_pop_list(r, pop_conformance);
        if (!sw_drop(r, SW_CONFORMANCE_REF)) {
            sw_pop(r, SW_MODULE);
            sw_pop_protocol(r);
        }
        sw_pop_type(r);
        break;
    case 'D':
        sw_index(r);
        sw_pop_protocol(r);
        sw_pop_type(r);
        break;
    case 'I':
        sw_index(r);
        sw_pop_protocol(r);
        pop_conformance(r);
        break;
    case 'A':
        sw_index(r);
        sw_pop_protocol(r);
        sw_pop_type(r);
        pop_conformance(r);
        break;
    case 'O':
        sw_pop_type(r);
        pop_conformance(r);
        break;
    case 'X':
        sw_pop_list(r, pop_conformance);
        break;
    default:
        sw_fail(r);
    }
    sw_push_mark(r, SW_CONFORMANCE);
}

bool sw_read_generics(struct sw_reader *r)
{
    if (sw_accept(r, "x")) {
        sw_push(r, generic_type);
    } else if (sw_accept(r, "q")) {
        skip_parameter_index(r);
        sw_push(r, generic_type);
    } else if (sw_accept(r, "$")) {
        sw_accept(r, "n");
        sw_index(r);
        sw_push(r, generic_type);
    } else if (sw_accept(r, "G")) {
        sw_pop_generic_arguments(r);
        sw_push_remembered(r, sw_pop(r, SW_NOMINAL));
    } else if (sw_accept(r, "Q")) {
        read_dependent_type(r);
    } else if (sw_accept(r, "R")) {
        read_requirement(r);
    } else if (sw_accept(r, "l")) {
        push_signature(r);
    } else if (sw_accept(r, "r")) {
        while (!r->failed && !sw_accept(r, "l")) {
            if (!sw_accept(r, "z"))
                sw_index(r);
        }
        push_signature(r);
    } else if (sw_accept(r, "u")) {
        sw_pop(r, SW_SIGNATURE);
        sw_push(r, sw_pop(r, SW_TYPE));
    } else if (sw_accept(r, "H")) {
        read_conformance(r);
    } else if (sw_accept(r, "g")) {
        sw_index(r);
        pop_conformance(r);
        sw_push_mark(r, SW_RETROACTIVE);
    } else {
        return false;
    }
    return true;
}
