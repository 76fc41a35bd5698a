/* A saved profile: whatever reads must be fit for every format, and must read back. */
#include "profile/narrow.h"
#include "report/report.h"
#include "report/saved/saved.h"
#include "why/why.h"

static char *write_to_memory(const struct format *format, const struct saved *old,
                             const struct saved *saved, size_t *size)
{
    char *text;
    FILE *out = open_memstream(&text, size);
    g_auto(Selection) shown = profile_narrow(saved->profile, &saved->view);
    g_auto(Selection) before = old ? profile_narrow(old->profile, &saved->view) : (Selection){0};

    if (old)
        format->write_diff(out, &before, &shown, &saved->view);
    else
        format->write(out, &shown, &saved->view);
    fclose(out);
    return text;
}

static void use(const struct saved *saved)
{
    const struct format *formats[] = {&table_format, &folded_format, &csv_format, &pprof_format,
                                      &html_format};
    size_t size;
    g_autofree char *json = write_to_memory(&json_format, NULL, saved, &size);
    g_autoptr(GError) error = NULL;
    struct saved again;

    saved_parse(&again, "output", json, size, &error);
    g_assert_no_error(error);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        free(write_to_memory(formats[i], NULL, saved, &size));
        if (formats[i]->write_diff)
            free(write_to_memory(formats[i], &again, saved, &size));
    }
    saved_release(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    struct saved saved;

    if (saved_parse(&saved, "input", (const char *)data, size, &error)) {
        if (saved.profile->survey)
            why_conclude(saved.profile, &saved.view);
        use(&saved);
    }
    saved_release(&saved);
    return 0;
}
