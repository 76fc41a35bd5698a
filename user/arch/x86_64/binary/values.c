/* Follows a function's arguments forwards through its graph, and its result backwards. */
#include "arch/x86_64/binary/graph.h"

#define WORD 8
#define CONDITION_EQUAL 4
#define CONDITION_NOT_EQUAL 5
#define MAX_DEPTH (1 << 20)

/* ---- One instruction ---- */

static struct operand operand_of(const ZydisDecodedOperand *operand)
{
    struct operand known = {AT_UNKNOWN, .bytes = operand->size / 8};

    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && register_of(operand->reg.value) != REG_NONE)
        known.at = register_of(operand->reg.value);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        known.at = operand->imm.value.u ? AT_NONZERO : AT_ZERO;
    known.is_memory = operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
    if (known.is_memory && operand->mem.index == ZYDIS_REGISTER_NONE &&
        operand->mem.segment != ZYDIS_REGISTER_FS && register_of(operand->mem.base) != REG_NONE &&
        ABS(operand->mem.disp.value) < MAX_DEPTH) {
        known.at = register_of(operand->mem.base);
        known.offset = (int)operand->mem.disp.value;
    }
    return known;
}

static void describe_copy(struct effect *effect, const struct instruction *at)
{
    struct operand to = operand_of(&at->operands[0]), from = operand_of(&at->operands[1]);
    ZydisMnemonic mnemonic = at->info.mnemonic;

    if (mnemonic == ZYDIS_MNEMONIC_XOR && !to.is_memory && !from.is_memory && to.at == from.at)
        from.at = AT_ZERO;
    else if (mnemonic == ZYDIS_MNEMONIC_PUSH)
        from = to, to = (struct operand){RSP, true, -WORD, WORD};
    else if (mnemonic == ZYDIS_MNEMONIC_POP)
        from = (struct operand){RSP, true, 0, WORD};
    else if (mnemonic == ZYDIS_MNEMONIC_LEAVE)
        to = (struct operand){RBP, .bytes = WORD}, from = (struct operand){RBP, true, 0, WORD};
    else if (mnemonic != ZYDIS_MNEMONIC_MOV)
        return;
    bool is_constant = !from.is_memory && (from.at == AT_ZERO || from.at == AT_NONZERO);

    effect->to = to;
    effect->from = from;
    effect->copies = to.bytes == WORD || (to.bytes == WORD / 2 && !to.is_memory && is_constant);
    effect->copies_low_half = to.bytes >= WORD / 2;
}

static void describe_arithmetic(struct effect *effect, const struct instruction *at)
{
    const ZydisDecodedOperand *first = &at->operands[0], *second = &at->operands[1];
    ZydisMnemonic mnemonic = at->info.mnemonic;

    if (at->info.operand_width != WORD * CHAR_BIT)
        return;
    if (mnemonic == ZYDIS_MNEMONIC_MUL) {
        effect->to = (struct operand){RAX, .bytes = WORD};
        effect->from = operand_of(first);
        effect->multiplies = true;
    } else if (mnemonic == ZYDIS_MNEMONIC_IMUL && at->info.operand_count_visible == 2) {
        effect->to = operand_of(first);
        effect->from = operand_of(second);
        effect->multiplies = true;
    } else if (mnemonic == ZYDIS_MNEMONIC_CMP && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        effect->from = operand_of(first);
        effect->compares_with_one = second->imm.value.u == 1;
    }
}

static void describe_stack(struct effect *effect, const struct instruction *at)
{
    struct operand source = operand_of(&at->operands[1]);
    bool is_lea = at->info.mnemonic == ZYDIS_MNEMONIC_LEA;
    bool moves = is_lea || (at->info.mnemonic == ZYDIS_MNEMONIC_MOV && !source.is_memory);
    enum reg base = is_lea ? register_of(at->operands[1].mem.base) : (enum reg)source.at;
    enum reg to = whole_register(&at->operands[0]);
    int64_t change;

    if (at->info.mnemonic == ZYDIS_MNEMONIC_LEAVE) {
        effect->sp = SP_FROM_FP;
        effect->sp_change = WORD;
    } else if (moves && to == RSP && source.at == RBP) {
        effect->sp = SP_FROM_FP;
        effect->sp_change = source.offset;
    } else if (stack_change(at, &change) && ABS(change) < MAX_DEPTH) {
        effect->sp_change = (int)change;
    } else {
        effect->sp = SP_LOST;
    }
    effect->sets_fp = moves && !is_lea && to == RBP && base == RSP;
    effect->takes_address_of[0] = moves && base == RSP && !effect->sets_fp;
    effect->takes_address_of[1] = moves && base == RBP && to != RSP;
}

struct effect effect_of_instruction(const struct instruction *at)
{
    struct effect effect = {.written = written_registers(at), .to.at = AT_UNKNOWN};

