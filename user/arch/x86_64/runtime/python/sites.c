/*
 * An optimised CPython inlines the making and freeing of objects, so probes on functions miss most
 * of it. But each inlined copy keeps a test: is a tracer installed, or is the allocator still
 * pymalloc? The branch after the test is a cheap site, and the call on its rare side, to the tracer
 * or to the other allocator, shows where the operands are.
 */
#include <string.h>

#include "arch/x86_64/runtime/python/arguments.h"
#include "binary/elf/symbols.h"
#include "runtime/python/build.h"

#define CONDITION_EQUAL 4
#define MAX_FUNCTION_BYTES (1 << 22)
#define MAX_FOLLOWED 4096
#define MAX_TO_BRANCH 16
#define MAX_IMMEDIATE_BYTES 4
/* Smaller offsets from a register are too common to identify the tracing global. */
#define TELLING_OFFSET 256
/* tracemalloc tests its own flag, and other structures have a field at the tracer's offset. */
#define MAX_OTHER_FLAG_TESTS 40
#define MAX_OTHER_TRACER_TESTS 12
#define TRACER_CREATE 0
#define TRACER_DESTROY 1
#define TRACER_REMOVED 2

/* What a register holds. For pymalloc's functions, it is their enum python_op. */
enum {
    HOLDS_TRACING = PYTHON_OP_COUNT,
    HOLDS_TRACING_BASE,
};

struct search {
    struct binary *binary;
    const struct build *build;
    uint64_t tracemalloc_hook; /* with no tracer, what _Py_NewReference calls; 0 if inlined */
    GHashTable *branches;      /* branches already examined */
    GHashTable *guesses;       /* branches that only follow a site's branch; see next_call.guess */
    GArray *sites;
    int missed;
    int other_tests; /* tests of the tracing global that do not look like sites */
};

struct branch {
    uint64_t address;
    uint64_t if_equal;
    uint64_t if_not;
    bool stepped;
};

static bool branch_after(struct binary *binary, uint64_t address, struct branch *branch)
{
    struct instruction at;

    for (int i = 0; i < MAX_TO_BRANCH && decode(binary, address, &at); i++) {
        if (at.info.mnemonic == ZYDIS_MNEMONIC_JZ || at.info.mnemonic == ZYDIS_MNEMONIC_JNZ) {
            bool jumps_if_equal = at.info.mnemonic == ZYDIS_MNEMONIC_JZ;

            *branch = (struct branch){at.address, jumps_if_equal ? at.target : at.next,
                                      jumps_if_equal ? at.next : at.target, !is_emulated(&at)};
            return true;
        }
        if ((at.flow != FLOW_ON && at.flow != FLOW_JUMP) ||
            (at.info.cpu_flags && at.info.cpu_flags->modified & ZYDIS_CPUFLAG_ZF))
            break;
        address = at.flow == FLOW_JUMP ? at.target : at.next;
    }
    return false;
}

static void add_site(struct search *search, const struct branch *branch, enum python_op op,
                     struct sum first, struct sum second)
{
    bool has_second = op == PYTHON_CALLOC || op == PYTHON_REALLOC;
    /* With another allocator, the call either reaches pymalloc's entry probe or bypasses it. */
    struct python_site site = {.address = branch->address,
                               .op = op,
                               .condition = op <= PYTHON_FREE ? CONDITION_EQUAL : CONDITION_ALWAYS,
                               .stepped = branch->stepped,
                               .recipe = {{first.is}}};

    /* The deallocation of a static object such as NotImplemented, which never happens. */
    if (sum_is_static(&first))
        return;
    if (has_second)
        site.recipe.operands[1] = second.is;
    if (first.known && (second.known || !has_second))
        g_array_append_val(search->sites, site);
    else
        search->missed++;
}

