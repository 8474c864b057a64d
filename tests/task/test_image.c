/* What an image does with tensors, when its sink and its source share their memory. */
#include "resource/image_records.h"
#include "support/test.h"
#include "tensor/moment.h"

#define LENGTH 4096

static struct tensor *saved[3], *loaded[3], *offered[3];
static size_t offer_count;

static struct status *put(UNUSED struct image_sink *sink, UNUSED const struct image_part *part,
                          struct tensor *tensor, struct buffer *ticket)
{
    if (!tensor_is_deferred(tensor)) {
        buffer_append(ticket, &offer_count, sizeof offer_count);
        offered[offer_count++] = tensor;
    }
    return NULL;
}

/* A copy stands for the same pages in another process. */
static struct status *get(UNUSED struct image_source *source, struct span ticket,
                          UNUSED enum dtype dtype, UNUSED const struct shape *shape,
                          struct tensor **tensor)
{
    TRY(tensor_copy(offered[(size_t)ticket.data[0]], tensor));
    offered[(size_t)ticket.data[0]] = *tensor;
    return NULL;
}

static void save(struct image_writer *writer, UNUSED void *task)
{
    for (size_t i = 0; i < ARRAY_SIZE(saved); i++)
        image_put_tensor(writer, saved[i]);
}

static struct status *load(struct image_reader *reader, UNUSED void *task)
{
    for (size_t i = 0; i < ARRAY_SIZE(loaded); i++) {
        TRY(image_get_any_tensor(reader, &loaded[i]));
        object_ref(loaded[i]);
    }
    ck_assert_uint_eq(image_get_number(reader), 0); /* as if a later release had added one */
    return NULL;
}

static void carry_over(void)
{
    struct image_scope scope = {.summary = &(struct image_summary){0}};
    struct wire_writer image = {0};
    struct buffer bytes = {0};

    assert_ok(image_records_write(scope, &(struct image_sink){put, true}, save, &image));
    wire_writer_flatten(&image, &bytes);
    wire_writer_done(&image);
    assert_ok(
        image_records_read(scope, &(struct image_source){get, true}, buffer_span(&bytes), load));
    buffer_done(&bytes);
    tensors_release(saved, ARRAY_SIZE(saved));
}

static struct tensor *counting(void)
{
    struct tensor *tensor;

    assert_ok(tensor_new(DT_INT32, SHAPE_OF(LENGTH), &tensor));
    for (int32_t i = 0; i < LENGTH; i++)
        ((int32_t *)tensor->data)[i] = i;
    return tensor;
}

static void overwrite_first(struct tensor *tensor)
{
    ck_assert(moments_claim(tensor));
    moments_keep_bytes(tensor, 0, sizeof(int32_t));
    *(int32_t *)tensor->data = -1;
}

static void assert_counting(struct tensor **tensor)
{
    assert_ok(tensor_resolve(tensor));
    for (int32_t i = 0; i < LENGTH; i++)
        ck_assert_int_eq(tensor_integer(*tensor, i), i);
}

START_TEST(a_tensor_is_offered_once_and_adopted_and_its_views_stay_views)
{
    saved[0] = counting();
    saved[1] = object_ref(saved[0]);
    assert_ok(tensor_view(saved[0], SHAPE_OF(2, 3), 5, &saved[2]));
    carry_over();
    ck_assert_uint_eq(offer_count, 1);
    ck_assert(loaded[0] == offered[0] && loaded[1] == offered[0] && loaded[2]->owner == offered[0]);
    ck_assert_int_eq(tensor_integer(loaded[2], 1), 6);
    ck_assert_uint_eq(loaded[0]->object.references, 3);
    tensors_release(loaded, ARRAY_SIZE(loaded));
}
END_TEST

START_TEST(a_moment_still_lets_its_variable_change_in_place)
{
    saved[0] = counting();
    assert_ok(moment_take(saved[0], &saved[0]->shape, true, &saved[1]));
    carry_over();
    ck_assert_uint_eq(offer_count, 1);
    overwrite_first(loaded[0]);
    assert_counting(&loaded[1]);
    tensors_release(loaded, ARRAY_SIZE(loaded));
}
END_TEST

START_TEST(an_older_moment_keeps_its_value_and_one_that_was_given_up_its_error)
{
    struct tensor *other = counting();

    saved[0] = counting();
    assert_ok(moment_take(saved[0], &saved[0]->shape, true, &saved[1]));
    overwrite_first(saved[0]);
    assert_ok(moment_take(other, &other->shape, true, &saved[2]));
    moments_abandon(other);
    object_unref(other);
    carry_over();
    ck_assert_int_eq(tensor_integer(loaded[0], 0), -1);
    assert_counting(&loaded[1]);
    assert_error(tensor_resolve(&loaded[2]), STATUS_RESOURCE_EXHAUSTED, "");
    tensors_release(loaded, ARRAY_SIZE(loaded));
}
END_TEST

TEST_SUITE("image", a_tensor_is_offered_once_and_adopted_and_its_views_stay_views,
           a_moment_still_lets_its_variable_change_in_place,
           an_older_moment_keeps_its_value_and_one_that_was_given_up_its_error)
