/* tensorworkerd: a task of a TensorFlow cluster. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"
#include "daemon/daemon.h"
#include "daemon/snapshots.h"

static const char help[] =
    "Usage: tensorworkerd [--config FILE] [--check] [--print-config]\n"
    "Serve as a task of a TensorFlow cluster, in the foreground.\n"
    "\n"
    "  --config FILE    Read FILE instead of the system's tensorworker.conf\n"
    "  --check          Check the configuration and drain.snapshot, and exit; nothing is bound\n"
    "  --print-config   Print every setting, with the defaults, and exit\n"
    "  --help, --version\n"
    "\n"
    "TF_CONFIG stands in for a missing cluster group. SIGTERM and SIGINT drain and stop, and a\n"
    "second one cuts at once. SIGHUP reloads. See tensorworkerd(8) and tensorworker.conf(5).\n";

static int print(const char *text)
{
    if (fputs(text, stdout) >= 0 && fflush(stdout) == 0)
        return EXIT_SUCCESS;
    perror("tensorworkerd: cannot write the output");
    return EXIT_FAILURE;
}

static int print_config(const struct config *config)
{
    struct buffer text = {0};

    config_print(config, &text);
    int exit_code = text.failure ? EXIT_FAILURE : print(buffer_string(&text));
    buffer_done(&text);
    return exit_code;
}

static int usage_error(void)
{
    fputs("Try tensorworkerd --help.\n", stderr);
    return DAEMON_EXIT_USAGE;
}

static int fail(struct status *status, int exit_code)
{
    char message[ESCAPED_SIZE(STATUS_MESSAGE_MAX)];

    escape_text(message, sizeof message, span_of(status->message));
    fprintf(stderr, "%s\n", message);
    object_unref(status);
    return exit_code;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
        {"print-config", no_argument, NULL, 'p'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0},
    };
    bool only_checks = false, prints = false;
    const char *path = NULL;
    struct config *config;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'c')
            path = optarg;
        else if (option == 'k')
            only_checks = true;
        else if (option == 'p')
            prints = true;
        else if (option == 'h')
            return print(help);
        else if (option == 'v')
            return print("tensorworkerd " VERSION "\n");
        else
            return usage_error();
    }
    if (optind < argc) {
        fputs("tensorworkerd takes no operands; a file is named with --config.\n", stderr);
        return usage_error();
    }

    struct status *status = daemon_read_config(path, false, &config);
    if (status)
        return fail(status, DAEMON_EXIT_CONFIG);
    if (!only_checks && !prints)
        return daemon_run(config, path);

    int exit_code = prints ? print_config(config) : EXIT_SUCCESS;
    if (only_checks && (status = daemon_probe_snapshot(config->drain_snapshot)))
        exit_code = fail(status, DAEMON_EXIT_SNAPSHOT);
    object_unref(config);
    return exit_code;
}
