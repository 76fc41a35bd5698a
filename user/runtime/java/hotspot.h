/* Reading a HotSpot JVM, by the tables of its own layout that it exports for debuggers. */
#pragma once

#include "target/image.h"

struct hotspot {
    uint64_t interpreter_code, heap; /* the addresses of static fields; the others are offsets */
    uint64_t heap_reserved;
    uint64_t queue_buffer, queue_limit;
    uint64_t method_constant, constant_pool, constant_name;
    uint64_t pool_holder, pool_size;
    uint64_t class_name;
    uint64_t symbol_length, symbol_body;
};

struct hotspot_library {
    pid_t thread;
    struct binary *binary;
    uint64_t bias;
};

/* The address space that the JVM has reserved for objects; empty if that is not known. */
struct range hotspot_heap(struct hotspot_library library);
/* False until the library has run its constructors, and for one that lacks a field. */
bool hotspot_read_layout(const struct image *image, const struct mapping *library,
                         struct hotspot *layout);
/* Empty until the interpreter has been generated. */
struct range hotspot_interpreter(const struct image *image, const struct hotspot *layout);
/* New strings. False if that is no method. */
bool hotspot_name_method(const struct image *image, const struct hotspot *layout, uint64_t method,
                         char **class, char **name);
