/* Decodes, compiles and runs a serialized GraphDef: the executor's loops, branches and calls. */
#include "fuzz/fuzz.h"
#include "support/graphs.h"
#include "support/task.h"

/* After this long a loop is taken to be endless. */
#define PATIENCE (50 * MILLISECOND)

static struct trial trial;

static void give_up(UNUSED struct timer *timer)
{
    trial_cancel(&trial);
}

static bool run(struct span input)
{
    struct worker *worker = fuzz_task();
    struct registered_graph *graph;
    struct timer timer;

    if (!succeeded(task_register_bytes(worker, input, &graph)))
        return false;
    trial_start(&trial, worker, graph, NULL);
    timer_init(&timer, give_up);
    timer_set(worker->timers, &timer, clock_now() + PATIENCE);
    task_settle(worker);
    timer_stop_and_wait(worker->timers, &timer);
    trial_cancel(&trial);
    object_unref(trial_wait(&trial));
    trial_done(&trial);
    return true;
}

static bool example(size_t index, struct text *input)
{
    static const char *const graphs[] = {COUNTING_LOOP(3), NESTED_LOOPS,   CONDITIONAL(1),
                                         FUNCTIONAL_LOOP,  GENERIC_CALL,   ENDLESS_DEQUEUE,
                                         CHAINED_UPDATE,   TRAINING_SETUP, TRAINING_STEP};

    if (index >= ARRAY_SIZE(graphs))
        return false;

    struct blueprint blueprint = blueprint_of(graphs[index]);
    blueprint_encode(&blueprint, input);
    blueprint_done(&blueprint);
    return true;
}

const struct fuzz_target graph_target = {"graph", run, example, .quick_runs = 100};
