/* The kernel types that differ on x86-64. Only vmlinux.h includes this file. */
#pragma once

struct thread_struct {
    unsigned long fsbase;
};
