/* What generic code must know of x86-64. Only macros, as BPF programs include this file too. */
#pragma once

#define PROCESSOR_NAME "x86-64"

/* ---- Memory ---- */

#define PAGE_BITS 12
#define PAGE_BYTES (1ULL << PAGE_BITS)
#define ADDRESS_BITS 47 /* of an address in user space */
#define RED_ZONE 128    /* the bytes below the stack pointer that a function may use */
/* Bounds on what lies around the thread pointer: thread-local variables, and libc's record. */
#define BELOW_THREAD_POINTER 65536
#define ABOVE_THREAD_POINTER 4096
#define RECORD_TO_STACK_END PAGE_BYTES /* at most, for a thread that was created */

/* ---- Registers and instructions ---- */

#define REGISTER_COUNT 16
#define PRESERVED_REGISTER_COUNT 6
#define SCRATCH_REGISTER_COUNT 9
#define INSTRUCTION_ALIGNMENT 1 /* which is the length of a nop too */
#define TRAP_INSTRUCTION "\xcc"
#define TRAP_BYTES 1
#define TRAP_FRAME_WORDS 21 /* the registers that the kernel saves at a trap */
#define TRAP_FRAME_PC 16    /* the index of the instruction pointer among them */
#define JUMP_BYTES 5        /* of the shortest jump that reaches so far: */
#define JUMP_REACH 0x7fff0000ULL
#define CONDITION_ALWAYS 16 /* in a cookie; the others are those of a conditional jump's opcode */

/* ---- DWARF's numbers for registers ---- */

#define DWARF_REGISTER_COUNT 17
#define DWARF_STACK_POINTER 7
#define DWARF_PROGRAM_COUNTER 16
/* In the order of arch_registers.h. */
#define DWARF_PRESERVED_REGISTERS 3, 6, 12, 13, 14, 15
#define DWARF_SCRATCH_REGISTERS 0, 2, 1, 4, 5, 8, 9, 10, 11
/* Those that a perf event samples under this mask, in its order. */
#define SAMPLED_REGISTER_MASK 0xff01ffULL
#define DWARF_SAMPLED_REGISTERS 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15

/* ---- Where --pages attaches; arch_memory.h knows the arguments ---- */

#define FAULT_SECTION "raw_tp"
#define FAULT_TRACEPOINTS "page_fault_kernel", "page_fault_user" /* NULL: as the section says */
#define FLUSH_SECTION "raw_tp/tlb_flush"

/* ---- ELF ---- */

#define ELF_MACHINE EM_X86_64
#define RELOCATION_64 R_X86_64_64
#define RELOCATION_32 R_X86_64_32
#define RELOCATION_RELATIVE R_X86_64_RELATIVE
#define RELOCATION_IRELATIVE R_X86_64_IRELATIVE
#define RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT
