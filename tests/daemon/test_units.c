#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/config/units.h"
#include "support/test.h"

static void assert_reads(const struct units *units, const char *text, int64_t expected,
                         const char *canonical)
{
    int64_t value = -1;

    assert_ok(units_parse(units, text, &value));
    ck_assert_int_eq(value, expected);
    ck_assert_msg(!strcmp(units_format(units, value).string, canonical), "%s", text);
}

static void assert_refused(const struct units *units, const char *text, const char *words)
{
    assert_error(units_parse(units, text, &(int64_t){0}), STATUS_INVALID_ARGUMENT, words);
}

START_TEST(sizes_read_as_people_type_them)
{
    static const char *const five[] = {"5G", "5g", "5 GiB", "5GB", " 5 Gi ", "5120M", "5368709120"};

    for (size_t i = 0; i < ARRAY_SIZE(five); i++)
        assert_reads(&size_units, five[i], 5 * GIB, "5G");
    assert_reads(&size_units, "1.5G", 1536 * MIB, "1536M");
    assert_reads(&size_units, ".5k", 512, "512B");
    assert_reads(&size_units, "0.1K", 102, "102B");
    assert_reads(&size_units, "0", 0, "0");
}
END_TEST

START_TEST(durations_read_as_people_type_them)
{
    assert_reads(&duration_units, "500ms", 500 * MILLISECOND, "500ms");
    assert_reads(&duration_units, "0.5", 500 * MILLISECOND, "500ms");
    assert_reads(&duration_units, "30", 30 * SECOND, "30s");
    assert_reads(&duration_units, "2 minutes", 2 * MINUTE, "2m");
    assert_reads(&duration_units, "1h 30m", 90 * MINUTE, "90m");
    assert_reads(&duration_units, "1m30s", 90 * SECOND, "90s");
    assert_reads(&duration_units, "24H", MINUTE * 60 * 24, "1d");
}
END_TEST

START_TEST(what_could_be_misread_is_refused)
{
    static const char *const unclear[] = {"",      "G",     "-1",  "5X",  "1,5G",
                                          "1 000", "1G 1M", "1e9", "0x10"};

    for (size_t i = 0; i < ARRAY_SIZE(unclear); i++)
        assert_refused(&size_units, unclear[i], "expected a size");
    assert_refused(&size_units, "1.024", "a fraction needs a larger unit");
    assert_refused(&size_units, "8388608T", "too large");
    assert_refused(&count_units, "18446744073709551617", "too large");
    assert_refused(&count_units, "0660", "octal");
    assert_refused(&count_units, "1.5", "expected a whole number");
    assert_refused(&duration_units, "1m 30", "expected a duration");
    assert_refused(&duration_units, "1:30", "expected a duration");
}
END_TEST

START_TEST(every_value_reads_back)
{
    const struct units *const all[] = {&size_units, &duration_units, &count_units};
    unsigned short seed[3] = {1, 2, 3};

    for (int i = 0; i < 3000; i++) {
        int64_t value = nrand48(seed) << (nrand48(seed) % 32), read;

        assert_ok(units_parse(all[i % 3], units_format(all[i % 3], value).string, &read));
        ck_assert_int_eq(read, value);
    }
}
END_TEST

TEST_SUITE("units", sizes_read_as_people_type_them, durations_read_as_people_type_them,
           what_could_be_misread_is_refused, every_value_reads_back)
