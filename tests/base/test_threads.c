/* The pool, timers, cancellation and joins. */
#include <semaphore.h>

#include "base/cancel.h"
#include "base/join.h"
#include "base/pool.h"
#include "base/timer.h"
#include "support/test.h"

#define RANGE 10007

struct splitter {
    struct job job;
    struct pool *pool;
    atomic_uchar visits[RANGE];
};

static void visit(void *context, int64_t begin, int64_t end)
{
    struct splitter *splitter = context;

    while (begin < end)
        splitter->visits[begin++]++;
}

static void split(struct job *job)
{
    struct splitter *splitter = CONTAINER_OF(job, struct splitter, job);

    pool_split(splitter->pool, RANGE, 7, visit, splitter);
}

/* More splits than threads, some from inside the pool: none may wait for a helper that is stuck. */
START_TEST(splits_cover_their_range_once)
{
    static struct splitter splitters[16];
    struct pool *pool;
    size_t wrong = 0;

    assert_ok(pool_new(PACE_COMPUTE, 4, &pool));
    for (size_t i = 0; i < ARRAY_SIZE(splitters); i++) {
        splitters[i].pool = pool;
        splitters[i].job.run = split;
        if (i % 4)
            pool_submit(pool, &splitters[i].job);
        else
            split(&splitters[i].job);
    }
    pool_free(pool);
    for (size_t i = 0; i < ARRAY_SIZE(splitters) * RANGE; i++)
        wrong += splitters[i / RANGE].visits[i % RANGE] != 1;
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

static struct timer alarms[4];
static char rung[8];
static sem_t ringing, may_return;

static void ring(struct timer *timer)
{
    rung[strlen(rung)] = (char)('0' + (timer - alarms));
    sem_post(&ringing);
    sem_wait(&may_return);
}

START_TEST(timers_expire_in_order_unless_stopped)
{
    struct timers *timers;

    sem_init(&ringing, 0, 0);
    sem_init(&may_return, 0, 0);
    assert_ok(timers_new(&timers));
    for (size_t i = 0; i < ARRAY_SIZE(alarms); i++) {
        timer_init(&alarms[i], ring);
        timer_set(timers, &alarms[i], NEVER);
    }
    timer_set(timers, &alarms[0], clock_now() + MILLISECOND);
    sem_wait(&ringing);

    ck_assert(!timer_stop(timers, &alarms[0]));
    timer_set(timers, &alarms[1], 3);
    timer_set(timers, &alarms[2], 2);
    timer_set(timers, &alarms[3], 1);
    ck_assert(timer_stop(timers, &alarms[2]));
    for (int i = 0; i < 3; i++)
        sem_post(&may_return);
    sem_wait(&ringing);
    sem_wait(&ringing);
    timer_stop_and_wait(timers, &alarms[1]);
    ck_assert_str_eq(rung, "031");
    timers_free(timers);
}
END_TEST

struct waiter {
    struct cancel_hook hook;
    atomic_int endings;
};

static struct status first = STATUS_CONSTANT(STATUS_CANCELLED, "first");
static struct status second = STATUS_CONSTANT(STATUS_ABORTED, "second");

static void cancelled(struct cancel_hook *hook, UNUSED struct status *reason)
{
    CONTAINER_OF(hook, struct waiter, hook)->endings++;
}

static void *cancel(void *cancellation)
{
    cancellation_cancel(cancellation, &first);
    return NULL;
}

START_TEST(a_wait_ends_once_however_it_races)
{
    static struct waiter waiters[20000];
    struct cancellation cancellation;
    pthread_t canceller;
    size_t wrong = 0;

    cancellation_init(&cancellation);
    for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
        waiters[i].hook.cancelled = cancelled;
        assert_ok(cancellation_add(&cancellation, &waiters[i].hook));
    }
    ck_assert_int_eq(pthread_create(&canceller, NULL, cancel, &cancellation), 0);
    for (size_t i = 0; i < ARRAY_SIZE(waiters); i += 2)
        waiters[i].endings += cancellation_remove(&cancellation, &waiters[i].hook);
    pthread_join(canceller, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
        wrong += waiters[i].endings != 1;
    ck_assert_uint_eq(wrong, 0);

    ck_assert(!cancellation_cancel(&cancellation, &second));
    assert_error(cancellation_add(&cancellation, &waiters[0].hook), STATUS_CANCELLED, "first");
    cancellation_done(&cancellation);
}
END_TEST

START_TEST(a_join_ends_once_with_its_first_failure)
{
    struct join join;

    join_begin(&join);
    join_add(&join, 2);
    ck_assert(!join_leave(&join, &first) && !join_leave(&join, &second));
    ck_assert(join_try_add(&join) && !join_leave(&join, NULL));
    ck_assert(join_leave(&join, NULL) && !join_try_add(&join));
    ck_assert_ptr_eq(join.failure, &first);
}

START_TEST(a_relay_passes_a_cancellation_on_until_it_is_removed)
{
    struct cancellation source, target, spared;
    struct relay kept = {&target}, removed = {&spared};

    cancellation_init(&source);
    cancellation_init(&target);
    cancellation_init(&spared);
    assert_ok(relay_add(&kept, &source));
    assert_ok(relay_add(&removed, &source));
    relay_remove(&removed);
    cancellation_cancel(&source, &first);
    relay_remove(&kept);
    ck_assert(cancellation_reason(&target) == &first && !cancellation_reason(&spared));
}

TEST_SUITE("threads", splits_cover_their_range_once, timers_expire_in_order_unless_stopped,
           a_wait_ends_once_however_it_races, a_join_ends_once_with_its_first_failure,
           a_relay_passes_a_cancellation_on_until_it_is_removed)
