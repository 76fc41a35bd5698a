/* Where each thread has its copy of a file's thread-local variables. */
#pragma once

#include "snapshot/scan.h"

typedef void thread_locals_visitor(void *data, struct loaded_file *file, struct range copy);

/* For the threads that live. Without glibc 2.34, only the program's own variables are found. */
void thread_locals_visit(struct scan *scan, thread_locals_visitor *visit, void *data);
