/* Short names for Swift symbols, read without a Swift toolchain. */
#pragma once

#include <stdbool.h>

#define SW_MAX_SYMBOL 8192
#define SW_MAX_NAME 2048

/*
 * Returns a g_malloc'd name such as "Shop.Cart.add(item:)", or NULL if the symbol is not Swift or
 * cannot be read. Specialisations, merged copies, async parts and dotted suffixes read as the
 * function they came from. The symbol may be hostile; the name is printable UTF-8.
 */
char *swift_demangle(const char *symbol);

/*
 * Whether the symbol, which may be NULL, is code that nobody wrote into a program: Swift's library
 * as specialised into it, or what the compiler generates to make, copy and destroy values.
 */
bool swift_is_helper(const char *symbol);
