/* One Python process, for the files of this folder alone. */
#pragma once

#include "python/python.skel.h"
#include "runtime/language.h"
#include "runtime/python/build.h"
#include "runtime/python/names.h"

extern const struct bpf_code python_code;

struct python_process {
    struct build build;
    const char *module; /* the name of the interpreter's file; interned */
    uint64_t bias;
    unsigned padding; /* as PYTHON_PADDING */
    bool made_objects;
    bool hides_frees; /* objects go to free lists unseen */
    bool shut_down;
    bool swept;
    bool gc_is_final;
    bool lacks_gc_baseline;
    GHashTable *collectors; /* gc.c: an interpreter's id -> its figures */
};

/* gc.c */
/* With `has_history`, collections so far predate the profile and are subtracted. */
void gc_begin(const struct context *context, const struct image *image,
              struct python_process *process, bool has_history);
/* With `is_held`, the process is stopped at the start of its shutdown. */
void gc_poll(const struct context *context, const struct image *image,
             struct python_process *process, bool is_held);
/* A program that embeds Python may start it again. */
void gc_note_shutdown(const struct context *context, const struct image *image,
                      struct python_process *process);
void gc_end(const struct context *context, const struct image *image,
            struct python_process *process);

/* sweep.c */
/*
 * Counts the objects that sit on free lists as freed. No probe may be counting in the image.
 * False if its memory could not be read.
 */
bool sweep_free_lists(const struct context *context, const struct names *names,
                      const struct image *image, unsigned padding);
