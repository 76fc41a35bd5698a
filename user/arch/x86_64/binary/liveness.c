#include "arch/x86_64/binary/liveness.h"

#define ALL_REGISTERS (LIVE_FLAGS - 1)
#define MAX_LINE 48
#define MAX_BRANCHES 4

static unsigned bit_of(ZydisRegister reg)
{
    return register_of(reg) == REG_NONE ? 0 : 1U << register_of(reg);
}

static bool only_zeroes(const struct instruction *at)
{
    const ZydisDecodedOperand *to = &at->operands[0], *from = &at->operands[1];

    return at->info.mnemonic == ZYDIS_MNEMONIC_XOR && to->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           from->type == to->type && from->reg.value == to->reg.value && to->size >= 32;
}

unsigned read_registers(const struct instruction *instruction)
{
    unsigned read = 0;

    if (only_zeroes(instruction) || instruction->info.mnemonic == ZYDIS_MNEMONIC_NOP)
        return 0;
    for (int i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            read |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            read |= bit_of(operand->reg.value);
    }
    return read;
}

unsigned replaced_registers(const struct instruction *instruction)
{
    ZydisMnemonic mnemonic = instruction->info.mnemonic;
    unsigned replaced = 0;

    /* These leave the register as it was if they find no bit. */
    if (mnemonic == ZYDIS_MNEMONIC_BSF || mnemonic == ZYDIS_MNEMONIC_BSR)
        return 0;
    for (int i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32 &&
            operand->actions & ZYDIS_OPERAND_ACTION_WRITE)
            replaced |= bit_of(operand->reg.value);
    }
    return replaced;
}

static bool replaces_flags(const struct instruction *at)
{
    switch (at->info.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
        return true;
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
        return at->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               at->operands[1].imm.value.u % 32;
    default:
        return false;
    }
}

/* Of the `open` ones. A caller or callee may use any register, but never the flags. */
static unsigned live_from(struct binary *binary, uint64_t address, unsigned open, int branches)
{
    struct instruction at;
    unsigned live = 0;

    for (int i = 0; i < MAX_LINE && open && decode(binary, address, &at); i++) {
        bool tests_flags = at.info.cpu_flags && at.info.cpu_flags->tested;

        live |= open & (read_registers(&at) | (tests_flags ? LIVE_FLAGS : 0));
        open &= ~(live | replaced_registers(&at) | (replaces_flags(&at) ? LIVE_FLAGS : 0));
        if (at.flow == FLOW_BRANCH && branches-- == 0)
            break;
        if (at.flow == FLOW_BRANCH)
            live |= live_from(binary, at.target, open, branches);
        else if (at.flow != FLOW_ON && (at.flow != FLOW_JUMP || !at.target))
            return live | (open & ALL_REGISTERS);
        address = at.flow == FLOW_JUMP ? at.target : at.next;
    }
    return live | open;
}

unsigned live_registers(struct binary *binary, uint64_t address)
{
    return live_from(binary, address, ALL_REGISTERS | LIVE_FLAGS, MAX_BRANCHES);
}
