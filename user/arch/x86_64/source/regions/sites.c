#include "source/regions/sites.h"

#include <inttypes.h>

#include "arch/x86_64/binary/decode.h"
#include "binary/elf/static_probes.h"
#include "binary/elf/symbols.h"

#define MARKER_ARGUMENTS "8@%rdi 8@%rsi"
#define OPCODE_CALL 0xe8
#define CALL_LENGTH 5
#define MAX_KNOWN_CALLERS 256 /* further callers are found at run time */
#define JMP_BUF_SP 48

/* Several functions may share a site. */
static void add(GArray *probes, const struct module *module, struct program program,
                struct site site)
{
    /* Order the probes so that other sources' counts at this instruction fall inside the call. */
    bool starts_call = program.member == PROGRAM(regions, call_starts).member;
    struct probe added = {program, .order = starts_call ? RUN_FIRST : RUN_LAST};
    uint64_t offset;

    if (!binary_offset_of(module->binary, site.address, &offset))
        return;
    FOR_EACH (const struct probe, probe, probes)
        if (probe->offset == offset && probe->cookie.bits == site.cookie.bits &&
            probe->program.code == program.code && probe->program.member == program.member)
            return;
    add_probe(probes, module, added, site);
}

/* 0 if no known function holds `address`. */
static uint64_t function_start(struct binary *binary, uint64_t address)
{
    const struct range *function = binary_function_at(binary, address);
    const struct symbol *symbol = function ? NULL : binary_symbol_at(binary, address);

    return function ? function->start : symbol ? symbol->address : 0;
}

/* Whether an instruction of a known function ends at `address`; then it is in `*before`. */
static bool follows_instruction(struct binary *binary, uint64_t address, struct instruction *before)
{
    uint64_t start = function_start(binary, address);

    if (!start || address == start)
        return false;
    for (before->next = start; before->next < address;)
        if (!decode(binary, before->next, before))
            return false;
    return before->next == address;
}

void plan_markers(const struct module *module, GArray *probes)
{
    static const char *const names[] = {[0] = "begin",
                                        [MARK_END] = "end",
                                        [MARK_PROCESS] = "begin_process",
                                        [MARK_PROCESS | MARK_END] = "end_process"};
    g_autoptr(GArray) markers = binary_static_probes(module->binary, "allocprof");

    FOR_EACH (const struct static_probe, marker, markers) {
        if (!is_nop(module->binary, marker->address) ||
            !g_str_equal(marker->arguments, MARKER_ARGUMENTS))
            continue;
        for (size_t op = 0; op < G_N_ELEMENTS(names); op++)
            if (g_str_equal(marker->name, names[op]))
                add(probes, module, PROGRAM(regions, marker),
                    (struct site){marker->address, {.op = op, .place = {RDI, RSI, PLACE_NONE}}});
    }
}

bool plan_return_site(const struct module *module, uint64_t address, GArray *probes)
{
    struct instruction at;
    struct site site = {0};
    int64_t popped = 0, change;

    if (!follows_instruction(module->binary, address, &at) || at.flow != FLOW_CALL)
        return false;
    /* Nothing is counted before the next call, so the probe may move on to a cheap instruction. */
    while (at.next - address < STRAIGHT_LINE_BYTES && decode(module->binary, at.next, &at)) {
        if (is_emulated(&at) || (!site.address && can_probe(&at)))
            site = (struct site){at.address,
                                 (union return_cookie){.flags = is_emulated(&at) ? 0 : SITE_STEPPED,
                                                       .popped = popped,
                                                       .distance = at.address - address}
                                     .common};
        if (at.flow != FLOW_ON || is_emulated(&at) || !stack_change(&at, &change) || change < 0 ||
            popped + change > UINT16_MAX)
            break;
        popped += change;
    }
    if (!site.address)
        return false;
    add(probes, module, PROGRAM(regions, call_returned), site);
    return true;
}

/* With its direct callers probed from the start, even a function's first call counts. */
static void plan_known_callers(const struct module *module, GHashTable *entries, GArray *probes)
{
    struct binary *binary = module->binary;
    guint most = probes->len + MAX_KNOWN_CALLERS;

    for (guint i = 0; i < binary->functions->len && probes->len < most; i++) {
        const struct range *function = &g_array_index(binary->functions, struct range, i);
        const uint8_t *code;
        size_t length;
        int32_t distance;

        for (uint64_t at = function->start;
             at < function->end && (code = binary_code(binary, at, &length)); at++) {
            if (*code != OPCODE_CALL || length < CALL_LENGTH)
                continue;
            memcpy(&distance, code + 1, sizeof(distance));
            if (g_hash_table_contains(entries, GSIZE_TO_POINTER(at + CALL_LENGTH + distance)))
                plan_return_site(module, at + CALL_LENGTH, probes);
        }
    }
}

/* Whether another source has a probe in that range. */
static bool counts_within(const struct module *module, const GArray *probes, uint64_t address,
                          uint64_t length)
{
    uint64_t offset = 0;

    binary_offset_of(module->binary, address, &offset);
    FOR_EACH (const struct probe, probe, probes)
        if (probe->offset - offset < length && probe->program.code != &regions_code)
            return true;
    return false;
}

