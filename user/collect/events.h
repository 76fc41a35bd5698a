/* The kernel's rare events: processes begin and end, files are mapped, a source meets a name. */
#pragma once

#include "collect/parts.h"

struct events *events_new(const struct parts *parts, GError **error);
void events_free(struct events *events);
/* Readable when there are some. */
int events_fd(const struct events *events);
/* Hands each to the parts that it concerns. Only the loop calls this. */
void events_drain(struct events *events);
