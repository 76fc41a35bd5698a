/* From symbols to the names that people wrote. Results are for g_free(). */
#pragma once

/* Without the suffixes of a compiler's copies (".cold", ".isra.0"), which are the same function. */
char *symbol_stem(const char *symbol);
/* A qualified name without parameters; the symbol itself if it is not mangled. */
char *demangle(const char *symbol);
