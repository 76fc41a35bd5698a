/* Scans of a child that changes its heap at the worst moments. */
#include "snapshot/scan.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

#define BUCKETS 1000
#define LOST 100
#define LOST_BYTES 1000

/* A sanitizer has taken the standard names. */
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *block);
void __real_pointers_link_blocks(struct scan *scan);

struct entry {
    char key[32];
    struct entry *next;
};

enum order {
    FILL,
    PUSH,
    POP
};

static struct entry **volatile table;
static int sockets[2];

static void push(struct entry **bucket)
{
    struct entry *entry = __libc_calloc(1, sizeof(*entry));

    entry->next = *bucket;
    *bucket = entry;
}

static void pop(struct entry **bucket)
{
    struct entry *entry = *bucket;

    *bucket = entry->next;
    __libc_free(entry);
}

/* Leaves a free place beside each entry. */
static void fill(void)
{
    table = __libc_calloc(BUCKETS, sizeof(struct entry *));
    for (int i = 0; i < 2 * BUCKETS; i++)
        push(&table[i / 2]);
    for (int i = 0; i < BUCKETS; i++)
        pop(&table[i]);
    for (int i = 0; i < LOST; i++)
        __libc_calloc(1, LOST_BYTES);
}

static void obey(enum order order)
{
    if (order == FILL)
        fill();
    for (int i = 0; i < BUCKETS && order != FILL; i++)
        (order == PUSH ? push : pop)(&table[i]);
}

static G_NORETURN void serve(void)
{
    enum order order;

    close(sockets[0]);
    while (read(sockets[1], &order, sizeof(order)) > 0) {
        obey(order);
        if (write(sockets[1], "", 1) != 1)
            break;
    }
    _exit(0);
}

static void give(enum order order)
{
    assert_int_equal(write(sockets[0], &order, sizeof(order)), sizeof(order));
    assert_int_equal(read(sockets[0], &order, 1), 1);
}

void FAKE(pointers_link_blocks)(struct scan *scan)
{
    give(PUSH);
    __real_pointers_link_blocks(scan);
    give(POP);
}

static void a_block_behind_a_short_lived_one_is_no_leak(void **state G_GNUC_UNUSED)
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);

    pid_t child = fork();
    struct scan_request request = {child, child, .comm = "child"};

    if (!child)
        serve();
    scan_prepare(&request);
    give(FILL);

    struct scan *scan = scan_process(&request, NULL);

    close(sockets[0]);
    waitpid(child, NULL, 0);
    assert_non_null(scan);
    /* A stale word may keep a few. */
    assert_in_range(scan->leaked_bytes, (LOST - 5) * LOST_BYTES, LOST * LOST_BYTES);
    scan_free(scan);
    scan_request_release(&request);
}

RUN_TESTS(TEST(a_block_behind_a_short_lived_one_is_no_leak))
