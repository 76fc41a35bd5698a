/* Where stubs may go in a process. */
#include "target/free_places.h"
#include "target/memory/mappings.h"
#include "unit.h"

#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define LIBRARIES (1ULL << 46)

#define PLACE(code, size, ...) \
    place(code, size, (struct vma[]){__VA_ARGS__}, G_N_ELEMENTS(((struct vma[]){__VA_ARGS__})))
#define AT(start, end, name) ((struct vma){{start, end}, .path = (name)})

static uint64_t place(struct vma code, size_t size, const struct vma *all, guint count)
{
    g_autoptr(GArray) mappings = g_array_append_vals(ARRAY_OF(struct vma), all, count);

    return find_pages_near(mappings, code.range, size);
}

static void a_program_gets_them_below_and_its_heap_can_grow(void **state G_GNUC_UNUSED)
{
    struct vma program = AT(4 * MIB, 5 * MIB, "/bin/a");

    assert_int_equal(PLACE(program, 100, program, AT(5 * MIB, 6 * MIB, "[heap]"),
                           AT(LIBRARIES, LIBRARIES + MIB, "")),
                     4 * MIB - PAGE_BYTES);
}

static void a_gap_that_is_too_small_is_passed_over(void **state G_GNUC_UNUSED)
{
    struct vma library = AT(LIBRARIES, LIBRARIES + MIB, "/lib/a.so");

    assert_int_equal(
        PLACE(library, PAGE_BYTES + 1, AT(LIBRARIES - MIB, LIBRARIES - PAGE_BYTES, ""), library),
        LIBRARIES - MIB - 2 * PAGE_BYTES);
}

static void the_stack_keeps_its_room(void **state G_GNUC_UNUSED)
{
    struct vma library = AT(LIBRARIES, LIBRARIES + MIB, "/lib/a.so");
    struct vma heap = AT(LIBRARIES - 8 * GIB, LIBRARIES, "");

    assert_int_equal(
        PLACE(library, 100, heap, library, AT(LIBRARIES + GIB, LIBRARIES + GIB + MIB, "[stack]")),
        LIBRARIES + MIB);
    assert_int_equal(
        PLACE(library, 100, heap, library, AT(LIBRARIES + 8 * MIB, LIBRARIES + 9 * MIB, "[stack]")),
        0);
}

RUN_TESTS(TEST(a_program_gets_them_below_and_its_heap_can_grow),
          TEST(a_gap_that_is_too_small_is_passed_over), TEST(the_stack_keeps_its_room))
