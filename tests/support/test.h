/* What every C test includes. */
#pragma once

#include <check.h>

#include "base/status.h"

/* Each test program defines this, with TEST_SUITE unless it needs fixtures or loops. */
Suite *test_suite(void);

Suite *test_suite_of(const char *name, const TTest *const *tests, size_t count);

#define TEST_SUITE(name, ...)                                                                      \
    Suite *test_suite(void)                                                                        \
    {                                                                                              \
        const TTest *const tests[] = {__VA_ARGS__};                                                \
        return test_suite_of(name, tests, ARRAY_SIZE(tests));                                      \
    }

/* Consumes `status`, which must have `code` and a message that contains `words`. */
void check_status(struct status *status, enum status_code code, const char *words, const char *file,
                  int line);

#define assert_error(expression, code, words)                                                      \
    check_status(expression, code, words, __FILE__, __LINE__)

#define assert_ok(expression)                                                                      \
    do {                                                                                           \
        struct status *unexpected_ = (expression);                                                 \
        if (unexpected_)                                                                           \
            ck_abort_msg("%s: %.500s", status_code_name(unexpected_->code), unexpected_->message); \
    } while (0)
