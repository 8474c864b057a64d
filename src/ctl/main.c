/* tensorworkerctl: sends one command to a daemon's admin socket and shows the answer. */
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "ctl/client.h"
#include "ctl/render.h"

#define CLEAR_LINE "\r\033[K"
#define CLEAR_SCREEN "\033[H\033[J"
#define SUMMARY_COLUMN 23

enum {
    EXIT_USAGE = 2,
    EXIT_NO_DAEMON = 3
};

struct invocation {
    struct client_call call;
    const char *socket, *name;
    bool json, help, version, complete;
};

static void print_command(const struct admin_command *command)
{
    int width = printf("  %s", admin_command_usage(command).string);

    if (width >= SUMMARY_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", SUMMARY_COLUMN - width, "", command->summary);
}

static void print_help(void)
{
    puts("Usage: tensorworkerctl [--socket PATH] [--json] COMMAND\n"
         "Ask or tell a running tensorworkerd.\n\n"
         "Commands:");
    for (size_t i = 0; i < admin_command_count; i++)
        print_command(&admin_commands[i]);
    puts("\nOptions:\n"
         "  --socket PATH        The daemon's admin socket, if it is not the only one in the\n"
         "                       usual places\n"
         "  --json               Print the result as JSON\n"
         "  --complete           List the words that may follow, for a shell's completion\n"
         "  --help, --version\n\n"
         "Exit status: 0 done, 1 the command failed, 2 usage, 3 no daemon.");
}

static void print_completions(const char *name)
{
    struct span previous = {0};

    for (const struct admin_command *command = admin_commands;
         command < admin_commands + admin_command_count; command++) {
        struct span rest = span_of(command->name), first = span_take_until(&rest, ' ');

        if (!name && !span_equal(first, previous))
            printf("%.*s\n", SPAN_ARGS(first));
        previous = first;
        if (name && admin_name_in_group(command->name, name))
            puts(rest.data);
        if (!name || !string_equal(name, command->name))
            continue;
        for (const struct admin_option *option = command->options; option && option->name; option++)
            puts(option->name);
        for (const char *const *choice = command->choices; choice && *choice; choice++)
            puts(*choice);
    }
    puts("--socket\n--json\n--help\n--version");
}

/* Options may stand anywhere, and those that are not ours are the command's. */
static struct status *parse_arguments(char **words, struct invocation *invocation)
{
    for (const char *word; (word = *words++);) {
        struct span rest = span_of(word);

        if (string_equal(word, "--json"))
            invocation->json = true;
        else if (string_equal(word, "--version"))
            invocation->version = true;
        else if (string_equal(word, "--complete"))
            invocation->complete = true;
        else if (string_equal(word, "--help") || string_equal(word, "-h") ||
                 (string_equal(word, "help") && !invocation->name))
            invocation->help = true;
        else if (span_take_prefix(&rest, "--socket="))
            invocation->socket = rest.data;
        else if (string_equal(word, "--socket") && !*words)
            return invalid_argument("--socket needs a path");
        else if (string_equal(word, "--socket"))
            invocation->socket = *words++;
        else if (!invocation->name && word[0] == '-')
            return invalid_argument("unknown option %s; try --help", word);
        else if (!invocation->name)
            invocation->name = word;
        else if (json_array_append_new(invocation->call.arguments, json_string(word)) < 0)
            return invalid_argument("\"%s\" is not UTF-8", word);
    }
    return NULL;
}

/* Makes one name of a group and the word after it, as in "program put". */
static void join_name(struct invocation *invocation)
{
    const char *word = json_string_value(json_array_get(invocation->call.arguments, 0));

    for (size_t i = 0; word && i < admin_command_count; i++) {
        const char *rest = admin_name_in_group(admin_commands[i].name, invocation->name);

        if (rest && string_equal(rest, word)) {
            invocation->name = admin_commands[i].name;
            json_array_remove(invocation->call.arguments, 0);
            return;
        }
    }
}

static void show(const struct invocation *invocation, json_t *result)
{
    const struct admin_command *command = invocation->call.command;
    const char *text = json_string_value(json_object_get(result, "text"));
    bool is_frame = command->view == VIEW_SCREEN;

    if (invocation->json) {
        /* Frames take a line each, so that a script can read them as they come. */
        json_dumpf(result, stdout,
                   JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12) | JSON_INDENT(is_frame ? 0 : 2));
        putchar('\n');
    } else if (command->view == VIEW_TEXT && text) {
        fputs(text, stdout);
    } else if (command->view == VIEW_LISTS) {
        render_lists(stdout, result);
    } else if (is_frame) {
        fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
        render_screen(stdout, result);
    } else {
        render_tables(stdout, result);
    }
    fflush(stdout);
}

static bool shows_progress_line(const struct admin_command *command)
{
    return command->waits && command->view != VIEW_SCREEN && isatty(STDERR_FILENO);
}

static void show_progress(const struct client_call *call, json_t *progress)
{
    if (call->command->view == VIEW_SCREEN) {
        show(CONTAINER_OF(call, struct invocation, call), progress);
    } else if (shows_progress_line(call->command)) {
        fputs(CLEAR_LINE, stderr);
        render_line(stderr, progress);
    }
}

/* Consumes `status`. */
static int fail(struct status *status, int exit_code)
{
    char message[ESCAPED_SIZE(STATUS_MESSAGE_MAX)];

    escape_text(message, sizeof message, span_of(status->message));
    fprintf(stderr, "tensorworkerctl: %s\n", message);
    object_unref(status);
    return exit_code;
}

static int exit_code_of(const struct status *failure)
{
    return failure->code == STATUS_UNAVAILABLE ? EXIT_NO_DAEMON : EXIT_FAILURE;
}

static int run_command(struct invocation *invocation)
{
    struct client_call *call = &invocation->call;
    char discovered[ADMIN_PATH_SIZE];
    struct status *status;

    if (!invocation->name)
        return fail(invalid_argument("a command is needed; try --help"), EXIT_USAGE);
    if ((status = admin_command_match(invocation->name, call->arguments, &call->command)))
        return fail(status, EXIT_USAGE);
    if (!invocation->socket && (status = client_discover(discovered)))
        return fail(status,
                    status->code == STATUS_INVALID_ARGUMENT ? EXIT_USAGE : exit_code_of(status));

    status = client_run(invocation->socket ? invocation->socket : discovered, call);
    if (shows_progress_line(call->command))
        fputs(CLEAR_LINE, stderr);
    if (call->result)
        show(invocation, call->result);
    if (status)
        return fail(status, exit_code_of(status));
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct invocation invocation = {.call = {.arguments = json_array(), .progress = show_progress}};
    struct status *status = parse_arguments(argv + (argc > 0), &invocation);
    int exit_code = EXIT_SUCCESS;

    setlocale(LC_CTYPE, "");
    join_name(&invocation);
    if (status)
        exit_code = fail(status, EXIT_USAGE);
    else if (invocation.complete)
        print_completions(invocation.name);
    else if (invocation.help)
        print_help();
    else if (invocation.version)
        puts("tensorworkerctl " VERSION);
    else
        exit_code = run_command(&invocation);

    json_decref(invocation.call.arguments);
    json_decref(invocation.call.result);
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail(status_from_errno(errno, "cannot write the output"), EXIT_FAILURE);
    return exit_code;
}
