/*
 * By the Itanium C++ ABI, the two words before a vtable's functions are the offset to the whole
 * object and the address of a type_info. That has a vtable of its own, and then its mangled name.
 */
#include "snapshot/rtti.h"

#include "binary/demangle/demangle.h"
#include "binary/demangle/type_name.h"
#include "binary/elf/symbols.h"

#define MAX_MANGLED_LENGTH 2048
#define MAX_WORDS (1 << 18) /* that are looked up: a heap may point at each word of a file */
#define MAX_OBJECT_BYTES (1 << 30)
#define RECENT_WORDS 1024
#define NAME_PREFIX "_ZTS"
#define VTABLE_PREFIX "_ZTV"

struct rtti {
    struct space *space;
    const GArray *files;
    struct graph *graph;
    GHashTable *classes; /* a word -> struct rtti_class, or NULL */
    struct {
        uint64_t word;
        struct rtti_class *class;
    } recent[RECENT_WORDS];
};

struct vtable_head {
    int64_t offset_to_top;
    uint64_t type_info;
};

static void free_class(void *class)
{
    if (class)
        g_free((char *)((struct rtti_class *)class)->name);
    g_free(class);
}

struct rtti *rtti_new(struct space *space, const GArray *files, struct graph *graph)
{
    return NEW(struct rtti, space, files, graph,
               .classes = g_hash_table_new_full(NULL, NULL, NULL, free_class));
}

void rtti_free(struct rtti *rtti)
{
    if (!rtti)
        return;
    g_hash_table_unref(rtti->classes);
    g_free(rtti);
}

/* From the file itself, and only from a segment that is never writable, so it is no one's data. */
static char *constant_text(const struct rtti *rtti, uint64_t address)
{
    struct loaded_file *file = file_at(rtti->files, address);
    struct binary *binary = file ? file_binary(rtti->space, file) : NULL;
    const GElf_Phdr *segment = binary ? binary_segment_at(binary, address - file->bias) : NULL;
    char text[MAX_MANGLED_LENGTH];

    if (!segment || segment->p_flags & PF_W)
        return NULL;
    size_t size = MIN(sizeof(text), segment->p_vaddr + segment->p_filesz - (address - file->bias));

    return binary_read(binary, address - file->bias, text, size) && memchr(text, 0, size)
               ? g_strdup(text)
               : NULL;
}

/* 0 outside the files. */
static uint64_t static_word(const struct rtti *rtti, uint64_t address)
{
    return address % 8 == 0 && file_at(rtti->files, address) ? space_word(rtti->space, address) : 0;
}

static char *mangled_name(const struct rtti *rtti, uint64_t type_info)
{
    return constant_text(rtti, static_word(rtti, type_info + 8));
}

static bool describes_class(const struct rtti *rtti, uint64_t type_info)
{
    g_autofree char *sort = mangled_name(rtti, static_word(rtti, static_word(rtti, type_info) - 8));

    return sort && g_str_has_prefix(sort, "N10__cxxabiv1") &&
           g_str_has_suffix(sort, "_class_type_infoE");
}

/* Demanglers take a type only as part of a symbol, and put words such as "vtable for" before it. */
static char *demangle_class(const char *mangled)
{
    g_autofree char *symbol = g_strconcat(NAME_PREFIX, mangled, NULL);
    g_autofree char *text = demangle(symbol);
    const char *name = g_str_equal(text, symbol) ? NULL : strstr(text, " for ");

    return name ? g_strdup(name + strlen(" for ")) : NULL;
}

static char *name_by_type_info(const struct rtti *rtti, uint64_t type_info)
{
    g_autofree char *mangled =
        describes_class(rtti, type_info) ? mangled_name(rtti, type_info) : NULL;

    /* GCC marks the names that are local to a file. */
    return mangled ? demangle_class(mangled + (*mangled == '*')) : NULL;
}

/* For code that was built with -fno-rtti. */
static char *name_by_symbol(const struct rtti *rtti, struct loaded_file *file, uint64_t vtable)
{
    struct binary *binary = file_binary(rtti->space, file);
    const struct symbol *symbol =
        binary ? binary_variable_at(binary, STT_OBJECT, vtable - file->bias) : NULL;

    if (!symbol || symbol->address != vtable - file->bias ||
        !g_str_has_prefix(symbol->name, VTABLE_PREFIX))
        return NULL;
    g_autofree char *stem = symbol_stem(symbol->name);

    return demangle_class(stem + strlen(VTABLE_PREFIX));
}

/* The first template argument of make_shared's control block, in libstdc++ or libc++; or NULL. */
static char *class_inside(const char *name)
{
    const char *start = strchr(name, '<');
    g_autofree char *template = start ? g_strndup(name, start++ - name) : NULL;
    int depth = 0;

    if (!template || !g_str_has_prefix(template, "std::") ||
        !(g_str_has_suffix(template, "::_Sp_counted_ptr_inplace") ||
          g_str_has_suffix(template, "::__shared_ptr_emplace")))
        return NULL;
    for (const char *at = start; *at; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (*at == ',' && depth == 0)
            return g_strndup(start, at - start);
    }
    return NULL;
}

static struct rtti_class *read_class(const struct rtti *rtti, uint64_t word)
{
    uint64_t vtable = word - sizeof(struct vtable_head);
    struct loaded_file *file = file_at(rtti->files, vtable);
    struct vtable_head head;

    if (!file || !space_read(rtti->space, vtable, &head, sizeof(head)) || head.offset_to_top > 0 ||
        head.offset_to_top < -MAX_OBJECT_BYTES)
        return NULL;
    char *name = head.type_info ? name_by_type_info(rtti, head.type_info)
                                : name_by_symbol(rtti, file, vtable);

    if (!name)
        return NULL;
    g_autofree char *inside = class_inside(name);
    g_autofree char *shown = short_type_name(inside ? inside : name);

    return NEW(struct rtti_class, name, head.offset_to_top,
               graph_kind(rtti->graph, (struct kind){.name = shown}), file, UINT64_MAX);
}

static struct rtti_class *find_class(struct rtti *rtti, uint64_t word)
{
    typeof(rtti->recent[0]) *recent = &rtti->recent[word / 8 % RECENT_WORDS];
    void *key = GSIZE_TO_POINTER(word), *class = NULL;

    if (recent->word == word)
        return recent->class;
    if (word % 8 || !file_at(rtti->files, word))
        return NULL;
    if (!g_hash_table_lookup_extended(rtti->classes, key, NULL, &class) &&
        g_hash_table_size(rtti->classes) < MAX_WORDS)
        g_hash_table_insert(rtti->classes, key, class = read_class(rtti, word));
    recent->word = word;
    return recent->class = class;
}

const struct rtti_class *rtti_class_of(struct rtti *rtti, uint64_t word)
{
    return find_class(rtti, word);
}

uint16_t rtti_note_object(struct rtti *rtti, uint64_t word, uint64_t room)
{
    struct rtti_class *class = find_class(rtti, word);

    if (!class || class->offset_to_top)
        return KIND_NATIVE;
    class->most_bytes = MIN(class->most_bytes, room);
    return class->kind;
}
