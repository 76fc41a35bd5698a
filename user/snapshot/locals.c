#include "snapshot/locals.h"

#include "binary/debug/variables.h"
#include "binary/demangle/demangle.h"
#include "snapshot/frames.h"
#include "snapshot/ownership.h"
#include "snapshot/shapes.h"

#define MAX_ALL_BYTES (32 << 20) /* of the values that are kept */
#define RANKS_OF_DEPTH (RANK_OTHER_THREAD - RANK_MAIN_THREAD)

struct listing {
    struct scan *scan;
    GArray *variables;
    size_t bytes;
    const struct stack_frame *frame;
    struct debug_data *data;
    const struct frame_layout *layout;
    enum root_rank rank; /* of a plain pointer in this frame */
    struct range place;  /* of the frame, as far as it was copied */
    GArray *rest;        /* its words, with zeros for those that are explained; then registers */
};

static enum root_rank rank_of(const struct listing *listing, const struct local_variable *local,
                              const GArray *words)
{
    enum ownership ownership = ownership_of(local->type);

    if (ownership == MAY_BE_UNSET)
        return listing->frame->is_main ? RANK_MAIN : RANK_ARRAY;
    /* One whose value was only inferred may have been moved from. */
    if (ownership == OWNS_ALONE && local->location.count)
        return RANK_OWNER;
    if (listing->frame->is_main && !local->is_parameter)
        return ownership >= MAY_OWN ||
                       (words->len == 1 &&
                        is_head_of_structure(listing->scan, g_array_index(words, uint64_t, 0)))
                   ? RANK_OWNER
                   : RANK_MAIN;
    return ownership < MAY_OWN ? listing->rank : local->is_parameter ? RANK_ARGUMENT : RANK_OBJECT;
}

static void note_pointer(void *has_any, const struct pointer *pointer G_GNUC_UNUSED)
{
    *(bool *)has_any = true;
}

static bool has_pointers(struct scan *scan, const GArray *words)
{
    bool has_any = false;

    visit_pointers_in(scan, (const uint64_t *)words->data, words->len, note_pointer, &has_any);
    return has_any;
}

/* ---- With debug data ---- */

static void explain(struct listing *listing, uint64_t address, uint64_t size)
{
    uint64_t start = MAX(address, listing->place.start);
    uint64_t end = MIN(address + size, listing->place.end);

    if (start < end)
        memset(listing->rest->data + (start - listing->place.start), 0, end - start);
}

/* Fills in `words` with the variable's bytes. Returns its address if it lies whole in memory. */
static uint64_t read_value(struct listing *listing, const struct frame_state *state,
                           const struct local_variable *local, uint64_t size, GArray *words)
{
    struct piece pieces[MAX_PIECES];
    int count = expression_pieces(local->location.ops, local->location.count, state, pieces);
    uint64_t at = 0;

    g_array_set_size(words, (size + 7) / 8);
    for (int i = 0; i < count && at < size; i++) {
        uint64_t part = pieces[i].size ? MIN(pieces[i].size, size - at) : size;
        const uint8_t *bytes = pieces[i].place == PIECE_IN_MEMORY
                                   ? copied_at(state->stack, pieces[i].word, part)
                                   : NULL;

        if (bytes) {
            memcpy(words->data + at, bytes, part);
            explain(listing, pieces[i].word, part);
        } else if (pieces[i].place == PIECE_AS_VALUE) {
            memcpy(words->data + at, &pieces[i].word, MIN(part, 8));
        }
        at += part;
    }
    return count == 1 && !pieces->size && pieces->place == PIECE_IN_MEMORY ? pieces->word : 0;
}

/*
 * GCC gives no location to a unique_ptr that it keeps in a register. Its value is still known if
 * the frame has one such variable, and one word, for a block of that size. Otherwise this gives 0.
 */
static uint64_t infer_owned(const struct listing *listing, const struct local_variable *local)
{
    uint64_t size = owned_size(listing->data, local->type), found = 0;

    FOR_EACH (const struct local_variable, other, listing->layout->variables)
        if (!size || (other != local && !other->location.count && !other->is_parameter &&
                      size_class(owned_size(listing->data, other->type)) == size_class(size) &&
                      owned_size(listing->data, other->type)))
            return 0;
    FOR_EACH (const uint64_t, word, listing->rest) {
        if (*word == found || !is_block_for(listing->scan, *word, size) ||
            !is_head_of_structure(listing->scan, *word))
            continue;
        if (found)
            return 0;
        found = *word;
    }
    return found;
}

static void add_variable(struct listing *listing, const struct frame_state *state,
                         const struct local_variable *local)
{
    const struct stack_frame *frame = listing->frame;
    g_autofree char *function =
        local->inlined ? demangle(local->inlined) : g_strdup(frame->function);
    g_autoptr(GArray) words = ZEROS_OF(uint64_t, 0);

    /* Compilers name their own variables as the standard library does, such as __for_range. */
    if (!function || is_runtime_function(function) || g_str_has_prefix(local->name, "__"))
        return;
    uint64_t size = typed_size(listing->data, local->type);

    if (size > state->stack->size + 8 * MAX_PIECES || listing->bytes + size > MAX_ALL_BYTES)
        return;
    uint64_t address = read_value(listing, state, local, size, words);

    if (!local->location.count && size == sizeof(uint64_t))
        g_array_index(words, uint64_t, 0) = infer_owned(listing, local);
    if (!has_pointers(listing->scan, words))
        return;
    struct variable variable = {
        rank_of(listing, local, words),
        {g_strdup_printf("%s:%s (local %s)", frame->file->name, function, local->name),
         local->is_parameter ? ROOT_PARAMETER : ROOT_LOCAL, listing->data, local->type, address,
         g_memdup2(words->data, size), size},
        g_array_ref(words),
        {address, address && frame->is_main && !local->inlined ? address + size : 0}};

    listing->bytes += size;
    g_array_append_val(listing->variables, variable);
}

