/* The symbol tables of a file and of its debug file, as one. Results live as long as the file. */
#pragma once

#include "binary/elf/binary.h"

struct symbol {
    uint64_t address;
    uint64_t size;
    const char *name;
    uint8_t type;    /* STT_* */
    uint8_t binding; /* STB_* */
    bool ambiguous;  /* another symbol, elsewhere, has this name */
};

/* Defined symbols, by address; of aliases, the best name comes last. */
const GArray *binary_symbols(struct binary *binary);
const struct symbol *binary_symbol(struct binary *binary, const char *name);
/* The address of the function `name`, or 0. */
uint64_t binary_function(struct binary *binary, const char *name);
/* The function that holds `address`, or NULL. */
const struct symbol *binary_symbol_at(struct binary *binary, uint64_t address);
/* The symbol of type STT_OBJECT that holds an address, or of STT_TLS an offset; or NULL. */
const struct symbol *binary_variable_at(struct binary *binary, int type, uint64_t address);
/* The name of the symbol whose address the loader writes at `slot`, or NULL. */
const char *binary_import_at(struct binary *binary, uint64_t slot);
/* One such slot of `name`, or 0. */
uint64_t binary_import_slot(struct binary *binary, const char *name);
bool binary_imports(struct binary *binary, const char *name);

void symbols_free(struct symbols *symbols);
