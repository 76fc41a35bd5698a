/*
 * Each path that returns has one point from which its result is settled. Its exit is the first
 * cheap instruction from there, or the branch that leads there. Starts go where paths that need
 * one part from those whose exit has the argument too.
 */
#include "arch/x86_64/binary/graph.h"

#define MAX_LINE 256
#define MAX_LOOK_AHEAD 1024

enum mark {
    COVERED = 1,    /* each path from here has its exit */
    AFTER_EXIT = 2, /* a call may come here after an exit has seen it */
    IS_EXIT = 4,
    WANTS_START = 8,      /* an exit or escape here needs one */
    LEADS_TO_WANT = 16,   /* to such a node */
    LEADS_TO_DIRECT = 32, /* to an exit that has the argument, within the function's own code */
    VISITED = 64,
};

struct exit {
    struct node *node;
    unsigned sides; /* a bit for each that it covers */
    struct result result;
    bool else_fails;
    bool is_direct;
};

#define BOTH_SIDES (1U << FALLS | 1U << JUMPS)

struct search {
    const struct callee *callee;
    GPtrArray *nodes;
    GArray *exits; /* struct exit */
    struct call_sites sites;
};

/* ---- What a probe can read ---- */

/* As in a cookie, or -1. */
static int place_of(const struct node *node, int at)
{
    int above_sp = at + node->facts.depth;

    if (at >= 0)
        return at < REG_COUNT ? at : at == AT_ZERO ? PLACE_NONE : -1;
    return above_sp >= 0 && above_sp % 8 == 0 && STACK_SLOT(above_sp / 8) < PLACE_NONE
               ? STACK_SLOT(above_sp / 8)
               : -1;
}

static int place_of_value(const struct node *node, int value)
{
    struct copies copies = node->facts.of[value];

    if (copies.registers)
        return g_bit_nth_lsf(copies.registers, -1);
    return copies.slot ? place_of(node, copies.slot) : -1;
}

static bool has_frame(const struct node *node)
{
    return node->can_probe && node->facts.depth != DEPTH_UNKNOWN && node->facts.depth <= UINT16_MAX;
}

static bool can_exit(const struct node *node, struct result result)
{
    return has_frame(node) && place_of(node, result.at) >= 0 &&
           place_of_value(node, CALLER_FP) >= 0;
}

static bool has_arguments(const struct search *s, const struct node *node)
{
    for (int i = FIRST_ARGUMENT; i <= THIRD_ARGUMENT; i++)
        if (s->callee->arguments.position[i] && place_of_value(node, i) < 0)
            return false;
    return node->is_own && has_frame(node);
}

static struct site site_at(const struct node *node)
{
    return (struct site){
        node->edge.address,
        {.flags = node->is_emulated ? 0 : SITE_STEPPED, .stack_depth = node->facts.depth}};
}

static uint8_t condition_of(const struct node *node, unsigned sides)
{
    return sides == BOTH_SIDES ? CONDITION_ALWAYS : node->condition ^ (sides == 1U << FALLS);
}

static bool is_cheap_branch(const struct node *node)
{
    return node && node->edge.flow == FLOW_BRANCH && node->is_emulated;
}

/* NULL at a fork or an end. */
static struct node *only_next(const struct node *node)
{
    return node->next[FALLS] && node->next[JUMPS] ? NULL : node->next[!node->next[FALLS]];
}

/* ---- Exits ---- */

static bool is_settled(const struct node *node)
{
    return node && node->result.at != AT_UNKNOWN;
}

static bool fails(struct result result)
{
    return result.at == AT_ZERO && !result.is_status;
}

static bool may_be_direct(const struct search *s, const struct node *node)
{
    return !s->callee->needs_start && has_arguments(s, node);
}

static void add_exit(struct search *s, struct node *node, unsigned sides, struct result result)
{
    struct exit added = {node, sides, result, false, false};

    FOR_EACH (struct exit, known, s->exits) {
        if (known->node != node)
            continue;
        if (known->sides == BOTH_SIDES || known->sides == sides)
            return;
        if (sides == BOTH_SIDES || fails(known->result) || fails(result)) {
            *known = sides != BOTH_SIDES && fails(result) ? *known : added;
            known->else_fails = sides != BOTH_SIDES;
            return;
        }
    }
    g_array_append_val(s->exits, added);
}

