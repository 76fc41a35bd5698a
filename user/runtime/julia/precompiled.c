/*
 * The methods of precompiled files: Julia's system image and package images. Such a file does not
 * record a function's module, so we read Julia's own table from the first process that loads it.
 * The table is read all at once, as that process may end at any moment.
 */
#include "runtime/julia/julia.h"

#define FILE_TABLE 200 /* in the registry: an llvm::DenseMap by load address */
#define MAX_BUCKETS (1 << 14)
#define MAX_FUNCTIONS (1 << 22)
#define CLONE_INDEX 0x7fffffff

struct dense_map {
    uint64_t buckets;
    uint32_t entries, tombstones, bucket_count;
};

/* Each function is compiled once for a baseline processor, and some again as clones. */
struct function_table {
    uint32_t count;
    uint64_t addresses;
    uint32_t clone_count;
    uint64_t clone_addresses;
    uint64_t clone_indices;
    uint64_t code_objects;
    uint64_t code_count;
};

struct file_record {
    uint64_t key;
    uint64_t base;
    uint64_t origin; /* only up to 1.10, where addresses are 32-bit offsets from it */
    struct function_table table;
};

static bool has_offsets(const struct julia_process *process)
{
    return process->minor <= 10;
}

static bool find_record(const struct julia_process *process, uint64_t base,
                        struct file_record *record)
{
    size_t size = sizeof(*record) - (has_offsets(process) ? 0 : sizeof(record->origin));
    uint64_t registry = julia_word(process, process->registry);
    struct dense_map map;

    if (!registry || !image_read(process->image, registry + FILE_TABLE, &map, sizeof(map)) ||
        map.bucket_count > MAX_BUCKETS)
        return false;
    g_autofree uint8_t *buckets = g_malloc(map.bucket_count * size);

    if (!image_read(process->image, map.buckets, buckets, map.bucket_count * size))
        return false;
    for (uint32_t i = 0; i < map.bucket_count; i++) {
        memcpy(record, buckets + i * size, offsetof(struct file_record, table));
        memcpy(&record->table, buckets + (i + 1) * size - sizeof(record->table),
               sizeof(record->table));
        if (record->key == base && record->base == base)
            return true;
    }
    return false;
}

/* NULL if it cannot be read. */
static void *read_array(const struct julia_process *process, uint64_t address, uint64_t count,
                        size_t size)
{
    g_autofree void *array = count <= MAX_FUNCTIONS ? g_malloc(count * size) : NULL;

    return array && image_read(process->image, address, array, count * size)
               ? g_steal_pointer(&array)
               : NULL;
}

struct method_table {
    struct julia_process *process;
    const struct mapping *mapping;
    struct file_record record;
    struct method *methods; /* by index; without a name where there is none */
    GArray *functions;
};

/* Without `indices`, the nth address is the nth method's. */
static void add_functions(struct method_table *found, uint64_t array, uint32_t count,
                          const uint32_t *indices)
{
    bool offsets = has_offsets(found->process);
    g_autofree void *addresses =
        read_array(found->process, array, count, offsets ? sizeof(int32_t) : sizeof(uint64_t));

    for (uint32_t i = 0; addresses && i < count; i++) {
        uint32_t index = indices ? indices[i] & CLONE_INDEX : i;
        uint64_t address =
            offsets ? found->record.origin + ((int32_t *)addresses)[i] : ((uint64_t *)addresses)[i];
        struct compiled_method function = {.start = address - found->mapping->bias};
        const struct range *range =
            binary_function_at(found->mapping->module->binary, function.start);

        if (index < found->record.table.code_count && found->methods[index].name && range &&
            range->start == function.start) {
            function.method = found->methods[index];
            g_array_append_val(found->functions, function);
        }
    }
}

static void keep_functions(struct module *module, GArray *functions)
{
    size_t size = functions->len * sizeof(struct compiled_method);
    struct julia_module *data = g_realloc(julia_module(module), sizeof(*data) + size);

    g_array_sort(functions, compare_starts);
    if (size)
        memcpy(data->functions, functions->data, size);
    data->count = functions->len;
    data->has_methods = true;
    module->source_data[ORIGIN_JULIA] = data;
}

static void learn_file(struct julia_process *process, const struct mapping *mapping)
{
    struct method_table found = {.process = process, .mapping = mapping};
    const struct function_table *table = &found.record.table;

    if (!find_record(process, mapping->bias, &found.record))
        return;
    g_autofree uint64_t *code =
        read_array(process, table->code_objects, table->code_count, sizeof(*code));
    g_autofree uint32_t *indices =
        read_array(process, table->clone_indices, table->clone_count, sizeof(*indices));
    g_autofree struct method *methods = code ? g_new0(struct method, table->code_count) : NULL;
    g_autoptr(GArray) functions = ARRAY_OF(struct compiled_method);

    if (!code)
        return;
    for (uint64_t i = 0; i < table->code_count; i++)
        if (i && code[i] == code[i - 1])
            methods[i] = methods[i - 1];
        else if (!julia_method(process, code[i], &methods[i]))
            methods[i].name = NULL;
    found.methods = methods;
    found.functions = functions;
    add_functions(&found, table->addresses, table->count, NULL);
    if (indices)
        add_functions(&found, table->clone_addresses, table->clone_count, indices);
    /* If the process ended meanwhile, the table may be partial; retry with the next process. */
    if (julia_word(process, process->registry))
        keep_functions(mapping->module, functions);
}

void julia_learn_precompiled(struct julia_process *process)
{
    const GArray *mappings = process->image->mappings;

    for (guint i = 0; process->registry && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        const struct julia_module *data = julia_module(mapping->module);

        if (data && data->role == ROLE_PRECOMPILED && !data->has_methods)
            learn_file(process, mapping);
    }
}

const struct method *julia_function_at(const struct module *module, uint64_t address)
{
    const struct julia_module *data = julia_module(module);
    const struct range *range = binary_function_at(module->binary, address);
    const struct compiled_method *found =
        range ? bsearch(&range->start, data->functions, data->count, sizeof(*found), compare_starts)
              : NULL;

    return found ? &found->method : NULL;
}
