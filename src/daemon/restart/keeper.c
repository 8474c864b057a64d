#include "daemon/restart/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "daemon/restart/letter.h"

/* What a shell adds to the number of a signal. */
#define SIGNAL_EXIT_BASE 128

struct child {
    pid_t pid; /* 0: none */
    bool has_ended;
    int wait_status;
};

struct keeper {
    const char *config_path;
    int line;
    sd_event_source *source;
    struct child serving, candidate;
    int handover; /* the candidate's end, kept to say how it died; or -1 */
};

/* The path as it was given to exec, so that a new file or a changed link there is what runs. The
 * daemon never changes its working directory. */
static char *installed_path(void)
{
    return (char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

static void close_handover(struct keeper *keeper)
{
    if (keeper->handover >= 0)
        close(keeper->handover);
    keeper->handover = -1;
}

/* Consumes `message`. */
static void report_failure(struct keeper *keeper, json_t *message)
{
    letter_post(keeper->handover, json_pack("{ss so}", "type", "failed", "message", message));
    close_handover(keeper);
}

static void cancel(struct keeper *keeper)
{
    if (keeper->candidate.pid && !keeper->candidate.has_ended)
        kill(keeper->candidate.pid, SIGKILL);
}

/* Takes over `handover`. */
static void spawn(struct keeper *keeper, int handover)
{
    char number[16], *config_path = (char *)keeper->config_path;
    char *arguments[] = {installed_path(), "--take-over", number, config_path ? "--config" : NULL,
                         config_path,      NULL};
    pid_t pid = 0;

    cancel(keeper);
    close_handover(keeper);
    keeper->handover = handover;
    snprintf(number, sizeof number, "%d", handover);

    /* Only this function starts processes, so none but the candidate inherits it. */
    int error = fcntl(handover, F_SETFD, 0) < 0
                    ? errno
                    : posix_spawn(&pid, arguments[0], NULL, NULL, arguments, environ);
    keeper->candidate = (struct child){error ? 0 : pid};
    if (error)
        report_failure(keeper, json_sprintf("cannot run %s: %s", arguments[0], strerror(error)));
}

/* The candidate may have ended since. */
static void commit(struct keeper *keeper)
{
    keeper->serving = keeper->candidate;
    keeper->candidate = (struct child){0};
    close_handover(keeper);
}

static void read_letters(struct keeper *keeper)
{
    for (struct status *status = NULL;
         !status && poll(&(struct pollfd){keeper->line, POLLIN}, 1, 0) > 0;) {
        struct letter letter;

        if ((status = letter_receive(keeper->line, &letter)))
            object_unref(status);
        else if (letter_is(&letter, "spawn"))
            spawn(keeper, letter_take(&letter, json_object_get(letter.fields, "handover")));
        else if (letter_is(&letter, "cancel"))
            cancel(keeper);
        else if (letter_is(&letter, "commit"))
            commit(keeper);
        else if (letter_is(&letter, "notify"))
            sd_notify(false, letter_text(&letter, "text"));
        letter_done(&letter);
    }
}

static int on_letter(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                     void *keeper)
{
    read_letters(keeper);
    return 0;
}

struct status *keeper_new(sd_event *loop, const char *config_path, struct keeper **keeper,
                          int *line)
{
    int pair[2];

    TRY(letter_make_pair(pair));

    struct keeper *new = mem_alloc(sizeof *new);
    if (new)
        *new = (struct keeper){.config_path = config_path, .line = pair[0], .handover = -1};

    int result =
        new ? sd_event_add_io(loop, &new->source, pair[0], EPOLLIN, on_letter, new) : -ENOMEM;
    if (result < 0) {
        close(pair[0]);
        close(pair[1]);
        mem_free(new);
        return status_from_errno(-result, "cannot watch for a new process");
    }
    *keeper = new;
    *line = pair[1];
    return NULL;
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper)
        return;
    sd_event_source_disable_unref(keeper->source);
    close_handover(keeper);
    close(keeper->line);
    mem_free(keeper);
}

void keeper_pass_on(struct keeper *keeper, int signal)
{
    letter_post(keeper->line, json_pack("{ss si}", "type", "signal", "number", signal));
}

static json_t *describe_end(int wait_status)
{
    if (WIFSIGNALED(wait_status))
        return json_sprintf("it died of signal %d (%s)", WTERMSIG(wait_status),
                            strsignal(WTERMSIG(wait_status)));
    return json_sprintf("it exited with status %d", WEXITSTATUS(wait_status));
}

/* A process that has handed over said so before it ended. */
static void note_end(struct keeper *keeper, pid_t pid, int wait_status)
{
    struct child ended = {pid, true, wait_status};

    if (pid == keeper->candidate.pid) {
        keeper->candidate = ended;
        report_failure(keeper, describe_end(wait_status));
    }
    read_letters(keeper);
    if (pid == keeper->serving.pid)
        keeper->serving = ended;
}

void keeper_reap(struct keeper *keeper)
{
    int wait_status;

    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;)
        if (keeper)
            note_end(keeper, pid, wait_status);
}

bool keeper_is_bereft(const struct keeper *keeper)
{
    return keeper->serving.has_ended;
}

int keeper_follow(const struct keeper *keeper)
{
    int wait_status = keeper->serving.wait_status, number = WTERMSIG(wait_status);
    sigset_t unblocked;

    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    log_error("the serving process died of signal %d (%s)", number, strsignal(number));
    prctl(PR_SET_DUMPABLE, false); /* its core is the one that matters */
    signal(number, SIG_DFL);
    sigemptyset(&unblocked);
    sigaddset(&unblocked, number);
    pthread_sigmask(SIG_UNBLOCK, &unblocked, NULL);
    raise(number);
    return SIGNAL_EXIT_BASE + number;
}
