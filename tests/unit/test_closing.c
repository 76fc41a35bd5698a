/* Each link here is the writing end of one pipe, which hangs up when the last of them is closed. */
#include "probe/closing.h"

#include <errno.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "containers.h"
#include "unit.h"

#define LINKS 600 /* more than there are threads, and more than the socket holds */
#define TURNS 40

static int children, tries, refusing_every;
static GAsyncQueue *permits; /* if set, each child needs one */

pid_t __real_brief_child_run(int (*work)(void *), void *argument);

pid_t FAKE(brief_child_run)(int (*work)(void *), void *argument)
{
    if (permits)
        g_async_queue_pop(permits);
    if (refusing_every && g_atomic_int_add(&tries, 1) % refusing_every == 0)
        return -1;
    g_atomic_int_inc(&children);
    return __real_brief_child_run(work, argument);
}

static bool has_hung_up(int reader)
{
    return poll(&(struct pollfd){.fd = reader}, 1, 0) == 1;
}

static void close_many(int refusing)
{
    GArray *links = ARRAY_OF(int);
    int ends[2], others[2];

    children = tries = 0;
    refusing_every = refusing;
    closing_prepare();
    assert_int_equal(pipe(ends) | pipe(others), 0);
    for (int i = 0; i < LINKS; i++)
        g_array_append_vals(links, &(int){dup(ends[1])}, 1);
    close(ends[1]);
    assert_false(has_hung_up(ends[0]));
    links_close(links);
    links_wait_until_closed();
    assert_true(links_are_closed() && has_hung_up(ends[0]) && !has_hung_up(others[0]));
    assert_true(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
}

static void each_link_is_closed_by_a_child_that_is_reaped(void **state G_GNUC_UNUSED)
{
    close_many(0);
    assert_int_equal(children, LINKS);
}

static void links_are_closed_also_at_the_limit_on_processes(void **state G_GNUC_UNUSED)
{
    close_many(2);
    assert_int_equal(children, LINKS / 2);
    close_many(1);
    assert_int_equal(children, 0);
}

/* The threads may have taken the first few links before the others came. */
static void urgent_links_overtake_those_that_wait(void **state G_GNUC_UNUSED)
{
    int readers[TURNS], ends[2];

    refusing_every = 0;
    permits = g_async_queue_new();
    closing_prepare();
    for (int i = 0; i < TURNS; i++) {
        assert_int_equal(pipe(ends), 0);
        readers[i] = ends[0];
        link_close_in_turn(ends[1], i);
    }
    for (int i = 0; i < TURNS / 4; i++)
        g_async_queue_push(permits, &permits);
    assert_int_equal(poll(&(struct pollfd){.fd = readers[TURNS - 1]}, 1, 60000), 1);
    assert_false(has_hung_up(readers[TURNS / 2]) || links_are_closed());
    for (int i = TURNS / 4; i < TURNS; i++)
        g_async_queue_push(permits, &permits);
    links_wait_until_closed();
    g_async_queue_unref(g_steal_pointer(&permits));
    assert_true(has_hung_up(readers[TURNS / 2]) && links_are_closed());
}

RUN_TESTS(TEST(urgent_links_overtake_those_that_wait),
          TEST(each_link_is_closed_by_a_child_that_is_reaped),
          TEST(links_are_closed_also_at_the_limit_on_processes))
