/* Lowers, places and partitions graphs, and runs the parts as functions over one rendezvous. */
#include <semaphore.h>
#include <stdlib.h>

#include "base/memory.h"
#include "graph/lower.h"
#include "graph/partition.h"
#include "kernels/registry.h"
#include "state/step_scope.h"
#include "support/sketch.h"
#include "support/test.h"

#define A "/job:a/replica:0/task:0/device:CPU:0"
#define B "/job:b/replica:0/task:0/device:CPU:0"
#define C "/job:c/replica:0/task:0/device:CPU:0"
#define C1 "/job:c/replica:0/task:0/device:CPU:1"

static const struct device devices[] = {{A, 1}, {B, 2}, {C, UINT64_MAX}, {C1, 4}};
static struct part *parts;
static size_t part_count;
static struct step *step;

static struct status *cut_graph(struct graph graph, bool by_device)
{
    TRY(graph_lower(sketch_arena(), sketch_library(), &graph, NULL));
    TRY(graph_place(&graph, &(struct placement){devices, ARRAY_SIZE(devices)}));
    return graph_partition(sketch_arena(), &graph,
                           &(struct partitioning){devices, ARRAY_SIZE(devices), by_device}, &parts,
                           &part_count);
}

static struct status *cut(const char *nodes)
{
    return cut_graph(sketch_graph(nodes), true);
}

static size_t count_ops(const char *op)
{
    size_t count = 0;

    for (const struct part *part = parts; part < parts + part_count; part++)
        for (size_t i = 0; i < part->graph.node_count; i++)
            count += string_equal(part->graph.nodes[i].op, op);
    return count;
}

static struct status *send_tensor(UNUSED struct rendezvous *self, struct span key,
                                  struct tensor *tensor)
{
    return step_send(step, key, tensor);
}

static void receive_tensor(UNUSED struct rendezvous *self, struct receive *receive)
{
    step_receive(step, receive);
}

static void part_ended(void *semaphore, struct status *status)
{
    assert_ok(status);
    sem_post(semaphore);
}

static struct plan *compile(struct functions *functions, const struct part *part)
{
    Tensorflow__FunctionDef *function;
    struct plan *plan;

    assert_ok(part_to_function(sketch_arena(), part, part->device->name, &function));
    assert_ok(library_add(sketch_library(), function, sketch_arena()));
    assert_ok(functions_plan(functions, part->device->name, (struct attrs){0}, &plan));
    assert_ok(arena_adopt(sketch_arena(), plan));
    return plan;
}

/* Of a graph with one argument and one result. */
static int32_t run(int32_t argument)
{
    static struct rendezvous rendezvous = {send_tensor, receive_tensor};
    static struct worker *worker;
    static int64_t id;
    struct tensor *input, *output = NULL;
    struct session *session;
    struct run_scope scope = {.rendezvous = &rendezvous};
    sem_t ended;

    if (!worker)
        assert_ok(worker_new(&(struct worker_options){"a", .find_kernel = kernel_find}, &worker));
    assert_ok(session_new(worker, &(struct session_spec){"", .isolated = true}, &session));
    assert_ok(functions_new(session->environment, sketch_library(), &scope.functions));
    assert_ok(steps_open_lasting(worker->steps, ++id, &step));
    assert_ok(tensor_of(DT_INT32, &(struct shape){0}, &argument, &input));
    scope.cancellation = step_cancellation(step);
    sem_init(&ended, 0, 0);
    for (size_t i = 0; i < part_count; i++)
        run_start(&(struct run_request){compile(scope.functions, &parts[i]), &scope, NULL, &input,
                                        &output, part_ended, &ended});
    for (size_t i = 0; i < part_count; i++)
        sem_wait(&ended);

    ck_assert_ptr_nonnull(output);
    int32_t result = (int32_t)tensor_integer(output, 0);
    object_unref(output);
    object_unref(input);
    steps_clean_up(worker->steps, id);
    object_unref(step);
    object_unref(scope.functions);
    object_unref(session);
    return result;
}

