/*
 * Regions for allocprof. Each begin and its end give one sample of what was allocated in between.
 * With no profiler attached, a marker is a nop. Nothing needs to be linked.
 *
 *     allocprof_begin("parse");             what this thread does
 *     allocprof_end("parse");
 *
 *     allocprof_begin_process("job", id);   what every thread does; any thread may end it
 *     allocprof_end_process("job", id);
 *
 *     allocprof::region guard("parse");     in C++, until the scope is left; also process_region
 *
 * Regions nest. An end closes the latest open begin with its name and id, so calls that overlap
 * without nesting need ids that differ; otherwise 0 will do. A name counts up to 127 bytes.
 */
#ifndef ALLOCPROF_H
#define ALLOCPROF_H

#include <stdint.h>

/* For each processor that allocprof runs on: the registers of the first two arguments. */
#if defined(__x86_64__)
#define ALLOCPROF_PLACES_ "8@%%rdi 8@%%rsi"
#define ALLOCPROF_OPERANDS_(name, id) "D"(name), "S"(id)
#endif

#if defined(__GNUC__) && defined(__linux__) && defined(ALLOCPROF_PLACES_) && !defined(__ILP32__)
/* A static probe in SystemTap's format. The nop has one byte: kernels may rewrite a longer one. */
#define ALLOCPROF_MARK_(probe, name, id)                                                     \
    __asm__ __volatile__("990: nop\n"                                                        \
                         ".pushsection .note.stapsdt, \"?\", \"note\"\n"                     \
                         ".balign 4\n"                                                       \
                         ".4byte 8, 992f - 991f, 3\n"                                        \
                         ".asciz \"stapsdt\"\n"                                              \
                         "991: .8byte 990b, _.stapsdt.base, 0\n"                             \
                         ".asciz \"allocprof\", \"" #probe "\", \"" ALLOCPROF_PLACES_ "\"\n" \
                         "992: .balign 4\n"                                                  \
                         ".popsection\n"                                                     \
                         ".ifndef _.stapsdt.base\n"                                          \
                         ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base"   \
                         ", comdat\n"                                                        \
                         ".weak _.stapsdt.base\n"                                            \
                         ".hidden _.stapsdt.base\n"                                          \
                         "_.stapsdt.base: .space 1\n"                                        \
                         ".popsection\n"                                                     \
                         ".endif"                                                            \
                         :                                                                   \
                         : ALLOCPROF_OPERANDS_(name, id)                                     \
                         : "memory")
#else
#define ALLOCPROF_MARK_(probe, name, id) ((void)(name), (void)(id))
#endif

/* liballocprof exports the same functions, for languages that cannot use a header. */
#ifndef ALLOCPROF_FUNCTION_
#define ALLOCPROF_FUNCTION_ static inline
#endif

ALLOCPROF_FUNCTION_ void allocprof_begin_id(const char *name, uint64_t id)
{
    ALLOCPROF_MARK_(begin, name, id);
}

ALLOCPROF_FUNCTION_ void allocprof_end_id(const char *name, uint64_t id)
{
    ALLOCPROF_MARK_(end, name, id);
}

ALLOCPROF_FUNCTION_ void allocprof_begin(const char *name)
{
    allocprof_begin_id(name, 0);
}

ALLOCPROF_FUNCTION_ void allocprof_end(const char *name)
{
    allocprof_end_id(name, 0);
}

ALLOCPROF_FUNCTION_ void allocprof_begin_process(const char *name, uint64_t id)
{
    ALLOCPROF_MARK_(begin_process, name, id);
}

ALLOCPROF_FUNCTION_ void allocprof_end_process(const char *name, uint64_t id)
{
    ALLOCPROF_MARK_(end_process, name, id);
}

#ifdef __cplusplus
namespace allocprof
{

/* The name must outlive the guard. */
template <bool WholeProcess> class basic_region
{
  public:
    explicit basic_region(const char *name) noexcept : name_(name)
    {
        if (WholeProcess)
            ALLOCPROF_MARK_(begin_process, name_, this);
        else
            ALLOCPROF_MARK_(begin, name_, this);
    }
    ~basic_region()
    {
        if (WholeProcess)
            ALLOCPROF_MARK_(end_process, name_, this);
        else
            ALLOCPROF_MARK_(end, name_, this);
    }
    basic_region(const basic_region &) = delete;
    basic_region &operator=(const basic_region &) = delete;

  private:
    const char *name_;
};

using region = basic_region<false>;
using process_region = basic_region<true>;

} // namespace allocprof
#endif

#endif
