#include "report/gzip.h"

#include <glib.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_HEADER 16 /* added to the window's bits */
#define MEMORY_LEVEL 8

struct compressor {
    z_stream stream;
    FILE *out;
    bool closes_out;
};

static bool pump(struct compressor *compressor, int flush)
{
    z_stream *stream = &compressor->stream;
    unsigned char buffer[16384];

    do {
        stream->next_out = buffer;
        stream->avail_out = sizeof(buffer);
        deflate(stream, flush);
        fwrite(buffer, 1, sizeof(buffer) - stream->avail_out, compressor->out);
    } while (stream->avail_out == 0);
    return !ferror(compressor->out);
}

static ssize_t compress_some(void *cookie, const char *data, size_t size)
{
    struct compressor *compressor = cookie;

    compressor->stream.next_in = (const unsigned char *)data;
    compressor->stream.avail_in = size;
    return pump(compressor, Z_NO_FLUSH) ? (ssize_t)size : 0;
}

static int finish(void *cookie)
{
    g_autofree struct compressor *compressor = cookie;
    bool written = pump(compressor, Z_FINISH);

    deflateEnd(&compressor->stream);
    return (!compressor->closes_out || fclose(compressor->out) == 0) && written ? 0 : EOF;
}

FILE *gzip_open(FILE *out, bool closes_out)
{
    struct compressor *compressor = g_new0(struct compressor, 1);
    FILE *stream =
        fopencookie(compressor, "w", (cookie_io_functions_t){NULL, compress_some, NULL, finish});

    compressor->out = out;
    compressor->closes_out = closes_out;
    deflateInit2(&compressor->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_HEADER,
                 MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    return stream;
}
