#include "collect/pace.h"

#define POLL_US 250000
#define MOVED_BYTES (2 << 20)
#define MOST_SHARE 0.2 /* of a core, even with a backlog */
#define MANY_ENDED 128
/* A poll that takes less than this is never put off, unless the run polls sparingly. */
#define CHEAP_POLL_US 15000

/* Of a core: while the ledger stays level, and while it moves. */
struct shares {
    double level, moving;
};

/* The targets of such a run pay next to nothing, so our own polls are its main cost. */
static bool polls_sparingly(const struct parts *parts)
{
    return parts->request->all && !parts->plan->places_probes;
}

static struct shares shares_of(const struct parts *parts)
{
    return polls_sparingly(parts) ? (struct shares){0.004, 0.05}
                                  : (struct shares){0.01, MOST_SHARE};
}

void pace_start(struct pace *pace)
{
    *pace = (struct pace){.next_look = g_get_monotonic_time() + POLL_US};
}

gint64 pace_due(const struct pace *pace, const struct parts *parts)
{
    return throttle_is_in_burst(parts->throttle) ? G_MAXINT64 : pace->next_look;
}

/*
 * New stacks take room in the kernel until they are read, and ended processes until they are
 * cleared. A pile of them also makes a poll slow, which would put off the next one for even longer.
 */
static bool has_backlog(const struct parts *parts, const struct ledger_totals *totals)
{
    struct process_counts counts = processes_counts(parts->processes);

    return counts.ended > MAX(MANY_ENDED, counts.running) ||
           totals->unread_chunks > parts->request->capacity.stacks / 8;
}

enum poll_work pace_choose(struct pace *pace, const struct parts *parts, gint64 now)
{
    if (now < pace_due(pace, parts))
        return POLL_NOTHING;
    struct ledger_totals totals = ledger_totals(parts->ledger);
    int64_t moved = ABS(totals.live_bytes - pace->live_bytes);
    /* A slow leak needs its history, for --last. A whole machine is never quite still. */
    bool is_level = now < pace->level_until && moved <= (polls_sparingly(parts) ? MOVED_BYTES : 0);

    pace->next_look = now + POLL_US;
    if (now < pace->next_poll || (is_level && polls_sparingly(parts)))
        return has_backlog(parts, &totals) ? POLL_ALL : POLL_NOTHING;
    return is_level && !totals.unread_chunks && !processes_counts(parts->processes).ended
               ? POLL_IMAGES
               : POLL_ALL;
}

void pace_plan(struct pace *pace, const struct parts *parts, enum poll_work done, gint64 start,
               gint64 repeated_us)
{
    struct shares shares = shares_of(parts);
    double share = MIN(throttle_poll_share(parts->throttle), shares.moving);

    pace->next_poll = start + MAX(POLL_US, (gint64)((double)repeated_us / share));
    pace->next_look = start + MAX(POLL_US, (gint64)((double)repeated_us / MOST_SHARE));
    if (done == POLL_ALL)
        pace->level_until = polls_sparingly(parts) || repeated_us > CHEAP_POLL_US
                                ? start + (gint64)((double)repeated_us / shares.level)
                                : 0;
}
