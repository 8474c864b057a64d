/* Copies between random windows, against a loop that takes one element at a time. */
#include <stdlib.h>

#include "kernels/array/window.h"
#include "support/test.h"

static const enum dtype one_of_each_size[] = {DT_UINT8, DT_HALF,       DT_FLOAT,
                                              DT_INT64, DT_COMPLEX128, DT_STRING};

static unsigned seed = 1;

static int64_t random_below(int64_t limit)
{
    return rand_r(&seed) % limit;
}

static struct tensor *random_tensor(enum dtype dtype, const struct shape *shape)
{
    struct tensor *tensor = NULL;

    assert_ok(tensor_new(dtype, shape, &tensor));
    for (int64_t i = 0; dtype == DT_STRING && i < tensor->count; i++)
        assert_ok(tensor_set_string(tensor, i, span_of("each at its own address")));
    for (size_t i = 0; dtype != DT_STRING && i < tensor_bytes(tensor); i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)random_below(256);
    return tensor;
}

/* A window of `shape` on a new tensor, perhaps with margins, reversals and two axes exchanged. */
static struct window random_window(enum dtype dtype, const struct shape *shape)
{
    const int64_t a = random_below(MAX(shape->rank, 1)), b = random_below(MAX(shape->rank, 1));
    struct shape whole = *shape;

    whole.dims[a] = shape->dims[b];
    whole.dims[b] = shape->dims[a];
    for (int i = 0; i < whole.rank; i++)
        whole.dims[i] += random_below(4) == 0;

    struct window window = window_of(random_tensor(dtype, &whole));
    struct window_axis exchanged = window.axes[a];

    window.axes[a] = window.axes[b];
    window.axes[b] = exchanged;
    for (int i = 0; i < window.rank; i++) {
        window_narrow(&window, i, window.axes[i].length - shape->dims[i], shape->dims[i]);
        if (random_below(5) == 0)
            window_flip(&window, i);
    }
    return window;
}

static int64_t position_of(const struct window *window, int64_t index)
{
    int64_t position = window->offset;

    for (int i = window->rank - 1; i >= 0; i--) {
        position += index % window->axes[i].length * window->axes[i].stride;
        index /= window->axes[i].length;
    }
    return position;
}

static void check_copy(struct pool *pool, enum dtype dtype, const struct shape *shape)
{
    struct window to = random_window(dtype, shape), from = random_window(dtype, shape);
    struct tensor *expected = NULL;

    for (int i = 0; i < from.rank; i++)
        if (random_below(6) == 0)
            from.axes[i].stride = 0;
    assert_ok(tensor_copy(to.tensor, &expected));
    for (int64_t i = 0, count = shape_product(shape, 0, shape->rank); i < count; i++)
        elements_copy(dtype, tensor_element(expected, position_of(&to, i)),
                      tensor_element(from.tensor, position_of(&from, i)), 1);

    window_copy(&(struct kernel_call){.pool = pool}, &to, &from);
    ck_assert_msg(memcmp(to.tensor->data, expected->data, tensor_bytes(expected)) == 0,
                  "a copy of %s%s differs", dtype_name(dtype), SHAPE_STRING(shape));
    object_unref(expected);
    object_unref(to.tensor);
    object_unref(from.tensor);
}

START_TEST(small_copies_touch_exactly_their_elements)
{
    for (size_t round = 0; round < 3000; round++) {
        struct shape shape = {.rank = (int)random_below(5)};

        for (int i = 0; i < shape.rank; i++)
            shape.dims[i] = random_below(7);
        check_copy(NULL, one_of_each_size[round % ARRAY_SIZE(one_of_each_size)], &shape);
    }
}
END_TEST

START_TEST(large_copies_are_cut_into_tiles_for_several_threads)
{
    const struct shape *shapes[] = {SHAPE_OF(140001), SHAPE_OF(301, 517), SHAPE_OF(33, 5, 601),
                                    SHAPE_OF(40001, 3)};
    struct pool *pool = NULL;

    assert_ok(pool_new(PACE_COMPUTE, 3, &pool));
    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
        for (size_t j = 0; j < ARRAY_SIZE(one_of_each_size); j++)
            check_copy(pool, one_of_each_size[j], shapes[i]);
    pool_free(pool);
}
END_TEST

START_TEST(broadcasting_repeats_dimensions_of_one)
{
    struct tensor *tensor = random_tensor(DT_FLOAT, SHAPE_OF(1, 1, 3, 1));
    struct window window = {0};

    assert_ok(window_broadcast(tensor, SHAPE_OF(2, 3, 4), &window));
    for (int64_t i = 0; i < 2 * 3 * 4; i++)
        ck_assert_int_eq(position_of(&window, i), i / 4 % 3);
    assert_error(window_broadcast(tensor, SHAPE_OF(4, 4), &window), STATUS_INVALID_ARGUMENT,
                 "[1,1,3,1] to [4,4]");
    assert_error(window_broadcast(tensor, SHAPE_OF(3), &window), STATUS_INVALID_ARGUMENT,
                 "[1,1,3,1] to [3]");
    object_unref(tensor);
}
END_TEST

TEST_SUITE("window", small_copies_touch_exactly_their_elements,
           large_copies_are_cut_into_tiles_for_several_threads,
           broadcasting_repeats_dimensions_of_one)
