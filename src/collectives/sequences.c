/* Step ids for graphs with a collective_graph_key. */
#include "base/hash.h"
#include "base/memory.h"
#include "base/message.h"
#include "collectives/internal.h"
#include "proto/collectives.pb-c.h"

/* TensorFlow keeps the top bits of a step id for itself. Those of a sequence that this task leads
 * share all the others but the lowest, by which the sequence is found when one of them ends. */
#define STEP_ID_BITS 56
#define COUNTER_BITS 32

/* A counted object, used under the lock. */
struct sequence {
    struct object object;
    int64_t next;       /* for this task's master */
    int64_t unfinished; /* for other masters: the step that is being run, or is the next */
};

/* The three kinds of key in collectives->sequences. It has no padding. */
struct sequence_key {
    enum {
        LED_BY_GRAPH,
        LED_BY_STEP,
        FOLLOWED_BY_GRAPH
    } kind;
    uint32_t leader; /* a hash of its address */
    int64_t value;
};

struct sequence_question {
    struct collectives *collectives;
    struct sequence_key key;
    struct step_id_request request;
};

static struct status *add(struct collectives *collectives, struct sequence_key key, int64_t start,
                          struct sequence **sequence)
{
    struct sequence_key by_step = {LED_BY_STEP, .value = start >> COUNTER_BITS};
    struct sequence *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct sequence){.next = start, .unfinished = start};
    object_init(&new->object, mem_free);

    struct status *status = catalog_put(&collectives->sequences, KEY_OF(key), new);
    if (!status && key.kind == LED_BY_GRAPH)
        status = catalog_put(&collectives->sequences, KEY_OF(by_step), new);
    if (status)
        object_unref(new);
    else
        *sequence = new;
    return status;
}

/* A sequence that is new begins at `start`. With `takes`, the id is used up. */
static struct status *read_id(struct collectives *collectives, struct sequence_key key,
                              int64_t start, bool takes, int64_t *step_id)
{
    pthread_mutex_lock(&collectives->lock);
    struct sequence *sequence = catalog_get(&collectives->sequences, KEY_OF(key));
    struct status *status = sequence ? NULL : add(collectives, key, start, &sequence);
    if (!status)
        *step_id = takes ? sequence->next++ : sequence->unfinished;
    pthread_mutex_unlock(&collectives->lock);
    object_unref(sequence);
    return status;
}

static int64_t random_start(void)
{
    uint64_t prefix = random_id() % ((UINT64_C(1) << (STEP_ID_BITS - COUNTER_BITS)) - 2) + 1;

    return (int64_t)(prefix << COUNTER_BITS);
}

struct status *collectives_step_sequence(struct collectives *collectives, int64_t graph_key,
                                         int64_t *step_id)
{
    return read_id(collectives, (struct sequence_key){LED_BY_GRAPH, .value = graph_key},
                   random_start(), false, step_id);
}

static void retire(struct collectives *collectives, struct sequence_key key, int64_t step_id)
{
    struct sequence *sequence = catalog_get(&collectives->sequences, KEY_OF(key));

    if (!sequence)
        return;
    pthread_mutex_lock(&collectives->lock);
    if (step_id >> COUNTER_BITS == sequence->unfinished >> COUNTER_BITS) {
        sequence->unfinished = MAX(sequence->unfinished, step_id + 1);
        sequence->next = MAX(sequence->next, sequence->unfinished);
    }
    pthread_mutex_unlock(&collectives->lock);
    object_unref(sequence);
}

void collectives_retire_step_id(const struct task *task, int64_t graph_key, int64_t step_id)
{
    retire(collectives_of(task), (struct sequence_key){LED_BY_GRAPH, .value = graph_key}, step_id);
}

void collectives_step_ended(const struct task *task, int64_t step_id)
{
    retire(collectives_of(task),
           (struct sequence_key){LED_BY_STEP, .value = step_id >> COUNTER_BITS}, step_id);
}

