/*
 * The picks of one window come or stay away together. Half the sum of the squared differences
 * between successive windows estimates the variance of the total. Beside each pick's own square,
 * that has the product of two picks twice if they share a window, and less once if they are in
 * neighbours.
 */
#pragma once

#include "sampler/picks.h"

struct window {
    struct pairs all, live; /* the sums of the weights of its picks */
};

struct window_pick {
    __u64 window; /* its key; successive windows have successive keys */
    struct pairs weight;
};

/* Old entries make room, and the pairs of their picks then stay in the sums. */
DEFINE_MAP(windows, BPF_MAP_TYPE_LRU_HASH, 0, __u64, struct window, 1 << 13);
DEFINE_MAP(window_picks, BPF_MAP_TYPE_LRU_HASH, 0, __u64, struct window_pick, 1 << 14);

static __always_inline void add_pairs(struct pairs *sum, const struct pairs *weight,
                                      const struct pairs *others, __s64 factor)
{
    __sync_fetch_and_add(&sum->blocks, factor * weight->blocks * others->blocks);
    __sync_fetch_and_add(&sum->units, factor * weight->units * others->units);
}

static __always_inline void add_weight(struct pairs *sum, const struct pairs *weight, __s64 sign)
{
    sum->blocks += sign * weight->blocks;
    sum->units += sign * weight->units;
}

/* Adds the pairs of the pick with the others. A pick that ends has a `sign` of -1. */
static __always_inline void pair_up(struct pick_variance *sum, const struct window_pick *pick,
                                    __s64 sign)
{
    for (int step = -1; step <= 1; step++) {
        __u64 key = pick->window + step;
        const struct window *window = bpf_map_lookup_elem(&windows, &key);
        __s64 factor = step ? -sign : 2 * sign;

        if (window && sign > 0)
            add_pairs(&sum->pairs, &pick->weight, &window->all, factor);
        if (window)
            add_pairs(&sum->live_pairs, &pick->weight, &window->live, factor);
    }
    __sync_fetch_and_add(&sum->live_window_bytes, sign * pick->weight.units * WINDOW_UNIT);
}

static __noinline int join_window(const struct hit *hit)
{
    union sampler_cookie site = (union sampler_cookie)hit->site;
    __u64 key = mix(hit->thread->image, operand(hit, 0));
    struct window_pick pick = {
        mix(0, hit->thread->image) + value_at(hit->regs, site.window_place),
        {operand(hit, 2), value_at(hit->regs, site.weight_place) / WINDOW_UNIT}};
    struct window blank = {};
    struct pick_variance *sum = bpf_map_lookup_elem(&pick_variance, &(__u32){0});

    bpf_map_update_elem(&windows, &pick.window, &blank, BPF_NOEXIST);

    struct window *window = bpf_map_lookup_elem(&windows, &pick.window);

    if (!sum || !window)
        return 0;
    pair_up(sum, &pick, 1);
    add_weight(&window->all, &pick.weight, 1);
    add_weight(&window->live, &pick.weight, 1);
    __sync_fetch_and_add(&sum->window_bytes, pick.weight.units * WINDOW_UNIT);
    bpf_map_update_elem(&window_picks, &key, &pick, BPF_ANY);
    return 0;
}

static __noinline int leave_window(const struct hit *hit, __u64 address)
{
    __u64 key = mix(hit->thread->image, address);
    struct window_pick *pick = bpf_map_lookup_elem(&window_picks, &key);
    struct window *window = pick ? bpf_map_lookup_elem(&windows, &pick->window) : NULL;
    struct pick_variance *sum = bpf_map_lookup_elem(&pick_variance, &(__u32){0});

    if (!pick || !sum)
        return 0;
    if (window)
        add_weight(&window->live, &pick->weight, -1);
    pair_up(sum, pick, -1);
    bpf_map_delete_elem(&window_picks, &key);
    return 0;
}
