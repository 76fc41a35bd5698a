/*
 * A stub is a fast path, the instruction that the patch displaced, and a slow path that enters the
 * image as lib/sampler/injected/entries.c describes. No call of the function starts over, so other
 * tools' probes see each call once.
 */
#include "source/sampler/stubs.h"

#include "arch/x86_64/source/sampler/encode.h"
#include "heap/moved_frame.h"

#define WORD 8
#define CACHE_LINE 64
#define MAX_SCRATCH 2
#define OPCODE_JUMP 0xe9
#define OPCODE_NOP 0x90
#define OPCODE_IF_NO_OVERFLOW 0x81
#define LINK(w, name) ADDRESS((w)->out.base + offsetof(struct stub_links, name))

/* What comes before each stub's code. */
struct stub_data {
    struct hook hook;
    uint64_t hook_address, code_address, continuation;
};

struct writer {
    struct encoder out;
    const struct stub *stub;
    uint64_t data;
    int depth; /* of sp, below the function's return address, at the next instruction */
    enum reg scratch[MAX_SCRATCH];
    int scratch_count;
    struct {
        guint picked_block, other_owner, gap_ends;
    } to_slow_path;
    uint64_t with_slot, resume;
};

#define DATA(w, name) ADDRESS((w)->data + offsetof(struct stub_data, name))

/* ---- The stack ---- */

static struct place place_at(const struct writer *w, int location)
{
    return location >= 0 ? REGISTER(location) : MEMORY(RSP, w->depth + location);
}

static bool has_operand(const struct writer *w, enum hook_operand operand)
{
    return w->stub->arguments[operand] != NO_ARGUMENT;
}

static struct place operand_at(const struct writer *w, enum hook_operand operand)
{
    return place_at(w, w->stub->site.arguments[w->stub->arguments[operand]]);
}

/* The function may keep words in the red zone. */
static int used_depth(const struct hook_site *site)
{
    return MAX(site->depth, site->written ? (64 - __builtin_clzll(site->written)) * WORD : 0);
}

static void move_sp(struct writer *w, int depth)
{
    if (depth != w->depth)
        emit(&w->out, LOAD_ADDRESS, RSP, MEMORY(RSP, w->depth - depth), 0);
    w->depth = depth;
}

static void push(struct writer *w, struct place place)
{
    emit(&w->out, PUSH, REG_NONE, place, 0);
    w->depth += WORD;
}

static void push_constant(struct writer *w, int constant)
{
    emit_push_constant(&w->out, constant);
    w->depth += WORD;
}

static void pop(struct writer *w, int location)
{
    w->depth -= WORD;
    emit(&w->out, POP, REG_NONE, place_at(w, location), 0);
}

/* ---- Scratch registers ---- */

static bool is_free(const struct writer *w, enum reg reg)
{
    return w->stub->site.free_registers >> reg & 1;
}

static void choose_scratch(struct writer *w, int count)
{
    unsigned unused = w->stub->site.free_registers, others = 0xffff & ~(1U << RSP | 1U << RBP);

    for (int i = 0; i < HOOK_OPERANDS; i++)
        if (has_operand(w, i) && operand_at(w, i).kind == IN_REGISTER)
            others &= ~(1U << operand_at(w, i).reg);
    for (w->scratch_count = 0; w->scratch_count < count; w->scratch_count++) {
        enum reg reg = g_bit_nth_lsf(unused ? unused : others, -1);

        w->scratch[w->scratch_count] = reg;
        unused &= ~(1U << reg);
        others &= ~(1U << reg);
    }
}

static void save_scratch(struct writer *w)
{
    for (int i = 0; i < w->scratch_count; i++) {
        if (is_free(w, w->scratch[i]))
            continue;
        move_sp(w, MAX(w->depth, used_depth(&w->stub->site)));
        push(w, REGISTER(w->scratch[i]));
    }
}

static void restore_scratch(struct writer *w)
{
    for (int i = w->scratch_count; i-- > 0;)
        if (!is_free(w, w->scratch[i]))
            pop(w, w->scratch[i]);
    move_sp(w, w->stub->site.depth);
}

/* ---- Fast paths ---- */

static void hash_into(struct writer *w, enum reg reg, struct place address, int factor, int bits)
{
    emit(&w->out, MULTIPLY_32_BY, reg, address, factor);
    emit(&w->out, SHIFT_32_RIGHT, REG_NONE, REGISTER(reg), 32 - bits);
}

static void test_bucket(struct writer *w)
{
    enum reg load = w->scratch[0];

    hash_into(w, load, operand_at(w, OPERAND_POINTER), BUCKET_FACTOR, BUCKET_BITS);
    emit(&w->out, ADD, load, LINK(w, bucket_loads), 0);
    emit(&w->out, COMPARE_BYTE, REG_NONE, MEMORY(load, 0), 0);
    w->to_slow_path.picked_block = emit_jump(&w->out, IF_NOT_EQUAL, 0);
}

