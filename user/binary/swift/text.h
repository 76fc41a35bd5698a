/* What may go into a Swift demangler, ours or the toolchain's, and what may come out. */
#pragma once

#include <stdbool.h>

#define SW_MAX_SYMBOL 8192
#define SW_MAX_NAME 2048
#define SW_ASYNC_MAIN "async_Main"

/* Has a prefix that some Swift has used, a sane length, and only the characters of a symbol. */
bool sw_may_be_symbol(const char *symbol);

/* Is UTF-8 of a sane length, with nothing that a terminal would act on. */
bool sw_fit_to_show(const char *name);
