/*
 * Where each version of CPython has its private fields, for probes and snapshots alike. What no
 * version can move is in bpf/python/fixed.h.
 */
#pragma once

#include "containers.h"
#include "python/abi.h"

#define MAX_POOL_BYTES 16384 /* a snapshot copies each pool whole */

/* No enum here has a 0, so that a row that leaves one out fails the unit test. */

/* What each copy of _Py_NewReference tests. */
enum tracing {
    TRACING_OWN_FLAG = 1, /* tracemalloc's flag, in a variable of its own */
    TRACING_RUNTIME_FLAG, /* that flag, in _PyRuntime */
    TRACING_TRACER,       /* the reference tracer, which is also told of deallocations */
};

/* Where an instance that has no __dict__ yet keeps its attributes. */
enum values_home {
    VALUES_BESIDE_DICT = 1,  /* in an array, whose address is next to the dict's */
    VALUES_IN_PLACE_OF_DICT, /* in an array, whose address less one stands for the dict's */
    VALUES_INLINE,           /* in the instance; every array of values begins with its sizes */
};

/* For finding the places to probe. */
struct site_layout {
    enum tracing tracing;
    uint16_t runtime_state; /* the current thread state, in _PyRuntime; 0 if it is thread-local */
    /* With a tracer: the first release, as in the low half of PY_VERSION_HEX, that tells it all. */
    uint16_t every_free_from;
};

/* For reading objects, beside struct python_layout. */
struct object_layout {
    uint16_t interp_modules;
    uint32_t modules_to_codecs, modules_to_fork, modules_to_exit, modules_to_audit; /* from there */
    uint32_t modules_to_monitors, monitor_count;             /* 0 without sys.monitoring */
    uint32_t modules_to_spare_lists, modules_to_spare_dicts; /* 0 if those are not in arrays */
    uint16_t state_profiler, state_exception, state_context; /* the tracer follows the profiler */
    uint16_t frozen_to_stats; /* from the collector's permanent generation to its statistics */
    uint16_t chunk_previous, chunk_size; /* a chunk has a thread's frames */
    uint16_t frame_function, frame_locals, frame_object, frame_stack_top;
    uint16_t code_constants, code_names, code_flags, code_stack_size, code_slot_count,
        code_slot_names;
    uint16_t generator_state, generator_frame, cleared_state;
    uint16_t function_globals, function_code, function_closure, frame_object_frame, cell_content;
    uint16_t module_dict, type_shared_keys, weak_callback;
    uint16_t tuple_items, list_items, list_capacity, set_mask, set_table;
    uint16_t deque_left_block, deque_left_index, deque_spare_count, deque_spares;
    uint16_t deque_block_items, deque_most_spares;
    uint16_t byte_array_capacity, byte_array_data, byte_array_end;
    uint16_t dict_values, keys_log_size;
    int16_t managed_dict, managed_values; /* the second only with VALUES_BESIDE_DICT */
    /* With VALUES_INLINE, in an array of values; else 0. */
    uint16_t values_capacity, values_are_embedded, values_are_valid, values_items;
    uint16_t pool_in_use, pool_arena, pool_next_offset;
    uint16_t arena_address, arena_free_count, arena_pool_count;
    uint16_t compiled_interning; /* the least state of interning of a name that the compiler saw */
    enum values_home values;
    bool has_stack_pointer;   /* a frame has the address of its stack's top, and not the index */
    bool has_tagged_ints;     /* an int has its sign in the low bits of its length */
    bool has_flags_in_count;  /* in the top of the word that counts references */
    bool has_exit_list;       /* atexit has its callbacks in a list, and not in an array of C's */
    bool has_bytes_in_object; /* a bytearray keeps its content in a bytes object */
};

/* Where _Py_DebugOffsets has the offsets that may move between releases. All 0 if there is none. */
struct published_offsets {
    uint16_t runtime_finalizing, runtime_interpreters;
    uint16_t interp_id, interp_next, interp_threads, interp_modules, interp_gc, gc_collecting;
    uint16_t stats_to_collecting; /* a distance in the collector's state, which is not published */
};

struct cpython {
    struct python_layout common; /* what the BPF programs get */
    struct published_offsets published;
    struct site_layout sites;
    struct object_layout objects;
};

/* From the oldest version to the newest. */
extern const struct cpython cpythons[];
extern const size_t cpython_count;

/* The row for a PY_VERSION_HEX, or NULL. */
const struct cpython *cpython_find(uint32_t version);
/* The versions that have a row, as "OLDEST to NEWEST". */
const char *cpython_versions(void);