/* tracemalloc also tests its flag for other purposes; such a test is not a site. */
static void add_flag_test(struct search *search, const struct branch *branch)
{
    struct next_call rare = next_call(search->binary, branch->if_not);
    struct sum object = rare.in[RDI];

    if (!rare.target || rare.target != search->tracemalloc_hook) {
        /* Where the hook is inlined, the object is what gets a count of 1. */
        object = next_call(search->binary, branch->if_equal).first_set_to_one;
        search->other_tests += !object.known;
        if (!object.known)
            return;
    }
    add_site(search, branch, PYTHON_CREATE, object, object);
}

/* `at` compares something with what we are following. */
static void add_test(struct search *search, const struct instruction *at, int what)
{
    struct branch branch;

    if (!branch_after(search->binary, at->next, &branch)) {
        search->other_tests += what == HOLDS_TRACING;
        return;
    }
    if (!g_hash_table_add(search->branches, GSIZE_TO_POINTER(branch.address)))
        return;
    if (what == HOLDS_TRACING && !build_has_tracer(search->build)) {
        add_flag_test(search, &branch);
        return;
    }
    struct next_call rare = next_call_by_pointer(search->binary, branch.if_not);
    bool is_indirect = rare.found && !rare.target;

    if (is_indirect && rare.guess)
        g_hash_table_add(search->guesses, GSIZE_TO_POINTER(rare.guess));
    if (what != HOLDS_TRACING && is_indirect)
        add_site(search, &branch, what, rare.in[RSI], rare.in[RDX]);
    else if (is_indirect && sum_is_constant(&rare.in[RSI], TRACER_CREATE))
        add_site(search, &branch, PYTHON_CREATE, rare.in[RDI], rare.in[RDI]);
    else if (is_indirect && sum_is_constant(&rare.in[RSI], TRACER_DESTROY))
        add_site(search, &branch, PYTHON_DESTROY, rare.in[RDI], rare.in[RDI]);
    /* CPython also compares the allocator with pymalloc's malloc just to know which it is. */
    else if (what == HOLDS_TRACING ? is_indirect && !sum_is_constant(&rare.in[RSI], TRACER_REMOVED)
                                   : what != PYTHON_MALLOC)
        search->missed++;
    else
        search->other_tests += what == HOLDS_TRACING;
}

static bool is_test(const struct instruction *at)
{
    return at->info.mnemonic == ZYDIS_MNEMONIC_CMP || at->info.mnemonic == ZYDIS_MNEMONIC_TEST;
}

static bool is_among(ZydisRegister name, unsigned registers)
{
    return register_of(name) != REG_NONE && registers >> register_of(name) & 1;
}

static bool names_one_of(const ZydisDecodedOperand *operand, unsigned registers)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_among(operand->reg.value, registers);
}

static bool is_at_offset(const ZydisDecodedOperand *operand, unsigned bases, int64_t offset)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_among(operand->mem.base, bases) &&
           operand->mem.index == ZYDIS_REGISTER_NONE && operand->mem.disp.value == offset;
}

/* Where a value is kept. */
struct holders {
    unsigned registers;
    unsigned slot_base; /* the bit of rsp or rbp, if it has been spilled */
    int64_t slot;
};

static bool holds(const struct holders *holders, const ZydisDecodedOperand *operand)
{
    return names_one_of(operand, holders->registers) ||
           is_at_offset(operand, holders->slot_base, holders->slot);
}

static struct holders holders_after(const struct instruction *at, struct holders holders)
{
    const ZydisDecodedOperand *to = &at->operands[0];
    bool is_copy = at->info.mnemonic == ZYDIS_MNEMONIC_MOV && holds(&holders, &at->operands[1]);
    unsigned written = written_registers(at);

