/* The variables of Python's frames and closures, by name. */
#pragma once

#include "runtime/python/snapshot/state.h"

/* `value` may be stale if `is_sure` is not set. */
typedef void variable_visitor(void *data, uint64_t value, uint32_t label, bool is_sure);
typedef void state_visitor(struct python_heap *heap, uint64_t state, void *data);

/* Where a coroutine stands. */
struct suspension {
    uint64_t code, instruction, awaited;
    struct label module;
};

/* False unless the frame is a coroutine's. */
bool read_suspension(struct python_heap *heap, uint64_t frame, struct suspension *at);
void visit_frame(struct python_heap *heap, uint64_t frame, variable_visitor *visit, void *data);
/* For the cell at `index`, of the `count` that a function with this code has. */
uint32_t closure_label(struct python_heap *heap, uint64_t code, uint64_t index, uint64_t count);
/* Every thread's frames, the outermost first. Adds their memory to `covered`, unsorted. */
void visit_running_frames(struct python_heap *heap, uint64_t interpreter, variable_visitor *visit,
                          void *data);
/* Likewise for heap->greenlets, which keep their frames while others run. */
void visit_suspended_frames(struct python_heap *heap, variable_visitor *visit, void *data);
void visit_thread_states(struct python_heap *heap, uint64_t interpreter, state_visitor *visit,
                         void *data);
void code_free(void *code);
