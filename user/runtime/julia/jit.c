/* The compiler's registry of emitted code. Julia never unloads code, so nothing goes stale. */
#include <zlib.h>

#include "runtime/julia/jit_object.h"
#include "runtime/julia/julia.h"

#define MAX_NODES (1 << 20)
#define MAX_FILE_BYTES (64 << 20)
#define MAX_KEPT_BYTES (256 << 20)
#define OBJECT_FILE_BUFFER 16 /* in llvm::object::ObjectFile */

/* A function, or a section of an object file. */
struct piece {
    struct range range;
    struct method method;
    GByteArray *file;
    uint64_t inflated_size; /* 0 if the file is not compressed */
};

struct jit {
    GTree *functions; /* struct piece, by start */
    GTree *sections;
    uint64_t functions_seen; /* the size of the registry's tree when we last walked it */
    uint64_t kept_bytes;
    const struct piece *open_section;
    struct binary *binary;
};

typedef void node_visitor(struct julia_process *process, const struct julia_node *node);

static int compare_pieces(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return compare_starts(a, b);
}

static void free_piece(void *data)
{
    struct piece *piece = data;

    g_clear_pointer(&piece->file, g_byte_array_unref);
    g_free(piece);
}

struct jit *jit_new(void)
{
    return NEW(struct jit, .functions = g_tree_new_full(compare_pieces, NULL, free_piece, NULL),
               .sections = g_tree_new_full(compare_pieces, NULL, free_piece, NULL));
}

void jit_free(struct jit *jit)
{
    binary_free(jit->binary);
    g_tree_unref(jit->functions);
    g_tree_unref(jit->sections);
    g_free(jit);
}

static int seek_address(const void *piece, const void *address)
{
    const struct range *range = piece;
    uint64_t wanted = *(const uint64_t *)address;

    return wanted < range->start ? -1 : wanted >= range->end;
}

static struct piece *piece_at(GTree *tree, uint64_t address)
{
    return g_tree_search(tree, seek_address, &address);
}

static void keep(GTree *tree, const struct piece *piece)
{
    struct piece *kept = g_memdup2(piece, sizeof(*piece));

    g_tree_insert(tree, kept, kept);
}

static bool is_new(GTree *tree, struct range range)
{
    return range.start < range.end && !g_tree_lookup(tree, &range);
}

static void learn_function(struct julia_process *process, const struct julia_node *node)
{
    struct piece piece = {.range = {node->start, node->start + node->value[0]}};

    if (is_new(process->jit->functions, piece.range) &&
        julia_method(process, node->value[1], &piece.method))
        keep(process->jit->functions, &piece);
}

static void learn_section(struct julia_process *process, const struct julia_node *node)
{
    struct piece piece = {.range = {node->start, node->start + node->value[1]}};
    struct jit *jit = process->jit;
    /* Since 1.11 the file is a vector, which stays compressed until Julia first needs it. */
    bool is_vector = process->minor > 10;
    struct {
        uint64_t bytes, size, capacity, inflated_size;
    } file;

    if (!is_new(jit->sections, piece.range) ||
        !image_read(process->image, node->value[0] + (is_vector ? 0 : OBJECT_FILE_BUFFER), &file,
                    sizeof(file)))
        return;
    piece.inflated_size = is_vector ? file.inflated_size : 0;
    if (MAX(file.size, piece.inflated_size) > MAX_FILE_BYTES ||
        jit->kept_bytes + file.size > MAX_KEPT_BYTES)
        return;
    piece.file = g_byte_array_set_size(g_byte_array_new(), file.size);
    if (!image_read(process->image, file.bytes, piece.file->data, file.size)) {
        g_byte_array_unref(piece.file);
        return;
    }
    jit->kept_bytes += file.size;
    keep(jit->sections, &piece);
}

static uint64_t tree_word(const struct julia_process *process, uint64_t offset)
{
    uint64_t registry = process->registry ? julia_word(process, process->registry) : 0;

    return registry ? julia_word(process, registry + offset) : 0;
}

