#include "binary/unwind/frame_size.h"

#include "arch/x86_64/binary/decode.h"
#include "binary/unwind/cfi.h"

#define MAX_STEPS 400
#define MAX_CHOICES 64

struct path {
    uint64_t address;
    int64_t popped;
    int64_t bp_at; /* where the caller's bp was taken from, or -1 */
};

/* Every call is made with the stack aligned, which tells most wrong answers from right ones. */
static uint32_t rule_at_return(const struct path *path, int alignment)
{
    int64_t cfa = path->popped + 8, bp_slot = path->bp_at < 0 ? 0 : (cfa - path->bp_at) / 8;

    if (cfa <= 0 || cfa % alignment || cfa / 8 > RULE_MAX_OFFSET || bp_slot < 0 || bp_slot > 255)
        return RULE_NONE;
    return RULE(RULE_SP, bp_slot, cfa / 8);
}

/* Padding after a call means that it does not return, and that another function follows. */
static bool ends_function(struct binary *binary, const struct instruction *call)
{
    struct instruction next;

    return !decode(binary, call->next, &next) || next.info.mnemonic == ZYDIS_MNEMONIC_NOP;
}

static uint32_t rule_after(struct binary *binary, uint64_t address, bool is_after_call)
{
    int alignment = is_after_call ? 16 : 8;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct path choices[MAX_CHOICES], path = {address, 0, -1};
    struct instruction at;
    int64_t change;
    int open = 0;

    for (int step = 0; step < MAX_STEPS; step++) {
        bool goes_on = g_hash_table_add(seen, GSIZE_TO_POINTER(path.address)) &&
                       decode(binary, path.address, &at);

        /* A jump through a pointer leaves the function if the frame is gone; if not, the stack
         * is still aligned, and there is no rule. */
        if (goes_on &&
            (at.flow == FLOW_RETURN || (is_after_call && at.flow == FLOW_JUMP && !at.target)) &&
            rule_at_return(&path, alignment) != RULE_NONE)
            return rule_at_return(&path, alignment);
        if (goes_on && at.flow == FLOW_JUMP && imported_target(binary, &at))
            return rule_at_return(&path, alignment);
        if (!goes_on || at.flow == FLOW_STOP || !stack_change(&at, &change) ||
            (at.flow == FLOW_JUMP && !at.target) ||
            (at.flow == FLOW_CALL && ends_function(binary, &at))) {
            if (open == 0)
                break;
            path = choices[--open];
            continue;
        }
        if (at.info.mnemonic == ZYDIS_MNEMONIC_POP && whole_register(&at.operands[0]) == RBP &&
            path.bp_at < 0)
            path.bp_at = path.popped;
        path.popped += change;
        if (at.flow == FLOW_BRANCH && open < MAX_CHOICES)
            choices[open++] = (struct path){at.target, path.popped, path.bp_at};
        path.address = at.flow == FLOW_JUMP ? at.target : at.next;
    }
    return RULE_NONE;
}

static bool may_touch_new_page(const struct instruction *at)
{
    for (int i = 0; i < at->info.operand_count; i++)
        if (at->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            at->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            at->operands[i].mem.base != ZYDIS_REGISTER_RSP &&
            at->operands[i].mem.base != ZYDIS_REGISTER_RIP)
            return true;
    return at->info.mnemonic == ZYDIS_MNEMONIC_SYSCALL;
}

void derive_rules(struct binary *binary, struct range code, GArray *rules)
{
    uint32_t rule = RULE_NONE;
    bool is_known = false; /* the rule of the last write holds still */
    struct instruction at;
    int64_t change;

    for (uint64_t address = code.start; address < code.end;) {
        if (!decode(binary, address, &at)) {
            address++;
            is_known = false;
            continue;
        }
        address = at.next;
        is_known &=
            (at.flow == FLOW_ON || at.flow == FLOW_BRANCH) && stack_change(&at, &change) && !change;
        if (at.flow != FLOW_CALL && !may_touch_new_page(&at))
            continue;
        if (!is_known)
            rule = at.flow == FLOW_CALL ? rule_after(binary, at.next, true)
                                        : rule_after(binary, at.address, false);
        is_known = at.flow != FLOW_CALL;

        /* During a system call the thread is at the next instruction. */
        struct cfi_rule pair[] = {
            {at.address, rule},
            {at.next + (at.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL), RULE_NONE}};

        g_array_append_vals(rules, pair, 2);
    }
}
