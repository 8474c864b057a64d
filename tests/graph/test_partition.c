/* Lowers, places and partitions graphs, and runs the parts as functions over one rendezvous. */
#include <semaphore.h>
#include <stdlib.h>

#include "base/memory.h"
#include "graph/lower.h"
#include "graph/partition.h"
#include "kernels/flow/edge.h"
#include "kernels/registry.h"
#include "support/graph_text.h"
#include "support/task.h"
#include "support/test.h"

#define A "/job:a/replica:0/task:0/device:CPU:0"
#define B "/job:b/replica:0/task:0/device:CPU:0"
#define C "/job:c/replica:0/task:0/device:CPU:0"
#define LOWERED "_lower_using_switch_merge=true"
#define C1 "/job:c/replica:0/task:0/device:CPU:1"

static const struct device_info devices[] = {{A, 1}, {B, 2}, {C, UINT64_MAX}, {C1, 4}};
static struct part *parts;
static size_t part_count;
static struct step *step;

static struct status *cut_graph(struct graph graph, bool by_device)
{
    TRY(graph_lower(test_arena(), test_library(), &graph, false, NULL));
    TRY(graph_place(&graph, &(struct placement){devices, ARRAY_SIZE(devices)}));
    return graph_partition(test_arena(), &graph,
                           &(struct partitioning){devices, ARRAY_SIZE(devices), by_device}, &parts,
                           &part_count);
}

static struct status *cut(const char *nodes)
{
    return cut_graph(graph_of("%s", nodes), true);
}

static size_t count_ops(const char *op)
{
    size_t count = 0;

    for (const struct part *part = parts; part < parts + part_count; part++)
        for (size_t i = 0; i < part->graph.node_count; i++)
            count += string_equal(part->graph.nodes[i].op, op);
    return count;
}

struct local_receive {
    struct receive receive;
    struct kernel_call *call;
};

static void received(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct kernel_call *call = CONTAINER_OF(receive, struct local_receive, receive)->call;

    call->outputs[0] = tensor;
    kernel_finish(call, status);
}

static struct status *receive_locally(struct kernel_call *call)
{
    struct local_receive *pending;
    struct span key;

    TRY(edge_key(call->state, call, &key));
    TRY(kernel_scratch(call, 1, sizeof *pending, &pending));
    *pending = (struct local_receive){
        {.key = key, .cancellation = call->cancellation, .done = received}, call};
    step_receive(step, &pending->receive);
    return KERNEL_PENDING;
}

/* Every part runs in this task, whichever it was placed on. */
static const struct kernel *find_local_kernel(const char *op)
{
    static struct kernel receive;

    if (!string_equal(op, "_Recv"))
        return kernel_find(op);
    if (!receive.run) {
        receive = *kernel_find(op);
        receive.run = receive_locally;
    }
    return &receive;
}

static void part_ended(void *semaphore, struct status *status)
{
    assert_ok(status);
    sem_post(semaphore);
}

struct awaited {
    struct compilation compilation;
    struct plan *plan;
    sem_t done;
};

static void compiled(struct compilation *compilation, struct status *status, struct plan *plan)
{
    struct awaited *awaited = CONTAINER_OF(compilation, struct awaited, compilation);

    assert_ok(status);
    awaited->plan = plan;
    sem_post(&awaited->done);
}

static struct plan *compile(struct functions *functions, const struct part *part)
{
    Tensorflow__FunctionDef *function;
    struct awaited awaited = {{functions, part->device->name, .done = compiled}};

    assert_ok(part_to_function(test_arena(), part, part->device->name, &function));
    assert_ok(library_add(test_library(), function, test_arena()));
    sem_init(&awaited.done, 0, 0);
    functions_compile(&awaited.compilation);
    ck_assert_int_eq(sem_wait(&awaited.done), 0);
    assert_ok(arena_adopt(test_arena(), awaited.plan));
    return awaited.plan;
}

