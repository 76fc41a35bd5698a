/*
 * What has no place in a version's row (user/runtime/python/layouts.c), each with the reason.
 * Plain C, for the probes and for user space alike.
 */
#pragma once

#include <linux/types.h>

/*
 * The stable ABI fixes an object's head, in builds with a GIL. A free-threaded build has another:
 * each HEAD_ constant, and header_bytes(), would then come from the row.
 */
#define HEAD_TYPE 8
#define HEAD_BYTES 16
#define HEAD_LINK_BYTES 16      /* the collector's two links, just before the object */
#define HEAD_PREHEADER_BYTES 16 /* a managed dict and weak references, before the links */

#define OBJECT_LENGTH HEAD_BYTES

/* Extensions fill in a type's slots by position, so slots never move, but with the head. */
#define TYPE_SLOT(index) (HEAD_BYTES + 8 + 8 * (index))
#define TYPE_NAME TYPE_SLOT(0)
#define TYPE_BASIC_SIZE TYPE_SLOT(1)
#define TYPE_ITEM_SIZE TYPE_SLOT(2)
#define TYPE_FLAGS TYPE_SLOT(18)
#define TYPE_WEAK_LIST_OFFSET TYPE_SLOT(23)
#define TYPE_MEMBERS TYPE_SLOT(27)
#define TYPE_BASE TYPE_SLOT(29)
#define TYPE_DICT TYPE_SLOT(30)
#define TYPE_DICT_OFFSET TYPE_SLOT(33)

/* The flags of a type, which extensions have compiled in. */
#define TYPE_HAS_INLINE_VALUES (1 << 2)
#define TYPE_HAS_MANAGED_DICT (1 << 4)
#define TYPE_HAS_PREHEADER (1 << 3 | TYPE_HAS_MANAGED_DICT)
#define TYPE_IS_HEAP (1 << 9)
#define TYPE_IS_READY (1 << 12)
#define TYPE_HAS_GC (1 << 14)
#define TYPE_IS_INT (1 << 24)
#define TYPE_IS_TUPLE (1 << 26)
#define TYPE_IS_BYTES (1 << 27)
#define TYPE_IS_STRING (1 << 28)
#define TYPE_IS_TYPE (1U << 31)

/* The bytes in the block before an object of a type with these flags. */
static inline __attribute__((always_inline)) __u64 header_bytes(__u64 flags)
{
    return (flags & TYPE_HAS_GC ? HEAD_LINK_BYTES : 0) +
           (flags & TYPE_HAS_PREHEADER ? HEAD_PREHEADER_BYTES : 0);
}

#define MAX_HEADER_BYTES (HEAD_LINK_BYTES + HEAD_PREHEADER_BYTES)

/* PyMemberDef is in the stable ABI. */
struct python_member {
    __u64 name;
    __s32 type;
    __u64 offset, flags, doc;
};

#define MEMBER_OBJECT 6
#define MEMBER_OBJECT_OR_ERROR 16

/* PEP 393's bit fields of a str, from the row's string_form_shift on. */
#define STRING_WIDTH(form) ((form)&7)
#define STRING_IS_COMPACT(form) ((form) >> 3 & 1)
#define STRING_IS_ASCII(form) ((form) >> 4 & 1)

/* The manual of the C API gives these for the object allocator and its debug hooks. */
#define SIZE_STEP 16       /* malloc's alignment, and so the step between pymalloc's sizes */
#define MAX_SMALL_SIZE 512 /* pymalloc leaves larger blocks to malloc, and no free list has any */
#define DEBUG_PADDING 16

/* From 3.13 _PyRuntime begins with _Py_DebugOffsets, whose head debuggers of any version read. */
#define PUBLISHED_COOKIE "xdebugpy"
#define PUBLISHED_FREE_THREADED 16
