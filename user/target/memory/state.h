/* What the files that make up space.h share. */
#pragma once

#include "processor.h"
#include "target/memory/space.h"

#define CACHED_PAGES 2048
#define CACHED_STRETCHES 1024
#define STRETCH_PAGES 512
#define STRETCH_BYTES (STRETCH_PAGES * PAGE_BYTES)
#define READS_PER_CLOCK 1024
#define COST_OF_A_READ 16

enum page_state {
    PAGE_ABSENT,
    PAGE_RESIDENT,
    PAGE_UNREADABLE
};

struct cached_page {
    uint64_t address, generation;
    bool is_valid;
};

struct stretch {
    uint64_t address, generation;
    bool is_empty;
    uint8_t states[STRETCH_PAGES];
};

struct space {
    pid_t thread;
    int memory, pagemap;
    GArray *mappings;
    GHashTable *occupied; /* a mapping -> pagemap_occupied() */
    GStringChunk *paths;
    int64_t budget;
    struct headroom *headroom; /* may be NULL */
    gint64 room_checked;
    int migration_steps;

    uint64_t generation; /* of the cache entries that count */
    gint64 generation_began;
    unsigned reads;
    struct cached_page pages[CACHED_PAGES];
    struct stretch stretches[CACHED_STRETCHES];
    uint8_t bytes[CACHED_PAGES][PAGE_BYTES];
};

void space_look_at_clock(struct space *space);
enum page_state space_state_at(struct space *space, uint64_t address);
/* The end of the pages from `range.start` on that are all resident. */
uint64_t space_end_of_resident(struct space *space, struct range range);

static inline bool space_spend(struct space *space, size_t bytes)
{
    if (++space->reads % READS_PER_CLOCK == 0 || bytes > PAGE_BYTES)
        space_look_at_clock(space);
    space->budget -= (int64_t)bytes + COST_OF_A_READ;
    return space->budget > 0;
}
