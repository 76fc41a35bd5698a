/* Our reading of .eh_frame beside libdw's, at every row of real libraries. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "binary/unwind/unwind_table.h"
#include "unit.h"

enum {
    DWARF_RBP = 6,
    DWARF_RSP = 7
};

/* RULE_NONE unless the frame is a register plus an offset. */
static uint32_t rule_by_libdw(Dwarf_CFI *cfi, uint64_t address)
{
    Dwarf_Op storage[3], *cfa, *bp;
    Dwarf_Frame *frame;
    size_t cfa_length, bp_length;
    uint32_t rule = RULE_NONE;

    if (dwarf_cfi_addrframe(cfi, address, &frame))
        return RULE_NONE;
    if (dwarf_frame_cfa(frame, &cfa, &cfa_length) == 0 && cfa_length == 1 &&
        cfa->atom == DW_OP_bregx && (cfa->number == DWARF_RSP || cfa->number == DWARF_RBP) &&
        dwarf_frame_register(frame, DWARF_RBP, storage, &bp, &bp_length) == 0) {
        bool is_saved = bp_length == 2 && bp[1].atom == DW_OP_plus_uconst;

        rule = RULE(cfa->number == DWARF_RSP ? RULE_SP : RULE_BP,
                    is_saved ? -(int64_t)bp[1].number / 8 : 0, cfa->number2 / 8);
    }
    free(frame);
    return rule;
}

static void compare_file_of(const char *function)
{
    Dl_info file;

    assert_true(dladdr(dlsym(RTLD_DEFAULT, function), &file));
    struct binary *binary = binary_open(open(file.dli_fname, O_RDONLY));
    g_autoptr(GArray) table = unwind_table_build(binary);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(binary->elf);
    int compared = 0, beyond_us = 0;

    for (guint i = 0; i + 1 < table->len; i++) {
        const struct unwind_row *row = &g_array_index(table, struct unwind_row, i);
        const uint64_t ends[] = {row->offset, row[1].offset - 1};

        for (size_t e = 0; e < G_N_ELEMENTS(ends); e++) {
            uint64_t address;
            uint32_t truth =
                binary_address_of(binary, ends[e], &address) ? rule_by_libdw(cfi, address) : 0;
            bool is_plain = RULE_KIND(row->rule) == RULE_SP || RULE_KIND(row->rule) == RULE_BP;

            if (truth && is_plain && row->rule != truth)
                fail_msg("%s at %#lx: %#x, not %#x", file.dli_fname, address, row->rule, truth);
            compared += truth && is_plain;
            beyond_us += truth && !is_plain;
        }
    }
    assert_true(compared > 5000);
    /* Such as longjmp, and the start of a thread. */
    assert_true(beyond_us < compared / 500);
    dwarf_cfi_end(cfi);
    binary_free(binary);
}

static void rules_agree_with_libdw(void **state G_GNUC_UNUSED)
{
    compare_file_of("gnu_get_libc_version");
    compare_file_of("g_strdup");
    compare_file_of("dwarf_begin");
}

RUN_TESTS(TEST(rules_agree_with_libdw))
