#include "collect/new_code.h"

#include "binary/elf/symbols.h"
#include "core/process.skel.h"
#include "source/source.h"

void plan_loader_probes(struct module *module)
{
    struct probe probe = {.program = PROGRAM(process, on_loader)};
    uint64_t hook = binary_function(module->binary, "_dl_debug_state");
    g_autoptr(GArray) sites = ARRAY_OF(struct site);

    if (!hook)
        return;
    /* A debugger breaks on the function itself, and would later put our trap back for good. */
    sites_at_callers(module->binary, hook, sites);
    FOR_EACH (const struct site, site, sites)
        add_probe(module->probes, module, probe, *site);
    if (sites->len == 0)
        add_probe(module->probes, module, probe, (struct site){hook, {0}});
}

void plan_spawn_probes(struct module *module)
{
    static const char *const names[] = {"fork",        "_Fork",        "vfork",
                                        "posix_spawn", "posix_spawnp", "execve",
                                        "execveat",    "fexecve",      NULL};

    if (!binary_function(module->binary, "fork") || !binary_function(module->binary, "execve"))
        return;
    /* A name may have several versions. */
    FOR_EACH (const struct symbol, symbol, binary_symbols(module->binary))
        if (symbol->type == STT_FUNC && g_strv_contains(names, symbol->name))
            add_probe(module->probes, module, (struct probe){.program = PROGRAM(process, on_spawn)},
                      (struct site){symbol->address, {0}});
    module->announces_spawns = true;
}
