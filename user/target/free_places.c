#include "target/free_places.h"

#include "target/memory/mappings.h"
#include "target/memory/ranges.h"

#define LOWEST_ADDRESS (1 << 20)
#define STACK_ROOM (64 << 20)

/* An allocprof that was killed may have left its code in some of the cells. */
static uint64_t find_zeros(const struct image *image, uint64_t used_until, size_t size)
{
    static const uint8_t zeros[PAGE_BYTES];
    uint8_t cell[PAGE_BYTES];

    for (uint64_t at = align_up(used_until, PAGE_BYTES) - size; at >= used_until; at -= size)
        if (image_read(image, at, cell, size) && memcmp(cell, zeros, size) == 0)
            return at;
    return 0;
}

static uint64_t find_in_vdso(const struct image *image, const struct vma *vdso, size_t size)
{
    GElf_Ehdr header;

    if (!image_read(image, vdso->range.start, &header, sizeof(header)) || !header.e_shoff)
        return 0;
    uint64_t length = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;

    return length < vdso->range.end - vdso->range.start
               ? find_zeros(image, vdso->range.start + length, size)
               : 0;
}

static uint64_t find_in_file(const struct image *image, const struct mapping *mapping, size_t size)
{
    FOR_EACH (const GElf_Phdr, segment, mapping->module->binary->segments) {
        uint64_t end = mapping->bias + segment->p_vaddr + segment->p_memsz;

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && end >= PAGE_BYTES &&
            align_up(end, PAGE_BYTES) == mapping->range.end)
            return find_zeros(image, end, size);
    }
    return 0;
}

uint64_t find_spare_code(const struct image *image, const GArray *mappings, size_t size)
{
    uint64_t found = 0;

    FOR_EACH (const struct vma, mapping, mappings)
        if (!found && g_str_equal(mapping->path, "[vdso]"))
            found = find_in_vdso(image, mapping, size);
    FOR_EACH (const struct mapping, mapping, image->mappings)
        found = found ? found : find_in_file(image, mapping, size);
    return found;
}

/* A heap grows up and the stack down, so the place is at the gap's other end. */
static uint64_t place_in_gap(uint64_t start, const struct vma *above, size_t size)
{
    bool is_stack = g_str_equal(above->path, "[stack]");

    if (above->range.start < start + size + (is_stack ? STACK_ROOM : 0))
        return 0;
    return is_stack ? start : above->range.start - size;
}

uint64_t find_pages_near(const GArray *mappings, struct range code, size_t size)
{
    uint64_t start = LOWEST_ADDRESS, best = 0, least = JUMP_REACH;

    size = align_up(size, PAGE_BYTES);
    FOR_EACH (const struct vma, above, mappings) {
        uint64_t place = place_in_gap(start, above, size);
        uint64_t span = MAX(code.end, place + size) - MIN(code.start, place);

        if (place && span < least) {
            best = place;
            least = span;
        }
        start = MAX(start, above->range.end);
    }
    return best;
}