/* Of a graph with one argument and one result. */
static int run(float argument)
{
    static struct task *task;
    static int64_t id;
    struct tensor *input, *output = NULL;
    struct session *session;
    struct functions *functions;
    sem_t ended;

    if (!task)
        task = test_task_new(NULL, find_local_kernel);
    assert_ok(session_new(task, &(struct session_spec){"", .isolated = true}, &session));
    assert_ok(functions_new(session->device, test_library(), &functions));
    assert_ok(steps_open_lasting(task->steps, ++id, &step));
    assert_ok(tensor_of(DT_FLOAT, &(struct shape){0}, &argument, &input));

    struct run_scope scope = session_scope(session, step, functions);
    sem_init(&ended, 0, 0);
    for (size_t i = 0; i < part_count; i++)
        run_start(&(struct run_request){compile(scope.functions, &parts[i]), &scope, NULL, &input,
                                        &output, .done = part_ended, .context = &ended});
    for (size_t i = 0; i < part_count; i++)
        sem_wait(&ended);

    ck_assert_ptr_nonnull(output);
    int result = (int)tensor_real(output, 0);
    object_unref(output);
    object_unref(input);
    steps_clean_up(task->steps, id);
    object_unref(step);
    object_unref(scope.functions);
    object_unref(session);
    return result;
}

START_TEST(consumers_on_one_device_share_a_transfer)
{
    assert_ok(cut("x = _Arg index=0; p = Neg x @/job:b; q = Mul x x @/job:b; r = AddV2 p q @/job:b;"
                  "s = AddV2 r x @/job:c; out = _Retval index=0 s"));
    ck_assert_uint_eq(part_count, 3);
    ck_assert_uint_eq(count_ops("_Recv"), 3);
    ck_assert_int_eq(run(7), 49);
}

START_TEST(the_devices_of_a_task_can_share_a_part)
{
    struct graph graph =
        graph_of("x = _Arg index=0 @" C "; y = Neg x @" C1 "; out = _Retval index=0 y");

    assert_ok(cut_graph(graph, false));
    ck_assert_uint_eq(part_count, 1);
    ck_assert_int_eq(run(7), -7);
}

START_TEST(ports_are_renumbered_in_order)
{
    assert_ok(cut("z = _Arg index=2 @" B "; y = _Arg index=1 @" A "; x = _Arg index=0 @" B ";"
                  "p = _Retval y index=0; q = _Retval z index=1"));
    ck_assert_ptr_eq(parts[0].device, &devices[1]);
    ck_assert_uint_eq(parts[0].argument_count, 2);
    ck_assert_uint_eq(parts[0].arguments[1], 2);
    ck_assert_uint_eq(parts[0].results[0], 1);
    ck_assert_int_eq(attrs_find(node_named(&parts[0].graph, "z")->attrs, "index")->i, 1);
}

START_TEST(a_variable_is_read_after_its_readers_control_inputs)
{
    assert_ok(cut("x = _Arg index=0; v = VariableV2 @/job:b; set = Assign v x validate_shape=false;"
                  "read = Identity v ^set @/job:c; out = _Retval index=0 read"));

    const struct graph *reader = &parts[part_count - 1].graph;
    ck_assert_uint_eq(reader->nodes[node_named(reader, "read")->sources[0].node].control_count, 1);
}

START_TEST(deadness_crosses_data_and_control_edges)
{
    assert_ok(
        cut("x = _Arg index=0; zero = float 0; test = Less x zero; choice = Switch x test;"
            "minus = Neg choice:1 @/job:b; pivot = Identity choice; five = float 5 ^pivot @/job:c;"
            "merge = Merge minus five N=2; out = _Retval index=0 merge"));
    ck_assert_int_eq(run(-3), 3);
    ck_assert_int_eq(run(3), 5);
}

