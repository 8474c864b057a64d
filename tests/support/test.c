#include "support/test.h"

#include <string.h>

/* Only a hang should reach it, even on a busy machine under a sanitizer. */
#define TIMEOUT_SECONDS 120

Suite *test_suite_of(const char *name, const TTest *const *tests, size_t count)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);

    tcase_set_timeout(all, TIMEOUT_SECONDS);
    for (size_t i = 0; i < count; i++)
        tcase_add_test(all, tests[i]);
    suite_add_tcase(suite, all);
    return suite;
}

void check_status(struct status *status, enum status_code code, const char *words, const char *file,
                  int line)
{
    const char *message = status ? status->message : "";

    ck_assert_msg(status_code(status) == code && strstr(message, words),
                  "%s:%d: expected %s with \"%s\", got %s: %.500s", file, line,
                  status_code_name(code), words, status_code_name(status_code(status)), message);
    object_unref(status);
}
