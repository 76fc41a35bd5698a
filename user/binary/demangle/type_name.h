/* Names of types as people write them. Results are for g_free(). */
#pragma once

/* For C and C++. The result is the same for gcc's, clang's and the demangler's spelling. */
char *short_type_name(const char *name);
/* Types of the standard library lose their paths. */
char *short_rust_type_name(const char *name);