static void count_down(struct writer *w)
{
    enum reg slot = w->scratch[0], value = w->scratch[1];

    emit(&w->out, LOAD, value, THREAD_POINTER, 0);
    hash_into(w, slot, REGISTER(value), THREAD_FACTOR, THREAD_SLOT_BITS);
    emit(&w->out, SHIFT_32_LEFT, REG_NONE, REGISTER(slot), THREAD_SLOT_SHIFT);
    emit(&w->out, ADD, slot, LINK(w, threads), 0);
    emit(&w->out, COMPARE, value, MEMORY(slot, OWNER_OFFSET), 0);
    w->to_slow_path.other_owner = emit_jump(&w->out, IF_NOT_EQUAL, 0);

    w->with_slot = next_address(&w->out);
    emit(&w->out, LOAD, value, operand_at(w, OPERAND_SIZE), 0);
    if (has_operand(w, OPERAND_COUNT))
        emit(&w->out, MULTIPLY, value, operand_at(w, OPERAND_COUNT), 0);
    emit(&w->out, COMPARE, value, MEMORY(slot, UNITS_LEFT_OFFSET), 0);
    w->to_slow_path.gap_ends = emit_jump(&w->out, IF_NOT_BELOW, 0);
    /* The inverse of n is -(n + 1). */
    emit(&w->out, INVERT, REG_NONE, REGISTER(value), 0);
    emit(&w->out, ADD_TO_PLACE, value, MEMORY(slot, UNITS_LEFT_OFFSET), 0);
}

static void try_second_slot(struct writer *w)
{
    land_jump(&w->out, w->to_slow_path.other_owner);
    emit(&w->out, ADD_CONSTANT, REG_NONE, REGISTER(w->scratch[0]), 1 << THREAD_SLOT_SHIFT);
    emit(&w->out, COMPARE, w->scratch[1], MEMORY(w->scratch[0], OWNER_OFFSET), 0);
    emit_jump(&w->out, IF_EQUAL, w->with_slot);
}

/* `at` has the process's addresses. A call has pushed its return address already. */
static void resume(struct writer *w, const struct instruction *at)
{
    uint8_t code[MAX_INSTRUCTION_BYTES];
    uint64_t named = at->next + at->info.raw.disp.value;

    w->resume = next_address(&w->out);
    if (at->target) {
        emit_jump(&w->out, ALWAYS, at->target);
    } else if (at->flow != FLOW_ON) {
        emit(&w->out, JUMP, REG_NONE, ADDRESS(named), 0);
    } else {
        memcpy(code, w->stub->site.code, sizeof(code));
        if (at->info.attributes & ZYDIS_ATTRIB_IS_RELATIVE)
            write_displacement(code + at->info.raw.disp.offset, w->resume + at->info.length, named);
        emit_bytes(&w->out, code, at->info.length);
        emit_jump(&w->out, ALWAYS, at->next);
    }
}

/* ---- Slow paths ---- */

static void push_hooked_call(struct writer *w)
{
    for (int i = HOOK_OPERANDS; i-- > 0;) {
        if (has_operand(w, i))
            push(w, operand_at(w, i));
        else
            push_constant(w, i == OPERAND_COUNT ? 1 : -1);
    }
    push(w, DATA(w, hook_address));
}

static void report_free(struct writer *w)
{
    move_sp(w, used_depth(&w->stub->site));
    push(w, operand_at(w, OPERAND_POINTER));
    emit(&w->out, CALL, REG_NONE, LINK(w, on_free), 0);
    move_sp(w, w->stub->site.depth);
}

/* Moves the frame down, so that the function returns to the image, and that to the caller. */
static void wrap_call(struct writer *w)
{
    const struct hook_site *site = &w->stub->site;

    move_sp(w, used_depth(site) + MOVED_FRAME_BYTES);
    push_hooked_call(w);
    for (int location = -64 * WORD; location < 0; location += WORD) {
        if (site->written >> (-location / WORD - 1) & 1) {
            push(w, place_at(w, location));
            pop(w, location - MOVED_FRAME_BYTES);
        }
    }
    if (site->has_frame_pointer)
        emit(&w->out, LOAD_ADDRESS, RBP, MEMORY(RBP, -MOVED_FRAME_BYTES), 0);
    push_constant(w, w->depth + 2 * WORD - (MOVED_FRAME_BYTES - WORD));
    push(w, DATA(w, continuation));
    emit(&w->out, JUMP, REG_NONE, LINK(w, on_call), 0);

    uint64_t continuation = next_address(&w->out);

    memcpy(w->out.code->data + (DATA(w, continuation).offset - w->out.base), &continuation, WORD);
    w->depth += WORD;
    pop(w, -MOVED_FRAME_BYTES);
    move_sp(w, site->depth + MOVED_FRAME_BYTES);
}

