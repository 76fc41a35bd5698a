#include "arch/x86_64/binary/decode.h"

#include "binary/elf/symbols.h"

static enum flow flow_of(const ZydisDecodedInstruction *info)
{
    switch (info->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return FLOW_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return FLOW_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    default:
        return info->mnemonic == ZYDIS_MNEMONIC_UD2 || info->mnemonic == ZYDIS_MNEMONIC_INT3 ||
                       info->mnemonic == ZYDIS_MNEMONIC_HLT
                   ? FLOW_STOP
                   : FLOW_ON;
    }
}

bool decode(struct binary *binary, uint64_t address, struct instruction *instruction)
{
    size_t length;
    const uint8_t *code = binary_code(binary, address, &length);

    return code && decode_bytes(code, length, address, instruction);
}

bool decode_bytes(const uint8_t *code, size_t length, uint64_t address,
                  struct instruction *instruction)
{
    ZydisDecoder decoder;
    const ZydisDecodedOperand *first = &instruction->operands[0];

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, length, &instruction->info,
                                           instruction->operands)))
        return false;
    instruction->address = address;
    instruction->next = address + instruction->info.length;
    instruction->flow = flow_of(&instruction->info);
    instruction->target = 0;
    if (instruction->info.operand_count && first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        first->imm.is_relative)
        instruction->target = instruction->next + first->imm.value.u;
    return true;
}

/* Some kernels mistake an AVX instruction for the plain one with its opcode, so those are out. */
bool can_probe(const struct instruction *instruction)
{
    static const uint8_t refused[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0}; /* es, cs, ss, ds and lock */
    const ZydisDecodedInstruction *info = &instruction->info;

    for (int i = 0; i < info->raw.prefix_count; i++)
        if (memchr(refused, info->raw.prefixes[i].value, sizeof(refused)))
            return false;
    /* The usual call of __tls_get_addr is padded with these. */
    if (instruction->flow != FLOW_ON && info->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE)
        return false;
    return info->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && instruction->flow != FLOW_STOP &&
           (info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ||
            info->opcode_map == ZYDIS_OPCODE_MAP_0F);
}

/* Newer kernels emulate nops too, but they may patch one into a call that writes the red zone. */
bool is_emulated(const struct instruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    bool one_byte_opcode = info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;

    if (!can_probe(instruction))
        return false;
    if (info->mnemonic == ZYDIS_MNEMONIC_PUSH)
        return one_byte_opcode && (info->opcode & 0xf8) == 0x50 &&
               (info->length == 1 || (info->length == 2 && info->raw.rex.B && !info->raw.rex.W));
    if (instruction->flow == FLOW_BRANCH)
        return (info->opcode & 0xf0) == (one_byte_opcode ? 0x70 : 0x80);
    if (info->mnemonic == ZYDIS_MNEMONIC_NOP)
        return info->length == 1;
    return instruction->target != 0;
}

enum reg register_of(ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? (enum reg)(whole - ZYDIS_REGISTER_RAX)
               : REG_NONE;
}

enum reg whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64
               ? register_of(operand->reg.value)
               : REG_NONE;
}

unsigned written_registers(const struct instruction *instruction)
{
    unsigned written = 0;

    if (instruction->flow == FLOW_CALL)
        return 1 << RAX | 1 << RCX | 1 << RDX | 1 << RSI | 1 << RDI | 0xf << R8;
    for (int i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        enum reg reg = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                           ? register_of(operand->reg.value)
                           : REG_NONE;

        if (reg != REG_NONE && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            written |= 1U << reg;
    }
    return written;
}

uint64_t fixed_address(const struct instruction *instruction, const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment == ZYDIS_REGISTER_FS)
        return 0;
    if (operand->mem.base == ZYDIS_REGISTER_RIP)
        return instruction->next + operand->mem.disp.value;
    return operand->mem.base == ZYDIS_REGISTER_NONE ? operand->mem.disp.value : 0;
}

bool stack_change(const struct instruction *instruction, int64_t *change)
{
    ZydisMnemonic mnemonic = instruction->info.mnemonic;
    const ZydisDecodedOperand *source = &instruction->operands[1];

    *change = 0;
    if (!(written_registers(instruction) & 1 << RSP))
        return true;
    if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP)
        *change = mnemonic == ZYDIS_MNEMONIC_PUSH ? -8 : 8;
    else if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
             source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        *change = mnemonic == ZYDIS_MNEMONIC_ADD ? source->imm.value.s : -source->imm.value.s;
    return *change != 0;
}

const char *imported_target(struct binary *binary, const struct instruction *instruction)
{
    struct instruction stub;

    if (instruction->target) {
        if (!decode(binary, instruction->target, &stub) ||
            (stub.info.mnemonic == ZYDIS_MNEMONIC_ENDBR64 && !decode(binary, stub.next, &stub)) ||
            stub.flow != FLOW_JUMP)
            return NULL;
        instruction = &stub;
    }
    uint64_t slot = fixed_address(instruction, &instruction->operands[0]);

    return slot ? binary_import_at(binary, slot) : NULL;
}

uint64_t resolved_target(struct binary *binary, const struct instruction *instruction)
{
    const char *name = imported_target(binary, instruction);

    return name ? binary_function(binary, name) : instruction->target;
}

struct values values_at_start(void)
{
    struct values values;

    for (int reg = 0; reg < REG_COUNT; reg++)
        values.in[reg] = reg;
    return values;
}

void values_step(struct values *values, const struct instruction *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0], *from = &instruction->operands[1];
    ZydisMnemonic mnemonic = instruction->info.mnemonic;
    unsigned written = written_registers(instruction);
    int value = VALUE_UNKNOWN;

    if (mnemonic == ZYDIS_MNEMONIC_MOV && whole_register(from) != REG_NONE)
        value = values->in[whole_register(from)];
    else if (mnemonic == ZYDIS_MNEMONIC_XOR && to->type == ZYDIS_OPERAND_TYPE_REGISTER &&
             from->type == to->type && from->reg.value == to->reg.value && to->size >= 32)
        value = VALUE_ZERO;
    for (int reg = 0; reg < REG_COUNT; reg++)
        if (written & 1U << reg)
            values->in[reg] = value;
}

enum reg values_find(const struct values *values, int value)
{
    for (int reg = 0; reg < REG_COUNT; reg++)
        if (values->in[reg] == value)
            return (enum reg)reg;
    return REG_NONE;
}
