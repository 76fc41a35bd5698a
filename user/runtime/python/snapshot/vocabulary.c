#include "runtime/python/snapshot/vocabulary.h"

#include <unistd.h>

#include "binary/elf/regular_file.h"
#include "runtime/python/snapshot/types.h"
#include "runtime/python/snapshot/values.h"
#include "target/procfs.h"

#define MAX_CODE_NAMES 65536
#define MAX_FILE_BYTES (16 << 20)
#define MAX_SOURCE_BYTES (256 << 20)
#define MAX_VARIABLES (1 << 20)
#define MAX_LITERALS (1 << 17)
#define MAX_LITERAL_BYTES 64
#define STRING_INTERNING(state) ((state)&3)

static void add_string(struct python_heap *heap, uint64_t string)
{
    graph_confirm_label(heap->graph, attribute_label(heap, string));
}

/* dataclasses and attrs compile methods for whatever fields they are given. */
static bool is_generated(const struct python_heap *heap, uint64_t code)
{
    g_autofree char *file = read_name(heap, word_at(heap, code + heap->common.code_file));
    g_autofree char *name = file && *file == '<'
                                ? read_name(heap, word_at(heap, code + heap->common.code_qualname))
                                : NULL;

    return name && (g_str_has_prefix(name, "__create_fn__") || g_str_has_prefix(file, "<attrs "));
}

static uint64_t tuple_length(struct python_heap *heap, uint64_t tuple)
{
    uint64_t length =
        has_shape(heap, tuple, SHAPE_TUPLE) ? word_at(heap, tuple + OBJECT_LENGTH) : 0;

    return MIN(length, MAX_CODE_NAMES);
}

static uint64_t tuple_item(const struct python_heap *heap, uint64_t tuple, uint64_t index)
{
    return word_at(heap, tuple + heap->layout.tuple_items + 8 * index);
}

void vocabulary_add_code(struct python_heap *heap, uint64_t code)
{
    if (!g_hash_table_add(heap->codes_read, GSIZE_TO_POINTER(code)) ||
        !has_shape(heap, code, SHAPE_CODE) || is_generated(heap, code))
        return;
    uint64_t names = word_at(heap, code + heap->layout.code_names);

    add_string(heap, word_at(heap, code + heap->common.code_name));
    for (uint64_t i = tuple_length(heap, names); i-- > 0;)
        add_string(heap, tuple_item(heap, names, i));
}

bool code_uses(struct python_heap *heap, uint64_t code, uint32_t label)
{
    uint64_t names = word_at(heap, code + heap->layout.code_names);

    for (uint64_t i = tuple_length(heap, names); i-- > 0;)
        if (attribute_label(heap, tuple_item(heap, names, i)) == label)
            return true;
    return false;
}

/* ---- Literals, which name keys ---- */

/* Only what can stand between quotes in a holder's name, and in a folded stack. */
static void add_literal(struct python_heap *heap, const char *text, size_t length)
{
    if (!length || length > MAX_LITERAL_BYTES || g_hash_table_size(heap->literals) >= MAX_LITERALS)
        return;
    for (size_t i = 0; i < length; i++)
        if (g_ascii_iscntrl(text[i]) || strchr("\"\\;", text[i]))
            return;
    g_hash_table_add(heap->literals, g_strndup(text, length));
}

static void add_constant(struct python_heap *heap, uint64_t constant)
{
    g_autofree char *text = read_name(heap, constant);

    if (text)
        add_literal(heap, text, strlen(text));
}

/* What eval() and exec() compile may be made of data. */
static bool is_from_module(struct python_heap *heap, uint64_t code, uint64_t globals)
{
    g_autofree char *file = read_name(heap, word_at(heap, code + heap->common.code_file));

    return file && (*file != '<' || !dict_lookup(heap, globals, "__file__"));
}

