#include "arch/x86_64/runtime/python/arguments.h"

#include <string.h>

#define MAX_STEPS 96
#define MAX_TERMS 2
#define PROGRAM_COUNTER REG_COUNT

struct store {
    struct sum address;
    struct sum value;
};

struct machine {
    struct next_call call;
    struct store stores[MAX_STEPS];
    int store_count;
    struct sum compared[2]; /* what the flags come from, if that is a comparison */
};

static const struct sum unknown;

static struct sum constant(int64_t value)
{
    return (struct sum){value == (int32_t)value, {.addend = (int32_t)value}};
}

struct sum sum_of_register(enum reg reg)
{
    return (struct sum){true, {.terms = {{.scale = 1, .reg = reg}}}};
}

bool sums_are_equal(const struct sum *a, const struct sum *b)
{
    return a->known && b->known && memcmp(&a->is, &b->is, sizeof(a->is)) == 0;
}

bool sum_is_constant(const struct sum *sum, int32_t value)
{
    struct sum wanted = constant(value);

    return sums_are_equal(sum, &wanted);
}

bool sum_is_static(const struct sum *sum)
{
    return sum->known &&
           (sum->is.terms[0].reg == PROGRAM_COUNTER || sum->is.terms[1].reg == PROGRAM_COUNTER);
}

static bool add_product(int32_t *to, int64_t value, int64_t factor)
{
    int64_t product;

    return !__builtin_mul_overflow(value, factor, &product) &&
           !__builtin_add_overflow(*to, product, to);
}

static bool add_term(struct python_operand *sum, struct python_term term, int64_t factor)
{
    for (struct python_term *own = sum->terms; own < sum->terms + MAX_TERMS; own++) {
        struct python_term like = term;

        like.scale = own->scale;
        if (!own->scale || memcmp(own, &like, sizeof(like)) == 0) {
            *own = like;
            return add_product(&own->scale, term.scale, factor);
        }
    }
    return false;
}

/* a + b * factor */
static struct sum combine(struct sum a, struct sum b, int64_t factor)
{
    a.known &= b.known && add_product(&a.is.addend, b.is.addend, factor);
    for (int i = 0; i < MAX_TERMS; i++)
        if (b.is.terms[i].scale)
            a.known &= add_term(&a.is, b.is.terms[i], factor);
    return a;
}

/* Valid for sizes, which are neither negative nor near overflow. */
static struct sum narrowed(struct sum sum, unsigned bits)
{
    for (int i = 0; i < MAX_TERMS; i++)
        sum.is.terms[i].narrow |= sum.is.terms[i].scale && bits == 32;
    return bits >= 32 ? sum : unknown;
}

static struct sum register_value(const struct machine *machine, ZydisRegister name)
{
    enum reg reg = register_of(name);

    if (name == ZYDIS_REGISTER_NONE)
        return constant(0);
    if (name == ZYDIS_REGISTER_RIP)
        return sum_of_register(PROGRAM_COUNTER);
    return reg == REG_NONE ? unknown : machine->call.in[reg];
}

static struct sum address_of(const struct machine *machine, const ZydisDecodedOperand *operand)
{
    struct sum base = register_value(machine, operand->mem.base);

    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        return unknown;
    base = combine(base, register_value(machine, operand->mem.index), operand->mem.scale);
    return combine(base, constant(operand->mem.disp.value), 1);
}

static struct sum load(const struct machine *machine, struct sum address)
{
    struct python_term *term = &address.is.terms[0];

    for (int i = machine->store_count - 1; i >= 0; i--)
        if (sums_are_equal(&machine->stores[i].address, &address))
            return machine->stores[i].value;
    if (term->scale != 1 || term->loaded || term->narrow || address.is.terms[1].scale ||
        sum_is_static(&address))
        return unknown;
    term->loaded = true;
    term->offset = address.is.addend;
    address.is.addend = 0;
    return address;
}

static struct sum value_of(const struct machine *machine, const ZydisDecodedOperand *operand)
{
    switch (operand->type) {
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
        return constant(operand->imm.value.s);
    case ZYDIS_OPERAND_TYPE_REGISTER:
        return narrowed(register_value(machine, operand->reg.value), operand->size);
    case ZYDIS_OPERAND_TYPE_MEMORY:
        return narrowed(load(machine, address_of(machine, operand)), operand->size);
    default:
        return unknown;
    }
}

static struct sum result_of(const struct machine *machine, const struct instruction *at)
{
    const ZydisDecodedOperand *to = &at->operands[0], *from = &at->operands[1];
    bool has_source = at->info.operand_count_visible > 1;
    struct sum old = value_of(machine, to), source = has_source ? value_of(machine, from) : unknown;

