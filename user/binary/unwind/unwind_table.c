#include "binary/unwind/unwind_table.h"

#include "arch_unwind.h"
#include "binary/code/body.h"
#include "binary/elf/go_table.h"
#include "binary/elf/runtimes.h"
#include "binary/elf/symbols.h"
#include "binary/unwind/cfi.h"
#include "binary/unwind/frame_size.h"

#define MAX_DECODED_BYTES (1 << 20)
#define ENTRY_CODE_BYTES 128
#define FUNCTION_ALIGNMENT 16

struct known {
    GArray *rules;     /* struct cfi_rule */
    GArray *functions; /* struct range: the code that a table covers */
};

static int compare_rules(const void *a, const void *b)
{
    const struct cfi_rule *x = a, *y = b;
    int order = compare_starts(a, b);

    /* Where one function ends and the next begins, the beginning must win. */
    return order ? order : (x->rule != RULE_NONE) - (y->rule != RULE_NONE);
}

static void add_rule(GArray *rules, uint64_t address, uint32_t rule)
{
    struct cfi_rule entry = {address, rule};

    g_array_append_val(rules, entry);
}

/* The dynamic loader runs constructors from its entry code, which has no unwind data. */
static void mark_entry_code(const struct binary *binary, struct range *gap, GArray *rules)
{
    if (binary->entry < gap->start || binary->entry >= gap->end ||
        binary_segment(binary, PT_INTERP) || gap->end - binary->entry > ENTRY_CODE_BYTES)
        return;
    add_rule(rules, binary->entry, RULE_OUTERMOST);
    add_rule(rules, gap->end, RULE_NONE);
    gap->end = binary->entry;
}

/* A program's _start has no unwind data if its C library was old. It ends in a trap. */
static void mark_program_start(struct binary *binary, struct range *gap, GArray *rules)
{
    if (binary->entry < gap->start || binary->entry - gap->start >= FUNCTION_ALIGNMENT ||
        !binary_segment(binary, PT_INTERP))
        return;
    uint64_t end = after_first_trap(
        binary, (struct range){binary->entry, MIN(gap->end, gap->start + ENTRY_CODE_BYTES)});

    if (!end)
        return;
    add_rule(rules, binary->entry, RULE_OUTERMOST);
    add_rule(rules, end, RULE_NONE);
    gap->start = end;
}

/* Code that no table covers: most of musl, for one. Go and V8 keep frame pointers. */
static void fill_gaps(struct binary *binary, const GArray *functions, bool is_old_go, GArray *rules)
{
    uint64_t budget = MAX_DECODED_BYTES;
    GElf_Shdr text;

    if (!binary_section(binary, ".text", &text))
        return;
    uint64_t covered = text.sh_addr, end = text.sh_addr + text.sh_size;

    for (guint i = 0; i <= functions->len; i++) {
        struct range next = i < functions->len ? g_array_index(functions, struct range, i)
                                               : (struct range){end, end};
        struct range gap = {covered, MIN(next.start, end)};

        covered = MAX(covered, next.end);
        mark_entry_code(binary, &gap, rules);
        mark_program_start(binary, &gap, rules);
        /* Anything shorter is padding. */
        if (gap.end <= gap.start || gap.end - gap.start < 16)
            continue;
        if (is_old_go || (gap.end - gap.start > budget && binary_has_v8(binary))) {
            add_rule(rules, gap.start, RULE_FRAME_POINTER);
            add_rule(rules, gap.end, RULE_NONE);
        } else if (gap.end - gap.start <= budget) {
            budget -= gap.end - gap.start;
            derive_rules(binary, gap, rules);
        }
    }
}

/* Its assembly functions, memmove among them, keep no frame pointer. */
static void add_go_rules(void *data, const struct go_function *function)
{
    const struct known *known = data;
    GArray *rules = known->rules;

    /* Go's own linker lists C functions too, but says nothing of their frames. */
    if (!function->depths->len && !function->is_outermost)
        return;
    g_array_append_val(known->functions, function->range);
    if (function->is_outermost)
        add_rule(rules, function->range.start, RULE_OUTERMOST);
    FOR_EACH (const struct go_depth, depth, function->depths)
        if (!function->is_outermost && !function->switches_stacks && depth->bytes >= 0 &&
            depth->bytes / 8 < RULE_MAX_OFFSET)
            add_rule(rules, depth->address, RULE_GO_FRAME(depth->bytes / 8));
    add_rule(rules, function->range.end, RULE_NONE);
}

GArray *unwind_table_build(struct binary *binary)
{
    g_autoptr(GArray) rules = ARRAY_OF(struct cfi_rule);
    GArray *table = ARRAY_OF(struct unwind_row);
    uint32_t current = RULE_NONE;

    g_array_set_size(binary->functions, 0);
    cfi_read(binary, rules, binary->functions);
    g_array_sort(binary->functions, compare_starts);

    g_autoptr(GArray) functions = g_array_copy(binary->functions);
    bool has_go_table = go_table_visit(binary, add_go_rules, &(struct known){rules, functions});

    if (has_go_table)
        g_array_sort(functions, compare_starts);
    fill_gaps(binary, functions, !has_go_table && binary_is_go(binary), rules);
    g_array_sort(rules, compare_rules);

    for (guint i = 0; i < rules->len; i++) {
        const struct cfi_rule *rule = &g_array_index(rules, struct cfi_rule, i);
        uint64_t offset;

        if ((i + 1 < rules->len && rule[1].address == rule->address) || rule->rule == current ||
            !binary_offset_of(binary, rule->address, &offset) || offset > UINT32_MAX)
            continue;
        struct unwind_row row = {(uint32_t)offset, current = rule->rule};

        g_array_append_val(table, row);
    }
    return table;
}