    if (at->info.operand_count_visible && to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
        is_at_offset(to, holders.slot_base, holders.slot))
        holders.slot_base = 0;
    /* A call preserves rsp. */
    if (at->flow != FLOW_CALL)
        holders.slot_base &= ~written;
    if (is_copy && is_at_offset(to, 1U << RSP | 1U << RBP, to->mem.disp.value)) {
        holders.slot_base = 1U << register_of(to->mem.base);
        holders.slot = to->mem.disp.value;
    }
    holders.registers = is_copy ? holders.registers | written : holders.registers & ~written;
    return holders;
}

static void use(struct search *search, const struct instruction *at, int what);

static void visit(struct search *search, const struct instruction *at, int what,
                  const struct holders *holders)
{
    for (int i = 0; i < at->info.operand_count_visible; i++) {
        if (what != HOLDS_TRACING_BASE && is_test(at) && holds(holders, &at->operands[i]))
            add_test(search, at, what);
        else if (what == HOLDS_TRACING_BASE &&
                 is_at_offset(&at->operands[i], holders->registers, search->build->tracing.offset))
            use(search, at, HOLDS_TRACING);
    }
}

/* Follows the value along every path, for as long as a register or a stack slot holds it. */
static void follow(struct search *search, uint64_t start, int what, unsigned registers)
{
    struct path {
        uint64_t address;
        struct holders holders;
    } path = {start, {.registers = registers}};
    g_autoptr(GArray) paths = ARRAY_OF(path);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    struct instruction at;

    for (g_array_append_val(paths, path); paths->len;) {
        path = g_array_index(paths, struct path, paths->len - 1);
        g_array_set_size(paths, paths->len - 1);
        while ((path.holders.registers || path.holders.slot_base) &&
               g_hash_table_size(seen) < MAX_FOLLOWED &&
               g_hash_table_add(seen, GSIZE_TO_POINTER(path.address)) &&
               decode(search->binary, path.address, &at) && at.flow != FLOW_RETURN &&
               at.flow != FLOW_STOP) {
            const struct range *function = binary_function_at(search->binary, at.address);

            visit(search, &at, what, &path.holders);
            path = (struct path){at.target, holders_after(&at, path.holders)};
            if (at.flow == FLOW_BRANCH)
                g_array_append_val(paths, path);
            /* A call that never returns may be a function's last instruction. */
            if (at.flow != FLOW_JUMP)
                path.address = function && at.next < function->end ? at.next : 0;
        }
    }
}

/* `at` has `what` as an operand. */
static void use(struct search *search, const struct instruction *at, int what)
{
    if (is_test(at) && what != HOLDS_TRACING_BASE)
        add_test(search, at, what);
    else if (at->info.mnemonic == ZYDIS_MNEMONIC_MOV || at->info.mnemonic == ZYDIS_MNEMONIC_LEA)
        follow(search, at->next, what, written_registers(at));
}

static bool has_telling_offset(const struct global *global)
{
    return global->offset >= TELLING_OFFSET;
}

/* What `address` refers to: a HOLDS_ value, an enum python_op, or -1. */
static int meaning_of(const struct build *build, uint64_t address)
{
    const struct global *tracing = &build->tracing;

    if (address == tracing->address)
        return HOLDS_TRACING;
    if (address && address == tracing->base && !has_telling_offset(tracing))
        return HOLDS_TRACING_BASE;
    for (int op = 0; op <= PYTHON_FREE; op++)
        if (address == build->allocator[op])
            return op;
    return -1;
}

static void examine(struct search *search, const struct instruction *at)
{
    const struct global *tracing = &search->build->tracing;
    bool is_lea = at->info.mnemonic == ZYDIS_MNEMONIC_LEA;

    for (int i = 0; i < at->info.operand_count_visible && at->flow == FLOW_ON; i++) {
        const ZydisDecodedOperand *operand = &at->operands[i];
        int what = meaning_of(search->build, operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                                                 ? operand->imm.value.u
                                                 : fixed_address(at, operand));

        if (has_telling_offset(tracing) && is_at_offset(operand, ~(1U << RSP), tracing->offset))
            what = HOLDS_TRACING;
        if (what >= 0 && !(what == HOLDS_TRACING && is_lea))
            use(search, at, what);
    }
}

