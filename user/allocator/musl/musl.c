#include "allocator/allocator.h"

const struct allocator musl_allocator = {
    .name = "musl's malloc",
    .marks = {"__libc_malloc_impl"},
    .hosts = {"*/ld-musl-*.so*", "*musl*/libc.so"},
    .wrapper_prefix = "libc_",
};
