#include "profile/process.h"

#include "profile/profile.h"

const char *const area_names[AREA_COUNT] = {
    "python", "python-free", "malloc", "malloc-free", "anonymous", "stack",    "shared",
    "file",   "go",          "julia",  "java",        "v8",        "lazy-free"};

const char *const trait_names[TRAIT_COUNT] = {"dynamic",         "malloc",  "linked-malloc",
                                              "other-malloc",    "glibc",   "python",
                                              "refuses-sampler", "foreign", "closed-free-lists"};

struct profile_process *profile_add_process(struct profile *profile, int pid, uint32_t image)
{
    struct profile_process *process = NEW(struct profile_process, .pid = pid, .image = image);

    g_ptr_array_add(profile->data.processes, process);
    return process;
}

GHashTable *profile_process_names(const struct profile *profile)
{
    GHashTable *names = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->pid)
            g_hash_table_insert(names, GINT_TO_POINTER(process->pid), (char *)process->comm);
    return names;
}
