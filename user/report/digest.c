#include "report/digest.h"

/* GLib's hashes for tables have 32 bits, which a few ten thousand frames would make collide. */
static uint64_t digest_of(const char *const *texts, size_t count)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
    uint64_t words[2];
    size_t size = sizeof(words);

    for (size_t i = 0; i < count; i++) {
        const char *text = texts[i] ? texts[i] : "";

        g_checksum_update(checksum, (const guchar *)text, (gssize)strlen(text) + 1);
    }
    g_checksum_get_digest(checksum, (guint8 *)words, &size);
    return words[0];
}

uint64_t text_digest(const char *text)
{
    return digest_of(&text, 1);
}

uint64_t digest_add(uint64_t digest, uint64_t more)
{
    digest = (digest ^ more) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 32;
}

uint64_t frame_address(const struct frame *frame)
{
    const struct function *function = frame->function;
    const char *const texts[] = {function_build(function), function->module, function->name,
                                 function->symbol,         function->file,   frame->file};
    uint64_t digest = digest_of(texts, G_N_ELEMENTS(texts));

    digest = digest_add(digest_add(digest, function->line), frame->line);
    return 1 + digest_add(digest, frame->address) % (FRAME_ADDRESS_LIMIT - 1);
}