START_TEST(consumers_on_one_device_share_a_transfer)
{
    assert_ok(cut("x _Arg; p Neg x @/job:b; q Mul x x @/job:b; r AddV2 p q @/job:b;"
                  "s AddV2 r x @/job:c; out _Retval s"));
    ck_assert_uint_eq(part_count, 3);
    ck_assert_uint_eq(count_ops("_Recv"), 3);
    ck_assert_int_eq(run(7), 49);
}

START_TEST(the_devices_of_a_task_can_share_a_part)
{
    struct graph graph = sketch_graph("x _Arg @" C "; y Neg x @" C1 "; out _Retval y");

    assert_ok(cut_graph(graph, false));
    ck_assert_uint_eq(part_count, 1);
    ck_assert_int_eq(run(7), -7);
}

START_TEST(ports_are_renumbered_in_order)
{
    assert_ok(cut("z _Arg index=2 @" B "; y _Arg index=1 @" A "; x _Arg index=0 @" B ";"
                  "p _Retval y index=0; q _Retval z index=1"));
    ck_assert_ptr_eq(parts[0].device, &devices[1]);
    ck_assert_uint_eq(parts[0].argument_count, 2);
    ck_assert_uint_eq(parts[0].arguments[1], 2);
    ck_assert_uint_eq(parts[0].results[0], 1);
    ck_assert_int_eq(attrs_find(sketch_node(&parts[0].graph, "z")->attrs, "index")->i, 1);
}

START_TEST(a_variable_is_read_after_its_readers_control_inputs)
{
    assert_ok(cut("x _Arg; v VariableV2 @/job:b; set Assign v x validate_shape=false;"
                  "read Identity v ^set @/job:c; out _Retval read"));

    const struct graph *reader = &parts[part_count - 1].graph;
    ck_assert_uint_eq(reader->nodes[sketch_node(reader, "read")->sources[0].node].control_count, 1);
}

START_TEST(deadness_crosses_data_and_control_edges)
{
    assert_ok(
        cut("x _Arg; zero Const; test Less x zero; choice Switch x test;"
            "minus Neg choice:1 @/job:b; pivot Identity choice; five Const ^pivot value=5 @/job:c;"
            "merge Merge minus five N=2; out _Retval merge"));
    ck_assert_int_eq(run(-3), 3);
    ck_assert_int_eq(run(3), 5);
}

/* For each i below the limit: adds 0 + ... + (i - 1) to the variable if i is odd. */
static void define_nested_loops(const char *const *on)
{
    struct text nodes = {0};

    sketch_function("below", "i limit v:resource", "less Less i limit", "less:z:0=bool");
    text_printf(&nodes,
                "add AssignAddVariableOp v i; one Const value=1 @%s;"
                "next AddV2 i one:output:0 @%s",
                on[0], on[1]);
    sketch_function("inner", "i limit v:resource", nodes.data, "next:z:0 limit v=resource ^add");
    sketch_function(
        "odd", "i v:resource",
        "zero Const; loop While zero:output:0 i v T=int32,int32,resource cond=below body=inner",
        "^loop");
    sketch_function("even", "i v:resource", "", "");
    text_done(&nodes);
    text_printf(&nodes,
                "one Const value=1; two Const value=2; rest FloorMod i two:output:0 @%s;"
                "if If rest:z:0 i v Tin=int32,resource then_branch=odd else_branch=even @%s;"
                "next AddV2 i one:output:0 @%s",
                on[2], on[3], on[4]);
    sketch_function("outer", "i limit v:resource", nodes.data, "next:z:0 limit v=resource ^if");
    text_done(&nodes);
}

START_TEST(nested_loops_give_the_same_wherever_their_nodes_are)
{
    unsigned seed = 1;

    for (int round = 0; round < 40; round++) {
        const char *on[7];

        for (size_t i = 0; i < ARRAY_SIZE(on); i++)
            on[i] = devices[rand_r(&seed) % ARRAY_SIZE(devices)].name;
        define_nested_loops(on);
        assert_ok(cut(arena_printf(
            sketch_arena(),
            "x _Arg; zero Const; v VarHandleOp shared_name=v @%s; clear AssignVariableOp v zero;"
            "loop While zero x v ^clear T=int32,int32,resource cond=below body=outer @%s;"
            "read ReadVariableOp v ^loop; out _Retval read",
            on[5], on[6])));
        ck_assert_uint_eq(count_ops("While") + count_ops("If"), 0);
        ck_assert_int_eq(run(0), 0);
        ck_assert_int_eq(run(8), 3 + 10 + 21);
    }
}