    switch (at->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_XCHG:
        return source;
    case ZYDIS_MNEMONIC_LEA:
        return address_of(machine, from);
    case ZYDIS_MNEMONIC_ADD:
        return combine(old, source, 1);
    case ZYDIS_MNEMONIC_SUB:
        return combine(old, source, -1);
    case ZYDIS_MNEMONIC_INC:
        return combine(old, constant(1), 1);
    case ZYDIS_MNEMONIC_DEC:
        return combine(old, constant(1), -1);
    case ZYDIS_MNEMONIC_SHL:
        return from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                   ? combine(constant(0), old, 1L << (from->imm.value.u & 31))
                   : unknown;
    case ZYDIS_MNEMONIC_IMUL:
        return at->info.operand_count_visible == 3
                   ? combine(constant(0), source, at->operands[2].imm.value.s)
                   : unknown;
    case ZYDIS_MNEMONIC_XOR:
        return to->type == from->type && to->reg.value == from->reg.value ? constant(0) : unknown;
    case ZYDIS_MNEMONIC_POP:
        return load(machine, machine->call.in[RSP]);
    default:
        return unknown;
    }
}

static void execute(struct machine *machine, const struct instruction *at)
{
    const ZydisDecodedOperand *to = &at->operands[0];
    struct next_call *call = &machine->call;
    bool writes = at->info.operand_count_visible && to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    struct sum result = writes ? narrowed(result_of(machine, at), to->size) : unknown;
    struct sum stack = call->in[RSP], old = writes ? value_of(machine, to) : unknown;
    int64_t change;

    for (int i = 0; i < 2 && at->info.cpu_flags && at->info.cpu_flags->modified; i++)
        machine->compared[i] =
            at->info.mnemonic == ZYDIS_MNEMONIC_CMP ? value_of(machine, &at->operands[i]) : unknown;
    if (writes && to->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        struct store store = {address_of(machine, to), result};

        machine->stores[machine->store_count++] = store;
        if (!call->first_set_to_one.known && to->size == 64 && sum_is_constant(&result, 1))
            call->first_set_to_one = store.address;
    }
    for (int reg = 0; reg < REG_COUNT; reg++)
        if (written_registers(at) & 1U << reg)
            call->in[reg] = unknown;
    if (stack_change(at, &change))
        call->in[RSP] = combine(stack, constant(change), 1);
    if (writes && to->type == ZYDIS_OPERAND_TYPE_REGISTER && register_of(to->reg.value) != REG_NONE)
        call->in[register_of(to->reg.value)] = result;
    if (at->info.mnemonic == ZYDIS_MNEMONIC_XCHG && whole_register(&at->operands[1]) != REG_NONE)
        call->in[whole_register(&at->operands[1])] = old;
}

static bool reports_smashed_stack(struct binary *binary, uint64_t address)
{
    struct instruction at;

    return decode(binary, address, &at) && at.flow == FLOW_CALL &&
           g_strcmp0(imported_target(binary, &at), "__stack_chk_fail") == 0;
}

/* Where control is sure to go next, or 0. */
static uint64_t successor(struct binary *binary, const struct instruction *at)
{
    if (at->flow == FLOW_BRANCH && reports_smashed_stack(binary, at->target))
        return at->next;
    if (at->flow == FLOW_JUMP ||
        (at->flow == FLOW_BRANCH && reports_smashed_stack(binary, at->next)))
        return at->target;
    return at->flow == FLOW_ON ? at->next : 0;
}

static uint64_t side_if_unequal(const struct instruction *at)
{
    if (at->info.mnemonic == ZYDIS_MNEMONIC_JZ)
        return at->next;
    return at->info.mnemonic == ZYDIS_MNEMONIC_JNZ ? at->target : 0;
}

static struct next_call run(struct binary *binary, uint64_t address, bool past_guess)
{
    g_autofree struct machine *machine = g_new0(struct machine, 1);
    struct next_call *call = &machine->call;
    struct sum guessed[2] = {0};
    struct instruction at;

    for (int reg = 0; reg < REG_COUNT; reg++)
        call->in[reg] = sum_of_register(reg);
    for (int i = 0; i < MAX_STEPS && decode(binary, address, &at); i++) {
        if (at.flow == FLOW_CALL || (at.flow == FLOW_JUMP && !at.target)) {
            struct sum callee = value_of(machine, &at.operands[0]);

            call->found = !call->guess || sums_are_equal(&callee, &guessed[0]) ||
                          sums_are_equal(&callee, &guessed[1]);
            call->target = resolved_target(binary, &at);
        }
        address = successor(binary, &at);
        if (!address && past_guess && !call->guess && side_if_unequal(&at)) {
            address = side_if_unequal(&at);
            call->guess = at.address;
            memcpy(guessed, machine->compared, sizeof(guessed));
        }
        if (!address)
            break;
        execute(machine, &at);
    }
    return *call;
}

struct next_call next_call(struct binary *binary, uint64_t address)
{
    return run(binary, address, false);
}

struct next_call next_call_by_pointer(struct binary *binary, uint64_t address)
{
    return run(binary, address, true);
}
