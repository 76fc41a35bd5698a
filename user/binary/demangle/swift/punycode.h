/* Swift's dialect of Punycode (RFC 3492), which carries identifiers that are not ASCII. */
#pragma once

#include <stddef.h>

/* Returns g_malloc'd UTF-8, or NULL if the text is malformed. */
char *sw_punycode_decode(const char *text, size_t length);
