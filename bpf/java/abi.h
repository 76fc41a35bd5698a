/* What bpf/java and user/runtime/java share. */
#pragma once

#include "registry.h"

/* The code of HotSpot's interpreter. */
#define JAVA_INTERPRETER_BYTES SETTING_JAVA
#define JAVA_INTERPRETER (SETTING_JAVA + 1)
_Static_assert(JAVA_INTERPRETER < SETTING_COUNT, "make room in core/abi.h");

/* In an anonymous frame: the rest is the address of a Method, and not of code. */
#define JAVA_METHOD (1ULL << 58)
