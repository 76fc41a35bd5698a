#include "target/seccomp.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#define MAX_STEPS 100000

struct value {
    uint32_t bits;
    bool is_known;
};

struct machine {
    size_t pc;
    struct value a, x, memory[BPF_MEMWORDS];
};

struct trial {
    const struct sock_filter *program;
    size_t length;
    const struct system_call *call;
    int steps;
};

static struct value load(const struct system_call *call, uint32_t offset)
{
    uint32_t into = offset - offsetof(struct seccomp_data, args), argument = into / 8;

    if (offset == offsetof(struct seccomp_data, nr))
        return (struct value){call->number, true};
    if (offset == offsetof(struct seccomp_data, arch))
        return (struct value){AUDIT_ARCH_X86_64, true};
    if (argument >= G_N_ELEMENTS(call->arguments))
        return (struct value){0};
    return (struct value){call->arguments[argument] >> into % 8 * 8, call->known >> argument & 1};
}

static struct value calculate(uint16_t operation, struct value a, struct value b)
{
    bool is_known = a.is_known && b.is_known;

    switch (operation) {
    case BPF_AND:
        return (struct value){a.bits & b.bits, is_known || (b.is_known && !b.bits)};
    case BPF_OR:
        return (struct value){a.bits | b.bits, is_known};
    case BPF_ADD:
        return (struct value){a.bits + b.bits, is_known};
    case BPF_SUB:
        return (struct value){a.bits - b.bits, is_known};
    default:
        return (struct value){0};
    }
}

static bool holds(uint16_t comparison, uint32_t a, uint32_t b)
{
    return comparison == BPF_JEQ   ? a == b
           : comparison == BPF_JGT ? a > b
           : comparison == BPF_JGE ? a >= b
                                   : a & b;
}

static enum seccomp_verdict verdict_of(struct value result)
{
    uint32_t action = result.is_known ? result.bits & SECCOMP_RET_ACTION_FULL : SECCOMP_RET_KILL;

    /* With errno 0 a call seems to succeed, and does nothing. */
    if (action == SECCOMP_RET_ERRNO && result.bits & SECCOMP_RET_DATA)
        return SECCOMP_FAILS;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? SECCOMP_ALLOWS
                                                                    : SECCOMP_HARMS;
}

static void move(struct machine *m, const struct sock_filter *op, const struct system_call *call)
{
    struct value *cell = &m->memory[op->k % BPF_MEMWORDS];
    struct value loaded = BPF_MODE(op->code) == BPF_ABS ? load(call, op->k)
                          : BPF_MODE(op->code) == BPF_MEM
                              ? *cell
                              : (struct value){op->k, BPF_MODE(op->code) == BPF_IMM};

    if (BPF_CLASS(op->code) == BPF_LD || op->code == (BPF_MISC | BPF_TXA))
        m->a = BPF_CLASS(op->code) == BPF_LD ? loaded : m->x;
    else if (BPF_CLASS(op->code) == BPF_LDX || op->code == (BPF_MISC | BPF_TAX))
        m->x = BPF_CLASS(op->code) == BPF_LDX ? loaded : m->a;
    else
        *cell = BPF_CLASS(op->code) == BPF_ST ? m->a : m->x;
}

/* Takes both ways where a jump depends on what is not known. Jumps go only forwards. */
// NOLINTNEXTLINE(misc-no-recursion)
static enum seccomp_verdict run_from(struct trial *trial, struct machine m)
{
    enum seccomp_verdict worst = SECCOMP_ALLOWS;

    while (m.pc < trial->length && trial->steps++ < MAX_STEPS) {
        const struct sock_filter *op = &trial->program[m.pc++];
        struct value constant = {op->k, true},
                     operand = BPF_SRC(op->code) == BPF_X ? m.x : constant;
        enum seccomp_verdict verdict = SECCOMP_ALLOWS;

        if (BPF_CLASS(op->code) == BPF_RET) {
            verdict = verdict_of(BPF_RVAL(op->code) == BPF_A ? m.a : constant);
            return MAX(worst, verdict);
        }
        if (BPF_CLASS(op->code) == BPF_ALU) {
            m.a = calculate(BPF_OP(op->code), m.a, operand);
        } else if (BPF_CLASS(op->code) != BPF_JMP) {
            move(&m, op, trial->call);
        } else if (BPF_OP(op->code) == BPF_JA) {
            m.pc += op->k;
        } else if (m.a.is_known && operand.is_known) {
            m.pc += holds(BPF_OP(op->code), m.a.bits, operand.bits) ? op->jt : op->jf;
        } else {
            struct machine taken = m;

            taken.pc += op->jt;
            m.pc += op->jf;
            verdict = run_from(trial, taken);
        }
        worst = MAX(worst, verdict);
    }
    return SECCOMP_HARMS;
}

enum seccomp_verdict seccomp_run(const struct sock_filter *program, size_t length,
                                 const struct system_call *call)
{
    return run_from(&(struct trial){program, length, call, 0}, (struct machine){0});
}

enum seccomp_verdict seccomp_judge(const GPtrArray *filters, const struct system_call *call)
{
    enum seccomp_verdict worst = SECCOMP_ALLOWS;

    FOR_EACH_POINTER (GBytes, filter, filters) {
        enum seccomp_verdict verdict =
            seccomp_run(g_bytes_get_data(filter, NULL),
                        g_bytes_get_size(filter) / sizeof(struct sock_filter), call);

        worst = MAX(worst, verdict);
    }
    return worst;
}
