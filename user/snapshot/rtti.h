/* The classes of C++ objects, from their vtables. Stripped programs keep this information. */
#pragma once

#include "graph/graph.h"
#include "target/memory/files.h"

struct rtti_class {
    const char *name;      /* demangled, in full */
    int64_t offset_to_top; /* from the place of the vtable's address to the whole object */
    uint16_t kind;         /* for make_shared's control block, that of the class inside */
    struct loaded_file *file;
    uint64_t most_bytes; /* that an object can take, from rtti_note_object() */
};

struct rtti *rtti_new(struct space *space, const GArray *files, struct graph *graph);
void rtti_free(struct rtti *rtti);

/* NULL unless `word` is the address that objects keep of a vtable. */
const struct rtti_class *rtti_class_of(struct rtti *rtti, uint64_t word);
/* Returns the kind of an object that begins with `word` and fits in `room` bytes. */
uint16_t rtti_note_object(struct rtti *rtti, uint64_t word, uint64_t room);
