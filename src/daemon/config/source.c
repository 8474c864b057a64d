#include "daemon/config/source.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"

#define MAX_BYTES MIB
#define MAX_INCLUDES 64
#define MAX_NESTING 16
#define MAX_NAMES 10000           /* libconfig takes time quadratic in these */
#define NO_BREAK_SPACE "\xc2\xa0" /* as in text pasted from a web page */

/* A run of lines that came from one file. */
struct stretch {
    int first_line, line_in_file;
    char *path;
};

struct source {
    struct buffer text;
    size_t bytes_read;
    int line; /* of the text, being written */
    int names, includes, nesting;
    bool in_list[MAX_NESTING + 1]; /* at each depth: whether the bracket is not a brace */
    char last;                     /* the first character of the last token */
    size_t last_at;                /* its place in the text */
    struct stretch stretches[2 * MAX_INCLUDES + 1];
    size_t stretch_count;
};

struct input {
    const char *path, *next;
    int line;
};

static struct status *read_file(struct source *source, int fd, const char *path);

static struct status *begin_stretch(struct source *source, const struct input *input)
{
    char *path = mem_strdup(input->path);

    if (!path)
        return status_no_memory();
    source->stretches[source->stretch_count++] = (struct stretch){source->line, input->line, path};
    return NULL;
}

static void write_newline(struct source *source)
{
    buffer_append(&source->text, "\n", 1);
    source->line++;
}

/* Skips to `end`, keeping count of lines however they end. */
static void skip_to(struct source *source, struct input *input, const char *end)
{
    buffer_append(&source->text, " ", 1);
    for (; input->next < end; input->next++) {
        if (input->next[0] == '\n' || (input->next[0] == '\r' && input->next[1] != '\n')) {
            write_newline(source);
            input->line++;
        }
    }
}

/* With both quotes; empty if the line ends first. */
static struct span quoted_at(const char *start)
{
    const char *c = start + 1;

    for (; *c != '"'; c++) {
        if (!*c || *c == '\n' || *c == '\r')
            return (struct span){start, 0};
        c += c[0] == '\\' && (c[1] == '"' || c[1] == '\\');
    }
    return (struct span){start, c + 1 - start};
}

static struct span word_at(const char *start)
{
    const char *c = start;

    while (isalnum((unsigned char)*c) || (*c && strchr("_-+.", *c)))
        c++;
    return (struct span){start, c - start};
}

static void write_token(struct source *source, struct span token)
{
    source->last = token.data[0];
    source->last_at = source->text.size;
    buffer_append(&source->text, token.data, token.size);
}

static bool expects_value(const struct source *source)
{
    return strchr("=:[(", source->last) ||
           (source->last == ',' && source->in_list[source->nesting]);
}

static struct status *write_string(struct source *source, struct span content)
{
    /* libconfig would join the two, and so hide a missing comma. */
    if (source->last == '"')
        return invalid_argument("a comma or semicolon is missing before %.*s", SPAN_ARGS(content));
    /* It would also leak a string that it does not expect. */
    if (!expects_value(source))
        return invalid_argument("the value %.*s does not follow a name and =", SPAN_ARGS(content));
    write_token(source, span_of("\""));
    buffer_printf(&source->text, "%.*s\"", (int)content.size, content.data);
    return NULL;
}

static struct status *copy_string(struct source *source, struct input *input)
{
    struct span string = quoted_at(input->next);

    if (!string.size)
        return invalid_argument("the string has no closing quote");
    input->next += string.size;
    return write_string(source, (struct span){string.data + 1, string.size - 2});
}

static struct status *copy_number(struct source *source, struct input *input)
{
    struct span number = word_at(input->next);

    input->next += number.size;
    /* libconfig's mark of a 64-bit integer. */
    while (number.data[number.size - 1] == 'L')
        number.size--;
    return write_string(source, number);
}

static bool word_is(struct span word, const char *known)
{
    return word.size == strlen(known) && strncasecmp(word.data, known, word.size) == 0;
}

static struct status *copy_name(struct source *source, struct input *input)
{
    struct span name = word_at(input->next), member = name;
    struct span group = span_take_until(&member, '.');

    if (expects_value(source) && !word_is(name, "true") && !word_is(name, "false"))
        return invalid_argument("%.*s is not a value; text goes in double quotes, and groups are "
                                "written name = { ... };",
                                SPAN_ARGS(name));
    if (member.size)
        return invalid_argument("write %.*s as %.*s = { %.*s = ...; };", SPAN_ARGS(name),
                                SPAN_ARGS(group), SPAN_ARGS(member));
    if (++source->names > MAX_NAMES)
        return invalid_argument("there are more than %d settings", MAX_NAMES);
    write_token(source, name);
    input->next += name.size;
    return NULL;
}

static struct status *copy_punctuation(struct source *source, struct input *input)
{
    const char *at = input->next++;

    if (!strchr("{}[]()=:;,", *at))
        return invalid_argument(
            "unexpected %.*s (byte 0x%02x); text goes in straight double quotes",
            (int)utf8_length(span_of(at)), at, (unsigned char)*at);
    source->nesting += (strchr("{[(", *at) != NULL) - (strchr("}])", *at) != NULL);
    if (source->nesting > MAX_NESTING)
        return invalid_argument("brackets are nested more than %d deep", MAX_NESTING);
    if (source->nesting < 0)
        return invalid_argument("%c closes nothing", *at);
    if (strchr("{[(", *at))
        source->in_list[source->nesting] = *at != '{';
    /* libconfig allows no comma after the last item of a list. */
    if (strchr("])", *at) && source->last == ',' && !source->text.failure)
        source->text.data[source->last_at] = ' ';
    write_token(source, (struct span){at, 1});
    return NULL;
}

