/*
 * One ELF file for our processor. Its content is untrusted and may change under us, so it is read,
 * never mapped. An address here is one of the file's own, before relocation.
 */
#pragma once

#include <gelf.h>

#include "containers.h"

/* The most that is read of one file's symbols, or of its DWARF. */
#define MAX_TABLE_BYTES (1ULL << 30)

struct range {
    uint64_t start;
    uint64_t end;
};

struct binary {
    int fd;
    Elf *elf;
    uint64_t size;
    struct timespec modified;
    uint64_t entry;
    GArray *segments;          /* GElf_Phdr, of every type */
    GArray *functions;         /* struct range, sorted: what .eh_frame covers */
    struct binary *debug;      /* the separate debug file, or NULL */
    struct binary *supplement; /* what dwz moved out of this file's DWARF, or NULL */

    /* Where its .dwo files are sought, if it may have any. */
    int root;
    char *directory;

    bool is_oversized; /* some of its symbols or DWARF were left out */
    bool is_asked_for; /* its debug file, of a debuginfod */
    bool lacks_split;  /* a .dwo file was not found */

    /* Made when first needed. */
    struct symbols *symbols;
    struct source_index *source;
    struct variable_index *variables;
    struct call_frames *call_frames;
    struct {
        uint64_t start;
        size_t length;
        uint8_t bytes[4096];
    } window;
};

/* Takes over `fd`, also when it returns NULL because that is no such file, or is -1. */
struct binary *binary_open(int fd);
void binary_free(struct binary *binary);
/* Takes over `debug`, for a file that had no DWARF. Its symbols are then read anew. */
void binary_replace_debug(struct binary *binary, struct binary *debug);

/*
 * A second handle, whose data elf_end() frees. It lacks the sections that `is_unwanted` names, and
 * those that would take too much memory. NULL once other code has overwritten the file.
 */
Elf *binary_reopen(struct binary *binary, bool (*is_unwanted)(const char *section));

/* The most memory that its DWARF takes once it is read. */
uint64_t binary_dwarf_bytes(const struct binary *binary);

const GElf_Phdr *binary_segment(const struct binary *binary, uint32_t type);
const GElf_Phdr *binary_segment_at(const struct binary *binary, uint64_t address);
bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset);
/* For offsets in code only: other segments may share a page of the file. */
bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address);
bool binary_read(const struct binary *binary, uint64_t address, void *to, size_t size);
/* Code from `address` on, valid until the next call. NULL outside executable segments. */
const uint8_t *binary_code(struct binary *binary, uint64_t address, size_t *length);

/* NULL if it is absent or has no content. `header` may be NULL. */
Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header);
bool binary_is_go(const struct binary *binary);
/* The range of binary->functions that holds `address`, or NULL. */
const struct range *binary_function_at(const struct binary *binary, uint64_t address);

/* For arrays whose elements begin with a uint64_t. */
int compare_starts(const void *a, const void *b);
/* The last element of such a sorted array that starts at or before `address`, or NULL. */
void *last_starting_by(const GArray *array, uint64_t address);
