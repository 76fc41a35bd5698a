/*
 * A thread of another process that is held in user space, and makes system calls for us. It never
 * runs the target's code or uses its stack meanwhile, and goes on by itself if we die.
 *
 * An error is a cause, which follows "as".
 */
#pragma once

#include "error.h"
#include "target/image.h"

struct entry;

/* The first system call of an entry that the process's seccomp filters do not allow, or NULL. */
const char *entry_forbidden_call(const GPtrArray *filters);

/* Whether we have the right to enter, and the process is neither stopped nor traced. */
bool entry_is_allowed(const struct image *image, GError **error);
/* Does what is slow, and leaves the thread alone. NULL on failure. */
struct entry *entry_prepare(const struct image *image, pid_t tid, GError **error);
/* Lets the thread go on from where it was taken. */
void entry_end(struct entry *entry);

/* The process's mappings as it was prepared, and those made since: struct vma, by address. */
const GArray *entry_mappings(const struct entry *entry);
/* Reads them again, as the other threads go on mapping. */
void entry_reread_mappings(struct entry *entry);
/* /proc/TID/mem. Some kernels let only a tracer write code, so only for that thread. */
int entry_memory(const struct entry *entry);

/*
 * The thread must be in user space or about to return there, or a wait would be cut short. There is
 * no error if the thread ends, or stops for another cause.
 */
bool entry_stop(struct entry *entry, GError **error);
/* Takes the stopped thread back to the registers of its last trap. The rest need this first. */
bool entry_take(struct entry *entry, const uint64_t registers[TRAP_FRAME_WORDS], GError **error);

/* Maps `code` on new pages at `address`, which is aligned. Fails if anything is there. */
bool entry_map_code(struct entry *entry, uint64_t address, const void *code, size_t size,
                    GError **error);
/* `wiped` is a part of its .bss that forked children get as zeros. Returns the copy's descriptor.
 */
int entry_map_library(struct entry *entry, struct binary *library, const char *name,
                      struct range wiped, GError **error);

typedef struct entry Entry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Entry, entry_end)
