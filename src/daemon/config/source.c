#include "daemon/config/source.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buffer.h"

#define MAX_BYTES MIB
#define MAX_INCLUDES 64
#define MAX_NESTING 16
#define MAX_NAMES 10000           /* libconfig takes time quadratic in these */
#define NO_BREAK_SPACE "\xc2\xa0" /* as in text pasted from a web page */

struct origin {
    const char *path;
    int line;
};

struct source {
    struct arena *arena;
    struct buffer text, origins; /* one origin for each line of the text */
    struct origin here;
    size_t bytes_read;
    int names, includes, nesting;
    bool in_list[MAX_NESTING + 1]; /* at each depth: whether the bracket is not a brace */
    char last;                     /* the first character of the last token */
};

static struct status *read_file(struct source *source, int fd, const char *path);

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_-+.", c));
}

/* A comment, string, word or other character. Empty if it has no end. */
static struct span token_at(const char *start)
{
    const char *end = start;

    if (*start == '#' || strncmp(start, "//", 2) == 0)
        return (struct span){start, strcspn(start, "\r\n")};
    if (strncmp(start, "/*", 2) == 0)
        return (struct span){start, (end = strstr(start + 2, "*/")) ? end + 2 - start : 0};
    if (*start == '"') {
        while (*++end && !strchr("\"\r\n", *end))
            end += end[0] == '\\' && (end[1] == '"' || end[1] == '\\');
        return (struct span){start, *end == '"' ? end + 1 - start : 0};
    }
    while (is_in_word(*end) || (end == start && *end == '@'))
        end++;
    if (end == start)
        end += MAX(utf8_length((struct span){start, strnlen(start, 4)}), 1);
    return (struct span){start, end - start};
}

static struct status *write_token(struct source *source, struct span token, const char *quote)
{
    source->last = *(*quote ? quote : token.data);
    buffer_printf(&source->text, "%s%.*s%s\n", quote, (int)token.size, token.data, quote);
    buffer_append(&source->origins, &source->here, sizeof source->here);
    TRY(buffer_status(&source->text));
    return buffer_status(&source->origins);
}

static bool expects_value(const struct source *source)
{
    return strchr("=:[(", source->last) ||
           (source->last == ',' && source->in_list[source->nesting]);
}

static struct status *write_value(struct source *source, struct span value)
{
    if (source->last == '"')
        return invalid_argument("a comma or semicolon is missing before %.*s", SPAN_ARGS(value));
    if (!expects_value(source))
        return invalid_argument("the value %.*s does not follow a name and =", SPAN_ARGS(value));
    return write_token(source, value, "\"");
}

static bool word_is(struct span word, const char *known)
{
    return word.size == strlen(known) && strncasecmp(word.data, known, word.size) == 0;
}

static struct status *write_name(struct source *source, struct span name)
{
    struct span member = name, group = span_take_until(&member, '.');

    if (expects_value(source) && !word_is(name, "true") && !word_is(name, "false"))
        return invalid_argument("%.*s is not a value; text goes in double quotes, and groups are "
                                "written name = { ... };",
                                SPAN_ARGS(name));
    if (member.size)
        return invalid_argument("write %.*s as %.*s = { %.*s = ...; };", SPAN_ARGS(name),
                                SPAN_ARGS(group), SPAN_ARGS(member));
    if (++source->names > MAX_NAMES)
        return invalid_argument("there are more than %d settings", MAX_NAMES);
    return write_token(source, name, "");
}

static struct status *write_punctuation(struct source *source, struct span token)
{
    char mark = *token.data;

    if (!strchr("{}[]()=:;,", mark))
        return invalid_argument(
            "unexpected %.*s (byte 0x%02x); text goes in straight double quotes",
            (int)utf8_length(token), token.data, (unsigned char)mark);
    if (strchr("}])", mark) && --source->nesting < 0)
        return invalid_argument("%c closes nothing", mark);
    if (strchr("{[(", mark)) {
        if (++source->nesting > MAX_NESTING)
            return invalid_argument("brackets are nested more than %d deep", MAX_NESTING);
        source->in_list[source->nesting] = mark != '{';
    }
    if (strchr("])", mark) && source->last == ',')
        source->text.data[source->text.size - strlen(",\n")] = ' ';
    /* libconfig's square brackets take no groups; its round ones take anything. */
    return write_token(source, mark == '[' ? span_of("(") : mark == ']' ? span_of(")") : token, "");
}

