/* Running a seccomp filter beforehand, with only some of the arguments known. */
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target/seccomp.h"
#include "unit.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, or_skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, or_skip)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define RUN(program, ...) \
    seccomp_run(program, G_N_ELEMENTS(program), &(struct system_call){__VA_ARGS__})

/* As systemd's MemoryDenyWriteExecute has it. */
static void a_filter_on_an_argument(void **state G_GNUC_UNUSED)
{
    const struct sock_filter program[] = {
        LOAD(nr),
        IF_EQUAL(SYS_mmap, 4),
        LOAD(args[2]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PROT_WRITE | PROT_EXEC),
        IF_EQUAL(PROT_WRITE | PROT_EXEC, 1),
        RETURN(SECCOMP_RET_ERRNO | 1),
        RETURN(SECCOMP_RET_ALLOW)};

    assert_int_equal(RUN(program, SYS_read, 0, {0}), SECCOMP_ALLOWS);
    assert_int_equal(RUN(program, SYS_mmap, 4, {0, 0, PROT_READ | PROT_EXEC}), SECCOMP_ALLOWS);
    assert_int_equal(RUN(program, SYS_mmap, 4, {0, 0, PROT_WRITE | PROT_EXEC}), SECCOMP_FAILS);
    assert_int_equal(RUN(program, SYS_mmap, 0, {0}), SECCOMP_FAILS);
}

static void what_is_not_known_may_be_the_worst(void **state G_GNUC_UNUSED)
{
    const struct sock_filter program[] = {LOAD(instruction_pointer), IF_EQUAL(1, 1),
                                          RETURN(SECCOMP_RET_TRAP), RETURN(SECCOMP_RET_ALLOW)};

    assert_int_equal(RUN(program, SYS_read, 63, {0}), SECCOMP_HARMS);
}

static void a_call_that_only_seems_to_succeed_harms(void **state G_GNUC_UNUSED)
{
    const struct sock_filter program[] = {RETURN(SECCOMP_RET_ERRNO)};

    assert_int_equal(RUN(program, SYS_read, 0, {0}), SECCOMP_HARMS);
}

static void endless_branches_are_given_up(void **state G_GNUC_UNUSED)
{
    struct sock_filter program[BPF_MAXINSNS] = {LOAD(args[0])};

    for (int i = 1; i < BPF_MAXINSNS; i++)
        program[i] = (struct sock_filter)IF_EQUAL(i, 0);
    program[BPF_MAXINSNS - 1] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
    assert_int_equal(RUN(program, SYS_read, 0, {0}), SECCOMP_HARMS);
}

RUN_TESTS(TEST(a_filter_on_an_argument), TEST(what_is_not_known_may_be_the_worst),
          TEST(a_call_that_only_seems_to_succeed_harms), TEST(endless_branches_are_given_up))
