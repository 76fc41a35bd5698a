/*
 * Gives a stack its row. As the table fills, new stacks keep fewer of their outer frames, so that
 * running short of room costs detail but not the function that allocated.
 */
#pragma once

#include "core/maps.h"

/* What tells a row from the others of its stack. */
struct row_kind {
    __u64 type;
    __u32 origin;
    __u32 size_class;
};

enum detail {
    KEEP_ALL,
    KEEP_FEW,
    KEEP_LINE,
    KEEP_FUNCTION,
    KEEP_NOTHING,
    DETAIL_COUNT
};

/*
 * A byte for each enum detail: a row of that detail is made only while the table holds fewer than
 * so many eighths of config.max_stacks. Imports give way first, as they make most of the stacks.
 */
#define LIMITS(all, few, line, function, nothing) \
    ((all) | (few) << 8 | (line) << 16 | (__u64)(function) << 24 | (__u64)(nothing) << 32)
#define USUAL_LIMITS LIMITS(8, 12, 15, 16, 0)
#define HEAVY_LIMITS LIMITS(10, 13, 15, 16, 0)
#define IMPORT_LIMITS LIMITS(2, 0, 4, 6, 16)
#define HEAVY_IMPORT_LIMITS LIMITS(7, 0, 13, 0, 16)
/* An allocation is heavy with a chance of its size over this, so a stack that matters soon is. */
#define HEAVY_BYTES 65536

static __always_inline __u32 size_class(__u64 size)
{
    __u64 bits = size ? size - 1 : 0;

    /* Smear the highest bit down and count the ones: branches would multiply the verifier's work.
     */
    for (int shift = 1; shift < 64; shift *= 2)
        bits |= bits >> shift;
    return 1 + __builtin_popcountll(bits);
}

static __always_inline struct row_kind kind_of_row(__u8 origin, __u64 type, __u64 size)
{
    return (struct row_kind){type, origin, config.by_size ? size_class(size) : 0};
}

static __always_inline __u64 key_of(const struct thread *t, const struct row_kind *kind, __u64 hash,
                                    __u32 end)
{
    __u64 key = mix(hash, (__u64)t->image << 32 | t->tid * config.by_thread);

    return mix(mix(key, kind->type), kind->origin << 16 | kind->size_class << 8 | end) | 1;
}

/* For the whole of the stack just taken. */
static __always_inline __u64 row_key(const struct thread *t, const struct row_kind *kind)
{
    return key_of(t, kind, t->walk.hash, t->walk.end);
}

static long merge_frame_bits(__u64 index, struct walk **walk)
{
    barrier_var(index);
    if (index >= MAX_FRAMES)
        return 1;
    (*walk)->kept.frame_bits |= (*walk)->frames[index];
    return 0;
}

__noinline __u64 limits_for(struct walk *walk, __u64 size)
{
    if (!walk)
        return 0;
    bool is_heavy = bpf_get_prandom_u32() % HEAVY_BYTES < size;

    walk->kept.frame_bits = 0;
    bpf_loop(walk->depth, merge_frame_bits, &walk, 0);
    if (walk->kept.frame_bits & FRAME_IMPORTS)
        return is_heavy ? HEAVY_IMPORT_LIMITS : IMPORT_LIMITS;
    return is_heavy ? HEAVY_LIMITS : USUAL_LIMITS;
}

static long keep_frame(__u64 index, struct walk **walk)
{
    struct kept_stack *kept = &(*walk)->kept;
    __u64 depth = kept->depth;

    barrier_var(index);
    if (index >= MAX_FRAMES || depth >= CHUNK_FRAMES)
        return 1;
    __u64 frame = (*walk)->frames[index];
    bool is_interpreted = FRAME_KIND(frame) >= FRAME_FIRST_INTERPRETED;

    if (is_interpreted ? !kept->interpreted_room : !kept->native_room)
        return is_interpreted;
    if (is_interpreted) {
        kept->interpreted_room--;
        kept->native_room = 0;
        frame |= kept->position_mask;
    } else {
        kept->native_room--;
    }
    kept->chunk.frames[depth] = frame;
    kept->depth = depth + 1;
    kept->hash = mix(kept->hash, frame);
    return 0;
}

