/* Reads the slots of a value, and offers the blocks that they lead to. */
#include "snapshot/types/state.h"

#define SLOTS_CHECKED 32

uint64_t visit_word(const struct visit *visit, uint64_t offset)
{
    uint64_t address = visit->address + offset, word = 0;

    if (offset == NO_FIELD || address < visit->start || address >= visit->end)
        return 0;
    size_t size = MIN(sizeof(word), visit->end - address);

    if (visit->bytes)
        memcpy(&word, visit->bytes + (address - visit->start), size);
    else if (size == sizeof(word))
        return space_word(visit->walk->scan->space, address);
    else
        space_read(visit->walk->scan->space, address, &word, size);
    return word;
}

bool find_item(struct typed_walk *walk, uint64_t address, struct item *item)
{
    *item = (struct item){.address = address, .count = 1};
    item->node = graph_find(walk->graph, address, &item->block);
    if (item->node == NO_NODE || address - item->block.start > UINT32_MAX)
        return false;
    item->into = address - item->block.start;
    return is_open(walk, item->node);
}

/* No one tells which elements of a bare array are in use, or which local variables are set. */
static bool doubts(const struct visit *visit, const struct slot *slot)
{
    const struct batch_key *key = &visit->batch->key;

    return slot->is_doubtful || key->arrival == AS_ARRAY || key->arrival == AS_NEWER ||
           (key->arrival == AS_VARIABLE && key->is_doubtful);
}

static bool is_link(const struct visit *visit, const struct slot *slot)
{
    const struct batch_key *key = &visit->batch->key;

    return slot->form == SLOT_POINTER && slot->target == key->layout && key->is_step &&
           key->arrival != AS_ARRAY && slot->hold != HOLD_UNKNOWN;
}

unsigned slot_cost(const struct visit *visit, const struct slot *slot)
{
    static const unsigned costs[] = {
        [HOLD_POINTS] = COST_POINTS, [HOLD_OWNS] = COST_OWNS,       [HOLD_SHARES] = COST_OWNS,
        [HOLD_COUNTS] = COST_COUNTS, [HOLD_BORROWS] = COST_BORROWS, [HOLD_UNKNOWN] = COST_UNKNOWN};
    const struct batch_key *key = &visit->batch->key;
    const struct layout *target = slot->target ? slot->target->ready : NULL;
    unsigned cost = costs[slot->hold] + (slot->is_doubtful ? COST_DOUBT : 0);

    if (slot->is_inner || is_link(visit, slot))
        return COST_LINK;
    if (slot->form != SLOT_POINTER || (slot->hold != HOLD_POINTS && slot->hold != HOLD_BORROWS))
        return cost;
    if (!target)
        return COST_UNKNOWN;
    if (target->is_scalar)
        return COST_SCALARS;
    return cost +
           (key->arrival == AS_VARIABLE && key->is_doubtful && target->has_links ? COST_CURSOR : 0);
}

static enum arrival arrival_by(const struct slot *slot)
{
    if (slot->form != SLOT_POINTER)
        return AS_PART;
    return slot->is_contested ? AS_EXACT : slot->hold == HOLD_SHARES ? AS_SHARED : AS_OBJECT;
}

static struct batch_key child_key(struct visit *visit, const struct slot *slot)
{
    struct typed_walk *walk = visit->walk;
    struct batch_key key = visit->batch->key;
    struct layout *target =
        slot->hold == HOLD_UNKNOWN ? NULL : layout_ready(walk->layouts, slot->target);

    key.is_doubtful = doubts(visit, slot);
    key.arrival = target ? arrival_by(slot) : AS_UNKNOWN;
    key.is_table = target && slot->form == SLOT_TABLE;
    key.layout = target;
    if (slot->is_inner || is_link(visit, slot))
        return key;
    key.from = path_after(walk, batch_path(walk, visit->batch), slot->member);
    key.is_step = target && slot->container;
    key.kind =
        !target ? KIND_NATIVE : layout_kind(walk, slot->container ? slot->container : target);
    return key;
}

struct batch *child_batch(struct visit *visit, const struct slot *slot)
{
    uintptr_t hash = (uintptr_t)visit->batch / 16 * 31 + (uintptr_t)slot / sizeof(*slot);
    struct child *recent = &visit->walk->recent[hash % RECENT_CHILDREN];

    if (recent->parent != visit->batch || recent->slot != slot)
        *recent =
            (struct child){visit->batch, slot, batch_for(visit->walk, child_key(visit, slot))};
    return recent->batch;
}

static void follow_pointer(struct visit *visit, const struct slot *slot, uint64_t pointer)
{
    struct typed_walk *walk = visit->walk;
    /* Where blocks have no headers, the end of an array is the start of its neighbour. */
    bool may_be_end = pointer == walk->last_array.end && slot->target == walk->last_array.element &&
                      visit->address == walk->last_array.holder;
    struct item item;
    bool is_found = find_item(walk, pointer, &item);

    if (!is_found && !(slot->target && (as_on_stack(walk, &item) ||
                                        (!slot->is_doubtful && as_newer(walk, &item, true)))))
        return;
    struct batch *child = child_batch(visit, slot);
    const struct layout *target = child ? child->key.layout : NULL;

    if (!child || (!is_found && !target))
        return;
    if (is_found && target && item.block.end - item.block.start > most_for(target->size)) {
        walk->last_array.holder = visit->address;
        walk->last_array.end = item.block.end;
        walk->last_array.element = slot->target;
    }
    if (may_be_end || (!target && slot->hold != HOLD_COUNTS))
        batch_demote(walk, child, item);
    else
        batch_offer(walk, child, item, slot_cost(visit, slot));
}

