#include "arch/x86_64/binary/graph.h"

#include "binary/elf/symbols.h"

#define MAX_NODES 16384
#define MAX_FATAL_CALLS 256 /* that are looked into */
#define MAX_PADDING 4       /* instructions */

static const char *const return_argument[] = {"memset", "memcpy", "memmove", NULL};

struct builder {
    struct binary *binary;
    const struct callee *callee;
    struct range own;
    GPtrArray *nodes;
    GHashTable *by_address;
    GHashTable *tables; /* function -> the node that leads to each of its instructions */
};

static struct node *node_at(struct builder *b, uint64_t address)
{
    struct node *node = address ? g_hash_table_lookup(b->by_address, GSIZE_TO_POINTER(address)) : 0;

    if (node)
        return node;
    node = NEW(struct node, .edge.address = address,
               .is_own = address >= b->own.start && address < b->own.end);
    g_hash_table_insert(b->by_address, GSIZE_TO_POINTER(address), node);
    g_ptr_array_add(b->nodes, node);
    return node;
}

struct range function_extent(struct binary *binary, uint64_t address)
{
    const struct range *function = binary_function_at(binary, address);
    const struct symbol *symbol = function ? NULL : binary_symbol_at(binary, address);

    if (symbol)
        return (struct range){symbol->address, symbol->address + symbol->size};
    return function ? *function : (struct range){address, address};
}

static const char *name_at(struct binary *binary, uint64_t address)
{
    const struct symbol *symbol = address ? binary_symbol_at(binary, address) : NULL;

    return symbol && symbol->address == address ? symbol->name : NULL;
}

static const char *target_name(struct binary *binary, const struct instruction *at)
{
    const char *name = imported_target(binary, at);

    name = name ? name : name_at(binary, at->target);
    return name ? name : "";
}

/* Compilers add an entry to the table's address, or index a table of addresses. */
static bool is_table_jump(struct binary *binary, const struct instruction *jump, struct range in)
{
    const ZydisDecodedOperand *to = &jump->operands[0];
    struct instruction at = {.next = in.start};
    bool is_sum = false;

    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return to->mem.base == ZYDIS_REGISTER_NONE && to->mem.scale == 8;
    while (whole_register(to) != REG_NONE && at.next < jump->address &&
           decode(binary, at.next, &at))
        if (written_registers(&at) & 1U << whole_register(to))
            is_sum = at.info.mnemonic == ZYDIS_MNEMONIC_ADD &&
                     whole_register(&at.operands[1]) != REG_NONE;
    return is_sum;
}

/* The cases are somewhere in the function, so it may go to any of its instructions. */
static struct node *table_of(struct builder *b, struct range function)
{
    struct node *table = g_hash_table_lookup(b->tables, GSIZE_TO_POINTER(function.start));
    struct instruction at = {.next = function.start};

    if (table)
        return table;
    while (at.next < function.end && b->nodes->len < MAX_NODES && decode(b->binary, at.next, &at)) {
        struct node *rest = table;

        table = node_at(b, 0);
        table->next[FALLS] = rest;
        table->next[JUMPS] = at.address == b->callee->entry ? NULL : node_at(b, at.address);
    }
    g_hash_table_insert(b->tables, GSIZE_TO_POINTER(function.start), table);
    return table;
}

static enum node_end end_of_jump(const struct builder *b, const struct instruction *at,
                                 uint64_t target)
{
    const struct callee *callee = b->callee;
    const char *name = target_name(b->binary, at);

    if (target == callee->entry ||
        (callee->others && g_hash_table_contains(callee->others, GSIZE_TO_POINTER(target))))
        return END_PASSES_ON;
    if (g_strv_contains(return_argument, name))
        return END_RETURNS_ARGUMENT;
    if (target)
        return END_NONE;
    return (*name ? callee->is_other && callee->is_other(name) : callee->is_interposer)
               ? END_PASSES_ON
               : END_ESCAPES;
}

static void link_jump(struct builder *b, struct node *node, const struct instruction *at)
{
    struct range function = node->edge.target ? b->own : function_extent(b->binary, at->address);
    enum node_end end = end_of_jump(b, at, node->edge.target);

    if (!at->target && !node->edge.target && is_table_jump(b->binary, at, function)) {
        node->next[JUMPS] = table_of(b, function);
    } else if (end == END_NONE) {
        node->next[JUMPS] = node_at(b, node->edge.target);
    } else if (at->flow == FLOW_JUMP) {
        node->end = end;
    } else {
        node->next[JUMPS] = node_at(b, 0);
        node->next[JUMPS]->end = end;
    }
}

