// What the unit tests share. Each runs in a scratch folder of its own.
#pragma once

#include "base/error.h"
#include "base/util.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

// Both consume the error.
#define assert_ok(call) unit_expect(call, NULL, __FILE__, __LINE__)
#define assert_error(call, part_of_message) unit_expect(call, part_of_message, __FILE__, __LINE__)
void unit_expect(struct error *err, const char *part_of_message, const char *file, int line);

// The same numbers in every run.
uint64_t unit_random(uint64_t *seed);