static struct status *read_start(struct wire_reader reply, int64_t graph_key, int64_t *start)
{
    Tensorflow__GetStepSequenceResponse *response;
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status = message_decode(
        arena, &tensorflow__get_step_sequence_response__descriptor, reply, &response);
    if (!status && response->n_step_sequence && response->step_sequence[0]->graph_key == graph_key)
        *start = response->step_sequence[0]->next_step_id;
    else if (!status)
        status = status_new(STATUS_INTERNAL, "the leader did not give the step ids asked for");
    object_unref(arena);
    return status;
}

static void leader_replied(void *context, struct status *status, struct wire_reader reply)
{
    struct sequence_question inquiry = *(struct sequence_question *)context;
    int64_t start = 0, step_id = 0;

    mem_free(context);
    if (!status && !(status = read_start(reply, inquiry.key.value, &start)))
        status = read_id(inquiry.collectives, inquiry.key, start, true, &step_id);
    inquiry.request.done(inquiry.request.context, status, step_id);
}

static void ask_leader(struct collectives *collectives, const struct cluster_task *leader,
                       struct sequence_key key, const struct step_id_request *request)
{
    Tensorflow__GetStepSequenceRequest question = TENSORFLOW__GET_STEP_SEQUENCE_REQUEST__INIT;
    struct sequence_question *inquiry = mem_alloc(sizeof *inquiry);
    struct wire_writer message = {0};

    if (!inquiry) {
        request->done(request->context, status_no_memory(), 0);
        return;
    }
    *inquiry = (struct sequence_question){collectives, key, *request};
    question.n_graph_key = 1;
    question.graph_key = &key.value;
    message_encode(&message, &question);
    peers_send(collectives->task->peers, leader,
               &(struct rpc_request){.path = WORKER_METHOD("GetStepSequence"),
                                     .cancellation = request->cancellation,
                                     .timeout = request->timeout,
                                     .wait_for_ready = true,
                                     .done = leader_replied,
                                     .context = inquiry},
               &message);
}

void collectives_take_step_id(const struct task *task, const struct step_id_request *request)
{
    struct collectives *collectives = collectives_of(task);
    struct sequence_key key = {LED_BY_GRAPH, .value = request->graph_key};
    const struct cluster_task *leader = NULL;
    int64_t step_id = 0;
    struct status *status = collectives_find_leader(collectives, request->leader,
                                                    request->task_name, request->cluster, &leader);

    if (leader) {
        key.kind = FOLLOWED_BY_GRAPH;
        key.leader = (uint32_t)hash_bytes(leader->address, strlen(leader->address), 0);

        struct sequence *known = catalog_get(&collectives->sequences, KEY_OF(key));
        object_unref(known);
        if (!known) {
            ask_leader(collectives, leader, key, request);
            return;
        }
    }
    if (!status)
        status = read_id(collectives, key, random_start(), true, &step_id);
    request->done(request->context, status, step_id);
}

/* In an image */

static void save_sequence(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;
    const struct sequence *sequence = entry->object;
    struct sequence_key key;

    memcpy(&key, entry->key.data, sizeof key);
    image_put_number(writer, key.kind);
    image_put_number(writer, key.leader);
    image_put_number(writer, key.value);
    image_put_number(writer, sequence->next);
    image_put_number(writer, sequence->unfinished);
}

void sequences_put(struct image_writer *writer, struct collectives *collectives)
{
    pthread_mutex_lock(&collectives->lock);
    image_put_catalog(writer, &collectives->sequences, save_sequence);
    pthread_mutex_unlock(&collectives->lock);
}

static struct status *load_sequence(struct image_reader *reader, void *collectives)
{
    struct sequence_key key = {image_get_below(reader, FOLLOWED_BY_GRAPH + 1)};
    struct sequence *sequence;

    key.leader = (uint32_t)image_get_number(reader);
    key.value = (int64_t)image_get_number(reader);
    if (key.kind == LED_BY_STEP) /* it comes with the one by graph */
        return NULL;
    TRY(add(collectives, key, (int64_t)image_get_number(reader), &sequence));
    sequence->unfinished = (int64_t)image_get_number(reader);
    object_unref(sequence);
    return NULL;
}

struct status *sequences_get(struct image_reader *reader, struct collectives *collectives)
{
    return image_get_list(reader, load_sequence, collectives);
}
