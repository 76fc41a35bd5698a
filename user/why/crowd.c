#include "why/crowd.h"

#include "profile/holdings.h"

static const struct look *first_of(const struct crowd *crowd)
{
    return crowd->looks->pdata[0];
}

static const struct look *last_of(const struct crowd *crowd)
{
    return crowd->looks->pdata[crowd->looks->len - 1];
}

static int64_t tasks_in(const struct look *look)
{
    int64_t tasks = 0;

    FOR_EACH_VALUE (const struct held, held, look->holders)
        tasks += held->tasks;
    return tasks;
}

/* The program's own code if it can be, among the places that explain most of the new tasks. */
static bool find_tasks(struct crowd *crowd, bool by_growth)
{
    const struct look *first = first_of(crowd), *last = last_of(crowd);
    int64_t tasks = tasks_in(last) - (by_growth ? tasks_in(first) : 0);

    crowd->kind = CROWD_OF_TASKS;
    FOR_EACH (const struct task_wait, place, last->waits) {
        int64_t count = place->count - (by_growth ? look_waiting(first, place) : 0);
        const struct task_wait *best = crowd->place;

        if (tasks < crowd_kinds[CROWD_OF_TASKS].least || count < tasks / 3 ||
            (best &&
             (place->owner != best->owner ? place->owner < best->owner : count <= crowd->notable)))
            continue;
        crowd->place = place;
        crowd->notable = count;
    }
    return crowd->place;
}

static bool has_grown(struct crowd *crowd, enum crowd_kind kind)
{
    crowd->kind = kind;
    return crowd_size(crowd, last_of(crowd)) - crowd_size(crowd, first_of(crowd)) >=
           crowd_kinds[kind].least;
}

bool crowd_find(const GPtrArray *looks, struct crowd *crowd)
{
    *crowd = (struct crowd){.looks = looks};
    return find_tasks(crowd, true) || has_grown(crowd, CROWD_OF_PROCESSES) ||
           has_grown(crowd, CROWD_OF_THREADS) || find_tasks(crowd, false);
}

int64_t crowd_size(const struct crowd *crowd, const struct look *look)
{
    return crowd->kind == CROWD_OF_TASKS     ? look_waiting(look, crowd->place)
           : crowd->kind == CROWD_OF_THREADS ? look->threads
                                             : g_hash_table_size(look->processes);
}

/* The locals of a task's coroutines, the tasks themselves, and what their scheduler keeps. */
static bool is_of_tasks(const struct crowd *crowd, const char *holder)
{
    const struct look *last = last_of(crowd);

    if (g_str_has_prefix(holder, "asyncio.") ||
        look_held(last, holder)->tasks - look_held(first_of(crowd), holder)->tasks >
            crowd->notable / 3)
        return true;
    FOR_EACH (const struct task_wait, place, last->waits)
        if (place->count >= crowd->notable / 3 && g_str_has_prefix(holder, place->region) &&
            holder[strlen(place->region)] == ' ')
            return true;
    return false;
}

/* Python keeps its frames in anonymous memory, and its threads' states in the interpreter. */
static bool is_of_threads(const struct crowd *crowd, const char *holder)
{
    if (g_str_equal(holder, HOLDER_ANONYMOUS) || g_str_equal(holder, HOLDER_INTERPRETER))
        return last_of(crowd)->task_type;
    return g_str_equal(holder, ROW_STACKS) || g_str_has_prefix(holder, "[thread ") ||
           (strstr(holder, " (local") && !strstr(holder, ":main (local"));
}

static bool is_of_new_processes(const struct survey_row *row)
{
    return row->lasting_sizes && row_growth(row) > 2 * MAX(sizes_growth(row->lasting_sizes), 0);
}

bool crowd_holds(const struct crowd *crowd, const struct survey_row *row)
{
    return crowd->kind == CROWD_OF_TASKS     ? is_of_tasks(crowd, g_intern_string(row->holder))
           : crowd->kind == CROWD_OF_THREADS ? is_of_threads(crowd, row->holder)
                                             : is_of_new_processes(row);
}

bool crowd_began_with(const struct crowd *crowd, const struct evidence *block)
{
    const struct stack *stack = block->making.stack;

    if (crowd->kind == CROWD_OF_TASKS)
        return g_strcmp0(block->type, last_of(crowd)->task_type) == 0;
    /* The C library allocates a table of thread-local storage there. */
    for (guint i = 0; crowd->kind == CROWD_OF_THREADS && i < stack->depth; i++)
        if (strstr(stack->frames[i]->function->region, "pthread_create"))
            return true;
    return false;
}