static bool reaches_allocator(const struct module *module, const struct body *body,
                              const GArray *probes)
{
    FOR_EACH (const struct probe, probe, probes) {
        uint64_t address;

        if (probe->program.code != &regions_code &&
            binary_address_of(module->binary, probe->offset, &address) &&
            g_hash_table_contains(body->reached, GSIZE_TO_POINTER(address)))
            return true;
    }
    return false;
}

/* Returns whether a call may end elsewhere than at the exits that it probed. */
static bool plan_call(const struct context *context, const struct module *module,
                      const struct region_function *function, GArray *probes)
{
    g_autoptr(Body) body = body_explore(module->binary, function->address, NULL);
    g_autoptr(GArray) exits = ARRAY_OF(struct site);
    struct site entry = entry_site(module->binary, body, (struct arguments){{0}});
    bool shares_allocator = reaches_allocator(module, body, probes);
    bool may_leave = body->jumps_to_others || body->has_unknown_jumps || shares_allocator;
    struct instruction at;

    if (counts_within(module, probes, body->entry, entry.address - body->entry))
        entry = (struct site){body->entry, {.flags = SITE_STEPPED}};
    if (!decode(module->binary, entry.address, &at) || !can_probe(&at)) {
        warn(context, DIAG_REGION_NOT_FOLLOWED,
             "--region misses the calls of %s:0x%" PRIx64
             ": the kernel cannot probe its start; name its caller instead",
             module->name, body->entry);
        return false;
    }
    exit_sites(module->binary, body, exits);
    FOR_EACH (const struct site, site, exits) {
        struct site exit = *site;

        /* Skip exits inside a tail-called allocator: a probe there would slow all its callers. */
        if (!shares_allocator || function_start(module->binary, exit.address) == body->entry)
            add(probes, module, PROGRAM(regions, call_exits), exit);
    }
    entry.cookie = (union call_cookie){.flags = entry.cookie.flags,
                                       .stack_depth = entry.cookie.stack_depth,
                                       .region = function->number}
                       .common;
    entry.cookie.flags |= (may_leave ? CALL_MAY_LEAVE : 0) |
                          (body_jumps_to(body, body->entry) ? CALL_MAY_RESTART : 0) |
                          (function->is_remainder ? CALL_IS_REMAINDER : 0);
    add(probes, module, PROGRAM(regions, call_starts), entry);
    return may_leave;
}

void plan_calls(const struct context *context, const struct module *module, const GArray *functions,
                GArray *probes)
{
    g_autoptr(GHashTable) leaving = g_hash_table_new(NULL, NULL);

    FOR_EACH (const struct region_function, function, functions)
        if (plan_call(context, module, function, probes))
            g_hash_table_add(leaving, GSIZE_TO_POINTER(function->address));
    if (g_hash_table_size(leaving))
        plan_known_callers(module, leaving, probes);
}

static void add_unwinder(const struct module *module, const char *name, bool is_mangled,
                         uint16_t sp_offset, GArray *probes)
{
    uint64_t address = binary_function(module->binary, name);

    if (!address)
        return;
    g_autoptr(Body) body = body_explore(module->binary, address, NULL);
    struct site site = entry_site(module->binary, body, (struct arguments){{1}});
    union unwinder_cookie cookie = {.flags = site.cookie.flags,
                                    .sp_offset = sp_offset,
                                    .place = {site.cookie.place[0]},
                                    .is_mangled = is_mangled};

    site.cookie = cookie.common;
    add(probes, module, PROGRAM(regions, call_is_unwound), site);
}

/* Where libgcc's unwinder keeps a frame's stack pointer, as its getter shows; or 0. */
static uint16_t context_sp_offset(struct binary *binary)
{
    uint64_t getter = binary_function(binary, "_Unwind_GetCFA");
    struct instruction load, next;
    const ZydisDecodedOperand *from = &load.operands[1];

    if (!getter || !decode(binary, getter, &load) ||
        (load.info.mnemonic == ZYDIS_MNEMONIC_ENDBR64 && !decode(binary, load.next, &load)) ||
        !decode(binary, load.next, &next))
        return 0;
    return load.info.mnemonic == ZYDIS_MNEMONIC_MOV && next.flow == FLOW_RETURN &&
                   from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.base == ZYDIS_REGISTER_RDI
               ? (uint16_t)from->mem.disp.value
               : 0;
}

void plan_unwinders(const struct module *module, GArray *probes)
{
    static const char *const jumps[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};
    struct binary *binary = module->binary;
    uint16_t offset = context_sp_offset(binary);
    /* Sanitizers wrap longjmp; only a C library's own jmp_buf is known. */
    bool is_glibc = binary_function(binary, "__libc_alloca_cutoff") ||
                    binary_function(binary, "_longjmp_unwind");
    bool is_musl = !is_glibc && binary_function(binary, "__libc_start_main");

    /* Each language's handler calls this for the frame that an exception is to land in. */
    if (offset)
        add_unwinder(module, "_Unwind_SetIP", false, offset, probes);
    for (size_t i = 0; (is_glibc || is_musl) && i < G_N_ELEMENTS(jumps); i++)
        add_unwinder(module, jumps[i], is_glibc, JMP_BUF_SP, probes);
}
