/* Joins the executor to a step: the scope in which its graph or function runs. */
#pragma once

#include "exec/run.h"
#include "task/core.h"

/* It borrows all that it is given, which must outlast the runs in it. */
struct step_scope {
    struct run_scope scope;
    struct rendezvous rendezvous;
    struct collective_runner collectives;
    const struct worker *worker;
    const struct session *session;
    struct step *step;
};

/* A key sent by the session's own task is received from the step's rendezvous; any other is pulled
 * from the task that the session's cluster names. The scope is cancelled with the step. */
void step_scope_init(struct step_scope *scope, const struct worker *worker,
                     const struct session *session, struct step *step, struct functions *functions);
