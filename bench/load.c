/* Many trainers at once, which one Python process cannot be.
 *
 *     load ADDRESS GRAPH KEY TRAINERS STEPS
 *
 * Each trainer has a connection of its own and makes the three calls of a step, as TensorFlow does:
 * RunGraph beside a RecvTensor of KEY, then CleanupGraph. When all have connected, they run
 * STEPS steps between them. It prints {"steps_per_second", "p99_us"}, or the first failure. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"
#include "proto/worker.pb-c.h"
#include "rpc/client.h"
#include "rpc/stats.h"

struct load {
    char *graph, *key;
    int64_t steps_left;
    struct trainer *trainers;
    size_t trainer_count, connected, finished;
    int64_t began;
    struct rpc_method_stats latencies;
    sem_t all_finished;
};

/* After its first calls it is touched only by the one serving thread. */
struct trainer {
    struct load *load;
    struct rpc_channel *channel;
    int64_t step_id, began;
    int calls_left;
};

static void or_die(struct status *status)
{
    if (status) {
        fprintf(stderr, "load: %s: %s\n", status_code_name(status->code), status->message);
        _Exit(EXIT_FAILURE);
    }
}

static void call(struct trainer *trainer, const char *path, const void *request,
                 void (*done)(void *, struct status *, struct wire_reader))
{
    struct wire_writer message = {0};

    message_encode(&message, request);
    rpc_send(trainer->channel,
             &(struct rpc_request){.path = path, .done = done, .context = trainer}, &message);
}

static void begin_step(void *context, struct status *status, struct wire_reader reply);

static void end_step(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;
    struct trainer *trainer = context;

    or_die(status);
    if (--trainer->calls_left)
        return;
    trainer->load->latencies.latency[rpc_latency_bucket(clock_now() - trainer->began)]++;
    request.step_id = trainer->step_id;
    call(trainer, "/tensorflow.WorkerService/CleanupGraph", &request, begin_step);
}

static void begin_step(void *context, struct status *status, UNUSED struct wire_reader reply)
{
    Tensorflow__RunGraphRequest run = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
    Tensorflow__RecvTensorRequest receive = TENSORFLOW__RECV_TENSOR_REQUEST__INIT;
    struct trainer *trainer = context;
    struct load *load = trainer->load;

    or_die(status);
    if (load->steps_left-- <= 0) {
        if (++load->finished == load->trainer_count)
            sem_post(&load->all_finished);
        return;
    }
    trainer->began = clock_now();
    trainer->calls_left = 2;
    trainer->step_id = run.step_id = receive.step_id = (int64_t)random_id();
    run.graph_handle = load->graph;
    run.request_id = (int64_t)random_id();
    receive.rendezvous_key = load->key;
    receive.request_id = (int64_t)random_id();
    call(trainer, "/tensorflow.WorkerService/RunGraph", &run, end_step);
    call(trainer, "/tensorflow.WorkerService/RecvTensor", &receive, end_step);
}

static void greeted(void *context, struct status *status, struct wire_reader reply)
{
    struct load *load = ((struct trainer *)context)->load;

    or_die(status);
    if (++load->connected < load->trainer_count)
        return;
    load->began = clock_now();
    for (size_t i = 0; i < load->trainer_count; i++)
        begin_step(&load->trainers[i], NULL, reply);
}

static struct rpc_server *start_client_threads(void)
{
    struct rpc_server_options options = {.threads = 1};
    struct rpc_server *server;

    or_die(pool_new(1, &options.pool));
    or_die(timers_new(&options.timers));
    or_die(rpc_server_new(&options, &server));
    or_die(rpc_server_start(server));
    return server;
}

int main(int argc, char **argv)
{
    const Tensorflow__GetStatusRequest greeting = TENSORFLOW__GET_STATUS_REQUEST__INIT;
    uint64_t trainer_count, steps;

    if (argc != 6 || !span_to_unsigned(span_of(argv[4]), 10, &trainer_count) || !trainer_count ||
        !span_to_unsigned(span_of(argv[5]), 10, &steps)) {
        fputs("usage: load ADDRESS GRAPH KEY TRAINERS STEPS\n", stderr);
        return 2;
    }

    struct trainer *trainers = mem_zalloc(trainer_count, sizeof *trainers);
    struct load load = {argv[2], argv[3], (int64_t)steps, trainers, trainer_count};
    struct rpc_server *server = start_client_threads();

    or_die(trainers ? NULL : status_no_memory());
    sem_init(&load.all_finished, 0, 0);
    for (struct trainer *trainer = trainers; trainer < trainers + trainer_count; trainer++) {
        trainer->load = &load;
        or_die(rpc_channel_new(server, argv[1], false, &trainer->channel));
        call(trainer, "/tensorflow.WorkerService/GetStatus", &greeting, greeted);
    }
    sem_wait(&load.all_finished);
    printf("{\"steps_per_second\": %.1f, \"p99_us\": %.1f}\n",
           (double)steps / clock_seconds(clock_now() - load.began),
           clock_seconds(rpc_latency_percentile(&load.latencies, 0.99)) * 1e6);
    fflush(stdout);
    _Exit(EXIT_SUCCESS);
}
