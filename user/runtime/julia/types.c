/* A type's name as Julia spells it, with no spaces and with every module but Core. */
#include <inttypes.h>

#include "runtime/julia/julia.h"

/* Past these limits, the rest is "...". A type's name can grow exponentially. */
#define MAX_NAME_LENGTH 1000
#define MAX_DEPTH 24

struct speller {
    struct julia_process *process;
    GString *text;
    int depth;
};

struct data_type {
    const char *module;
    const char *name;
    struct julia_object object;
    struct julia_object parameters;
};

static void spell(struct speller *speller, uint64_t address);

static bool read_data_type(struct julia_process *process, uint64_t address, struct data_type *type)
{
    struct julia_object name;

    return julia_read_as(process, address, JULIA_TAG_DATA_TYPE, &type->object) &&
           julia_read(process, type->object.words[0], &name) &&
           (type->name = julia_symbol(process, name.words[0])) &&
           (type->module = julia_module_name(process, name.words[1])) &&
           julia_read_as(process, type->object.words[2], JULIA_TAG_VECTOR, &type->parameters);
}

static bool is_core(const struct data_type *type, const char *name)
{
    return g_str_equal(type->module, "Core") && g_str_equal(type->name, name);
}

static bool is_full(const struct speller *speller)
{
    return speller->text->len > MAX_NAME_LENGTH || speller->depth > MAX_DEPTH;
}

static void spell_list(struct speller *speller, const __u64 *items, uint64_t count, size_t known)
{
    g_string_append_c(speller->text, '{');
    for (size_t i = 0; i < count; i++) {
        g_string_append(speller->text, i ? "," : "");
        if (i == known || is_full(speller)) {
            g_string_append(speller->text, "...");
            break;
        }
        spell(speller, items[i]);
    }
    g_string_append_c(speller->text, '}');
}

static void spell_data_type(struct speller *speller, const struct data_type *type)
{
    const __u64 *parameters = &type->parameters.words[1];
    uint64_t count = type->parameters.words[0];

    /* Nobody writes GenericMemory{:not_atomic,T,Core.CPU}. */
    if ((is_core(type, "GenericMemory") || is_core(type, "GenericMemoryRef")) && count == 3 &&
        g_strcmp0(julia_symbol(speller->process, parameters[0]), "not_atomic") == 0) {
        g_string_append(speller->text, type->name + strlen("Generic"));
        spell_list(speller, &parameters[1], 1, 1);
        return;
    }
    if (!g_str_equal(type->module, "Core"))
        g_string_append_printf(speller->text, "%s.", type->module);
    g_string_append(speller->text, type->name);
    if (count || is_core(type, "Tuple"))
        spell_list(speller, parameters, count, JULIA_WORDS - 1);
}

/* For values that take at most a word. */
static bool spell_plain(struct speller *speller, const struct data_type *type, uint64_t word)
{
    const char *symbol = is_core(type, "Symbol") ? julia_symbol(speller->process, word) : NULL;

    if (symbol)
        g_string_append_printf(speller->text, ":%s", symbol);
    else if (is_core(type, "Int64"))
        g_string_append_printf(speller->text, "%" PRId64, (int64_t)word);
    else if (is_core(type, "Int32"))
        g_string_append_printf(speller->text, "%" PRId32, (int32_t)word);
    else if (is_core(type, "UInt8"))
        g_string_append_printf(speller->text, "0x%02x", (uint8_t)word);
    else if (is_core(type, "UInt64"))
        g_string_append_printf(speller->text, "0x%016" PRIx64, word);
    else if (is_core(type, "Bool"))
        g_string_append(speller->text, word & 1 ? "true" : "false");
    else if (is_core(type, "Nothing"))
        g_string_append(speller->text, "nothing");
    else
        return false;
    return true;
}

/* Handles tuples of Symbol or Int64, whose fields are one word each. */
static bool spell_tuple(struct speller *speller, const struct data_type *type,
                        const struct julia_object *value)
{
    uint64_t count = type->parameters.words[0];
    gsize start = speller->text->len;
    struct data_type field;

    if (!is_core(type, "Tuple") || count >= JULIA_WORDS)
        return false;
    g_string_append_c(speller->text, '(');
    for (size_t i = 0; i < count; i++) {
        if (!read_data_type(speller->process, type->parameters.words[1 + i], &field) ||
            !(is_core(&field, "Symbol") || is_core(&field, "Int64")) ||
            !spell_plain(speller, &field, value->words[i])) {
            g_string_truncate(speller->text, start);
            return false;
        }
        g_string_append(speller->text, i + 1 < count || count == 1 ? "," : "");
    }
    g_string_append_c(speller->text, ')');
    return true;
}

