#include "graph/place.h"
#include "support/graph_text.h"
#include "support/test.h"

#define PS0 "/job:ps/replica:0/task:0/device:CPU:0"
#define PS1 "/job:ps/replica:0/task:1/device:CPU:0"
#define WORKER "/job:worker/replica:0/task:0/device:CPU:0"
#define GPU "/job:worker/replica:0/task:0/device:GPU:0"

static const struct device_info devices[] = {{PS1}, {GPU}, {PS0}, {WORKER}};
static struct graph graph;

static struct status *place(const char *nodes, bool is_soft)
{
    graph = graph_of("%s", nodes);
    return graph_place(&graph, &(struct placement){devices, ARRAY_SIZE(devices), 3, is_soft});
}

#define assert_on(name, wanted) ck_assert_str_eq(node_named(&graph, name)->device, wanted)

START_TEST(partial_requests_are_completed)
{
    assert_ok(place(
        "a = NoOp; b = NoOp @/job:ps; c = NoOp @/task:1; d = NoOp @/gpu:0; e = NoOp @/task:0", 0));
    assert_on("a", WORKER);
    assert_on("b", PS0);
    assert_on("c", PS1);
    assert_on("d", GPU);
    assert_on("e", WORKER);
}

START_TEST(a_parameter_server_leaves_data_to_a_worker)
{
    const char *nodes = "n = Placeholder dtype=int64; s = Placeholder dtype=string;"
                        " data = TextLineDataset s s n;"
                        "asked = TextLineDataset s s n @/job:ps; other = NoOp";

    graph = graph_of("%s", nodes);
    assert_ok(graph_place(&graph, &(struct placement){devices, ARRAY_SIZE(devices), 0}));
    assert_on("data", WORKER);
    assert_on("asked", PS1);
    assert_on("other", PS1);
}

START_TEST(a_class_merges_its_requests)
{
    assert_ok(place("a = NoOp @/job:ps; b = NoOp _class=loc:@a,loc:@absent;"
                    "c = NoOp _class=loc:@absent @/task:1",
                    false));
    assert_on("a", PS1);
    assert_on("b", PS1);
    assert_error(place("a = NoOp @/job:ps; b = NoOp _class=loc:@a @/job:worker", true),
                 STATUS_INVALID_ARGUMENT, "nodes 'a' and 'b': one belongs on '/job:ps' and");
}

START_TEST(users_of_state_go_to_it)
{
    assert_ok(
        place("read = ReadVariableOp alias @/job:worker; alias = Identity v T=resource @/gpu:0;"
              "v = VarHandleOp @/job:ps/task:1; r = VariableV2 @/job:ps;"
              "assign = Assign r read @/job:worker; value = Identity r @/job:worker",
              false));
    assert_on("read", PS1);
    assert_on("v", PS1);
    assert_on("assign", PS0);
    assert_on("value", WORKER);
}

START_TEST(variables_are_not_moved_to_meet)
{
    assert_error(place("a = VarHandleOp @/job:ps/task:0; b = VarHandleOp @/job:ps/task:1;"
                       "both = _ReadVariablesOp a b N=2 dtypes=float,float",
                       true),
                 STATUS_INVALID_ARGUMENT, "Cannot colocate");
}

START_TEST(a_pinned_argument_overrides_its_class)
{
    assert_ok(place("v = _Arg index=0 T=resource @" PS1
                    "; read = ReadVariableOp v _class=loc:@v @/job:worker;"
                    "out = _Retval index=0 read",
                    false));
    assert_on("read", PS1);
    assert_on("out", PS1);
}

START_TEST(generators_and_shapes_go_to_their_neighbours)
{
    assert_ok(
        place("one = float 0; shared = float 0; a = AddV2 one shared @/job:ps; shape = Shape a;"
              "b = Neg shared @/task:1; held = float 0 @/job:worker; c = Neg held @/job:ps",
              false));
    assert_on("one", PS0);
    assert_on("shape", PS0);
    assert_on("shared", WORKER);
    assert_on("held", WORKER);
}

START_TEST(soft_placement_gives_up_the_type_first)
{
    const char *nodes = "a = NoOp @/job:ps/task:1/device:GPU:3; b = NoOp @/job:none;"
                        "c = NoOp @/cpu:0; d = NoOp @/gpu:0 _class=loc:@c";

    assert_ok(place(nodes, true));
    assert_on("a", PS1);
    assert_on("b", WORKER);
    assert_on("d", WORKER);
    assert_error(place(nodes, false), STATUS_INVALID_ARGUMENT, "Cannot colocate");
    assert_error(place("v = VarHandleOp @/job:sp", true), STATUS_INVALID_ARGUMENT, "'/job:sp'");
}

START_TEST(bad_requests_are_named)
{
    assert_error(
        place("a = NoOp @/job:ps/task:2", false), STATUS_INVALID_ARGUMENT,
        "operation a: it asks for the unknown device '/job:ps/task:2', and there are " PS1);
    assert_error(place("a = NoOp @ps", true), STATUS_INVALID_ARGUMENT, "'ps' in node 'a'");
}

TEST_SUITE("place", partial_requests_are_completed, a_parameter_server_leaves_data_to_a_worker,
           a_class_merges_its_requests, users_of_state_go_to_it, variables_are_not_moved_to_meet,
           a_pinned_argument_overrides_its_class, generators_and_shapes_go_to_their_neighbours,
           soft_placement_gives_up_the_type_first, bad_requests_are_named)
