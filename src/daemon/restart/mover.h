/* Moves the large tensors of variables and tables into shared memory before a restart, and out of
 * it afterwards, while steps go on: see base/sharing.h. For threads that run no steps. */
#pragma once

#include "base/cancel.h"
#include "task/task.h"

/* What steps replace meanwhile stays behind. */
MUST_USE struct status *mover_share(struct task *task, const struct cancellation *cancellation);

/* A thread that moves them back. It starts zeroed. */
struct settler {
    struct task *task;
    struct cancellation cancellation;
    pthread_t thread;
    bool is_started;
};

/* A failure is only logged: tensors work as they are, a little slower. */
void settler_start(struct settler *settler, struct task *task);

/* Harmless if it has not been started. */
void settler_stop(struct settler *settler);
