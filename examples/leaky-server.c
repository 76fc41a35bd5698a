/*
 * A pretend server with the two usual heap problems: sessions that are never freed, and a reply
 * buffer that is reallocated byte by byte. It makes up its own requests until it is ended.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKERS 2
#define CACHE_SLOTS 16
#define CACHE_BYTES 1024

struct session {
    char *user;
    char state[400];
};

struct worker {
    pthread_t thread;
    char *cache[CACHE_SLOTS];
    struct session *latest;
};

static void check(const void *block)
{
    if (!block)
        abort();
}

static struct session *open_session(const char *user)
{
    struct session *session = calloc(1, sizeof(*session));

    check(session);
    check(session->user = strdup(user));
    return session;
}

static void close_session(struct session *session)
{
    free(session->user);
    free(session);
}

static char *render_reply(const struct session *session)
{
    char *reply = NULL;
    size_t length = 0;

    do {
        char *longer = realloc(reply, length + 1);

        check(longer);
        reply = longer;
        reply[length] = session->user[length];
    } while (reply[length++]);
    return reply;
}

static void cache_reply(struct worker *worker, unsigned slot, const char *reply)
{
    free(worker->cache[slot]);
    check(worker->cache[slot] = malloc(CACHE_BYTES));
    snprintf(worker->cache[slot], CACHE_BYTES, "200 %s", reply);
}

static void handle_request(struct worker *worker, unsigned number)
{
    char user[32];

    snprintf(user, sizeof(user), "user-%u", number);
    worker->latest = open_session(user);
    if (number % 10 == 0)
        return; /* The leak: a refused request keeps its session. */

    char *reply = render_reply(worker->latest);

    cache_reply(worker, number % CACHE_SLOTS, reply);
    free(reply);
    close_session(worker->latest);
}

static void *serve(void *worker)
{
    for (unsigned number = 0;; number++) {
        handle_request(worker, number);
        usleep(500);
    }
    return NULL;
}

int main(void)
{
    static struct worker workers[WORKERS];

    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i].thread, NULL, serve, &workers[i]))
            return 1;
    printf("serving as PID %d\n", getpid());
    fflush(stdout);
    pause();
    return 0;
}