/* Fills in walk->kept, after limits_for(). Its frames are in its chunk unless it is whole. */
__noinline int keep_innermost(struct walk *walk, __u32 detail)
{
    if (!walk)
        return 0;
    struct kept_stack *kept = &walk->kept;

    kept->hash = kept->depth = kept->position_mask = 0;
    if (FRAME_KIND(kept->frame_bits) < FRAME_FIRST_INTERPRETED) {
        /* The first few may be wrappers, which only user space can tell. */
        kept->native_room = detail == KEEP_FEW ? 12 : detail == KEEP_LINE ? 5 : 3;
        kept->interpreted_room = 0;
    } else {
        kept->native_room = detail == KEEP_FEW ? 2 : 0;
        kept->interpreted_room = detail == KEEP_FEW ? 4 : detail != KEEP_NOTHING;
        kept->position_mask = detail == KEEP_FUNCTION ? NO_POSITION : 0;
    }
    kept->end = kept->frame_bits & FRAME_IMPORTS ? STACK_IN_IMPORT : STACK_SHORTENED;
    if (detail != KEEP_ALL)
        bpf_loop(walk->depth, keep_frame, &walk, 0);
    if (detail == KEEP_ALL || kept->hash == walk->hash) {
        kept->hash = walk->hash;
        kept->depth = walk->depth;
        kept->end = walk->end;
    }
    return 0;
}

/* The stack goes in first, so that user space never meets a row without one. */
static __always_inline bool insert_row(struct control *c, struct thread *t,
                                       const struct row_kind *kind, __u64 key)
{
    struct walk *walk = &t->walk;
    __u64 *frames = walk->kept.end >= STACK_SHORTENED ? walk->kept.chunk.frames : walk->frames;
    __u32 count = CHUNKS_OF(walk->kept.depth);
    long error = 0;
    struct row *row = &walk->kept.row; /* its counters are never written, and so stay 0 */

    row->type = kind->type;
    row->image = t->image;
    row->pid = t->pid;
    row->tid = config.by_thread ? t->tid : 0;
    row->depth = walk->kept.depth;
    row->end = walk->kept.end;
    row->origin = kind->origin;
    row->size_class = kind->size_class;
    bpf_get_current_comm(row->comm, sizeof(row->comm));
    for (__u32 i = 0; i < CHUNKS_OF(MAX_FRAMES) && i < count && !error; i++) {
        __u64 chunk = CHUNK_KEY(key, i);

        error = bpf_map_update_elem(&chunks, &chunk, frames + i * CHUNK_FRAMES, BPF_ANY);
    }
    if (!error && !bpf_map_update_elem(&rows, &key, row, BPF_NOEXIST)) {
        __sync_fetch_and_add(&c->row_count, 1);
        __sync_fetch_and_add(&c->unread_chunks, count);
        return true;
    }
    /* Another thread may have made it meanwhile, with the same chunks. */
    if (bpf_map_lookup_elem(&rows, &key))
        return true;
    for (__u32 i = 0; i < CHUNKS_OF(MAX_FRAMES) && i < count; i++) {
        __u64 chunk = CHUNK_KEY(key, i);

        bpf_map_delete_elem(&chunks, &chunk);
    }
    return false;
}

struct placing {
    struct thread *thread;
    struct row_kind *kind;
    __u64 limits;
    __u64 key;
};

static long try_detail(__u64 detail, struct placing *placing)
{
    struct control *c = get_control();
    struct thread *t = placing->thread;
    __u64 eighths = placing->limits >> 8 * (detail & 7) & 255;

    if (!c || !eighths)
        return 0;
    keep_innermost(&t->walk, detail);

    __u64 key = key_of(t, placing->kind, t->walk.kept.hash, t->walk.kept.end);
    bool has_room = 8 * c->row_count < (__s64)(eighths * config.max_stacks) &&
                    (detail != KEEP_ALL || c->unread_chunks < WHOLE_CHUNKS(config.max_stacks));

    if (!bpf_map_lookup_elem(&rows, &key) && !(has_room && insert_row(c, t, placing->kind, key)))
        return 0;
    if (t->walk.kept.end == STACK_SHORTENED || detail == KEEP_NOTHING)
        count_loss(c, LOSS_DETAIL);
    placing->key = key;
    return 1;
}

/* The key of the fullest row that the stack just taken has or can get; or ROW_LOST. */
static __always_inline __u64 place_stack(struct thread *t, struct row_kind *kind, __u64 size)
{
    struct placing placing = {t, kind, limits_for(&t->walk, size), ROW_LOST};

    bpf_loop(DETAIL_COUNT, try_detail, &placing, 0);
    return placing.key;
}
