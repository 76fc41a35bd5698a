/* Only what can lead to a pointer is evaluated. With no branches, every expression ends. */
#include "binary/debug/expression.h"

#include <dwarf.h>

#define MAX_OPERANDS 16

struct operands {
    uint64_t values[MAX_OPERANDS];
    int count;
};

bool register_is_preserved(int number)
{
    static const int preserved[] = {DWARF_PRESERVED_REGISTERS};

    for (size_t i = 0; i < G_N_ELEMENTS(preserved); i++)
        if (preserved[i] == number)
            return true;
    return false;
}

const uint8_t *copied_at(const struct copied_memory *memory, uint64_t address, uint64_t size)
{
    uint64_t into = address - memory->start;

    return into < memory->size && size <= memory->size - into ? memory->bytes + into : NULL;
}

bool piece_read(struct piece piece, const struct frame_state *frame, uint64_t *word)
{
    const uint8_t *bytes =
        piece.place == PIECE_IN_MEMORY ? copied_at(frame->stack, piece.word, sizeof(*word)) : NULL;

    *word = piece.word;
    if (bytes)
        memcpy(word, bytes, sizeof(*word));
    return bytes || piece.place == PIECE_AS_VALUE;
}

static bool push(struct operands *operands, uint64_t value)
{
    if (operands->count == MAX_OPERANDS)
        return false;
    operands->values[operands->count++] = value;
    return true;
}

static bool push_register(struct operands *operands, const struct frame_state *frame,
                          uint64_t number, uint64_t offset)
{
    return register_is_known(&frame->registers, number) &&
           push(operands, frame->registers.values[number] + offset);
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    default:
        return false;
    }
}

static bool apply(const Dwarf_Op *op, struct operands *operands, const struct frame_state *frame)
{
    uint64_t *top = operands->count ? &operands->values[operands->count - 1] : NULL;

    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(operands, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(operands, op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(operands, frame, op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
        return push_register(operands, frame, op->number, op->number2);
    case DW_OP_fbreg:
        return frame->frame_base && push(operands, frame->frame_base + op->number);
    case DW_OP_call_frame_cfa:
        return frame->cfa && push(operands, frame->cfa);
    case DW_OP_deref:
        return top && piece_read((struct piece){PIECE_IN_MEMORY, *top, 0}, frame, top);
    case DW_OP_plus_uconst:
        return top && combine(DW_OP_plus, top, op->number);
    default:
        return operands->count-- >= 2 && combine(op->atom, top - 1, *top);
    }
}

struct piece expression_place(const Dwarf_Op *ops, size_t count, const struct frame_state *frame)
{
    struct operands operands = {0};
    bool is_value = count && ops[count - 1].atom == DW_OP_stack_value, is_known = true;

    if (count == 1 &&
        (ops->atom == DW_OP_regx || (ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31))) {
        is_value = true;
        is_known = push_register(
            &operands, frame,
            ops->atom == DW_OP_regx ? ops->number : (uint64_t)ops->atom - DW_OP_reg0, 0);
    } else {
        for (size_t i = 0; i < count - is_value && is_known; i++)
            is_known = apply(&ops[i], &operands, frame);
    }
    if (!is_known || !operands.count)
        return (struct piece){0};
    return (struct piece){is_value ? PIECE_AS_VALUE : PIECE_IN_MEMORY,
                          operands.values[operands.count - 1], 0};
}

int expression_pieces(const Dwarf_Op *ops, size_t count, const struct frame_state *frame,
                      struct piece pieces[MAX_PIECES])
{
    size_t start = 0;
    int found = 0;

    for (size_t i = 0; i < count && found < MAX_PIECES; i++) {
        bool is_in_bits = ops[i].atom == DW_OP_bit_piece;

        if (ops[i].atom != DW_OP_piece && !is_in_bits)
            continue;
        /* What follows a part of a byte would be out of place. */
        if (is_in_bits || !ops[i].number)
            return found;
        pieces[found] = expression_place(ops + start, i - start, frame);
        pieces[found++].size = ops[i].number;
        start = i + 1;
    }
    if (!found)
        pieces[found++] = expression_place(ops, count, frame);
    return found;
}
