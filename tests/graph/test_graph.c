#include "graph/chains.h"
#include "support/blueprint.h"
#include "support/graphs.h"
#include "support/test.h"

struct flaw {
    const char *text, *words;
};

/* Builds the blueprint's first function if it has any, and otherwise its graph. */
static struct status *build(const struct blueprint *blueprint, struct graph *graph)
{
    const Tensorflow__FunctionDefLibrary *library = blueprint->def->library;

    if (!library->n_function)
        return graph_from_def(blueprint->arena, blueprint->def, NULL, graph);
    return graph_from_function(blueprint->arena, library->function[0], (struct attrs){0}, NULL,
                               graph);
}

static struct status *refusal(struct blueprint blueprint)
{
    struct graph graph;
    struct status *status = build(&blueprint, &graph);

    blueprint_done(&blueprint);
    return status;
}

START_TEST(edges_are_resolved_and_defaults_filled_in)
{
    struct blueprint blueprint = blueprint_of("u = Unique x ^n; x = float [0]; n = NoOp;"
                                              "y = Neg u:1 T=int32");
    struct graph graph;

    assert_ok(build(&blueprint, &graph));
    ck_assert_int_eq(attrs_find(graph.nodes[0].attrs, "out_idx")->type, DT_INT32);
    ck_assert(graph.nodes[0].sources[0].node == 1 && graph.nodes[0].controls[0] == 2);
    ck_assert(graph.nodes[3].sources[0].node == 0 && graph.nodes[3].sources[0].output == 1);
    blueprint_done(&blueprint);
}
END_TEST

START_TEST(a_function_keeps_only_results_and_effects)
{
    struct blueprint blueprint = blueprint_of("def f x:float -> y:float=used:y:0; unused = Abs x;"
                                              "effect = VarHandleOp; used = Neg x; end");
    const char *const ops[] = {"_Arg", "VarHandleOp", "Neg", "_Retval"};
    struct graph graph;

    assert_ok(build(&blueprint, &graph));
    ck_assert_uint_eq(graph.node_count, ARRAY_SIZE(ops));
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
        ck_assert_str_eq(graph.nodes[i].op, ops[i]);
    ck_assert_uint_eq(graph.nodes[3].sources[0].node, 2);
    blueprint_done(&blueprint);
}
END_TEST

/* The most updates in one node of the function. */
static size_t most_stores(const char *text)
{
    struct blueprint blueprint = blueprint_of(text);
    struct graph graph;
    size_t most = 0;

    assert_ok(build(&blueprint, &graph));
    assert_ok(graph_join_chains(blueprint.arena, &graph));
    for (const struct node *node = graph.nodes; node < graph.nodes + graph.node_count; node++)
        if (node->chain)
            most = MAX(most, node->chain->store_count);
    blueprint_done(&blueprint);
    return most;
}

START_TEST(updates_are_joined_unless_something_else_waits_for_one)
{
    ck_assert_uint_eq(most_stores(UPDATE_WITH_SLOT("")), 2);
    ck_assert_uint_eq(most_stores(UPDATE_WITH_SLOT("told = _Send g ^track tensor_name=t;")), 1);
    ck_assert_uint_eq(most_stores(UPDATE_WITH_SLOT("told = _Send new:value:0 tensor_name=t;")), 1);
}
END_TEST

START_TEST(malformed_graphs_and_functions_are_refused)
{
    static const struct flaw flaws[] = {
        {"a = NoOp; a = NoOp", "two nodes are called 'a'"},
        {"a = Neg b", "there is no node 'b'\n\t [[{{node a}}]]"},
        {"a = NoOp ^", "there is no node ''"},
        {"a = Neg", "takes 1 inputs, not 0"},
        {"x = float 1; a = Neg x:1", "output 1 of 'x', which has 1"},
        {"x = float 1; a = Neg x:4294967296", "names no output"},
        {"x = int32 1; a = Neg x", "must be float, but 'x' gives int32"},
        {"x = float 1; a = Assign x x", "must be float_ref"},
        {"a = Placeholder dtype=31", "invalid dtype 31"},
        {"v = VariableV2; a = CheckNumerics v T=&float message=", "invalid dtype 101"},
        {"v = VariableV2; a = OptionalFromValue v Toutput_types=&float", "invalid dtype 101"},
        {"a = Placeholder dtype=-99", "invalid dtype -99"},
        {"a = Placeholder dtype=$T", "no caller gives the attribute 'T'"},
        {"a = Enter", "lacks its attribute 'frame_name'"},
        {"a = AddN", "below its minimum 1"},
        {"def f -> y:float; end", "nothing is returned as 'y'"},
        {"def f x:float -> y:int32=x; end", "must be int32"},
        {"def f x:float -> y:float=x:1; end", "there is no node 'x:1'"},
        {"def f x:float x:float; end", "two nodes are called 'x'"},
        {"def f x:float -> y:float=n:z:0; n = Neg x; end", "has no output z:0"},
        {"def f x:float -> y:float=n:y:1; n = Neg x; end", "has no output y:1"},
        {"def f x:T; end", "in function f: f lacks its attribute 'T'"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(flaws); i++)
        assert_error(refusal(blueprint_of(flaws[i].text)), STATUS_INVALID_ARGUMENT, flaws[i].words);
    assert_error(refusal(blueprint_of("a = Nothing")), STATUS_NOT_FOUND, "neither an op nor");

    struct blueprint blueprint = blueprint_of("");
    blueprint_attr(&blueprint, blueprint_add(&blueprint, "a = Placeholder"), "dtype", "int",
                   span_of("1"));
    assert_error(refusal(blueprint), STATUS_INVALID_ARGUMENT, "must be of the kind type");
}
END_TEST

START_TEST(graphs_are_limited)
{
    struct blueprint blueprint = blueprint_of("a = NoOp");

    blueprint.def->n_node = GRAPH_MAX_NODES + 1; /* it is refused before any is looked at */
    assert_error(refusal(blueprint), STATUS_INVALID_ARGUMENT, "the limit is 10000000");

    assert_ok(refusal(blueprint_of("x = float 1; a = Unpack x num=1000000")));
    assert_error(refusal(blueprint_of("x = float 1; a = Unpack x num=1000001")),
                 STATUS_INVALID_ARGUMENT, "more than 1000000 inputs or outputs");

    blueprint = blueprint_of("a = NoOp");
    for (int i = 0; i < 1001; i++)
        blueprint_attr(&blueprint, blueprint.def->node[0], "_extra", "int", span_of("1"));
    assert_error(refusal(blueprint), STATUS_INVALID_ARGUMENT, "more than 1000 attributes");
}
END_TEST

TEST_SUITE("graph", edges_are_resolved_and_defaults_filled_in,
           a_function_keeps_only_results_and_effects,
           updates_are_joined_unless_something_else_waits_for_one,
           malformed_graphs_and_functions_are_refused, graphs_are_limited)
