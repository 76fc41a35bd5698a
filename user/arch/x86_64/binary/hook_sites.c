/*
 * A patch never changes an instruction's first byte. So a site is a branch with a 32-bit
 * displacement, or has a prefix that means nothing before a jump. The sites are the cheapest cut
 * between the function's entry and the work that it does.
 */
#include "arch/x86_64/binary/liveness.h"
#include "arch/x86_64/binary/prefix.h"

#define MAX_DISTANCE 128 /* instructions from the entry */
#define MAX_TRIES 32
#define MAX_LINE 24
#define CONDITION_OVERFLOW 0
#define CONDITION_SIGN 8
#define PREFIX_FS 0x64
#define IS_REX(byte) (((byte)&0xf0) == 0x40)

enum {
    COST_SPILL = 10, /* for each register that a fast path must save */
    COST_BRANCH = 15,
    COST_CALL = 30, /* the stub upsets the prediction of returns */
    COST_LATE = 60, /* the function may hold a lock */
    COST_SITE = 100,
    COST_FIRST = 150,   /* debuggers and tracers break there */
    COST_AVOIDED = 400, /* a uprobe runs the file's instruction, and so bypasses the hook */
    COST_ROUGH = 2000,  /* no site: the call is counted, but perhaps not as exact mode would */
    COST_NEVER = 1 << 20,
};

struct choice {
    enum {
        OPEN,
        VISITING,
        KNOWN
    } state;
    int cost;
    enum {
        GO_ON,
        CUT,
        LEAVE
    } action;
    bool needs_cut[SIDES]; /* further on; else that side returns at once, or the site has it */
    bool is_after_test;    /* a jump at which the overflow flag is known to be clear */
    bool jumps_to_fail;    /* as the size is more than any block can have */
    bool is_banned;
};

struct search {
    struct binary *binary;
    const struct hooked_function *function;
    GPtrArray *nodes;
    struct prefix *prefixes;
    struct choice *choices;
    unsigned spare; /* registers that neither pass an argument nor are kept for the caller */
};

/* ---- One site ---- */

static bool is_in_file(const struct binary *binary, uint64_t address)
{
    FOR_EACH (const GElf_Phdr, segment, binary->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr <= segment->p_memsz)
            return true;
    return false;
}

/* The doorbell's thread runs the instruction twice, and the stub runs it from another address. */
static bool can_displace(const struct binary *binary, const struct instruction *at)
{
    for (int i = 0; i < at->info.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &at->operands[i];

        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ||
             operand->mem.base != ZYDIS_REGISTER_RSP))
            return false;
        if (operand->mem.base == ZYDIS_REGISTER_EIP ||
            (operand->mem.base == ZYDIS_REGISTER_RIP &&
             !is_in_file(binary, at->next + operand->mem.disp.value)))
            return false;
    }
    return !at->target || is_in_file(binary, at->target);
}

static bool can_patch(const struct instruction *at, uint8_t first_byte)
{
    const ZydisDecodedOperand *first = &at->operands[0];

    /* Pages are dropped one by one. */
    if (!can_probe(at) || at->address / PAGE_BYTES != (at->next - 1) / PAGE_BYTES)
        return false;
    if (at->flow == FLOW_ON)
        return at->info.length > JUMP_BYTES && (IS_REX(first_byte) || first_byte == PREFIX_FS);
    if (at->info.length > JUMP_BYTES + 1 || at->info.mnemonic == ZYDIS_MNEMONIC_XBEGIN ||
        at->info.meta.branch_type != ZYDIS_BRANCH_TYPE_NEAR)
        return false;
    return at->target
               ? at->info.raw.imm[0].size == 32
               : first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.base == ZYDIS_REGISTER_RIP;
}

/* Takes the register that it uses out of `unused`. */
static bool find_place(struct copies copies, int *place, unsigned *unused)
{
    *place = copies.registers ? g_bit_nth_lsf(copies.registers, -1) : copies.slot;
    if (copies.registers)
        *unused &= ~(1U << *place);
    return copies.registers || copies.slot;
}

static bool find_places(const struct hooked_function *function, const struct facts *facts,
                        struct hook_site *site)
{
    const struct callee *callee = &function->callee;

    site->has_product =
        (facts->of[PRODUCT].registers || facts->of[PRODUCT].slot) && !function->is_left;
    for (int i = FIRST_ARGUMENT; i <= THIRD_ARGUMENT && callee->arguments.position[i]; i++) {
        int value = site->has_product && i == FIRST_ARGUMENT ? PRODUCT : i;

        if (!(site->has_product && i == callee->count) &&
            !find_place(facts->of[value], &site->arguments[i], &site->free_registers))
            return false;
    }
    for (int i = 0; function->is_left && i < PRESERVED_REGISTER_COUNT; i++) {
        struct copies copies = facts->of[CALLER_FP + i];

        copies.registers &= 1U << preserved_registers[i];
        if (!find_place(copies, &site->preserved[i], &site->free_registers))
            return false;
    }
    return true;
}

