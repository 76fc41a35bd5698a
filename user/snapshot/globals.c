#include "snapshot/globals.h"

#include <inttypes.h>

#include "binary/debug/debug_file.h"
#include "binary/debug/variables.h"
#include "binary/elf/names.h"
#include "binary/elf/symbols.h"
#include "snapshot/pointers.h"
#include "snapshot/root_places.h"
#include "snapshot/static_names.h"
#include "snapshot/thread_locals.h"

struct listing {
    struct scan *scan;
    GArray *variables;
    struct loaded_file *file;
    uint64_t base; /* what the addresses or offsets of its symbols count from */
    uint64_t done; /* the end of the last variable */
    uint32_t last_node;
};

/* Debug data is read only for a file whose variables hold something. */
static bool find_type(const struct listing *listing, uint64_t address, struct typed_root *root)
{
    struct debug_data *data = debug_data_of(listing->scan, listing->file);

    if (data && variable_type(listing->file->binary->variables, address,
                              root->sort == ROOT_THREAD_LOCAL, &root->type))
        root->data = data;
    return root->data;
}

static void add_static(void *data, const struct pointer *pointer)
{
    struct listing *listing = data;
    const struct symbol *symbol = pointer->address < listing->done
                                      ? NULL
                                      : binary_variable_at(listing->file->binary, STT_OBJECT,
                                                           pointer->address - listing->base);
    struct variable variable = {RANK_OWNER, .root.sort = ROOT_STATIC};

    /* A lone pointer far into a block waits for the block's owner, as in roots_claim_static(). */
    if (!symbol || (symbol->size == sizeof(uint64_t) && points_inside(pointer)))
        return;
    variable.root.address = listing->base + symbol->address;
    listing->done = variable.root.address + symbol->size;
    if (!find_type(listing, symbol->address, &variable.root))
        return;
    variable.root.name = file_name_variable(listing->file, STT_OBJECT, symbol->address);
    g_array_append_val(listing->variables, variable);
}

static void add_statics(void *listing, struct range range)
{
    visit_pointers(((struct listing *)listing)->scan, range, add_static, listing);
}

static void add_thread_local(void *data, const struct pointer *pointer)
{
    struct listing *listing = data;
    uint64_t offset = pointer->address - listing->base;

    if (pointer->address < listing->done)
        return;
    struct binary *binary = file_binary(listing->scan->space, listing->file);
    const struct symbol *symbol = binary ? binary_variable_at(binary, STT_TLS, offset) : NULL;

    if (!symbol && listing->done && pointer->node == listing->last_node &&
        pointer->address - listing->done < CONTAINER_BYTES)
        return;
    listing->last_node = pointer->node;

    uint64_t start = symbol ? listing->base + symbol->address : pointer->address;
    struct variable variable = {RANK_THREAD_LOCAL,
                                {symbol ? file_name_variable(listing->file, STT_TLS, offset)
                                        : g_strdup_printf("%s:" THREAD_LOCAL_PREFIX "0x%" PRIx64,
                                                          listing->file->name, offset),
                                 ROOT_THREAD_LOCAL, .address = start},
                                .place = {start, start + (symbol ? symbol->size : 8)}};

    listing->done = variable.place.end;
    if (symbol)
        find_type(listing, symbol->address, &variable.root);
    g_array_append_val(listing->variables, variable);
}

static void add_thread_locals(void *data, struct loaded_file *file, struct range copy)
{
    const struct listing *all = data;

    if (!file_is_sampler(all->scan->space, file))
        visit_pointers(all->scan, copy, add_thread_local,
                       &(struct listing){all->scan, all->variables, file, .base = copy.start});
}

void globals_list(struct scan *scan, GArray *variables)
{
    FOR_EACH (struct loaded_file, file, scan->files) {
        struct binary *binary = file_is_runtime(file) ? NULL : file_binary(scan->space, file);

        if (binary && binary_has_dwarf(binary->debug ? binary->debug : binary) &&
            !file_is_sampler(scan->space, file))
            visit_written(scan->space, file->data, add_statics,
                          &(struct listing){scan, variables, file, .base = file->bias});
    }
    thread_locals_visit(scan, add_thread_locals, &(struct listing){scan, .variables = variables});
}
