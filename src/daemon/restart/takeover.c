#include "daemon/restart/takeover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/heritage.h"
#include "base/sharing.h"
#include "daemon/notify.h"
#include "daemon/quiet.h"
#include "daemon/restart/cargo.h"
#include "daemon/restart/letter.h"
#include "rpc/relay.h"

void takeover_adopt_unit(void)
{
    const char *started = getenv("SYSTEMD_EXEC_PID");
    char pid[16];

    snprintf(pid, sizeof pid, "%d", getppid());
    if (started && string_equal(started, pid)) {
        snprintf(pid, sizeof pid, "%d", getpid());
        setenv("SYSTEMD_EXEC_PID", pid, true);
    }
}

typedef struct status *letter_fn(struct takeover *takeover, struct letter *letter,
                                 struct task *task);

static struct status *expect(struct takeover *takeover, const char *type, letter_fn *read,
                             struct task *task)
{
    struct letter letter;
    struct status *status = letter_receive(takeover->socket, &letter);

    if (!status && !letter_is(&letter, type))
        status = invalid_argument("the old process wrote out of turn");
    if (!status && read)
        status = read(takeover, &letter, task);
    letter_done(&letter);
    return status;
}

/* Consumes `fields`. */
static struct status *answer(const struct takeover *takeover, json_t *fields)
{
    return letter_send(takeover->socket, &(struct letter){fields});
}

static struct status *read_offer(struct takeover *takeover, struct letter *letter,
                                 UNUSED struct task *task)
{
    const json_t *heritage = json_object_get(letter->fields, "heritage");
    int64_t format = letter_number(letter, "format");

    if (format < 1 || format > HANDOVER_FORMAT)
        return failed_precondition("tensorworkerd " VERSION " cannot take over in format %" PRId64
                                   ", only in those up to %d",
                                   format, HANDOVER_FORMAT);
    takeover->line = letter_take(letter, json_object_get(letter->fields, "line"));
    for (size_t i = 0; i < json_array_size(heritage); i++) {
        const json_t *heirloom = json_array_get(heritage, i);
        const char *key = json_string_value(json_object_get(heirloom, "key"));
        int fd = letter_take(letter, json_object_get(heirloom, "descriptor"));

        if (!key || fd < 0)
            return invalid_argument("the old process's offer is malformed");
        TRY(heritage_receive(key, fd));
    }
    return NULL;
}

/* A keeper that has died before this has taken the old process along, which the socket shows. */
struct status *takeover_begin(struct takeover *takeover)
{
    notify_through(-1);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || fcntl(takeover->socket, F_SETFD, FD_CLOEXEC) < 0)
        return status_from_errno(errno, "cannot take over");
    return expect(takeover, "offer", read_offer, NULL);
}

static struct status *read_state(struct takeover *takeover, struct letter *letter,
                                 struct task *task)
{
    int image = letter_take(letter, json_object_get(letter->fields, "image"));

    takeover->is_paused = json_is_true(json_object_get(letter->fields, "paused"));
    takeover->restarts = letter_number(letter, "restarts") + 1;
    sharing_inherit(letter_take(letter, json_object_get(letter->fields, "memory")));

    struct status *status = cargo_unpack(image, task);
    close(image);
    return status;
}

struct status *takeover_load(struct takeover *takeover, struct task *task)
{
    quiet_freeze_unstarted(task);
    EACH_SERVER (server, task)
        rpc_server_wait_to_accept(server);
    TRY(answer(takeover,
               json_pack("{ss si ss}", "type", "ready", "pid", getpid(), "version", VERSION)));
    return expect(takeover, "state", read_state, task);
}

struct status *takeover_finish(struct takeover *takeover, struct task *task)
{
    heritage_close_rest();
    TRY(answer(takeover, json_pack("{ss}", "type", "loaded")));
    TRY(expect(takeover, "go", NULL, task));
    TRY(sharing_make_writable());
    TRY(answer(takeover, json_pack("{ss}", "type", "serving")));

    close(takeover->socket);
    notify_through(takeover->line);
    quiet_thaw(task, takeover->is_paused);
    EACH_SERVER (server, task)
        rpc_server_accept(server);
    sharing_take_charge();
    return NULL;
}

void takeover_fail(int socket, const struct status *failure, int exit_code)
{
    letter_post(socket, json_pack("{ss ss}", "type", "failed", "message", failure->message));
    _exit(exit_code);
}