static bool describe_frame(const struct node *node, const struct prefix *prefix,
                           struct hook_site *site)
{
    site->depth = node->facts.depth;
    site->written = prefix->written;
    site->has_frame_pointer = prefix->past & HAS_SET_FP;
    if (site->depth == DEPTH_UNKNOWN || site->depth % WORD ||
        (site->has_frame_pointer && node->facts.fp_depth == DEPTH_UNKNOWN))
        return false;
    if (node->edge.flow != FLOW_CALL)
        return true;
    site->depth += WORD;
    if (site->depth > MAX_WRITTEN_DEPTH)
        return false;
    site->written |= 1ULL << (site->depth / WORD - 1);
    return true;
}

static bool describe_site(const struct search *s, const struct node *node, struct hook_site *site)
{
    const struct prefix *prefix = &s->prefixes[node->marks];
    unsigned barring =
        IS_BARRED | HAS_RELEASED | (s->function->is_left ? HAS_ACTED | HAS_LOADED : 0);
    struct instruction at;

    *site = (struct hook_site){.address = node->edge.address};
    if (!node->is_own || prefix->past & barring || !decode(s->binary, site->address, &at) ||
        !binary_read(s->binary, site->address, site->code, at.info.length) ||
        !can_patch(&at, site->code[0]) || !can_displace(s->binary, &at) ||
        (s->function->is_left && at.flow == FLOW_CALL))
        return false;
    unsigned live = live_registers(s->binary, at.target ? at.target : at.address);

    site->length = at.info.length;
    site->takes_both_sides = s->choices[node->marks].is_after_test;
    live |= site->takes_both_sides ? live_registers(s->binary, at.next) : 0;
    live &= ~(s->spare & ~prefix->changed);
    site->free_registers = ~live & (LIVE_FLAGS - 1) & ~(1U << RSP | 1U << RBP);
    return !(live & LIVE_FLAGS) && describe_frame(node, prefix, site) &&
           find_places(s->function, &node->facts, site);
}

static int cost_of_site(const struct search *s, const struct node *node)
{
    const struct hooked_function *function = s->function;
    struct hook_site site;

    if (function->has_no_sites || s->choices[node->marks].is_banned ||
        !describe_site(s, node, &site))
        return COST_NEVER;
    int spills = MAX(1 + function->allocates - __builtin_popcount(site.free_registers), 0);

    return COST_SITE + spills * COST_SPILL + (node->edge.flow == FLOW_CALL) * COST_CALL +
           site.takes_both_sides * COST_BRANCH +
           (s->prefixes[node->marks].past & HAS_ACTED ? COST_LATE : 0) +
           (node->marks == 0) * COST_FIRST +
           g_hash_table_contains(function->avoided, GSIZE_TO_POINTER(site.address)) * COST_AVOIDED;
}

static bool clears_overflow(const struct instruction *at)
{
    ZydisMnemonic mnemonic = at->info.mnemonic;

    return mnemonic == ZYDIS_MNEMONIC_TEST || mnemonic == ZYDIS_MNEMONIC_AND ||
           (mnemonic == ZYDIS_MNEMONIC_CMP &&
            at->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !at->operands[1].imm.value.u);
}

static bool finds_impossible_size(const struct node *node, const struct instruction *at,
                                  const struct node *jump)
{
    unsigned sizes = node->facts.of[FIRST_ARGUMENT].registers | node->facts.of[PRODUCT].registers;
    enum reg tested = whole_register(&at->operands[0]);

    if (jump->condition == CONDITION_OVERFLOW)
        return node->effect.multiplies && jump->facts.of[PRODUCT].registers;
    return jump->condition == CONDITION_SIGN && at->info.mnemonic == ZYDIS_MNEMONIC_TEST &&
           tested != REG_NONE && tested == whole_register(&at->operands[1]) && sizes >> tested & 1;
}

/* Where the overflow flag is clear, a patch can give a jump a condition that always holds. */
static void study_conditions(struct search *s)
{
    struct instruction at;

    FOR_EACH_POINTER (const struct node, node, s->nodes) {
        const struct node *jump = node->next[FALLS];

        while (jump && jump->effect.copies && jump->predecessors == 1 &&
               jump->effect.from.at != AT_ZERO)
            jump = jump->next[FALLS];
        if (!jump || jump->edge.flow != FLOW_BRANCH || !jump->is_emulated ||
            jump->predecessors > 1 || !decode(s->binary, node->edge.address, &at))
            continue;
        s->choices[jump->marks].is_after_test |= clears_overflow(&at);
        s->choices[jump->marks].jumps_to_fail |=
            s->function->allocates && finds_impossible_size(node, &at, jump);
    }
}

