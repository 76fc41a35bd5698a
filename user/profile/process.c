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

void process_free(void *process)
{
    if (process)
        g_clear_pointer(&((struct profile_process *)process)->stripped_files, g_array_unref);
    g_free(process);
}

static void release_stripped_file(void *file)
{
    g_array_unref(((struct stripped_file *)file)->merged);
}

GArray *process_add_stripped_file(struct profile_process *process, const char *module,
                                  const char *path, const char *build_id)
{
    if (!process->stripped_files) {
        process->stripped_files = ARRAY_OF(struct stripped_file);
        g_array_set_clear_func(process->stripped_files, release_stripped_file);
    }
    FOR_EACH (const struct stripped_file, known, process->stripped_files)
        if (known->module == module)
            return known->merged;

    struct stripped_file file = {module, path, build_id, ARRAY_OF(struct merged_pointers)};

    g_array_append_val(process->stripped_files, file);
    return file.merged;
}

GHashTable *profile_process_names(const struct profile *profile)
{
    GHashTable *names = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->pid)
            g_hash_table_insert(names, GINT_TO_POINTER(process->pid), (char *)process->comm);
    return names;
}
