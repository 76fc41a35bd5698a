#include "report/http/server.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "error.h"
#include "report/http/routes.h"

/* Past either, an old client is dropped: a new one never waits for a place. */
#define MAX_CLIENTS 256
#define MAX_UNSENT_BYTES (64 << 20)
/* Those that were dropped are closed a moment later. */
#define MAX_CONNECTIONS (2 * MAX_CLIENTS)
/* For the whole of each: libmicrohttpd's own time-out starts again with every byte. */
#define REQUEST_US (5 * G_USEC_PER_SEC)
#define ANSWER_US (30 * G_USEC_PER_SEC)
#define CHECK_US 250000

struct client {
    struct MHD_Connection *connection;
    int fd;
    gint64 deadline;
    bool suspended; /* until the deadline, which is the end of its window */
    bool left;
    size_t answer_size; /* 0 until it has one */
    struct window window;
};

struct server {
    struct MHD_Daemon *daemon;
    struct site site;
    GPtrArray *clients; /* the oldest first */
    char *url;
};

static void drop(struct client *client)
{
    client->left = true;
    shutdown(client->fd, SHUT_RDWR);
}

/* A scraper asks at once and reads at once, so the one to go is who has been silent the longest,
 * or else who has been reading the longest. */
static void make_room_for_client(const struct server *server)
{
    struct client *oldest = NULL;
    guint count = 0;

    FOR_EACH_POINTER (struct client, client, server->clients) {
        if (client->left || client->window.start)
            continue;
        count++;
        if (!oldest || (oldest->answer_size && !client->answer_size))
            oldest = client;
    }
    if (count >= MAX_CLIENTS)
        drop(oldest);
}

static void make_room_for_answer(const struct server *server, size_t size)
{
    for (guint i = server->clients->len; i-- > 0;) {
        struct client *client = server->clients->pdata[i];

        if (!client->left && client->answer_size &&
            (size += client->answer_size) > MAX_UNSENT_BYTES)
            drop(client);
    }
}

static void on_connection(void *data, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = data;
    struct client *client = *context;

    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

        make_room_for_client(server);
        *context = client = NEW(struct client, .connection = connection, .fd = fd,
                                .deadline = g_get_monotonic_time() + REQUEST_US);
        g_ptr_array_add(server->clients, client);
    } else {
        window_close(&server->site, &client->window);
        g_ptr_array_remove(server->clients, client);
    }
}

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version G_GNUC_UNUSED,
                                  const char *upload G_GNUC_UNUSED,
                                  size_t *upload_size G_GNUC_UNUSED, void **state G_GNUC_UNUSED)
{
    struct server *server = data;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    if (client->left)
        return MHD_NO;
    struct answer answer = route(&server->site, connection, method, path, &client->window);

    client->suspended = answer.status == 0;
    client->deadline =
        g_get_monotonic_time() + (client->suspended ? client->window.length_us : ANSWER_US);
    if (client->suspended) {
        MHD_suspend_connection(connection);
        return MHD_YES;
    }
    make_room_for_answer(server, answer.size);
    client->answer_size = answer.size;

    enum MHD_Result queued = MHD_queue_response(connection, answer.status, answer.response);

    MHD_destroy_response(answer.response);
    return queued;
}

struct server *server_new(const struct address *address, const struct view *view,
                          Checkpoints *checkpoints, GError **error)
{
    int listener = address_listen(address, error);

    if (listener < 0)
        return NULL;
    struct server *server = NEW(struct server, .url = url_of_socket(listener),
                                .clients = g_ptr_array_new_with_free_func(g_free));

    site_init(&server->site, view, checkpoints);
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_END);
    if (server->daemon)
        return server;
    fail(error, "cannot serve %s: libmicrohttpd did not start; check 'ulimit -n'", server->url);
    server_free(server);
    return NULL;
}

void server_start(struct server *server, int epoll)
{
    epoll_ctl(epoll, EPOLL_CTL_ADD,
              MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
              &(struct epoll_event){EPOLLIN, {0}});
    say("serving %s", server->url);
}

static void resume(struct client *client)
{
    client->suspended = false;
    client->deadline = g_get_monotonic_time() + ANSWER_US;
    MHD_resume_connection(client->connection);
}

static void check_client(struct client *client)
{
    bool is_due = g_get_monotonic_time() >= client->deadline;

    if (client->suspended) {
        /* The library does not watch a suspended connection. */
        client->left = poll(&(struct pollfd){client->fd, POLLRDHUP, 0}, 1, 0) > 0;
        if (client->left || is_due)
            resume(client);
    } else if (is_due) {
        drop(client);
    }
}

gint64 server_wake(struct server *server, struct feed feed)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;

    server->site.feed = feed;
    for (guint i = 0; i < server->clients->len; i++)
        check_client(server->clients->pdata[i]);
    MHD_run(server->daemon);

    gint64 now = g_get_monotonic_time(), next = now + CHECK_US;

    if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES && wait_ms == 0)
        return now;
    FOR_EACH_POINTER (const struct client, client, server->clients)
        if (client->suspended)
            next = MIN(next, client->deadline);
    return next;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    /* The library cannot stop with a connection suspended. */
    FOR_EACH_POINTER (struct client, client, server->clients) {
        client->left = true;
        if (client->suspended)
            resume(client);
    }
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    site_release(&server->site);
    g_ptr_array_unref(server->clients);
    g_free(server->url);
    g_free(server);
}
