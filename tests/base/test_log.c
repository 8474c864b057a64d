#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/log.h"
#include "support/process.h"

static int capture_stderr(void)
{
    int captured = memfd_create("log", 0);

    ck_assert_int_eq(dup2(captured, STDERR_FILENO), STDERR_FILENO);
    return captured;
}

static size_t count_of(const char *text, const char *words)
{
    size_t count = 0;

    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

START_TEST(a_client_cannot_forge_a_line_or_drive_the_terminal)
{
    int log = capture_stderr();

    log_info("node %s", "a\nerror: b\033[2J \xc2\x9b \xe2\x80\xa8 \xff caf\xc3\xa9 %s");
    assert_contains(
        read_descriptor(log),
        " info: node a\\nerror: b\\x1b[2J \\xc2\\x9b \\xe2\\x80\\xa8 \\xff caf\xc3\xa9 %s\n");
    ck_assert_uint_eq(count_of(read_descriptor(log), "\n"), 1);
}
END_TEST

START_TEST(escaping_never_splits_a_character)
{
    char buffer[5];

    ck_assert_uint_eq(escape_text(buffer, sizeof buffer, span_of("abc\xc3\xa9")), 3);
    ck_assert_str_eq(buffer, "abc");
    ck_assert_uint_eq(escape_text(buffer, sizeof buffer, span_of("a\001")), 1);
}
END_TEST

START_TEST(a_flood_is_counted_and_silences_no_other_line)
{
    int log = capture_stderr();

    for (int i = 0; i < LOG_BURST + 980; i++)
        log_warning("flood");
    log_warning("other");
    log_flush(clock_now() - LOG_WINDOW);
    ck_assert_uint_eq(count_of(read_descriptor(log), "held back"), 0);

    log_flush(NEVER);
    log_flush(NEVER);
    ck_assert_uint_eq(count_of(read_descriptor(log), "flood"), LOG_BURST);
    ck_assert_uint_eq(count_of(read_descriptor(log), "other"), 1);
    ck_assert_uint_eq(count_of(read_descriptor(log), "warning: 980 more lines from"), 1);
}
END_TEST

START_TEST(debug_lines_appear_only_when_asked_for_and_then_all)
{
    int log = capture_stderr();

    log_debug("line");
    log_set_level(LOG_LEVEL_DEBUG);
    for (int i = 0; i < 2 * LOG_BURST; i++)
        log_debug("line");
    ck_assert_uint_eq(count_of(read_descriptor(log), "debug: line"), 2 * LOG_BURST);
}
END_TEST

TEST_SUITE("log", a_client_cannot_forge_a_line_or_drive_the_terminal,
           escaping_never_splits_a_character, a_flood_is_counted_and_silences_no_other_line,
           debug_lines_appear_only_when_asked_for_and_then_all)
