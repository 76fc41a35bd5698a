/*
 * What the compiler made: specialisations, thunks, witnesses and the like. These operators end a
 * symbol and take the whole stack. Its bottom is the function or type that they are about; the
 * rest only tells their variants apart.
 */
#include "binary/demangle/swift/rules.h"

struct helper {
    const char *code;
    enum sw_kind subject;
    const char *prefix;                    /* NULL to read as the subject itself */
    void (*skip_rest)(struct sw_reader *); /* for operators that go on after the code */
};

/* A function with a C name is an identifier to the passes that copy it. */
#define FUNCTION (SW_CODE | SW_IDENTIFIER)

static void skip_index(struct sw_reader *r)
{
    sw_index(r);
}

static void skip_pass(struct sw_reader *r)
{
    while (sw_accept_any(r, "mqar"))
        continue;
    sw_expect_any(r, "0123456789");
}

static void skip_dropped_arguments(struct sw_reader *r)
{
    while (sw_accept_any(r, "t0123456789"))
        continue;
    sw_expect_any(r, "gGB");
    skip_pass(r);
}

static void skip_signature_changes(struct sw_reader *r)
{
    skip_pass(r);
    while (!r->failed && sw_next(r) != '_')
        continue;
    sw_expect_any(r, "nedgoxis");
    while (sw_accept_any(r, "DGOX"))
        continue;
}

static void skip_fragile(struct sw_reader *r)
{
    sw_accept(r, "q");
}

static void skip_index_subsets(struct sw_reader *r)
{
    for (const char *end = "pr"; *end; end++) {
        while (sw_accept_any(r, "SU"))
            continue;
        if (sw_next(r) != *end)
            sw_fail(r);
    }
}

static const struct helper helpers[] = {
    /* Copies and pieces of a function, which belong in its row. */
    {"Tg", FUNCTION, NULL, skip_pass},
    {"TG", FUNCTION, NULL, skip_pass},
    {"TB", FUNCTION, NULL, skip_pass},
    {"Ts", FUNCTION, NULL, skip_pass},
    {"Ti", FUNCTION, NULL, skip_pass},
    {"Tp", FUNCTION, NULL, skip_pass},
    {"TP", FUNCTION, NULL, skip_pass},
    {"Tt", FUNCTION, NULL, skip_dropped_arguments},
    {"Tf", FUNCTION, NULL, skip_signature_changes},
    {"TQ", FUNCTION, NULL, skip_index},
    {"TY", FUNCTION, NULL, skip_index},
    {"Tm", FUNCTION, NULL, NULL},
    {"TI", FUNCTION, NULL, NULL},
    {"TwB", FUNCTION, NULL, NULL},
    {"TU", SW_HELPER, NULL, NULL},

    {"TA", FUNCTION, "partial apply forwarder for", NULL},
    {"Ta", FUNCTION, "partial apply ObjC forwarder for", NULL},
    {"Tj", SW_CODE, "dispatch thunk of", NULL},
    {"Tc", SW_CODE, "curry thunk of", NULL},
    {"To", SW_CODE, "@objc", NULL},
    {"TO", SW_CODE, "@nonobjc", NULL},
    {"TD", SW_CODE, "dynamic", NULL},
    {"Td", SW_CODE, "super", NULL},
    {"TE", SW_CODE, "distributed thunk for", NULL},
    {"TF", SW_CODE, "distributed accessor for", NULL},
    {"Twb", SW_CODE, "back deployment thunk for", NULL},
    {"TV", SW_ENTITY, "vtable thunk for", NULL},
    {"TS", SW_ENTITY, "protocol self-conformance witness for", NULL},
    {"TK", SW_ENTITY, "key path getter for", skip_fragile},
    {"Tk", SW_ENTITY, "key path setter for", skip_fragile},
    {"TH", SW_TYPE, "key path index equality operator for", skip_fragile},
    {"Th", SW_TYPE, "key path index hash operator for", skip_fragile},
    {"TN", SW_TYPE, "default associated conformance accessor for", NULL},
    {"TJf", FUNCTION, "forward-mode derivative of", skip_index_subsets},
    {"TJr", FUNCTION, "reverse-mode derivative of", skip_index_subsets},
    {"TJd", FUNCTION, "differential of", skip_index_subsets},
    {"TJp", FUNCTION, "pullback of", skip_index_subsets},

    {"Ma", SW_TYPE, "type metadata accessor for", NULL},
    {"Mb", SW_TYPE, "type metadata accessor for", NULL},
    {"Mi", SW_TYPE, "type metadata instantiation function for", NULL},
    {"Mr", SW_TYPE, "type metadata completion function for", NULL},
    {"Mu", SW_TYPE, "method lookup function for", NULL},
    {"MU", SW_TYPE, "ObjC metadata update function for", NULL},

    {"Wl", SW_TYPE, "lazy protocol witness table accessor for", NULL},
    {"Wa", SW_TYPE, "protocol witness table accessor for", NULL},
    {"Wb", SW_TYPE, "base witness table accessor for", NULL},
    {"WT", SW_TYPE, "associated type witness table accessor for", NULL},
    {"Wt", SW_TYPE, "associated type metadata accessor for", NULL},
    {"WI", SW_TYPE, "witness table instantiation function for", NULL},

    {"WOy", SW_TYPE, "outlined copy of", NULL},
    {"WOe", SW_TYPE, "outlined consume of", NULL},
    {"WOr", SW_TYPE, "outlined retain of", NULL},
    {"WOs", SW_TYPE, "outlined release of", NULL},
    {"WOb", SW_TYPE, "outlined init with take of", NULL},
    {"WOB", SW_TYPE, "outlined init with take of", NULL},
    {"WOc", SW_TYPE, "outlined init with copy of", NULL},
    {"WOC", SW_TYPE, "outlined init with copy of", NULL},
    {"WOd", SW_TYPE, "outlined assign with take of", NULL},
    {"WOD", SW_TYPE, "outlined assign with take of", NULL},
    {"WOf", SW_TYPE, "outlined assign with copy of", NULL},
    {"WOF", SW_TYPE, "outlined assign with copy of", NULL},
    {"WOh", SW_TYPE, "outlined destroy of", NULL},
    {"WOH", SW_TYPE, "outlined destroy of", NULL},
    {"WOg", SW_TYPE, "outlined enum get tag of", NULL},
    {"WOi", SW_TYPE, "outlined enum tag store of", skip_index},
    {"WOj", SW_TYPE, "outlined enum project data for load of", skip_index},

    {"wCP", SW_TYPE, "initializeBufferWithCopyOfBuffer value witness for", NULL},
    {"wcp", SW_TYPE, "initializeWithCopy value witness for", NULL},
    {"wtk", SW_TYPE, "initializeWithTake value witness for", NULL},
    {"wca", SW_TYPE, "assignWithCopy value witness for", NULL},
    {"wta", SW_TYPE, "assignWithTake value witness for", NULL},
    {"wxx", SW_TYPE, "destroy value witness for", NULL},
    {"wet", SW_TYPE, "getEnumTagSinglePayload value witness for", NULL},
    {"wst", SW_TYPE, "storeEnumTagSinglePayload value witness for", NULL},
    {"wug", SW_TYPE, "getEnumTag value witness for", NULL},
    {"wup", SW_TYPE, "destructiveProjectEnumData value witness for", NULL},
    {"wui", SW_TYPE, "destructiveInjectEnumTag value witness for", NULL},
};

