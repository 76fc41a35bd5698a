#include "snapshot/static_names.h"

#include <inttypes.h>

#define MAX_ARRAY_GAP 4096
#define LEAST_ARRAY 16
#define MOST_RARE 4

static void note_array(struct loaded_file *file, struct range row)
{
    struct range array = {row.start - file->bias, row.end - file->bias};
    struct range *last = file->arrays->len
                             ? &g_array_index(file->arrays, struct range, file->arrays->len - 1)
                             : NULL;

    if (last && last->start == array.start)
        last->end = MAX(last->end, array.end);
    else
        g_array_append_val(file->arrays, array);
}

/* Each element of an array would be a holder. A block of a rare size is no element. */
static uint64_t start_of_variable(struct variable_namer *namer, struct loaded_file *file,
                                  uint64_t address, struct range block)
{
    uint8_t *count =
        &namer->counts[g_bit_storage(block.end - block.start) % G_N_ELEMENTS(namer->counts)];

    if (address - namer->row.end > MAX_ARRAY_GAP)
        *namer = (struct variable_namer){.row.start = address};
    namer->row.end = address;
    if (namer->length >= LEAST_ARRAY && *count >= MOST_RARE) {
        note_array(file, namer->row);
        return namer->row.start;
    }
    if (block.start != namer->last_block || address - namer->last >= CONTAINER_BYTES) {
        namer->last = address;
        namer->last_block = block.start;
        namer->length++;
        ++*count;
    }
    return namer->last;
}

char *name_static_pointer(struct variable_namer *namer, struct loaded_file *file, uint64_t address,
                          struct range block)
{
    char *name = file_name_variable(file, STT_OBJECT, address - file->bias);

    return name ? name
                : g_strdup_printf("%s:0x%" PRIx64, file->name,
                                  start_of_variable(namer, file, address, block) - file->bias);
}
