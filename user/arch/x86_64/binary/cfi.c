#include "binary/unwind/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

enum {
    DWARF_BP = 6,
    DWARF_SP = 7,
    DWARF_RETURN = 16,
    MAX_REMEMBERED = 16,
};

/* Reads past the end give 0. */
struct cursor {
    const uint8_t *at;
    const uint8_t *end;
};

struct state {
    uint64_t cfa_register;
    int64_t cfa_offset;
    int64_t bp_offset; /* 0: unchanged */
    bool realigned;
    bool unsupported_cfa;
    bool unsupported_return;
    bool outermost;
};

struct common {
    Dwarf_CIE cie;
    uint8_t encoding;
    bool has_augmentation;
    bool is_signal;
    struct state initial;
};

struct machine {
    const struct common *common;
    struct state state;
    struct state remembered[MAX_REMEMBERED];
    int depth;
    uint64_t address;
    uint64_t end;
    GArray *rules; /* NULL while running a CIE */
};

static uint64_t take(struct cursor *in, size_t size)
{
    uint64_t value = 0;

    size = MIN(size, (size_t)(in->end - in->at));
    memcpy(&value, in->at, size);
    in->at += size;
    return value;
}

static uint64_t take_leb(struct cursor *in, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;

    do {
        byte = take(in, 1);
        value |= shift < 64 ? (byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | ~0ULL << shift : value;
}

static struct cursor take_block(struct cursor *in)
{
    uint64_t length = take_leb(in, false);
    struct cursor block = {in->at, in->at + MIN(length, (uint64_t)(in->end - in->at))};

    in->at = block.end;
    return block;
}

static uint64_t take_encoded(struct cursor *in, uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        return take_leb(in, encoding & DW_EH_PE_signed);
    case DW_EH_PE_udata2:
        return take(in, 2);
    case DW_EH_PE_sdata2:
        return (int16_t)take(in, 2);
    case DW_EH_PE_udata4:
        return take(in, 4);
    case DW_EH_PE_sdata4:
        return (int32_t)take(in, 4);
    default:
        return take(in, 8);
    }
}

static uint32_t rule_of(const struct machine *machine)
{
    const struct state *s = &machine->state;
    uint64_t offset = s->realigned ? -(uint64_t)s->cfa_offset : (uint64_t)s->cfa_offset;
    uint64_t bp_slot = -(uint64_t)s->bp_offset;

    if (machine->common->is_signal)
        return RULE_SIGNAL;
    if (s->outermost)
        return RULE_OUTERMOST;
    if (s->unsupported_cfa || s->unsupported_return || offset % 8 || offset / 8 > RULE_MAX_OFFSET ||
        bp_slot % 8 || bp_slot / 8 > 255)
        return RULE_NONE;
    if (s->realigned)
        return RULE(RULE_REALIGNED, 0, offset / 8);
    if (s->cfa_register != DWARF_SP && s->cfa_register != DWARF_BP)
        return RULE_NONE;
    return RULE(s->cfa_register == DWARF_SP ? RULE_SP : RULE_BP, bp_slot / 8, offset / 8);
}

/* Ends the current row, `distance` bytes long. */
static void advance(struct machine *machine, uint64_t distance)
{
    struct cfi_rule rule = {machine->address, rule_of(machine)};

    if (machine->rules && distance && machine->address < machine->end)
        g_array_append_val(machine->rules, rule);
    machine->address += distance;
}

static void set_saved(struct machine *machine, uint64_t number, uint64_t factored_offset)
{
    int64_t offset = (int64_t)(factored_offset * machine->common->cie.data_alignment_factor);

    if (number == DWARF_BP)
        machine->state.bp_offset = offset;
    if (number == DWARF_RETURN) {
        machine->state.unsupported_return = offset != -8;
        machine->state.outermost = false;
    }
}

static void restore(struct machine *machine, uint64_t number)
{
    const struct state *initial = &machine->common->initial;

    if (number == DWARF_BP)
        machine->state.bp_offset = initial->bp_offset;
    if (number == DWARF_RETURN) {
        machine->state.unsupported_return = initial->unsupported_return;
        machine->state.outermost = initial->outermost;
    }
}

/* The one expression that compilers write: gcc's, for a function that realigns its stack. */
static void set_cfa_expression(struct state *state, struct cursor expression)
{
    state->realigned = take(&expression, 1) == DW_OP_breg6;
    state->cfa_offset = (int64_t)take_leb(&expression, true);
    state->realigned &= take(&expression, 1) == DW_OP_deref && expression.at == expression.end;
    state->unsupported_cfa = !state->realigned;
}

static bool run_cfa_operation(struct machine *machine, uint8_t op, struct cursor *in)
{
    struct state *state = &machine->state;

    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
        state->cfa_register = take_leb(in, false);
        state->realigned = state->unsupported_cfa = false;
    }
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_offset)
        state->cfa_offset = (int64_t)take_leb(in, false);
    else if (op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_offset_sf)
        state->cfa_offset =
            (int64_t)(take_leb(in, true) * machine->common->cie.data_alignment_factor);
    else if (op == DW_CFA_def_cfa_expression)
        set_cfa_expression(state, take_block(in));
    else
        return op == DW_CFA_def_cfa_register;
    return true;
}

