#include "binary/elf/symbols.h"

#include <string.h>

#include "binary/elf/go_table.h"
#include "processor.h"

/* How many symbols inside a function may lie between its start and an address in it. */
#define MAX_INNER_SYMBOLS 16

struct symbols {
    Elf *elf, *debug_elf; /* they hold the names */
    GArray *sorted;
    GHashTable *by_name;
    GHashTable *imports;
    GStringChunk *trimmed_names;
};

static int preference(const struct symbol *symbol)
{
    int binding = symbol->binding == STB_LOCAL ? 0 : 1;

    return (symbol->size ? 100000 : 0) + binding * 10000 - (int)strspn(symbol->name, "_") * 1000 -
           (int)strnlen(symbol->name, 900);
}

static int compare_symbols(const void *a, const void *b)
{
    int order = compare_starts(a, b);

    return order ? order : preference(a) - preference(b);
}

static void add_table(struct symbols *symbols, Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym entry;

    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        struct symbol symbol = {entry.st_value,
                                entry.st_size,
                                elf_strptr(elf, header->sh_link, entry.st_name),
                                GELF_ST_TYPE(entry.st_info),
                                GELF_ST_BIND(entry.st_info),
                                false};

        if (!symbol.name || !symbol.name[0] || entry.st_shndx == SHN_UNDEF ||
            (symbol.type != STT_FUNC && symbol.type != STT_OBJECT && symbol.type != STT_TLS &&
             symbol.type != STT_GNU_IFUNC))
            continue;
        const char *version = strchr(symbol.name, '@');

        if (version)
            symbol.name = g_string_chunk_insert_len(symbols->trimmed_names, symbol.name,
                                                    version - symbol.name);
        g_array_append_val(symbols->sorted, symbol);
    }
}

static bool is_not_for_symbols(const char *section)
{
    return strstr(section, "debug") ||
           (!strstr(section, "sym") && !strstr(section, "str") && !strstr(section, ".rela"));
}

/* Returns the handle that it read them through. */
static Elf *add_tables(struct symbols *symbols, struct binary *binary)
{
    Elf *elf = binary_reopen(binary, is_not_for_symbols);
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            add_table(symbols, elf, section, &header);
    return elf;
}

static void add_go_function(void *data, const struct go_function *function)
{
    struct symbols *symbols = data;
    struct symbol symbol = {function->range.start,
                            function->range.end - function->range.start,
                            g_string_chunk_insert(symbols->trimmed_names, function->name),
                            STT_FUNC,
                            STB_GLOBAL,
                            false};

    if (*symbol.name)
        g_array_append_val(symbols->sorted, symbol);
}

/* A symbol table may have only the C code that Go's was linked with. */
static bool has_go_symbols(const struct symbols *symbols)
{
    FOR_EACH (const struct symbol, symbol, symbols->sorted)
        if (g_str_equal(symbol->name, "runtime.text"))
            return true;
    return false;
}

static void index_names(struct symbols *symbols)
{
    FOR_EACH (struct symbol, symbol, symbols->sorted) {
        struct symbol *other = g_hash_table_lookup(symbols->by_name, symbol->name);

        if (other && (other->ambiguous || other->address != symbol->address))
            other->ambiguous = symbol->ambiguous = true;
        if (!other || other->binding == STB_LOCAL || other->address == symbol->address ||
            symbol->type == STT_GNU_IFUNC)
            g_hash_table_insert(symbols->by_name, (char *)symbol->name, symbol);
    }
}

static struct symbols *symbols_of(struct binary *binary)
{
    if (binary->symbols)
        return binary->symbols;
    struct symbols *symbols = binary->symbols = g_new0(struct symbols, 1);

    symbols->sorted = ARRAY_OF(struct symbol);
    symbols->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    symbols->trimmed_names = g_string_chunk_new(1024);
    symbols->elf = add_tables(symbols, binary);
    if (binary->debug)
        symbols->debug_elf = add_tables(symbols, binary->debug);
    if (!has_go_symbols(symbols))
        go_table_visit(binary, add_go_function, symbols);
    g_array_sort(symbols->sorted, compare_symbols);
    index_names(symbols);
    return symbols;
}

const GArray *binary_symbols(struct binary *binary)
{
    return symbols_of(binary)->sorted;
}

const struct symbol *binary_symbol(struct binary *binary, const char *name)
{
    return g_hash_table_lookup(symbols_of(binary)->by_name, name);
}

