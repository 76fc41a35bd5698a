#include "lib/sampler/sites.h"

#define TEXT(name) #name
#define SITES(name, count)                                                      \
    __asm__(".pushsection .text\n.globl " TEXT(name) "\n.protected " TEXT(      \
        name) "\n"                                                              \
              ".type " TEXT(name) ", @function\n" TEXT(                         \
                  name) ":\n.cfi_startproc\n"                                   \
                        ".fill " TEXT(count) ", 1, 0x90\nret\n.cfi_endproc\n"   \
                                             ".size " TEXT(name) ", . - " TEXT( \
                                                 name) "\n.popsection")

SITES(SAMPLER_PICKED, 1);
SITES(SAMPLER_PYTHON_PICKED, 1);
SITES(SAMPLER_PYTHON_WINDOW_PICKED, 1);
SITES(SAMPLER_PYTHON_FILLED, 1);
SITES(SAMPLER_FREED, 1);
SITES(SAMPLER_KEPT, 1);
SITES(SAMPLER_MEAN_SITES, SAMPLER_MEAN_BITS);
