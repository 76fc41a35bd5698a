#include "arch/x86_64/binary/decode.h"
#include "binary/code/hook_sites.h"
#include "binary/elf/symbols.h"

static bool writes_memory(const struct instruction *at)
{
    for (int i = 0; i < at->info.operand_count; i++)
        if (at->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            at->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            return true;
    return false;
}

/* Whether running it a second time changes nothing. */
static bool can_repeat(const struct instruction *at)
{
    const ZydisDecodedOperand *source = &at->operands[1];

    if (at->info.mnemonic == ZYDIS_MNEMONIC_CMP || at->info.mnemonic == ZYDIS_MNEMONIC_TEST)
        return true;
    return (at->info.mnemonic == ZYDIS_MNEMONIC_MOV || at->info.mnemonic == ZYDIS_MNEMONIC_LEA) &&
           !writes_memory(at) &&
           (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ||
            (source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
             source->mem.index == ZYDIS_REGISTER_NONE &&
             register_of(source->mem.base) != register_of(at->operands[0].reg.value)));
}

uint64_t waiting_site(struct binary *binary, uint64_t site)
{
    const struct symbol *function = binary_symbol_at(binary, site);
    struct instruction first, second;

    if (!function || function->address != site || !decode(binary, site, &first) ||
        !can_repeat(&first) || !decode(binary, first.next, &second) || !can_probe(&second) ||
        (!is_emulated(&second) && (second.flow != FLOW_ON || writes_memory(&second))))
        return site;
    g_autoptr(Body) body = body_explore(binary, site, NULL);

    return body_jumps_to(body, second.address) ? site : second.address;
}
