#include "admin/protocol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/nearest.h"

static const struct admin_option variables_options[] = {{"--check"}, {0}};
static const struct admin_option contexts_options[] = {{"--drop", .word = "ID"}, {0}};
static const struct admin_option timeout_options[] = {{"--timeout", .word = "DURATION"}, {0}};
static const struct admin_option get_options[] = {
    {"--sharding"}, {"--unsharding"}, {"--metadata"}, {0}};
static const struct admin_option put_options[] = {
    {"--pin"},
    {"--may-modify-variables"},
    {"--metadata", .takes_file = true},
    {"--sharding", .takes_file = true},
    {"--unsharding", .takes_file = true},
    {0},
};

const struct admin_command admin_commands[] = {
#define COMMAND(handler, ...) {__VA_ARGS__},
#include "admin/commands.def"
#undef COMMAND
};

const size_t admin_command_count = ARRAY_SIZE(admin_commands);

static const char *word_of(const struct admin_option *option)
{
    return option->takes_file ? "FILE" : option->word;
}

struct admin_usage admin_command_usage(const struct admin_command *command)
{
    struct admin_usage usage;
    int length = snprintf(usage.string, sizeof usage.string, "%s", command->name);

    for (const struct admin_option *option = command->options; option && option->name; option++)
        length +=
            snprintf(usage.string + length, sizeof usage.string - length, " [%s%s%s]", option->name,
                     word_of(option) ? " " : "", word_of(option) ? word_of(option) : "");
    if (command->operands)
        snprintf(usage.string + length, sizeof usage.string - length, " %s", command->operands);
    return usage;
}

static struct status *check_choice(const char *const *choices, const char *word)
{
    for (const char *const *choice = choices; *choice; choice++)
        if (string_equal(*choice, word))
            return NULL;

    struct status *status = invalid_argument("\"%s\" is not one of:", word);
    for (; *choices; choices++)
        status = status_suffix(status, " %s", *choices);
    return status;
}

static const char *take_word(struct admin_words *words)
{
    return json_string_value(json_array_get(words->arguments, words->next++));
}

bool admin_words_next(struct admin_words *words)
{
    const struct admin_command *command = words->command;
    const char *word = take_word(words);

    if (!word)
        return false;
    for (const struct admin_option *option = command->options; option && option->name; option++) {
        if (string_equal(word, option->name)) {
            words->option = word;
            words->takes_word = word_of(option);
            words->value = words->takes_word ? take_word(words) : NULL;
            words->is_file = option->takes_file;
            return true;
        }
    }
    words->option = NULL;
    words->value = word;
    words->is_file = (command->operand_kind == OPERAND_OPEN_FILE ||
                      command->operand_kind == OPERAND_OUTPUT_FILE) &&
                     (words->operand_count || !command->has_key);
    words->operand_count++;
    return true;
}

size_t admin_file_count(const struct admin_command *command, const json_t *arguments)
{
    size_t count = 0;

    for (struct admin_words words = {command, arguments}; admin_words_next(&words);)
        count += words.is_file;
    return count;
}

const char *admin_name_in_group(const char *name, const char *group)
{
    struct span rest = span_of(name);

    return span_take_prefix(&rest, group) && span_take_prefix(&rest, " ") ? rest.data : NULL;
}

static struct status *check_arguments(const struct admin_command *command, const json_t *arguments)
{
    struct admin_words words = {command, arguments};
    bool understood = true;

    for (size_t i = 0; i < json_array_size(arguments); i++)
        if (!json_is_string(json_array_get(arguments, i)))
            return invalid_argument("every argument must be a string");
    while (admin_words_next(&words)) {
        if (words.option && !words.takes_word)
            continue;
        if (command->choices && !words.option)
            TRY(check_choice(command->choices, words.value));
        understood &= words.value && words.value[0] != '-' && words.value[0] != '\0';
    }
    if (!understood || words.operand_count < command->least || words.operand_count > command->most)
        return invalid_argument("usage: %s", admin_command_usage(command).string);
    if (admin_file_count(command, arguments) > ADMIN_MAX_DESCRIPTORS)
        return invalid_argument("a command takes at most %d files", ADMIN_MAX_DESCRIPTORS);
    return NULL;
}

struct status *admin_command_match(const char *name, const json_t *arguments,
                                   const struct admin_command **command)
{
    struct nearest nearest = {.typed = name};
    struct status *group = NULL;

    for (const struct admin_command *row = admin_commands;
         row < admin_commands + admin_command_count; row++) {
        if (string_equal(row->name, name)) {
            TRY(check_arguments(row, arguments));
            *command = row;
            return NULL;
        }
        nearest_offer(&nearest, row->name, row->name);

        const char *member = admin_name_in_group(row->name, name);
        if (member && !group)
            group = invalid_argument("\"%s\" is followed by one of:", name);
        if (member)
            group = status_suffix(group, " %s", member);
    }
    return group ? group : nearest_suggest(&nearest, unimplemented("unknown command \"%s\"", name));
}

struct status *admin_address(const char *path, struct sockaddr_un *address)
{
    size_t length = strlen(path);

    if (!length || length >= ADMIN_PATH_SIZE)
        return invalid_argument("the path of a socket takes 1 to %zu bytes, and \"%s\" has %zu",
                                ADMIN_PATH_SIZE - 1, path, length);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length);
    return NULL;
}

int admin_connect(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof *address) == 0)
        return fd;

    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* After su or sudo, the variable may still name the folder of the user before. */
static const char *own_runtime_folder(void)
{
    const char *path = getenv("XDG_RUNTIME_DIR");
    struct stat file;

    return path && path[0] == '/' && stat(path, &file) == 0 && file.st_uid == geteuid() ? path
                                                                                        : NULL;
}

struct status *admin_user_folder(bool create, char folder[static ADMIN_PATH_SIZE])
{
    const char *runtime = own_runtime_folder();
    struct stat file;

    if (!runtime)
        snprintf(folder, ADMIN_PATH_SIZE, "/tmp/tensorworker-%u", geteuid());
    else if ((size_t)snprintf(folder, ADMIN_PATH_SIZE, "%s/tensorworker", runtime) >=
             ADMIN_PATH_SIZE)
        return invalid_argument("XDG_RUNTIME_DIR is too long to hold a socket");
    if ((create && mkdir(folder, 0700) < 0 && errno != EEXIST) || lstat(folder, &file) < 0)
        return status_from_errno(errno, "%s", folder);
    if (!S_ISDIR(file.st_mode) || file.st_uid != geteuid() || file.st_mode & (S_IWGRP | S_IWOTH))
        return status_new(STATUS_PERMISSION_DENIED, "%s is not a folder of this user's alone",
                          folder);
    return NULL;
}
