#include <stdlib.h>

#include "base/memory.h"
#include "support/test.h"
#include "tensor/moment.h"

/* Rows straddle the grains and the chunks in which old values are kept. */
#define ROWS 30011
#define WIDTH 25
#define ROW_BYTES (WIDTH * sizeof(int32_t))

static unsigned seed = 1;

static struct tensor *counting(void)
{
    struct tensor *tensor;

    assert_ok(tensor_new(DT_INT32, SHAPE_OF(ROWS, WIDTH), &tensor));
    for (int32_t i = 0; i < tensor->count; i++)
        ((int32_t *)tensor->data)[i] = i;
    return tensor;
}

static void change_rows(struct tensor *tensor, int count)
{
    ck_assert(moments_claim(tensor));
    while (count--) {
        int64_t row = rand_r(&seed) % tensor->shape.dims[0];

        moments_keep(tensor, &row, 1, ROW_BYTES);
        memset(tensor_element(tensor, row * WIDTH), rand_r(&seed), ROW_BYTES);
    }
}

/* Consumes both. */
static void assert_same(struct tensor *moment, struct tensor *expected)
{
    assert_ok(tensor_resolve(&moment));
    ck_assert(shape_equal(&moment->shape, &expected->shape));
    ck_assert(memcmp(moment->data, expected->data, tensor_bytes(expected)) == 0);
    object_unref(moment);
    object_unref(expected);
}

START_TEST(each_moment_keeps_its_value_while_the_tensor_changes_and_grows)
{
    struct tensor *live = counting(), *moments[MOMENTS_MAX], *copies[MOMENTS_MAX];

    for (size_t i = 0; i < MOMENTS_MAX; i++) {
        assert_ok(tensor_copy(live, &copies[i]));
        assert_ok(moment_take(live, &live->shape, true, &moments[i]));
        change_rows(live, 500);
        assert_ok(moments_grow(&live, live->shape.dims[0] + 5000));
        memset((char *)live->data + tensor_bytes(copies[i]), 0, 5000 * ROW_BYTES);
    }
    ck_assert(!moment_is_possible(live, &live->shape));
    object_unref(live);
    for (size_t i = 0; i < MOMENTS_MAX; i++)
        assert_same(moments[i], copies[i]);
    ck_assert_uint_eq(moments_kept_bytes(), 0);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

START_TEST(a_last_reader_frees_what_it_has_passed)
{
    struct tensor *live = counting(), *moment, *written;
    struct tensor_stream stream;

    assert_ok(tensor_zeros(DT_INT32, &live->shape, &written));
    assert_ok(moment_take(live, &live->shape, true, &moment));
    change_rows(live, 1000);

    size_t kept = moments_kept_bytes();
    ck_assert_uint_le(kept, moments_cost(live, 1000, ROW_BYTES));
    assert_ok(tensor_stream_open(&stream, moment));
    for (int64_t row = 0; row < ROWS; row++) {
        assert_ok(tensor_stream_read(&stream, tensor_element(written, row * WIDTH), ROW_BYTES));
        if (row % 100 == 0)
            change_rows(live, 1);
    }
    ck_assert_uint_lt(moments_kept_bytes(), kept / 2);
    tensor_stream_close(&stream);
    assert_same(written, counting());
    object_unref(moment);
    object_unref(live);
}
END_TEST

START_TEST(a_reader_of_an_unchanged_moment_shares_the_tensor)
{
    struct tensor *live = counting(), *moment;

    assert_ok(moment_take(live, &live->shape, true, &moment));
    assert_ok(tensor_resolve(&moment));
    ck_assert_ptr_eq(moment, live);
    ck_assert(!moments_claim(live));
    object_unref(moment);
    object_unref(live);
}
END_TEST

START_TEST(a_moment_that_cannot_be_kept_fails_rather_than_lie)
{
    struct tensor *live = counting(), *starved, *abandoned;

    assert_ok(moment_take(live, &live->shape, true, &starved));
    mem_fail_after(0);
    change_rows(live, 1);
    assert_error(tensor_resolve(&starved), STATUS_RESOURCE_EXHAUSTED, "could not be kept");

    assert_ok(moment_take(live, &live->shape, true, &abandoned));
    moments_abandon(live);
    ck_assert(tensor_is_exclusive(live));
    object_unref(live);
    assert_error(tensor_resolve(&abandoned), STATUS_RESOURCE_EXHAUSTED, "no room");
    object_unref(starved);
    object_unref(abandoned);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

TEST_SUITE("moment", each_moment_keeps_its_value_while_the_tensor_changes_and_grows,
           a_last_reader_frees_what_it_has_passed,
           a_reader_of_an_unchanged_moment_shares_the_tensor,
           a_moment_that_cannot_be_kept_fails_rather_than_lie)