/* The first node of the line from `node` that can be an exit. Other paths join it if `*is_shared`.
 */
static struct node *first_exit(struct node *node, bool cheap, bool *is_shared)
{
    for (int i = 0; node && i < MAX_LINE; i++, node = only_next(node)) {
        *is_shared |= node->predecessors > 1;
        if ((node->is_emulated || !cheap) && can_exit(node, node->result))
            return node;
    }
    return NULL;
}

/* Gives an exit to the paths that settle their result on the way from `from`, if any, to `to`. */
static void cover(struct search *s, struct node *from, enum side side, struct node *to,
                  GPtrArray *uncovered)
{
    bool is_shared = false, at_branch = is_cheap_branch(from) && can_exit(from, to->result);
    struct node *later = first_exit(to, true, &is_shared);

    if (to->result.at == AT_ANY)
        return;
    /* A probe on the branch also traps the calls that go the other way. */
    if (at_branch && later && !is_shared && !is_settled(from->next[!side]))
        at_branch = may_be_direct(s, from) && !may_be_direct(s, later);
    /* Where every path has a start anyway, they may as well share an exit. */
    if (at_branch && later && (s->callee->needs_start || !later->is_own))
        at_branch = false;
    if (at_branch)
        add_exit(s, from, 1U << side, to->result);
    else if (later || (later = first_exit(to, false, &is_shared)))
        add_exit(s, later, BOTH_SIDES, later->result);
    else if (!(to->marks & COVERED))
        g_ptr_array_add(uncovered, to);
    to->marks |= at_branch ? 0 : COVERED;
}

static void cover_sides(struct search *s, struct node *node, GPtrArray *uncovered)
{
    for (int side = 0; side < SIDES; side++)
        if (node->next[side] && is_settled(node->next[side]))
            cover(s, node, side, node->next[side], uncovered);
}

static void mark_onwards(struct node *first, enum mark mark)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();

    for (g_ptr_array_add(pending, first); pending->len;) {
        struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);

        for (int side = 0; node && !(node->marks & mark) && side < SIDES; side++)
            g_ptr_array_add(pending, node->next[side]);
        if (node)
            node->marks |= mark;
    }
}

static unsigned covered_sides(const struct exit *exit)
{
    return exit->else_fails ? BOTH_SIDES : exit->sides;
}

/* Whether every call that `exit` sees goes on to pass another. */
static bool is_needless(const struct search *s, const struct exit *exit)
{
    g_autoptr(GHashTable) closed = g_hash_table_new(NULL, NULL); /* node -> sides not to follow */
    g_autoptr(GPtrArray) pending = g_ptr_array_new();

    FOR_EACH (const struct exit, other, s->exits)
        if (other->node != exit->node)
            g_hash_table_insert(closed, other->node, GUINT_TO_POINTER(covered_sides(other)));
    g_hash_table_insert(closed, exit->node, GUINT_TO_POINTER(BOTH_SIDES & ~covered_sides(exit)));
    g_ptr_array_add(pending, exit->node);
    for (guint i = 0; i < pending->len; i++) {
        struct node *node = pending->pdata[i];
        unsigned sides = GPOINTER_TO_UINT(g_hash_table_lookup(closed, node));

        if (i > MAX_LOOK_AHEAD || (node->end && sides != BOTH_SIDES))
            return false;
        g_hash_table_insert(closed, node, GUINT_TO_POINTER(BOTH_SIDES));
        for (int side = 0; side < SIDES; side++)
            if (node->next[side] && !(sides >> side & 1))
                g_ptr_array_add(pending, node->next[side]);
    }
    return true;
}

