/* The steps of a task, their rendezvous, and the drain. Any thread may call these. Callbacks are
 * made without the table's locks, but must not cut, expire or abort many steps themselves.
 *
 * A step is known from the first call that names it, begins when a call to run it is admitted,
 * and goes when it is cleaned up. Its rendezvous pairs each tensor sent under a key with one
 * receive of that key, whichever comes first. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "step/receive.h"

/* A finished step whose tensors nobody fetches stops holding a drain after this long. */
#define STEP_PATIENCE (5 * SECOND)
#define STEPS_MAX 1000000

struct steps;
struct step; /* a counted object */

MUST_USE struct status *steps_new(struct steps **steps);

/* Nothing may be running any more. */
void steps_free(struct steps *steps);

/* Admits a call that runs step `id`, and returns a reference. While draining, only a step that has
 * begun is admitted, and any other is refused for good. Each success needs one step_leave. */
MUST_USE struct status *steps_enter(struct steps *steps, int64_t id, uint64_t connection,
                                    struct step **step);

/* Once the call is about to be answered. It keeps its reference. */
void step_leave(struct step *step);

/* A rendezvous that lasts, such as an eager context's: it is always served and never expires,
 * until it is cleaned up. Only a tensor that has yet to be fetched from it holds a drain. Returns a
 * reference. */
MUST_USE struct status *steps_open_lasting(struct steps *steps, int64_t id, struct step **step);

/* Aborts the step and forgets it. Receives that come later get ABORTED. */
void steps_clean_up(struct steps *steps, int64_t id);

/* Aborts the step, if it is known and not a lasting one. Borrows `reason`. */
void steps_abort(struct steps *steps, int64_t id, struct status *reason);

int64_t step_id(const struct step *step);

/* Cancelling it aborts the step: its receives fail, now and later, and so do its kernels. */
struct cancellation *step_cancellation(struct step *step);

/* Marks the step as one that is run in parts. True for the first caller only. */
bool step_claim_partial_run(struct step *step);

/* Takes its own reference to `tensor`. NULL is a dead tensor. */
MUST_USE struct status *step_send(struct step *step, struct span key, struct tensor *tensor);

/* Takes a tensor that has been sent, or fails if there is none. It is NULL if dead. */
MUST_USE struct status *step_take(struct step *step, struct span key, struct tensor **tensor);

/* These call receive->done once, now or later, unless the receive is withdrawn. The second is for
 * a peer, which may ask before the step has begun. */
void step_receive(struct step *step, struct receive *receive);
void steps_receive(struct steps *steps, int64_t id, struct receive *receive);

/* True if the receive was waiting: it has then taken nothing, and `done` will not be called. */
bool steps_withdraw(struct steps *steps, int64_t id, struct receive *receive);

/* A send that waits for its tensor to be taken. It and its key stay in place until it is done. */
struct offer {
    struct span key;
    void (*done)(struct offer *offer, struct status *status); /* owns `status` */
    struct parcel *parcel; /* the rendezvous's own; NULL at first */
};

/* As step_send, and calls offer->done once: when the tensor is taken, or the step fails. */
void step_offer(struct step *step, struct offer *offer, struct tensor *tensor);

/* If the offer is waiting, drops its tensor and ends it with `reason`, which is borrowed. */
void step_retract(struct step *step, struct offer *offer, struct status *reason);

/* Bracket a receive from another task, so that it shows among the waits. */
void step_note_pull(struct step *step, struct receive *receive);
void step_forget_pull(struct step *step, struct receive *receive);

/* Likewise, a kernel that is blocked other than in a receive or a call. */
struct blocked_kernel {
    struct list link;
    const char *name;
    int64_t since;
};

void step_note_blocked(struct step *step, struct blocked_kernel *kernel, const char *name,
                       int64_t since);
void step_forget_blocked(struct step *step, struct blocked_kernel *kernel);

/* Aborts the steps that are pulling a tensor from the task or have one to give it, and returns how
 * many. Lasting steps are spared, but for `lasting`, which may be NULL. Borrows `reason`. */
size_t steps_abort_involving(struct steps *steps, struct span job, int index,
                             const struct step *lasting, struct status *reason);

/* Draining */

/* Refuses new steps, and the receives that wait for a step that has not begun. */
void steps_drain(struct steps *steps);
void steps_resume(struct steps *steps);
bool steps_are_draining(const struct steps *steps);

/* UNAVAILABLE while draining: for whatever else is new work, such as a session. */
MUST_USE struct status *steps_check_serving(const struct steps *steps);

/* A drain has finished when this is zero. It can fall with time alone, so poll it. */
size_t steps_in_flight(struct steps *steps);

/* Aborts every step but the lasting ones with UNAVAILABLE, and returns how many of them were in
 * flight. */
size_t steps_cut(struct steps *steps);

/* Pausing, which waits for more than a drain does, since it gives up on nothing */

/* Whether a call has named the step, and it has not been cleaned up. False for a lasting one. */
bool steps_know(struct steps *steps, int64_t id);

/* Whether a tensor waits in the step's rendezvous for a receive; and whether a receive waits. */
bool steps_have_unfetched(struct steps *steps, int64_t id);
bool steps_have_waiting(struct steps *steps, int64_t id);

/* Counts the steps that are in flight, that a receive waits for, or that keep something for a
 * client that is still there, and stores the ids of the first `most`. `is_open` has the lock held.
 */
size_t steps_under_way(struct steps *steps, bool (*is_open)(void *context, uint64_t connection),
                       void *context, int64_t *ids, size_t most);

/* Watching */

struct step_stats {
    uint64_t begun, refused, expired; /* so far */
    uint64_t known, receives_waiting; /* now */
};

struct step_stats steps_stats(struct steps *steps);

enum wait_kind {
    WAIT_FOR_PEER,   /* we have asked `task` for the tensor */
    WAIT_FOR_KERNEL, /* `task` has asked us for a tensor that the step has not produced yet */
    WAIT_FOR_START,  /* likewise, but nobody has run the step here */
    WAIT_FOR_GROUP,  /* `task` waits for us, as leader, to hear from others; there is no step */
    WAIT_FOR_ANSWER, /* as master, we have called the method `tensor` of `task` */
    WAIT_IN_KERNEL,  /* the node named by `tensor` is blocked, as on a queue; `task` is "" */
};

struct wait {
    int64_t step_id;
    enum wait_kind kind;
    const char *tensor, *task; /* from clients: any valid UTF-8 */
    int64_t duration;
};

/* Longest first, together with the waits in `others`, which is emptied. The list belongs to
 * `arena`. */
MUST_USE struct status *steps_list_waits(struct steps *steps, struct buffer *others,
                                         struct arena *arena, struct wait **waits, size_t *count);

/* For `others`. A NULL string in `wait` is the failure of `arena`. */
void waits_add(struct buffer *waits, struct arena *arena, struct wait wait);

/* Which steps have been abandoned. */
struct step_expiry {
    int64_t idle_since;

    /* Whether the client that last used this connection may yet be back. The lock is held. */
    bool (*may_go_on)(void *context, uint64_t connection, int64_t last_used, bool is_partial);
    void *context;
};

/* Cleans up those that no call is waiting on, and appends their int64_t ids to `ids`. */
void steps_expire(struct steps *steps, const struct step_expiry *expiry, struct buffer *ids);
