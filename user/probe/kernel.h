/* Our BPF objects and the maps that they share. Nothing is pinned: all of it goes when we do. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdint.h>

#include "abi.h"
#include "error.h"

struct bpf_code {
    const char *name;
    const char *start;
    const char *end;
};

/* Defines NAME_code, the compiled bpf/NAME.bpf.c. */
#define EMBED_BPF(name)                                                           \
    __asm__(".pushsection .rodata\n.balign 8\n" #name "_start:\n.incbin \"" #name \
            ".bpf.o\"\n" #name "_end:\n.popsection");                             \
    extern const char name##_start[] __attribute__((visibility("hidden")));       \
    extern const char name##_end[] __attribute__((visibility("hidden")));         \
    const struct bpf_code name##_code = {#name, name##_start, name##_end}

extern const struct bpf_code process_code;

struct capacity {
    uint32_t blocks;
    uint32_t stacks;
    uint32_t processes;
};

struct kernel {
    struct control *control;
    struct capacity capacity;
    bool multi_links;
    GHashTable *maps;     /* name -> descriptor */
    GHashTable *objects;  /* name -> struct bpf_object */
    GPtrArray *lifecycle; /* struct bpf_link */
    int command_program;
};

struct kernel *kernel_open(struct capacity capacity, GError **error);
void kernel_free(struct kernel *kernel);

/* Starts following forks, execs and exits. */
bool kernel_watch_processes(struct kernel *kernel, GError **error);
/* Attaches a program to the tracepoint that its section names, until kernel_free(). */
bool kernel_trace(struct kernel *kernel, const struct bpf_code *code, const char *name,
                  GError **error);
/* Loads the object when first asked. A program is made for one kind of link. -1 on failure. */
int kernel_program(struct kernel *kernel, const struct bpf_code *code, const char *name,
                   bool for_multi_link, GError **error);
/* Loads the object, for its maps. */
bool kernel_load(struct kernel *kernel, const struct bpf_code *code, GError **error);
/* -1 unless an object that is loaded has it. */
int kernel_map(const struct kernel *kernel, const char *name);

uint32_t kernel_command(const struct kernel *kernel, enum command command, uint64_t argument,
                        uint32_t image);
void kernel_set(const struct kernel *kernel, uint32_t pid, uint32_t image, enum setting setting,
                uint64_t value);
/* The module that the probes know the file as, or 0. */
uint32_t kernel_identify(const struct kernel *kernel, int fd, struct module_key *key);

bool kernel_add_table(const struct kernel *kernel, uint32_t module, const GArray *rows);
void kernel_drop_module(const struct kernel *kernel, uint32_t module, const struct module_key *key);

typedef void entry_visitor(void *data, const void *key, const void *value);

/* Calls `visit` on each entry of a hash map, read in batches. */
void kernel_read_map(const struct kernel *kernel, const char *name, size_t key_size,
                     size_t value_size, entry_visitor *visit, void *data);
/* Likewise, and removes them. */
void kernel_drain_map(const struct kernel *kernel, const char *name, size_t key_size,
                      size_t value_size, entry_visitor *visit, void *data);
struct cost kernel_cost(const struct kernel *kernel);
