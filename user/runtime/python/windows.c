/*
 * A process that allocates little keeps its hooks in: that costs next to nothing, and misses no
 * burst. A busy one gets windows, at times that have nothing to do with what it does. Each window
 * stands for the measured time since the last.
 */
#include "runtime/python/windows.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "ticks.h"

#define MEAN_GAP_US 8000
#define LONGEST_GAP_US (16 * MEAN_GAP_US) /* also between looks at an idle process */
/* From the write to the window, for a target whose CPU this thread has taken. */
#define LEAD_US 40
/*
 * A process is busy while it is this far over the rate. The hooks cost some tens of milliseconds
 * for so much, and a burst that is any shorter would meet too few windows.
 */
#define QUIET_BYTES_PER_US 1
#define BUSY_BYTES (256 << 20)
#define SLACK_BYTES (1 << 20)

struct target {
    struct window_target at;
    bool is_busy;
    int64_t excess_bytes;
    uint64_t bytes;   /* as the link had them at the last look */
    gint64 looked_us; /* 0 before the first look */
    gint64 pause_us;  /* until the next look, unless it is busy */
    uint64_t looked_ticks;
    uint64_t window_number; /* of the last, whoever wrote it */
};

struct windows {
    GMutex lock;
    GCond changed;
    GThread *thread;
    GHashTable *targets; /* by the image's id */
    bool is_ending;
    uint32_t stretch, owner;
    gint64 began_us;
    uint64_t began_ticks;
    double ticks_per_us;
};

#define READ(target, address, to) \
    (pread((target)->at.memory, to, sizeof(*(to)), (off_t)(address)) == sizeof(*(to)))
#define WRITE(target, address, from) \
    (pwrite((target)->at.memory, from, sizeof(*(from)), (off_t)(address)) == sizeof(*(from)))
#define IN_LINK(target, member) ((target)->at.link + offsetof(struct python_link, member))

static uint64_t ticks_in(const struct windows *windows, gint64 us)
{
    return (uint64_t)(windows->ticks_per_us * (double)us);
}

/*
 * An allocator that another has wrapped or replaced is left alone. One byte of each pointer
 * changes, so the target cannot see half a write.
 */
static bool call_hooks_in(const struct target *target)
{
    struct python_allocator slot;
    const size_t first = offsetof(struct python_allocator, malloc);
    const size_t size = offsetof(struct python_allocator, free) - first;

    return READ(target, target->at.slot, &slot) &&
           memcmp(&slot, &target->at.pymalloc, sizeof(slot)) == 0 &&
           pwrite(target->at.memory, (const char *)&target->at.thunks + first, size,
                  (off_t)(target->at.slot + first)) > 0;
}

static void open_window(const struct windows *windows, const struct target *target,
                        struct python_window window)
{
    window.number = target->window_number + 1;
    window.owner = windows->owner;
    window.check = window_check(&window);
    if (WRITE(target, IN_LINK(target, window), &window))
        call_hooks_in(target);
}

static void open_for_good(const struct windows *windows, const struct target *target)
{
    open_window(windows, target, (struct python_window){.end = ENDLESS, .stretch = 1});
}

static void open_next(const struct windows *windows, const struct target *target, uint64_t now)
{
    uint64_t gap = MIN(now - target->looked_ticks, ticks_in(windows, LONGEST_GAP_US));
    uint64_t start = read_ticks() + ticks_in(windows, LEAD_US);

    open_window(windows, target,
                (struct python_window){.start = start,
                                       .end = start + gap / windows->stretch,
                                       .stretch = windows->stretch});
}

/* Two series of windows would count everything twice. */
static bool has_other_owner(const struct windows *windows, const struct python_window *window,
                            uint64_t now)
{
    return window->owner != windows->owner && window->end != ENDLESS &&
           window->end + ticks_in(windows, 2L * LONGEST_GAP_US) > now;
}

static void judge_rate(struct target *target, uint64_t bytes, gint64 now_us)
{
    int64_t more = target->looked_us ? (int64_t)MIN(bytes - target->bytes, G_MAXINT32) : 0;
    int64_t excess =
        target->excess_bytes + more - QUIET_BYTES_PER_US * (now_us - target->looked_us);

    target->pause_us =
        excess > target->excess_bytes ? MEAN_GAP_US : MIN(2 * target->pause_us, LONGEST_GAP_US);
    target->excess_bytes = CLAMP(excess, 0, BUSY_BYTES + SLACK_BYTES);
    target->bytes = bytes;
    target->looked_us = now_us;
}

