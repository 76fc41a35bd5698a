#include "report/http/address.h"

#include <errno.h>
#include <netdb.h>
#include <unistd.h>

#include "error.h"

#define LOOPBACK "127.0.0.1"

bool address_parse(const char *text, struct address *address, GError **error)
{
    g_auto(GStrv) parts =
        g_regex_split_simple("^(?|\\[([[:alnum:]:.%_-]+)\\]:|([[:alnum:]._-]*):|())([0-9]+)$", text,
                             G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
    guint64 port;

    if (g_strv_length(parts) < 3 ||
        !g_ascii_string_to_unsigned(parts[2], 10, 0, G_MAXUINT16, &port, NULL))
        return fail_usage(
            error, "--listen '%s' is not valid; write it like 7117, 10.0.0.5:7117 or [::1]:7117",
            text);
    g_free(address->host);
    *address = (struct address){g_strdup(*parts[1] ? parts[1] : LOOPBACK), (guint16)port};
    return true;
}

static int listen_at(const struct addrinfo *place)
{
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (listener < 0)
        return -1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, place->ai_addr, place->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    int cause = errno;

    close(listener);
    errno = cause;
    return -1;
}

int address_listen(const struct address *address, GError **error)
{
    g_autofree char *port = g_strdup_printf("%d", address->port);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *places;
    int status = getaddrinfo(address->host, port, &wanted, &places), listener = -1;

    for (struct addrinfo *at = status ? NULL : places; at && listener < 0; at = at->ai_next)
        listener = listen_at(at);
    if (listener < 0)
        fail(error, "cannot listen on port %s of %s: %s; choose another address with --listen",
             port, address->host, status ? gai_strerror(status) : g_strerror(errno));
    if (status == 0)
        freeaddrinfo(places);
    return listener;
}

char *url_of_socket(int listener)
{
    struct sockaddr_storage place = {0};
    socklen_t size = sizeof(place);
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";

    if (getsockname(listener, (struct sockaddr *)&place, &size) == 0)
        getnameinfo((struct sockaddr *)&place, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return strchr(host, ':') ? g_strdup_printf("http://[%s]:%s/", host, port)
                             : g_strdup_printf("http://%s:%s/", host, port);
}
