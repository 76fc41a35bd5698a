#include "processor.h"
#include "runtime/julia/julia.h"

#define SYMBOL_TEXT 3 /* in words */
#define MAX_MODULE_NESTING 16
#define MAX_CODE_LINKS 3 /* CodeInstance, MethodInstance, Method */

uint64_t julia_word(const struct julia_process *process, uint64_t address)
{
    uint64_t word;

    return image_read(process->image, address, &word, sizeof(word)) ? word : 0;
}

bool julia_read(const struct julia_process *process, uint64_t address, struct julia_object *object)
{
    if (!address || julia_read_copy(process, address, object))
        return address != 0;
    if (address < JULIA_SMALL_TAG_END)
        address = julia_word(process, process->small_types + address);

    uint64_t start = address - sizeof(object->header);
    size_t in_page = PAGE_BYTES - start % PAGE_BYTES;

    *object = (struct julia_object){0};
    /* An object may end just before a page that is not mapped. */
    return image_read(process->image, start, object, sizeof(*object)) ||
           (in_page < sizeof(*object) && image_read(process->image, start, object, in_page));
}

bool julia_read_as(const struct julia_process *process, uint64_t address, enum julia_tag tag,
                   struct julia_object *object)
{
    return julia_read(process, address, object) && JULIA_TAG(object->header) == tag;
}

static const char *remember(struct julia_process *process, GHashTable *table, uint64_t address,
                            const char *text)
{
    const char *string = profile_string(process->julia->context->profile, text);

    g_hash_table_insert(table, GSIZE_TO_POINTER(address), (char *)string);
    return string;
}

const char *julia_symbol(struct julia_process *process, uint64_t address)
{
    const char *known = g_hash_table_lookup(process->symbols, GSIZE_TO_POINTER(address));
    struct julia_object symbol;

    if (known || !julia_read_as(process, address, JULIA_TAG_SYMBOL, &symbol))
        return known;
    g_autofree char *text = g_strndup((const char *)&symbol.words[SYMBOL_TEXT],
                                      (JULIA_WORDS - SYMBOL_TEXT) * sizeof(*symbol.words));

    return remember(process, process->symbols, address, text);
}

static const char *module_name(struct julia_process *process, uint64_t address, int depth)
{
    static const char *const roots[] = {"Main", "Base", "Core", NULL};
    const char *name = g_hash_table_lookup(process->modules, GSIZE_TO_POINTER(address));
    struct julia_object module;

    if (name)
        return name;
    if (depth > MAX_MODULE_NESTING || !julia_read_as(process, address, JULIA_TAG_MODULE, &module) ||
        !(name = julia_symbol(process, module.words[0])))
        return NULL;

    bool is_root = module.words[1] == address || g_strv_contains(roots, name);
    const char *parent = is_root ? NULL : module_name(process, module.words[1], depth + 1);
    g_autofree char *full = parent ? g_strconcat(parent, ".", name, NULL) : NULL;

    if (!JULIA_IS_PERMANENT(module.header))
        return full ? profile_string(process->julia->context->profile, full) : name;
    return remember(process, process->modules, address, full ? full : name);
}

const char *julia_module_name(struct julia_process *process, uint64_t address)
{
    return module_name(process, address, 0);
}

bool julia_method(struct julia_process *process, uint64_t code, struct method *method)
{
    GHashTable *module_of_file = process->julia->module_of_file;
    struct julia_object object;

    for (int i = 0; i < MAX_CODE_LINKS && julia_read(process, code, &object); i++) {
        const char *type = julia_type_name(process, JULIA_TAG(object.header));

        if (i > 0 && JULIA_TAG(object.header) == JULIA_TAG_MODULE) {
            *method = (struct method){julia_module_name(process, code), "top-level scope", NULL, 0};
            return method->module != NULL;
        }
        if (g_strcmp0(type, "Method") == 0) {
            *method = (struct method){julia_module_name(process, object.words[1]),
                                      julia_symbol(process, object.words[0]),
                                      julia_symbol(process, object.words[2]), (int)object.words[3]};
            if (!method->module || !method->name || !method->file)
                return false;
            g_hash_table_insert(module_of_file, (char *)method->file, (char *)method->module);
            return true;
        }
        if (g_strcmp0(type, "CodeInstance") != 0 && g_strcmp0(type, "MethodInstance") != 0)
            break;
        code = object.words[0];
    }
    return false;
}