static bool run_register_operation(struct machine *machine, uint8_t op, struct cursor *in)
{
    uint64_t number = take_leb(in, false);

    switch (op) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_saved(machine, number, take_leb(in, op == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_restore_extended:
        restore(machine, number);
        return true;
    case DW_CFA_undefined:
        machine->state.outermost |= number == DWARF_RETURN;
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        take_block(in);
        break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        take_leb(in, false);
        break;
    case DW_CFA_same_value:
        break;
    default:
        return false;
    }
    set_saved(machine, number, 0);
    return true;
}

static bool run_operation(struct machine *machine, struct cursor *in)
{
    uint64_t scale = machine->common->cie.code_alignment_factor;
    uint8_t op = (uint8_t)take(in, 1), operand = op & 0x3f;

    switch (op & 0xc0 ? op & 0xc0 : op) {
    case DW_CFA_advance_loc:
        advance(machine, operand * scale);
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance(machine, take(in, 1U << (op - DW_CFA_advance_loc1)) * scale);
        return true;
    case DW_CFA_offset:
        set_saved(machine, operand, take_leb(in, false));
        return true;
    case DW_CFA_restore:
        restore(machine, operand);
        return true;
    case DW_CFA_remember_state:
        if (machine->depth == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = machine->state;
        return true;
    case DW_CFA_restore_state:
        if (machine->depth == 0)
            return false;
        machine->state = machine->remembered[--machine->depth];
        return true;
    case DW_CFA_GNU_args_size:
        take_leb(in, false);
        return true;
    case DW_CFA_nop:
        return true;
    default:
        return run_cfa_operation(machine, op, in) || run_register_operation(machine, op, in);
    }
}

static void run(struct machine *machine, struct cursor in)
{
    while (in.at < in.end) {
        if (!run_operation(machine, &in)) {
            machine->state = (struct state){.unsupported_cfa = true};
            return;
        }
    }
}

static struct common *read_common(const Dwarf_CIE *cie)
{
    struct common *common = g_new0(struct common, 1);
    struct machine machine = {.common = common};

    common->cie = *cie;
    common->has_augmentation = cie->augmentation[0] == 'z';
    if (common->has_augmentation && cie->augmentation_data) {
        struct cursor in = {cie->augmentation_data,
                            cie->augmentation_data + cie->augmentation_data_size};

        for (const char *letter = cie->augmentation; *letter; letter++) {
            if (*letter == 'R')
                common->encoding = (uint8_t)take(&in, 1);
            else if (*letter == 'P')
                take_encoded(&in, (uint8_t)take(&in, 1));
            else if (*letter == 'L')
                take(&in, 1);
            common->is_signal |= *letter == 'S';
        }
    }
    run(&machine, (struct cursor){cie->initial_instructions, cie->initial_instructions_end});
    common->initial = machine.state;
    return common;
}

static struct range read_function(const struct common *common, struct cursor in, uint64_t here,
                                  GArray *rules)
{
    struct machine machine = {.common = common, .state = common->initial, .rules = rules};
    struct range function = {take_encoded(&in, common->encoding), 0};

    if ((common->encoding & 0x70) == DW_EH_PE_pcrel)
        function.start += here;
    function.end = function.start + take_encoded(&in, common->encoding);
    if (function.end <= function.start)
        return function;
    if (common->has_augmentation)
        take_block(&in);
    machine.address = function.start;
    machine.end = function.end;
    run(&machine, in);
    advance(&machine, 1);

    struct cfi_rule after = {function.end, RULE_NONE};

    g_array_append_val(rules, after);
    return function;
}

/* Without section headers, .eh_frame_hdr says where the section starts, but not where it ends. */
static struct range locate(const struct binary *binary)
{
    const GElf_Phdr *index = binary_segment(binary, PT_GNU_EH_FRAME), *segment;
    GElf_Shdr section;
    struct {
        uint8_t version, encoding, others[2];
        int32_t start;
    } header;

    if (binary_section(binary, ".eh_frame", &section))
        return (struct range){section.sh_addr, section.sh_addr + section.sh_size};
    if (!index || !binary_read(binary, index->p_vaddr, &header, sizeof(header)) ||
        header.encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
        return (struct range){0, 0};
    uint64_t start = index->p_vaddr + 4 + header.start;

    segment = binary_segment_at(binary, start);
    return (struct range){start, segment ? segment->p_vaddr + segment->p_filesz : start};
}

void cfi_read(const struct binary *binary, GArray *rules, GArray *functions)
{
    g_autoptr(GHashTable) commons = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const unsigned char *ident = (const unsigned char *)elf_getident(binary->elf, NULL);
    struct range section = locate(binary);
    g_autofree uint8_t *bytes = g_try_malloc(section.end - section.start);
    Elf_Data data = {.d_buf = bytes, .d_size = section.end - section.start};
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;

    if (!bytes || !binary_read(binary, section.start, bytes, data.d_size))
        return;
    for (Dwarf_Off at = 0; dwarf_next_cfi(ident, &data, true, at, &next, &entry) == 0 && next > at;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            g_hash_table_insert(commons, GSIZE_TO_POINTER(at), read_common(&entry.cie));
            continue;
        }
        const struct common *common =
            g_hash_table_lookup(commons, GSIZE_TO_POINTER(entry.fde.CIE_pointer));

        if (!common || entry.fde.start > entry.fde.end)
            continue;
        struct range function =
            read_function(common, (struct cursor){entry.fde.start, entry.fde.end},
                          section.start + (entry.fde.start - bytes), rules);

        if (function.start < function.end)
            g_array_append_val(functions, function);
    }
}
