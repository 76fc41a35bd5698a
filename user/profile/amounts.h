/* Numbers as people read and write them. */
#pragma once

#include "containers.h"

#define NOTABLE_BYTES (16 << 20) /* less memory than this is worth no remark */

char *format_count(int64_t count);
char *format_bytes(int64_t bytes);
char *format_time(int64_t nanoseconds);

/* Such as -3, 1,500, 1.5M or 10KiB. K, M, G and T are powers of 1,024 for bytes, else of 1,000. */
bool parse_amount(const char *text, bool in_bytes, int64_t *amount);
