/* What Java keeps in the core's structs; see bpf/parts.h. */
#pragma once

#include <linux/types.h>

struct java_settings {
    __u64 interpreter; /* the address of HotSpot's, or 0 */
    __u64 interpreter_bytes;
};
