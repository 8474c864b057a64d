/* Holds the manuals and the sample configuration against the tables. Run from the top folder. */
#include <fcntl.h>
#include <unistd.h>

#include "admin/protocol.h"
#include "daemon/config/file.h"
#include "daemon/config/settings.h"
#include "support/daemon.h"

/* The tag of each tagged paragraph in a section, on a line of its own, without markup. */
static const char *tags_in(const char *page, const char *section)
{
    const char *at = strstr(read_path(page), formatted(".SH %s\n", section)), *tags = "";

    ck_assert_ptr_nonnull(at);
    for (const char *end = strstr(at, "\n.SH "); (at = strstr(at, "\n.TP\n")) && at < end;) {
        char tag[128], *out = tag;

        for (at = strchr(at, ' ') + 1; *at != '\n' && out < &tag[sizeof tag - 1]; at++)
            if (*at != '\\' && *at != '"' && (*at != ' ' || at[1] != '"'))
                *out++ = *at;
        tags = formatted("%s%.*s\n", tags, (int)(out - tag), tag);
    }
    return tags;
}

START_TEST(the_manual_has_exactly_the_settings)
{
    const char *expected = "";

    for (size_t i = 0; i < setting_count; i++)
        expected =
            formatted("%s%s%s\n", expected, settings[i].name, settings[i].is_live ? " (live)" : "");
    ck_assert_str_eq(tags_in("man/tensorworker.conf.5", "SETTINGS"), expected);
}
END_TEST

START_TEST(the_manual_has_exactly_the_commands)
{
    const char *protocol = read_path("docs/admin-protocol.md"), *expected = "";

    for (size_t i = 0; i < admin_command_count; i++) {
        expected = formatted("%s%s\n", expected, admin_command_usage(&admin_commands[i]).string);
        assert_contains(protocol, formatted("`%s`", admin_commands[i].name));
    }
    ck_assert_str_eq(tags_in("man/tensorworkerctl.8", "COMMANDS"), expected);
}
END_TEST

START_TEST(the_sample_shows_every_setting)
{
    char *sample = (char *)read_path("etc/tensorworker.conf");
    const char *path = formatted("%s/sample", scratch_folder());
    json_t *values = parse_json("{}");
    struct source *source;

    for (char *c = sample; (c = strstr(c, "  #")); c++)
        if (c[3] != ' ')
            c[2] = ' ';
    write_path(path, sample);
    int fd = open(path, O_RDONLY);
    assert_ok(source_read(fd, path, &source));
    assert_ok(file_parse(source, values, parse_json("{}")));
    ck_assert_uint_eq(json_object_size(values), setting_count);
    source_free(source);
    close(fd);
}
END_TEST

TEST_SUITE("manuals", the_sample_shows_every_setting, the_manual_has_exactly_the_settings,
           the_manual_has_exactly_the_commands)
