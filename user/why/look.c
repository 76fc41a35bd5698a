#include "why/look.h"

#include "profile/holdings.h"
#include "profile/survey.h"
#include "target/memory/forks.h"
#include "why/whole.h"

struct looking {
    struct look *look;
    const struct observations *seen;
    GHashTable *forked; /* the processes whose parent is a target too */
};

static struct task_wait *find_wait(const struct look *look, const struct task_wait *place)
{
    FOR_EACH (struct task_wait, known, look->waits)
        if (known->region == place->region && known->line == place->line)
            return known;
    return NULL;
}

int64_t look_waiting(const struct look *look, const struct task_wait *place)
{
    const struct task_wait *known = find_wait(look, place);

    return known ? known->count : 0;
}

static void add_waits(struct look *look, const GArray *waits)
{
    FOR_EACH (const struct task_wait, wait, waits) {
        struct task_wait place = {g_intern_string(wait->region), g_intern_string(wait->file),
                                  wait->line, wait->owner, wait->count};
        struct task_wait *known = find_wait(look, &place);

        if (known)
            known->count += place.count;
        else
            g_array_append_val(look->waits, place);
    }
}

static bool has_parent_in(const struct profile *profile, pid_t pid)
{
    pid_t parent = forked_from(pid);

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->pid == parent)
            return true;
    return false;
}

static void inspect(void *data, const struct scan *scan, struct profile *profile,
                    struct profile_process *process)
{
    const struct looking *looking = data;
    const struct object_reader *reader = scan->runtime.reader;
    struct look *look = looking->look;

    if (has_parent_in(profile, process->pid))
        g_hash_table_add(looking->forked, process);
    if (reader) {
        look->task_type = reader->task_type;
        look->pool_bytes += process->memory.counted[reader->area];
    }
    add_waits(look, scan->runtime.waits);
    look->threads += scan->threads->len;
    look->has_run |= scan->has_run;
    if (scan->native.trim_call) {
        look->trim_call = scan->native.trim_call;
        look->trimmable_bytes +=
            MIN(scan->native.trimmable, process->memory.counted[AREA_MALLOC_FREE]);
    }
    evidence_gather(looking->seen, scan, profile, look->evidence);
}

static void add_to_holder(struct look *look, const char *holder, const struct sample *sample)
{
    struct held *held = g_hash_table_lookup(look->holders, holder);
    const int64_t *value = sample->counters.value;

    if (!held)
        g_hash_table_insert(look->holders, (char *)holder, held = g_new0(struct held, 1));
    held->resident += value[RESIDENT_BYTES];
    held->live += value[LIVE_BYTES];
    held->tasks +=
        look->task_type && g_strcmp0(sample->type, look->task_type) == 0 ? value[LIVE] : 0;
    held->by_size[size_class_of(sample->size)] += value[RESIDENT_BYTES];
}

static void add_to_process(struct look *look, struct held_by_process part)
{
    void *pid = GINT_TO_POINTER(part.pid);
    size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(look->processes, pid));
    GArray *parts = look->by_process;
    struct held_by_process *last =
        parts->len ? &g_array_index(parts, struct held_by_process, parts->len - 1) : NULL;

    g_hash_table_insert(look->processes, pid, GSIZE_TO_POINTER(before + part.resident));
    if (last && last->pid == part.pid && last->holder == part.holder)
        last->resident += part.resident;
    else
        g_array_append_val(parts, part);
}

static void add_up(struct look *look)
{
    FOR_EACH_POINTER (const struct sample, sample, look->profile->data.samples) {
        const char *holder = g_intern_string(sample->holder);
        int64_t resident = sample->counters.value[RESIDENT_BYTES];

        add_to_holder(look, holder, sample);
        if (resident)
            add_to_process(look, (struct held_by_process){sample->process->pid, holder, resident});
    }
}

struct look *look_take(struct snapshot_request request, const struct observations *seen,
                       GError **error)
{
    struct look *look = NEW(
        struct look, .began = g_get_monotonic_time(),
        .holders = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .by_process = ARRAY_OF(struct held_by_process), .processes = g_hash_table_new(NULL, NULL),
        .waits = ARRAY_OF(struct task_wait), .evidence = ARRAY_OF(struct evidence));
    g_autoptr(GHashTable) forked = g_hash_table_new(NULL, NULL);
    struct looking looking = {look, seen, forked};

    request.inspect = inspect;
    request.data = &looking;

    look->profile = snapshot_take(&request, error);
    if (!look->profile) {
        look_free(look);
        return NULL;
    }
    whole_complete(look->profile, forked);
    add_up(look);
    look->ended = g_get_monotonic_time();
    return look;
}

void look_drop_profile(struct look *look)
{
    g_clear_pointer(&look->profile, profile_free);
    g_clear_pointer(&look->evidence, g_array_unref);
}

void look_free(void *data)
{
    struct look *look = data;

    look_drop_profile(look);
    g_hash_table_unref(look->holders);
    g_array_unref(look->by_process);
    g_hash_table_unref(look->processes);
    g_array_unref(look->waits);
    g_free(look);
}

const struct held *look_held(const struct look *look, const char *holder)
{
    static const struct held nothing;
    const struct held *held = g_hash_table_lookup(look->holders, holder);

    return held ? held : &nothing;
}

int64_t look_resident(const struct look *look)
{
    int64_t bytes = 0;

    FOR_EACH_VALUE (const struct held, held, look->holders)
        bytes += held->resident;
    return bytes;
}

/* Where a block ends up if it was replaced between the reading of the heap and of its holder. */
static bool is_vague(const char *holder)
{
    return g_strv_contains((const char *const[]){HOLDER_ANONYMOUS, HOLDER_UNSETTLED, HOLDER_UNKNOWN,
                                                 HOLDER_UNREACHABLE, NULL},
                           holder) ||
           g_str_has_prefix(holder, "[thread ") || g_str_has_suffix(holder, " (temporary)");
}

int64_t look_doubt(const struct look *look, const struct look *before)
{
    int64_t doubt = 0;
    GHashTableIter each;
    void *holder, *held;

    for (g_hash_table_iter_init(&each, look->holders);
         g_hash_table_iter_next(&each, &holder, &held);)
        if (is_vague(holder))
            doubt += MAX(((struct held *)held)->resident -
                             (before ? look_held(before, holder)->resident : 0),
                         0);
    if (before)
        g_hash_table_iter_init(&each, before->holders);
    while (before && g_hash_table_iter_next(&each, &holder, &held)) {
        int64_t then = ((struct held *)held)->resident, now = look_held(look, holder)->resident;

        if (*(const char *)holder != '[' && !is_vague(holder) && now < then / 2)
            doubt += then - now;
    }
    return look->has_run ? doubt : 0;
}
