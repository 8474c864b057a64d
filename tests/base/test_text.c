#include "base/buffer.h"
#include "base/memory.h"
#include "support/test.h"

#define assert_span(span, string) ck_assert(span_equal(span, span_of(string)))

START_TEST(spans_are_split_and_compared)
{
    struct span rest = span_of("a::b");

    assert_span(span_take_until(&rest, ':'), "a");
    assert_span(span_take_until(&rest, ':'), "");
    ck_assert(!span_take_prefix(&rest, "bc"));
    assert_span(span_take_until(&rest, ':'), "b");
    assert_span(span_take_until(&rest, ':'), "");

    ck_assert_int_lt(span_compare(span_of("a"), span_of("ab")), 0);
    ck_assert_int_gt(span_compare(span_of("\xff"), span_of("ab")), 0);
    ck_assert_int_eq(span_compare((struct span){0}, span_of("")), 0);
}
END_TEST

START_TEST(numbers_must_be_whole_and_fit)
{
    static const char *const bad[] = {"", "-1", "+1", " 1", "1a", "18446744073709551616"};
    uint64_t value = 0;

    ck_assert(span_to_unsigned(span_of("18446744073709551615"), 10, &value));
    ck_assert_uint_eq(value, UINT64_MAX);
    ck_assert(span_to_unsigned(span_of("0aF"), 16, &value));
    ck_assert(!span_to_unsigned(span_of("g"), 16, &value));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        ck_assert(!span_to_unsigned(span_of(bad[i]), 10, &value));
    ck_assert_uint_eq(value, 0xaf);
}
END_TEST

START_TEST(only_shortest_utf8_is_valid)
{
    static const char *const bad[] = {
        "\x80",         "\xc0\xaf",         "\xe0\x9f\xbf",    "\xe2\x82",
        "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80"};
    char mixed[] = "\xe2\x82\xac\xe2\x82z\xff";

    ck_assert(utf8_is_valid(span_of("a\xc2\x80\xef\xbf\xbf\xf4\x8f\xbf\xbf")));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        ck_assert(!utf8_is_valid(span_of(bad[i])));
    utf8_repair(mixed);
    ck_assert_str_eq(mixed, "\xe2\x82\xac\?\?z?");
}
END_TEST

START_TEST(text_grows_and_keeps_its_first_failure)
{
    struct buffer text = {0};

    for (int i = 0; i < 1000; i++)
        buffer_printf(&text, "%03d", i);
    ck_assert_uint_eq(strlen(buffer_string(&text)), 3000);
    ck_assert_str_eq(text.data + 2994, "998999");

    ck_assert_ptr_null(buffer_extend(&text, SIZE_MAX));
    buffer_append(&text, "x", 1);
    ck_assert_uint_eq(text.size, 3000);
    assert_error(buffer_status(&text), STATUS_RESOURCE_EXHAUSTED, "");
    buffer_done(&text);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

START_TEST(a_status_is_short_valid_text)
{
    struct status *status = status_prefix(invalid_argument("\xff%9999s", ""), "at %s: ", "%s");

    ck_assert_uint_le(strlen(status->message), STATUS_MESSAGE_MAX);
    assert_error(status, STATUS_INVALID_ARGUMENT, "at %s: ?");
}
END_TEST

TEST_SUITE("text", spans_are_split_and_compared, numbers_must_be_whole_and_fit,
           only_shortest_utf8_is_valid, text_grows_and_keeps_its_first_failure,
           a_status_is_short_valid_text)
