#include <pthread.h>

#include "base/arena.h"
#include "base/memory.h"
#include "support/test.h"

#define POOLED (64 * MIB) /* large enough for the pool in every build */

START_TEST(the_limit_leaves_room_for_small_requests)
{
    void *large, *other;

    budget_set_limit(32 * MIB);
    assert_ok(bulk_alloc(31 * MIB, &large));
    assert_error(bulk_alloc(100 * KIB, &other), STATUS_RESOURCE_EXHAUSTED, "server.memory_limit");
    assert_error(bulk_alloc(SIZE_MAX, &other), STATUS_RESOURCE_EXHAUSTED, "server.memory_limit");
    assert_ok(bulk_alloc(KIB, &other));
    ck_assert_uint_eq(budget_usage().used, 31 * MIB + KIB);
    bulk_free(other, KIB);
    bulk_free(large, 31 * MIB);
    ck_assert_uint_eq(budget_usage().used, 0);
    ck_assert_uint_eq(budget_usage().peak, 31 * MIB + KIB);
}
END_TEST

static void *charge_a_little(UNUSED void *nothing)
{
    for (size_t i = 0; i < 10000; i++)
        assert_ok(budget_charge(i % 100 * 100));
    for (size_t i = 0; i < 10000; i++)
        budget_refund(i % 100 * 100);
    assert_ok(budget_charge(1));
    return NULL;
}

START_TEST(what_threads_have_set_aside_is_neither_shown_nor_withheld)
{
    const size_t limit = 4 * GIB, kept_free = 16 * MIB;
    pthread_t threads[40];

    budget_set_limit(limit);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        ck_assert(!pthread_create(&threads[i], NULL, charge_a_little, NULL));
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(budget_usage().used, ARRAY_SIZE(threads));

    size_t rest = limit - kept_free - ARRAY_SIZE(threads);
    ck_assert_uint_lt(budget_room(), rest);
    assert_ok(budget_charge(rest));
    ck_assert_uint_eq(budget_usage().used, limit - kept_free);
    assert_error(budget_charge(MIB), STATUS_RESOURCE_EXHAUSTED, "and 0 are left");
}
END_TEST

START_TEST(a_block_that_shrinks_keeps_its_start_and_is_refunded)
{
    size_t size = 2 * POOLED;
    void *block;

    assert_ok(bulk_alloc(size, &block));
    memcpy(block, "start", sizeof "start");
    for (; size > 100; size = size / 3 * 2) {
        assert_ok(bulk_shrink(&block, size, size / 3 * 2));
        ck_assert_uint_eq(budget_usage().used, size / 3 * 2);
        ck_assert_str_eq(block, "start");
        ((char *)block)[size / 3 * 2 - 1] = 1;
    }
    bulk_free(block, size);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

START_TEST(large_blocks_are_reused_until_they_go_stale)
{
    void *first, *second;

    assert_ok(bulk_alloc(POOLED + 1, &first));
    bulk_free(first, POOLED + 1);
    assert_ok(bulk_alloc(POOLED + 2, &second));
    ck_assert_ptr_eq(first, second);
    bulk_free(second, POOLED + 2);

    bulk_trim();
    ck_assert_uint_gt(budget_usage().pooled, POOLED);
    bulk_trim();
    ck_assert_uint_eq(budget_usage().pooled, 0);
}
END_TEST

START_TEST(an_injected_failure_comes_once_and_is_refunded)
{
    void *block;

    mem_fail_after(1);
    assert_ok(bulk_alloc(1, &block));
    bulk_free(block, 1);
    assert_error(bulk_alloc(POOLED, &block), STATUS_RESOURCE_EXHAUSTED, "refused");
    ck_assert(!mem_fail_after(-1));
    ck_assert_uint_eq(budget_usage().used, 0);
    ck_assert_ptr_null(mem_zalloc(SIZE_MAX / 2, 4));
}
END_TEST

START_TEST(an_arena_aligns_and_releases_what_it_adopts)
{
    struct arena *outer, *inner;

    assert_ok(arena_new(&outer));
    assert_ok(arena_new(&inner));
    assert_ok(arena_adopt(outer, inner));
    for (size_t size = 0; size < MIB; size = 3 * size + 1) {
        char *block = arena_alloc(inner, size, 1);

        ck_assert(block && (uintptr_t)block % _Alignof(max_align_t) == 0);
        ck_assert(!size || block[size - 1] == 0);
        memset(block, 1, size);
    }
    ck_assert_ptr_null(arena_alloc(outer, SIZE_MAX / 2, 4));
    ck_assert_ptr_null(arena_reserve(outer, SIZE_MAX));
    assert_error(arena_failure(outer), STATUS_RESOURCE_EXHAUSTED, "");
    object_unref(outer);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

TEST_SUITE("memory", the_limit_leaves_room_for_small_requests,
           what_threads_have_set_aside_is_neither_shown_nor_withheld,
           a_block_that_shrinks_keeps_its_start_and_is_refunded,
           large_blocks_are_reused_until_they_go_stale,
           an_injected_failure_comes_once_and_is_refunded,
           an_arena_aligns_and_releases_what_it_adopts)
