/* Reading the shapes that compilers give CPython's code, from copies of them in this program. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>

#include "arch/x86_64/runtime/python/arguments.h"
#include "binary/elf/symbols.h"
#include "binary/unwind/unwind_table.h"
#include "runtime/python/build.h"

#define FUNCTION(name, code)                                                                  \
    __asm__(".pushsection .text\n.type " name ", @function\n" name ":\n.cfi_startproc\n" code \
            "\n.cfi_endproc\n.size " name ", . - " name "\n.popsection")

FUNCTION("swaps", "xchg %rbx, %r13; mov %r13, %rsi; mov %rbx, %rdx; call *%rax");
FUNCTION("guesses_its_callee", "lea swaps(%rip), %rdx; cmp %rdx, %rax; jne 1f; ret;"
                               "1: mov %rbp, %rdi; xor %esi, %esi; jmp *%rax");
FUNCTION("tests_another_thing", "cmp %rdx, %rcx; jne 1f; ret; 1: call *%rax");
FUNCTION("gc_collect_main", "push %rbx; test %rsi, %rsi; je 1f; mov %rax, (%rsi);"
                            "1: incq (%rdi); pop %rbx; ret");
FUNCTION("pymalloc", "push %rbx; pop %rbx; ret");
FUNCTION("allocates_twice", "lea pymalloc(%rip), %rdi; mov %rdi, 8(%rsp); call swaps;"
                            "cmp %rax, 8(%rsp); jne 1f; mov %rbx, 8(%rsp);"
                            "cmp %rax, 8(%rsp); jne 1f; ret; 1: mov %r14, %rsi; jmp *%rax");
FUNCTION("has_odd_tests", ".rept 20; cmpq $0, odd_tracer(%rip); je 1f; ret; 1: nop; .endr; ret");
__asm__(".comm odd_tracer, 8; .comm unused_tracer, 8");

static int open_self(void **state)
{
    *state = binary_open(open("/proc/self/exe", O_RDONLY));
    if (*state)
        g_array_unref(unwind_table_build(*state));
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
    struct next_call call =
        next_call_by_pointer(*state, binary_function(*state, "guesses_its_callee"));

    assert_true(call.found && call.guess && !call.target);
    assert_true(comes_from(&call.in[RDI], RBP));
    assert_true(sum_is_constant(&call.in[RSI], 0));
    assert_false(next_call(*state, binary_function(*state, "guesses_its_callee")).found);
    assert_false(
        next_call_by_pointer(*state, binary_function(*state, "tests_another_thing")).found);
}

/* Returns how many sites were missed. */
static int search(struct binary *binary, const char *tracer, GArray *sites)
{
    struct build build = {.cpython = cpython_find(0x030d00f0),
                          .tracing.address = binary_symbol(binary, tracer)->address};

    for (size_t op = 0; op < G_N_ELEMENTS(build.allocator); op++)
        build.allocator[op] = binary_function(binary, "pymalloc");
    return find_object_sites(binary, &build, sites);
}

static void the_allocator_is_followed_while_it_is_on_the_stack(void **state)
{
    g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct python_site));

    assert_int_equal(search(*state, "unused_tracer", sites), 0);
    /* The others are the entries of pymalloc's own four functions. */
    assert_int_equal(sites->len, 1 + 4);
    assert_int_equal(g_array_index(sites, struct python_site, 0).recipe.operands[0].terms[0].reg,
                     R14);
}

static void many_tests_of_an_unknown_shape_are_missed_sites(void **state)
{
    g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct python_site));

    assert_int_equal(search(*state, "odd_tracer", sites), 20);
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
        cmocka_unit_test(the_allocator_is_followed_while_it_is_on_the_stack),
        cmocka_unit_test(many_tests_of_an_unknown_shape_are_missed_sites),
        cmocka_unit_test(a_collection_ends_after_it_is_counted),
        cmocka_unit_test(another_program_is_no_python),
    };

    return cmocka_run_group_tests(tests, open_self, close_self);
}
