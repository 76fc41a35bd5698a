/*
 * Linux cannot take a trap out of a target for a thread that has SIGKILL pending, and then leaves
 * the trap there for good. No signal reaches a process that is dying already. So a link's last
 * descriptor goes through a socket to a child, which kills itself.
 */
#include "probe/closing.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "containers.h"
#include "probe/brief_child.h"
#include "probe/sweepers.h"

#define CLOSING_THREADS 256
#define MAX_WAITING_LINKS 128
#define THREADS_IN_TURN 4 /* enough to keep the kernel busy, which takes one link at a time */

struct parcel {
    struct msghdr message;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
};

struct turn {
    int link;
    uint64_t urgency;
};

static GThreadPool *closers, *closers_in_turn;
static int closing, closing_in_turn;
static GArray *left_over;
static int sender = -1, receiver = -1;
static GMutex sending;

/* A child takes over the descriptors up to the receiver's, so the links' must be higher. */
void closing_prepare(void)
{
    int ends[2];

    if (sender >= 0 || socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends))
        return;
    receiver = ends[0];
    sender = ends[1];
}

bool closing_uses(int fd)
{
    return fd == sender || fd == receiver;
}

void closing_wait_for_room(void)
{
    while (g_atomic_int_get(&closing) > CLOSING_THREADS + MAX_WAITING_LINKS)
        g_usleep(1000);
}

static void init_parcel(struct parcel *parcel)
{
    *parcel = (struct parcel){
        .message = {.msg_control = &parcel->control, .msg_controllen = sizeof(parcel->control)}};
}

/* Closes our descriptor in any case. Links come out in order, so no child takes one before that. */
static bool send_link(int link)
{
    g_autoptr(GMutexLocker) lock G_GNUC_UNUSED = g_mutex_locker_new(&sending);
    struct parcel parcel;

    init_parcel(&parcel);
    parcel.control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(link)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&parcel.control.header), &link, sizeof(link));
    bool was_sent = sendmsg(sender, &parcel.message, 0) == 0;

    close(link);
    return was_sent;
}

static int die_with_link(void *parcel)
{
    if (close_range(receiver + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        (void)recvmsg(receiver, &((struct parcel *)parcel)->message, MSG_DONTWAIT);
    return kill(getpid(), SIGKILL);
}

static void close_in_child(int link)
{
    struct parcel parcel;

    init_parcel(&parcel);
    if (send_link(link)) {
        brief_child_reap(brief_child_run(die_with_link, &parcel));
        /* There was no child. A message that is read without room for its descriptor closes it. */
        if (!parcel.control.header.cmsg_len)
            recv(receiver, NULL, 0, MSG_DONTWAIT);
    }
}

static void close_now(void *link, void *unused G_GNUC_UNUSED)
{
    close_in_child(GPOINTER_TO_INT(link) - 1);
    g_atomic_int_add(&closing, -1);
}

static void take_turn(void *turn, void *unused G_GNUC_UNUSED)
{
    close_in_child(((struct turn *)turn)->link);
    g_free(turn);
    g_atomic_int_add(&closing_in_turn, -1);
}

static int compare_turns(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    const struct turn *x = a, *y = b;

    return (x->urgency < y->urgency) - (x->urgency > y->urgency);
}

void link_close_in_turn(int link, uint64_t urgency)
{
    if (!closers_in_turn) {
        closers_in_turn = g_thread_pool_new(take_turn, NULL, THREADS_IN_TURN, FALSE, NULL);
        g_thread_pool_set_sort_function(closers_in_turn, compare_turns, NULL);
    }
    g_atomic_int_inc(&closing_in_turn);
    g_thread_pool_push(closers_in_turn, NEW(struct turn, link, urgency), NULL);
}

void links_close(GArray *links)
{
    if (!closers)
        closers = g_thread_pool_new(close_now, NULL, CLOSING_THREADS, FALSE, NULL);
    sweepers_release(links);
    g_atomic_int_add(&closing, (int)links->len);
    FOR_EACH (const int, link, links)
        g_thread_pool_push(closers, GINT_TO_POINTER(*link + 1), NULL);
    g_array_unref(links);
}

void links_close_after_exit(GArray *links)
{
    if (!left_over)
        left_over = ARRAY_OF(int);
    sweepers_release(links);
    g_array_append_vals(left_over, links->data, links->len);
    g_array_set_size(links, 0);
}

bool links_are_closed(void)
{
    return g_atomic_int_get(&closing) == 0 && g_atomic_int_get(&closing_in_turn) == 0;
}

void links_wait_until_closed(void)
{
    if (closers)
        g_thread_pool_free(g_steal_pointer(&closers), FALSE, TRUE);
    if (closers_in_turn)
        g_thread_pool_free(g_steal_pointer(&closers_in_turn), FALSE, TRUE);
}

static int compare_descriptors(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Only the last close of a link waits, so a child keeps them until we have closed ours. */
static G_GNUC_NORETURN void outlive_parent(int parent_is_done)
{
    int first = 0;
    char nothing;

    FOR_EACH (const int, kept, left_over) {
        if (first < *kept)
            close_range(first, *kept - 1, 0);
        first = *kept + 1;
    }
    close_range(first, ~0U, 0);
    _exit(read(parent_is_done, &nothing, 1) < 0);
}

void links_finish(void)
{
    int done[2];

    links_wait_until_closed();
    if (left_over && pipe2(done, O_CLOEXEC) == 0) {
        g_array_append_val(left_over, done[0]);
        g_array_sort(left_over, compare_descriptors);
        if (fork() == 0)
            outlive_parent(done[0]);
        FOR_EACH (const int, link, left_over)
            close(*link);
        close(done[1]);
    }
}
