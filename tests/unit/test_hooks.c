/*
 * Hooks on functions of this program, in the shapes that make a site hard to find or to use. What a
 * function does without its hook is the truth for what it must do with it.
 */
#include "unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "binary/code/hook_sites.h"
#include "binary/elf/symbols.h"
#include "binary/unwind/unwind_table.h"
#include "lib/sampler/injected/interface.h"
#include "lib/sampler/sites.h"
#include "source/sampler/hooks.h"

/* `known_as` is a name by which allocprof takes it for a part of mimalloc. */
#define FUNCTION(name, known_as, code)                                                        \
    __asm__(".pushsection .text.shapes, \"ax\"\n.p2align 7\n.type " #name ", @function\n"     \
            ".type " known_as ", @function\n" #name ":\n" known_as ":\n.cfi_startproc\n" code \
            "\n.cfi_endproc\n.size " #name ", . - " #name "\n.popsection");                   \
    void name(void)

#define SITE "lea arena(%rip), %rax;"
#define WORK "incq work_done(%rip);"

/* clang-format off */
__asm__(".comm arena, 4096, 64; .comm work_done, 8, 8\n"
        ".pushsection .text.shapes, \"ax\"; .p2align 12; first_page: .popsection\n"
        ".pushsection .data; helper_pointer: .quad helper; .popsection");

FUNCTION(helper, "helper_too", WORK "xor %edi, %edi;" SITE "ret");
FUNCTION(plain, "t_mi_malloc", SITE "test $1, %dil; jz 1f; xor %eax, %eax; 1:" WORK "ret");
FUNCTION(uses_red_zone, "t_mi_zalloc",
         "mov %rdi, -8(%rsp); mov %rsi, -128(%rsp); xor %edi, %edi;" SITE WORK
         "mov -8(%rsp), %rcx; mov -128(%rsp), %rdx; ret");
FUNCTION(has_frame_pointer, "t_mi_umalloc",
         "push %rbp; mov %rsp, %rbp; sub $96, %rsp; mov %rdi, -8(%rbp); mov %rsi, -72(%rbp);"
         "xor %edi, %edi;" SITE WORK "mov -8(%rbp), %rcx; mov 24(%rsp), %rdx; leave; ret");
FUNCTION(has_live_flags, "t_mi_uzalloc",
         "cmp $100, %edi;" SITE "setb %cl; cmp $1, %edi; lea arena(%rip), %rdx; seta %ch;" SITE WORK "ret");
FUNCTION(has_only_a_branch, "t_mi_malloc_small",
         "test $8, %dil; {disp32} jz 1f; mov $1, %cl; jmp 2f; 1: mov $2, %cl;"
         "2: mov %r8, %rax;" WORK "ret");
FUNCTION(has_only_a_call, "t_mi_zalloc_small",
         "push %rbx; mov %rdi, %rbx; call helper; mov %rbx, %rcx; pop %rbx; ret");
FUNCTION(calls_by_pointer, "t_mi_umalloc_small", "push %rbx; call *helper_pointer(%rip); pop %rbx; ret");
FUNCTION(jumps_by_pointer, "t_mi_uzalloc_small", "jmp *helper_pointer(%rip)");
FUNCTION(loops_first, "t_mi_malloc_aligned",
         "mov $3, %ecx; 1:" SITE "sub $1, %ecx; jnz 1b;" SITE WORK "ret");
FUNCTION(shares_a_tail, "t_mi_zalloc_aligned",
         "cmp $100, %edi; jb 1f;" SITE "cmp $0, %esi; jne 1f;" WORK "ret; 1:" SITE WORK "ret");
FUNCTION(calls_malloc, "t_mi_umalloc_aligned", SITE "push %rbx; add $16, %rdi; call plain; pop %rbx; ret");
FUNCTION(loses_its_factors, "t_mi_calloc",
         "mov %rdi, %rax; xor %edi, %edi; cmp $1, %rax; je 1f; mul %rsi; mov %rax, %rsi; jo 2f;"
         "1:" SITE WORK "ret; 2: xor %eax, %eax; ret");
FUNCTION(frees, "t_mi_free", "test %rdi, %rdi; jz 1f;" SITE "mov %rax, (%rdi);" WORK "1: ret");
FUNCTION(reallocates, "t_mi_realloc",
         "lea arena + 64(%rip), %rax; test $1, %sil; jz 1f; xor %eax, %eax; 1:" WORK "ret");
FUNCTION(stores_its_result, "t_mi_posix_memalign", SITE "mov %rax, (%rdi); xor %eax, %eax;" WORK "ret");
FUNCTION(may_throw, "t_mi_new",
         "push %rbx; push %rbp; mov %rdi, %rbx; mov %rsi, %rbp; lea arena + 128(%rip), %rax;" WORK
         "pop %rbp; pop %rbx; ret");

FUNCTION(too_short, "unhooked_1", "mov %rsi, %rax;" WORK "ret");
FUNCTION(loses_its_argument, "unhooked_2", "xor %edi, %edi;" SITE WORK "ret");
FUNCTION(exposes_its_frame, "unhooked_3", "push %rbx; lea 4(%rsp), %rsi;" SITE WORK "pop %rbx; ret");
FUNCTION(realigns_its_frame, "unhooked_4", "push %rbp; mov %rsp, %rbp; and $-32, %rsp;" SITE WORK "leave; ret");
FUNCTION(has_a_side_door, "unhooked_5", "nop; 1:" SITE WORK "ret; xor %edi, %edi; jmp 1b");
FUNCTION(has_a_site_in_a_loop, "unhooked_6", "1:" SITE "sub $1, %ecx; jnz 1b;" WORK "ret");
FUNCTION(releases_first, "unhooked_7", "push %rbx; mov %rdi, %rbx; call *%rsi;" SITE "pop %rbx; ret");
__asm__(".pushsection .text.shapes, \"ax\"; .p2align 12; .popsection");

/* Gives the function these registers, and stores those that it leaves. */
#define REGISTERS "rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11, rbx, rbp, r12, r13, r14, r15"
__asm__(".pushsection .text\ncall_with:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15, rsi, rdi\npush %\\r\n.endr\n"
        ".irp i, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0\npush 8 * \\i(%rsi)\n.endr\n"
        ".irp r, " REGISTERS "\npop %\\r\n.endr\n"
        "sub $8, %rsp; call *8(%rsp); xchg %rax, 16(%rsp)\n"
        ".set at, 0\n.irp r, " REGISTERS "\nmov %\\r, at(%rax)\n.set at, at + 8\n.endr\n"
        "add $16, %rsp; pop 48(%rax)\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\npop %\\r\n.endr\nret\n.popsection");
/* clang-format on */

enum {
    RESULT = 6,
    FIRST_PRESERVED = 9,
    REGISTER_FILE = 15
};

struct outcome {
    uint64_t registers[REGISTER_FILE];
    uint64_t work;
};

void call_with(void (*function)(void), uint64_t *registers);
extern char arena[], first_page[];
extern uint64_t work_done;

static struct module program, image;
static uint64_t bias;
static void *library;
static int memory;
static GArray *patches;
static volatile struct {
    int picks, frees, kept;
    uint64_t block, size;
} seen;

#define SYMBOL(name) dlsym(library, G_STRINGIFY(name))

static void on_trap(int signal G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    void *site = (void *)(registers[REG_RIP] - TRAP_BYTES);

    seen.picks += site == SYMBOL(SAMPLER_PICKED);
    seen.frees += site == SYMBOL(SAMPLER_FREED);
    seen.kept += site == SYMBOL(SAMPLER_KEPT);
    seen.block = registers[REG_RDI];
    seen.size = registers[REG_RSI];
}

static void write_code(uint64_t address, const void *bytes, size_t size)
{
    assert_int_equal(pwrite(memory, bytes, size, (off_t)address), size);
}

static void set_hooks(bool are_in)
{
    FOR_EACH (const struct patch, patch, patches)
        write_code(patch->address, are_in ? patch->patched : patch->original, patch->length);
}

static void set_mean(bool is_one_byte)
{
    *(uint16_t *)SYMBOL(SAMPLER_MEAN) = is_one_byte;
    memset(SYMBOL(SAMPLER_THREADS), 0, 1 << (THREAD_SLOT_BITS + THREAD_SLOT_SHIFT));
    seen.picks = seen.frees = seen.kept = 0;
}

static struct mapping load_image(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *path = g_canonicalize_filename("../../../liballocprof-inject.so", self);
    struct link_map *map;

    library = dlopen(path, RTLD_NOW);
    assert_non_null(library);
    assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &map), 0);
    image.binary = binary_open(open(path, O_RDONLY));
    write_code((uint64_t)SYMBOL(SAMPLER_PICKED), TRAP_INSTRUCTION, TRAP_BYTES);
    write_code((uint64_t)SYMBOL(SAMPLER_FREED), TRAP_INSTRUCTION, TRAP_BYTES);
    write_code((uint64_t)SYMBOL(SAMPLER_KEPT), TRAP_INSTRUCTION, TRAP_BYTES);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    return (struct mapping){.bias = map->l_addr, .module = &image};
}

