/* Opens the files that targets map, keeps them in the cache, and releases those that go idle. */
#pragma once

#include "collect/parts.h"

/* NULL if the file cannot be reached. */
struct module *files_of_mapping(const struct parts *parts, const struct image *image,
                                const struct code_mapping *code);
/* Takes over `fd`: a file that a target is about to map, and that may have no way to it. */
void files_add(const struct parts *parts, int fd, const char *path);
/* A stack ran through a file that no scan has met. Its process may be gone already. */
void files_open_announced(const struct parts *parts, const struct module_event *event);
void files_release_idle(const struct parts *parts);
