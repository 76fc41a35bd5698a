#include "collect/session.h"

static bool has_section(const struct binary *binary, const char *name)
{
    return binary_section(binary, name, NULL) ||
           (binary->debug && binary_section(binary->debug, name, NULL));
}

static bool is_mostly_covered(const struct binary *binary)
{
    uint64_t covered = 0;
    GElf_Shdr text;

    for (guint i = 0; i < binary->functions->len; i++) {
        const struct range *function = &g_array_index(binary->functions, struct range, i);

        covered += function->end - function->start;
    }
    return binary_section(binary, ".text", &text) ? covered > text.sh_size / 4 : covered > 0;
}

void inspect_modules(struct session *session)
{
    GHashTableIter each;
    void *value;

    for (g_hash_table_iter_init(&each, session->modules);
         g_hash_table_iter_next(&each, NULL, &value);) {
        const struct module *module = value;

        if (!module->binary || !module->probes)
            continue;
        struct file_findings file = {
            .name = module->name,
            .probes = module->counts_something ? module->probes->len : 0,
            .has_unwind_data = is_mostly_covered(module->binary),
            .has_symbols = has_section(module->binary, ".symtab"),
            .has_lines = has_section(module->binary, ".debug_line"),
        };

        for (guint i = 0; i < file.probes; i++)
            file.stepped +=
                g_array_index(module->probes, struct probe, i).cookie.flags / SITE_STEPPED;
        session->request->only_inspect(&file);
    }
}

bool inspect(GArray *pids, file_visitor *visit, GError **error)
{
    struct request request = {.pids = pids,
                              .frees = true,
                              .runtimes = ~0U,
                              .capacity = {1, 1, pids->len},
                              .only_inspect = visit};
    struct outcome outcome = {0};
    bool found = collect(&request, &outcome, error);

    profile_free(outcome.profile);
    return found;
}
