/* The Julia runtime's state, shared by the files of this folder alone. */
#pragma once

#include "julia/abi.h"
#include "julia/julia.skel.h"
#include "runtime/language.h"

extern const struct bpf_code julia_code;

/* The strings are the profile's. */
struct method {
    const char *module;
    const char *name;
    const char *file; /* NULL for code at top level */
    int line;
};

struct compiled_method {
    uint64_t start;
    struct method method;
};

enum julia_role {
    ROLE_RUNTIME,     /* libjulia-internal */
    ROLE_COMPILER,    /* libjulia-codegen */
    ROLE_LOADER,      /* libjulia */
    ROLE_PRECOMPILED, /* the system image or a package's */
};

/* A module's source_data, if it is part of Julia. */
struct julia_module {
    enum julia_role role;
    int major, minor;    /* of a runtime */
    bool counts_objects; /* likewise */
    bool counts_tasks;
    bool sees_collections;
    bool has_methods; /* of a precompiled file: its methods were read from some process */
    guint count;
    struct compiled_method functions[]; /* sorted: precompiled methods, or a runtime's allocators */
};

struct julia {
    const struct context *context;
    GHashTable *module_of_file; /* a source file -> the module of a method that it defines */
};

/* An image's source_data. */
struct julia_process {
    struct julia *julia;
    struct image *image;
    int minor;
    struct mapping runtime; /* of libjulia-internal; its module is NULL until that is found */
    uint64_t small_types;
    uint64_t registry;

    GHashTable *batch;    /* address -> struct julia_object, while a root is open; else NULL */
    GHashTable *symbols;  /* address -> text */
    GHashTable *modules;  /* address -> full name, of permanent ones */
    GHashTable *types;    /* tag -> name, likewise */
    GHashTable *type_ids; /* a row's type -> name */
    GHashTable *frames;   /* raw frame -> GPtrArray of struct frame */
    struct jit *jit;
    GArray *noted; /* untyped.c */

    uint64_t gc_counters;
    struct julia_gc_counters gc_start;
    int gc_last_listed;
    struct gc_figures *gc;
};

static inline struct julia_module *julia_module(const struct module *module)
{
    return module->source_data[ORIGIN_JULIA];
}

#define JULIA_MAP(process, map) MAP((process)->julia->context->kernel, julia, map)

/* probes.c: recognising Julia's files, and where to probe them. */
bool julia_is_loader(struct binary *binary);
void julia_plan(const struct context *context, struct module *module, GArray *probes);

/* copies.c: what the probes have copied. */
/* Takes a root's copies out of the kernel, for julia_read(). False if there is no such root. */
bool julia_open_root(struct julia_process *process, enum julia_root_kind kind, uint64_t value,
                     struct julia_root *root);
void julia_close_root(struct julia_process *process);
bool julia_read_copy(const struct julia_process *process, uint64_t address,
                     struct julia_object *object);
void julia_drop_copies(const struct julia_process *process);

/* objects.c: reading objects, from the open root's copies or else from the process. */
/* 0 if it cannot be read. */
uint64_t julia_word(const struct julia_process *process, uint64_t address);
bool julia_read(const struct julia_process *process, uint64_t address, struct julia_object *object);
bool julia_read_as(const struct julia_process *process, uint64_t address, enum julia_tag tag,
                   struct julia_object *object);
/* Each gives a string of the profile, or NULL if the object is not what it should be. */
const char *julia_symbol(struct julia_process *process, uint64_t address);
const char *julia_module_name(struct julia_process *process, uint64_t address);
/* The method of a CodeInstance or MethodInstance. */
bool julia_method(struct julia_process *process, uint64_t code, struct method *method);

/* types.c: each gives a string of the profile, or NULL. */
const char *julia_type_name(struct julia_process *process, uint64_t tag);
const char *julia_row_type(struct julia_process *process, uint64_t type);

/* untyped.c: the objects that wait in the kernel for their type. */
GArray *julia_new_notes(void);
void julia_poll_untyped(struct julia_process *process, bool last);
void julia_drop_untyped(struct julia_process *process);

/* jit.c: code compiled in the process. */
struct jit *jit_new(void);
void jit_free(struct jit *jit);
bool jit_is_empty(const struct jit *jit);
/* Learns every function, and with `debug_data` every object file too. */
void jit_learn_all(struct julia_process *process, bool debug_data);
const struct method *jit_method(struct julia_process *process, uint64_t address);
/* Fetches the method and debug data of the code at `address`. */
void jit_learn(struct julia_process *process, uint64_t address);
/* The debug data for `address`, valid until the next call, or NULL. `offset` is in its section. */
struct binary *jit_binary(struct julia_process *process, uint64_t address, uint64_t *offset);

/* precompiled.c: code compiled ahead of time. */
void julia_learn_precompiled(struct julia_process *process);
const struct method *julia_function_at(const struct module *module, uint64_t address);

/* frames.c */
bool julia_name_frame(struct julia_process *process, uint64_t raw, GPtrArray *frames);
void julia_edit_stack(GPtrArray *frames);

/* gc.c */
void julia_start_gc(struct julia_process *process, const struct mapping *runtime);
/* The number of collections since the process began; 0 if it cannot be read. */
int julia_collections(const struct julia_process *process);
void julia_end_gc(struct julia_process *process);
void julia_poll_gc(struct julia_process *process);
void julia_collected(struct julia_process *process, const struct julia_gc_event *event);