static void find_exits(struct search *s)
{
    g_autoptr(GPtrArray) uncovered = g_ptr_array_new();

    if (is_settled(s->nodes->pdata[0]))
        cover(s, NULL, FALLS, s->nodes->pdata[0], uncovered);
    FOR_EACH_POINTER (struct node, node, s->nodes)
        if (!is_settled(node))
            cover_sides(s, node, uncovered);
    for (guint i = 0; i < uncovered->len; i++)
        cover_sides(s, uncovered->pdata[i], uncovered);

    for (guint i = s->exits->len; i-- > 0;)
        if (fails(g_array_index(s->exits, struct exit, i).result) && !s->callee->needs_failures)
            g_array_remove_index(s->exits, i);
    for (guint i = MIN(s->exits->len, MAX_LOOK_AHEAD); i-- > 0;) {
        const struct exit *exit = &g_array_index(s->exits, struct exit, i);

        if (!may_be_direct(s, exit->node) && is_needless(s, exit))
            g_array_remove_index(s->exits, i);
    }
    FOR_EACH (const struct exit, exit, s->exits)
        for (int side = 0; side < SIDES; side++)
            if (exit->sides >> side & 1)
                mark_onwards(exit->node->next[side], AFTER_EXIT);
}

/* ---- Starts ---- */

static void spread_marks_backwards(const struct search *s)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (guint i = s->nodes->len; i-- > 0;) {
            struct node *node = s->nodes->pdata[i];
            unsigned before = node->marks, kept = LEADS_TO_WANT;

            if (node->is_own && !(node->marks & WANTS_START))
                kept |= LEADS_TO_DIRECT;
            for (int side = 0; side < SIDES; side++)
                node->marks |= node->next[side] ? node->next[side]->marks & kept : 0;
            changed |= node->marks != before;
        }
    }
}

static void mark_needs(struct search *s, bool allow_direct)
{
    FOR_EACH_POINTER (struct node, node, s->nodes) {
        node->marks &= AFTER_EXIT;
        node->marks |= node->end == END_ESCAPES ? WANTS_START | LEADS_TO_WANT : 0;
    }
    FOR_EACH (struct exit, exit, s->exits) {
        struct node *node = exit->node;

        exit->is_direct = allow_direct && may_be_direct(s, node) && !(node->marks & AFTER_EXIT);
        node->marks |= IS_EXIT | (exit->is_direct ? LEADS_TO_DIRECT : WANTS_START | LEADS_TO_WANT);
    }
    spread_marks_backwards(s);
}

static void add_start(struct search *s, const struct node *node, unsigned sides)
{
    struct call_start start = {site_at(node), condition_of(node, sides)};

    for (int i = FIRST_ARGUMENT; i <= THIRD_ARGUMENT; i++)
        start.site.cookie.place[i] =
            s->callee->arguments.position[i] ? place_of_value(node, i) : PLACE_NONE;
    FOR_EACH (const struct call_start, known, s->sites.starts)
        if (known->site.address == start.site.address && known->condition == start.condition)
            return;
    g_array_append_val(s->sites.starts, start);
}

/* The best start on the line from `node`: a cheap one, and not where debuggers break. */
static const struct node *first_start(const struct search *s, const struct node *node)
{
    const struct node *best = NULL;

    for (int i = 0; node && i < MAX_LINE && node->edge.flow != FLOW_CALL; i++) {
        if (node->marks & AFTER_EXIT && node != s->nodes->pdata[0])
            break;
        if (has_arguments(s, node) &&
            (!best || node->is_emulated > best->is_emulated ||
             (best == s->nodes->pdata[0] && node->is_emulated == best->is_emulated)))
            best = node;
        node = node->marks & IS_EXIT ? NULL : only_next(node);
    }
    return best;
}

static bool start_on_way(struct search *s, const struct node *from, enum side side,
                         const struct node *to)
{
    const struct node *later = first_start(s, to);

    if ((!later || !later->is_emulated) && is_cheap_branch(from) && has_arguments(s, from))
        add_start(s, from, 1U << side);
    else if (later)
        add_start(s, later, BOTH_SIDES);
    else
        return false;
    return true;
}

