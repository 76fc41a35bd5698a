/* What Python keeps in the core's structs; see bpf/parts.h. */
#pragma once

#include <linux/types.h>

struct python_settings {
    __u64 module; /* the interpreter's file, and the key of its build; or 0 */
    __u64 bias;
    __u64 dtv_stride; /* of the C library's table of TLS blocks */
    __u64 shutdown;   /* enum shutdown */
    __u64 padding;    /* what debug hooks put in front of each block */
    __u64 findings;   /* a bit for each notice that is sent only once */
};
