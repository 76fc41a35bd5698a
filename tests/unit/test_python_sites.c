/* Reading the shapes that compilers give CPython's code, from copies of them in this program. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>

#include "binary/symbols.h"
#include "runtime/python/arguments_x86_64.h"
#include "runtime/python/build.h"

#define FUNCTION(name, code) \
    __asm__(".pushsection .text\n.type " name ", @function\n" name ":\n.cfi_startproc\n" code \
            "\n.cfi_endproc\n.size " name ", . - " name "\n.popsection")

FUNCTION("swaps", "xchg %rbx, %r13; mov %r13, %rsi; mov %rbx, %rdx; call *%rax");
FUNCTION("guesses", "lea swaps(%rip), %rdx; cmp %rdx, %rax; jne 1f; ret;"
                    "1: mov %rbp, %rdi; xor %esi, %esi; jmp *%rax");
FUNCTION("tests_another_thing", "cmp %rdx, %rcx; jne 1f; ret; 1: call *%rax");
FUNCTION("gc_collect_main", "push %rbx; test %rsi, %rsi; je 1f; mov %rax, (%rsi);"
                            "1: incq (%rdi); pop %rbx; ret");

static int open_self(void **state)
{
    *state = binary_open(open("/proc/self/exe", O_RDONLY));
    return !*state;
}

static int close_self(void **state)
{
    binary_free(*state);
    return 0;
}

static bool comes_from(const struct sum *sum, enum reg reg)
{
    struct sum wanted = sum_of_register(reg);

    return sums_are_equal(sum, &wanted);
}

static void operands_are_followed_through_a_swap(void **state)
{
    struct next_call call = next_call(*state, binary_function(*state, "swaps"));

    assert_true(call.found);
    assert_true(comes_from(&call.in[RSI], RBX));
    assert_true(comes_from(&call.in[RDX], R13));
}

static void a_call_is_found_behind_a_guess_at_its_target(void **state)
{
    struct next_call call = next_call_by_pointer(*state, binary_function(*state, "guesses"));

    assert_true(call.found && call.guess && !call.target);
    assert_true(comes_from(&call.in[RDI], RBP));
    assert_true(sum_is_constant(&call.in[RSI], 0));
    assert_false(next_call(*state, binary_function(*state, "guesses")).found);
    assert_false(next_call_by_pointer(*state, binary_function(*state, "tests_another_thing")).found);
}

static void a_collection_ends_after_it_is_counted(void **state)
{
    const struct symbol *collector = binary_symbol(*state, "gc_collect_main");
    g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct gc_site));

    find_gc_sites(*state, sites);
    assert_int_equal(sites->len, 2);
    assert_true(g_array_index(sites, struct gc_site, 1).is_end);
    assert_int_equal(g_array_index(sites, struct gc_site, 1).site.address,
                     collector->address + collector->size - 1);
}

static void another_program_is_no_python(void **state)
{
    struct build build;

    assert_false(build_identify(*state, &build));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_are_followed_through_a_swap),
        cmocka_unit_test(a_call_is_found_behind_a_guess_at_its_target),
        cmocka_unit_test(a_collection_ends_after_it_is_counted),
        cmocka_unit_test(another_program_is_no_python),
    };

    return cmocka_run_group_tests(tests, open_self, close_self);
}
