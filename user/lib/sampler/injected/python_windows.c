/*
 * Even idle hooks cost Python several percent, so a busy one has them only in windows. allocprof
 * opens each by writing three pointers. All else is done here, under the GIL, so a window ends even
 * if allocprof has died.
 */
#include "lib/sampler/chance.h"
#include "lib/sampler/python.h"
#include "ticks.h"

#define SETUP (SAMPLER_PYTHON_LINK.setup)
/* About 0.1 ms. In a longer turn the thread has lost its CPU, as it might have without us. */
#define LONGEST_TURN_TICKS 300000

static struct python_window window; /* our copy, whose end moves */
static uint64_t turn_ticks;         /* since the last window was read */

SITE void SAMPLER_PYTHON_WINDOW_PICKED(void *block, size_t size, uint64_t blocks, uint64_t bytes,
                                       uint64_t window_number);

static bool has_new_window(void)
{
    return *(volatile uint64_t *)&SAMPLER_PYTHON_LINK.window.check != window.check;
}

/* Returns whether another allocprof has written it. */
static bool read_window(void)
{
    struct python_window next = *(volatile struct python_window *)&SAMPLER_PYTHON_LINK.window;
    uint32_t owner = window.owner;

    if (next.check != window_check(&next))
        return false;
    /* allocprof took our turns for time that the program had. */
    uint64_t surplus = next.stretch > 1 ? turn_ticks / next.stretch : 0;

    next.end -= surplus < next.end - next.start ? surplus : next.end - next.start;
    window = next;
    turn_ticks = 0;
    return window.owner != owner;
}

static struct turn turn_now(void)
{
    uint64_t now = window.end == ENDLESS ? 0 : read_ticks();

    return (struct turn){.phase = now >= window.end    ? WINDOW_OVER
                                  : now < window.start ? WINDOW_AHEAD
                                                       : WINDOW_OPEN,
                         .stretch = window.stretch ? window.stretch : 1,
                         .began = now};
}

struct turn begin_turn(void)
{
    bool is_new_owner = has_new_window() && read_window();
    struct turn turn = turn_now();

    turn.may_end = stretch_for(current_mean()) > 1;
    turn.is_new_owner = is_new_owner;
    return turn;
}

void end_turn(const struct turn *turn)
{
    if (turn->stretch == 1)
        return;
    uint64_t spent = read_ticks() - turn->began, end = window.end;

    spent = spent < LONGEST_TURN_TICKS ? spent : LONGEST_TURN_TICKS;
    turn_ticks += spent;
    if (turn->phase == WINDOW_OPEN && end != ENDLESS)
        __sync_bool_compare_and_swap(&window.end, end, end + spent);
}

void report_python_pick(void *block, size_t size, uint32_t mean, uint32_t stretch)
{
    if (stretch == 1) {
        report_pick(SAMPLER_PYTHON_PICKED, block, size, mean);
        return;
    }
    uint64_t chance = chance_of_point(size + 1, mean) / stretch;

    remember(block);
    SAMPLER_PYTHON_WINDOW_PICKED(block, size, divide_by_chance(1, chance, draw()),
                                 divide_by_chance(size, chance, draw()), window.number);
}

/* A window has more than its share of frees of picks. Any thread may call this, without the GIL. */
void report_freed(void *block)
{
    struct turn turn = SAMPLER_PYTHON_LINK.is_hooked ? turn_now() : (struct turn){.stretch = 1};

    SAMPLER_FREED(block);
    end_turn(&turn);
}

#define REPLACE(slot, from, to, function) \
    __sync_bool_compare_and_swap(&(slot)->function, (from)->function, (to)->function)

static void replace(struct python_allocator *slot, const struct python_allocator *from,
                    const struct python_allocator *to)
{
    REPLACE(slot, from, to, malloc);
    REPLACE(slot, from, to, calloc);
    REPLACE(slot, from, to, realloc);
}

/* A wrapper, such as tracemalloc, calls the functions that it found, and later puts them back. */
static bool is_wrapped(void)
{
    for (enum python_domain domain = 0; domain < DOMAIN_COUNT; domain++)
        if (SETUP.slots[domain]->context || SETUP.slots[domain]->free != SETUP.pymalloc.free)
            return true;
    return false;
}

static void put_hooks_in(void)
{
    for (enum python_domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct python_allocator hooks = python_hooks(domain);

        replace(SETUP.slots[domain], &SETUP.thunks, &hooks);
        replace(SETUP.slots[domain], &SETUP.pymalloc, &hooks);
    }
    SAMPLER_PYTHON_LINK.is_hooked = true;
}

void python_rest(void)
{
    if (is_wrapped())
        return;
    for (enum python_domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct python_allocator hooks = python_hooks(domain);

        replace(SETUP.slots[domain], &hooks, &SETUP.pymalloc);
    }
    SAMPLER_PYTHON_LINK.is_hooked = false;
    /* allocprof has just found the hooks still in, and so has not written its pointers. */
    if (has_new_window() && current_mean())
        put_hooks_in();
}

/*
 * Returns the allocator that is to serve the call. A context shows that a wrapper came between
 * allocprof's look at the slot and its write. tracemalloc has the same functions in both domains,
 * so those that were overwritten are known.
 */
static struct python_allocator enter(const void *context)
{
    struct python_allocator *objects = SETUP.slots[DOMAIN_OBJECTS];
    const struct python_allocator *memory = SETUP.slots[DOMAIN_MEMORY];

    if (context && memory->context && memory->free == objects->free) {
        replace(objects, &SETUP.thunks, memory);
        return *memory;
    }
    if (is_wrapped())
        return SETUP.pymalloc;
    put_hooks_in();
    python_wake();
    return SAMPLER_PYTHON_LINK.is_hooked ? python_hooks(DOMAIN_OBJECTS) : SETUP.pymalloc;
}

SITE void *SAMPLER_PYTHON_MALLOC(void *context, size_t size);
SITE void *SAMPLER_PYTHON_CALLOC(void *context, size_t count, size_t size);
SITE void *SAMPLER_PYTHON_REALLOC(void *context, void *old, size_t size);

void *SAMPLER_PYTHON_MALLOC(void *context, size_t size)
{
    return enter(context).malloc(context, size);
}

void *SAMPLER_PYTHON_CALLOC(void *context, size_t count, size_t size)
{
    return enter(context).calloc(context, count, size);
}

void *SAMPLER_PYTHON_REALLOC(void *context, void *old, size_t size)
{
    return enter(context).realloc(context, old, size);
}
