/* Finds CPython's private variables by reading the exported functions that use them. */
#include "arch/x86_64/binary/decode.h"
#include "binary/elf/symbols.h"
#include "runtime/python/build.h"

#define MAX_STEPS 48
#define MAX_GLOBALS 4
/* pymalloc's own structures are smaller than this, and the interpreter's state is larger. */
#define LARGE_OFFSET 1024

/* What the loader will have put at `address`, less the bias. */
static uint64_t pointer_at(const struct binary *binary, uint64_t address)
{
    uint64_t value = 0;

    if (!binary_read(binary, address, &value, sizeof(value)) || value)
        return value;
    /* Some linkers store the value only in the relocation. */
    Elf_Scn *section = binary_section(binary, ".rela.dyn", NULL);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Rela relocation;

    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
        if (relocation.r_offset == address && GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
            return relocation.r_addend;
    return 0;
}

static const ZydisDecodedOperand *memory_operand(const struct instruction *at)
{
    for (int i = 0; i < at->info.operand_count_visible && at->info.mnemonic != ZYDIS_MNEMONIC_NOP;
         i++)
        if (at->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            return &at->operands[i];
    return NULL;
}

/* Steps through a function from its start: into direct jumps, and past calls and branches. */
static bool step(struct binary *binary, struct instruction *at, int *steps)
{
    if (at->flow == FLOW_RETURN || ++*steps > MAX_STEPS)
        return false;
    return decode(binary, at->flow == FLOW_JUMP ? at->target : at->next, at);
}

#define FOR_EACH_STEP(at, binary, start)                                      \
    for (struct instruction at = {.next = (start)}, *go = &at; go; go = NULL) \
        for (int steps = 0; step(binary, &at, &steps);)

/* The address of the variable that an entry of the GOT points at, or 0. */
static uint64_t imported_variable(struct binary *binary, uint64_t slot)
{
    const char *name = binary_import_at(binary, slot);
    const struct symbol *symbol = name ? binary_symbol(binary, name) : NULL;

    return symbol ? symbol->address : 0;
}

/* The first globals that a function reads. */
static int globals_read(struct binary *binary, uint64_t function, struct global found[MAX_GLOBALS])
{
    struct global held[REG_COUNT] = {0};
    int count = 0;

    FOR_EACH_STEP (at, binary, function) {
        const ZydisDecodedOperand *memory = memory_operand(&at);
        uint64_t fixed = memory ? fixed_address(&at, memory) : 0;
        enum reg base = memory ? register_of(memory->mem.base) : REG_NONE;
        struct global pointer = {0}, read = {fixed, 0, 0};

        if (at.info.mnemonic == ZYDIS_MNEMONIC_LEA)
            pointer = (struct global){fixed, fixed, 0};
        else if (fixed)
            pointer = (struct global){imported_variable(binary, fixed), fixed, 0};
        else if (base != REG_NONE && held[base].address)
            read = (struct global){held[base].address + memory->mem.disp.value, held[base].base,
                                   memory->mem.disp.value};
        if (read.address && !pointer.address && count < MAX_GLOBALS)
            found[count++] = read;
        for (int reg = 0; reg < REG_COUNT; reg++)
            if (written_registers(&at) & 1U << reg)
                held[reg] = pointer;
    }
    return count;
}

bool find_tracing(struct binary *binary, struct build *build)
{
    const struct symbol *runtime = binary_symbol(binary, "_PyRuntime");
    struct global globals[MAX_GLOBALS];
    int count = globals_read(binary, binary_function(binary, "_Py_NewReference"), globals);

    for (int i = 0; i < count; i++) {
        uint64_t offset = globals[i].address - runtime->address;

        build->tracing = globals[i];
        if (build->cpython->sites.tracing == TRACING_OWN_FLAG)
            return true;
        /* One file may reach it both directly and through the address of _PyRuntime. */
        build->tracing.offset = (int64_t)offset;
        if (offset < runtime->size)
            return true;
    }
    return false;
}

/* The first head in the static array of lists points just before itself. */
static bool find_static_pools(struct binary *binary, struct build *build)
{
    struct python_build *shared = &build->shared;
    uint64_t new_pool = 0;
    struct global globals[MAX_GLOBALS];

    FOR_EACH_STEP (at, binary, build->allocator[PYTHON_MALLOC]) {
        const ZydisDecodedOperand *memory = memory_operand(&at);
        uint64_t address = memory ? fixed_address(&at, memory) : 0;

        if (memory && !address)
            address = memory->mem.disp.value;
        if (!shared->pools && address > LARGE_OFFSET &&
            pointer_at(binary, address) == address - shared->layout.pool_next)
            shared->pools = address;
        if (shared->pools && at.flow == FLOW_BRANCH && !new_pool)
            new_pool = at.info.mnemonic == ZYDIS_MNEMONIC_JZ ? at.target : at.next;
    }
    /* The code that takes a new pool, inlined or not, begins by reading usable_arenas. */
    FOR_EACH_STEP (at, binary, new_pool) {
        const ZydisDecodedOperand *memory = memory_operand(&at);

        shared->usable_arenas = memory ? fixed_address(&at, memory) : 0;
        if (at.flow == FLOW_CALL && globals_read(binary, at.target, globals))
            shared->usable_arenas = globals[0].address;
        if (shared->usable_arenas || at.flow == FLOW_CALL)
            return shared->usable_arenas != 0;
    }
    return false;
}

static bool find_pools_pointer(struct binary *binary, struct build *build)
{
    FOR_EACH_STEP (at, binary, build->allocator[PYTHON_MALLOC]) {
        const ZydisDecodedOperand *memory = memory_operand(&at);

        if (memory && register_of(memory->mem.base) != REG_NONE &&
            memory->mem.disp.value > LARGE_OFFSET && memory->mem.disp.value <= UINT16_MAX) {
            build->shared.layout.interp_pools = memory->mem.disp.value;
            return true;
        }
    }
    return false;
}

/* An allocator, as the file has it at first: four functions in the order of enum python_op. */
static bool read_allocator(struct binary *binary, uint64_t table, uint64_t *functions)
{
    for (size_t op = 0; op <= PYTHON_FREE; op++) {
        uint64_t address = pointer_at(binary, table + 8 * op);
        const struct range *function = binary_function_at(binary, address);

        if (!function || function->start != address)
            return false;
        functions[op] = address;
    }
    return true;
}

/* The table through which the function `name` calls its allocator, or 0. */
static uint64_t find_table(struct binary *binary, const char *name, uint64_t *functions)
{
    struct global globals[MAX_GLOBALS];
    int count = globals_read(binary, binary_function(binary, name), globals);

    for (int i = 0; i < count; i++)
        if (read_allocator(binary, globals[i].address, functions))
            return globals[i].address;
    return 0;
}

bool find_tables(struct binary *binary, struct build *build)
{
    uint64_t memory[PYTHON_FREE + 1], raw[PYTHON_FREE + 1];
    struct tables *tables = &build->tables;

    tables->memory = find_table(binary, "PyMem_Malloc", memory);
    tables->objects = find_table(binary, "PyObject_Malloc", build->allocator);
    tables->has_only_malloc = find_table(binary, "PyMem_RawMalloc", raw) &&
                              raw[PYTHON_MALLOC] == build->allocator[PYTHON_MALLOC];
    return tables->memory && tables->objects &&
           memory[PYTHON_MALLOC] == build->allocator[PYTHON_MALLOC];
}

bool find_allocator(struct binary *binary, struct build *build)
{
    enum pools_home home = build->shared.layout.pools;

    if (!find_table(binary, "PyObject_Malloc", build->allocator))
        return false;
    return home == POOLS_STATIC ? find_static_pools(binary, build)
                                : home == POOLS_IN_INTERPRETER || find_pools_pointer(binary, build);
}

/* _PyThreadState_GetCurrent() returns one thread-local variable, in one of the ABI's four ways. */
bool find_thread_state(struct binary *binary, struct build *build)
{
    struct python_build *shared = &build->shared;
    bool is_called = false, uses_thread_pointer = false;

    if (build->cpython->sites.runtime_state) {
        shared->state_home = STATE_GLOBAL;
        shared->state_got = shared->runtime + build->cpython->sites.runtime_state;
        return true;
    }
    FOR_EACH_STEP (at, binary, binary_function(binary, "_PyThreadState_GetCurrent")) {
        const ZydisDecodedOperand *memory = memory_operand(&at);

        if (at.flow == FLOW_CALL) {
            is_called = true;
        } else if (memory && fixed_address(&at, memory)) {
            shared->state_got = fixed_address(&at, memory);
        } else if (memory && register_of(memory->mem.base) != RSP &&
                   register_of(memory->mem.base) != RBP) {
            uses_thread_pointer |= memory->mem.segment == ZYDIS_REGISTER_FS;
            shared->state_offset += memory->mem.disp.value;
        }
    }
    if (!uses_thread_pointer) {
        shared->state_home = STATE_MODULE_TLS;
        return is_called && shared->state_got;
    }
    shared->state_home = shared->state_got ? STATE_STATIC_TLS : STATE_FIXED_TLS;
    /* A TLS descriptor has a function, and then the offset. */
    shared->state_got += is_called ? 8 : 0;
    return true;
}
