/* Steps, their rendezvous, the drain, and the response cache in front of them. */
#include <stdio.h>

#include "base/memory.h"
#include "support/task.h"
#include "support/test.h"

#define KEY span_of("key")

static struct task *task;
static struct tensor *seven;

struct asker {
    struct cached_receive wait;
    int answers;
    enum status_code code;
    const struct tensor *tensor;
};

static void answered(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct asker *asker = CONTAINER_OF(receive, struct asker, wait.receive);

    asker->answers++;
    asker->code = status_code(status);
    asker->tensor = tensor;
    object_unref(status);
    object_unref(tensor);
}

static void ask(struct asker *asker, int64_t step_id, int64_t request_id)
{
    *asker = (struct asker){.wait = {.receive = {.key = KEY, .done = answered},
                                     .label = "test",
                                     .request_id = request_id,
                                     .step_id = step_id}};
    response_cache_receive(task->response_cache, &asker->wait);
}

#define assert_answer(asker, expected)                                                             \
    ck_assert((asker).answers == 1 && (asker).code == (expected) &&                                \
              (asker).tensor == ((expected) == STATUS_OK ? seven : NULL))

static struct status *visit(int64_t id, bool sends)
{
    struct step *step;

    TRY(steps_enter(task->steps, id, 0, &step));
    struct status *status = sends ? step_send(step, KEY, seven) : NULL;
    step_leave(step);
    object_unref(step);
    return status;
}

static void begin(void)
{
    assert_ok(task_new(&(struct task_options){.job = "ps"}, worker_only, NULL, &task));
    assert_ok(tensor_of(DT_INT32, SHAPE_SCALAR, &(int32_t){7}, &seven));
}

static void end(void)
{
    ck_assert_uint_eq(steps_stats(task->steps).receives_waiting, 0);
    task_free(task);
    object_unref(seven);
    ck_assert_uint_eq(budget_usage().used, 0);
}

START_TEST(each_tensor_meets_one_receive_whichever_is_first)
{
    struct asker early, withdrawn, late, extra;

    begin();
    ask(&withdrawn, 1, 0);
    ask(&early, 1, 0);
    ck_assert(response_cache_withdraw(task->response_cache, &withdrawn.wait));
    assert_ok(visit(1, true));
    assert_answer(early, STATUS_OK);
    ck_assert(!response_cache_withdraw(task->response_cache, &early.wait));

    assert_ok(visit(1, true));
    ask(&late, 1, 0);
    assert_answer(late, STATUS_OK);
    ask(&extra, 1, 0);
    ck_assert(!extra.answers && !withdrawn.answers);

    task_clean_up_step(task, 1);
    assert_answer(extra, STATUS_ABORTED);
    ask(&extra, 1, 0);
    assert_answer(extra, STATUS_ABORTED);
    end();
}
END_TEST

START_TEST(a_drain_admits_only_steps_that_have_begun)
{
    struct asker of_begun, of_unbegun;

    begin();
    assert_ok(visit(1, true));
    ask(&of_unbegun, 2, 0);
    steps_drain(task->steps);
    assert_answer(of_unbegun, STATUS_UNAVAILABLE);
    assert_error(visit(3, false), STATUS_UNAVAILABLE, "draining");
    assert_ok(visit(1, false));
    ask(&of_begun, 1, 0);
    assert_answer(of_begun, STATUS_OK);
    ck_assert_uint_eq(steps_in_flight(task->steps), 0);

    steps_resume(task->steps);
    assert_error(visit(2, false), STATUS_UNAVAILABLE, "draining");
    assert_error(visit(3, false), STATUS_UNAVAILABLE, "draining");
    assert_ok(visit(4, false));
    end();
}
END_TEST

START_TEST(a_cut_aborts_all_but_lasting_steps)
{
    struct step *running, *lasting;
    struct asker asker;

    begin();
    assert_ok(steps_enter(task->steps, 1, 0, &running));
    assert_ok(steps_open_lasting(task->steps, 2, &lasting));
    ask(&asker, 1, 0);
    ck_assert_uint_eq(steps_cut(task->steps), 1);
    assert_answer(asker, STATUS_UNAVAILABLE);
    assert_error(step_send(running, KEY, seven), STATUS_UNAVAILABLE, "timed out");
    assert_ok(step_send(lasting, KEY, seven));
    step_leave(running);
    object_unref(running);
    object_unref(lasting);
    end();
}
END_TEST

