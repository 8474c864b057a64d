#include <locale.h>
#include <stdlib.h>

#include "ctl/render.h"
#include "support/daemon.h"

static const char *rendered(void (*render)(FILE *out, json_t *result), const char *json)
{
    char *text;
    FILE *out = open_memstream(&text, &(size_t){0});

    render(out, parse_json(json));
    fclose(out);
    const char *kept = formatted("%s", text);
    free(text);
    return kept;
}

START_TEST(keys_decide_labels_and_units)
{
    ck_assert_str_eq(rendered(render_tables,
                              "{\"state\": \"serving\", \"tls\": null, \"uptime_seconds\": 3725.5,"
                              " \"memory_used_bytes\": 1572864, \"sent_bytes_per_second\": 12.0,"
                              " \"waits\": []}"),
                     "state        serving\n"
                     "tls          -\n"
                     "uptime       1h 2m\n"
                     "memory used  1.5 MiB\n"
                     "sent/s       12 B\n"
                     "\n"
                     "no waits\n");
}
END_TEST

START_TEST(columns_align_whatever_the_text)
{
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    ck_assert_str_eq(
        rendered(render_tables,
                 "{\"v\": [{\"name\": \"\\u91cd\\u307f\", \"calls\": 7, \"shape\": [2, 3]},"
                 " {\"name\": \"a\\n\\u001b\", \"calls\": 123456, \"shape\": []}]}"),
        "NAME      CALLS  SHAPE\n"
        "\u91cd\u307f          7  [2,3]\n"
        "a\\n\\x1b  123456  []\n");
}
END_TEST

START_TEST(a_screen_puts_two_members_on_a_line)
{
    ck_assert_str_eq(rendered(render_screen, "{\"a\": 1, \"bb\": 2, \"c\": 3}"),
                     formatted("%-48sbb  2\nc   3\n", "a   1"));
}
END_TEST

START_TEST(progress_takes_one_line)
{
    ck_assert_str_eq(rendered(render_line, "{\"steps_in_flight\": 3, \"remaining_seconds\": 0.25}"),
                     "steps in flight 3, remaining 250.0ms");
}
END_TEST

TEST_SUITE("render", keys_decide_labels_and_units, columns_align_whatever_the_text,
           a_screen_puts_two_members_on_a_line, progress_takes_one_line)
