#include "transport/clients.h"

#include "base/memory.h"
#include "graph/names.h"

#define CLIENTS_MAX 100000
#define ANSWER_TIMEOUT (2 * SECOND)

/* A client's own server may start only after it has made its contexts. */
#define FIRST_ANSWER_TIMEOUT (30 * SECOND)
#define FIRST_ATTEMPTS 3

/* gRPC closes no connection for being idle sooner than this. */
#define SHORTEST_IDLE_TIMEOUT SECOND

/* A client that calls is alive, whoever answers at its address. */
#define SILENCE (2 * SECOND)

/* The state that an introduction is for may take this long to appear. */
#define NEWCOMER_TIME (10 * SECOND)

/* Images have these numbers. */
enum answer {
    NEVER_ANSWERED,
    SAME_INCARNATION,
    NO_ANSWER,
    NOT_LISTENING,
    OTHER_INCARNATION,
};

/* A counted object, which the table and each question hold. */
struct client {
    struct object object;
    struct map_entry entry;
    uint64_t incarnation;
    struct cluster_task task;

    /* Under the table's lock */
    enum answer answer;
    int64_t last_needed, doubted_at;
    int attempts;
    bool is_superseded, is_being_greeted;
    char strings[];
};

struct clients {
    uint64_t own_incarnation;
    struct rpc_server *rpc;
    struct peers *peers;
    struct pool *slow_pool;
    _Atomic int64_t last_use;
    struct cancellation stopping;
    pthread_mutex_t lock; /* taken inside those of sessions, contexts and steps */
    struct map by_incarnation;
};

struct question {
    struct list link;
    struct clients *clients;
    struct client *client;
    struct inquiry *inquiry; /* NULL for a greeting */
};

struct status *clients_new(uint64_t incarnation, struct rpc_server *rpc, struct peers *peers,
                           struct pool *slow_pool, struct clients **clients)
{
    struct clients *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct clients){incarnation, rpc, peers, slow_pool};
    cancellation_init(&new->stopping);
    pthread_mutex_init(&new->lock, NULL);
    *clients = new;
    return NULL;
}

void clients_stop(struct clients *clients)
{
    static struct status stopping = STATUS_CONSTANT(STATUS_CANCELLED, "the server is stopping");

    cancellation_cancel(&clients->stopping, &stopping);
}

static void forget(struct clients *clients, struct client *client)
{
    map_remove(&clients->by_incarnation, &client->entry);
    object_unref(client);
}

void clients_free(struct clients *clients)
{
    if (!clients)
        return;
    MAP_EACH (client, &clients->by_incarnation, struct client, entry)
        forget(clients, client);
    cancellation_done(&clients->stopping);
    pthread_mutex_destroy(&clients->lock);
    mem_free(clients);
}

static struct client *find(struct clients *clients, uint64_t incarnation)
{
    return MAP_FIND(&clients->by_incarnation, &incarnation, sizeof incarnation, struct client,
                    entry);
}

/* Asking */

/* Consumes `status`. gRPC tells a refusal from a host out of reach only in words. */
static enum answer read_answer(struct status *status, struct wire_reader reply,
                               uint64_t incarnation)
{
    enum answer answer = NO_ANSWER;
    bool is_same;

    if (status_code(status) == STATUS_UNAVAILABLE && strstr(status->message, "Connection refused"))
        answer = NOT_LISTENING;
    if (!status && !(status = peer_has_incarnation(reply, incarnation, &is_same)))
        answer = is_same ? SAME_INCARNATION : OTHER_INCARNATION;
    object_unref(status);
    return answer;
}

static void count_down(struct clients *clients, struct inquiry *inquiry)
{
    if (inquiry && join_leave(&inquiry->answers, NULL))
        pool_submit_urgent(clients->slow_pool, &inquiry->done);
}

/* Until it has answered once, the address may be one that means another host from here. */
static void answered(void *context, struct status *status, struct wire_reader reply)
{
    struct question *question = context;
    struct client *client = question->client;
    enum answer answer = read_answer(status, reply, client->incarnation);

    pthread_mutex_lock(&question->clients->lock);
    if (client->answer == NEVER_ANSWERED ? answer == SAME_INCARNATION
                                         : client->answer != OTHER_INCARNATION)
        client->answer = answer;
    client->is_being_greeted &= question->inquiry != NULL;
    pthread_mutex_unlock(&question->clients->lock);
    count_down(question->clients, question->inquiry);
    object_unref(client);
    mem_free(question);
}