/* Returns the end of the last possible reference, from the raw bytes, as decoding is slow. */
static uint64_t last_reference(const struct search *search, const struct range *function)
{
    const struct build *build = search->build;
    size_t size = MIN(function->end - function->start, MAX_FUNCTION_BYTES);
    g_autofree uint8_t *bytes = g_malloc(size);
    int32_t word;

    if (!binary_read(search->binary, function->start, bytes, size))
        return 0;
    for (size_t end = size; end >= sizeof(word); end--) {
        memcpy(&word, bytes + end - sizeof(word), sizeof(word));

        uint64_t relative = function->start + end + word;

        if (meaning_of(build, relative) >= 0 || meaning_of(build, word) >= 0 ||
            build->tracing.address - relative <= MAX_IMMEDIATE_BYTES ||
            (has_telling_offset(&build->tracing) && word == build->tracing.offset))
            return function->start + end;
    }
    return 0;
}

static uint64_t find_tracemalloc_hook(struct binary *binary)
{
    uint64_t address = binary_function(binary, "_Py_NewReference");
    struct instruction at;
    struct branch branch;
    struct values values = values_at_start();

    for (int i = 0; i < MAX_TO_BRANCH && decode(binary, address, &at); i++, address = at.next) {
        values_step(&values, &at);
        if (!is_test(&at) || !branch_after(binary, at.next, &branch))
            continue;
        struct next_call call = next_call(binary, branch.if_not);

        for (int reg = 0; reg < REG_COUNT; reg++) {
            struct sum holder = sum_of_register(reg);

            if (values.in[reg] == RDI && sums_are_equal(&call.in[RDI], &holder))
                return call.target;
        }
        break;
    }
    return 0;
}

static void add_entry(struct search *search, enum python_op op)
{
    g_autoptr(Body) body = body_explore(search->binary, search->build->allocator[op], NULL);
    bool has_second = op == PYTHON_CALLOC || op == PYTHON_REALLOC;
    struct site entry =
        entry_site(search->binary, body, (struct arguments){{2, has_second ? 3 : 0}});
    struct python_site site = {.address = entry.address,
                               .op = op,
                               .condition = CONDITION_ALWAYS,
                               .stepped = entry.cookie.flags & SITE_STEPPED};

    for (int i = 0; i <= has_second; i++)
        site.recipe.operands[i] = sum_of_register(entry.cookie.place[i]).is;
    g_array_append_val(search->sites, site);
}

int find_object_sites(struct binary *binary, const struct build *build, GArray *sites)
{
    g_autoptr(GHashTable) branches = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) guesses = g_hash_table_new(NULL, NULL);
    struct search search = {.binary = binary,
                            .build = build,
                            .tracemalloc_hook = find_tracemalloc_hook(binary),
                            .branches = branches,
                            .guesses = guesses,
                            .sites = sites};
    int usual = build_has_tracer(build) ? MAX_OTHER_TRACER_TESTS : MAX_OTHER_FLAG_TESTS;
    struct instruction at;

    FOR_EACH (const struct range, function, binary->functions) {
        uint64_t end = last_reference(&search, function);

        for (at.next = function->start; at.next < end && decode(binary, at.next, &at);)
            examine(&search, &at);
    }
    for (guint i = sites->len; i-- > 0;) {
        uint64_t address = g_array_index(sites, struct python_site, i).address;

        if (g_hash_table_contains(guesses, GSIZE_TO_POINTER(address)))
            g_array_remove_index_fast(sites, i);
    }
    for (int op = 0; op <= PYTHON_FREE; op++)
        add_entry(&search, op);
    /* More unexplained tests than usual suggest sites of a form that we do not recognise. */
    return search.missed + (search.other_tests > usual ? search.other_tests : 0);
}