static const char *pop_subject(struct sw_reader *r, enum sw_kind kinds)
{
    g_array_set_size(r->stack, MIN(r->stack->len, 1));
    return sw_full_name(r, sw_pop(r, kinds));
}

static void read_listed_helper(struct sw_reader *r, const struct helper *helper)
{
    const char *name = pop_subject(r, helper->subject);

    if (helper->skip_rest)
        helper->skip_rest(r);
    if (helper->prefix)
        name = sw_format(r, "%s %s", helper->prefix, name);
    sw_push_text(r, SW_HELPER, name);
}

static void push_protocol_witness(struct sw_reader *r)
{
    const char *requirement = sw_full_name(r, sw_pop(r, SW_ENTITY));
    const char *type = pop_subject(r, SW_TYPE);

    sw_push_text(r, SW_HELPER, sw_format(r, "protocol witness for %s in %s", requirement, type));
}

/* One function may set up several variables; the first names it. */
static void push_once_function(struct sw_reader *r)
{
    if (!sw_top_is(r, SW_UNDERSCORE))
        sw_fail(r);
    g_array_set_size(r->stack, MIN(r->stack->len, 2));
    const char *variable = sw_full_name(r, sw_pop_declaration(r, SW_ENTITY));

    sw_push_text(r, SW_HELPER, sw_format(r, "one-time initialization function for %s", variable));
}

static void push_reabstraction_thunk(struct sw_reader *r)
{
    pop_subject(r, SW_TYPE);
    sw_push_text(r, SW_HELPER, "reabstraction thunk");
}

bool sw_read_helper(struct sw_reader *r)
{
    for (size_t i = 0; i < G_N_ELEMENTS(helpers); i++) {
        if (sw_accept(r, helpers[i].code)) {
            read_listed_helper(r, &helpers[i]);
            return true;
        }
    }
    if (sw_accept(r, "TW")) {
        push_protocol_witness(r);
    } else if (sw_accept(r, "WZ")) {
        push_once_function(r);
    } else if (sw_accept(r, "TR") || sw_accept(r, "Tr") || sw_accept(r, "Ty")) {
        push_reabstraction_thunk(r);
    } else if (sw_accept(r, "TJO")) {
        sw_expect_any(r, "frdp");
        push_reabstraction_thunk(r);
    } else {
        return false;
    }
    return true;
}
