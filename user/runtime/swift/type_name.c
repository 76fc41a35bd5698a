#include "runtime/swift/type_name.h"

#include <glib.h>
#include <string.h>

#include "binary/demangle/swift/demangle.h"

#define MAX_STEPS 512
#define TASK_NAME "Swift.Task"

#define FUNCTION_THROWS 0x01000000
#define FUNCTION_IS_ASYNC 0x20000000
#define EXISTENTIAL_ALLOWS_VALUES 0x80000000

struct writer {
    const struct type_source *source;
    GString *name;
    int steps; /* nodes may form a loop */
};

static void write_type(struct writer *writer, uint64_t address);

static bool find(struct writer *writer, uint64_t address, struct type_node *node)
{
    if (++writer->steps <= MAX_STEPS && writer->source->find(writer->source->data, address, node))
        return true;
    g_string_append(writer->name, "...");
    return false;
}

static void write_parts(struct writer *writer, const struct type_node *node, uint32_t first,
                        uint32_t end, const char *separator)
{
    for (uint32_t i = first; i < end; i++) {
        g_string_append(writer->name, i > first ? separator : "");
        if (i >= NODE_PARTS || node->has_packs) {
            g_string_append(writer->name, "...");
            return;
        }
        write_type(writer, node->parts[i]);
    }
}

/* The standard library's commonest types are mangled as letters, and have no descriptor here. */
static void write_extended(struct writer *writer, const char *mangled)
{
    g_autofree char *symbol = g_strconcat("$s", mangled, "Ma", NULL);
    g_autofree char *accessor = swift_demangle(symbol);
    g_autofree char *bare = g_strdup_printf("$s%.2sMa", mangled);

    if (!accessor && mangled[0] == 'S')
        accessor = swift_demangle(bare);
    g_string_append(writer->name, accessor ? strrchr(accessor, ' ') + 1 : "[extension]");
}

/* Writes the path, each level with its share of `type`'s arguments. Returns how many it used. */
static uint32_t write_context(struct writer *writer, uint64_t address, const struct type_node *type)
{
    struct type_node context;
    uint32_t used = 0;

    if (!find(writer, address | NODE_CONTEXT, &context))
        return 0;
    enum context_kind kind = CONTEXT_KIND(context.kind);

    context.name[NODE_NAME_LENGTH - 1] = '\0';
    if (kind == CONTEXT_EXTENSION && context.name[0]) {
        write_extended(writer, context.name);
    } else if (context.context) {
        used = write_context(writer, context.context, type);
        if (kind == CONTEXT_EXTENSION || kind == CONTEXT_ANONYMOUS)
            return used;
        g_string_append_printf(writer->name, ".%s", context.name);
    } else {
        g_string_append(writer->name, context.name);
    }
    uint32_t end = MIN(context.count, type->count);

    if (end <= used)
        return used;
    g_string_append_c(writer->name, '<');
    write_parts(writer, type, used, end, ", ");
    g_string_append_c(writer->name, '>');
    return end;
}

static void write_box(struct writer *writer, uint64_t content)
{
    g_string_append(writer->name, "[box of ");
    write_type(writer, content);
    g_string_append_c(writer->name, ']');
}

static void write_function(struct writer *writer, const struct type_node *node)
{
    g_string_append_c(writer->name, '(');
    write_parts(writer, node, 1, node->count, ", ");
    g_string_append_printf(writer->name, ")%s%s -> ",
                           node->flags & FUNCTION_IS_ASYNC ? " async" : "",
                           node->flags & FUNCTION_THROWS ? " throws" : "");
    write_type(writer, node->parts[0]);
}

static const char *name_of_kind(const struct type_node *node)
{
    switch (node->kind) {
    case METADATA_EXISTENTIAL:
        return node->flags & EXISTENTIAL_ALLOWS_VALUES ? "Any" : "Swift.AnyObject";
    case METADATA_EXTENDED_EXISTENTIAL:
        return "[existential]";
    case METADATA_OPAQUE:
        return "[builtin]";
    case METADATA_CLOSURE:
        return "[closure or box]";
    case METADATA_ERROR:
        return "[box of Swift.Error]";
    case METADATA_TASK:
        return TASK_NAME;
    case METADATA_JOB:
        return "Swift.Job";
    default:
        return "[unknown]";
    }
}

static void write_type(struct writer *writer, uint64_t address)
{
    struct type_node node = {0};

    if (address & NODE_CONTEXT) {
        write_context(writer, address, &node);
    } else if (!find(writer, address, &node)) {
        return;
    } else if (node.context) {
        write_context(writer, node.context, &node);
    } else if (node.kind == METADATA_TUPLE) {
        g_string_append_c(writer->name, '(');
        write_parts(writer, &node, 0, node.count, ", ");
        g_string_append_c(writer->name, ')');
    } else if (node.kind == METADATA_FUNCTION) {
        write_function(writer, &node);
    } else if (node.kind == METADATA_EXISTENTIAL && node.count) {
        write_parts(writer, &node, 0, node.count, " & ");
    } else if (node.kind == METADATA_METATYPE || node.kind == METADATA_EXISTENTIAL_METATYPE) {
        write_type(writer, node.parts[0]);
        g_string_append(writer->name, ".Type");
    } else if (node.kind == METADATA_BOX) {
        write_box(writer, node.parts[0]);
    } else {
        g_string_append(writer->name, name_of_kind(&node));
    }
}

char *swift_type_name(const struct type_source *source, uint64_t type)
{
    uint64_t metadata = type & ~7ULL;
    struct type_node node;

    if (type == SWIFT_TYPE_TASK)
        return g_strdup(TASK_NAME);
    if (!source->find(source->data, metadata, &node))
        return NULL;
    struct writer writer = {source, g_string_new(NULL), 0};

    (type & SWIFT_BOX_OF ? write_box : write_type)(&writer, metadata);
    return g_string_free(writer.name, FALSE);
}
