#include "profile/touching.h"

/* The whole C library: without its debug symbols, memcpy and its kin have no names. */
static const char c_libraries[] = "^(?:libc|libpthread)[-.]|^ld-musl-";

/* Each alternative must match a whole name. */
static const char names[] =
    /* The same, linked in. */
    "^(?:_*(?:GI_|libc_|intel_fast_)?_*"
    "(?:w?mem(?:cpy|move|set|pcpy)|b(?:copy|zero)|explicit_bzero|(?:st[rp]|wcs)n?(?:cpy|cat))"
    "(?:_(?:chk|sse|ssse|avx|evex|erms)\\w*)?"
    "|_*(?:GI_|libc_)?_*(?:p?readv?(?:64)?|recv(?:from|msg)?|fread|mmap(?:64)?|syscall(?:_"
    "cancel\\w*)?)"
    "|_int_(?:malloc|realloc|memalign|free\\w*)|sysmalloc\\w*|_IO_\\w+"
    /* Go's runtime, and its system calls. */
    "|(?:runtime|syscall|internal)[./].*"
    ")$";

bool only_touches(const struct function *function)
{
    static GRegex *by_module, *by_name;

    if (!by_name) {
        by_module = g_regex_new(c_libraries, G_REGEX_RAW, 0, NULL);
        by_name = g_regex_new(names, G_REGEX_RAW, 0, NULL);
    }
    return function->module && (g_regex_match(by_module, function->module, 0, NULL) ||
                                g_regex_match(by_name, function->name, 0, NULL));
}
