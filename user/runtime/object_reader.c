#include "runtime/object_reader.h"

#include "runtime/language.h"

void *object_reader_open(struct runtime_heap *heap)
{
    for (const struct language *const *language = languages; *language; language++) {
        const struct object_reader *reader = (*language)->objects;
        void *state = reader ? reader->open(heap) : NULL;

        if (heap->file) {
            heap->reader = reader;
            return state;
        }
    }
    return NULL;
}
