/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lamina.h"

#define assert_ok(call) \
    do { \
        if ((call) != LAMINA_OK) \
            fail_msg("%s", lamina_last_error()); \
    } while (0)

#define TEST(name) static void name(__attribute__((unused)) void **state)