void prefetch_blocks(const struct typed_walk *walk, const uint64_t *words, size_t count)
{
    uint64_t far[MAX_WAITING];
    size_t found = 0;

    for (size_t i = 1; i < MIN(count, MAX_WAITING); i++)
        if (words[i] / PAGE_BYTES != words[i - 1] / PAGE_BYTES && words[i] >> ADDRESS_BITS == 0 &&
            graph_may_find(walk->graph, words[i]))
            far[found++] = words[i];
    if (found)
        series_prefetch(walk->graph->places, far, found);
}

void visits_flush(struct typed_walk *walk)
{
    uint64_t pointers[MAX_WAITING];

    for (int i = 0; i < walk->waiting_count; i++)
        pointers[i] = walk->waiting[i].pointer;
    if (walk->waiting_count > 1)
        prefetch_blocks(walk, pointers, walk->waiting_count);
    for (int i = 0; i < walk->waiting_count; i++) {
        struct waiting *each = &walk->waiting[i];

        if (each->slot->form == SLOT_POINTER || each->slot->hold == HOLD_UNKNOWN)
            follow_pointer(&each->visit, each->slot, each->pointer);
        else
            follow_container(&each->visit, each->slot, each->pointer);
    }
    walk->waiting_count = 0;
}

static void follow_soon(const struct visit *visit, const struct slot *slot, uint64_t pointer)
{
    struct typed_walk *walk = visit->walk;

    walk->waiting[walk->waiting_count++] = (struct waiting){*visit, slot, pointer};
    if (walk->waiting_count == MAX_WAITING)
        visits_flush(walk);
}

static void visit_slots(struct visit *visit, const struct slot *slot, const struct slot *end);

/* Passes over the pages that were never touched. */
static void repeat(struct visit *visit, const struct slot *body, const struct slot *end,
                   uint64_t offset, uint64_t count, uint64_t stride)
{
    struct space *space = visit->walk->scan->space;
    uint64_t base = visit->address, first = base + offset, page = first / PAGE_BYTES;

    if (first >= visit->end || body == end || !stride)
        return;
    count = MIN(count, (visit->end - first + stride - 1) / stride);
    for (uint64_t i = 0; i < count && --visit->walk->budget > 0; i++) {
        uint64_t at = first + i * stride;

        if (!visit->bytes && at / PAGE_BYTES != page) {
            at = space_next_resident(space, (struct range){at, first + count * stride});
            page = at / PAGE_BYTES;
            if ((i = (at - first) / stride) == count)
                break;
        }
        visit->address = base + i * stride;
        visit_slots(visit, body, end);
    }
    visit->address = base;
}

static void visit_slots(struct visit *visit, const struct slot *slot, const struct slot *end)
{
    for (; slot < end; slot++) {
        uint64_t word =
            visit_word(visit, slot->form == SLOT_REPEAT ? slot->fields[0] : slot->offset);

        visit->walk->budget--;
        if (slot->form == SLOT_REPEAT) {
            repeat(visit, slot + 1, slot + 1 + slot->body, slot->offset,
                   slot->fields[0] == NO_FIELD ? slot->value : MIN(slot->value, (uint16_t)word),
                   slot->stride);
            slot += slot->body;
        } else if (slot->form == SLOT_IF || slot->form == SLOT_UNLESS) {
            slot +=
                ((word & slot->mask) == slot->value) == (slot->form == SLOT_IF) ? 0 : slot->body;
        } else if (word >= PAGE_BYTES) {
            follow_soon(visit, slot, word);
        }
    }
}

void visit_elements(struct visit *visit, uint64_t count)
{
    const struct layout *layout = visit->batch->key.layout;
    const struct slot *slots = layout_slots(layout), *end = slots + layout->slots->len;

    if (count == 1 && visit->walk->budget > 0)
        visit_slots(visit, slots, end);
    else
        repeat(visit, slots, end, 0, count, layout->size);
}

static void visit_table(struct visit *visit, const struct item *item)
{
    uint64_t size = visit->batch->key.layout->size, control = 0;

    for (uint64_t i = 0; i < item->count && --visit->walk->budget > 0; i++, control >>= 8) {
        visit->address = item->address;
        control = i % sizeof(control) ? control : visit_word(visit, i);
        visit->address -= (i + 1) * size;
        if (!(control & 0x80))
            visit_elements(visit, 1);
    }
}

void visit_item(struct typed_walk *walk, struct batch *batch, const struct item *item)
{
    struct visit visit = visit_of(walk, batch, item);

    if (batch->key.is_table) {
        visit_table(&visit, item);
        return;
    }
    visit_elements(&visit, item->wrap ? item->wrap : item->count);
    visit.address = item->block.start;
    if (item->wrap)
        visit_elements(&visit, item->count - item->wrap);
}

bool is_plausible(const struct visit *visit, uint64_t offset)
{
    const struct layout *layout = visit->batch->key.layout;
    const struct space *space = visit->walk->scan->space;

    for (guint i = 0; i < MIN(layout->slots->len, SLOTS_CHECKED); i++) {
        const struct slot *slot = &layout_slots(layout)[i];

        if (slot->form < SLOT_POINTER || slot->is_conditional || slot->is_doubtful || !slot->target)
            continue;
        uint64_t word = visit_word(visit, offset + slot->offset);

        if (word >= PAGE_BYTES && word != UINT64_MAX && !space_mapping_at(space, word - 1) &&
            !space_mapping_at(space, word))
            return false;
    }
    return true;
}
