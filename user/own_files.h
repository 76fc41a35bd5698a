/* Where allocprof's own files are: in a build, once installed, and in the unpacked archive. */
#pragma once

/* The ELF file that this code is in. */
const char *own_program(void);
/* The absolute path of a file that came with the program, or NULL. It is never freed. */
const char *own_file(const char *name);
