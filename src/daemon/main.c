/* tensorworkerd: a task of a TensorFlow cluster. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"
#include "daemon/check_ops.h"
#include "daemon/daemon.h"
#include "daemon/restart/takeover.h"
#include "daemon/snapshots.h"

static const char help[] =
    "Usage: tensorworkerd [--config FILE] [--check] [--print-config] [--check-ops FILE]\n"
    "Serve as a task of a TensorFlow cluster, in the foreground.\n"
    "\n"
    "  --config FILE    Read FILE instead of the system's tensorworker.conf\n"
    "  --check          Check the configuration and drain.snapshot, and exit; nothing is bound\n"
    "  --print-config   Print every setting, with the defaults, and exit\n"
    "  --check-ops FILE List the ops of a GraphDef, MetaGraph or SavedModel that would be "
    "borrowed\n"
    "                   or refused, and exit with 1 if any is refused\n"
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

static int print_ops_report(const char *path, const struct config *config)
{
    struct buffer report = {0};
    bool can_run;
    struct status *status = check_ops(path, config, &report, &can_run);
    int exit_code = status ? fail(status, DAEMON_EXIT_USAGE) : print(buffer_string(&report));

    buffer_done(&report);
    return exit_code || can_run ? exit_code : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},    {"check", no_argument, NULL, 'k'},
        {"print-config", no_argument, NULL, 'p'},    {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},         {"check-ops", required_argument, NULL, 'o'},
        {"take-over", required_argument, NULL, 't'}, {0},
    };
    bool only_checks = false, prints = false;
    const char *path = NULL, *graph_path = NULL;
    uint64_t handover = UINT64_MAX;
    struct config *config;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'c')
            path = optarg;
        else if (option == 'k')
            only_checks = true;
        else if (option == 'o')
            graph_path = optarg;
        else if (option == 'p')
            prints = true;
        else if (option == 'h')
            return print(help);
        else if (option == 'v')
            return print("tensorworkerd " VERSION "\n");
        else if (option != 't' || !span_to_unsigned(span_of(optarg), 10, &handover) ||
                 handover > INT_MAX)
            return usage_error();
    }
    if (optind < argc) {
        fputs("tensorworkerd takes no operands; a file is named with --config.\n", stderr);
        return usage_error();
    }

    bool takes_over = handover <= INT_MAX;
    if (takes_over)
        takeover_adopt_unit();

    struct status *status = daemon_read_config(path, takes_over, &config);
    if (status && takes_over)
        takeover_fail((int)handover, status, DAEMON_EXIT_CONFIG);
    if (status)
        return fail(status, DAEMON_EXIT_CONFIG);
    /* c-ares, gRPC's default, does not find a name that only the system's resolver knows. */
    setenv("GRPC_DNS_RESOLVER", "native", false);
    if (!only_checks && !prints && !graph_path)
        return daemon_run(config, path, takes_over ? (int)handover : -1);

    int exit_code = prints ? print_config(config) : EXIT_SUCCESS;
    if (graph_path && !exit_code)
        exit_code = print_ops_report(graph_path, config);
    if (only_checks && (status = daemon_probe_snapshot(config->drain_snapshot)))
        exit_code = fail(status, DAEMON_EXIT_SNAPSHOT);
    object_unref(config);
    return exit_code;
}
