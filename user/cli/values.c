#include "cli/values.h"

#include "cli/options.h"
#include "profile/amounts.h"
#include "runtime/language.h"

#define MAX_CAPACITY (1 << 27)
#define MAX_SECONDS 1e9
/* Or else $ would match before a last newline, too. */
#define WHOLE_TEXT (G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY)
/* Defines a value_parser, which may have no use for some of its parameters. */
#define PARSER(name)                                                                         \
    bool name(const char *option G_GNUC_UNUSED, const char *text G_GNUC_UNUSED, void *field, \
              GError **error G_GNUC_UNUSED)

const char *key_words(int index)
{
    return index < KEY_COUNT ? key_word(index) : NULL;
}

const char *metric_words(int index)
{
    g_autofree char *name = index < COUNTER_COUNT ? g_strdup(counter_name(index)) : NULL;

    return name ? g_intern_string(g_strdelimit(name, "_", '-')) : NULL;
}

const char *format_words(int index)
{
    return formats[index] ? formats[index]->name : NULL;
}

const char *runtime_words(int index)
{
    if (index < 2)
        return index ? "native" : "auto";
    const struct language *language = measuring_language(index - 2);

    return language ? language->name : NULL;
}

char *join_words(word_list *words, const char *separator, const char *last)
{
    GString *text = g_string_new(words(0));

    for (int i = 1; words(i); i++)
        g_string_append_printf(text, "%s%s", words(i + 1) ? separator : last, words(i));
    return g_string_free(text, FALSE);
}

static bool fail_to_choose(const char *option, const char *text, word_list *words, GError **error)
{
    g_autofree char *choices = join_words(words, ", ", " or ");

    return fail_usage(error, "%s '%s' is not valid; choose from %s", option, text, choices);
}

PARSER(set_flag)
{
    return *(bool *)field = true;
}

PARSER(clear_flag)
{
    *(bool *)field = false;
    return true;
}

PARSER(set_text)
{
    *(const char **)field = text;
    return true;
}

PARSER(add_text)
{
    g_ptr_array_add(*(GPtrArray **)field, (char *)text);
    return true;
}

PARSER(add_region)
{
    return *text ? add_text(option, text, field, error)
                 : fail_usage(error, "--region got no name; give a function");
}

PARSER(add_output)
{
    return g_array_append_vals(*(GArray **)field, &(struct output){.path = text}, 1);
}

PARSER(add_limit)
{
    struct limit limit = {0};

    return limit_parse(text, &limit, error) && g_array_append_val(*(GArray **)field, limit);
}

PARSER(parse_address)
{
    return address_parse(text, field, error);
}

/* Takes one amount with its unit off `*text`. Returns it in seconds, or -1. */
static double take_time(const char **text)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ms", 1e-3}, {"sec", 1},  {"s", 1},    {"min", 60},
                 {"m", 60},    {"h", 3600}, {"d", 86400}};
    const char *unit = *text + strspn(*text, "0123456789.");
    g_autofree char *number = g_strndup(*text, unit - *text);
    char *end;
    double amount = g_ascii_strtod(number, &end);

    for (size_t i = 0; i < G_N_ELEMENTS(units) && *number && !*end; i++) {
        if (g_ascii_strncasecmp(unit, units[i].name, strlen(units[i].name)) == 0) {
            *text = unit + strlen(units[i].name);
            return amount * units[i].seconds;
        }
    }
    return -1;
}

PARSER(parse_time)
{
    g_autofree char *spelled =
        g_strconcat(text, text[strspn(text, "0123456789.")] ? "" : "s", NULL);
    const char *rest = spelled;
    double seconds = 0;

    for (double part; *rest && (part = take_time(&rest)) >= 0;)
        seconds += part;
    if (*rest || seconds < 1e-3 || seconds > MAX_SECONDS)
        return fail_usage(error,
                          "%s '%s' is no time of 1ms or more; write it like 10, 500ms or 1m30s",
                          option, text);
    *(gint64 *)field = (gint64)(seconds * G_USEC_PER_SEC);
    return true;
}