static void link_node(struct builder *b, struct node *node)
{
    const struct range *function = binary_function_at(b->binary, node->edge.address);
    struct instruction at;

    if (b->nodes->len >= MAX_NODES || !decode(b->binary, node->edge.address, &at)) {
        node->end = END_ESCAPES;
        return;
    }
    bool transfers = at.flow == FLOW_BRANCH || at.flow == FLOW_JUMP || at.flow == FLOW_CALL;

    node->edge = (struct edge){at.address, at.next, transfers ? resolved_target(b->binary, &at) : 0,
                               at.flow};
    node->condition = at.info.opcode & 15;
    /* Some kernels forget the shadow stack when they emulate a call. */
    node->can_probe = can_probe(&at) && at.flow != FLOW_CALL;
    node->is_emulated = node->can_probe && is_emulated(&at);
    node->effect = effect_of_instruction(&at);
    node->calls_memset =
        at.flow == FLOW_CALL && g_strv_contains(return_argument, target_name(b->binary, &at));
    if (at.flow == FLOW_RETURN)
        node->end = END_RETURNS;
    if (at.flow == FLOW_BRANCH || at.flow == FLOW_JUMP)
        link_jump(b, node, &at);
    /* A call that never returns may be a function's last instruction. */
    if ((at.flow == FLOW_ON || at.flow == FLOW_BRANCH || at.flow == FLOW_CALL) &&
        (at.flow != FLOW_CALL || !function || at.next < function->end))
        node->next[FALLS] = node_at(b, at.next);
}

/* ---- Calls that do not return ---- */

static bool is_fatal(struct binary *binary, uint64_t call)
{
    static const char *const names[] = {"abort",
                                        "__stack_chk_fail",
                                        "__assert_fail",
                                        "__cxa_throw",
                                        "_exit",
                                        "_Unwind_Resume",
                                        "_ZSt17__throw_bad_allocv",
                                        NULL};
    struct instruction at;

    return decode(binary, call, &at) && g_strv_contains(names, target_name(binary, &at));
}

/* A function that may abort is taken to do so where the compiler left only padding after it. */
static bool never_returns(struct binary *binary, const struct edge *call, bool is_padded)
{
    if (is_fatal(binary, call->address))
        return true;
    if (!call->target)
        return false;
    g_autoptr(Body) body = body_explore(binary, call->target, NULL);
    bool may_return = body->has_unknown_jumps || body->jumps_to_others;

    FOR_EACH (const struct edge, edge, body->edges) {
        may_return |= edge->flow == FLOW_RETURN;
        if (is_padded && edge->flow == FLOW_CALL && is_fatal(binary, edge->address))
            return true;
    }
    return !may_return;
}

static bool is_padding(struct binary *binary, const struct node *node)
{
    struct instruction at;

    return decode(binary, node->edge.address, &at) && at.info.mnemonic == ZYDIS_MNEMONIC_NOP;
}

/* What follows such a call is unrelated code, which some jump leads to. */
static void cut_fatal_calls(struct binary *binary, const GPtrArray *nodes)
{
    int looked_into = 0;

    FOR_EACH_POINTER (struct node, node, nodes) {
        const struct node *after = node->edge.flow == FLOW_CALL ? node->next[FALLS] : NULL;

        for (int i = 0; i < MAX_PADDING && after && is_padding(binary, after); i++)
            after = after->next[FALLS];
        if (after && after->predecessors > 1 && looked_into++ < MAX_FATAL_CALLS &&
            never_returns(binary, &node->edge, after != node->next[FALLS]))
            node->next[FALLS] = NULL;
    }
}

/* Takes over `nodes`, and returns those that can be reached, with their predecessors counted. */
static GPtrArray *keep_reached(GPtrArray *nodes)
{
    GPtrArray *reached = g_ptr_array_new();

    FOR_EACH_POINTER (struct node, node, nodes)
        node->predecessors = node == nodes->pdata[0];
    g_ptr_array_add(reached, nodes->pdata[0]);
    for (guint i = 0; i < reached->len; i++) {
        for (int side = 0; side < SIDES; side++) {
            struct node *next = ((struct node *)reached->pdata[i])->next[side];

            if (next && next->predecessors++ == 0)
                g_ptr_array_add(reached, next);
        }
    }
    FOR_EACH_POINTER (struct node, node, nodes)
        if (!node->predecessors)
            g_free(node);
    g_ptr_array_unref(nodes);
    return reached;
}

GPtrArray *graph_build(struct binary *binary, const struct callee *callee)
{
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
    struct builder b = {
        binary,     callee, function_extent(binary, callee->entry), g_ptr_array_new(),
        by_address, tables};

    if (b.own.start != callee->entry || b.own.end == b.own.start)
        b.own = (struct range){callee->entry, callee->entry + 1};
    node_at(&b, callee->entry);
    for (guint i = 0; i < b.nodes->len; i++)
        if (((struct node *)b.nodes->pdata[i])->edge.address)
            link_node(&b, b.nodes->pdata[i]);
    b.nodes = keep_reached(b.nodes);
    cut_fatal_calls(binary, b.nodes);
    b.nodes = keep_reached(b.nodes);
    g_ptr_array_set_free_func(b.nodes, g_free);
    return b.nodes;
}
