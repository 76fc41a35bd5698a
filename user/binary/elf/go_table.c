#include "binary/elf/go_table.h"

#include "binary/elf/go_module.h"
#include "processor.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define MAX_GO_TABLE_BYTES (256 << 20)
#define MAX_NAME_BYTES 4096
/* Several times what the largest programs have. */
#define MAX_FUNCTIONS (1 << 20)
#define MAX_DEPTHS (4 << 20)

struct header {
    uint32_t magic;
    uint8_t padding[2], instruction_bytes, pointer_bytes;
    uint64_t functions, files, text;
    uint64_t names_at, units_at, files_at, values_at, functions_at;
};

struct record {
    uint32_t entry, name, arguments, defer_return, depths, files, lines, data_count, unit;
    uint8_t tail[8]; /* from 1.20 its first line; then its kind and its flags */
};

struct table {
    const uint8_t *bytes;
    uint64_t size;
    /* Functions may share these, and a damaged table's all do. */
    uint64_t depths_left, name_bytes_left;
};

static bool copy_from(const struct table *table, uint64_t offset, void *to, size_t size)
{
    if (offset > table->size || size > table->size - offset)
        return false;
    memcpy(to, table->bytes + offset, size);
    return true;
}

/* 0 past the table's end. */
static uint32_t next_number(const struct table *table, uint64_t *offset)
{
    uint32_t number = 0;

    for (int shift = 0; shift < 32 && *offset < table->size; shift += 7) {
        uint8_t byte = table->bytes[(*offset)++];

        number |= (uint32_t)(byte & 127) << shift;
        if (byte < 128)
            return number;
    }
    return 0;
}

/* Pairs of a change of the value, in zigzag form, and the length of code that the value holds for.
 */
static void read_depths(struct table *table, uint64_t offset, struct range range, GArray *depths)
{
    struct go_depth depth = {range.start, -1};

    for (; depth.address < range.end && table->depths_left; table->depths_left--) {
        uint32_t change = next_number(table, &offset), length = next_number(table, &offset);

        if (!change || !length)
            return;
        depth.bytes += change & 1 ? -(int64_t)(change / 2) - 1 : change / 2;
        g_array_append_val(depths, depth);
        depth.address += (uint64_t)length * INSTRUCTION_ALIGNMENT;
    }
}

static void visit_functions(struct table *table, const struct header *header, go_visitor *visit,
                            void *data)
{
    g_autoptr(GArray) depths = ARRAY_OF(struct go_depth);
    struct {
        uint32_t entry, record, next_entry;
    } listed;
    struct record record;

    for (uint64_t i = 0; i < MIN(header->functions, MAX_FUNCTIONS) &&
                         copy_from(table, header->functions_at + 8 * i, &listed, sizeof(listed)) &&
                         listed.entry <= listed.next_entry;
         i++) {
        if (!copy_from(table, header->functions_at + listed.record, &record, sizeof(record)))
            continue;
        uint64_t name = MIN(header->names_at + record.name, table->size);
        uint8_t flags = record.tail[header->magic == MAGIC_1_20 ? 5 : 1];
        g_autofree char *text = g_strndup(
            (const char *)table->bytes + name,
            strnlen((const char *)table->bytes + name, MIN(table->size - name, MAX_NAME_BYTES)));
        struct go_function function = {
            {header->text + listed.entry, header->text + listed.next_entry},
            text,
            flags & FLAG_TOP_FRAME,
            flags & FLAG_WRITES_SP,
            depths};

        if (strlen(text) > table->name_bytes_left)
            return;
        table->name_bytes_left -= strlen(text);
        g_array_set_size(depths, 0);
        if (record.depths)
            read_depths(table, header->values_at + record.depths, function.range, depths);
        visit(data, &function);
    }
}

bool go_table_visit(const struct binary *binary, go_visitor *visit, void *data)
{
    struct go_module module;
    struct header header;

    if (!go_module_find(binary, &module))
        return false;
    uint64_t size = module.table.end - module.table.start;

    if (size > MIN(binary->size, MAX_GO_TABLE_BYTES))
        return false;
    g_autofree uint8_t *bytes = g_malloc(size);
    struct table table = {bytes, size, MAX_DEPTHS, MIN(size, MAX_GO_TABLE_BYTES / 4)};

    if (!binary_read(binary, module.table.start, bytes, size) ||
        !copy_from(&table, 0, &header, sizeof(header)) ||
        (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20))
        return false;
    /* The header's own is left for the loader to fill in, or from 1.26 left out. */
    header.text = module.text;
    visit_functions(&table, &header, visit, data);
    return true;
}
