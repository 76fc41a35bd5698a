/*
 * The part of the kernel's BTF that vmlinux.h uses. libbpf searches all of the BTF that it is given
 * for each type of each object, which would be most of the time that loading takes outside the
 * kernel.
 */
#pragma once

/* A file that holds it, or -1 with errno. */
int kernel_types_open(void);
