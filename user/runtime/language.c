#include "runtime/language.h"

extern const struct language python_language, swift_language, julia_language, java_language;

const struct language *const languages[] = {&python_language, &swift_language, &julia_language,
                                            &java_language, NULL};
