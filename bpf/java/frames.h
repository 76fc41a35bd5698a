/* Replaces each frame of HotSpot's interpreter, in the stack just taken, with the method it runs.
 */
#pragma once

#include "core/unwind.h"
#include "java/abi.h"

/* The method is the third word below the frame pointer. */
#define METHOD_BELOW_CALLER (RECORD_BYTES + 24)

struct java_walk {
    struct thread *thread;
    __u64 start, length;
};

/* User space reads the name at once: the process may be gone by the next poll. */
__noinline int announce_method(struct thread *t, __u64 method)
{
    struct frame_cache *cache = get_frame_cache();
    struct control *c = get_control();
    struct event event;

    if (!t || !cache || !c)
        return 0;
    __u64 tag = cache_tag(t->image, JAVA_METHOD | method);

    if (cache_entry(cache, tag)->check == tag)
        return 0;
    cache_entry(cache, tag)->check = tag;
    describe_thread(&event, t, EVENT_SOURCE);
    event.origin = ORIGIN_JAVA;
    event.value = method;
    send_event(c, &event, sizeof(event));
    return 0;
}

static long find_method(__u64 index, struct java_walk *java)
{
    struct walk *walk = &java->thread->walk;

    barrier_var(index);
    if (index >= MAX_FRAMES)
        return 1;
    if (walk->frames[index] - java->start < java->length && index + 1 < MAX_FRAMES &&
        index + 1 < walk->depth) {
        __u64 method = read_word(walk->frame_sp[(index + 1) % MAX_FRAMES] - METHOD_BELOW_CALLER);

        if (method && method < JAVA_METHOD && method % 8 == 0) {
            walk->frames[index] = FRAME(FRAME_ANONYMOUS, JAVA_METHOD | method);
            announce_method(java->thread, method);
        }
    }
    walk->hash = mix(walk->hash, walk->frames[index]);
    return 0;
}

__noinline int find_java_methods(struct thread *t, __u64 interpreter, __u64 length)
{
    struct java_walk java = {t, FRAME(FRAME_ANONYMOUS, interpreter), length};

    if (!t)
        return 0;
    t->walk.hash = 0;
    bpf_loop(t->walk.depth, find_method, &java, 0);
    return 0;
}
