#include "base/memory.h"
#include "support/graphs.h"
#include "support/task.h"
#include "support/test.h"

#define DEAD INT64_MIN

enum ending {
    AWAIT,
    CANCEL
};

static int64_t take_result(const struct trial *trial)
{
    struct tensor *tensor;

    assert_ok(step_take(trial->step, span_of(BLUEPRINT_KEY("result")), &tensor));
    int64_t result = tensor ? tensor_integer(tensor, 0) : DEAD;
    object_unref(tensor);
    return result;
}

/* Consumes the blueprint. Whatever happens, all memory must be given back. */
static struct status *run_blueprint(struct blueprint blueprint, enum ending ending, int64_t *result)
{
    struct task *task = test_task_new(NULL, NULL);
    struct registered_graph *graph;
    struct trial trial;
    size_t before = budget_usage().used;
    struct buffer bytes = {0};

    blueprint_encode(&blueprint, &bytes);
    struct status *status = test_task_register_bytes(task, buffer_span(&bytes), &graph);
    buffer_done(&bytes);
    if (!status) {
        trial_start(&trial, task, graph, NULL);
        if (ending == CANCEL) {
            test_task_settle(task);
            trial_cancel(&trial);
        }
        status = trial_wait(&trial);
        if (!status && result)
            *result = take_result(&trial);
        trial_done(&trial);
    }
    test_task_reset(task);
    ck_assert_uint_eq(budget_usage().used, before);
    blueprint_done(&blueprint);
    task_free(task);
    return status;
}

static int64_t result_of_blueprint(struct blueprint blueprint)
{
    int64_t result = 0;

    assert_ok(run_blueprint(blueprint, AWAIT, &result));
    return result;
}

static int64_t result_of(const char *text)
{
    return result_of_blueprint(blueprint_of(text));
}

static struct status *failure_of(const char *text, enum ending ending)
{
    return run_blueprint(blueprint_of(text), ending, NULL);
}

START_TEST(loops_branches_and_calls_give_their_results)
{
    ck_assert_int_eq(result_of(COUNTING_LOOP(0)), 0);
    ck_assert_int_eq(result_of(COUNTING_LOOP(1000)), 1000);
    ck_assert_int_eq(result_of(NESTED_LOOPS), 31);
    ck_assert_int_eq(result_of(CONDITIONAL(0)), -7);
    ck_assert_int_eq(result_of(CONDITIONAL(1)), 49);
    ck_assert_int_eq(result_of(FUNCTIONAL_LOOP), 128);
    ck_assert_int_eq(result_of(GENERIC_CALL), 9);
}
END_TEST

/* "gate:1" is dead. */
#define GATE NUMBERS(5) "no = bool 0; gate = Switch zero no T=int32; dead = Neg gate:1 T=int32;"

START_TEST(deadness_spreads_until_a_merge_or_a_trigger)
{
    ck_assert_int_eq(result_of(GATE RESULT("dead")), DEAD);
    ck_assert_int_eq(result_of(GATE RESULT("one ^dead")), DEAD);
    ck_assert_int_eq(result_of(GATE "t = ControlTrigger ^dead;" RESULT("one ^t")), 1);
    ck_assert_int_eq(result_of(GATE "m = Merge dead gate:1 T=int32;" RESULT("m")), DEAD);
    ck_assert_int_eq(result_of(GATE "m = Merge dead limit T=int32;" RESULT("m:1")), 1);
    ck_assert_int_eq(
        result_of(GATE BY_ONE("a", "dead", "limit") "m = Merge a_out dead one T=int32;"
                                                    "t = ControlTrigger ^a_out;" RESULT("m:1 ^t")),
        2);
    ck_assert_int_eq(result_of(GATE "s = _Send dead T=int32 tensor_name=x;"
                                    "r = _Recv tensor_type=int32 tensor_name=x;" RESULT("r")),
                     DEAD);
}
END_TEST