START_TEST(a_call_may_take_variables_of_two_tasks)
{
    sketch_function("sum", "p:resource q:resource",
                    "a ReadVariableOp p; b ReadVariableOp q;"
                    "sum AddV2 a:value:0 b:value:0",
                    "sum:z:0");
    assert_ok(
        cut("x _Arg; p VarHandleOp shared_name=p @/job:b; q VarHandleOp shared_name=q @/job:c;"
            "set_p AssignVariableOp p x; set_q AssignVariableOp q x; first sum p q ^set_p ^set_q;"
            "second StatefulPartitionedCall q p ^first f=sum Tin=resource,resource Tout=int32;"
            "all AccumulateNV2 first second N=2; out _Retval all"));
    ck_assert_int_eq(run(5), 20);
}

START_TEST(recursion_stays_a_call)
{
    sketch_function("stop", "n", "", "n");
    sketch_function("more", "n",
                    "one Const value=1; less Sub n one:output:0; rest total less:z:0;"
                    "sum AddV2 n rest:out0:0",
                    "sum:z:0");
    sketch_function("total", "n",
                    "if If n n Tin=int32 Tout=int32 then_branch=more else_branch=stop",
                    "if:output:0");
    assert_ok(cut("x _Arg; y total x @/job:b; out _Retval y"));
    ck_assert_uint_eq(count_ops("total"), 1);
    ck_assert_int_eq(run(4), 10);
}

START_TEST(graphs_that_would_hang_are_refused)
{
    assert_error(cut("a Neg b @/job:a; b Neg a @/job:b"), STATUS_INVALID_ARGUMENT, "cycle");
    assert_error(cut("x Const; in Enter x frame_name=f; y AddV2 in x @/job:b"),
                 STATUS_INVALID_ARGUMENT, "'y' has inputs from different loops");
    assert_error(cut("x Const; in Enter x frame_name=f; y Neg in; z Neg y @/job:b"),
                 STATUS_INVALID_ARGUMENT, "no LoopCond");
    assert_error(cut("x Const; in Enter x frame_name=f; y Neg in @/job:c; z Neg in @/job:b"),
                 STATUS_UNIMPLEMENTED, "'in' carries a loop's variable");
    sketch_function("pair", "a b", "", "a");
    assert_error(cut("x Const; y PartitionedCall x f=pair Tin=int32 Tout=int32"),
                 STATUS_INVALID_ARGUMENT, "function pair");
}

START_TEST(any_allocation_may_fail)
{
    define_nested_loops((const char *[]){A, B, C, B, C1});

    struct graph graph =
        sketch_graph("x _Arg; v VarHandleOp @/job:c;"
                     "loop While x x v T=int32,int32,resource cond=below body=outer");
    bool is_spared = false;
    for (long count = 0; !is_spared; count++) {
        mem_fail_after(count);
        struct status *status = cut_graph(graph, true);
        is_spared = mem_fail_after(-1);
        ck_assert_int_eq(status_code(status), is_spared ? STATUS_OK : STATUS_RESOURCE_EXHAUSTED);
        object_unref(status);
    }
}

TEST_SUITE("partition", consumers_on_one_device_share_a_transfer,
           the_devices_of_a_task_can_share_a_part, ports_are_renumbered_in_order,
           a_variable_is_read_after_its_readers_control_inputs,
           deadness_crosses_data_and_control_edges,
           nested_loops_give_the_same_wherever_their_nodes_are,
           a_call_may_take_variables_of_two_tasks, recursion_stays_a_call,
           graphs_that_would_hang_are_refused, any_allocation_may_fail)
