/* What the CPython probes and user/runtime/python share. */
#pragma once

#include <stdbool.h>

#include "python/fixed.h"
#include "registry.h"

/* ---- One build of the interpreter ---- */

/* Where pymalloc has its lists of pools. */
enum pools_home {
    POOLS_STATIC = 1,
    POOLS_IN_INTERPRETER, /* at interp_pools */
    POOLS_BY_POINTER,     /* from the interpreter, at an offset that only the code tells */
};

/* How much the probes copy of a structure. The fields that they use must lie within. */
#define COPIED_STATE_BYTES 128
#define COPIED_FRAME_BYTES 96
#define COPIED_CODE_BYTES 80 /* from code_constant_part */

/*
 * Offsets in CPython's structures, and their properties. user/runtime/python/layouts.c has them.
 * An offset into a copy is a byte, which the verifier needs no test to bound.
 */
struct python_layout {
    __u16 minor;
    __u16 runtime_finalizing, runtime_interpreters, runtime_main;
    __u16 interp_id, interp_next, interp_gc_stats, interp_collecting, interp_pools, interp_features;
    __u16 interp_threads;
    __u16 uses_main_pools; /* the bit, at interp_features */
    __u16 state_next, state_thread;
    __u16 cframe_frame, cframe_previous;
    __u16 code_first_line, code_instructions;
    __u16 code_constant_part; /* COPIED_CODE_BYTES that never change */
    __u16 code_file, code_name, code_qualname, code_line_table;
    __u16 ascii_size, compact_size, string_hash, bytes_data;
    __u16 type_qualname, dict_keys;
    __u16 pool_bytes;
    __u16 pools_to_arenas; /* from the lists of pools to the list of usable arenas */
    /* With has_gc_rings, each generation has a ring of entries, then the index of the newest. */
    __u16 ring_entry_bytes, ring_entry_counts, ring_entry_seconds;
    __u16 young_ring_entries, old_ring_entries;

    __u8 state_interpreter;
    __u8 state_frame;      /* the running frame or, with has_cframes, what has it at cframe_frame */
    __u8 state_base_frame; /* 0 if there is none */
    __u8 frame_code, frame_previous, frame_globals, frame_instruction, frame_slots;
    /* A run of the evaluator ends at a frame whose byte at frame_kind is at least first_end_kind.
     */
    __u8 frame_kind, first_end_kind;
    __u8 string_state, string_form_shift;
    __u8 keys_log_index_bytes, keys_kind, keys_count, keys_indices;
    __u8 entry_bytes, string_entry_bytes; /* of a dict; each ends with the key and the value */
    __u8 pool_free_block, pool_next, pool_size_class, pool_last_offset, pool_header;
    __u8 arena_uncarved, arena_free_pool, arena_bytes;

    __u8 pools;              /* enum pools_home */
    __u8 has_cframes;        /* a thread's state points to a record on the evaluator's stack */
    __u8 marks_entry_frames; /* a run ends at a frame with code, and not at a shim frame */
    __u8 has_code_serials;
    __u8 has_gc_rings; /* of statistics, which include durations */
    __u8 unused[1];
};

/* Where the current thread state is kept. `got` is an entry that the loader fills in. */
enum state_home {
    STATE_GLOBAL,     /* at `got` itself */
    STATE_FIXED_TLS,  /* at the thread pointer + offset */
    STATE_STATIC_TLS, /* at the thread pointer + *got + offset */
    STATE_MODULE_TLS, /* in the TLS block of module got[0], at got[1] + offset */
};

/* Addresses are those of the file. */
struct python_build {
    struct python_layout layout;
    __u64 runtime;
    __u64 state_home;
    __u64 state_got;
    __s64 state_offset;
    __u64 pools; /* this and usable_arenas: only with POOLS_STATIC */
    __u64 usable_arenas;
    __u32 frees;      /* whether frees are tracked */
    __u16 is_sampled; /* so no probe sees a code object or a type take another's address */
    __u16 stops_at_shutdown;
};

/* ---- Sites ---- */

