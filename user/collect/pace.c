#include "collect/pace.h"

#define POLL_US 250000
#define MOVED_BYTES (2 << 20)
/* A poll that takes less than this is never put off, unless it is left on. */
#define CHEAP_POLL_US 15000

/* Of a core: while the ledger stays level, and while it moves. */
struct shares {
    double level, moving;
};

static bool is_left_on(const struct parts *parts)
{
    return parts->request->all && !parts->request->mode->uses_uprobes;
}

static struct shares shares_of(const struct parts *parts)
{
    return is_left_on(parts) ? (struct shares){0.004, 0.05} : (struct shares){0.01, 0.2};
}

void pace_start(struct pace *pace)
{
    *pace = (struct pace){.next_poll = g_get_monotonic_time() + POLL_US};
}

gint64 pace_due(const struct pace *pace, const struct parts *parts)
{
    return policy_is_in_burst(parts->policy) ? G_MAXINT64 : pace->next_poll;
}

/* New stacks take room in the kernel until they are read, and ended processes until cleared. */
static bool has_work_waiting(const struct parts *parts, const struct ledger_totals *now)
{
    return now->has_unread_stacks || processes_counts(parts->processes).ended;
}

enum poll_work pace_choose(struct pace *pace, const struct parts *parts, gint64 now)
{
    if (now < pace_due(pace, parts))
        return POLL_NOTHING;
    struct ledger_totals totals = ledger_totals(parts->ledger);

    if (now >= pace->level_until || ABS(totals.live_bytes - pace->seen.live_bytes) >= MOVED_BYTES)
        return POLL_ALL;
    if (!is_left_on(parts))
        return has_work_waiting(parts, &totals) ? POLL_ALL : POLL_IMAGES;
    pace->next_poll = now + POLL_US;
    return POLL_NOTHING;
}

/* Waiting saves none of the work on new rows and ended processes: it would pile up. */
void pace_plan(struct pace *pace, const struct parts *parts, enum poll_work done, gint64 start,
               gint64 repeated_us)
{
    struct shares shares = shares_of(parts);
    double share = MIN(policy_poll_share(parts->policy), shares.moving);

    pace->next_poll = start + MAX(POLL_US, (gint64)((double)repeated_us / share));
    if (done == POLL_ALL)
        pace->level_until = is_left_on(parts) || repeated_us > CHEAP_POLL_US
                                ? start + (gint64)((double)repeated_us / shares.level)
                                : 0;
}
