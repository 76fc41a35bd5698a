/* cmocka, with the headers that it wants first. */
#pragma once

#include <glib.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The Makefile has the linker call it in place of `name`. */
#define FAKE(name) __wrap_##name

#define TEST cmocka_unit_test
#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
                                                          \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define assert_close(value, truth, share)                                   \
    do {                                                                    \
        double value_ = (value), truth_ = (truth);                          \
                                                                            \
        if (!(fabs(value_ - truth_) <= (share)*fabs(truth_)))               \
            fail_msg("%s is %g, and not about %g", #value, value_, truth_); \
    } while (0)