static struct status *include(struct source *source, const char **next)
{
    const struct origin here = source->here;
    const char *slash = strrchr(here.path, '/');
    struct stat file;

    *next += strspn(*next, " \t");
    struct span name = **next == '"' ? token_at(*next) : (struct span){0};
    if (!name.size)
        return invalid_argument("@include needs a file name in double quotes");
    if (++source->includes > MAX_INCLUDES)
        return invalid_argument("more than %d files are included; does one include itself?",
                                MAX_INCLUDES);
    *next += name.size;

    int folder = slash && name.data[1] != '/' ? slash + 1 - here.path : 0;
    const char *path = arena_printf(source->arena, "%.*s%.*s", folder, here.path,
                                    (int)name.size - 2, name.data + 1);
    if (!path)
        return arena_failure(source->arena);

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return status_from_errno(errno, "cannot include %s", path);

    struct status *status = fstat(fd, &file) == 0 && S_ISREG(file.st_mode)
                                ? read_file(source, fd, path)
                                : invalid_argument("cannot include %s: it is not a file", path);
    close(fd);
    if (!status)
        source->here = here;
    return status;
}

static struct status *copy_token(struct source *source, const char **next)
{
    struct span token = token_at(*next);
    unsigned char first = *token.data;

    *next += token.size;
    for (const char *c = token.data; c < *next; c++)
        source->here.line += c[0] == '\n' || (c[0] == '\r' && c[1] != '\n');
    if (!token.size)
        return first == '"' ? invalid_argument("the string has no closing quote")
                            : invalid_argument("the comment has no end");
    if (isspace(first) || span_equal(token, span_of(NO_BREAK_SPACE)) || first == '#' ||
        (first == '/' && token.size > 1))
        return NULL;
    if (span_equal(token, span_of("@include")))
        return include(source, next);
    if (first == '"')
        return write_value(source, (struct span){token.data + 1, token.size - 2});
    if (isalpha(first))
        return write_name(source, token);
    if (!is_in_word(*token.data))
        return write_punctuation(source, token);
    while (token.data[token.size - 1] == 'L') /* libconfig's mark of a 64-bit integer */
        token.size--;
    return write_value(source, token);
}

static struct status *copy_content(struct source *source, struct span content)
{
    if ((source->bytes_read += content.size) > MAX_BYTES)
        return invalid_argument("the configuration is larger than 1M");
    if (memchr(content.data, '\0', content.size))
        return invalid_argument("the file has NUL bytes; save it as UTF-8");
    span_take_prefix(&content, UTF8_BYTE_ORDER_MARK);
    for (const char *next = content.data; *next;)
        TRY(copy_token(source, &next));
    return NULL;
}

/* After a failure, `here` is where it lies. */
static struct status *read_file(struct source *source, int fd, const char *path)
{
    struct buffer content = {0};
    struct status *status = buffer_read(&content, fd, MAX_BYTES)
                                ? buffer_status(&content)
                                : status_from_errno(errno, "cannot read %s", path);

    source->here = (struct origin){path, 1};
    if (!status)
        status = copy_content(source, buffer_span(&content));
    buffer_done(&content);
    return status;
}

struct status *source_read(int fd, const char *path, struct source **source)
{
    struct arena *arena;

    TRY(arena_new(&arena));

    struct source *new = arena_alloc(arena, 1, sizeof *new);
    if (!new || !(path = arena_string(arena, span_of(path)))) {
        object_unref(arena);
        return status_no_memory();
    }
    *new = (struct source){arena, .last = ';'};

    struct status *status = read_file(new, fd, path);
    if (status) {
        status = status_prefix(status, "%s:%d: ", new->here.path, new->here.line);
        source_free(new);
    } else {
        *source = new;
    }
    return status;
}

void source_free(struct source *source)
{
    if (!source)
        return;
    buffer_done(&source->text);
    buffer_done(&source->origins);
    object_unref(source->arena);
}

const char *source_text(const struct source *source)
{
    return buffer_string(&source->text);
}

struct status *source_blame(const struct source *source, int line, struct status *status)
{
    const struct origin *origins = (const struct origin *)source->origins.data;
    size_t count = source->origins.size / sizeof *origins;
    struct origin origin = count ? origins[MIN((size_t)line - 1, count - 1)] : source->here;

    return status_prefix(status, "%s:%d: ", origin.path, origin.line);
}