/* ---- Paths that need no site ---- */

/* `result` is AT_ZERO, AT_NONZERO or AT_UNKNOWN. */
static int cost_of_return(const struct hooked_function *function, unsigned past, int result)
{
    if (past & HAS_RELEASED)
        return COST_NEVER;
    if (!function->allocates)
        return past & HAS_ACTED ? COST_ROUGH : 0;
    if (result == (function->callee.stores_result ? AT_NONZERO : AT_ZERO))
        return 0;
    /* A realloc may find that the block is large enough already. */
    return past & HAS_ACTED ? COST_NEVER : function->released >= 0 ? COST_ROUGH : 0;
}

/* Returns are shared, so only the one path from `node` shows that a call has done nothing. */
static int cost_of_straight_return(const struct search *s, const struct node *node, enum side side)
{
    struct prefix prefix = s->prefixes[node->marks];
    int result = node->facts.of[ZERO].registers & 1U << RAX ? AT_ZERO : AT_UNKNOWN;

    for (int i = 0; node && i < MAX_LINE && (i == 0 || node->edge.flow != FLOW_BRANCH); i++) {
        const struct effect *effect = &node->effect;

        if (node->end == END_RETURNS)
            return cost_of_return(s->function, prefix.past, result);
        if (effect->written & 1U << RAX)
            result = effect->copies && !effect->from.is_memory ? effect->from.at : AT_UNKNOWN;
        prefix = prefix_after(s->binary, s->function, node, prefix);
        node = node->next[i == 0 ? side : node->edge.flow == FLOW_JUMP ? JUMPS : FALLS];
    }
    return COST_NEVER;
}

static bool passes_argument(const struct node *node, int index)
{
    return node->facts.of[index].registers & (1U << RDI | 1U << RSI | 1U << RDX | 1U << RCX);
}

/* Of leaving the call to the hooked function that `node` calls or jumps to. */
static int cost_of_passing_on(const struct search *s, const struct node *node, unsigned past)
{
    const struct hooked_function *function = s->function;
    bool is_same = passes_argument(node, FIRST_ARGUMENT);

    if (!function->allocates && !is_same)
        return COST_NEVER;
    if (past & HAS_RELEASED)
        return COST_ROUGH;
    /* A hook that cannot wait for the result would count the call a second time. */
    if (function->is_left)
        return 0;
    return is_same && (node->end || !function->allocates) ? 0 : COST_ROUGH;
}

static int cost_of_leaving(const struct search *s, const struct node *node)
{
    unsigned past = s->prefixes[node->marks].past;
    const char *import =
        node->edge.flow == FLOW_CALL ? imported_name(s->binary, node->edge.address) : NULL;

    if (node->end == END_RETURNS)
        return cost_of_straight_return(s, node, FALLS);
    if (node->end == END_PASSES_ON || calls_hooked(s->function, node))
        return cost_of_passing_on(s, node, past);
    if (import && s->function->callee.is_other(import))
        return MAX(cost_of_passing_on(s, node, past), COST_ROUGH);
    /* A trap, or a call that is the function's last instruction, as it never returns. */
    return node->end || node->next[FALLS] || node->next[JUMPS] ? COST_NEVER : 0;
}

/* ---- The cut ---- */

static void consider(struct choice *choice, int action, int cost)
{
    if (cost < choice->cost) {
        choice->cost = cost;
        choice->action = action;
    }
}

static bool cuts_side(const struct search *s, const struct node *site, enum side side)
{
    return site->edge.flow != FLOW_BRANCH || side == JUMPS || s->choices[site->marks].is_after_test;
}

static int cost_from(struct search *s, const struct node *node, int distance)
{
    struct choice *choice = &s->choices[node->marks];
    int beyond = 0, beside_site = 0;

    /* A loop adds nothing to what its ways out cost. */
    if (choice->state != OPEN)
        return choice->state == KNOWN ? choice->cost : 0;
    if (distance == MAX_DISTANCE)
        return COST_NEVER;
    choice->state = VISITING;
    choice->cost = COST_NEVER;
    for (int side = 0; side < SIDES; side++) {
        bool may_succeed = node->next[side] && !(side == JUMPS && choice->jumps_to_fail);
        int of_cut = may_succeed ? cost_from(s, node->next[side], distance + 1) : 0;
        int of_return = of_cut && node->edge.flow == FLOW_BRANCH
                            ? cost_of_straight_return(s, node, side)
                            : COST_NEVER;

        choice->needs_cut[side] = may_succeed && of_cut <= of_return;
        beyond += MIN(of_cut, of_return);
        beside_site += cuts_side(s, node, side) ? 0 : MIN(of_cut, of_return);
    }
    consider(choice, LEAVE, cost_of_leaving(s, node));
    consider(choice, CUT, cost_of_site(s, node) + distance / 4 + beside_site);
    if (node->next[FALLS] || node->next[JUMPS])
        consider(choice, GO_ON, beyond);
    choice->state = KNOWN;
    return choice->cost;
}