enum description {
    NOT_DESCRIBED,
    PARTLY_DESCRIBED, /* the compiler has lost track of one of its variables */
    DESCRIBED
};

static enum description add_variables(struct listing *listing)
{
    const struct stack_frame *frame = listing->frame;
    struct debug_data *data = debug_data_of(listing->scan, frame->file);
    const struct frame_layout *layout =
        data ? variables_in_frame(frame->file->binary->variables, frame->address) : NULL;
    struct frame_state state = frame->state;
    enum description description = DESCRIBED;

    /* -g1 describes functions, but no variables. */
    if (!layout || !layout->variables->len)
        return NOT_DESCRIBED;
    listing->data = data;
    listing->layout = layout;
    state.frame_base = expression_place(layout->base.ops, layout->base.count, &state).word;
    FOR_EACH (const struct local_variable, local, layout->variables)
        if (local->location.count)
            add_variable(listing, &state, local);
    FOR_EACH (const struct local_variable, local, layout->variables) {
        if (local->location.count || local->is_parameter || ownership_of(local->type) < MAY_OWN)
            continue;
        add_variable(listing, &state, local);
        description = PARTLY_DESCRIBED;
    }
    return description;
}

/* ---- Without ---- */

/* A register that the frame has not saved still has its caller's value. */
static void copy_frame(struct listing *listing, bool is_innermost)
{
    const struct stack_frame *frame = listing->frame;
    const struct frame_state *state = &frame->state;
    uint64_t start = state->registers.values[DWARF_STACK_POINTER];
    uint64_t end = MIN(state->cfa, state->stack->start + state->stack->size);
    const uint8_t *bytes = start < end ? copied_at(state->stack, start, end - start) : NULL;
    guint count = bytes ? (end - start) / 8 : 0;

    listing->place = (struct range){start, start + 8ULL * count};
    listing->rest = g_array_append_vals(ARRAY_OF(uint64_t), bytes, count);
    for (int i = 0; i < DWARF_REGISTER_COUNT; i++) {
        explain(listing, frame->saved_at[i], 8);
        if (i != DWARF_STACK_POINTER && register_is_known(&state->registers, i) &&
            (frame->saved_at[i] || (is_innermost && !register_is_preserved(i))))
            g_array_append_val(listing->rest, state->registers.values[i]);
    }
}

static void add_words(struct listing *listing, enum root_rank rank, GArray *words,
                      struct range place)
{
    const struct stack_frame *frame = listing->frame;
    struct variable variable = {
        rank,
        {.name = g_strdup_printf("%s:%s (local)", frame->file->name, frame->function)},
        g_array_ref(words),
        place};

    g_array_append_val(listing->variables, variable);
}

/* A word of main's may be stale, so it competes with static data only for a whole structure. */
static void add_heads(struct listing *listing)
{
    g_autoptr(GArray) heads = ARRAY_OF(uint64_t);

    FOR_EACH (const uint64_t, word, listing->rest)
        if (is_head_of_structure(listing->scan, *word))
            g_array_append_val(heads, *word);
    add_words(listing, RANK_OWNER, heads, (struct range){0});
}

static void add_frame(struct listing *listing, bool is_innermost)
{
    const struct stack_frame *frame = listing->frame;

    copy_frame(listing, is_innermost);

    g_autoptr(GArray) rest = listing->rest;

    if (!frame->is_main && !has_pointers(listing->scan, rest))
        return;
    enum description description = add_variables(listing);

    if (!frame->function || (!frame->is_main && !has_pointers(listing->scan, rest)))
        return;
    if (frame->is_main && description != DESCRIBED)
        add_heads(listing);
    add_words(listing,
              description != NOT_DESCRIBED ? RANK_LEFT_OVER
              : frame->is_main             ? RANK_MAIN
                                           : listing->rank,
              rest, frame->is_main ? listing->place : (struct range){0});
}

void locals_list(struct scan *scan, GArray *variables)
{
    g_autoptr(GArray) copies = stack_copies_take(scan);
    struct listing listing = {scan, .variables = variables};

    FOR_EACH (const struct stack_copy, copy, copies) {
        g_autoptr(GArray) frames = frames_unwind(scan, copy);
        guint depth = 0;

        FOR_EACH (const struct stack_frame, frame, frames) {
            depth += frame->function != NULL;
            listing.frame = frame;
            listing.rank = (copy->is_main_thread ? RANK_MAIN_THREAD : RANK_OTHER_THREAD) +
                           MIN(g_bit_storage(depth), RANKS_OF_DEPTH) - 1;
            add_frame(&listing, INDEX_OF(frame) + 1 == frames->len);
        }
    }
}
