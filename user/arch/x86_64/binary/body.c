#include "arch/x86_64/binary/decode.h"
#include "binary/code/sites.h"

#define MAX_INSTRUCTIONS 50000
#define REGISTER_ARGUMENTS 6
#define MAX_BEGINNING 32 /* instructions */

struct exploration {
    struct binary *binary;
    struct body *body;
    GHashTable *others;
    bool stop_at_calls;
    GArray *pending;
};

static bool is_other(const struct exploration *x, uint64_t address)
{
    return x->others && address != x->body->entry &&
           g_hash_table_contains(x->others, GSIZE_TO_POINTER(address));
}

/* A jump table's cases are somewhere in the function, so take all of it. */
static void add_whole_function(struct exploration *x, uint64_t address)
{
    const struct range *function = binary_function_at(x->binary, address);
    struct instruction at;

    for (address = function ? function->start : 0;
         function && address < function->end && x->pending->len < MAX_INSTRUCTIONS &&
         decode(x->binary, address, &at);
         address = at.next)
        g_array_append_val(x->pending, address);
}

static void follow_jump(struct exploration *x, const struct instruction *at, uint64_t target)
{
    if (is_other(x, target) || (!target && imported_target(x->binary, at))) {
        x->body->jumps_to_others = true;
    } else if (target) {
        g_array_append_val(x->pending, target);
    } else {
        x->body->has_unknown_jumps = true;
        add_whole_function(x, at->address);
    }
}

static void visit(struct exploration *x, const struct instruction *at)
{
    const struct range *function = binary_function_at(x->binary, at->address);
    bool falls_through = at->flow == FLOW_ON || at->flow == FLOW_BRANCH || at->flow == FLOW_CALL;

    if (at->flow != FLOW_ON) {
        struct edge edge = {at->address, at->next, 0, at->flow};

        if (at->flow != FLOW_RETURN && at->flow != FLOW_STOP)
            edge.target = resolved_target(x->binary, at);
        g_array_append_val(x->body->edges, edge);
        if (at->flow == FLOW_BRANCH || at->flow == FLOW_JUMP)
            follow_jump(x, at, edge.target);
        if (at->flow == FLOW_CALL && x->stop_at_calls && is_other(x, edge.target))
            falls_through = false;
    }
    /* A call that never returns may be a function's last instruction. */
    if (falls_through && (!function || at->next < function->end))
        g_array_append_val(x->pending, at->next);
}

static struct body *explore(struct binary *binary, uint64_t entry, GHashTable *others,
                            bool stop_at_calls)
{
    g_autoptr(GArray) pending = ARRAY_OF(uint64_t);
    struct body *body = g_new0(struct body, 1);
    struct exploration x = {binary, body, others, stop_at_calls, pending};
    struct instruction at;

    body->entry = entry;
    body->edges = ARRAY_OF(struct edge);
    body->reached = g_hash_table_new(NULL, NULL);
    g_array_append_val(pending, entry);
    while (pending->len && g_hash_table_size(body->reached) < MAX_INSTRUCTIONS) {
        uint64_t address = g_array_index(pending, uint64_t, pending->len - 1);

        g_array_set_size(pending, pending->len - 1);
        if (g_hash_table_add(body->reached, GSIZE_TO_POINTER(address)) &&
            decode(binary, address, &at))
            visit(&x, &at);
    }
    g_array_sort(body->edges, compare_starts);
    return body;
}

struct body *body_explore(struct binary *binary, uint64_t entry, GHashTable *others)
{
    return explore(binary, entry, others, false);
}

bool always_calls(struct binary *binary, uint64_t entry, GHashTable *others)
{
    struct body *body = explore(binary, entry, others, true);
    bool always = !body->has_unknown_jumps;

    FOR_EACH (const struct edge, edge, body->edges)
        always &= edge->flow != FLOW_RETURN;
    body_free(body);
    return always;
}

bool body_jumps_to(const struct body *body, uint64_t address)
{
    FOR_EACH (const struct edge, edge, body->edges)
        if (edge->flow != FLOW_CALL && edge->target == address)
            return true;
    return false;
}

void body_free(struct body *body)
{
    g_array_unref(body->edges);
    g_hash_table_unref(body->reached);
    g_free(body);
}

uint64_t jump_target(struct binary *binary, uint64_t address)
{
    struct instruction at;

    return decode(binary, address, &at) && at.flow == FLOW_JUMP ? resolved_target(binary, &at) : 0;
}

static bool sets_later_argument(const struct instruction *at, int kept)
{
    for (int position = kept + 1; kept && position <= REGISTER_ARGUMENTS; position++)
        if (at->flow == FLOW_ON && written_registers(at) == 1U << argument_place(position))
            return at->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER;
    return false;
}

uint64_t thunk_target(struct binary *binary, uint64_t entry, int kept)
{
    struct instruction at = {.next = entry};

    for (int i = 0; i < REGISTER_ARGUMENTS && decode(binary, at.next, &at); i++) {
        if (at.flow == FLOW_JUMP && !imported_target(binary, &at))
            return at.target;
        if (!sets_later_argument(&at, kept) && at.info.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
            break;
    }
    return 0;
}

/* Thread-local variables are at negative offsets; libc's record of the thread is above them. */
static uint64_t variable_of(const struct instruction *at, const ZydisDecodedOperand *operand)
{
    bool is_local = operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                    operand->mem.segment == ZYDIS_REGISTER_FS &&
                    operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.disp.value < 0;

    return is_local ? (uint64_t)operand->mem.disp.value : fixed_address(at, operand);
}

/* Adds the variables to `set`, or else returns whether one is in there. */
static bool find_first_variables(struct binary *binary, uint64_t entry, GHashTable *set, bool adds)
{
    struct instruction at = {.next = entry};

    for (int i = 0; i < MAX_BEGINNING && decode(binary, at.next, &at); i++) {
        if (at.flow != FLOW_ON && at.flow != FLOW_BRANCH)
            break;
        for (int n = 0; n < at.info.operand_count_visible; n++) {
            void *variable = GSIZE_TO_POINTER(variable_of(&at, &at.operands[n]));

            if (variable && adds)
                g_hash_table_add(set, variable);
            else if (g_hash_table_contains(set, variable))
                return true;
        }
    }
    return false;
}

bool share_data(struct binary *binary, uint64_t first, uint64_t second)
{
    g_autoptr(GHashTable) variables = g_hash_table_new(NULL, NULL);

    find_first_variables(binary, first, variables, true);
    return find_first_variables(binary, second, variables, false);
}

const char *imported_name(struct binary *binary, uint64_t address)
{
    struct instruction at;

    return decode(binary, address, &at) ? imported_target(binary, &at) : NULL;
}

uint64_t after_first_trap(struct binary *binary, struct range code)
{
    struct instruction at = {.next = code.start};

    while (at.next < code.end && decode(binary, at.next, &at))
        if (at.flow == FLOW_STOP)
            return at.next;
    return 0;
}
