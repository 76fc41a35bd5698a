#include "arch/x86_64/binary/prefix.h"

#include "arch/x86_64/binary/liveness.h"
#include "binary/elf/symbols.h"

#define ARGUMENT_REGISTERS (1U << RDI | 1U << RSI | 1U << RDX | 1U << RCX | 1U << R8 | 1U << R9)
#define MAX_SWEEP (1 << 16) /* bytes */

bool calls_hooked(const struct hooked_function *function, const struct node *node)
{
    return node->edge.flow == FLOW_CALL &&
           g_hash_table_contains(function->callee.others, GSIZE_TO_POINTER(node->edge.target));
}

/* The words that `bytes` at a stack location touch; 0 if not all are in reach. */
static uint64_t words_at(int location, int bytes)
{
    uint64_t words = 0;

    if (location < -MAX_WRITTEN_DEPTH || location >= 0 || location + bytes > 0)
        return 0;
    for (int byte = location; byte < location + bytes; byte++)
        words |= 1ULL << (-byte - 1) / WORD;
    return words;
}

/* Whether it does more with the frame's address than to reach a fixed word, or to move sp. */
static bool exposes_frame(const struct node *node, const struct instruction *at, unsigned pointers)
{
    bool is_lea = at->info.mnemonic == ZYDIS_MNEMONIC_LEA;

    if (node->effect.sets_fp || !(read_registers(at) & pointers) ||
        whole_register(&at->operands[0]) == RSP)
        return false;
    for (int i = 0; i < at->info.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &at->operands[i];
        bool is_memory = operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
        enum reg reg = is_memory ? register_of(operand->mem.base)
                       : operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                           ? register_of(operand->reg.value)
                           : REG_NONE;
        bool is_pointer = reg != REG_NONE && pointers >> reg & 1;

        if (is_memory ? operand->mem.index != ZYDIS_REGISTER_NONE || (is_lea && is_pointer)
                      : is_pointer && operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            return true;
    }
    return false;
}

/* To reach memory that is neither in the frame nor a variable of the file. */
static bool uses_pointer(const struct instruction *at, unsigned pointers)
{
    for (int i = 0; i < at->info.operand_count && at->info.mnemonic != ZYDIS_MNEMONIC_NOP; i++) {
        const ZydisDecodedOperand *operand = &at->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type == ZYDIS_MEMOP_TYPE_MEM && !fixed_address(at, operand) &&
            (register_of(operand->mem.base) == REG_NONE ||
             !(pointers >> register_of(operand->mem.base) & 1)))
            return true;
    }
    return false;
}

static bool is_tainted(const struct node *node, const struct instruction *at,
                       const struct prefix *prefix, unsigned pointers)
{
    unsigned read = read_registers(at);
    int from = location_of(&node->facts, node->effect.from);

    if (at->flow == FLOW_CALL)
        return prefix->tainted & (ARGUMENT_REGISTERS | read);
    if (read & prefix->tainted)
        return true;
    if (node->effect.copies_low_half)
        return words_at(from, node->effect.from.bytes) & prefix->tainted_words;
    return read & pointers && !(node->effect.written & 1U << RSP) && prefix->tainted_words;
}