static struct status *read_included(struct source *source, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat file;

    if (fd < 0)
        return status_from_errno(errno, "cannot include %s", path);

    struct status *status = fstat(fd, &file) == 0 && S_ISREG(file.st_mode)
                                ? read_file(source, fd, path)
                                : invalid_argument("cannot include %s: it is not a file", path);
    close(fd);
    return status;
}

static struct status *include(struct source *source, struct input *input, const char *operand)
{
    const char *slash = strrchr(input->path, '/');
    char path[PATH_MAX];

    operand += strspn(operand, " \t");
    struct span name = *operand == '"' ? quoted_at(operand) : (struct span){0};
    if (!name.size)
        return invalid_argument("@include needs a file name in double quotes");
    if (++source->includes > MAX_INCLUDES)
        return invalid_argument("more than %d files are included; does one include itself?",
                                MAX_INCLUDES);

    int folder = slash && name.data[1] != '/' ? slash + 1 - input->path : 0;
    if (snprintf(path, sizeof path, "%.*s%.*s", folder, input->path, (int)name.size - 2,
                 name.data + 1) >= (int)sizeof path)
        return invalid_argument("the name of the included file is too long");
    input->next = name.data + name.size;
    write_newline(source);
    TRY(read_included(source, path));
    return begin_stretch(source, input);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct status *copy_token(struct source *source, struct input *input)
{
    const char *at = input->next;

    if (isspace((unsigned char)*at)) {
        skip_to(source, input, at + 1);
    } else if (starts_with(at, NO_BREAK_SPACE)) {
        skip_to(source, input, at + strlen(NO_BREAK_SPACE));
    } else if (*at == '#' || starts_with(at, "//")) {
        skip_to(source, input, at + strcspn(at, "\r\n"));
    } else if (starts_with(at, "/*")) {
        const char *end = strstr(at + 2, "*/");

        if (!end)
            return invalid_argument("the comment has no end");
        skip_to(source, input, end + 2);
    } else if (starts_with(at, "@include")) {
        return include(source, input, at + strlen("@include"));
    } else if (*at == '"') {
        return copy_string(source, input);
    } else if (isalpha((unsigned char)*at)) {
        return copy_name(source, input);
    } else {
        return word_at(at).size ? copy_number(source, input) : copy_punctuation(source, input);
    }
    return NULL;
}

static struct status *copy_content(struct source *source, struct span content, const char *path)
{
    if (memchr(content.data, '\0', content.size))
        return invalid_argument("%s:1: the file has NUL bytes; save it as UTF-8", path);
    span_take_prefix(&content, UTF8_BYTE_ORDER_MARK);

    struct input input = {.path = path, .next = content.data, .line = 1};
    TRY(begin_stretch(source, &input));
    while (*input.next) {
        size_t stretches = source->stretch_count;
        struct status *status = copy_token(source, &input);

        /* A fault within an included file already says where it is. */
        if (status && source->stretch_count > stretches)
            return status;
        if (status)
            return status_prefix(status, "%s:%d: ", path, input.line);
    }
    write_newline(source);
    return NULL;
}

static struct status *read_all(int fd, const char *path, char *buffer, size_t room, size_t *size)
{
    for (ssize_t count; (count = read(fd, buffer + *size, room + 1 - *size));) {
        if (count < 0 && errno != EINTR)
            return status_from_errno(errno, "cannot read %s", path);
        *size += MAX(count, 0);
        if (*size > room)
            return invalid_argument("%s: the configuration is larger than 1M", path);
    }
    buffer[*size] = '\0';
    return NULL;
}

static struct status *read_file(struct source *source, int fd, const char *path)
{
    size_t room = MAX_BYTES - source->bytes_read, size = 0;
    char *buffer = mem_alloc(room + 1);

    if (!buffer)
        return status_no_memory();

    struct status *status = read_all(fd, path, buffer, room, &size);
    source->bytes_read += size;
    if (!status)
        status = copy_content(source, (struct span){buffer, size}, path);
    mem_free(buffer);
    return status;
}

struct status *source_read(int fd, const char *path, struct source **source)
{
    struct source *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->line = 1;
    new->last = ';';

    struct status *status = read_file(new, fd, path);
    if (!status)
        status = buffer_status(&new->text);
    if (status)
        source_free(new);
    else
        *source = new;
    return status;
}

void source_free(struct source *source)
{
    if (!source)
        return;
    for (size_t i = 0; i < source->stretch_count; i++)
        mem_free(source->stretches[i].path);
    buffer_done(&source->text);
    mem_free(source);
}

const char *source_text(const struct source *source)
{
    return buffer_string(&source->text);
}

struct status *source_blame(const struct source *source, int line, struct status *status)
{
    const struct stretch *stretch = &source->stretches[source->stretch_count - 1];

    line = MIN(line, source->line - 1);
    while (stretch > source->stretches && stretch->first_line > line)
        stretch--;
    return status_prefix(status, "%s:%d: ", stretch->path,
                         stretch->line_in_file + line - stretch->first_line);
}