/* With the lock held. Without the memory for it, the client is asked another time. */
static void add_question(struct list *questions, struct clients *clients, struct client *client,
                         struct inquiry *inquiry)
{
    struct question *question = mem_alloc(sizeof *question);

    if (!question)
        return;
    *question =
        (struct question){.clients = clients, .client = object_ref(client), .inquiry = inquiry};
    list_append(questions, &question->link);
    if (inquiry) {
        join_add(&inquiry->answers, 1);
    } else {
        client->is_being_greeted = true;
        client->attempts++;
    }
}

/* Each has a channel of its own: an old one would answer from its cache of failures and addresses.
 */
static void ask(struct list *questions)
{
    LIST_EACH (question, questions, struct question, link) {
        struct rpc_channel *channel;
        struct status *status =
            peers_dial(question->clients->peers, &question->client->task, &channel);

        if (status) {
            answered(question, status, (struct wire_reader){0});
            continue;
        }
        rpc_send(channel,
                 &(struct rpc_request){.path = WORKER_METHOD("GetStatus"),
                                       .cancellation = &question->clients->stopping,
                                       .timeout = question->inquiry ? ANSWER_TIMEOUT
                                                                    : FIRST_ANSWER_TIMEOUT,
                                       .done = answered,
                                       .context = question},
                 NULL);
        object_unref(channel);
    }
}

static struct client *add(struct clients *clients, const struct cluster_task *task,
                          uint64_t incarnation)
{
    size_t job_size = strlen(task->job) + 1, address_size = strlen(task->address) + 1;
    struct client *new = mem_alloc(sizeof *new + job_size + address_size);

    if (!new)
        return NULL;
    *new = (struct client){.incarnation = incarnation, .last_needed = clock_now()};
    object_init(&new->object, mem_free);
    new->task = (struct cluster_task){memcpy(new->strings, task->job, job_size), task->index,
                                      memcpy(new->strings + job_size, task->address, address_size)};
    MAP_EACH (other, &clients->by_incarnation, struct client, entry)
        other->is_superseded |= string_equal(other->task.address, task->address);

    struct status *status =
        map_insert(&clients->by_incarnation, &new->entry, &new->incarnation, sizeof incarnation);
    if (!status)
        return new;
    object_unref(status);
    object_unref(new);
    return NULL;
}

void clients_introduce(struct clients *clients, const struct cluster_spec *cluster,
                       const char *name, uint64_t incarnation)
{
    struct list questions = LIST_INIT(questions);
    const struct cluster_task *task;
    struct device_name parsed;

    if (!incarnation || incarnation == clients->own_incarnation ||
        !device_name_parse(span_of(name), &parsed) ||
        !(task = cluster_spec_find(cluster, parsed.job, parsed.task)))
        return;
    pthread_mutex_lock(&clients->lock);
    struct client *client = find(clients, incarnation);
    if (client)
        client->last_needed = clock_now();
    else if (map_count(&clients->by_incarnation) < CLIENTS_MAX &&
             (client = add(clients, task, incarnation)))
        add_question(&questions, clients, client, NULL);
    pthread_mutex_unlock(&clients->lock);
    ask(&questions);
}

/* Judging */

void clients_note_use(struct clients *clients, struct client_state *state)
{
    int64_t now = clock_now();

    atomic_store_explicit(&clients->last_use, now, memory_order_relaxed);
    if (state)
        atomic_store_explicit(&state->last_used, now, memory_order_relaxed);
}

int64_t clients_last_use(const struct clients *clients)
{
    return clients->last_use;
}

enum presence clients_judge(struct clients *clients, const struct client_state *state)
{
    int64_t closed_at = rpc_server_closed_at(clients->rpc, state->connection), now = clock_now();
    bool is_open = closed_at == NEVER;

    pthread_mutex_lock(&clients->lock);
    struct client *client = find(clients, state->incarnation);
    enum answer answer = client ? client->answer : NEVER_ANSWERED;
    if (client) {
        /* A successor has taken its port, and answers only once it has made its contexts. */
        answer = answer == NO_ANSWER && client->is_superseded ? OTHER_INCARNATION : answer;
        client->last_needed = now;
        client->doubted_at = !is_open || client->is_superseded ? now : client->doubted_at;
    }
    pthread_mutex_unlock(&clients->lock);

