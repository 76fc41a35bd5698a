#include "source/regions/functions.h"

#include "binary/demangle/demangle.h"
#include "binary/elf/symbols.h"
#include "profile/calls.h"

struct search {
    struct region_functions *functions;
    const struct module *module;
    GArray *found;
};

void region_functions_init(struct region_functions *functions, const struct context *context)
{
    *functions =
        (struct region_functions){context, g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
}

void region_functions_release(struct region_functions *functions)
{
    g_ptr_array_unref(functions->names);
    g_hash_table_unref(functions->found);
}

static void add_function(struct search *search, const char *region, uint64_t address,
                         bool is_remainder)
{
    GPtrArray *names = search->functions->names;
    const char *name = profile_string(search->functions->context->profile, region);
    guint index = names->len;

    if (!g_ptr_array_find(names, name, &index)) {
        if (names->len >= MAX_REGIONS) {
            warn(search->functions->context, DIAG_REGION_NOT_FOLLOWED,
                 "--region matches over %d functions; the rest are left out, so name fewer",
                 MAX_REGIONS);
            return;
        }
        g_ptr_array_add(names, (char *)name);
    }
    struct region_function function = {address, (uint16_t)(index + 1), is_remainder};

    FOR_EACH (const struct region_function, known, search->found)
        if (known->address == address && known->number == function.number)
            return;
    g_array_append_val(search->found, function);
}

/* Code that has a function's name but is not an entry point: a cold part or an async resume. */
static bool is_fragment(const char *symbol)
{
    return strstr(symbol, ".cold") ||
           (symbol[0] == '$' &&
            g_regex_match_simple("(T[QY][0-9]*_|\\.resume\\.[0-9]+)$", symbol, G_REGEX_RAW, 0));
}

/* An async function has a second symbol, through which it is called. */
static bool is_async(struct binary *binary, const char *symbol)
{
    g_autofree char *pointer = g_strconcat(symbol, "Tu", NULL);

    return symbol[0] == '$' && binary_symbol(binary, pointer);
}

static bool is_wanted(struct search *search, const char *region, const char *raw)
{
    const GPtrArray *wanted = search->functions->context->regions;
    bool any = false;

    for (guint i = 0; i < wanted->len; i++) {
        if (calls_name_matches(wanted->pdata[i], region) ||
            calls_name_matches(wanted->pdata[i], raw)) {
            g_hash_table_add(search->functions->found, wanted->pdata[i]);
            any = true;
        }
    }
    return any;
}

static void consider(struct search *search, const struct symbol *symbol)
{
    const struct context *context = search->functions->context;
    g_autofree char *stem = symbol_stem(symbol->name);
    bool is_swift = stem[0] == '$', is_merged = is_swift && g_str_has_suffix(stem, "Tm");
    g_autofree char *name = demangle(stem);
    g_autofree char *region = g_strconcat(search->module->name, ":", name, NULL);
    g_autofree char *raw = g_strconcat(search->module->name, ":", stem, NULL);

    if (!is_wanted(search, region, raw) || is_fragment(symbol->name))
        return;
    if (is_async(search->module->binary, stem)) {
        warn(context, DIAG_REGION_NOT_FOLLOWED,
             "--region cannot follow %s, which is async; mark a process-wide region in it", region);
        return;
    }
    if (is_merged)
        warn(context, DIAG_REGION_NOT_FOLLOWED,
             "the compiler merged %s with look-alikes, whose calls count as its own; mark a region "
             "in it instead",
             region);
    add_function(search, region, symbol->address,
                 is_merged || strstr(symbol->name, ".part.") || (is_swift && strstr(stem, "Tf4")));
}

/* Reports call a function without a symbol "module:0x4a10". */
static void consider_address(struct search *search, char *wanted)
{
    g_autofree char *prefix = g_strconcat(search->module->name, ":0x", NULL);
    guint64 address;

    if (!g_str_has_prefix(wanted, prefix) ||
        !g_ascii_string_to_unsigned(wanted + strlen(prefix), 16, 1, G_MAXUINT64, &address, NULL))
        return;
    const struct range *function = binary_function_at(search->module->binary, address);

    if (function && function->start == address) {
        g_hash_table_add(search->functions->found, wanted);
        add_function(search, wanted, address, false);
    }
}

GArray *region_functions_in(struct region_functions *functions, const struct module *module)
{
    struct search search = {functions, module, ARRAY_OF(struct region_function)};
    const GPtrArray *wanted = functions->context->regions;

    if (!wanted || wanted->len == 0)
        return search.found;
    const GArray *symbols = binary_symbols(module->binary);

    FOR_EACH (const struct symbol, symbol, symbols)
        if (symbol->type == STT_FUNC)
            consider(&search, symbol);
    for (guint i = 0; i < wanted->len; i++)
        consider_address(&search, wanted->pdata[i]);
    return search.found;
}

void region_functions_report_missing(const struct region_functions *functions, bool may_match_later)
{
    const GPtrArray *wanted = functions->context->regions;

    for (guint i = 0; wanted && i < wanted->len; i++) {
        const char *name = wanted->pdata[i];

        if (g_hash_table_contains(functions->found, wanted->pdata[i]))
            continue;
        warn(functions->context, DIAG_REGION_NOT_FOUND,
             "--region %s matched no function; it needs a native or Swift one that has a "
             "symbol and is not inlined, named as in a report",
             name);
        if (may_match_later)
            say("--region %s matches no function so far; libraries that are loaded later will be "
                "searched too",
                name);
    }
}
