/*
 * A dozen native frames lead to a thread's outermost call of the evaluator, and seldom change.
 * Seeing that their return addresses are still in place costs far less than unwinding them again.
 */
#pragma once

#include "arch_walk.h"
#include "python/thread.h"

/* Completes a walk at the boundary with the cached frames, omitting the interpreter's own. */
__noinline int recall_outer_frames(struct outer_frames *outer, struct walk *walk)
{
    if (!outer || !walk || !RETURN_SLOT_IS_FIXED)
        return false;
    __u64 start = walk->window_start, length = outer->end - outer->boundary + 8, changed = 0;
    const __u64 *words = walk->window;

    /* The unwinder's window stays where it is, as the evaluator's record is read from it next. */
    if (return_slot_below(outer->boundary) < start ||
        return_slot_below(outer->end) - start >= walk->window_length) {
        start = return_slot_below(outer->boundary);
        words = outer->window;
        barrier_var(length);
        if (length > WINDOW_BYTES || !read_user(outer->window, length, start))
            return false;
    }
    for (__u32 i = 0; i < MAX_OUTER_FRAMES && i < outer->count; i++)
        changed |= words[(return_slot_below(outer->frames[i].sp) - start) % WINDOW_BYTES / 8] ^
                   outer->frames[i].pc;
    if (changed)
        return false;
    walk->end = STACK_WHOLE;
    for (__u32 i = 1; i <= MAX_OUTER_FRAMES && i <= outer->foreign_count; i++) {
        const struct placed_frame *next =
            &outer->foreign[(outer->foreign_count - i) % MAX_OUTER_FRAMES];

        walk->at.sp = next->sp;
        if (!push_frame(walk, next->frame))
            break;
    }
    walk->at.sp = outer->end;
    return true;
}

struct outer_keeping {
    struct outer_frames *outer;
    struct walk *walk;
    __u64 module;
};

static long keep_outer_frame(__u64 step, struct outer_keeping *keeping)
{
    struct outer_frames *outer = keeping->outer;
    struct walk *walk = keeping->walk;
    __u64 index = walk->depth - step - 1, count = outer->count, foreign = outer->foreign_count;

    barrier_var(index);
    if (index >= MAX_FRAMES || count >= MAX_OUTER_FRAMES || foreign >= MAX_OUTER_FRAMES)
        return 1;
    __u64 sp = walk->frame_sp[index], frame = walk->frames[index];

    if (sp <= outer->limit || outer->end - sp >= WINDOW_BYTES - 8 ||
        !read_stack(walk, return_slot_below(sp), &outer->frames[count].pc))
        return 1;
    outer->boundary = outer->frames[count].sp = sp;
    outer->count = count + 1;
    if (FRAME_MODULE(frame) != keeping->module) {
        outer->foreign[foreign] = (struct placed_frame){frame, sp};
        outer->foreign_count = foreign + 1;
    }
    return 0;
}

/* Caches the outer frames of a complete stack, outermost first. */
__noinline int keep_outer_frames(struct outer_frames *outer, struct walk *walk, __u32 module)
{
    struct outer_keeping keeping = {outer, walk, module};

    if (!outer || !walk)
        return 0;
    outer->boundary = outer->count = outer->foreign_count = 0;
    outer->end = walk->at.sp;
    outer->salt = walk->salt;
    if (walk->end == STACK_WHOLE && outer->limit && walk->depth)
        bpf_loop(walk->depth - 1, keep_outer_frame, &keeping, 0);
    return 0;
}

struct inner_walk {
    struct thread *thread;
    __u64 boundary;
    __u64 ended;
};

static long walk_inner_frames(__u64 step, struct inner_walk *inner)
{
    if (inner->thread->walk.at.sp >= inner->boundary)
        return 1;
    inner->ended = walk_frames(step, &inner->thread);
    return inner->ended != 0;
}

/* True if the stack ended first. */
__noinline int walk_to_boundary(struct thread *t, __u64 boundary)
{
    struct inner_walk inner = {t, boundary, false};

    if (t)
        bpf_loop(MAX_FRAMES + 1, walk_inner_frames, &inner, 0);
    return inner.ended != 0;
}

/* As begin_walk() and walk_native_frames(), for a site in the interpreter, which is `module`. */
static __always_inline void walk_interpreter_stack(const struct hit *hit,
                                                   struct outer_frames *outer, __u32 module,
                                                   struct frame_registers from)
{
    struct walk *walk = &hit->thread->walk;
    __u64 boundary = outer->salt == hit->process->salt ? outer->boundary : 0;

    begin_walk(walk, from, hit->process->salt);

    /* The unwinder's fast path stops where its window does. */
    __u64 copied = walk->window_length, room = boundary - walk->window_start;

    if (room < copied)
        walk->window_length = room;
    bool ended = walk_plain_frames(walk);

    walk->window_length = copied;
    if (!ended && walk->at.sp < boundary) {
        walk->extent = boundary;
        if (room < copied)
            walk->window_length = room;
        ended = walk_to_boundary(hit->thread, boundary);
    }
    if (ended || walk->at.sp != boundary || !recall_outer_frames(outer, walk)) {
        if (!ended)
            walk_remaining_frames(hit->thread);
        keep_outer_frames(outer, walk, module);
    }
    walk->extent = walk->end == STACK_WHOLE ? walk->at.sp : 0;
}