/* No exception can pass the image, so a function that may throw is left, or else resumed. */
static void try_stand_in(struct writer *w)
{
    const struct hook_site *site = &w->stub->site;

    move_sp(w, MAX(used_depth(site), WORD));
    push_hooked_call(w);

    int result = -w->depth + (int)offsetof(struct hooked_call, operands[OPERAND_POINTER]);

    push(w, place_at(w, -WORD));
    push(w, REGISTER(RBP));
    push(w, place_at(w, site->preserved[0]));
    pop(w, -WORD);
    emit(&w->out, LOAD_ADDRESS, RBP, place_at(w, -WORD), 0);
    emit(&w->out, CALL, REG_NONE, LINK(w, on_new), 0);
    pop(w, RBP);
    pop(w, -WORD);
    emit(&w->out, COMPARE_CONSTANT, REG_NONE, place_at(w, result), 0);

    guint to_resume = emit_jump(&w->out, IF_EQUAL, 0);
    int depth = w->depth;

    emit(&w->out, LOAD, RAX, place_at(w, result), 0);
    for (int i = 0; i < PRESERVED_REGISTER_COUNT; i++)
        if (site->preserved[i] < 0)
            emit(&w->out, LOAD, preserved_registers[i], place_at(w, site->preserved[i]), 0);
    move_sp(w, 0);
    emit_return(&w->out);

    land_jump(&w->out, to_resume);
    w->depth = depth;
    move_sp(w, site->depth);
}

/* ---- The whole ---- */

static void write_fast_and_slow(struct writer *w, const struct instruction *at)
{
    const struct stub *stub = w->stub;

    choose_scratch(w, stub->counts_down ? 2 : 1);
    save_scratch(w);

    int depth = w->depth;

    if (stub->hook.kind >= HOOK_FREE)
        test_bucket(w);
    if (stub->counts_down)
        count_down(w);
    restore_scratch(w);
    resume(w, at);

    w->depth = depth;
    if (stub->counts_down)
        try_second_slot(w);
    land_jump(&w->out, w->to_slow_path.picked_block);
    land_jump(&w->out, w->to_slow_path.gap_ends);
    restore_scratch(w);
    if (stub->hook.kind == HOOK_FREE)
        report_free(w);
    else if (stub->hook.stand_in)
        try_stand_in(w);
    else
        wrap_call(w);
    emit_jump(&w->out, ALWAYS, w->resume);
}

/* Returns the address of its data, which its code follows. A `detour` is a jump to make first. */
static uint64_t write_stub(const struct stub *stub, const struct placement *placement,
                           GByteArray *code, const struct instruction *at, uint64_t detour)
{
    struct writer w = {.out = {code, placement->stubs}, .stub = stub, .depth = stub->site.depth};

    emit_alignment(&w.out, CACHE_LINE);
    w.data = next_address(&w.out);

    struct stub_data data = {stub->hook, w.data, w.data + CACHE_LINE, 0};

    data.hook.pages = placement->stubs + sizeof(struct stub_links);
    data.hook.stand_in += stub->hook.stand_in ? placement->bias : 0;
    emit_bytes(&w.out, &data, sizeof(data));
    emit_alignment(&w.out, CACHE_LINE);
    if (detour)
        emit_jump(&w.out, at->info.opcode & 15, detour);
    if (stub->counts_down || stub->hook.kind == HOOK_FREE) {
        write_fast_and_slow(&w, at);
    } else {
        wrap_call(&w);
        resume(&w, at);
    }
    return w.data;
}

static struct patch patch_for(const struct hook_site *site, const struct instruction *at,
                              uint64_t data)
{
    struct patch patch = {.address = at->address, .length = site->length};
    uint64_t code = data + CACHE_LINE, pointer = data + offsetof(struct stub_data, code_address);

    memcpy(patch.original, site->code, patch.length);
    memcpy(patch.patched, site->code, patch.length);
    if (at->flow == FLOW_ON) {
        memset(patch.patched + 1, OPCODE_NOP, patch.length - 1);
        patch.patched[1] = OPCODE_JUMP;
        write_displacement(patch.patched + 2, at->address + 1 + JUMP_BYTES, code);
        return patch;
    }
    if (site->takes_both_sides)
        patch.patched[1] = OPCODE_IF_NO_OVERFLOW;
    write_displacement(patch.patched + patch.length - sizeof(int32_t), at->next,
                       at->target ? code : pointer);
    return patch;
}

struct patch assemble_stub(const struct stub *stub, const struct placement *placement,
                           GByteArray *code)
{
    struct instruction at;

    decode_bytes(stub->site.code, stub->site.length, stub->site.address + placement->bias, &at);

    uint64_t data = write_stub(stub, placement, code, &at, 0);

    if (stub->site.takes_both_sides) {
        struct instruction falling = at;

        falling.target = at.next;
        data = write_stub(stub, placement, code, &falling, data + CACHE_LINE);
    }
    return patch_for(&stub->site, &at, data);
}
