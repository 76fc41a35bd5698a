#include "allocator/allocator.h"
#include "allocator/functions.h"
#include "allocator/walker.h"
#include "unit.h"

#define require(allocator, condition)                               \
    do {                                                            \
        if (!(condition))                                           \
            fail_msg("%s lacks %s", (allocator)->name, #condition); \
    } while (0)
#define IS_ENDED(list) (!(list)[G_N_ELEMENTS(list) - 1])

static void each_can_be_named_and_recognised(void **state G_GNUC_UNUSED)
{
    FOR_EACH_ALLOCATOR (each) {
        assert_non_null(each->name);
        require(each, each->marks[0]);
        require(each, each->library || each->hosts[0] || each->is_default);
        require(each, IS_ENDED(each->marks) && IS_ENDED(each->hosts) && IS_ENDED(each->prefixes));
        require(each, IS_ENDED(each->pool_marks));
        /* An allocator that is no part of a C library has functions under names of its own. */
        require(each, !each->library || (each->trait && each->prefixes[0]));
    }
}

static void a_walker_can_find_and_read_a_heap(void **state G_GNUC_UNUSED)
{
    FOR_EACH_ALLOCATOR (each) {
        const struct heap_walker *walker = each->walker;

        if (walker)
            require(each, walker->find && walker->walk && walker->block_at && walker->release);
    }
}

static void the_default_is_walked_last(void **state G_GNUC_UNUSED)
{
    const struct allocator *last = NULL;

    FOR_EACH_ALLOCATOR (each)
        last = each;
    assert_ptr_equal(default_allocator(), last);
    assert_non_null(default_allocator()->walker->find);
}

static void prefixed_functions_are_wrappers_and_are_probed(void **state G_GNUC_UNUSED)
{
    FOR_EACH_ALLOCATOR (each) {
        for (const char *const *prefix = each->prefixes; *prefix; prefix++) {
            g_autofree char *name = g_strconcat(*prefix, "calloc", NULL);

            require(each, is_allocator_frame("app", name));
            require(each, is_allocator_import(name));
        }
    }
    assert_false(is_allocator_frame("app", "pool_calloc"));
    assert_false(is_allocator_import("pool_calloc"));
}

static void only_an_allocators_own_library_is_hidden_whole(void **state G_GNUC_UNUSED)
{
    assert_true(is_allocator_frame("libtcmalloc_minimal.so.4", "0x1234"));
    assert_true(is_allocator_frame("libmimalloc.so.2", "0x1234"));
    assert_false(is_allocator_frame("libc.so.6", "fopen"));
    assert_false(is_allocator_frame("ld-musl-x86_64.so.1", "fopen"));
}

RUN_TESTS(TEST(each_can_be_named_and_recognised), TEST(a_walker_can_find_and_read_a_heap),
          TEST(the_default_is_walked_last), TEST(prefixed_functions_are_wrappers_and_are_probed),
          TEST(only_an_allocators_own_library_is_hidden_whole))
