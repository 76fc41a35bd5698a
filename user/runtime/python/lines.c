#include "runtime/python/lines.h"

#define STARTS_ENTRY 0x80
#define CONTINUES_NUMBER 0x40

enum form {
    FORM_SAME_LINE = 10, /* and those below; the next two add 1 and 2 */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NO_LOCATION = 15,
};

static int64_t signed_number(const uint8_t *at, const uint8_t *end)
{
    int64_t value = 0;

    for (int shift = 0; at < end && shift < 32; at++, shift += 6) {
        value |= (int64_t)(*at & (CONTINUES_NUMBER - 1)) << shift;
        if (!(*at & CONTINUES_NUMBER))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

int line_of_instruction(const uint8_t *table, size_t size, int first_line, uint32_t instruction)
{
    int64_t line = first_line;
    uint64_t covered = 0;

    for (size_t i = 0; i < size; i++) {
        int form = table[i] >> 3 & 15;

        if (!(table[i] & STARTS_ENTRY))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += signed_number(table + i + 1, table + size);
        else if (form > FORM_SAME_LINE && form != FORM_NO_LOCATION)
            line += form - FORM_SAME_LINE;
        covered += (table[i] & 7) + 1;
        if (covered > instruction)
            return form == FORM_NO_LOCATION || line < 0 || line > INT32_MAX ? 0 : (int)line;
    }
    return 0;
}
