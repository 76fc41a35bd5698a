#include "runtime/language.h"

extern const struct language python_language, swift_language, julia_language, java_language;

const struct language *const languages[] = {&python_language, &swift_language, &julia_language,
                                            &java_language, NULL};

const struct language *measuring_language(int index)
{
    for (const struct language *const *language = languages; *language; language++)
        if ((*language)->can_supply & (SUPPLY_OBJECTS | SUPPLY_GC_FIGURES) && index-- == 0)
            return *language;
    return NULL;
}
