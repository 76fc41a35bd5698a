#include "cli/spool.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "containers.h"

#define FULL_BYTES (4 << 20)
/* Our text should come before what a command prints next, if the reader keeps up. */
#define PATIENCE_US 20000

struct spool {
    GThread *writer;
    GAsyncQueue *pieces;
    GMutex lock;
    GCond is_empty;
    size_t waiting; /* bytes */
};

struct stream {
    struct spool *spool;
    int fd;
};

struct piece {
    int fd; /* -1 ends the writer */
    size_t size;
    char *text;
};

static void write_piece(const struct piece *piece)
{
    for (size_t done = 0; done < piece->size;) {
        ssize_t written = write(piece->fd, piece->text + done, piece->size - done);

        if (written < 0 && errno != EAGAIN)
            return;
        if (written < 0)
            poll(&(struct pollfd){piece->fd, POLLOUT, 0}, 1, -1);
        done += MAX(written, 0);
    }
}

static void *write_pieces(void *data)
{
    struct spool *spool = data;

    for (;;) {
        g_autofree struct piece *piece = g_async_queue_pop(spool->pieces);

        if (piece->fd < 0)
            return NULL;
        write_piece(piece);
        g_free(piece->text);
        g_mutex_lock(&spool->lock);
        spool->waiting -= piece->size;
        g_cond_signal(&spool->is_empty);
        g_mutex_unlock(&spool->lock);
    }
}

struct spool *spool_new(void)
{
    struct spool *spool = NEW(struct spool, .pieces = g_async_queue_new());
    sigset_t all, before;

    g_mutex_init(&spool->lock);
    g_cond_init(&spool->is_empty);
    /* Signals are for the loop. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    spool->writer = g_thread_new("output", write_pieces, spool);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return spool;
}

void spool_free(struct spool *spool)
{
    g_async_queue_push(spool->pieces, NEW(struct piece, .fd = -1));
    g_thread_join(spool->writer);
    g_async_queue_unref(spool->pieces);
    g_mutex_clear(&spool->lock);
    g_cond_clear(&spool->is_empty);
    g_free(spool);
}

static ssize_t queue_text(void *data, const char *text, size_t size)
{
    const struct stream *stream = data;
    struct spool *spool = stream->spool;

    g_mutex_lock(&spool->lock);

    gint64 deadline = spool->waiting ? 0 : g_get_monotonic_time() + PATIENCE_US;

    spool->waiting += size;
    g_async_queue_push(spool->pieces, NEW(struct piece, stream->fd, size, g_memdup2(text, size)));
    while (spool->waiting && g_cond_wait_until(&spool->is_empty, &spool->lock, deadline))
        continue;
    g_mutex_unlock(&spool->lock);
    return (ssize_t)size;
}

static int close_stream(void *stream)
{
    g_free(stream);
    return 0;
}

FILE *spool_open(struct spool *spool, int fd)
{
    FILE *out = fopencookie(NEW(struct stream, spool, fd), "w",
                            (cookie_io_functions_t){.write = queue_text, .close = close_stream});

    /* So that fileno() still leads to the terminal, for its width. */
    out->_fileno = fd;
    return out;
}

bool spool_is_full(struct spool *spool)
{
    g_mutex_lock(&spool->lock);

    bool is_full = spool->waiting > FULL_BYTES;

    g_mutex_unlock(&spool->lock);
    return is_full;
}