static bool is_connected(void *is_up, UNUSED uint64_t connection, UNUSED int64_t last_used,
                         UNUSED bool is_partial)
{
    return *(bool *)is_up;
}

static void expire(int64_t idle_since, bool is_up)
{
    struct buffer ids = {0};

    steps_expire(task->steps, &(struct step_expiry){idle_since, is_connected, &is_up}, &ids);
    buffer_done(&ids);
}

START_TEST(only_abandoned_steps_expire)
{
    struct asker asker;

    begin();
    assert_ok(visit(1, true));
    ask(&asker, 2, 0);
    expire(NEVER, true);
    expire(0, false);
    ck_assert_uint_eq(steps_stats(task->steps).expired, 0);
    expire(NEVER, false);
    ck_assert_uint_eq(steps_stats(task->steps).expired, 1);
    ck_assert(object_is_unique(seven));
    assert_ok(visit(2, true));
    assert_answer(asker, STATUS_OK);
    end();
}
END_TEST

START_TEST(a_repeated_request_is_refused_without_the_cache)
{
    struct asker first, repeat;

    begin();
    ask(&first, 1, 10);
    ask(&repeat, 1, 10);
    assert_answer(repeat, STATUS_ABORTED);
    assert_ok(visit(1, true));
    assert_answer(first, STATUS_OK);
    end();
}
END_TEST

START_TEST(the_cache_answers_repeats_until_acknowledged)
{
    struct asker dropped, first, joined, repeat;

    begin();
    response_cache_configure(task->response_cache, true, MIB);
    ask(&dropped, 1, 10);
    ck_assert(response_cache_withdraw(task->response_cache, &dropped.wait));
    ask(&first, 1, 10);
    ask(&joined, 1, 10);
    assert_ok(visit(1, true));
    ask(&repeat, 1, 10);
    assert_answer(first, STATUS_OK);
    assert_answer(joined, STATUS_OK);
    assert_answer(repeat, STATUS_OK);
    ck_assert_int_eq(dropped.answers, 0);

    response_cache_acknowledge(task->response_cache, 10);
    ck_assert(object_is_unique(seven));
    ask(&repeat, 1, 10);
    assert_answer(repeat, STATUS_ABORTED);
    end();
}
END_TEST

START_TEST(the_cache_is_bounded_and_forgets_with_the_step)
{
    struct asker asker;

    begin();
    response_cache_configure(task->response_cache, true, 4 * KIB);
    for (int id = 1; id <= 100; id++) {
        assert_ok(visit(1, true));
        ask(&asker, 1, id);
        assert_answer(asker, STATUS_OK);
    }
    struct cache_stats stats = response_cache_stats(task->response_cache);
    ck_assert(stats.bytes <= 4 * KIB && stats.entries && stats.entries + stats.evictions == 100);

    task_clean_up_step(task, 1);
    stats = response_cache_stats(task->response_cache);
    ck_assert(!stats.entries && !stats.bytes && object_is_unique(seven));
    end();
}
END_TEST

START_TEST(steps_are_limited)
{
    size_t refused = 0;

    begin();
    for (int64_t id = 0; id < STEPS_MAX; id++)
        refused += visit(id, false) != NULL;
    ck_assert_uint_eq(refused, 0);
    assert_error(visit(-1, false), STATUS_RESOURCE_EXHAUSTED, "1000000 steps have not been");
    task_clean_up_step(task, 0);
    assert_ok(visit(-1, false));
    end();
}
END_TEST

static struct status *create_session(int number)
{
    char handle[16];

    snprintf(handle, sizeof handle, "%d", number);
    return worker_create_session(task, &(struct session_spec){.handle = handle},
                                 &(struct session_maker){""});
}

START_TEST(sessions_are_limited)
{
    size_t refused = 0;

    begin();
    for (int i = 0; i < 100000; i++)
        refused += create_session(i) != NULL;
    ck_assert_uint_eq(refused, 0);
    assert_error(create_session(-1), STATUS_RESOURCE_EXHAUSTED, "100000");
    worker_delete_session(task, "0");
    assert_ok(create_session(-1));
    end();
}
END_TEST

TEST_SUITE("steps", each_tensor_meets_one_receive_whichever_is_first,
           a_drain_admits_only_steps_that_have_begun, a_cut_aborts_all_but_lasting_steps,
           only_abandoned_steps_expire, a_repeated_request_is_refused_without_the_cache,
           the_cache_answers_repeats_until_acknowledged,
           the_cache_is_bounded_and_forgets_with_the_step, steps_are_limited, sessions_are_limited)
