#include "runtime/object_reader.h"

extern const struct object_reader python_reader;

void *object_reader_open(struct runtime_heap *heap)
{
    static const struct object_reader *const readers[] = {&python_reader, NULL};

    for (const struct object_reader *const *reader = readers; *reader; reader++) {
        void *state = (*reader)->open(heap);

        if (heap->file) {
            heap->reader = *reader;
            return state;
        }
    }
    return NULL;
}
