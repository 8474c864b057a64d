#include <stdlib.h>

#include "base/memory.h"
#include "kernels/optimizers/update.h"
#include "support/blueprint.h"
#include "support/test.h"
#include "tensor/codec.h"
#include "tensor/scattered.h"

#define COUNT 70001

/* A message in pieces of random sizes, empty ones among them. */
static struct {
    struct object object;
    struct tensor *plain;
    struct buffer bytes, pieces;
    bool is_held;
} message;

static void let_go(UNUSED void *self)
{
    message.is_held = false;
}

static struct tensor *arrive(enum dtype dtype, unsigned seed)
{
    struct tensor *tensor;

    assert_ok(tensor_new(dtype, SHAPE_OF(COUNT), &message.plain));
    for (int i = 0; i < COUNT; i++)
        memcpy(tensor_element(message.plain, i),
               dtype == DT_DOUBLE ? (void *)&(double){i} : &(float){(float)i}, dtype_size(dtype));
    assert_ok(tensor_to_bytes(message.plain, &message.bytes));
    for (size_t at = 0, size; at < message.bytes.size; at += size) {
        size = (size_t)rand_r(&seed) % (1U << rand_r(&seed) % 14);
        size = MIN(size, message.bytes.size - at);
        buffer_append(&message.pieces, &(struct span){message.bytes.data + at, size},
                      sizeof(struct span));
    }
    object_init(&message.object, let_go);
    message.is_held = true;
    assert_ok(
        tensor_decode_in_place(wire_reader_of_pieces((void *)message.pieces.data,
                                                     message.pieces.size / sizeof(struct span)),
                               &message, &tensor));
    object_unref(&message);
    return tensor;
}

static void depart(struct tensor *tensor)
{
    object_unref(tensor);
    ck_assert(!message.is_held);
    object_unref(message.plain);
    buffer_done(&message.bytes);
    buffer_done(&message.pieces);
    ck_assert_uint_eq(budget_usage().used, 0);
}

START_TEST(any_range_can_be_read_even_after_a_holder_has_made_a_copy)
{
    struct tensor *tensor = arrive(DT_FLOAT, 1), *copy = object_ref(tensor);
    unsigned seed = 2;
    char range[3000];

    assert_ok(tensor_resolve(&copy));
    ck_assert(!memcmp(copy->data, message.plain->data, tensor_bytes(tensor)));
    object_unref(copy);
    ck_assert(tensor_is_scattered(tensor) && message.is_held);
    for (int round = 0; round < 2000; round++) {
        size_t size = (size_t)rand_r(&seed) % sizeof range, last = tensor_bytes(tensor) - size;
        size_t offset = round % 100 ? (size_t)rand_r(&seed) % last : last;

        scattered_read(tensor, offset, size, range);
        ck_assert(!memcmp(range, (char *)message.plain->data + offset, size));
    }
    depart(tensor);
}
END_TEST

START_TEST(an_update_takes_each_element_once)
{
    for (unsigned seed = 0; seed < 6; seed++) {
        enum dtype dtype = seed % 2 ? DT_FLOAT : DT_DOUBLE;
        struct tensor *gradient = arrive(dtype, seed), *weights;
        struct update update = {0};

        assert_ok(tensor_zeros(dtype, &gradient->shape, &weights));
        update.variables[0] = weights->data;
        if (dtype == DT_FLOAT)
            update.settings.f32[LEARNING_RATE] = -1;
        else
            update.settings.f64[LEARNING_RATE] = -1;
        update_from_scattered(&(struct kernel_call){0}, RULE_GRADIENT_DESCENT, &update, gradient);
        ck_assert(!memcmp(weights->data, message.plain->data, tensor_bytes(weights)));
        object_unref(weights);
        depart(gradient);
    }
}
END_TEST

START_TEST(it_is_copied_if_room_is_short_or_it_has_no_floats)
{
    struct tensor *tensor = arrive(DT_INT32, 1);

    ck_assert(!tensor_is_deferred(tensor) && !message.is_held);
    depart(tensor);

    budget_set_limit(4 * MIB);
    tensor = arrive(DT_FLOAT, 1);
    ck_assert(!tensor_is_deferred(tensor) && !message.is_held);
    depart(tensor);
}
END_TEST

TEST_SUITE("scattered", any_range_can_be_read_even_after_a_holder_has_made_a_copy,
           an_update_takes_each_element_once, it_is_copied_if_room_is_short_or_it_has_no_floats)
