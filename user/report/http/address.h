/* [HOST:]PORT */
#pragma once

#include "containers.h"

struct address {
    char *host; /* NULL if there is no address */
    guint16 port;
};

bool address_parse(const char *text, struct address *address, GError **error);
/* A socket that listens there, or -1. */
int address_listen(const struct address *address, GError **error);
/* Of such a socket, with the port that the kernel chose for 0. */
char *url_of_socket(int listener);
