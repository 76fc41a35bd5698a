#include "binary/code/sites.h"

#include "arch/x86_64/binary/decode.h"

#define MAX_STRAIGHT_LINE 64
#define MAX_SHORT_LINE 16
#define MAX_JUST_AFTER 8
#define OPCODE_NOP 0x90
#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define CALL_LENGTH 5

static const enum reg argument_registers[] = {RDI, RSI, RDX, RCX, R8, R9};

uint8_t argument_place(int position)
{
    return argument_registers[position - 1];
}

static bool place_arguments(const struct values *values, struct arguments arguments,
                            union cookie *cookie)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cookie->place); i++) {
        int position = arguments.position[i];
        int place = position ? values_find(values, argument_registers[position - 1]) : PLACE_NONE;

        if (place == REG_NONE)
            return false;
        cookie->place[i] = (uint8_t)place;
    }
    return true;
}

uint8_t result_place(void)
{
    return RAX;
}

/* Whether `branch` leaves just when the first argument, which `before` tested, is null. */
static bool leaves_on_null(const struct instruction *before, const struct instruction *branch,
                           const struct values *values)
{
    enum reg tested = whole_register(&before->operands[0]);

    return branch->info.mnemonic == ZYDIS_MNEMONIC_JZ &&
           before->info.mnemonic == ZYDIS_MNEMONIC_TEST && tested != REG_NONE &&
           tested == whole_register(&before->operands[1]) && values->in[tested] == RDI;
}

/* An emulated instruction is best; then one that is not the entry, where debuggers break. */
static int merit_of(const struct instruction *at, const struct body *body)
{
    return can_probe(at) ? 1 + 2 * is_emulated(at) + (at->address != body->entry) : 0;
}

#define BEST_MERIT 4

static struct site find_entry_site(struct binary *binary, const struct body *body,
                                   struct arguments arguments, bool past_null_test)
{
    struct site best = {body->entry, {.flags = SITE_STEPPED}}, site = {body->entry, {0}};
    struct values values = values_at_start();
    struct instruction at, before = {0};
    int64_t depth = 0, change;
    int best_merit = 0;

    place_arguments(&values, arguments, &best.cookie);
    for (int i = 0; i < MAX_STRAIGHT_LINE && decode(binary, site.address, &at); i++, before = at) {
        if (!place_arguments(&values, arguments, &site.cookie) || values.in[RBP] != RBP ||
            depth < 0 || depth > UINT16_MAX)
            break;
        /* In a short wrapper, the call is all that the sampler's hook can replace. */
        if (past_null_test && at.flow == FLOW_CALL && !(best.cookie.flags & SITE_STEPPED))
            break;
        bool goes_on = past_null_test && leaves_on_null(&before, &at, &values);

        if (merit_of(&at, body) > best_merit) {
            best = (struct site){site.address, site.cookie};
            best.cookie.stack_depth = (uint16_t)depth;
            best.cookie.flags = is_emulated(&at) ? 0 : SITE_STEPPED;
            /* Any later site that is as cheap is better. */
            best_merit = merit_of(&at, body) - goes_on;
        }
        if (best_merit == BEST_MERIT || (at.flow != FLOW_ON && !goes_on) ||
            !stack_change(&at, &change) || body_jumps_to(body, at.next))
            break;
        values_step(&values, &at);
        depth -= change;
        site.address = at.next;
    }
    return best;
}

struct site entry_site(struct binary *binary, const struct body *body, struct arguments arguments)
{
    return find_entry_site(binary, body, arguments, false);
}

struct site entry_site_past_null_test(struct binary *binary, const struct body *body)
{
    return find_entry_site(binary, body, (struct arguments){{1}}, true);
}

/* The constant of `add rax, constant` if it fits a cookie, else 0. */
static uint8_t added_to_result(const struct instruction *at)
{
    const ZydisDecodedOperand *constant = &at->operands[1];

    return at->info.mnemonic == ZYDIS_MNEMONIC_ADD && whole_register(&at->operands[0]) == RAX &&
                   constant->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                   constant->imm.value.u <= UINT8_MAX
               ? (uint8_t)constant->imm.value.u
               : 0;
}

/* Adds a site at `address`, from where control goes straight from `start` to a return. */
static bool add_exit(struct binary *binary, uint64_t address, uint64_t start, bool offset,
                     GArray *sites)
{
    struct site site = {address, {.exit.condition = CONDITION_ALWAYS}};
    struct values values = values_at_start();
    struct instruction at;
    int64_t depth = 0, change;

    if (!decode(binary, address, &at) || !can_probe(&at))
        return false;
    site.cookie.flags = is_emulated(&at) ? 0 : SITE_STEPPED;
    if (at.flow == FLOW_BRANCH && !is_emulated(&at))
        return false;
    if (at.flow == FLOW_BRANCH)
        site.cookie.exit.condition = (at.info.opcode & 15) ^ (start == at.next);

    for (int i = 0; i < MAX_STRAIGHT_LINE && decode(binary, start, &at); i++, start = at.next) {
        if (at.flow == FLOW_RETURN) {
            if (values.in[RAX] == VALUE_UNKNOWN || depth < 0 || depth > UINT16_MAX)
                return false;
            site.cookie.place[0] = values.in[RAX] == VALUE_ZERO ? PLACE_NONE : values.in[RAX];
            site.cookie.stack_depth = (uint16_t)depth;
            g_array_append_val(sites, site);
            return true;
        }
        if (at.flow != FLOW_ON || !stack_change(&at, &change))
            return false;
        if (offset && !site.cookie.exit.result_offset && added_to_result(&at)) {
            site.cookie.exit.result_offset = added_to_result(&at);
            continue;
        }
        if (site.cookie.exit.result_offset && written_registers(&at) & 1U << RAX)
            return false;
        values_step(&values, &at);
        depth += change;
    }
    return false;
}

