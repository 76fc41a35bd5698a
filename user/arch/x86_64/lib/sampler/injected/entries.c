/*
 * Where the stubs enter the image. They are in the middle of a function, whose callers may know
 * which registers it leaves alone, so each entry keeps all registers but the flags.
 */
#include <sys/syscall.h>

#include "lib/sampler/injected/image.h"

/* clang-format off */
#define ENTRY(name) \
    ".p2align 4\n.globl " NAME_OF(name) "\n.protected " NAME_OF(name) "\n" \
    ".type " NAME_OF(name) ", @function\n" NAME_OF(name) ":\n.cfi_startproc\n"
#define END(name) ".cfi_endproc\n.size " NAME_OF(name) ", . - " NAME_OF(name) "\n"

__asm__(
    ".pushsection .text\n"
    ".set saved, 9 * 8\n"
    ".macro save step=8\n"
    ".irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
    "    push %\\name\n"
    "    .cfi_adjust_cfa_offset \\step\n"
    ".endr\n.endm\n"
    ".macro restore step=8\n"
    ".irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"
    "    pop %\\name\n"
    "    .cfi_adjust_cfa_offset -\\step\n"
    ".endr\n.endm\n"

    /* Called, with the block pushed. */
    ENTRY(SAMPLER_ON_FREE)
    "    .cfi_undefined rip\n"
    "    save\n"
    "    mov saved + 8(%rsp), %rdi\n"
    "    call report_free\n"
    "    restore\n"
    "    ret\n"
    END(SAMPLER_ON_FREE)

    /*
     * Jumped to, once the frame has been moved. On the stack are where the stub goes on, the
     * distance from there to the space that was made, and a struct hooked_call. The stub makes the
     * return address that it gets here the function's own.
     */
    ENTRY(SAMPLER_ON_CALL)
    "    .cfi_remember_state\n"
    "    .cfi_undefined rip\n"
    "    save\n"
    "    lea saved + 16(%rsp), %rdi\n"
    "    lea saved(%rsp), %rsi\n"
    "    add saved + 8(%rsp), %rsi\n"
    "    call begin_hooked_call\n"
    "    restore\n"
    "    .cfi_restore_state\n"
    "    .cfi_def_cfa_offset " NAME_OF(MOVED_FRAME_BYTES) "\n"
    "    call *(%rsp)\n"
    "    save\n"
    "    lea saved(%rsp), %rdi\n"
    "    mov %rax, %rsi\n"
    "    call end_hooked_call\n"
    "    restore\n"
    "    add $" NAME_OF(MOVED_FRAME_BYTES) " - 8, %rsp\n"
    "    .cfi_def_cfa_offset 8\n"
    "    ret\n"
    END(SAMPLER_ON_CALL)

    /*
     * Called, with two words and a struct hooked_call on the stack. The stub has made rbp a frame
     * pointer of the hooked function, so that unwinders go from here straight to its caller.
     */
    ENTRY(SAMPLER_ON_NEW)
    "    .cfi_def_cfa %rbp, 16\n"
    "    .cfi_offset %rbp, -16\n"
    "    save 0\n"
    "    lea saved + 24(%rsp), %rdi\n"
    "    push %rbx\n"
    "    mov %rsp, %rbx\n"
    "    and $-16, %rsp\n"
    "    call stand_in_for_new\n"
    "    mov %rbx, %rsp\n"
    "    pop %rbx\n"
    "    restore 0\n"
    "    ret\n"
    END(SAMPLER_ON_NEW)
    ".popsection\n");
/* clang-format on */

uintptr_t thread_pointer(void)
{
    uintptr_t pointer;

    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

long advise(uint64_t address, uint64_t length, int advice)
{
    long result = SYS_madvise;

    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(address), "S"(length), "d"((long)advice)
                     : "rcx", "r11", "memory");
    return result;
}
