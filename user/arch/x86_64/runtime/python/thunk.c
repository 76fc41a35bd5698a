#include <string.h>

#include "processor.h"
#include "runtime/python/sampling.h"

/* The byte of an address that changes, and values for it between a heap and a program that is PIE.
 */
#define SHIFT 40
#define LOWEST 0x20
#define HIGHEST 0x4f

uint64_t map_thunk(struct entry *entry, uint64_t near, uint64_t to)
{
    static const uint8_t jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* to the address that follows */
    uint8_t code[PAGE_BYTES + sizeof(jump) + sizeof(to)];
    size_t offset = near % PAGE_BYTES;

    memset(code, TRAP_INSTRUCTION[0], offset);
    memcpy(code + offset, jump, sizeof(jump));
    memcpy(code + offset + sizeof(jump), &to, sizeof(to));
    for (uint64_t byte = LOWEST; byte <= HIGHEST; byte++) {
        uint64_t thunk = (near & ~(0xffULL << SHIFT)) | byte << SHIFT;

        if (entry_map_code(entry, thunk - offset, code, offset + sizeof(jump) + sizeof(to), NULL))
            return thunk;
    }
    return 0;
}
