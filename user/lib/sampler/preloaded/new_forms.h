/* Each overload of C++ new and delete, by its symbol. */
#pragma once

#define NEWS(FORM)                                             \
    FORM(_Znwm, PLAIN, THROWS)                                 \
    FORM(_Znam, PLAIN, THROWS)                                 \
    FORM(_ZnwmRKSt9nothrow_t, PLAIN, NOTHROW)                  \
    FORM(_ZnamRKSt9nothrow_t, PLAIN, NOTHROW)                  \
    FORM(_ZnwmSt11align_val_t, ALIGNED, THROWS)                \
    FORM(_ZnamSt11align_val_t, ALIGNED, THROWS)                \
    FORM(_ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNED, NOTHROW) \
    FORM(_ZnamSt11align_val_tRKSt9nothrow_t, ALIGNED, NOTHROW)

#define DELETES(FORM)                         \
    FORM(_ZdlPv)                              \
    FORM(_ZdaPv)                              \
    FORM(_ZdlPvm)                             \
    FORM(_ZdaPvm)                             \
    FORM(_ZdlPvRKSt9nothrow_t)                \
    FORM(_ZdaPvRKSt9nothrow_t)                \
    FORM(_ZdlPvSt11align_val_t)               \
    FORM(_ZdaPvSt11align_val_t)               \
    FORM(_ZdlPvmSt11align_val_t)              \
    FORM(_ZdaPvmSt11align_val_t)              \
    FORM(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    FORM(_ZdaPvSt11align_val_tRKSt9nothrow_t)
