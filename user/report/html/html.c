/* One page that needs nothing else. Names reach it only as JSON, and its script as text nodes. */
#include "report/html/chart.h"
#include "report/html/tree.h"
#include "report/json.h"
#include "report/labels.h"
#include "report/report.h"
#include "report/summary.h"
#include "report/table.h"

#define EMBED_TEXT(name, file)                                                   \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"user/report/html/" file \
            "\"\n.byte 0\n.popsection");                                         \
    extern const char name[] __attribute__((visibility("hidden")))

EMBED_TEXT(page_body, "page.html");
EMBED_TEXT(page_style, "page.css");
EMBED_TEXT(page_script, "page.js");

#define SHA256_BYTES 32

/* The browser runs no script but the one with this digest. */
static char *script_digest(void)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[SHA256_BYTES];
    gsize size = sizeof(digest);

    g_checksum_update(checksum, (const guchar *)page_script, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

static json_t *encode_notes(const struct profile *profile)
{
    static const char *const classes[] = {
        [STYLE_HEADING] = "heading", [STYLE_WARNING] = "warning", [STYLE_FAINT] = "faint"};
    g_autoptr(GArray) notes = profile_summary(profile);
    json_t *list = json_array();

    FOR_EACH (const struct note, note, notes)
        json_array_append_new(list, json_pack("[ss]", classes[note->style], note->text));
    return list;
}

static json_t *encode_processes(const struct profile *profile)
{
    json_t *names = json_array();

    FOR_EACH_POINTER (struct profile_process, process, profile->processes)
        json_array_append_new(names, json_string(process->comm));
    return names;
}

static json_t *encode_overview(const struct profile *profile, const struct view *view,
                               const struct counters *totals)
{
    g_autofree char *details = details_text(profile, view, 0, false);
    json_t *keys = json_array(), *counters = json_array();

    for (int k = 0; k < view->key_count; k++)
        json_array_append_new(keys, json_string(key_word(view->keys[k])));
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (totals->measured & HAS(counter))
            json_array_append_new(counters,
                                  json_pack("{ss sb sb sI}", "name", counter_name(counter),
                                            "isBound", counter_is(counter, IS_MAXIMUM), "isBytes",
                                            counter_is(counter, IN_BYTES), "total",
                                            (json_int_t)totals->value[counter]));
    return json_pack("{so so so so so ss ss ss sb sb sb}", "processes", encode_processes(profile),
                     "notes", encode_notes(profile), "keys", keys, "counters", counters, "timeline",
                     json_of_timeline(profile->timeline), "details", details, "metric",
                     counter_name(view->metric), "level", counter_name(level_of(totals->measured)),
                     "estimated", profile->quality.method != NULL, "cumulative", view->cumulative,
                     "snapshot", profile->is_snapshot);
}

/* Each is [region or null, a label for each key, a number or null for each counter]. */
static void write_rows(FILE *out, const struct profile *profile, const struct view *view,
                       unsigned measured)
{
    g_autoptr(GPtrArray) groups = profile_group(profile, view);
    g_autoptr(GHashTable) namesakes =
        find_namesakes((struct group *const *)groups->pdata, groups->len);

    fputc('[', out);
    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        json_t *row = json_pack("[s?]", group->key.function ? group->key.function->region : NULL);

        for (int k = 0; k < view->key_count; k++) {
            g_autofree char *label = key_label(&group->key, view->keys[k], namesakes);

            json_array_append_new(row, json_string(label));
        }
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
            if (measured & HAS(counter))
                json_array_append_new(row, group->counters.measured & HAS(counter)
                                               ? json_integer(group->counters.value[counter])
                                               : json_null());
        fputs(i ? ",\n" : "", out);
        write_embedded(out, row);
    }
    fputc(']', out);
}

static void write_html(FILE *out, const struct profile *profile, const struct view *view)
{
    struct counters totals = profile_totals(profile);
    g_autofree char *digest = script_digest();
    unsigned weights = 0;

    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
        weights |= counter_is_weight(counter) ? totals.measured & HAS(counter) : 0;
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'sha256-%s'\">\n<style>\n%s</style>\n%s",
            digest, page_style, page_body);
    fputs("<script type=\"application/json\" id=\"data\">{\"overview\":", out);
    write_embedded(out, encode_overview(profile, view, &totals));
    fputs(",\n\"curves\":", out);
    write_embedded(out, encode_curves(profile, view));
    fputs(",\n\"rows\":", out);
    write_rows(out, profile, view, totals.measured);
    fputs(",\n\"tree\":", out);
    write_tree(out, profile, weights);
    fprintf(out, "}</script>\n<script>%s</script>\n</html>\n", page_script);
}

const struct format html_format = {.name = "html", .ending = ".html", .write = write_html};
