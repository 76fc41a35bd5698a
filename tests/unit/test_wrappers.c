#include "runtime/wrappers.h"
#include "unit.h"

static void wrappers_are_passed_over(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {
        "strdup",
        "__GI___libc_malloc",
        "operator new[](unsigned long)",
        "xmalloc",
        "xstrdup",
        "ztrymalloc_usable",
        "g_malloc0",
        "__rust_alloc",
        "mi_malloc",
        "sqlite3Malloc",
        "je_arrow_mallocx",
        "os::malloc",
        "ngx_memalign",
        "ngx_palloc_large",
        "AllocSetAlloc",
        "palloc0",
        "std::vector<int, std::allocator<int> >::resize",
        "hashbrown::raw::RawTable<T,A>::reserve_rehash",
        "<T as core::convert::Into<U>>::into",
        "alloc::raw_vec::finish_grow",
        "std::allocator_traits<std::allocator<int> >::allocate",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (!is_allocator_wrapper("app", names[i], NULL))
            fail_msg("%s is a wrapper", names[i]);
    assert_true(is_allocator_wrapper("libjemalloc.so.2", "0x1234", NULL));
    assert_true(
        is_allocator_wrapper("app", "_M_create<>", "/usr/include/c++/12/bits/std_function.h"));
}

static void callers_that_sound_alike_are_not(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"allocate_session",
                                        "malloc_report",
                                        "dealloc",
                                        "my_strdup_table",
                                        "shop::alloc::make",
                                        "main",
                                        "<shop::Cart as core::clone::Clone>::clone",
                                        "stdio_helper",
                                        "shop::std::make"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (is_allocator_wrapper("app", names[i], NULL))
            fail_msg("%s is no wrapper", names[i]);
}

RUN_TESTS(TEST(wrappers_are_passed_over), TEST(callers_that_sound_alike_are_not))