START_TEST(cycles_and_stray_loop_nodes_are_refused)
{
    static const char *const flaws[][2] = {
        {"a = NoOp ^b; b = NoOp ^a", "cycle that is not a loop"},
        {"a = Neg a", "cycle that is not a loop"},
        {"x = float 1; m = Merge x n; n = Neg m", "cycle that is not a loop"},
        {"x = float 1; a = Exit x", "cannot be outside a loop"},
        {"m = Merge n; n = NextIteration m", "cannot be outside a loop"},
        {"x = float 1; e = Enter x frame_name=f; a = AddV2 e x", "from different loops"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(flaws); i++)
        assert_error(failure_of(flaws[i][0], AWAIT), STATUS_INVALID_ARGUMENT, flaws[i][1]);
}
END_TEST

START_TEST(calls_are_checked_against_their_callees)
{
#define CALLING(attrs) "def f x:int32 -> y:int32=x; end; x = float 1; c = PartitionedCall x " attrs
    assert_error(failure_of(CALLING("Tin=float Tout=int32 f=f"), AWAIT), STATUS_INVALID_ARGUMENT,
                 "is float, but the graph declares int32");
    assert_error(failure_of(CALLING("Tin=float Tout= f=f"), AWAIT), STATUS_INVALID_ARGUMENT,
                 "gives 1 results, not 1 and 0");
    assert_error(failure_of(CALLING("Tin=float Tout= f=g"), AWAIT), STATUS_NOT_FOUND, "g is not");
}
END_TEST

static struct blueprint chain_of_calls(int depth)
{
    struct blueprint blueprint = blueprint_of("def f1 x:int32 -> y:int32=x; end");

    for (int i = 2; i <= depth; i++)
        blueprint_add(&blueprint, "def f%d x:int32 -> y:int32=c:y:0; c = f%d x; end", i, i - 1);
    blueprint_add(&blueprint, "x = int32 5; c = f%d x;" RESULT("c"), depth);
    return blueprint;
}

START_TEST(call_depth_is_limited)
{
    ck_assert_int_eq(result_of_blueprint(chain_of_calls(RUN_MAX_DEPTH)), 5);
    assert_error(run_blueprint(chain_of_calls(RUN_MAX_DEPTH + 1), AWAIT, NULL),
                 STATUS_INVALID_ARGUMENT, "nested more than 1000 deep");
}
END_TEST

static struct blueprint nested_optionals(int depth)
{
    struct blueprint blueprint = blueprint_of("o1 = OptionalNone");

    for (int i = 2; i <= depth; i++)
        blueprint_add(&blueprint, "o%d = OptionalFromValue o%d Toutput_types=variant", i, i - 1);
    blueprint_add(&blueprint, "one = int32 1;" RESULT("one ^o%d"), depth);
    return blueprint;
}

START_TEST(variants_and_names_are_limited)
{
    struct blueprint named = blueprint_of("");

    ck_assert_int_eq(result_of_blueprint(nested_optionals(32)), 1);
    assert_error(run_blueprint(nested_optionals(33), AWAIT, NULL), STATUS_INVALID_ARGUMENT,
                 "nest more than 32 deep");

    blueprint_add(&named, "v = VarHandleOp shared_name=%016384d", 0);
    assert_error(run_blueprint(named, AWAIT, NULL), STATUS_INVALID_ARGUMENT,
                 "longer than 16384 bytes");
}
END_TEST

START_TEST(a_handle_holds_only_text)
{
    assert_error(failure_of("v = VarHandleOp shared_name=\xff", AWAIT), STATUS_INVALID_ARGUMENT,
                 "not UTF-8");
    assert_error(failure_of("v = VarHandleOp container=\xff", AWAIT), STATUS_INVALID_ARGUMENT,
                 "not UTF-8");
}
END_TEST

START_TEST(branching_recursion_meets_the_memory_limit)
{
    struct blueprint blueprint = blueprint_of("def f x:float -> y:float=s:z:0; a = f x; b = f x;"
                                              "s = AddV2 a:y:0 b:y:0; end; x = float 1; c = f x");

    budget_set_limit(16 * MIB);
    assert_error(run_blueprint(blueprint, AWAIT, NULL), STATUS_RESOURCE_EXHAUSTED,
                 "server.memory_limit");
}
END_TEST

/* Each of these would overflow the stack of code that recursed over nodes, loops or functions. */
START_TEST(long_chains_need_no_stack)
{
    const int length = 20000;
    struct blueprint blueprint = blueprint_of("in0 = int32 3");

    for (int i = 1; i <= length; i++)
        blueprint_add(&blueprint,
                      "in%d = Enter in%d T=int32 frame_name=f; out%d = Exit %s%d T=int32", i, i - 1,
                      i, i < length ? "out" : "in", MIN(i + 1, length));
    blueprint_add(&blueprint, RESULT("out1"));
    ck_assert_int_eq(result_of_blueprint(blueprint), 3);

    assert_error(run_blueprint(chain_of_calls(length), AWAIT, NULL), STATUS_INVALID_ARGUMENT,
                 "nested more than");
}
END_TEST

/* All are entered before any ends. A search among them for each Enter would be quadratic. */
START_TEST(many_loops_run_side_by_side)
{
    const int count = 20000;
    struct blueprint blueprint = blueprint_of("x = int32 3");

    for (int i = 0; i < count; i++)
        blueprint_add(&blueprint, "in%d = Enter x T=int32 frame_name=%d; out%d = Exit in%d T=int32",
                      i, i, i, i);
    blueprint_add(&blueprint, RESULT("out%d"), count - 1);
    ck_assert_int_eq(result_of_blueprint(blueprint), 3);
}
END_TEST

/* Written out, this tensor would have 10^12 unset elements. */
START_TEST(encoding_a_vast_variant_stops_at_the_memory_limit)
{
    budget_set_limit(64 * MIB);
    assert_error(
        failure_of("size = int32 1000000; any = int32 -1;"
                   "list = TensorListReserve any size shape_type=int32;"
                   "lists = Fill size list T=variant; text = TensorSummary lists T=variant",
                   AWAIT),
        STATUS_RESOURCE_EXHAUSTED, "server.memory_limit");
}
END_TEST

START_TEST(cancellation_ends_whatever_waits_or_spins)
{
    static const char *const endless[] = {
        ENDLESS_DEQUEUE,
        "r = _Recv tensor_name=never",
        NUMBERS(1) LOOP("a", "zero", "limit", "a_nothing") "a_nothing = ZerosLike a_body T=int32",
        "def yes -> y:bool=t:output:0; t = bool 1; end; def idle; end;"
        "w = While T= cond=yes body=idle",
    };

    for (size_t i = 0; i < ARRAY_SIZE(endless); i++)
        assert_error(failure_of(endless[i], CANCEL), STATUS_CANCELLED, "given up");
}
END_TEST

START_TEST(the_first_failure_ends_the_other_waits)
{
    assert_error(failure_of(ENDLESS_DEQUEUE "r = _Recv tensor_name=never;"
                                            "unfed = Placeholder ^queue",
                            AWAIT),
                 STATUS_INVALID_ARGUMENT, "[[{{node unfed}}]]");
}
END_TEST

TEST_SUITE("run", loops_branches_and_calls_give_their_results,
           deadness_spreads_until_a_merge_or_a_trigger, cycles_and_stray_loop_nodes_are_refused,
           calls_are_checked_against_their_callees, call_depth_is_limited,
           variants_and_names_are_limited, a_handle_holds_only_text,
           branching_recursion_meets_the_memory_limit, long_chains_need_no_stack,
           many_loops_run_side_by_side, encoding_a_vast_variant_stops_at_the_memory_limit,
           cancellation_ends_whatever_waits_or_spins, the_first_failure_ends_the_other_waits)
