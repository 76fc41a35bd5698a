/* Finding the functions that the program calls now. The library is in nobody's search path. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "lib/sampler/sampler.h"

static bool is_in(const void *address, const struct link_map *module)
{
    Dl_info its, modules;

    return address && dladdr(address, &its) && dladdr(module->l_ld, &modules) &&
           its.dli_fbase == modules.dli_fbase;
}

static void *find_in(const struct link_map *module, const char *name)
{
    void *library = *module->l_name ? dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = library ? dlsym(library, name) : NULL;

    if (library)
        dlclose(library);
    return is_in(function, module) ? function : NULL;
}

static bool is_stub(const uint8_t *code)
{
    code += memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4; /* endbr64 */
    code += *code == 0xf2;                               /* bnd */
    return code[0] == 0xff && code[1] == 0x25;           /* jmp *slot(%rip) */
}

/*
 * A program at a fixed address that takes a function's address exports its own stub under that
 * name, and the stub will lead to us. So the function is looked for behind it.
 */
void *find_original(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    struct link_map *module;

    if (!function || dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &module) ||
        !is_in(function, module) || !is_stub(function))
        return function;
    for (function = NULL; !function && (module = module->l_next);)
        function = find_in(module, name);
    return function;
}