    if (at->flow != FLOW_ON)
        return effect;
    for (int i = 0; i < at->info.operand_count; i++) {
        if (at->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            at->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
            effect.stores = true;
            effect.to = operand_of(&at->operands[i]);
        }
    }
    describe_copy(&effect, at);
    describe_arithmetic(&effect, at);
    describe_stack(&effect, at);
    return effect;
}

/* ---- Locations ---- */

int location_of(const struct facts *facts, struct operand operand)
{
    if (!operand.is_memory)
        return operand.at;
    int depth = operand.at == RSP   ? facts->depth
                : operand.at == RBP ? facts->fp_depth
                                    : DEPTH_UNKNOWN;

    return depth != DEPTH_UNKNOWN && operand.offset < depth ? operand.offset - depth : AT_UNKNOWN;
}

static bool holds(struct copies copies, int at)
{
    return at < 0 ? copies.slot == at : at < REG_COUNT && copies.registers >> at & 1;
}

/* With `is_exposed`, the address of some stack word is known to callees and pointers. */
static bool overwrites(const struct node *node, int at, bool is_exposed)
{
    const struct effect *effect = &node->effect;
    int to = location_of(&node->facts, effect->to);

    if (at >= 0)
        return at < REG_COUNT && effect->written >> at & 1;
    if (node->edge.flow == FLOW_CALL)
        return is_exposed || (node->facts.depth != DEPTH_UNKNOWN && at < -node->facts.depth);
    if (!effect->stores)
        return false;
    return to < 0 ? to < at + WORD && at < to + effect->to.bytes
                  : is_exposed || effect->to.at == RSP;
}

/* ---- Forwards ---- */

static struct facts facts_after(const struct node *node, bool is_exposed)
{
    const struct effect *effect = &node->effect;
    struct facts facts = node->facts;
    int to = location_of(&facts, effect->to), from = location_of(&facts, effect->from);
    int base = effect->sp == SP_MOVES     ? facts.depth
               : effect->sp == SP_FROM_FP ? facts.fp_depth
                                          : DEPTH_UNKNOWN;

    for (int value = 0; value < FOLLOWED_VALUES; value++) {
        struct copies *copies = &facts.of[value];
        bool is_copied =
            effect->copies && (holds(*copies, from) || (value == ZERO && from == AT_ZERO));

        copies->registers &= ~effect->written;
        /* No pointer leads to a saved register. */
        if (copies->slot && overwrites(node, copies->slot, is_exposed && value < CALLER_FP))
            copies->slot = 0;
        if (is_copied && to < 0 && !copies->slot)
            copies->slot = to;
        else if (is_copied && to >= 0 && to < REG_COUNT)
            copies->registers |= 1U << to;
    }
    if (effect->written & 1U << RBP)
        facts.fp_depth = effect->sets_fp ? facts.depth : DEPTH_UNKNOWN;
    facts.depth = base - effect->sp_change;
    if (base == DEPTH_UNKNOWN || facts.depth < 0 || facts.depth > MAX_DEPTH)
        facts.depth = DEPTH_UNKNOWN;
    return facts;
}

/* Allocators skip the multiplication where the count is 1. */
static struct facts facts_on_side(const struct node *node, struct facts facts, int count, int side)
{
    const struct effect *effect = &node->effect;
    struct copies sizes = node->facts.of[FIRST_ARGUMENT], counts = node->facts.of[count];
    int to = location_of(&node->facts, effect->to), from = location_of(&node->facts, effect->from);

    if (effect->multiplies && to >= 0 && to < REG_COUNT &&
        ((holds(sizes, to) && holds(counts, from)) || (holds(counts, to) && holds(sizes, from))))
        facts.of[PRODUCT].registers |= 1U << to;
    if (node->facts.is_count_tested && node->edge.flow == FLOW_BRANCH && node->is_emulated &&
        node->condition == (side == JUMPS ? CONDITION_EQUAL : CONDITION_NOT_EQUAL))
        facts.of[PRODUCT].registers |= sizes.registers;
    facts.is_count_tested = effect->compares_with_one && holds(counts, from);
    return facts;
}

/* Keeps what is true of both. Returns whether that changed `facts`. */
static bool meet_facts(struct facts *facts, const struct facts *other)
{
    struct facts before = *facts;

    facts->depth = facts->depth == other->depth ? facts->depth : DEPTH_UNKNOWN;
    facts->fp_depth = facts->fp_depth == other->fp_depth ? facts->fp_depth : DEPTH_UNKNOWN;
    facts->is_count_tested &= other->is_count_tested;
    for (int value = 0; value < FOLLOWED_VALUES; value++) {
        facts->of[value].registers &= other->of[value].registers;
        facts->of[value].slot *= facts->of[value].slot == other->of[value].slot;
    }
    return memcmp(&before, facts, sizeof(before)) != 0;
}