/* Returns the number of nodes visited. We hold no lock, so a rebalancing may hide a node. */
static uint64_t visit_all(struct julia_process *process, uint64_t tree, node_visitor *visit)
{
    uint64_t limit = MIN(2 * tree_word(process, tree + JULIA_TREE_SIZE), MAX_NODES), seen = 0;
    uint64_t path[JULIA_TREE_HEIGHT], next = tree_word(process, tree + JULIA_TREE_ROOT);
    struct julia_node node;

    for (int depth = 0; (next || depth) && seen < limit; seen++) {
        if (!image_read(process->image, next ? next : path[--depth], &node, sizeof(node)))
            break;
        visit(process, &node);
        if (node.higher && depth < JULIA_TREE_HEIGHT)
            path[depth++] = node.higher;
        next = node.lower;
    }
    return seen;
}

/* Visits the node that starts last at or before `address`. */
static void visit_at(struct julia_process *process, uint64_t tree, uint64_t address,
                     node_visitor *visit)
{
    uint64_t next = tree_word(process, tree + JULIA_TREE_ROOT);
    struct julia_node node, best = {0};

    for (int i = 0; next && i < JULIA_TREE_HEIGHT; i++) {
        if (!image_read(process->image, next, &node, sizeof(node)))
            return;
        if (node.start <= address)
            best = node;
        next = node.start <= address ? node.higher : node.lower;
    }
    if (best.start)
        visit(process, &best);
}

void jit_learn_all(struct julia_process *process, bool debug_data)
{
    struct jit *jit = process->jit;
    uint64_t size = tree_word(process, JULIA_FUNCTION_TREE + JULIA_TREE_SIZE);

    if (size && size != jit->functions_seen)
        jit->functions_seen = visit_all(process, JULIA_FUNCTION_TREE, learn_function);
    if (debug_data)
        visit_all(process, JULIA_SECTION_TREE, learn_section);
}

bool jit_is_empty(const struct jit *jit)
{
    return g_tree_nnodes(jit->functions) == 0;
}

const struct method *jit_method(struct julia_process *process, uint64_t address)
{
    GTree *functions = process->jit->functions;
    struct julia_root root;

    /* Prefer the probe's copy: the object of top-level code may have been freed since it ran. */
    if (julia_open_root(process, JULIA_ROOT_CODE, address, &root)) {
        if (g_hash_table_size(process->batch))
            g_tree_remove(functions, &root.start);
        learn_function(
            process, &(struct julia_node){.start = root.start, .value = {root.size, root.object}});
        julia_close_root(process);
    }
    if (!piece_at(functions, address))
        visit_at(process, JULIA_FUNCTION_TREE, address, learn_function);

    const struct piece *piece = piece_at(functions, address);

    return piece ? &piece->method : NULL;
}

static void fetch_section(struct julia_process *process, uint64_t address)
{
    if (!piece_at(process->jit->sections, address))
        visit_at(process, JULIA_SECTION_TREE, address, learn_section);
}

void jit_learn(struct julia_process *process, uint64_t address)
{
    fetch_section(process, address);
    jit_method(process, address);
}

static struct binary *open_section(const struct piece *section)
{
    g_autoptr(GByteArray) inflated = g_byte_array_new();
    uLongf size = section->inflated_size;

    if (size && uncompress(g_byte_array_set_size(inflated, size)->data, &size, section->file->data,
                           section->file->len) != Z_OK)
        return NULL;
    return jit_object_open(section->inflated_size ? g_byte_array_set_size(inflated, size)
                                                  : section->file,
                           section->range.end - section->range.start);
}

struct binary *jit_binary(struct julia_process *process, uint64_t address, uint64_t *offset)
{
    struct jit *jit = process->jit;

    fetch_section(process, address);

    const struct piece *section = piece_at(jit->sections, address);

    if (!section)
        return NULL;
    if (section != jit->open_section) {
        binary_free(jit->binary);
        jit->binary = open_section(section);
        jit->open_section = section;
    }
    *offset = address - section->range.start;
    return jit->binary;
}
