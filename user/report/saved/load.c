/* From a file to its text, however it was compressed or encoded on its way here. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "error.h"
#include "report/saved/saved.h"

#define CHUNK (1 << 18)

static bool fail_on_size(const char *name, GError **error)
{
    return fail(error, "%s is over the limit of %d MiB; profile with a lower --max-stacks", name,
                MAX_SAVED_BYTES >> 20);
}

/* zlib passes on what is not compressed. */
static bool read_all(gzFile file, const char *name, GString *text, GError **error)
{
    int count, cause;

    do {
        size_t before = text->len;

        g_string_set_size(text, before + CHUNK);
        count = gzread(file, text->str + before, CHUNK);
        g_string_truncate(text, before + MAX(count, 0));
        if (text->len > MAX_SAVED_BYTES)
            return fail_on_size(name, error);
    } while (count > 0);
    gzerror(file, &cause);
    if (cause == Z_ERRNO)
        return fail(error, "cannot read %s: %s", name, g_strerror(errno));
    if (cause == Z_BUF_ERROR)
        return fail(error, "%s is cut off: its gzip data ends early; copy it again", name);
    return cause == Z_OK || fail(error, "%s is damaged: its gzip data is not valid", name);
}

static bool read_file(const char *path, const char *name, GString *text, GError **error)
{
    int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    gzFile file = fd < 0 ? NULL : gzdopen(fd, "r");
    struct stat status;

    if (!file)
        return fail(error, "cannot read %s: %s", name, g_strerror(errno));
    bool done = fstat(fd, &status) == 0 && status.st_size > MAX_SAVED_BYTES
                    ? fail_on_size(name, error)
                    : read_all(file, name, text, error);

    gzclose(file);
    return done;
}

/* Not iconv, whose converters are files of the system. `text` starts with a byte order mark. */
static char *from_utf16(GString *text, glong *size)
{
    gunichar2 *units = (gunichar2 *)text->str;
    glong count = (glong)text->len / 2, used;
    bool is_swapped = units[0] != 0xfeff;

    for (glong i = 1; is_swapped && i < count; i++)
        units[i] = GUINT16_SWAP_LE_BE(units[i]);
    return g_utf16_to_utf8(units + 1, count - 1, &used, size, NULL);
}

bool saved_load(struct saved *saved, const char *path, GError **error)
{
    const char *name = g_str_equal(path, "-") ? "stdin" : path;
    g_autoptr(GString) text = g_string_new(NULL);
    glong size;

    *saved = (struct saved){0};
    if (!read_file(path, name, text, error))
        return false;
    if (!g_str_has_prefix(text->str, "\xff\xfe") && !g_str_has_prefix(text->str, "\xfe\xff"))
        return saved_parse(saved, name, text->str, text->len, error);

    /* As PowerShell writes it. A character that is cut in two is left out. */
    g_autofree char *utf8 = from_utf16(text, &size);

    return utf8 ? saved_parse(saved, name, utf8, size, error)
                : fail(error, "%s is damaged: it is not valid UTF-16; save it as UTF-8", name);
}
