#include "runtime/java/hotspot.h"

#include "binary/elf/symbols.h"
#include "target/procfs.h"

#define MAX_TABLE_ENTRIES 8192
#define MAX_ENTRY_BYTES 128
#define MAX_NAME_BYTES 1024

#define AT(member) offsetof(struct hotspot, member)

/* Without a field, it is the type's size. */
static const struct wanted {
    const char *type, *field;
    size_t member;
} wanted[] = {
    {"AbstractInterpreter", "_code", AT(interpreter_code)},
    {"Universe", "_collectedHeap", AT(heap)},
    {"CollectedHeap", "_reserved", AT(heap_reserved)},
    {"StubQueue", "_stub_buffer", AT(queue_buffer)},
    {"StubQueue", "_buffer_limit", AT(queue_limit)},
    {"Method", "_constMethod", AT(method_constant)},
    {"ConstMethod", "_constants", AT(constant_pool)},
    {"ConstMethod", "_name_index", AT(constant_name)},
    {"ConstantPool", "_pool_holder", AT(pool_holder)},
    {"ConstantPool", NULL, AT(pool_size)},
    {"Klass", "_name", AT(class_name)},
    {"Symbol", "_length", AT(symbol_length)},
    {"Symbol", "_body", AT(symbol_body)},
};

/* 0 if it cannot be read. */
static uint64_t number_at(const struct image *image, uint64_t address, size_t size)
{
    uint64_t number = 0;

    return image_read(image, address, &number, size) ? number : 0;
}

static uint64_t word_at(const struct image *image, uint64_t address)
{
    return number_at(image, address, sizeof(uint64_t));
}

static uint64_t library_word(struct hotspot_library library, uint64_t address)
{
    uint64_t word = 0;

    return proc_read_memory(library.thread, address, &word, sizeof(word)) ? word : 0;
}

/* The value of gHotSpotVM + `table` + `suffix`. */
static uint64_t exported(struct hotspot_library library, const char *table, const char *suffix)
{
    g_autofree char *name = g_strconcat("gHotSpotVM", table, suffix, NULL);
    const struct symbol *symbol = binary_symbol(library.binary, name);

    return symbol ? library_word(library, library.bias + symbol->address) : 0;
}

/* From the file, so as not to make the target's copy resident. */
static bool is_text(struct hotspot_library library, uint64_t address, const char *text)
{
    char found[32];

    return binary_read(library.binary, address - library.bias, found, strlen(text) + 1) &&
           memcmp(found, text, strlen(text) + 1) == 0;
}

static uint64_t column(const uint8_t entry[MAX_ENTRY_BYTES], uint64_t offset)
{
    uint64_t word;

    memcpy(&word, entry + MIN(offset, MAX_ENTRY_BYTES - sizeof(word)), sizeof(word));
    return word;
}

/* `table` is "Struct", which lists fields, or "Type". Returns a bit for each wanted one found. */
static unsigned read_table(struct hotspot_library library, const char *table,
                           struct hotspot *layout)
{
    bool has_fields = g_str_equal(table, "Struct");
    uint64_t start = exported(library, table, "s");
    uint64_t stride = MIN(exported(library, table, "EntryArrayStride"), MAX_ENTRY_BYTES);
    uint64_t type = exported(library, table, "EntryTypeNameOffset");
    uint64_t field = exported(library, table, "EntryFieldNameOffset");
    uint64_t address = exported(library, table, "EntryAddressOffset");
    uint64_t value = exported(library, table, has_fields ? "EntryOffsetOffset" : "EntrySizeOffset");
    uint8_t entry[MAX_ENTRY_BYTES] = {0};
    unsigned found = 0;

    for (uint64_t i = 0;
         stride && i < MAX_TABLE_ENTRIES &&
         proc_read_memory(library.thread, start + i * stride, entry, stride) && column(entry, type);
         i++) {
        for (size_t w = 0; w < G_N_ELEMENTS(wanted); w++) {
            if (has_fields != (wanted[w].field != NULL) || found >> w & 1 ||
                !is_text(library, column(entry, type), wanted[w].type) ||
                (has_fields && !is_text(library, column(entry, field), wanted[w].field)))
                continue;
            G_STRUCT_MEMBER(uint64_t, layout, wanted[w].member) =
                column(entry, wanted[w].member <= AT(heap) ? address : value);
            found |= 1U << w;
        }
    }
    return found;
}

bool hotspot_read_layout(const struct image *image, const struct mapping *mapping,
                         struct hotspot *layout)
{
    struct hotspot_library library = {image->thread, mapping->module->binary, mapping->bias};

    return (read_table(library, "Struct", layout) | read_table(library, "Type", layout)) ==
               (1U << G_N_ELEMENTS(wanted)) - 1 &&
           layout->pool_size && layout->interpreter_code;
}

struct range hotspot_heap(struct hotspot_library library)
{
    struct hotspot layout = {0};

    read_table(library, "Struct", &layout);

    /* An address, and a size in words. */
    uint64_t reserved = library_word(library, layout.heap) + layout.heap_reserved;
    uint64_t start = layout.heap_reserved ? library_word(library, reserved) : 0;

    return (struct range){start, start ? start + 8 * library_word(library, reserved + 8) : 0};
}

struct range hotspot_interpreter(const struct image *image, const struct hotspot *layout)
{
    uint64_t queue = word_at(image, layout->interpreter_code);
    uint64_t start = queue ? word_at(image, queue + layout->queue_buffer) : 0;

    return (struct range){start,
                          start ? start + number_at(image, queue + layout->queue_limit, 4) : 0};
}

/* A stray pointer must not put the target's data into a profile, so this is only ever a name. */
static char *identifier(const struct image *image, const struct hotspot *layout, uint64_t symbol)
{
    uint64_t length = symbol ? number_at(image, symbol + layout->symbol_length, 2) : 0;
    char text[MAX_NAME_BYTES + 1] = {0};

    if (!length || length > MAX_NAME_BYTES ||
        !image_read(image, symbol + layout->symbol_body, text, length) ||
        !g_regex_match_simple("^[\\w$/<>+\\x80-\\xff-]+$", text, G_REGEX_RAW, 0))
        return NULL;
    return g_strdelimit(g_strdup(text), "/", '.');
}

bool hotspot_name_method(const struct image *image, const struct hotspot *layout, uint64_t method,
                         char **class, char **name)
{
    uint64_t constant = word_at(image, method + layout->method_constant);
    uint64_t pool = word_at(image, constant + layout->constant_pool);
    uint64_t index = number_at(image, constant + layout->constant_name, 2);
    uint64_t holder = word_at(image, pool + layout->pool_holder);

    *class = identifier(image, layout, word_at(image, holder + layout->class_name));
    *name = identifier(image, layout, word_at(image, pool + layout->pool_size + 8 * index));
    return *class && *name;
}
