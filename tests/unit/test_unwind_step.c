/* The BPF unwinder's step, on the host, over stacks laid out here. */
#include <ucontext.h>

#include "arch_unwind.h"
#include "unit.h"

#define BASE 0x1000
#define WORDS 32
#define AT(word) (BASE + 8 * (word))

static bool read_stack(void *stack, __u64 address, __u64 *word)
{
    if (address < BASE || address >= AT(WORDS))
        return false;
    *word = ((__u64 *)stack)[(address - BASE) / 8];
    return true;
}

static void assert_step(__u64 *stack, struct frame_registers from, __u32 rule,
                        struct frame_registers to)
{
    assert_int_equal(unwind_step(&from, rule, read_stack, stack), UNWIND_CONTINUE);
    assert_memory_equal(&from, &to, sizeof(to));
}

static void each_kind_of_frame(void **state G_GNUC_UNUSED)
{
    __u64 stack[WORDS] = {[2] = 222, [3] = 333, [5] = AT(10), [6] = 666, [9] = 999};
    struct frame_registers in_leaf = {1, AT(0), AT(2), 0};

    assert_step(stack, in_leaf, RULE(RULE_SP, 0, 4),
                (struct frame_registers){333, AT(4), AT(2), 1});
    assert_step(stack, in_leaf, RULE(RULE_SP, 2, 4), (struct frame_registers){333, AT(4), 222, 1});
    assert_step(stack, in_leaf, RULE_FRAME_POINTER, (struct frame_registers){333, AT(4), 222, 1});
    assert_step(stack, (struct frame_registers){1, AT(0), AT(6), 0}, RULE(RULE_REALIGNED, 0, 1),
                (struct frame_registers){999, AT(10), 666, 1});
}

static void a_signal_frame_is_the_kernels_ucontext(void **state G_GNUC_UNUSED)
{
    ucontext_t context = {0};

    context.uc_mcontext.gregs[REG_RIP] = 11;
    context.uc_mcontext.gregs[REG_RSP] = 22; /* lower, as on an alternate stack */
    context.uc_mcontext.gregs[REG_RBP] = 33;
    assert_step((__u64 *)&context, (struct frame_registers){1, AT(0), 0, 1},
                RULE(RULE_SIGNAL, 0, 0), (struct frame_registers){11, 22, 33, 0});
}

static enum stack_end end_of(__u64 fp, __u32 rule)
{
    __u64 stack[WORDS] = {0};

    return unwind_step(&(struct frame_registers){1, AT(4), fp, 0}, rule, read_stack, stack);
}

static void each_end_has_its_reason(void **state G_GNUC_UNUSED)
{
    assert_int_equal(end_of(0, RULE(RULE_OUTERMOST, 0, 0)), STACK_WHOLE);
    assert_int_equal(end_of(0, RULE(RULE_SP, 0, 1)), STACK_WHOLE);
    assert_int_equal(end_of(0, RULE_NONE), STACK_NO_RULE);
    assert_int_equal(end_of(AT(1), RULE_FRAME_POINTER), STACK_BAD_FRAME);
    assert_int_equal(end_of(AT(WORDS), RULE_FRAME_POINTER), STACK_UNREADABLE);
}

RUN_TESTS(TEST(each_kind_of_frame), TEST(a_signal_frame_is_the_kernels_ucontext),
          TEST(each_end_has_its_reason))
