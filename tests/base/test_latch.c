#include "base/latch.h"
#include "support/test.h"

#define THREADS 4
#define ROUNDS 5000

static void note_turn(UNUSED struct latch_waiter *waiter)
{
}

static void join_line(struct latch *latch, struct latch_waiter *waiter, enum latch_mode mode)
{
    *waiter = (struct latch_waiter){.mode = mode, .woken = note_turn};
    ck_assert(!latch_try(latch, mode, false));
    ck_assert(latch_enqueue(latch, waiter, false));
}

static void take_turn(struct latch *latch, struct latch_waiter *waiter)
{
    ck_assert_int_eq(waiter->state, WAITER_HAS_TURN);
    ck_assert(latch_try(latch, waiter->mode, true));
    latch_end_turn(latch, waiter);
}

START_TEST(readers_do_not_overtake_a_writer_and_then_go_together)
{
    struct latch_waiter writer, readers[2];
    struct latch latch;

    latch_init(&latch);
    ck_assert(latch_try(&latch, LATCH_SHARED, false));
    join_line(&latch, &writer, LATCH_EXCLUSIVE);
    join_line(&latch, &readers[0], LATCH_SHARED);
    join_line(&latch, &readers[1], LATCH_SHARED);
    latch_release(&latch);
    take_turn(&latch, &writer);
    ck_assert_int_eq(readers[0].state, WAITER_IN_LINE);
    latch_release(&latch);
    take_turn(&latch, &readers[1]);
    take_turn(&latch, &readers[0]);
    ck_assert(!latch_try(&latch, LATCH_EXCLUSIVE, true));
    latch_done(&latch);
}
END_TEST

START_TEST(one_who_withdraws_or_wastes_a_turn_lets_the_next_go)
{
    struct latch_waiter withdrawn, wasteful, last;
    struct latch latch;

    latch_init(&latch);
    ck_assert(latch_try(&latch, LATCH_EXCLUSIVE, false));
    join_line(&latch, &withdrawn, LATCH_EXCLUSIVE);
    join_line(&latch, &wasteful, LATCH_EXCLUSIVE);
    join_line(&latch, &last, LATCH_SHARED);
    ck_assert(latch_withdraw(&latch, &withdrawn));
    latch_release(&latch);
    ck_assert(!latch_withdraw(&latch, &wasteful));
    latch_end_turn(&latch, &wasteful);
    take_turn(&latch, &last);
    latch_done(&latch);
}
END_TEST

static struct {
    struct latch latch;
    long first, second;
    atomic_bool was_torn;
} pair;

static void *use_pair(UNUSED void *nothing)
{
    for (int round = 0; round < ROUNDS; round++) {
        latch_wait_for(&pair.latch, round % 2 ? LATCH_SHARED : LATCH_EXCLUSIVE);
        if (pair.first != pair.second)
            pair.was_torn = true;
        if (round % 2 == 0) {
            pair.first++;
            sched_yield();
            pair.second++;
        }
        latch_release(&pair.latch);
    }
    return NULL;
}

START_TEST(writers_exclude_everybody)
{
    pthread_t threads[THREADS];

    latch_init(&pair.latch);
    for (size_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, use_pair, NULL), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert(!pair.was_torn);
    ck_assert_int_eq(pair.second, THREADS * ROUNDS / 2);
}
END_TEST

TEST_SUITE("latch", readers_do_not_overtake_a_writer_and_then_go_together,
           one_who_withdraws_or_wastes_a_turn_lets_the_next_go, writers_exclude_everybody)