static bool parse_number(const char *option, const char *text, guint least, guint *number,
                         GError **error)
{
    int64_t value;

    if (!parse_amount(text, false, &value) || value < least || value > MAX_CAPACITY)
        return fail_usage(error, "%s '%s' is not valid; give a whole number from %u to %u", option,
                          text, least, MAX_CAPACITY);
    *number = (guint)value;
    return true;
}

PARSER(parse_count)
{
    return parse_number(option, text, 0, field, error);
}

PARSER(parse_capacity)
{
    return parse_number(option, text, 1, field, error);
}

PARSER(parse_percent)
{
    double percent = *(double *)field = g_ascii_strtod(text, NULL);

    return (g_regex_match_simple("^[0-9]*\\.?[0-9]+%?$", text, WHOLE_TEXT, 0) && percent >= 0.01 &&
            percent < 100) ||
           fail_usage(error, "%s '%s' is not valid; give a percentage from 0.01 to 99", option,
                      text);
}

PARSER(parse_sample_size)
{
    int64_t *bytes = field;

    return (parse_amount(text, true, bytes) && *bytes >= 1 && *bytes <= 1 << 30) ||
           fail_usage(error, "--sample '%s' is no size from 1 to 1G; write it like 4096 or 512K",
                      text);
}

/* Also takes what pidof and pgrep print. */
static GStrv split_list(const char *text)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));

    return g_regex_split_simple("\\s*,\\s*|\\s+", trimmed, G_REGEX_RAW, 0);
}

PARSER(parse_pids)
{
    g_auto(GStrv) words = split_list(text);
    guint pid;

    if (!*words)
        return fail_usage(error, "-p got no PID; find it with 'pgrep -a NAME'");
    for (char **word = words; *word; word++) {
        if ((*word)[strspn(*word, "0123456789")])
            return fail_usage(error, "%s '%s' is no PID; find it with 'pgrep -a NAME'", option,
                              *word);
        if (!parse_number(option, *word, 1, &pid, error))
            return false;
        g_array_append_val(*(GArray **)field, pid);
    }
    return true;
}

PARSER(parse_keys)
{
    g_auto(GStrv) words = split_list(text);
    bool valid = *words != NULL;

    for (char **word = words; *word && valid; word++) {
        enum key key;

        valid = key_parse(*word, &key);
        if (valid)
            view_add(field, key);
    }
    return valid || fail_to_choose(option, text, key_words, error);
}

PARSER(parse_metric)
{
    struct options *options = field;
    enum counter metric;

    if (!counter_parse(text, &metric))
        return fail_usage(error, "-m '%s' is no counter; --help lists them", text);
    view_set_metric(&options->view, metric);
    return options->has_metric = true;
}

PARSER(parse_format)
{
    g_autofree char *choices = join_words(format_words, ", ", " or ");

    return (*(const struct format **)field = format_named(text)) ||
           fail_usage(error, "-f '%s' is no format; choose %s", text, choices);
}

PARSER(parse_runtimes)
{
    g_auto(GStrv) words = split_list(text);
    unsigned *allowed = field;
    bool valid = *words != NULL;
    const struct language *language;

    *allowed = ~(1U << ORIGIN_NATIVE);
    for (int i = 0; (language = measuring_language(i)); i++)
        *allowed &= ~(1U << language->source.origin);
    for (char **word = words; *word && valid; word++) {
        unsigned named =
            g_str_equal(*word, "auto") ? ~0U : g_str_equal(*word, "native") << ORIGIN_NATIVE;

        for (int i = 0; (language = measuring_language(i)); i++)
            named |= g_str_equal(*word, language->name) << language->source.origin;
        valid = named != 0;
        *allowed |= named;
    }
    return valid || fail_to_choose(option, text, runtime_words, error);
}
