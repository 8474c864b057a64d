/* Each allocation of a training step fails in turn. */
#include "base/memory.h"
#include "support/graphs.h"
#include "support/task.h"
#include "support/test.h"

#define ELEMENTS 8

struct outcome {
    const char *variable;
    float before, after[ELEMENTS];
};

static const struct outcome weights = {"weights", 1, {0}};
static const struct outcome table = {"table", 1, {0, 0, 1, 1, 0, 0, 1, 1}};
static const struct outcome sums = {"sums", 0, {4, 4, 0, 0, 4, 4, 0, 0}};

static struct status *run_graph(struct task *task, const struct registered_graph *graph)
{
    struct trial trial;

    trial_start(&trial, task, graph, NULL);
    struct status *status = trial_wait(&trial);
    trial_done(&trial);
    return status;
}

/* The variable must be wholly as it was, or wholly updated. */
static bool was_updated(struct resources *resources, const struct outcome *outcome)
{
    struct tensor *value = test_task_variable(resources, outcome->variable);
    bool is_old = true, is_new = true;

    ck_assert_int_eq(value->count, ELEMENTS);
    for (int i = 0; i < ELEMENTS; i++) {
        is_old &= tensor_real(value, i) == outcome->before;
        is_new &= tensor_real(value, i) == outcome->after[i];
    }
    ck_assert_msg(is_old || is_new, "%s is torn", outcome->variable);
    object_unref(value);
    return is_new;
}

/* Returns whether the failure came. The setup's constants are still held by its graph, so that each
 * update has to copy its variable. */
static bool train(struct task *task, struct span step, long allocations)
{
    struct registered_graph *setup, *graph;

    assert_ok(test_task_register(task, blueprint_of(TRAINING_SETUP), &setup));
    assert_ok(run_graph(task, setup));

    mem_fail_after(allocations);
    struct status *status = test_task_register_bytes(task, step, &graph);
    if (!status)
        status = run_graph(task, graph);
    bool has_failed = !mem_fail_after(-1);

    struct resources *resources = setup->session->device->resources;
    bool dense = was_updated(resources, &weights), sparse = was_updated(resources, &table);
    ck_assert(was_updated(resources, &sums) == sparse);
    if (status)
        assert_error(status, has_failed ? STATUS_RESOURCE_EXHAUSTED : STATUS_OK, "");
    else
        ck_assert(dense && sparse);
    return has_failed;
}

START_TEST(a_failed_step_leaks_nothing_and_tears_no_variable)
{
    struct task *task = test_task_new(NULL, NULL);
    struct blueprint blueprint = blueprint_of(TRAINING_STEP);
    struct buffer step = {0};
    long allocations = 0;

    blueprint_encode(&blueprint, &step);
    size_t before = budget_usage().used;
    for (bool has_failed = true; has_failed; allocations++) {
        has_failed = train(task, buffer_span(&step), allocations);
        test_task_reset(task);
        ck_assert_uint_eq(budget_usage().used, before);
        ck_assert_uint_eq(steps_stats(task->steps).known, 0);
    }
    ck_assert_int_gt(allocations, 100);
    buffer_done(&step);
    blueprint_done(&blueprint);
    task_free(task);
}
END_TEST

START_TEST(a_task_that_cannot_be_made_leaks_nothing)
{
    struct task *task = NULL;
    long allocations = 0;

    while (!task) {
        mem_fail_after(allocations++);
        struct status *status =
            task_new(&(struct task_options){.job = "ps"}, worker_only, NULL, &task);
        assert_error(status, mem_fail_after(-1) ? STATUS_OK : STATUS_RESOURCE_EXHAUSTED, "");
    }
    task_free(task);
    ck_assert_int_gt(allocations, 10);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

TEST_SUITE("allocation", a_failed_step_leaks_nothing_and_tears_no_variable,
           a_task_that_cannot_be_made_leaks_nothing)
