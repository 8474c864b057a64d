#include "daemon/restart/handover.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/heritage.h"
#include "base/memory.h"
#include "base/sharing.h"
#include "daemon/config/units.h"
#include "daemon/quiet.h"
#include "daemon/restart/letter.h"
#include "daemon/restart/mover.h"
#include "rpc/relay.h"

/* However short the timeout, the new process gets this long for an answer. */
#define ANSWER_TIME_MIN (10 * SECOND)

/* How soon a wait notices that it has been cancelled. */
#define WAIT_SLICE (20 * MILLISECOND)

/* How long steps go on when the task holds something that they may yet finish. */
#define RESPITE (20 * MILLISECOND)

struct giver {
    const struct handover_plan *plan;
    struct handover_result *result;
    int socket;
    struct cargo cargo;
};

static void sleep_for(int64_t time)
{
    struct timespec duration = clock_timespec(time);

    nanosleep(&duration, NULL);
}

static struct status *check_cancelled(const struct giver *giver)
{
    return object_ref(cancellation_reason(giver->plan->cancellation));
}

/* Talking */

static struct status *await_letter(const struct giver *giver, bool may_be_cancelled)
{
    int64_t timeout = MAX(giver->plan->timeout, ANSWER_TIME_MIN), began = clock_now();

    while (poll(&(struct pollfd){giver->socket, POLLIN}, 1, WAIT_SLICE / MILLISECOND) <= 0) {
        if (may_be_cancelled)
            TRY(check_cancelled(giver));
        if (clock_now() - began > timeout)
            return status_new(STATUS_DEADLINE_EXCEEDED, "the new process did not answer in %s",
                              DURATION_STRING(timeout));
    }
    return NULL;
}

static struct status *read_answer(struct giver *giver, const char *type)
{
    struct letter letter;
    struct status *status = letter_receive(giver->socket, &letter);

    if (!status && !letter_is(&letter, type))
        status = failed_precondition("the new process failed: %s",
                                     letter_is(&letter, "failed") ? letter_text(&letter, "message")
                                                                  : "it answered out of turn");
    if (!status && letter_is(&letter, "ready")) {
        giver->result->pid = letter_number(&letter, "pid");
        snprintf(giver->result->version, sizeof giver->result->version, "%s",
                 letter_text(&letter, "version"));
    }
    letter_done(&letter);
    return status;
}

static struct status *ask(struct giver *giver, struct letter *letter, const char *answer)
{
    TRY(letter_send(giver->socket, letter));
    TRY(await_letter(giver, true));
    return read_answer(giver, answer);
}

static struct status *tell_keeper(const struct giver *giver, const char *type)
{
    return letter_send(giver->plan->line, &(struct letter){json_pack("{ss}", "type", type)});
}

/* The stages */

static struct status *spawn(struct giver *giver)
{
    struct letter letter = {0};
    int pair[2];

    TRY(letter_make_pair(pair));
    giver->socket = pair[0];
    letter.fields =
        json_pack("{ss so}", "type", "spawn", "handover", letter_enclose(&letter, pair[1]));

    struct status *status = letter_send(giver->plan->line, &letter);
    close(pair[1]);
    return status;
}

static struct status *enclose_heirloom(void *self, const char *key, int fd)
{
    struct letter *letter = self;
    json_t *heirloom = json_pack("{ss so}", "key", key, "descriptor", letter_enclose(letter, fd));

    return json_array_append_new(json_object_get(letter->fields, "heritage"), heirloom) < 0
               ? status_no_memory()
               : NULL;
}

static struct status *offer(struct giver *giver)
{
    struct letter letter = {0};

    letter.fields = json_pack("{ss si so s[]}", "type", "offer", "format", HANDOVER_FORMAT, "line",
                              letter_enclose(&letter, giver->plan->line), "heritage");

    struct status *status = heritage_each(enclose_heirloom, &letter);
    if (!status)
        return ask(giver, &letter, "ready");
    json_decref(letter.fields);
    return status;
}

static struct status *freeze(struct giver *giver, int64_t deadline)
{
    struct task *task = giver->plan->task;

    while (!quiet_try_freezing(task)) {
        TRY(check_cancelled(giver));
        if (clock_now() >= deadline)
            return quiet_timed_out(task, giver->plan->timeout);
        sleep_for(QUIET_POLL_INTERVAL);
    }
    return NULL;
}

static struct status *pack(struct giver *giver)
{
    const struct handover_plan *plan = giver->plan;
    int64_t deadline = clock_now() + plan->timeout;

    for (;;) {
        TRY(freeze(giver, deadline));

        struct status *status = cargo_pack(&giver->cargo, plan->task);
        if (status_code(status) != STATUS_UNAVAILABLE || plan->is_paused ||
            clock_now() + RESPITE >= deadline)
            return status;
        object_unref(status);
        cargo_done(&giver->cargo);
        quiet_thaw(plan->task, false);
        sleep_for(RESPITE);
    }
}

static struct status *send_state(struct giver *giver)
{
    struct letter letter = {0};

    letter.fields = json_pack("{ss sb sI so}", "type", "state", "paused", giver->plan->is_paused,
                              "restarts", (json_int_t)giver->plan->restarts, "image",
                              letter_enclose(&letter, giver->cargo.image));
    if (sharing_file() >= 0 &&
        json_object_set_new(letter.fields, "memory", letter_enclose(&letter, sharing_file())) < 0) {
        json_decref(letter.fields);
        return status_no_memory();
    }
    return ask(giver, &letter, "loaded");
}

/* Once it has been told to go, only its own word or its death says whether it has served. */
static struct status *let_go(struct giver *giver)
{
    TRY(check_cancelled(giver));
    TRY(letter_send(giver->socket, &(struct letter){json_pack("{ss}", "type", "go")}));

    struct status *late = await_letter(giver, false);
    if (late)
        object_unref(tell_keeper(giver, "cancel"));

    struct status *status = read_answer(giver, "serving");
    object_unref(status && late ? status : late);
    return status && late ? late : status;
}

static struct status *hand_over(struct giver *giver)
{
    struct task *task = giver->plan->task;

    EACH_SERVER (server, task)
        TRY(rpc_server_prepare_relay(server, task->rpc));
    TRY(spawn(giver));
    TRY(offer(giver));
    TRY(mover_share(task, giver->plan->cancellation));
    bulk_release();

    int64_t began = clock_now();
    TRY(pack(giver));
    TRY(send_state(giver));
    TRY(let_go(giver));

    sharing_give_up();
    task->lives_elsewhere = true;
    object_unref(tell_keeper(giver, "commit"));
    EACH_SERVER (server, task)
        rpc_server_retire(server);
    giver->result->held = clock_now() - began;
    giver->result->shared_bytes = giver->cargo.shared_bytes;
    giver->result->copied_bytes = giver->cargo.copied_bytes;
    return NULL;
}

struct status *handover_run(const struct handover_plan *plan, struct handover_result *result)
{
    struct giver giver = {plan, result, .socket = -1, .cargo.image = -1};
    struct status *status = hand_over(&giver);

    if (status) {
        object_unref(tell_keeper(&giver, "cancel"));
        quiet_thaw(plan->task, plan->is_paused);
    }
    cargo_done(&giver.cargo);
    if (giver.socket >= 0)
        close(giver.socket);
    return status;
}
