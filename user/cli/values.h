/* The values that options take. Each parser gets the option as it is written, and its field. */
#pragma once

#include "error.h"

typedef bool value_parser(const char *option, const char *text, void *field, GError **error);

value_parser set_flag, clear_flag, set_text, add_text, parse_time, parse_count, parse_capacity,
    parse_percent, parse_sample_size, parse_pids, parse_keys, parse_metric, parse_format,
    parse_runtimes, add_output, add_region, add_limit, parse_address;

/* The nth word that an option takes; NULL after the last. */
typedef const char *word_list(int index);

word_list key_words, metric_words, format_words, runtime_words;

/* A new string, with `last` before the last word and `separator` before the others. */
char *join_words(word_list *words, const char *separator, const char *last);
