/* What bpf/java and user/runtime/java share. */
#pragma once

#include "registry.h"

/* In an anonymous frame: the rest is the address of a Method, and not of code. */
#define JAVA_METHOD (1ULL << 58)
