#include "target/detour.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

/* The detour's parts, in order. System calls change no flag and no vector register. */
struct __attribute__((packed)) layout {
    char name[DETOUR_NAME_BYTES];
    uint64_t mask;
    uint8_t opening_call[6], other_call[4], closing[7], unblocking[30];
    struct __attribute__((packed)) {
        uint8_t opcode[2];
        uint64_t value;
    } restores[10];
    uint8_t jump[6];
    uint64_t home;
};

G_STATIC_ASSERT(sizeof(struct layout) <= DETOUR_BYTES);
G_STATIC_ASSERT(offsetof(struct user_regs_struct, fs_base) == sizeof(uint64_t[TRAP_FRAME_WORDS]));

#define BACK_TO_MASK \
    (uint8_t)(offsetof(struct layout, mask) - offsetof(struct layout, unblocking) - 7)

static struct user_regs_struct at_home(const struct detour *detour)
{
    struct user_regs_struct home = {0};

    memcpy(&home, detour->registers, sizeof(detour->registers));
    return home;
}

void detour_assemble(const struct detour *detour, const char *name, uint8_t code[DETOUR_BYTES])
{
    struct user_regs_struct home = at_home(detour);
    /* clang-format off */
    struct layout layout = {
        .mask = detour->mask,
        .opening_call = {0x0f, 0x05,                          /* syscall */
                         0x89, 0xc7,                          /* mov %eax, %edi */
                         0xeb, sizeof(layout.other_call)},    /* jmp closing */
        .other_call = {0x0f, 0x05,                            /* syscall */
                       0x89, 0xdf},                           /* mov %ebx, %edi */
        .closing = {0xb8, SYS_close, 0, 0, 0,                 /* mov $close, %eax */
                    0x0f, 0x05},                              /* syscall */
        .unblocking = {0x48, 0x8d, 0x35, BACK_TO_MASK, 0xff, 0xff, 0xff, /* lea mask, %rsi */
                       0xbf, SIG_SETMASK, 0, 0, 0,            /* mov $SIG_SETMASK, %edi */
                       0xba, 0, 0, 0, 0,                      /* mov $0, %edx */
                       0x41, 0xba, sizeof(layout.mask), 0, 0, 0, /* mov $8, %r10d */
                       0xb8, SYS_rt_sigprocmask, 0, 0, 0,     /* mov $rt_sigprocmask, %eax */
                       0x0f, 0x05},                           /* syscall */
        .restores = {{{0x48, 0xb8}, home.rax}, {{0x48, 0xb9}, home.rcx}, {{0x48, 0xba}, home.rdx},
                     {{0x48, 0xbb}, home.rbx}, {{0x48, 0xbe}, home.rsi}, {{0x48, 0xbf}, home.rdi},
                     {{0x49, 0xb8}, home.r8},  {{0x49, 0xb9}, home.r9},  {{0x49, 0xba}, home.r10},
                     {{0x49, 0xbb}, home.r11}},
        .jump = {0xff, 0x25, 0, 0, 0, 0},                     /* jmp *home */
        .home = home.rip,
    };
    /* clang-format on */

    g_strlcpy(layout.name, name, sizeof(layout.name));
    memset(code, 0, DETOUR_BYTES);
    memcpy(code, &layout, sizeof(layout));
}

/* The segment registers and their bases stay as they are. */
static bool set_registers(const struct detour *detour, struct user_regs_struct wanted)
{
    struct user_regs_struct registers;

    if (ptrace(PTRACE_GETREGS, detour->tid, 0, &registers))
        return false;
    wanted.cs = registers.cs;
    wanted.ss = registers.ss;
    wanted.orig_rax = -1;
    memcpy(&registers, &wanted, sizeof(detour->registers));
    return ptrace(PTRACE_SETREGS, detour->tid, 0, &registers) == 0;
}

bool detour_aim(const struct detour *detour, long call, const uint64_t arguments[6], bool opens)
{
    struct user_regs_struct registers = at_home(detour);

    registers.rip = detour->address + (opens ? offsetof(struct layout, opening_call)
                                             : offsetof(struct layout, other_call));
    registers.rbx = detour->file;
    registers.rax = call;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    return set_registers(detour, registers);
}

bool detour_result(const struct detour *detour, long *result)
{
    struct user_regs_struct registers;

    if (ptrace(PTRACE_GETREGS, detour->tid, 0, &registers))
        return false;
    *result = (long)registers.rax;
    return true;
}

bool detour_go_back(const struct detour *detour)
{
    return set_registers(detour, at_home(detour));
}