struct prefix prefix_after(struct binary *binary, const struct hooked_function *function,
                           const struct node *node, struct prefix prefix)
{
    const struct effect *effect = &node->effect;
    unsigned pointers = 1U << RSP | (prefix.past & HAS_SET_FP ? 1U << RBP : 0);
    struct instruction at;

    if (!node->edge.address || !decode(binary, node->edge.address, &at))
        return prefix;
    bool taints = is_tainted(node, &at, &prefix, pointers);
    bool is_in_frame = effect->stores && effect->to.at < REG_COUNT && pointers >> effect->to.at & 1;
    uint64_t words =
        is_in_frame ? words_at(location_of(&node->facts, effect->to), effect->to.bytes) : 0;

    if ((is_in_frame && !words) || exposes_frame(node, &at, pointers) ||
        calls_hooked(function, node) || at.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        prefix.past |= IS_BARRED | HAS_ACTED;
    if ((effect->stores && !is_in_frame) || at.flow == FLOW_CALL)
        prefix.past |= HAS_ACTED | (taints ? HAS_RELEASED : 0);
    if (uses_pointer(&at, pointers))
        prefix.past |= effect->stores ? IS_BARRED : HAS_LOADED;
    if (replaced_registers(&at) & 1U << RBP)
        prefix.past = (prefix.past & ~HAS_SET_FP) | (effect->sets_fp ? HAS_SET_FP : 0);
    prefix.written |= words;
    prefix.changed |= effect->written;
    prefix.tainted_words |= taints ? words : 0;
    prefix.tainted &= ~replaced_registers(&at);
    prefix.tainted |= taints ? effect->written & ~(1U << RSP) : 0;
    return prefix;
}

/* Returns whether that changed `prefix`. */
static bool join(struct prefix *prefix, const struct prefix *other)
{
    bool adds = other->changed & ~prefix->changed || other->past & ~prefix->past ||
                other->written & ~prefix->written || other->tainted & ~prefix->tainted ||
                other->tainted_words & ~prefix->tainted_words;

    prefix->past |= other->past;
    prefix->written |= other->written;
    prefix->changed |= other->changed;
    prefix->tainted |= other->tainted;
    prefix->tainted_words |= other->tainted_words;
    return adds;
}

/* Where code that the entry does not lead to comes in: landing pads, and other entries. */
static GHashTable *find_side_doors(struct binary *binary, uint64_t entry, const GPtrArray *nodes)
{
    g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
    GHashTable *doors = g_hash_table_new(NULL, NULL);
    struct range extent = function_extent(binary, entry);
    struct instruction at = {.next = entry};

    FOR_EACH_POINTER (const struct node, node, nodes)
        g_hash_table_add(reached, GSIZE_TO_POINTER(node->edge.address));
    while (at.next < extent.end && at.next - entry < MAX_SWEEP && decode(binary, at.next, &at)) {
        const struct symbol *symbol = binary_symbol_at(binary, at.address);
        bool is_reached = g_hash_table_contains(reached, GSIZE_TO_POINTER(at.address));

        if (symbol && symbol->address == at.address)
            g_hash_table_add(doors, GSIZE_TO_POINTER(at.address));
        if (at.target && (!is_reached || at.flow == FLOW_CALL))
            g_hash_table_add(doors, GSIZE_TO_POINTER(at.target));
        if (!is_reached && (at.flow == FLOW_ON || at.flow == FLOW_BRANCH) &&
            at.info.mnemonic != ZYDIS_MNEMONIC_NOP)
            g_hash_table_add(doors, GSIZE_TO_POINTER(at.next));
    }
    g_hash_table_remove(doors, GSIZE_TO_POINTER(entry));
    return doors;
}

GArray *follow_prefixes(struct binary *binary, const struct hooked_function *function,
                        const GPtrArray *nodes)
{
    g_autoptr(GHashTable) doors = find_side_doors(binary, function->callee.entry, nodes);
    g_autoptr(GHashTable) is_pending = g_hash_table_new(NULL, NULL);
    GArray *all = ZEROS_OF(struct prefix, nodes->len);
    struct prefix *prefixes = (struct prefix *)all->data;
    GQueue pending = G_QUEUE_INIT;

    FOR_EACH_POINTER (struct node, node, nodes) {
        node->marks = INDEX_OF(node);
        if (g_hash_table_contains(doors, GSIZE_TO_POINTER(node->edge.address)))
            prefixes[node->marks].past = IS_BARRED;
        g_hash_table_add(is_pending, node);
        g_queue_push_tail(&pending, node);
    }
    if (function->released >= 0)
        prefixes->tainted =
            1U << argument_place(function->callee.arguments.position[function->released]);
    for (const struct node *node; (node = g_queue_pop_head(&pending));) {
        struct prefix after = prefix_after(binary, function, node, prefixes[node->marks]);

        g_hash_table_remove(is_pending, node);
        for (int side = 0; side < SIDES; side++) {
            struct node *next = node->next[side];

            if (next && join(&prefixes[next->marks], &after) && g_hash_table_add(is_pending, next))
                g_queue_push_tail(&pending, next);
        }
    }
    return all;
}
