/*
 * Our BPF objects, each loaded through its skeleton when first needed, and the maps that they
 * share. Nothing is pinned: all of it goes when we do.
 */
#pragma once

#include <stdint.h>

#include "error.h"
#include "probe/maps.h"
#include "registry.h"

#define SHARED_MAP_NUMBER(map) SHARED_##map,

enum shared_map {
    STACK_MAPS(SHARED_MAP_NUMBER) MAX_SHARED_MAPS
};

struct opened_object {
    void *typed; /* the struct NAME_bpf that bpftool generates */
    struct bpf_object_skeleton *skeleton;
    struct bpf_map *shared[MAX_SHARED_MAPS]; /* in the order of STACK_MAPS */
};

/* One compiled bpf/FOLDER/NAME.bpf.c. */
struct bpf_code {
    const char *name;
    struct opened_object (*open)(const struct config *config,
                                 const struct bpf_object_open_opts *options);
};

/* Defines NAME_code, after NAME.skel.h. `SHARED` is CORE_MAPS or STACK_MAPS. */
#define DEFINE_BPF_CODE(name, SHARED) DEFINE_BPF_CODE_WITH(name, SHARED, (void)0)
/* `set_up` can size the maps of `object`, which is not yet loaded, by `config`. */
#define DEFINE_BPF_CODE_WITH(name, SHARED, set_up)                                      \
    static struct opened_object open_##name(const struct config *config,                \
                                            const struct bpf_object_open_opts *options) \
    {                                                                                   \
        struct name##_bpf *object = name##_bpf__open_opts(options);                     \
                                                                                        \
        if (!object)                                                                    \
            return (struct opened_object){0};                                           \
        object->rodata->config = *config;                                               \
        set_up;                                                                         \
        return (struct opened_object){object, object->skeleton, {SHARED(SHARED_MAP)}};  \
    }                                                                                   \
    const struct bpf_code name##_code = {#name, open_##name}
#define SHARED_MAP(map) object->maps.map,

/* A member of a skeleton's `progs`. It can be named before its object is loaded. */
struct program {
    const struct bpf_code *code;
    size_t member;
};

#define PROGRAM(name, member) \
    ((struct program){&name##_code, offsetof(struct name##_bpf, progs.member)})
/* A struct bpf_map *, or NULL until its object is loaded. */
#define MAP(kernel, name, map) \
    kernel_map(kernel, &name##_code, offsetof(struct name##_bpf, maps.map))

extern const struct bpf_code process_code;

struct capacity {
    uint32_t blocks;
    uint32_t stacks;
    uint32_t processes;
};

/* `ahead`, if not NULL, lists code to start loading at once, up to a NULL. It all has STACK_MAPS.
 */
struct kernel *kernel_open(struct capacity capacity, struct config config,
                           const struct bpf_code *const *ahead, GError **error);
void kernel_free(struct kernel *kernel);
bool kernel_has_multi_links(const struct kernel *kernel);

bool kernel_load(struct kernel *kernel, const struct bpf_code *code, GError **error);
const struct bpf_map *kernel_map(const struct kernel *kernel, const struct bpf_code *code,
                                 size_t member);
/* From whichever object has it; NULL until one is loaded. */
const struct bpf_map *kernel_shared_map(const struct kernel *kernel, enum shared_map map);
/* Its descriptor, or -1. A uprobe program is loaded for one kind of link. */
int kernel_program(struct kernel *kernel, struct program program, bool for_multi_link,
                   GError **error);
/* Attaches it to the tracepoint that its section names, until kernel_untrace(). */
bool kernel_trace(struct kernel *kernel, struct program program, GError **error);
/* The same, for a program that serves several. */
bool kernel_trace_at(struct kernel *kernel, struct program program, const char *tracepoint,
                     GError **error);
/* Detaches the code's programs from their tracepoints, the last first. */
void kernel_untrace(struct kernel *kernel, const struct bpf_code *code);
/* Runs it once, on `context`. Returns its result, or -1. */
int64_t kernel_run(struct kernel *kernel, struct program program, const void *context, size_t size);

/* A new descriptor from which to read what an iterator writes, or -1. */
int kernel_iterate(struct kernel *kernel, struct program program, union bpf_iter_link_info which);

/* Starts following forks, execs and exits. */
bool kernel_watch_processes(struct kernel *kernel, GError **error);
/* A new table of the images that are running: id -> pid. */
GHashTable *kernel_list_images(const struct kernel *kernel);
bool kernel_follows(const struct kernel *kernel, uint32_t pid);
uint32_t kernel_command(struct kernel *kernel, enum command command, uint64_t argument,
                        uint32_t image);
/* `setting` is an enum setting, or what SETTING() gives. */
void kernel_set(struct kernel *kernel, uint32_t pid, uint32_t image, unsigned setting,
                uint64_t value);

void kernel_set_counting(struct kernel *kernel, bool enabled);
/* Likewise for the uprobes alone: pages are followed either way. */
void kernel_set_probing(struct kernel *kernel, bool enabled);
/* Whether, while nothing is counted, a block that is freed still leaves the ledger. */
void kernel_set_forgetting(struct kernel *kernel, bool forgets);
/* Whether a traced thread stops when it has loaded code. */
void kernel_set_holding(struct kernel *kernel, bool hold);
/* Whether a thread may wait at a bell. */
void kernel_set_answering(struct kernel *kernel, bool answers);
/* How often the probes have been detached for a while. */
uint32_t kernel_pauses(const struct kernel *kernel);
/* For this folder alone. Only a metered run has the second. */
struct control *kernel_control(const struct kernel *kernel);
struct burst_control *kernel_burst_control(const struct kernel *kernel);
