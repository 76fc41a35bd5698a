/* Splits requests into fields. One request in fifty is long, which only the percentiles show. */
#include <allocprof.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FIELDS 40

char **split(const char *line);

__attribute__((noinline)) char **split(const char *line)
{
    char **fields = calloc(MAX_FIELDS + 1, sizeof(*fields));

    for (int i = 0; fields && *line && i < MAX_FIELDS; i++) {
        size_t length = strcspn(line, ",");

        fields[i] = strndup(line, length);
        line += length + (line[length] == ',');
    }
    return fields;
}

static void handle(size_t field_count)
{
    char *line = calloc(field_count + 1, 4);

    for (size_t i = 0; line && i < 4 * field_count; i++)
        line[i] = "abc,"[i % 4];
    char **fields = split(line ? line : "");

    for (int i = 0; fields && fields[i]; i++)
        free(fields[i]);
    free(fields);
    free(line);
}

int main(void)
{
    for (size_t i = 0; i < 1000; i++) {
        allocprof_begin("request");
        handle(i % 50 == 0 ? MAX_FIELDS : 1 + i % 8);
        allocprof_end("request");
    }
    return 0;
}
