#include "snapshot/thread_db.h"

#include "binary/elf/symbols.h"

uint64_t libc_variable(struct space *space, const GArray *files, const char *name)
{
    FOR_EACH (struct loaded_file, file, files) {
        struct binary *binary = file->is_libc ? file_binary(space, file) : NULL;
        const struct symbol *symbol = binary ? binary_symbol(binary, name) : NULL;

        if (symbol)
            return file->bias + symbol->address;
    }
    return 0;
}

bool thread_db_number(struct space *space, const GArray *files, const char *name, uint32_t *number)
{
    g_autofree char *symbol = g_strconcat("_thread_db_", name, NULL);
    uint64_t address = libc_variable(space, files, symbol);
    /* A field is described by its bits, its count and its offset. */
    uint64_t skipped = g_str_has_prefix(name, "sizeof_") ? 0 : 2 * sizeof(*number);

    return address && space_read(space, address + skipped, number, sizeof(*number));
}