static bool spell_value(struct speller *speller, uint64_t address, const struct julia_object *value)
{
    uint64_t tag = JULIA_TAG(value->header);
    struct data_type type;

    if (!read_data_type(speller->process, tag, &type))
        return false;
    if (!spell_plain(speller, &type, tag == JULIA_TAG_SYMBOL ? address : value->words[0]) &&
        !spell_tuple(speller, &type, value)) {
        spell_data_type(speller, &type);
        g_string_append(speller->text, "(...)");
    }
    return true;
}

/* A union is a chain of pairs. */
static void spell_union(struct speller *speller, struct julia_object pair)
{
    __u64 members[JULIA_WORDS];
    size_t count = 0;

    do {
        members[count++] = pair.words[0];
        members[count] = pair.words[1];
    } while (count + 1 < JULIA_WORDS &&
             julia_read_as(speller->process, members[count], JULIA_TAG_UNION, &pair));
    g_string_append(speller->text, "Union");
    spell_list(speller, members, count + 1, count + 1);
}

static bool spell_object(struct speller *speller, uint64_t address,
                         const struct julia_object *object)
{
    struct data_type type;
    const char *name;

    switch (JULIA_TAG(object->header)) {
    case JULIA_TAG_DATA_TYPE:
        if (!read_data_type(speller->process, address, &type))
            return false;
        spell_data_type(speller, &type);
        return true;
    case JULIA_TAG_UNION:
        spell_union(speller, *object);
        return true;
    case JULIA_TAG_UNION_ALL:
        spell(speller, object->words[1]);
        return true;
    case JULIA_TAG_VARARG:
        g_string_append(speller->text, "Vararg");
        if (object->words[0])
            spell_list(speller, object->words, object->words[1] ? 2 : 1, 2);
        return true;
    case JULIA_TAG_BOTTOM:
        name = "Union{}";
        break;
    case JULIA_TAG_VARIABLE:
        name = julia_symbol(speller->process, object->words[0]);
        break;
    case JULIA_TAG_MODULE:
        name = julia_module_name(speller->process, address);
        break;
    default:
        return spell_value(speller, address, object);
    }
    g_string_append(speller->text, name ? name : "?");
    return true;
}

static void spell(struct speller *speller, uint64_t address)
{
    struct julia_object object;

    speller->depth++;
    if (is_full(speller))
        g_string_append(speller->text, "...");
    else if (!julia_read(speller->process, address, &object) ||
             !spell_object(speller, address, &object))
        g_string_append_c(speller->text, '?');
    speller->depth--;
}

const char *julia_type_name(struct julia_process *process, uint64_t tag)
{
    const char *name = g_hash_table_lookup(process->types, GSIZE_TO_POINTER(tag));
    struct data_type type;

    if (name || !read_data_type(process, tag, &type))
        return name;
    g_autoptr(GString) text = g_string_new(NULL);

    spell_data_type(&(struct speller){process, text, 0}, &type);
    name = profile_string(process->julia->context->profile, text->str);
    if (JULIA_IS_PERMANENT(type.object.header))
        g_hash_table_insert(process->types, GSIZE_TO_POINTER(tag), (char *)name);
    return name;
}

/* The tag of raw memory is the address of a constant in the runtime. */
static bool is_buffer(const struct julia_process *process, uint64_t tag)
{
    const struct mapping *runtime = &process->runtime;

    return runtime->module && tag >= runtime->bias &&
           binary_segment_at(runtime->module->binary, tag - runtime->bias);
}

static const char *identified_type(struct julia_process *process, uint64_t id)
{
    uint64_t tag = JULIA_ADDRESS(id);
    struct julia_object type;
    struct julia_root root;
    const char *name = NULL;

    julia_open_root(process, JULIA_ROOT_TYPE, id, &root);
    if (julia_read(process, tag, &type) &&
        (tag < JULIA_SMALL_TAG_END || JULIA_TYPE_ID(tag, type.words[JULIA_TYPE_HASH]) == id))
        name = julia_type_name(process, tag);
    julia_close_root(process);
    return name;
}

const char *julia_row_type(struct julia_process *process, uint64_t type)
{
    static const char *const fixed[] = {
        [JULIA_TYPE_BUFFER] = "[buffer]", [JULIA_TYPE_MALLOC] = "[malloc]",
        [JULIA_TYPE_STRING] = "String",   [JULIA_TYPE_WEAK_REF] = "WeakRef",
        [JULIA_TYPE_FIRST_TASK] = "Task", [JULIA_TYPE_TASK] = "Task",
    };
    const char *name = g_hash_table_lookup(process->type_ids, GSIZE_TO_POINTER(type));

    if (is_buffer(process, JULIA_ADDRESS(type)))
        type = JULIA_TYPE_BUFFER;
    if (type < G_N_ELEMENTS(fixed))
        return profile_string(process->julia->context->profile, fixed[type]);
    if (!name && (name = identified_type(process, type)))
        g_hash_table_insert(process->type_ids, GSIZE_TO_POINTER(type), (char *)name);
    return name;
}