static int set_up(void **state G_GNUC_UNUSED)
{
    memory = open("/proc/self/mem", O_RDWR);
    program.binary = binary_open(open("/proc/self/exe", O_RDONLY));
    g_array_unref(unwind_table_build(program.binary));
    bias = (uint64_t)plain - binary_function(program.binary, "plain");
    patches = ARRAY_OF(struct patch);

    struct hooks *hooks = hooks_plan(&program);
    struct mapping sampler = load_image();
    struct placement placement = {bias, (uint64_t)first_page + (3ULL << 29), &sampler};
    g_autoptr(GByteArray) stubs = hooks_assemble(hooks, &placement, patches);

    assert_null(hooks_refusal(hooks));
    assert_null(hooks_gaps(hooks));
    assert_true(stubs->len <= hooks_stub_bytes(hooks));
    assert_ptr_equal(mmap((void *)placement.stubs, stubs->len, PROT_READ | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     placement.stubs);
    write_code(placement.stubs, stubs->data, stubs->len);
    hooks_free(hooks);
    return 0;
}

static struct outcome run(void (*function)(void), uint64_t first, uint64_t second, uint64_t third)
{
    struct outcome outcome = {{first, second, third, 0x33, (uint64_t)arena}, 0};

    for (int i = 5; i < REGISTER_FILE; i++)
        outcome.registers[i] = 0x0101010101010101ULL * i;
    work_done = 0;
    call_with(function, outcome.registers);
    outcome.work = work_done;
    return outcome;
}

static uint64_t units_left(void)
{
    const uint64_t *words = SYMBOL(SAMPLER_THREADS);
    uint64_t sum = 0;

    for (int slot = 0; slot < 1 << THREAD_SLOT_BITS; slot++)
        sum += words[((slot << THREAD_SLOT_SHIFT) + UNITS_LEFT_OFFSET) / sizeof(*words)];
    return sum;
}

/* As it was, by the slow path, by the fast path, and for a pick. Returns the fast path's units. */
static uint64_t check(void (*function)(void), uint64_t first, uint64_t second, uint64_t size)
{
    set_hooks(false);

    struct outcome truth = run(function, first, second, size);
    uint64_t left[3];

    set_hooks(true);
    set_mean(false);
    for (int turn = 0; turn < 3; turn++) {
        if (turn == 2)
            set_mean(true);

        struct outcome outcome = run(function, first, second, size);

        assert_memory_equal(&outcome, &truth, sizeof(truth));
        assert_int_equal(seen.picks, turn == 2);
        left[turn] = units_left();
    }
    assert_int_equal(seen.block, arena);
    assert_int_equal(seen.size, size);
    return left[0] - left[1];
}

static void each_shape_keeps_every_register_and_counts_once(void **state G_GNUC_UNUSED)
{
    void (*const shapes[])(void) = {
        plain,           uses_red_zone,    has_frame_pointer, has_live_flags, has_only_a_branch,
        has_only_a_call, calls_by_pointer, jumps_by_pointer,  loops_first};

    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        for (uint64_t size = 96; size <= 104; size += 8)
            assert_int_equal(check(shapes[i], size, 0x22, size), size + 1);
}

static void a_call_that_passes_two_hooks_is_picked_once(void **state G_GNUC_UNUSED)
{
    check(calls_malloc, 96, 0, 96);
    check(shares_a_tail, 96, 0, 96);
    check(shares_a_tail, 104, 0, 104);
    check(shares_a_tail, 104, 1, 104);
}

static void the_size_is_found_wherever_it_is(void **state G_GNUC_UNUSED)
{
    assert_int_equal(check(loses_its_factors, 1, 96, 96), 97);
    assert_int_equal(check(loses_its_factors, 5, 20, 100), 101);
    assert_int_equal(check(stores_its_result, (uint64_t)arena + 512, 16, 96), 97);
}

static void only_the_free_of_a_pick_is_reported(void **state G_GNUC_UNUSED)
{
    set_hooks(false);

    struct outcome truth = run(frees, (uint64_t)arena, 0, 0);

    check(plain, 96, 0, 96);
    for (int turn = 0; turn < 2; turn++) {
        struct outcome outcome = run(frees, (uint64_t)arena, 0, 0);

        assert_memory_equal(&outcome, &truth, sizeof(truth));
        assert_int_equal(seen.frees, 1);
    }
}

static void a_failed_realloc_keeps_its_block(void **state G_GNUC_UNUSED)
{
    check(plain, 96, 0, 96);
    run(reallocates, (uint64_t)arena, 201, 0);
    assert_true(seen.picks == 1 && seen.frees == 1 && seen.kept == 1);
    run(reallocates, (uint64_t)arena, 200, 0);
    assert_true(seen.picks == 2 && seen.frees == 2 && seen.kept == 1);
    assert_int_equal(seen.block, arena + 64);
}

static void a_pick_of_new_comes_from_malloc_unless_that_fails(void **state G_GNUC_UNUSED)
{
    set_hooks(false);

    struct outcome truth = run(may_throw, 97, 0, 0);

    set_hooks(true);
    set_mean(true);

    struct outcome failed = run(may_throw, 97, 0, 0), picked = run(may_throw, 96, 0, 0);

    assert_memory_equal(failed.registers, truth.registers, sizeof(truth.registers));
    assert_int_equal(picked.registers[RESULT], arena);
    assert_int_equal(picked.work, 1);
    assert_memory_equal(picked.registers + FIRST_PRESERVED, truth.registers + FIRST_PRESERVED,
                        (REGISTER_FILE - FIRST_PRESERVED) * sizeof(uint64_t));
    assert_true(seen.picks == 1 && seen.size == 96);
}

static bool has_sites(void (*function)(void), bool allocates)
{
    g_autoptr(GHashTable) none = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) sites = ARRAY_OF(struct hook_site);
    struct hooked_function hooked = {{(uint64_t)function - bias, {{1}}, .others = none},
                                     .released = allocates ? -1 : 0,
                                     .allocates = allocates,
                                     .may_repeat = true,
                                     .avoided = none};

    return find_hook_sites(program.binary, &hooked, sites);
}

