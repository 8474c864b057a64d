#include "task/session.h"

#include "graph/names.h"
#include "step/step_table.h"

static struct status *send_tensor(struct rendezvous *rendezvous, struct span key,
                                  struct tensor *tensor)
{
    return step_send(CONTAINER_OF(rendezvous, struct step_scope, rendezvous)->step, key, tensor);
}

/* Sets `source` to NULL for the session's own task. */
static struct status *find_source(const struct session *session, struct span text,
                                  const struct cluster_task **source)
{
    struct rendezvous_key key;

    TRY(rendezvous_key_parse(text, &key));
    struct span task = device_task(key.sender);
    *source = NULL;
    if (span_equal(task, span_of(session->task)) ||
        (*source = cluster_spec_find(session->cluster, key.source.job, key.source.task)))
        return NULL;
    return invalid_argument("%s needs a tensor from %.*s, which is not in its cluster",
                            session->task, SPAN_ARGS(task));
}

static void receive_tensor(struct rendezvous *rendezvous, struct receive *receive)
{
    struct step_scope *scope = CONTAINER_OF(rendezvous, struct step_scope, rendezvous);
    struct transport *transport = scope->worker->transport;
    const struct cluster_task *source;
    struct status *status = find_source(scope->session, receive->key, &source);

    if (status)
        receive->done(receive, status, NULL);
    else if (source)
        transport->pull(transport, source, scope->step, receive);
    else
        step_receive(scope->step, receive);
}

static void receive_group(struct rendezvous *rendezvous, struct receive *const *receives,
                          size_t count)
{
    struct step_scope *scope = CONTAINER_OF(rendezvous, struct step_scope, rendezvous);
    struct transport *transport = scope->worker->transport;
    const struct cluster_task *source;
    struct status *status = find_source(scope->session, receives[0]->key, &source);

    if (!status && source)
        transport->pull_group(transport, source, scope->step, receives, count);
    else
        for (size_t i = 0; i < count; i++)
            receive_tensor(rendezvous, receives[i]);
    object_unref(status);
}

static void run_collective(struct collective_runner *runner, struct collective *collective)
{
    struct step_scope *scope = CONTAINER_OF(runner, struct step_scope, collectives);

    scope->worker->run_collective(scope->worker->collectives, scope->session, scope->step,
                                  collective);
}

void step_scope_init(struct step_scope *scope, const struct worker *worker,
                     const struct session *session, struct step *step, struct functions *functions)
{
    *scope = (struct step_scope){.scope = {.step_id = step->id,
                                           .cancellation = &step->cancellation,
                                           .rendezvous = &scope->rendezvous,
                                           .functions = functions,
                                           .collectives = &scope->collectives,
                                           .blocked = &step->blocked},
                                 .rendezvous = {send_tensor, receive_tensor, receive_group},
                                 .collectives = {run_collective},
                                 .worker = worker,
                                 .session = session,
                                 .step = step};
}
