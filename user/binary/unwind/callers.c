#include "binary/unwind/callers.h"

#include <stdlib.h>

#include "binary/unwind/cfi.h"

struct call_frames {
    Elf *elf;
    Dwarf_CFI *cfi; /* or NULL */
};

static bool is_not_for_unwinding(const char *section)
{
    return !g_str_has_prefix(section, ".eh_frame");
}

static Dwarf_CFI *cfi_of(struct binary *binary)
{
    if (!binary->call_frames) {
        Elf *elf = binary_reopen(binary, is_not_for_unwinding);
        /* Without that section, libdw would read all the rest of the file. */
        bool is_bounded =
            binary_section(binary, ".eh_frame", NULL) || binary->size <= MAX_TABLE_BYTES;

        binary->call_frames =
            NEW(struct call_frames, elf, is_bounded ? dwarf_getcfi_elf(elf) : NULL);
    }
    return binary->call_frames->cfi;
}

void call_frames_free(struct call_frames *frames)
{
    if (!frames)
        return;
    if (frames->cfi)
        dwarf_cfi_end(frames->cfi);
    elf_end(frames->elf);
    g_free(frames);
}

/* `to` differs from `number` only for the return address. Returns whether there is a rule. */
static bool restore(Dwarf_Frame *rules, int number, int to, const struct frame_state *frame,
                    struct unwound *unwound)
{
    Dwarf_Op room[3], *ops;
    size_t count = 0;
    uint64_t value;

    if (dwarf_frame_register(rules, number, room, &ops, &count) || !count)
        return false;
    struct piece place = expression_place(ops, count, frame);

    unwound->saved_at[to] = place.place == PIECE_IN_MEMORY ? place.word : 0;
    if (piece_read(place, frame, &value))
        register_set(&unwound->caller, to, value);
    return true;
}

static bool follow_rules(Dwarf_Frame *rules, struct frame_state frame, struct unwound *unwound)
{
    int return_address = dwarf_frame_info(rules, NULL, NULL, &unwound->is_signal);
    Dwarf_Op *ops;
    size_t count;

    if (return_address < 0 || dwarf_frame_cfa(rules, &ops, &count))
        return false;
    frame.cfa = unwound->cfa = expression_place(ops, count, &frame).word;
    register_set(&unwound->caller, DWARF_STACK_POINTER, frame.cfa);
    /* libdw's own list of the registers that keep their values is not complete. */
    for (int i = 0; i < DWARF_REGISTER_COUNT; i++)
        if (i != DWARF_PROGRAM_COUNTER && !restore(rules, i, i, &frame, unwound) &&
            register_is_preserved(i) && register_is_known(&frame.registers, i))
            register_set(&unwound->caller, i, frame.registers.values[i]);
    restore(rules, return_address, DWARF_PROGRAM_COUNTER, &frame, unwound);
    return frame.cfa;
}

bool binary_unwind(struct binary *binary, uint64_t address, const struct frame_state *frame,
                   struct unwound *unwound)
{
    Dwarf_CFI *cfi = cfi_of(binary);
    Dwarf_Frame *rules = NULL;

    *unwound = (struct unwound){0};

    bool is_done = cfi && dwarf_cfi_addrframe(cfi, address, &rules) == 0 &&
                   follow_rules(rules, *frame, unwound);

    free(rules);
    return is_done;
}

uint64_t binary_function_start(struct binary *binary, uint64_t address)
{
    if (!binary->functions->len) {
        g_autoptr(GArray) rules = ARRAY_OF(struct cfi_rule);

        cfi_read(binary, rules, binary->functions);
        g_array_sort(binary->functions, compare_starts);
    }
    const struct range *function = binary_function_at(binary, address);

    return function ? function->start : 0;
}