/* scale * register, or scale * the word at register + offset. */
struct python_term {
    __s32 scale; /* 0 if there is no such term */
    __s32 offset;
    __u8 reg;
    __u8 loaded;
    __u16 narrow; /* only the low 32 bits count */
};

/* An argument of the call that a site guards, from the registers at the site. */
struct python_operand {
    struct python_term terms[2];
    __s32 addend;
};

/* How to work out the operands at a site. */
struct python_recipe {
    struct python_operand operands[2];
};

#define MAX_RECIPES 4096

/* A recipe's index, and the branch condition under which the site counts. */
DEFINE_COOKIE(python_cookie, __u16 recipe; __u8 condition; __u8 unused[2]; __u8 op);

/* Operands, in order, are in the comments. */
enum python_op {
    PYTHON_MALLOC,  /* size */
    PYTHON_CALLOC,  /* count, size */
    PYTHON_REALLOC, /* block, size */
    PYTHON_FREE,    /* block */
    PYTHON_CREATE,  /* object */
    PYTHON_DESTROY, /* object */
    PYTHON_OP_COUNT
};

/* ---- Names ---- */

/* The id of a code object or a type is a hash of its description, or one of these. */
enum python_id {
    ID_BUFFER,
    ID_UNKNOWN,
    ID_HIDDEN,      /* the interpreter's internal shim code */
    ID_INTERPRETER, /* replaces the interpreter's frames in a stack with no Python frame */
    ID_TASK,        /* ends the stack of a task's creation */
    ID_FIRST_HASH = 8
};

#define ID_HASH_BITS (59 - POSITION_BITS)
#define ID_IMPORTS (FRAME_IMPORTS >> POSITION_BITS) /* the code is importlib's */
#define PYTHON_FRAME(id, instruction) \
    FRAME(FRAME_PYTHON, (__u64)(id) << POSITION_BITS | (instruction))

#define MAX_NAMES 32768

/* Parts, in order, are in the comments. */
enum python_notice {
    NOTICE_CODE,          /* module, qualified name, file, line table; number: its first line */
    NOTICE_LINES,         /* more of a line table; number: its offset */
    NOTICE_TYPE,          /* module, qualified name, tp_name; number: the bytes before an object */
    NOTICE_PADDING,       /* PYTHON_PADDING was set */
    NOTICE_SHUTDOWN,      /* counting has stopped */
    NOTICE_UNSEEN_FREE,   /* an object was made where the ledger still had another */
    NOTICE_UNSEEN_BLOCKS, /* objects are made in blocks that no probe saw allocated */
};

#define NOTICE_PARTS 4
#define MAX_PART_BYTES 1024

/* Followed by its parts, each padded to whole words. */
struct python_event {
    struct event event; /* value: the id */
    __u32 notice;
    __u32 number;
    __u32 count; /* of parts */
    __u32 table_length;
    struct {
        __u16 length; /* in bytes */
        __u16 width;  /* of a character */
    } parts[NOTICE_PARTS];
};

/* ---- The collector ---- */

#define GENERATIONS 3
/* In cookie.flags: the site comes before the collector's test for a running collection. */
#define GC_MAY_DECLINE 1

struct gc_counts {
    __s64 collections;
    __s64 collected;
    __s64 uncollectable;
};

struct gc_key {
    __u64 image;
    __s64 interpreter;
};

/* The interpreter's own counts, cumulative since its start. */
struct gc_record {
    struct gc_counts first[GENERATIONS];  /* before the first collection that was seen */
    struct gc_counts before[GENERATIONS]; /* before the last one */
    struct gc_counts after[GENERATIONS];
    __s64 timed[GENERATIONS]; /* the collections that pause_ns covers */
    __s64 pause_ns[GENERATIONS];
    __s64 longest_ns[GENERATIONS];
    __u64 started; /* start time of the running collection, or 0 */
    __u32 pauses;  /* control.pauses at that time */
    __u32 has_first;
};

ASSERT_SIZE(struct python_build, 160);
ASSERT_SIZE(struct python_recipe, 56);
ASSERT_SIZE(struct python_event, 72);
ASSERT_SIZE(struct gc_key, 16);
ASSERT_SIZE(struct gc_record, 304);