static void an_unsafe_site_is_not_used(void **state G_GNUC_UNUSED)
{
    assert_true(has_sites(plain, true));
    assert_false(has_sites(too_short, true));
    assert_false(has_sites(loses_its_argument, true));
    assert_false(has_sites(exposes_its_frame, true));
    assert_false(has_sites(realigns_its_frame, true));
    assert_false(has_sites(has_a_side_door, true));
    assert_false(has_sites(has_a_site_in_a_loop, true));
    assert_true(has_sites(has_a_site_in_a_loop, false));
    assert_true(has_sites(releases_first, true));
    assert_false(has_sites(releases_first, false));
}

static bool is_hooked_after_a_call(void)
{
    set_mean(false);
    run(plain, 96, 0, 0);
    return *((volatile uint8_t *)plain + 1) == 0xe9;
}

static void hooks_undo_themselves_but_spare_a_breakpoint(void **state G_GNUC_UNUSED)
{
    struct sampler_control *control = SYMBOL(SAMPLER_CONTROL);
    const struct patch *unwritten = &g_array_index(patches, struct patch, 0);
    uint8_t first = *(volatile uint8_t *)too_short;

    set_hooks(true);
    write_code(unwritten->address, unwritten->original, unwritten->length);
    assert_true(is_hooked_after_a_call());
    control->may_undo = true;
    write_code((uint64_t)too_short, TRAP_INSTRUCTION, TRAP_BYTES);
    assert_true(is_hooked_after_a_call());
    write_code((uint64_t)too_short, &first, TRAP_BYTES);
    assert_false(is_hooked_after_a_call());
    control->may_undo = false;
}

static void code_that_was_moved_to_anonymous_memory_is_kept(void **state G_GNUC_UNUSED)
{
    struct sampler_control *control = SYMBOL(SAMPLER_CONTROL);

    set_hooks(true);

    g_autofree void *copy = g_memdup2(first_page, PAGE_BYTES);

    assert_ptr_equal(mmap(first_page, PAGE_BYTES, PROT_READ | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                     first_page);
    write_code((uint64_t)first_page, copy, PAGE_BYTES);
    control->may_undo = true;
    assert_true(is_hooked_after_a_call());
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(each_shape_keeps_every_register_and_counts_once),
                                       TEST(a_call_that_passes_two_hooks_is_picked_once),
                                       TEST(the_size_is_found_wherever_it_is),
                                       TEST(only_the_free_of_a_pick_is_reported),
                                       TEST(a_failed_realloc_keeps_its_block),
                                       TEST(a_pick_of_new_comes_from_malloc_unless_that_fails),
                                       TEST(an_unsafe_site_is_not_used),
                                       TEST(hooks_undo_themselves_but_spare_a_breakpoint),
                                       TEST(code_that_was_moved_to_anonymous_memory_is_kept)};

    return cmocka_run_group_tests(tests, set_up, NULL);
}
