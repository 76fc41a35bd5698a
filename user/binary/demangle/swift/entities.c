/* What a programmer wrote: functions, initialisers, accessors and closures. */
#include "binary/demangle/swift/rules.h"

struct spelling {
    const char *code, *text;
};

static const struct spelling accessors[] = {
    {"g", "getter"},
    {"G", "getter"},
    {"s", "setter"},
    {"M", "modify"},
    {"r", "read"},
    {"w", "willset"},
    {"W", "didset"},
    {"i", "init"},
    {"m", "materializeForSet"},
    {"au", "unsafeMutableAddressor"},
    {"lu", "unsafeAddressor"},
    {"x", "modify"},
    {"y", "read"},
    {"b", "borrow"},
    {"z", "mutate"},
    {NULL, NULL},
};

static const struct spelling untyped_members[] = {
    {"fd", "deinit"},
    {"fZ", "__isolated_deallocating_deinit"},
    {"fE", "__ivar_destroyer"},
    {"fe", "__ivar_initializer"},
    {NULL, NULL},
};

static const struct spelling variable_initializers[] = {
    {"fi", "variable initialization expression of"},
    {"fP", "property wrapper backing initializer of"},
    {"fW", "property wrapper init from projected value of"},
    {"fF", "property wrapped field init accessor of"},
    {NULL, NULL},
};

static const char *accept_spelling(struct sw_reader *r, const struct spelling *table)
{
    while (table->code && !sw_accept(r, table->code))
        table++;
    return table->text;
}

/* A member extends the dotted path; a local declaration starts a new one "in" its context. */
static struct sw_value pop_parent(struct sw_reader *r, enum sw_kind kind, const char *name,
                                  bool local)
{
    struct sw_value context = sw_pop(r, SW_CONTEXT);

    if (local || context.kind == SW_ENTITY)
        return (struct sw_value){.kind = kind, .text = name, .scope = sw_full_name(r, context)};
    return (struct sw_value){
        .kind = kind, .text = sw_format(r, "%s.%s", context.text, name), .scope = context.scope};
}

struct sw_value sw_pop_declaration(struct sw_reader *r, enum sw_kind kind)
{
    struct sw_value name = sw_pop(r, SW_DECL_NAME);

    return pop_parent(r, kind, name.text, name.kind == SW_LOCAL_NAME);
}

/* Returns "(a:_:)" for a function type. */
static const char *pop_labels(struct sw_reader *r, struct sw_value type)
{
    bool unlabelled = sw_drop(r, SW_EMPTY_LIST);
    const char *labels = "";

    if (type.kind != SW_FUNCTION_TYPE)
        return "";
    for (unsigned i = 0; i < type.arity && !r->failed; i++) {
        const char *label = unlabelled ? "_" : sw_pop(r, SW_IDENTIFIER | SW_UNDERSCORE).text;

        labels = sw_format(r, "%s:%s", label, labels);
    }
    return sw_format(r, "(%s)", labels);
}

static const char *pop_type_and_labels(struct sw_reader *r)
{
    sw_drop(r, SW_FILE);
    return pop_labels(r, sw_pop(r, SW_TYPE));
}

static void push_function(struct sw_reader *r)
{
    sw_drop(r, SW_SIGNATURE);
    const char *labels = pop_labels(r, sw_pop_function_type(r));
    struct sw_value function = sw_pop_declaration(r, SW_ENTITY);

    function.text = sw_format(r, "%s%s", function.text, labels);
    sw_push(r, function);
}

static void push_member(struct sw_reader *r, const char *name)
{
    sw_push(r, pop_parent(r, SW_ENTITY, name, false));
}

static void push_constructor(struct sw_reader *r, bool allocating)
{
    const char *labels = pop_type_and_labels(r);
    const char *name = allocating && sw_top_is(r, SW_CLASS) ? "__allocating_init" : "init";

    push_member(r, sw_format(r, "%s%s", name, labels));
}

static void read_accessor(struct sw_reader *r, struct sw_value storage)
{
    const char *accessor = accept_spelling(r, accessors);

    if (accessor)
        storage.text = sw_format(r, "%s.%s", storage.text, accessor);
    else
        sw_expect_any(r, "p"); /* the storage itself */
    sw_push(r, storage);
}

static void read_closure(struct sw_reader *r, const char *sort)
{
    const char *name = sw_format(r, "%s #%u", sort, sw_index(r) + 1);

    sw_pop_type(r);
    sw_push(r, pop_parent(r, SW_ENTITY, name, true));
}

static void push_part_of(struct sw_reader *r, const char *part)
{
    const char *whole = sw_full_name(r, sw_pop(r, SW_CONTEXT));

    sw_push_text(r, SW_ENTITY, sw_format(r, "%s %s", part, whole));
}

/* The extending module is dropped: people know a method by the type that it is called on. */
static void push_extension(struct sw_reader *r)
{
    sw_drop(r, SW_SIGNATURE);
    struct sw_value module = sw_pop(r, SW_MODULE), extended = sw_pop(r, SW_NOMINAL);

    if (!r->extender)
        r->extender = module.text;
    extended.kind = SW_EXTENSION;
    sw_push(r, extended);
}

bool sw_read_entity(struct sw_reader *r)
{
    const char *text;

    if (sw_accept(r, "F")) {
        push_function(r);
    } else if (sw_accept(r, "v")) {
        pop_type_and_labels(r);
        read_accessor(r, sw_pop_declaration(r, SW_ENTITY));
    } else if (sw_accept(r, "i")) {
        pop_type_and_labels(r);
        read_accessor(r, pop_parent(r, SW_ENTITY, "subscript", false));
    } else if (sw_accept(r, "Z")) {
        sw_push(r, sw_pop(r, SW_ENTITY)); /* static, which we do not show */
    } else if (sw_accept(r, "E")) {
        push_extension(r);
    } else if (sw_accept(r, "fC")) {
        push_constructor(r, true);
    } else if (sw_accept(r, "fc")) {
        push_constructor(r, false);
    } else if (sw_accept(r, "fD")) {
        push_member(r, sw_top_is(r, SW_CLASS) ? "__deallocating_deinit" : "deinit");
    } else if (sw_accept(r, "fU")) {
        read_closure(r, "closure");
    } else if (sw_accept(r, "fu")) {
        read_closure(r, "implicit closure");
    } else if (sw_accept(r, "fA")) {
        push_part_of(r, sw_format(r, "default argument %u of", sw_index(r)));
    } else if ((text = accept_spelling(r, untyped_members))) {
        push_member(r, text);
    } else if ((text = accept_spelling(r, variable_initializers))) {
        push_part_of(r, text);
    } else {
        return false;
    }
    return true;
}
