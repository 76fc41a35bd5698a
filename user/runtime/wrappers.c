#include "runtime/wrappers.h"

#include "allocator/allocator.h"

static const char *const modules[] = {"libswiftCore*", "libswift_Concurrency*",
                                      "liballocprof-sample*"};

/* Each alternative must match a whole name. */
static const char names[] =
    "^(?:"
    /* C++ and Rust: a container is never the code to change. */
    "operator new.*|(?:std|__gnu_cxx)::.*"
    "|<?(?:&(?:mut )?)?(?:core|alloc|std|hashbrown)::.*|<[^:]* as (?:core|std)::.*|<.* as alloc::.*"
    "|(?:__rustc::)?__(?:rust|rdl|rg)_(?:re)?alloc\\w*|<.* as core::alloc::.*"
    /* Swift's runtime, linked in. */
    "|_*swift_\\w+|swift::.*"
    /* Checked and counted allocators, as gnulib, git, Redis and many others name them. */
    "|(?:do_)?x[izn2]*(?:[mcz]|re)?alloc\\w*|x(?:str|mem)n?dup\\w*|xv?asprintf"
    "|(?:extend_to_usable|z(?:try)?(?:[mc]|re)alloc\\w*|zstrdup)"
    "|g_(?:try_)?(?:m|re|slice_)alloc\\w*|g_(?:str|mem)n?dup\\w*"
    "|sqlite3_?(?:Db|Mem)?(?:[Mm]alloc|[Rr]ealloc|StrN?Dup)\\w*|db(?:MallocRaw|Realloc)Finish"
    "|jv_mem_\\w+|CRYPTO_(?:[mz]|re|clear_re)alloc|CRYPTO_(?:str|mem)n?dup"
    "|Perl_safesys(?:[mc]|re)alloc|ruby_x\\w*alloc2?|av_(?:m|c|re)alloc\\w*"
    /* nginx's pools, PostgreSQL's contexts and the JVM's. */
    "|ngx_(?:(?:p[nc]?|c)?alloc(?:_large|_block|_small)?|p?memalign|create_(?:pool|temp_buf))"
    "|(?:re)?palloc(?:0|_extended|_huge|_aligned)?|pn?strdup|MemoryContext(?:Alloc\\w*|Strdup)"
    "|(?:AllocSet|Generation|Slab|Bump)(?:Alloc\\w*|Realloc|ContextCreate\\w*)"
    "|os::(?:m|re)alloc|(?:Re)?[Aa]llocateHeap"
    ")$";

/* An inlined function may have no more than its last name, but its file tells whose it is. */
static bool is_standard_file(const char *file)
{
    static const char *const places[] = {"*/include/c++/*", "/rustc/*/library/*",
                                         "*/rustc-*/library/*", "*/hashbrown-*/src/*"};

    for (size_t i = 0; file && i < G_N_ELEMENTS(places); i++)
        if (g_pattern_match_simple(places[i], file))
            return true;
    return false;
}

bool is_allocator_wrapper(const char *module, const char *name, const char *file)
{
    static GRegex *pattern;

    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        if (g_pattern_match_simple(modules[i], module))
            return true;
    if (!pattern)
        pattern = g_regex_new(names, G_REGEX_RAW, 0, NULL);
    return is_allocator_frame(module, name) || g_regex_match(pattern, name, 0, NULL) ||
           is_standard_file(file);
}