static void follow_arguments(GPtrArray *nodes, const struct callee *callee, bool is_exposed)
{
    g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    struct node *entry = nodes->pdata[0];

    entry->facts = (struct facts){.fp_depth = DEPTH_UNKNOWN};
    for (int i = 0; i < PRESERVED_REGISTER_COUNT; i++)
        entry->facts.of[CALLER_FP + i].registers = 1U << preserved_registers[i];
    for (int i = FIRST_ARGUMENT; i <= THIRD_ARGUMENT && callee->arguments.position[i]; i++)
        entry->facts.of[i].registers = 1U << argument_place(callee->arguments.position[i]);
    g_hash_table_add(reached, entry);
    for (g_ptr_array_add(pending, entry); pending->len;) {
        const struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);
        struct facts common = facts_after(node, is_exposed);

        for (int side = 0; side < SIDES; side++) {
            struct node *next = node->next[side];
            struct facts after =
                callee->count ? facts_on_side(node, common, callee->count, side) : common;

            if (next && g_hash_table_add(reached, next))
                next->facts = after;
            else if (!next || !meet_facts(&next->facts, &after))
                continue;
            g_ptr_array_add(pending, next);
        }
    }
}

static bool exposes_stack(const GPtrArray *nodes)
{
    bool has_frame_pointer = false, takes[2] = {false, false};

    FOR_EACH_POINTER (const struct node, node, nodes) {
        has_frame_pointer |= node->effect.sets_fp;
        takes[0] |= node->effect.takes_address_of[0];
        takes[1] |= node->effect.takes_address_of[1];
    }
    return takes[0] || (has_frame_pointer && takes[1]);
}

/* ---- Backwards ---- */

static const struct result unknown = {AT_UNKNOWN, false};

static bool are_equal(struct result a, struct result b)
{
    return a.at == b.at && a.is_status == b.is_status;
}

static struct result result_after(const struct node *node, const struct callee *callee)
{
    struct result result = {AT_ANY, false};

    if (node->end == END_RETURNS)
        return (struct result){RAX, callee->stores_result};
    if (node->end)
        return node->end == END_RETURNS_ARGUMENT ? (struct result){RDI, false} : unknown;
    for (int side = 0; side < SIDES; side++) {
        const struct node *next = node->next[side];

        if (next && next->result.at != AT_ANY)
            result =
                result.at == AT_ANY || are_equal(result, next->result) ? next->result : unknown;
    }
    return result;
}

/* Before the store that delivers a result, a status says nothing; the stored value does. */
static struct result before_store(const struct node *node, struct result status)
{
    const struct effect *effect = &node->effect;
    bool succeeds = status.at == AT_ZERO || holds(node->facts.of[ZERO], status.at);
    int from = location_of(&node->facts, effect->from);

    return succeeds && effect->copies && !effect->to.offset && from != AT_NONZERO &&
                   holds(node->facts.of[SECOND_ARGUMENT], effect->to.at)
               ? (struct result){from, false}
               : unknown;
}

static struct result result_before(const struct node *node, struct result result, bool is_exposed)
{
    const struct effect *effect = &node->effect;
    int to = location_of(&node->facts, effect->to);

    if (result.is_status && (node->edge.flow == FLOW_CALL || (effect->stores && to >= 0)))
        return before_store(node, result);
    if (node->calls_memset && result.at == RAX)
        return (struct result){RDI, false};
    if (!overwrites(node, result.at, is_exposed))
        return result;
    if (to != result.at || !(result.is_status ? effect->copies_low_half : effect->copies))
        return unknown;
    result.at = location_of(&node->facts, effect->from);
    if (result.at == AT_NONZERO)
        return result.is_status ? (struct result){AT_ZERO, false} : unknown;
    return result.at == AT_UNKNOWN ? unknown : result;
}

static void follow_result(GPtrArray *nodes, const struct callee *callee, bool is_exposed)
{
    FOR_EACH_POINTER (struct node, node, nodes)
        node->result = (struct result){AT_ANY, false};
    for (bool changed = true; changed;) {
        changed = false;
        for (guint i = nodes->len; i-- > 0;) {
            struct node *node = nodes->pdata[i];
            struct result result = result_before(node, result_after(node, callee), is_exposed);

            changed |= !are_equal(result, node->result);
            node->result = result;
        }
    }
}

void graph_follow_values(GPtrArray *nodes, const struct callee *callee)
{
    bool is_exposed = exposes_stack(nodes);

    follow_arguments(nodes, callee, is_exposed);
    /* The calling convention settles these, whatever came before. */
    FOR_EACH_POINTER (struct node, node, nodes) {
        if (node->end) {
            node->facts.depth = 0;
            node->facts.of[CALLER_FP].registers = 1U << RBP;
        }
    }
    follow_result(nodes, callee, is_exposed);
}