static void push_unseen(GPtrArray *pending, GHashTable *seen, struct node *node)
{
    if (node && g_hash_table_add(seen, node))
        g_ptr_array_add(pending, node);
}

/* Follows the choices from the entry. False if they leave a path open. */
static bool gather_cut(const struct search *s, GPtrArray *cut)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    push_unseen(pending, seen, s->nodes->pdata[0]);
    FOR_EACH_POINTER (struct node, node, pending) {
        const struct choice *choice = &s->choices[node->marks];

        if (choice->state != KNOWN || choice->cost == COST_NEVER)
            return false;
        if (choice->action == CUT)
            g_ptr_array_add(cut, node);
        for (int side = 0; side < SIDES && choice->action != LEAVE; side++)
            if (choice->needs_cut[side] && (choice->action == GO_ON || !cuts_side(s, node, side)))
                push_unseen(pending, seen, node->next[side]);
    }
    return true;
}

/* The graph ends at a jump back to the entry. A free may start over, as its hook keeps nothing. */
static struct node *successor(const struct search *s, const struct node *node, enum side side)
{
    bool starts_over = s->function->allocates && side == JUMPS && node->edge.flow != FLOW_CALL &&
                       node->edge.target == s->function->callee.entry;

    return starts_over ? s->nodes->pdata[0] : node->next[side];
}

static bool leads_to_cut(const struct search *s, const struct node *site, const GPtrArray *cut)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (int side = 0; side < SIDES; side++)
        if (cuts_side(s, site, side))
            push_unseen(pending, seen, successor(s, site, side));
    FOR_EACH_POINTER (const struct node, node, pending)
        for (int side = 0; side < SIDES; side++)
            push_unseen(pending, seen, successor(s, node, side));
    FOR_EACH_POINTER (const struct node, other, cut)
        if (g_hash_table_contains(seen, other) && (other == site || !s->function->may_repeat))
            return true;
    return false;
}

/* Returns whether it found a site after which a call may pass one that it must not. */
static bool ban_repeats(struct search *s, const GPtrArray *cut)
{
    bool has_found = false;

    FOR_EACH_POINTER (const struct node, node, cut)
        if (leads_to_cut(s, node, cut))
            has_found = s->choices[node->marks].is_banned = true;
    return has_found;
}

static bool find_cut(struct search *s, GPtrArray *cut)
{
    for (int try = 0; try < MAX_TRIES; try++) {
        for (guint i = 0; i < s->nodes->len; i++)
            s->choices[i].state = OPEN;
        g_ptr_array_set_size(cut, 0);
        cost_from(s, s->nodes->pdata[0], 0);
        if (!gather_cut(s, cut))
            return false;
        if (!ban_repeats(s, cut))
            return true;
    }
    return false;
}

/* Even where the file does not say how long the function is, it holds the line that it starts with.
 */
static void claim_first_line(struct node *node)
{
    for (int i = 0; node && i < MAX_DISTANCE; i++) {
        node->is_own = true;
        node = node->edge.flow == FLOW_CALL ? NULL : node->next[FALLS];
    }
}

/* A caller in the same file may keep a value in any register that the function leaves alone. */
static unsigned find_spare_registers(const GPtrArray *nodes)
{
    unsigned written = 0;

    FOR_EACH_POINTER (const struct node, node, nodes)
        if (node->edge.flow != FLOW_CALL || !node->edge.target)
            written |= node->effect.written;
    return written & (1U << RAX | 1U << R10 | 1U << R11);
}

bool find_hook_sites(struct binary *binary, const struct hooked_function *function, GArray *sites)
{
    g_autoptr(GPtrArray) nodes = graph_build(binary, &function->callee), cut = g_ptr_array_new();
    struct range extent = function_extent(binary, function->callee.entry);

    graph_follow_values(nodes, &function->callee);
    if (extent.start == extent.end)
        claim_first_line(nodes->pdata[0]);

    g_autoptr(GArray) prefixes = follow_prefixes(binary, function, nodes);
    g_autoptr(GArray) choices = ZEROS_OF(struct choice, nodes->len);
    struct search s = {binary,
                       function,
                       nodes,
                       (struct prefix *)prefixes->data,
                       (struct choice *)choices->data,
                       find_spare_registers(nodes)};
    struct hook_site site;

    study_conditions(&s);
    if (!find_cut(&s, cut))
        return false;
    FOR_EACH_POINTER (const struct node, node, cut)
        if (describe_site(&s, node, &site))
            g_array_append_val(sites, site);
    return true;
}
