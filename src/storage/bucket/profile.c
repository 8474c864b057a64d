#include "storage/bucket/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define FILE_SIZE_MAX MIB

void profile_path(enum profile_file file, char path[PATH_MAX])
{
    const char *given =
        getenv(file == PROFILE_CONFIG ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *home = getenv("HOME");

    if (!given || !*given)
        given = file == PROFILE_CONFIG ? "~/.aws/config" : "~/.aws/credentials";
    if (strncmp(given, "~/", 2) != 0)
        snprintf(path, PATH_MAX, "%s", given);
    else
        snprintf(path, PATH_MAX, "%s%s", home ? home : "", home ? given + 1 : "");
}

struct status *profile_read(const char *path, struct buffer *text)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int error = fd >= 0 && buffer_read(text, fd, FILE_SIZE_MAX) ? 0 : errno;

    if (fd >= 0)
        close(fd);
    if (error || text->size > FILE_SIZE_MAX)
        return status_from_errno(error ? error : EFBIG, "cannot read %s", path);
    TRY(buffer_status(text));
    if (strlen(buffer_string(text)) != text->size)
        return invalid_argument("%s is not text, or is UTF-16: save it as UTF-8", path);

    struct span rest = buffer_span(text);
    if (span_take_prefix(&rest, UTF8_BYTE_ORDER_MARK)) {
        memmove(text->data, rest.data, rest.size + 1);
        text->size = rest.size;
    }
    return NULL;
}

/* The configuration file heads a profile with the word "profile". */
static bool is_heading_of(struct span heading, const char *name)
{
    heading = span_trim(heading);
    span_take_prefix(&heading, "profile ");
    return span_equal(span_trim(heading), span_of(name));
}

/* After a blank, # and ; start a comment. Quotes are a slip: no key or region has any. */
static struct span bare_value(struct span value)
{
    for (size_t i = 1; i < value.size; i++)
        if (strchr(" \t", value.data[i - 1]) && strchr("#;", value.data[i]))
            value.size = i;
    value = span_trim(value);
    if (value.size >= 2 && strchr("\"'", *value.data) && value.data[value.size - 1] == *value.data)
        return (struct span){value.data + 1, value.size - 2};
    return value;
}

struct span profile_value(struct span text, const char *name, const char *key)
{
    struct span value = span_of("");

    for (bool is_inside = false; text.size;) {
        struct span line = span_trim(span_take_until(&text, '\n'));

        if (span_take_prefix(&line, "[")) {
            is_inside = is_heading_of(span_take_until(&line, ']'), name);
            continue;
        }

        struct span own = span_trim(span_take_until(&line, '='));
        if (is_inside && own.size == strlen(key) && strncasecmp(own.data, key, own.size) == 0)
            value = bare_value(line);
    }
    return value;
}
