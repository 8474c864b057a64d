#include "kernels/math/broadcast.h"
#include "support/test.h"

START_TEST(shapes_align_at_their_ends)
{
    struct shape shape = *SHAPE_OF(3, 1);

    ck_assert(broadcast_with(&shape, SHAPE_OF(2, 1, 0)));
    ck_assert(shape_equal(&shape, SHAPE_OF(2, 3, 0)));
    ck_assert(broadcasts_to(SHAPE_SCALAR, &shape));
    ck_assert(!broadcasts_to(&shape, SHAPE_OF(2, 3, 1)));
    ck_assert(!broadcast_with(&shape, SHAPE_OF(2, 1)));
}
END_TEST

START_TEST(axes_that_repeat_alike_become_one_run)
{
    const struct shape *whole = SHAPE_OF(2, 3, 1, 5);
    struct walk walk;

    broadcast_walk(&walk, whole, (const struct shape *[]){whole, SHAPE_OF(2, 1, 1, 1)}, 2);
    ck_assert_int_eq(walk.rank, 2);
    ck_assert_int_eq(walk.axes[0].length, 15);
}
END_TEST

static int64_t offset_in(const struct shape *part, const struct shape *whole, int64_t position)
{
    int64_t offset = 0;

    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t index = position / shape_product(whole, axis + 1, whole->rank) % whole->dims[axis];

        offset = offset * part->dims[axis] + index % part->dims[axis];
    }
    return offset;
}

static void check_range(const struct shape *part, const struct shape *whole, int64_t begin,
                        int64_t end)
{
    struct walk_cursor run;
    struct walk walk;
    int64_t next = begin;

    broadcast_walk(&walk, whole, &part, 1);
    for (walk_start(&run, &walk, begin, end); run.length; walk_advance(&run))
        for (int64_t i = 0; i < run.length; i++, next++)
            if (run.position + i != next ||
                run.offsets[0] + i * walk.axes[0].strides[0] != offset_in(part, whole, next))
                ck_abort_msg("%s is wrong at %d", SHAPE_STRING(part), (int)next);
    ck_assert_int_eq(next, end);
}

START_TEST(any_range_can_be_walked_alone)
{
    const struct shape *whole = SHAPE_OF(2, 3, 2, 3);
    int64_t count = shape_product(whole, 0, whole->rank);

    for (unsigned repeated = 0; repeated < 1U << whole->rank; repeated++) {
        struct shape part = *whole;

        for (int axis = 0; axis < part.rank; axis++)
            part.dims[axis] = repeated >> axis & 1 ? 1 : part.dims[axis];
        for (int64_t begin = 0; begin <= count; begin++)
            for (int64_t end = begin; end <= count; end++)
                check_range(&part, whole, begin, end);
    }
}
END_TEST

TEST_SUITE("broadcast", shapes_align_at_their_ends, axes_that_repeat_alike_become_one_run,
           any_range_can_be_walked_alone)
