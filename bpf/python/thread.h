/* What we keep for each thread of a Python process, and how to find its thread state. */
#pragma once

#include "core/probe.h"
#include "python/abi.h"

#define COPY_WORDS (256 / 8 + 1) /* a word may start at any offset that a byte can hold */
#define FRAME_WINDOW_BYTES 2048
#define MAX_FOREIGN_FRAMES 64
#define MAX_OUTER_FRAMES 16
#define KNOWN_CFRAMES 32
#define MAX_SEARCHED_STATES 4096

/* A position in the walk of Python frames. */
struct python_position {
    __u64 frame;
    __u64 cframe;
    __u64 hash;
    __u64 depth;
};

/* The thread's last call of the object allocator. */
struct python_request {
    __u64 address; /* 0 if pymalloc passes the request to malloc */
    __u64 size;
    __u64 site;
    __u64 row;
    __s64 peak_before; /* of that row */
    __u64 pool_list;   /* if not 0, `address` is a placeholder until this list has a pool */
    __u32 hit;
};

struct placed_frame {
    __u64 frame;
    __u64 sp;
};

/* The native frames outside the thread's outermost call of the evaluator. See outer.h. */
struct outer_frames {
    __u64 limit;    /* the frames lie above this address */
    __u64 boundary; /* the sp of the innermost, or 0 if none are kept */
    __u64 end;      /* the sp of the outermost */
    __u64 salt;
    __u32 count;
    __u32 foreign_count;
    struct {
        __u64 sp, pc;
    } frames[MAX_OUTER_FRAMES];
    struct placed_frame foreign[MAX_OUTER_FRAMES]; /* those that are not the interpreter's */
    __u64 window[WINDOW_BYTES / 8];
};

struct python_thread {
    struct python_build build;
    __u64 bias;
    __u64 name_space; /* mixed with addresses to make keys for python_names */
    __u32 image;
    __u32 module;
    __u64 dtv_stride;
    __u64 state_slot;
    __u64 last_state;
    __u64 has_searched; /* for it, in the interpreter's list */
    __u64 interpreter;  /* these three are from the thread state */
    __u64 top_frame;
    __u64 base_frame; /* runs no code, and ends every stack; or 0 */
    struct python_request request;
    __u64 unseen_blocks;    /* consecutive strings that had no known block */
    __u64 copy[COPY_WORDS]; /* see copy_structure() */

    struct outer_frames outer;
    struct known_cframe {
        __u64 stack; /* a hash of the native stack */
        __u64 cframe;
    } known_cframes[KNOWN_CFRAMES];

    /* The stack being taken. */
    struct python_position at;
    struct python_position run; /* where the frames of this call of the evaluator began */
    __u64 foreign_limit;        /* native frames below this address come next */
    __u64 stack_start;
    __u32 foreign_count;
    __u32 foreign_next;
    __u32 kept;
    __u32 scanned;
    struct placed_frame foreign[MAX_FOREIGN_FRAMES];
    __u64 window_start;
    __u64 window_frames; /* a frame is in the window if it starts less than this far into it */
    __u64 window[FRAME_WINDOW_BYTES / 8 + COPY_WORDS]; /* with room for the last frame's fields */
};

THREAD_MAP(python_threads, struct python_thread);
HASH_MAP(python_builds, __u32, struct python_build, 1 << 10);

/* The field of this type in a copy, at an offset from the layout. */
#define FIELD(type, copy, offset) (*(const type *)((const __u8 *)(copy) + (__u8)(offset)))

/* Reads several fields for the cost of one. The copy lasts until the next call. */
static __always_inline bool copy_structure(struct python_thread *py, __u64 address, __u64 size)
{
    return read_user(py->copy, size, address);
}

static __always_inline struct python_thread *python_thread(const struct hit *hit)
{
    const struct python_settings *settings = &hit->process->inherited.python;
    __u32 module = settings->module;
    struct python_thread *py = module ? THREAD_VALUE(python_threads) : NULL;

    if (!py) {
        if (module)
            count_loss(hit->control, LOSS_THREADS);
        return NULL;
    }
    /* While a process had no probes, any address may have been reused. */
    __u64 name_space =
        mix(mix(hit->process->setting[SETTING_EPOCH], (__u64)hit->thread->image << 32),
            hit->control->pauses);

    if (py->name_space == name_space)
        return py;
    struct python_build *build = bpf_map_lookup_elem(&python_builds, &module);

    if (!build)
        return NULL;
    py->build = *build;
    py->build.frees &= !hit->control->frees_have_ended;
    py->bias = settings->bias;
    py->dtv_stride = settings->dtv_stride;
    py->name_space = name_space;
    py->image = hit->thread->image;
    py->module = module;
    py->state_slot = py->last_state = py->has_searched = py->unseen_blocks = 0;
    py->request = (struct python_request){};
    return py;
}

static __always_inline __u64 find_state_slot(const struct python_thread *py)
{
    __u64 got = py->bias + py->build.state_got, base = thread_pointer();

    switch (py->build.state_home) {
    case STATE_GLOBAL:
        return got;
    case STATE_STATIC_TLS:
        base += read_word(got);
        break;
    case STATE_MODULE_TLS:
        base = read_word(dtv_at(base) + read_word(got) * py->dtv_stride);
        base += read_word(got + 8);
        break;
    default:
        break;
    }
    return base + py->build.state_offset;
}

static __always_inline bool is_own_state(const struct python_thread *py, __u64 state)
{
    return state && read_word(state + py->build.layout.state_thread) == own_pthread();
}

static long try_next_state(__u64 step, struct python_thread **context)
{
    struct python_thread *py = *context;

    if (!py->last_state || is_own_state(py, py->last_state))
        return 1;
    py->last_state = read_word(py->last_state + py->build.layout.state_next);
    return 0;
}

/* For a thread that we first meet without the GIL. */
__noinline int search_for_state(struct python_thread *py)
{
    if (!py)
        return 0;
    __u64 head = py->bias + py->build.runtime + py->build.layout.runtime_interpreters;

    py->has_searched = true;
    py->last_state = read_word(read_word(head) + py->build.layout.interp_threads);
    bpf_loop(MAX_SEARCHED_STATES, try_next_state, &py, 0);
    return 0;
}

/* Sets py->interpreter and py->top_frame, or zeroes them. True if the thread has a state. */
__noinline int load_state(struct python_thread *py, int holds_gil)
{
    if (!py)
        return false;
    __u64 slot = py->state_slot ? py->state_slot : find_state_slot(py), state = read_word(slot);
    const struct python_layout *layout = &py->build.layout;

    py->interpreter = py->top_frame = 0;
    /* Without the GIL, the slot is empty or is another thread's. */
    if (!holds_gil && !is_own_state(py, state)) {
        state = is_own_state(py, py->last_state) ? py->last_state : 0;
        slot = py->state_slot;
    }
    if (!state || !copy_structure(py, state, COPIED_STATE_BYTES))
        return false;
    py->state_slot = slot;
    py->last_state = state;
    py->interpreter = FIELD(__u64, py->copy, layout->state_interpreter);
    py->top_frame = FIELD(__u64, py->copy, layout->state_frame);
    py->base_frame =
        layout->state_base_frame ? FIELD(__u64, py->copy, layout->state_base_frame) : 0;
    return true;
}
