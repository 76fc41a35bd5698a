#include "runtime/wrappers.h"

#include <glib.h>

static const char *const modules[] = {"libjemalloc*",          "libtcmalloc*",
                                      "libmimalloc*",          "libswiftCore*",
                                      "libswift_Concurrency*", "liballocprof-sample*"};

/* Each alternative must match a whole name. */
static const char names[] =
    "^(?:"
    /* The C library, and allocators that are linked in. */
    "(?:_*(?:GI_|libc_|je_(?:[a-z]+_)?|rjem_|tc_))*_*"
    "(?:[mcv]alloc|pvalloc|realloc(?:array)?|(?:posix_)?memalign|aligned_alloc|[mrx]allocx"
    "|strn?dup|wcsdup|v?asprintf(?:_chk|_internal)?)"
    "|\\w+_[mrx]allocx|_?mi_\\w*(?:alloc|new|dup)\\w*"
    /* C++ */
    "|operator new.*|tc_new\\w*|(?:__gnu_cxx::new_allocator|std::__new_allocator)<.*"
    "|std::(?:__\\w+::)?(?:allocator|allocator_traits)<.*|std::(?:__\\w+::)?__libcpp_\\w*(?:"
    "allocate|new).*"
    /* Rust */
    "|<?alloc::.*|<.* as alloc::.*|(?:__rustc::)?__(?:rust|rdl|rg)_(?:re)?alloc\\w*"
    "|(?:<.* as )?core::alloc::.*|std::sys::.*alloc.*"
    /* Swift's runtime, linked in. */
    "|_*swift_\\w+|swift::.*"
    /* Checked and counted allocators, as gnulib, git, Redis and many others name them. */
    "|(?:do_)?x[izn2]*(?:[mcz]|re)?alloc\\w*|x(?:str|mem)n?dup\\w*|xv?asprintf"
    "|(?:extend_to_usable|z(?:try)?(?:[mc]|re)alloc\\w*|zstrdup)"
    "|g_(?:try_)?(?:m|re|slice_)alloc\\w*|g_(?:str|mem)n?dup\\w*"
    "|sqlite3_?(?:Db|Mem)?(?:[Mm]alloc|[Rr]ealloc|StrN?Dup)\\w*|db(?:MallocRaw|Realloc)Finish"
    "|jv_mem_\\w+|CRYPTO_(?:[mz]|re|clear_re)alloc|CRYPTO_(?:str|mem)n?dup"
    "|Perl_safesys(?:[mc]|re)alloc|ruby_x\\w*alloc2?|av_(?:m|c|re)alloc\\w*|ngx_c?alloc"
    ")$";

bool is_allocator_wrapper(const char *module, const char *name)
{
    static GRegex *pattern;

    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        if (g_pattern_match_simple(modules[i], module))
            return true;
    if (!pattern)
        pattern = g_regex_new(names, G_REGEX_RAW, 0, NULL);
    return g_regex_match(pattern, name, 0, NULL);
}