static unsigned sides_with_direct_exit(const struct search *s, const struct node *node)
{
    unsigned sides = 0;

    FOR_EACH (const struct exit, exit, s->exits)
        if (exit->node == node && exit->is_direct)
            sides |= covered_sides(exit);
    return sides;
}

/* False if some path needs a start and has no place for one. */
static bool find_starts(struct search *s, bool allow_direct)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    struct node *entry = s->nodes->pdata[0];

    g_array_set_size(s->sites.starts, 0);
    mark_needs(s, allow_direct);
    if (!(entry->marks & LEADS_TO_DIRECT))
        return !(entry->marks & LEADS_TO_WANT) || start_on_way(s, NULL, FALLS, entry);
    for (g_ptr_array_add(pending, entry); pending->len;) {
        struct node *node = g_ptr_array_steal_index(pending, pending->len - 1);
        unsigned done = node->marks & VISITED ? BOTH_SIDES : sides_with_direct_exit(s, node);

        node->marks |= VISITED;
        for (int side = 0; side < SIDES; side++) {
            struct node *next = done >> side & 1 ? NULL : node->next[side];

            if (next && next->marks & LEADS_TO_DIRECT)
                g_ptr_array_add(pending, next);
            else if (next && next->marks & LEADS_TO_WANT && !start_on_way(s, node, side, next))
                return false;
        }
    }
    return true;
}

/* ---- The result ---- */

static void list_exit(struct search *s, const struct exit *exit)
{
    const struct node *node = exit->node;
    struct call_exit listed = {site_at(node), exit->is_direct, exit->result.is_status,
                               exit->else_fails};
    union cookie *cookie = &listed.site.cookie;

    cookie->place[0] = place_of(node, exit->result.at);
    cookie->place[1] = exit->is_direct ? place_of_value(node, FIRST_ARGUMENT) : PLACE_NONE;
    cookie->place[2] = place_of_value(node, CALLER_FP);
    cookie->exit.condition = condition_of(node, exit->sides);
    g_array_append_val(s->sites.exits, listed);
}

static void list_transfers(struct search *s, const struct node *node)
{
    const struct node *jumped = node->next[JUMPS];
    struct site site = site_at(node);

    if (node->edge.flow == FLOW_CALL)
        g_array_append_val(s->sites.calls, node->edge);
    if (node->can_probe && (node->end == END_ESCAPES ||
                            (jumped && !jumped->edge.address && jumped->end == END_ESCAPES)))
        g_array_append_val(s->sites.escapes, site);
}

static void escape_at_entry(struct search *s)
{
    const struct node *entry = s->nodes->pdata[0];
    struct site site = site_at(entry);

    g_array_set_size(s->sites.starts, 0);
    add_start(s, entry, BOTH_SIDES);
    g_array_append_val(s->sites.escapes, site);
}

struct call_sites find_call_sites(struct binary *binary, const struct callee *callee)
{
    g_autoptr(GPtrArray) nodes = graph_build(binary, callee);
    g_autoptr(GArray) exits = ARRAY_OF(struct exit);
    struct search s = {callee,
                       nodes,
                       exits,
                       {ARRAY_OF(struct call_start), ARRAY_OF(struct call_exit),
                        ARRAY_OF(struct site), ARRAY_OF(struct edge)}};

    graph_follow_values(nodes, callee);
    find_exits(&s);
    bool is_whole = find_starts(&s, true) || find_starts(&s, false);

    /* The graph was too large, or led into what is no code. */
    FOR_EACH_POINTER (const struct node, node, nodes)
        is_whole &= !node->edge.address || node->end != END_ESCAPES || node->can_probe;
    if (!is_whole || callee->is_opaque) {
        escape_at_entry(&s);
        return s.sites;
    }
    FOR_EACH (const struct exit, exit, exits)
        list_exit(&s, exit);
    FOR_EACH_POINTER (const struct node, node, nodes)
        list_transfers(&s, node);
    return s.sites;
}

void call_sites_clear(struct call_sites *sites)
{
    g_array_unref(sites->starts);
    g_array_unref(sites->exits);
    g_array_unref(sites->escapes);
    g_array_unref(sites->calls);
}
