/* What the compilers that write perf maps call their code. */
#pragma once

#include "profile/profile.h"
#include "target/image.h"

enum compiler {
    COMPILER_OTHER,
    COMPILER_V8,
    COMPILER_JVM,
    COMPILER_DOTNET
};

enum compiler compiler_of(const struct image *image);
/* A new text on how to have it write a map; or NULL. `pid` is 0 if the process has ended. */
char *compiler_advice(enum compiler compiler, pid_t pid);
/* With NULL, that of a method that the interpreter runs and we cannot name. */
const struct frame *java_frame(struct profile *profile, const char *class, const char *method);
/* The frame for a name in a map. NULL for one that another frame stands for. */
const struct frame *jit_frame(struct profile *profile, enum compiler compiler, const char *text);