void vocabulary_add_constants(struct python_heap *heap, uint64_t code, uint64_t globals)
{
    uint32_t module =
        GPOINTER_TO_UINT(g_hash_table_lookup(heap->module_of_globals, GSIZE_TO_POINTER(globals)));
    uint64_t field = code + heap->layout.code_constants;

    if (!graph_label_at(heap->graph, module)->is_own ||
        !g_hash_table_add(heap->codes_read, GSIZE_TO_POINTER(field)) ||
        !is_from_module(heap, code, globals) || is_generated(heap, code))
        return;
    uint64_t constants = word_at(heap, field);

    for (uint64_t i = tuple_length(heap, constants); i-- > 0;) {
        uint64_t constant = tuple_item(heap, constants, i);

        add_constant(heap, constant);
        /* The keys of a dict's display may be one tuple. */
        for (uint64_t k = tuple_length(heap, constant); k-- > 0;)
            add_constant(heap, tuple_item(heap, constant, k));
    }
}

char *vocabulary_literal(const struct python_heap *heap, uint64_t string)
{
    g_autofree char *text = read_name(heap, string);

    return text && g_hash_table_contains(heap->literals, text) ? g_steal_pointer(&text) : NULL;
}

/* ---- Source files, as the body of a module or a class is freed once it has run ---- */

static bool is_in_name(char byte)
{
    return g_ascii_isalnum(byte) || byte == '_' || byte & 0x80;
}

/* Returns where the literal ends. */
static char *add_quoted(struct python_heap *heap, char *at)
{
    const char quotes[] = {*at, *at, *at, '\0'};
    size_t length = g_str_has_prefix(at, quotes) ? 3 : 1;
    const char *start = at + length;

    for (at += length; *at && strncmp(at, quotes, length) != 0; at++)
        at += *at == '\\' && at[1];
    add_literal(heap, start, at - start);
    return *at ? at + length : at;
}

static void add_text(struct python_heap *heap, char *at)
{
    while (*at) {
        char *start = at;

        while (is_in_name(*at))
            at++;
        if (at > start) {
            char after = *at;

            *at = '\0';
            graph_confirm_name(heap->graph, start);
            *at = after;
        } else {
            at = *at == '#'                  ? at + strcspn(at, "\n")
                 : *at == '"' || *at == '\'' ? add_quoted(heap, at)
                                             : at + 1;
        }
    }
}

/* Returns how many bytes it read. */
static size_t add_file(struct python_heap *heap, int root, const char *path)
{
    int fd = g_str_has_suffix(path, ".pyc") || g_str_has_suffix(path, ".so")
                 ? -1
                 : open_regular_in(root, path);

    if (fd < 0)
        return 0;
    size_t size = CLAMP(lseek(fd, 0, SEEK_END), 0, MAX_FILE_BYTES);
    g_autofree char *text = g_malloc0(size + 1);

    if (pread(fd, text, size, 0) > 0)
        add_text(heap, text);
    close(fd);
    return size;
}

/* The compiler interns the names that it sees; from 3.13 nothing else does so for good. */
static void add_if_compiled(void *data, uint64_t key, uint64_t value G_GNUC_UNUSED)
{
    struct python_heap *heap = data;

    if (STRING_INTERNING(word_at(heap, key + heap->common.string_state)) >=
        heap->layout.compiled_interning)
        add_string(heap, key);
}

static bool is_interactive(struct python_heap *heap)
{
    FOR_EACH (const struct python_module, module, heap->modules)
        if (g_str_equal(graph_label_at(heap->graph, module->label)->text, "sys"))
            return dict_lookup(heap, module->globals, "ps1");
    return false;
}

void vocabulary_add_sources(struct python_heap *heap)
{
    int root = proc_open_root(space_thread(heap->space));
    size_t total = 0;

    FOR_EACH (const struct python_module, module, heap->modules) {
        if (!graph_label_at(heap->graph, module->label)->is_own)
            continue;
        g_autofree char *path = read_name(heap, dict_lookup(heap, module->globals, "__file__"));

        if (path && root >= 0 && total < MAX_SOURCE_BYTES)
            total += add_file(heap, root, path);
        /* What was typed at a prompt or in a notebook is in no file. */
        else if (!path && is_interactive(heap))
            read_dict(heap, module->globals, MAX_VARIABLES, add_if_compiled, heap);
    }
    if (root >= 0)
        close(root);
}