static void look(const struct windows *windows, struct target *target)
{
    uint64_t now = read_ticks();
    bool was_busy = target->is_busy;
    struct python_link link;

    if (!READ(target, target->at.link, &link))
        link = (struct python_link){.bytes = target->bytes};
    target->window_number = link.window.number;
    judge_rate(target, link.bytes, g_get_monotonic_time());
    target->is_busy =
        windows->stretch > 1 && target->excess_bytes > BUSY_BYTES - (was_busy ? SLACK_BYTES : 0);
    if (has_other_owner(windows, &link.window, now))
        target->is_busy = false;
    else if (target->is_busy && was_busy)
        open_next(windows, target, now);
    else if (target->is_busy) /* a window stands for as much time after it as before it */
        open_window(
            windows, target,
            (struct python_window){.end = now + ticks_in(windows, MEAN_GAP_US / 2), .stretch = 1});
    else if (link.window.end != ENDLESS)
        open_for_good(windows, target);
    else if (!link.is_hooked)
        call_hooks_in(target);
    target->looked_ticks = now;
}

/* Returns when to come again. */
static gint64 look_at_all(struct windows *windows)
{
    gint64 now = g_get_monotonic_time(), next = G_MAXINT64;

    windows->ticks_per_us =
        (double)(read_ticks() - windows->began_ticks) / (double)MAX(now - windows->began_us, 1);
    FOR_EACH_VALUE (struct target, target, windows->targets) {
        if (target->is_busy || target->looked_us + target->pause_us <= now)
            look(windows, target);
        next = MIN(next, target->is_busy ? now : target->looked_us + target->pause_us);
    }
    return MAX(next, now + g_random_int_range(MEAN_GAP_US / 2, 3 * MEAN_GAP_US / 2));
}

/* Were this thread to wait for a CPU, windows would open when the target gives one up. */
static void become_punctual(void)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_TIMERSLACK, 1L);
    sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1});
}

static void *keep_opening(void *data)
{
    struct windows *windows = data;
    gint64 due = 0;

    become_punctual();
    g_mutex_lock(&windows->lock);
    while (!windows->is_ending) {
        if (g_get_monotonic_time() >= due)
            due = look_at_all(windows);
        /* A new target must not wait for the next look at idle ones. */
        if (g_cond_wait_until(&windows->changed, &windows->lock, due))
            due = MIN(due, g_get_monotonic_time() + 3 * MEAN_GAP_US / 2);
    }
    g_mutex_unlock(&windows->lock);
    return NULL;
}

static void target_free(void *target)
{
    close(((struct target *)target)->at.memory);
    g_free(target);
}

struct windows *windows_new(uint64_t mean)
{
    struct windows *windows =
        NEW(struct windows, .targets = g_hash_table_new_full(NULL, NULL, NULL, target_free),
            .stretch = stretch_for(mean), .owner = g_random_int(),
            .began_us = g_get_monotonic_time(), .began_ticks = read_ticks());

    g_mutex_init(&windows->lock);
    g_cond_init(&windows->changed);
    windows->thread = g_thread_new("windows", keep_opening, windows);
    return windows;
}

void windows_free(struct windows *windows)
{
    g_mutex_lock(&windows->lock);
    windows->is_ending = true;
    g_cond_signal(&windows->changed);
    g_mutex_unlock(&windows->lock);
    g_thread_join(windows->thread);
    FOR_EACH_VALUE (const struct target, target, windows->targets)
        if (target->is_busy)
            open_for_good(windows, target);
    g_hash_table_unref(windows->targets);
    g_cond_clear(&windows->changed);
    g_mutex_clear(&windows->lock);
    g_free(windows);
}

void windows_add(struct windows *windows, uint32_t image, const struct window_target *at)
{
    struct target *target = NEW(struct target, .at = *at, .pause_us = MEAN_GAP_US / 2);

    g_mutex_lock(&windows->lock);
    g_hash_table_insert(windows->targets, GUINT_TO_POINTER(image), target);
    open_for_good(windows, target);
    g_cond_signal(&windows->changed);
    g_mutex_unlock(&windows->lock);
}

void windows_remove(struct windows *windows, uint32_t image)
{
    g_mutex_lock(&windows->lock);
    g_hash_table_remove(windows->targets, GUINT_TO_POINTER(image));
    g_mutex_unlock(&windows->lock);
}