    /* A host that loses power closes nothing. */
    if (is_open)
        return answer == OTHER_INCARNATION && now - state->last_used > SILENCE ? CLIENT_DEAD
                                                                               : CLIENT_PRESENT;
    if (answer == SAME_INCARNATION)
        return CLIENT_PRESENT;
    if (answer >= NOT_LISTENING)
        return CLIENT_DEAD;
    if (!state->connection && state->had_hung_up)
        return CLIENT_HUNG_UP;
    return closed_at && closed_at - state->last_used < SHORTEST_IDLE_TIMEOUT ? CLIENT_HUNG_UP
                                                                             : CLIENT_IN_DOUBT;
}

bool clients_has_abandoned(struct clients *clients, const struct client_state *state,
                           int64_t patience)
{
    enum presence presence = clients_judge(clients, state);

    return presence == CLIENT_DEAD ||
           (presence == CLIENT_HUNG_UP && clock_now() - state->last_used >= patience);
}

static size_t is_present(void *state, void *clients)
{
    return clients_judge(clients, state) == CLIENT_PRESENT;
}

size_t clients_count_present(struct clients *clients, struct catalog *states)
{
    return catalog_visit(states, is_present, clients);
}

void clients_inquire(struct clients *clients, int64_t began, struct inquiry *inquiry)
{
    struct list questions = LIST_INIT(questions);

    join_begin(&inquiry->answers);
    pthread_mutex_lock(&clients->lock);
    MAP_EACH (client, &clients->by_incarnation, struct client, entry) {
        bool holds_state = client->last_needed >= began,
             is_known = client->answer != NEVER_ANSWERED;

        if (is_known && client->doubted_at >= began && client->answer != OTHER_INCARNATION)
            add_question(&questions, clients, client, inquiry);
        else if (holds_state && !is_known && !client->is_being_greeted &&
                 client->attempts < FIRST_ATTEMPTS)
            add_question(&questions, clients, client, NULL);
        else if (client->last_needed < began - NEWCOMER_TIME)
            forget(clients, client);
    }
    pthread_mutex_unlock(&clients->lock);
    ask(&questions);
    count_down(clients, inquiry);
}

/* In an image */

void client_state_put(struct image_writer *writer, struct clients *clients,
                      const struct client_state *state)
{
    image_put_number(writer, state->incarnation);
    image_put_number(writer, clients_judge(clients, state) >= CLIENT_HUNG_UP);
}

void client_state_get(struct image_reader *reader, struct clients *clients,
                      struct client_state *state)
{
    state->incarnation = image_get_number(reader);
    state->had_hung_up = image_get_number(reader);
    clients_note_use(clients, state);
}

static void save_client(struct image_writer *writer, void *item)
{
    const struct client *client = item;

    image_put_number(writer, client->incarnation);
    image_put_string(writer, client->task.job);
    image_put_number(writer, client->task.index);
    image_put_string(writer, client->task.address);
    image_put_number(writer, client->answer);
}

/* Oldest first, so that each supersedes the same ones again. */
void clients_put(struct image_writer *writer, struct clients *clients)
{
    pthread_mutex_lock(&clients->lock);
    MAP_EACH (client, &clients->by_incarnation, struct client, entry)
        image_put_item(writer, save_client, client);
    pthread_mutex_unlock(&clients->lock);
    image_end_list(writer);
}

static struct status *load_client(struct image_reader *reader, void *context)
{
    uint64_t incarnation = image_get_number(reader);
    struct cluster_task task = {image_get_string(reader)};
    struct clients *clients = context;

    task.index = (int)image_get_number(reader);
    task.address = image_get_string(reader);
    if (find(clients, incarnation) || map_count(&clients->by_incarnation) == CLIENTS_MAX)
        return image_malformed("list of clients");

    struct client *client = add(clients, &task, incarnation);
    if (!client)
        return status_no_memory();
    client->answer = image_get_below(reader, OTHER_INCARNATION + 1);
    return NULL;
}

struct status *clients_get(struct image_reader *reader, struct clients *clients,
                           uint64_t own_incarnation)
{
    clients->own_incarnation = own_incarnation;
    pthread_mutex_lock(&clients->lock);
    struct status *status = image_get_list(reader, load_client, clients);
    pthread_mutex_unlock(&clients->lock);
    return status;
}