uint64_t binary_function(struct binary *binary, const char *name)
{
    const struct symbol *symbol = binary_symbol(binary, name);

    return symbol && symbol->type == STT_FUNC ? symbol->address : 0;
}

const struct symbol *binary_symbol_at(struct binary *binary, uint64_t address)
{
    const GArray *sorted = binary_symbols(binary);
    const struct symbol *symbol = last_starting_by(sorted, address);
    const struct range *function = binary_function_at(binary, address);

    for (int i = 0; symbol && i < MAX_INNER_SYMBOLS; i++, symbol--) {
        /* Assembly often gives no size. */
        if (symbol->type == STT_FUNC && (address - symbol->address < symbol->size ||
                                         (function && function->start == symbol->address)))
            return symbol;
        if ((const char *)symbol == sorted->data)
            break;
    }
    return NULL;
}

const struct symbol *binary_variable_at(struct binary *binary, int type, uint64_t address)
{
    const GArray *sorted = binary_symbols(binary);
    const struct symbol *symbol = last_starting_by(sorted, address);

    /* The offsets of thread-local variables are sorted in among the addresses of functions. */
    for (int i = 0; symbol && i < MAX_INNER_SYMBOLS; symbol--) {
        if (symbol->type == type && address - symbol->address < symbol->size)
            return symbol;
        if ((const char *)symbol == sorted->data)
            break;
        i += type != STT_TLS || symbol->type == STT_TLS;
    }
    return NULL;
}

/* The C library calls its own memset and kin through slots that such a function fills. */
static const char *name_of_resolver(const struct symbols *symbols, uint64_t address)
{
    const struct symbol *symbol = last_starting_by(symbols->sorted, address);

    for (; symbol && symbol->address == address; symbol--) {
        if (symbol->type == STT_GNU_IFUNC)
            return symbol->name;
        if ((const char *)symbol == symbols->sorted->data)
            break;
    }
    return NULL;
}

static void add_imports(struct symbols *symbols, Elf *elf, Elf_Scn *section,
                        const GElf_Shdr *header)
{
    Elf_Scn *table = elf_getscn(elf, header->sh_link);
    Elf_Data *relocations = elf_getdata(section, NULL), *entries = elf_getdata(table, NULL);
    GElf_Shdr table_header;
    GElf_Rela relocation;
    GElf_Sym entry;

    if (!relocations || !gelf_getshdr(table, &table_header))
        return;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        const char *name = NULL;

        if (type == RELOCATION_IRELATIVE)
            name = name_of_resolver(symbols, relocation.r_addend);
        else if ((type == RELOCATION_JUMP_SLOT || type == RELOCATION_GLOB_DAT) &&
                 gelf_getsym(entries, (int)GELF_R_SYM(relocation.r_info), &entry))
            name = elf_strptr(elf, table_header.sh_link, entry.st_name);
        if (name)
            g_hash_table_insert(symbols->imports, GSIZE_TO_POINTER(relocation.r_offset),
                                (char *)name);
    }
}

static GHashTable *imports_of(struct binary *binary)
{
    struct symbols *symbols = symbols_of(binary);
    GElf_Shdr header;

    if (!symbols->imports) {
        symbols->imports = g_hash_table_new(NULL, NULL);
        for (Elf_Scn *section = NULL; (section = elf_nextscn(symbols->elf, section));)
            if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
                add_imports(symbols, symbols->elf, section, &header);
    }
    return symbols->imports;
}

const char *binary_import_at(struct binary *binary, uint64_t slot)
{
    return g_hash_table_lookup(imports_of(binary), GSIZE_TO_POINTER(slot));
}

uint64_t binary_import_slot(struct binary *binary, const char *name)
{
    GHashTableIter each;
    void *slot, *imported;

    for (g_hash_table_iter_init(&each, imports_of(binary));
         g_hash_table_iter_next(&each, &slot, &imported);)
        if (g_str_equal(imported, name))
            return GPOINTER_TO_SIZE(slot);
    return 0;
}

bool binary_imports(struct binary *binary, const char *name)
{
    return binary_import_slot(binary, name);
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    g_array_unref(symbols->sorted);
    g_hash_table_unref(symbols->by_name);
    g_clear_pointer(&symbols->imports, g_hash_table_unref);
    g_string_chunk_free(symbols->trimmed_names);
    elf_end(symbols->elf);
    elf_end(symbols->debug_elf);
    g_free(symbols);
}
