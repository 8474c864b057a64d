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
    struct task *task = fuzz_task();
    struct registered_graph *graph;
    struct timer timer;

    if (!succeeded(test_task_register_bytes(task, input, &graph)))
        return false;
    trial_start(&trial, task, graph, NULL);
    timer_init(&timer, give_up);
    timer_set(task->timers, &timer, clock_now() + PATIENCE);
    test_task_settle(task);
    timer_stop_and_wait(task->timers, &timer);
    trial_cancel(&trial);
    object_unref(trial_wait(&trial));
    trial_done(&trial);
    return true;
}

static bool example(size_t index, struct buffer *input)
{
    static const char *const graphs[] = {
        COUNTING_LOOP(3), NESTED_LOOPS,   CONDITIONAL(1), FUNCTIONAL_LOOP, GENERIC_CALL,
        ENDLESS_DEQUEUE,  CHAINED_UPDATE, CALLED_UPDATE,  TRAINING_SETUP,  TRAINING_STEP};

    if (index >= ARRAY_SIZE(graphs))
        return false;

    struct blueprint blueprint = blueprint_of(graphs[index]);
    blueprint_encode(&blueprint, input);
    blueprint_done(&blueprint);
    return true;
}

const struct fuzz_target graph_target = {"graph", run, example, .quick_runs = 100};

/* Mutated bytes seldom compile, so this target rewires loops and branches node by node. */

static void rewire(struct choices *choices, struct blueprint *blueprint)
{
    static const char *const ops[] = {"Enter", "Exit", "NextIteration", "Identity"};
    const Tensorflow__GraphDef *def = blueprint->def;
    Tensorflow__NodeDef *node = def->node[choose(choices, def->n_node)];
    const char *other = def->node[choose(choices, def->n_node)]->name;
    const char *flag = one_in(choices, 2) ? "true" : "false";

    switch (choose(choices, 8)) {
    case 0:
        node->op = node->n_input == 1 ? (char *)PICK(choices, ops) : node->op;
        blueprint_attr(blueprint, node, "frame_name", "string",
                       span_of(one_in(choices, 2) ? "a" : "b"));
        break;
    case 1:
        blueprint_attr(blueprint, node, "is_constant", "bool", span_of(flag));
        blueprint_attr(blueprint, node, "parallel_iterations", "int", span_of("1"));
        break;
    case 2:
    case 3:
        blueprint_input(blueprint, node, arena_printf(blueprint->arena, "^%s", other));
        break;
    case 4:
        blueprint_add(blueprint, "extra%zu = %s %s T=int32 frame_name=b is_constant=%s",
                      def->n_node, PICK(choices, ops), other, flag);
        break;
    default:
        if (node->n_input)
            node->input[choose(choices, node->n_input)] =
                arena_printf(blueprint->arena, "%s:%d", other, one_in(choices, 4));
    }
}

static bool run_flow(struct span input)
{
    static const char *const graphs[] = {COUNTING_LOOP(3), NESTED_LOOPS, CONDITIONAL(1)};
    struct choices choices = choices_of(input);
    struct blueprint blueprint = blueprint_of(PICK(&choices, graphs));
    struct buffer bytes = {0};

    for (size_t changes = choose(&choices, 4); changes > 0; changes--)
        rewire(&choices, &blueprint);
    blueprint_encode(&blueprint, &bytes);
    blueprint_done(&blueprint);

    bool accepted = run(buffer_span(&bytes));
    buffer_done(&bytes);
    return accepted;
}

/* The first byte chooses the graph, and the second how many changes it gets. */
static bool example_flow(size_t index, struct buffer *input)
{
    if (index < 3)
        buffer_append(input, &(uint64_t){index}, 2);
    return index < 3;
}

const struct fuzz_target flow_target = {"flow", run_flow, example_flow, .quick_runs = 100};
