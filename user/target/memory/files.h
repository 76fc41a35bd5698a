/* The program and the libraries that a process has loaded. */
#pragma once

#include "target/memory/space.h"

struct loaded_file {
    struct range data; /* its static variables */
    uint64_t bias;
    Elf64_Phdr tls; /* the segment of its thread-local variables; or zeros */
    char *name, *path;
    uint64_t code; /* an address in one of its mappings */
    bool is_program, is_libc;
    bool is_tried; /* file_binary() has tried to open it */
    struct binary *binary;
    GArray *arrays; /* struct range: the first and last of nameless pointers that share a holder */
    GHashTable *shared; /* which owns the binary; or NULL */
};

/* struct loaded_file, by address. */
GArray *files_list(struct space *space);
/* Before any is opened. `binaries` keeps each struct binary by a string, for the next list. */
void files_share_binaries(GArray *files, GHashTable *binaries);
/* Opens the file when first needed. NULL if that fails. */
struct binary *file_binary(const struct space *space, struct loaded_file *file);
/* The file whose code, constants or variables are at `address`; or NULL. */
struct loaded_file *file_at(const GArray *files, uint64_t address);
struct loaded_file *file_with_data_at(const GArray *files, uint64_t address);
/* A new string, "module:symbol"; or NULL. The arguments are those of binary_name_at(). */
char *file_name_variable(const struct loaded_file *file, int type, uint64_t address);
