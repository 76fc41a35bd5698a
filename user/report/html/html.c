/* One page that needs nothing else. Names reach it only as JSON, and its script as text nodes. */
#include "report/html/areas.h"
#include "report/html/chart.h"
#include "report/html/overview.h"
#include "report/html/stacks.h"
#include "report/html/survey.h"
#include "report/report.h"

#define PART(file) ".incbin \"user/report/html/" file "\"\n"
#define EMBED_TEXT(name, parts)                                                 \
    __asm__(".pushsection .rodata\n" #name ":\n" parts ".byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden")))

EMBED_TEXT(page_body, PART("page.html"));
EMBED_TEXT(page_style, PART("page.css"));
/* One script, in which each file uses those before it. */
/* clang-format off */
EMBED_TEXT(page_script, PART("data.js") PART("text.js") PART("address.js") PART("search.js")
                        PART("graph.js") PART("layout.js") PART("flame.js") PART("table.js")
                        PART("chart.js") PART("areas.js") PART("survey.js") PART("page.js"));
/* clang-format on */

/* With the overview and the chart, which have bounds of their own, a page stays under 10 MB. */
#define MAX_ROWS_BYTES 2500000
#define MAX_DATA_BYTES 8500000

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

static void write_data(FILE *out, const struct selection *shown, const struct view *view)
{
    struct page_data data;
    struct page_rows rows;

    fputs("{\"overview\":", out);
    write_embedded(out, encode_overview(shown, view));
    fputs(",\n\"chart\":", out);
    write_embedded(out, encode_chart(shown, view));
    fputs(",\n\"resident\":", out);
    write_embedded(out, encode_resident(shown->profile));
    fputs(",\n\"survey\":", out);
    write_embedded(out, encode_survey(shown->profile, view));
    page_data_init(&data, shown);
    write_rows(out, &rows, &data, shown, view, MAX_ROWS_BYTES);

    guint shortened = write_stacks(out, &data, shown, &rows, MAX_DATA_BYTES);

    list_write(out, "texts", &data.texts);
    fprintf(out, ",\n\"omitted\":{\"rows\":%u,\"stacks\":%u}}", rows.omitted, shortened);
    page_rows_release(&rows);
    page_data_release(&data);
}

static void write_html(FILE *out, const struct selection *shown, const struct view *view)
{
    g_autofree char *digest = script_digest();

    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'sha256-%s'\">\n<style>\n%s</style>\n%s",
            digest, page_style, page_body);
    fputs("<script type=\"application/json\" id=\"data\">", out);
    write_data(out, shown, view);
    fprintf(out, "</script>\n<script>%s</script>\n</html>\n", page_script);
}

const struct format html_format = {.name = "html", .ending = ".html", .write = write_html};