/* A return is single-stepped, so probe the branches that lead into its straight line instead. */
static bool add_ways_in(struct binary *binary, const struct body *body, guint index, bool offset,
                        GArray *sites)
{
    const struct edge *edges = (const struct edge *)body->edges->data, *ret = &edges[index];
    const struct edge *before = index ? ret - 1 : NULL;
    uint64_t line = before ? before->next : 0;

    if (body->has_unknown_jumps || (body->entry >= line && body->entry <= ret->address))
        return false;
    if (before && (before->flow == FLOW_BRANCH || before->flow == FLOW_CALL) &&
        g_hash_table_contains(body->reached, GSIZE_TO_POINTER(line)) &&
        !add_exit(binary, before->flow == FLOW_CALL ? line : before->address, line, offset, sites))
        return false;
    for (guint i = 0; i < body->edges->len; i++)
        if (edges[i].flow != FLOW_CALL && edges[i].target && edges[i].target >= line &&
            edges[i].target <= ret->address &&
            !add_exit(binary, edges[i].address, edges[i].target, offset, sites))
            return false;
    return true;
}

static void add_exits(struct binary *binary, const struct body *body, bool offset, GArray *sites)
{
    for (guint i = 0; i < body->edges->len; i++) {
        const struct edge *edge = &g_array_index(body->edges, struct edge, i);
        guint before = sites->len;

        if (edge->flow == FLOW_RETURN && !add_ways_in(binary, body, i, offset, sites)) {
            g_array_set_size(sites, before);
            add_exit(binary, edge->address, edge->address, offset, sites);
        }
    }
}

void exit_sites(struct binary *binary, const struct body *body, GArray *sites)
{
    add_exits(binary, body, false, sites);
}

void exit_sites_with_offset(struct binary *binary, const struct body *body, GArray *sites)
{
    add_exits(binary, body, true, sites);
}

static uint64_t first_emulated(struct binary *binary, uint64_t address)
{
    struct instruction at;

    for (int i = 0; i < MAX_JUST_AFTER && address && decode(binary, address, &at); i++) {
        if (is_emulated(&at))
            return address;
        address = at.flow == FLOW_ON ? at.next : 0;
    }
    return 0;
}

int sites_just_after(struct binary *binary, uint64_t address, uint64_t sites[2])
{
    struct instruction at;
    int count = 0;

    if (!decode(binary, address, &at))
        return 0;
    if ((at.flow == FLOW_ON || at.flow == FLOW_BRANCH) &&
        (sites[count] = first_emulated(binary, at.next)))
        count++;
    if ((sites[count] = first_emulated(binary, at.target)))
        count++;
    return count;
}

struct site site_after_call(struct binary *binary, const struct body *body, const struct edge *edge)
{
    struct values values = values_at_start();
    struct instruction at = {.next = edge->next};

    for (int i = 0; i < MAX_SHORT_LINE && decode(binary, at.next, &at); i++) {
        enum reg result = values_find(&values, RAX);

        if (result != REG_NONE && is_emulated(&at))
            return (struct site){at.address, {.place = {result}}};
        if (at.flow != FLOW_ON || body_jumps_to(body, at.next))
            break;
        values_step(&values, &at);
    }
    return (struct site){edge->next, {.place = {RAX}, .flags = SITE_STEPPED}};
}

/* A probe on a call would break a shadow stack. */
static uint64_t plain_instruction_from(struct binary *binary, uint64_t address)
{
    struct instruction at = {.next = address};

    for (int i = 0; i < MAX_JUST_AFTER && decode(binary, at.next, &at); i++) {
        if (at.flow != FLOW_CALL && at.info.mnemonic != ZYDIS_MNEMONIC_NOP && can_probe(&at))
            return at.address;
        if (at.flow != FLOW_CALL && at.flow != FLOW_ON)
            break;
    }
    return address;
}

/* Searches bytes, as some files do not say where their functions are. Five rarely match by chance.
 */
void sites_at_callers(struct binary *binary, uint64_t function, GArray *sites)
{
    const GElf_Phdr *segment = binary_segment_at(binary, function);

    for (uint64_t i = 0; segment && i < MIN(segment->p_filesz, MAX_TABLE_BYTES); i++) {
        uint64_t address = segment->p_vaddr + i;
        size_t length;
        const uint8_t *code = binary_code(binary, address, &length);
        int32_t distance;

        if (!code || length < CALL_LENGTH)
            break;
        memcpy(&distance, code + 1, sizeof(distance));
        if ((*code == OPCODE_CALL || *code == OPCODE_JUMP) &&
            address + CALL_LENGTH + distance == function) {
            struct site site = {plain_instruction_from(binary, address), {0}};

            g_array_append_val(sites, site);
        }
    }
}

int constant_result(struct binary *binary, uint64_t address)
{
    struct instruction at = {.next = address};

    for (int i = 0; i < MAX_SHORT_LINE && at.next && decode(binary, at.next, &at); i++) {
        if (at.flow != FLOW_ON)
            break;
        if (at.info.mnemonic == ZYDIS_MNEMONIC_MOV && written_registers(&at) == 1U << RAX &&
            at.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return (int)at.operands[1].imm.value.u;
    }
    return -1;
}

bool is_call(struct binary *binary, uint64_t address)
{
    struct instruction at;

    return decode(binary, address, &at) && at.flow == FLOW_CALL;
}

bool is_nop(struct binary *binary, uint64_t address)
{
    size_t length = 0;
    const uint8_t *code = binary_code(binary, address, &length);

    return code && length && *code == OPCODE_NOP;
}
