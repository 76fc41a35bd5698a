#include "profile/blind_spots.h"

#include "profile/holdings.h"

/* The first warning of these kinds, without its advice. */
static char *first_finding(const struct profile *profile, const enum diagnostic_kind *kinds,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct diagnostic *found = quality_first(&profile->quality, kinds[i]);

        if (found)
            return g_strndup(found->message, strcspn(found->message, ";"));
    }
    return NULL;
}

char *why_not_scanned_whole(const struct profile *profile)
{
    static const enum diagnostic_kind kinds[] = {
        DIAG_NOT_COVERED,    DIAG_NOT_SCANNED, DIAG_SWAPPED_OUT,         DIAG_DAMAGED_HEAP,
        DIAG_PROBES_REFUSED, DIAG_LATE_PROBES, DIAG_UNSUPPORTED_RUNTIME, DIAG_UNSAFE_RETURN_PROBES,
        DIAG_LOST_PROCESSES, DIAG_LOST_EVENTS, DIAG_LOST_CALLS,          DIAG_TOO_MANY_FILES};

    return first_finding(profile, kinds, G_N_ELEMENTS(kinds));
}

/* Only stale pointers in an allocator's free memory may keep such blocks. */
static bool has_doubtful_holder(const struct profile *profile)
{
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        for (guint i = 0; sample->holdings && i < sample->holdings->len; i++) {
            const char *holder = g_array_index(sample->holdings, struct holding, i).holder;

            if (g_str_equal(holder, HOLDER_ANONYMOUS) || g_str_equal(holder, HOLDER_OLDER))
                return true;
        }
    }
    return false;
}

/* A snapshot has no leaks where it could list no block, but that proves nothing. */
static char *why_no_rows(const struct profile *profile)
{
    static const enum diagnostic_kind collected = DIAG_COLLECTED_HEAP;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes) {
        if (process->samples || process->traits & TRAIT_GLIBC)
            continue;
        char *cause = process->heap ? first_finding(profile, &collected, 1) : NULL;

        return cause ? cause
                     : g_strdup_printf("no heap was found in %s (%d)", process->comm, process->pid);
    }
    return NULL;
}

char *why_too_low(const struct selection *shown, enum counter counter)
{
    static const enum diagnostic_kind kinds[] = {DIAG_UNWALKED_ALLOCATOR, DIAG_COLLECTED_HEAP};
    const struct profile *profile = shown->profile;
    bool is_leak = counter == LEAKED || counter == LEAKED_BYTES;

    if (!profile->run.is_snapshot && !(is_leak && has_doubtful_holder(profile)))
        return NULL;
    /* A collector frees what nothing points to, so its heap has no leak to hide. */
    char *cause = first_finding(profile, kinds, is_leak && shown->measured & HAS(counter) ? 1 : 2);

    return cause || !is_leak || !profile->run.is_snapshot ? cause : why_no_rows(profile);
}
