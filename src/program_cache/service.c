
#include "base/memory.h"
#include "program_cache/programs.h"
#include "proto/program_store.pb-c.h"
#include "proto/programs.pb-c.h"

#define ASKS_BY(name) TENSORFLOW__TPU__GET_TPU_PROGRAM_REQUEST__KEY_ONEOF_##name
#define CALLS_POSTED 50 /* as on TensorFlow's server */

/* The call's state. It goes only with the call, so a drain waits until the reply has left. */
struct visit {
    struct object object;
    struct programs *programs;
    struct rpc_call *call;
    union {
        struct program_waiter waiter;
        struct program_put put;
    };
};

static void visit_destroy(void *self)
{
    struct visit *visit = self;

    visit->programs->in_flight--;
    mem_free(visit);
}

static struct status *admit(struct programs *programs, struct rpc_call *call, struct visit **visit)
{
    struct visit *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, visit_destroy);
    new->programs = programs;
    new->call = call;

    /* Counted first, so that a drain either refuses the call or waits for it. */
    programs->in_flight++;
    if (programs->is_draining) {
        object_unref(new);
        return status_new(STATUS_UNAVAILABLE, "the task is draining");
    }
    rpc_set_state(call, new);
    *visit = new;
    return NULL;
}

/* Getting */

static struct status *read_query(const Tensorflow__Tpu__GetTpuProgramRequest *request,
                                 struct program_query *query)
{
    query->target = (int32_t)request->fetch_target;
    if (request->key_oneof_case == ASKS_BY(KEY))
        return program_query_parse(request->key, query);
    if (request->key_oneof_case != ASKS_BY(UID_AND_INDEX))
        return status_new(STATUS_INTERNAL, "the request has neither a key nor a uid");
    query->uid = request->uid_and_index->uid;
    query->core = request->uid_and_index->proto_index;
    return NULL;
}

static void send_program(struct program_waiter *waiter, struct status *status,
                         struct program_entry *entry)
{
    struct wire_writer reply = {0};
    struct span bytes;

    if (!status && !(status = program_entry_reply(entry, &waiter->query, &bytes)))
        wire_attach(&reply, bytes, entry);
    rpc_finish(CONTAINER_OF(waiter, struct visit, waiter)->call, status, &reply);
}

static void abandon(void *context)
{
    struct visit *visit = context;

    programs_abandon(visit->programs, &visit->waiter);
}

static struct status *get_program(void *context, struct rpc_call *call)
{
    const Tensorflow__Tpu__GetTpuProgramRequest *request = rpc_message(call);
    struct programs *programs = context;
    struct program_query query = {0};
    struct visit *visit;

    TRY(read_query(request, &query));
    TRY(admit(programs, call, &visit));
    visit->waiter = (struct program_waiter){.query = query,
                                            .relays = request->relayed_by,
                                            .relay_count = request->n_relayed_by,
                                            .done = send_program};
    rpc_on_cancel(call, abandon, visit);
    programs_fetch(programs, &visit->waiter);
    return NULL;
}

/* Putting */

static struct program_source source_of(const Tensorworker__V1__Program *program)
{
    if (!program)
        return (struct program_source){0};
    return (struct program_source){
        .is_present = true,
        .may_modify_variables = program->may_modify_variables,
        .code = {program->code.len, program->code.data},
        .metadata = {program->compiler_metadata.len, program->compiler_metadata.data},
    };
}

static struct status *read_upload(struct rpc_call *call, struct program_upload *upload)
{
    struct arena *arena = rpc_arena(call);
    Tensorworker__V1__PutProgramRequest *request;
    struct program_source *sources;

    TRY(message_decode(arena, &tensorworker__v1__put_program_request__descriptor, rpc_request(call),
                       &request));
    ARENA_TRY(arena, sources, request->n_cores * PROGRAM_TARGETS);
    *upload =
        (struct program_upload){span_of(request->key), sources, request->n_cores, request->pin};
    for (size_t i = 0; i < request->n_cores; i++) {
        *sources++ = source_of(request->cores[i]->main);
        *sources++ = source_of(request->cores[i]->sharding);
        *sources++ = source_of(request->cores[i]->unsharding);
    }
    return NULL;
}

static void send_uid(struct program_put *put, struct status *status, struct program_entry *entry)
{
    Tensorworker__V1__PutProgramResponse response = TENSORWORKER__V1__PUT_PROGRAM_RESPONSE__INIT;
    struct wire_writer reply = {0};

    response.uid = status ? 0 : entry->query.uid;
    message_encode(&reply, &response);
    rpc_finish(CONTAINER_OF(put, struct visit, put)->call, status, &reply);
}

static struct status *put_program(void *context, struct rpc_call *call)
{
    struct programs *programs = context;
    struct visit *visit;

    if (!programs->accepts_puts)
        return status_new(STATUS_PERMISSION_DENIED, "program_cache.accept_puts is not set");
    TRY(admit(programs, call, &visit));
    TRY(read_upload(call, &visit->put.upload));
    visit->put.done = send_uid;
    programs_put(programs, &visit->put);
    return NULL;
}

static const struct rpc_method get_method = {"GetTpuProgram", get_program,
                                             &tensorflow__tpu__get_tpu_program_request__descriptor,
                                             .depth = CALLS_POSTED};
static const struct rpc_method put_method = {"PutProgram", put_program,
                                             .flags = RPC_LARGE | RPC_SLOW};

const struct rpc_service program_service = {"tensorflow.tpu.TpuCompilationCacheServiceExternal",
                                            &get_method, 1};
const struct rpc_service program_internal_service = {"tensorflow.tpu.TpuCompilationCacheService",
                                                     &get_method, 1};
const struct rpc_service program_store_service = {"tensorworker.v1.ProgramStore", &put_method, 1};