/* For each i below the limit: adds 0 + ... + (i - 1) to the variable if i is odd. */
static void define_nested_loops(const char *const *on)
{
    graph_of(
        "def below i:float limit:float v:resource -> is:bool=less:z:0; less = Less i limit; end;"
        "def inner i:float limit:float v:resource ->"
        "    j:float=next:z:0 same:float=limit w:resource=v ^add;"
        "add = AssignAddVariableOp v i; one = float 1 @%s; next = AddV2 i one:output:0 @%s; end;"
        "def odd i:float v:resource -> ^loop; zero = float 0;"
        "loop = While zero:output:0 i v T=float,float,resource " LOWERED
        " cond=below body=inner; end;"
        "def even i:float v:resource; end;"
        "def outer i:float limit:float v:resource ->"
        "    j:float=next:z:0 same:float=limit w:resource=v ^if;"
        "one = float 1; two = float 2; rest = FloorMod i two:output:0 @%s;"
        "if = If rest:z:0 i v Tin=float,resource Tout= " LOWERED
        " then_branch=odd else_branch=even @%s;"
        "next = AddV2 i one:output:0 @%s; end",
        on[0], on[1], on[2], on[3], on[4]);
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
            test_arena(),
            "x = _Arg index=0; zero = float 0; v = VarHandleOp shared_name=v @%s; clear = "
            "AssignVariableOp v zero;"
            "loop = While zero x v ^clear T=float,float,resource " LOWERED
            " cond=below body=outer @%s;"
            "read = ReadVariableOp v ^loop; out = _Retval index=0 read",
            on[5], on[6])));
        ck_assert_uint_eq(count_ops("While") + count_ops("If"), 0);
        ck_assert_int_eq(run(0), 0);
        ck_assert_int_eq(run(8), 3 + 10 + 21);
    }
}

START_TEST(a_call_may_take_variables_of_two_tasks)
{
    graph_of("def sum p:resource q:resource -> total:float=sum:z:0; a = ReadVariableOp p;"
             "b = ReadVariableOp q; sum = AddV2 a:value:0 b:value:0; end");
    assert_ok(cut(
        "x = _Arg index=0; p = VarHandleOp shared_name=p @/job:b; q = VarHandleOp shared_name=q "
        "@/job:c;"
        "set_p = AssignVariableOp p x; set_q = AssignVariableOp q x; first = sum p q ^set_p ^set_q;"
        "second = StatefulPartitionedCall q p ^first f=sum Tin=resource,resource Tout=float;"
        "all = AccumulateNV2 first second N=2; out = _Retval index=0 all"));
    ck_assert_int_eq(run(5), 20);
}

START_TEST(recursion_stays_a_call)
{
    graph_of("def stop n:float -> same:float=n; end;"
             "def more n:float -> out:float=sum:z:0; one = float 1; less = Sub n one:output:0;"
             "rest = total less:z:0; sum = AddV2 n rest:out:0; end;"
             "def total n:float -> out:float=if:output:0;"
             "if = If n n Tin=float Tout=float " LOWERED " then_branch=more else_branch=stop; end");
    assert_ok(cut("x = _Arg index=0; y = total x @/job:b; out = _Retval index=0 y"));
    ck_assert_uint_eq(count_ops("total"), 1);
    ck_assert_int_eq(run(4), 10);
}

START_TEST(graphs_that_would_hang_are_refused)
{
    assert_error(cut("a = Neg b @/job:a; b = Neg a @/job:b"), STATUS_INVALID_ARGUMENT, "cycle");
    assert_error(cut("x = float 0; in = Enter x frame_name=f; y = AddV2 in x @/job:b"),
                 STATUS_INVALID_ARGUMENT, "'y' has inputs from different loops");
    assert_error(cut("x = float 0; in = Enter x frame_name=f; y = Neg in; z = Neg y @/job:b"),
                 STATUS_INVALID_ARGUMENT, "no LoopCond");
    assert_error(
        cut("x = float 0; in = Enter x frame_name=f; y = Neg in @/job:c; z = Neg in @/job:b"),
        STATUS_UNIMPLEMENTED, "'in' carries a loop's variable");
    graph_of("def pair a:float b:float -> first:float=a; end");
    assert_error(cut("x = float 0; y = PartitionedCall x f=pair Tin=float Tout=float"),
                 STATUS_INVALID_ARGUMENT, "function pair");
}

START_TEST(any_allocation_may_fail)
{
    define_nested_loops((const char *[]){A, B, C, B, C1});

    struct graph graph =
        graph_of("x = _Arg index=0; v = VarHandleOp @/job:c;"
                 "loop = While x x v T=float,float,resource " LOWERED " cond=below body=outer");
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
