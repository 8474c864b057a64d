#include <math.h>

#include "base/memory.h"
#include "support/blueprint.h"
#include "support/test.h"
#include "tensor/codec.h"
#include "tensor/numeric.h"

#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

/* A TensorProto's dtype, and its shape of three elements. */
#define THREE(dtype) "\x08" dtype "\x12\x04\x12\x02\x08\x03"

static struct tensor *decoded(struct span bytes)
{
    struct tensor *tensor;

    assert_ok(tensor_decode(wire_reader_of(bytes), &tensor));
    return tensor;
}

static struct status *refusal(struct span bytes)
{
    struct tensor *tensor;

    return tensor_decode(wire_reader_of(bytes), &tensor);
}

static void check_round_trip(enum dtype dtype, const struct shape *shape)
{
    struct tensor *tensor;
    struct buffer bytes = {0};

    assert_ok(tensor_new(dtype, shape, &tensor));
    for (size_t i = 0; dtype != DT_STRING && i < tensor_bytes(tensor); i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)(i * 37);
    for (int64_t i = 0; dtype == DT_STRING && i < tensor->count; i++)
        assert_ok(tensor_set_string(tensor, i, (struct span){"a\0\xff", i % 4}));
    assert_ok(tensor_to_bytes(tensor, &bytes));

    struct tensor *copy = decoded(buffer_span(&bytes));
    bool same = copy->dtype == dtype && shape_equal(&copy->shape, shape);
    for (int64_t i = 0; same && i < copy->count; i++)
        same = dtype == DT_STRING
                   ? span_equal(tensor_string(copy, i), tensor_string(tensor, i))
                   : !memcmp(tensor_element(copy, i), tensor_element(tensor, i), dtype_size(dtype));
    ck_assert_msg(same, "%s %s", dtype_name(dtype), SHAPE_STRING(shape));
    buffer_done(&bytes);
    object_unref(copy);
    object_unref(tensor);
}

START_TEST(every_dtype_reads_back)
{
    for (enum dtype dtype = DT_FLOAT; dtype_is_valid(dtype); dtype++) {
        if (dtype == DT_RESOURCE || dtype == DT_VARIANT)
            continue;
        check_round_trip(dtype, SHAPE_SCALAR);
        check_round_trip(dtype, SHAPE_OF(INT64_C(1) << 40, 0));
        check_round_trip(dtype, SHAPE_OF(3, 1, 3001));
    }
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

static void check_values(struct span bytes, double first, double rest)
{
    struct tensor *tensor = decoded(bytes);

    ck_assert_int_eq(tensor->count, 3);
    for (int i = 0; i < 3; i++)
        ck_assert_double_eq(tensor_real(tensor, i), i ? rest : first);
    object_unref(tensor);
}

START_TEST(typed_fields_repeat_their_last_value)
{
    check_values(BYTES(THREE("\x01")), 0, 0);
    check_values(BYTES(THREE("\x01") "\x2a\x08\0\0\x80\x3f\0\0\0\x40"), 1, 2);
    check_values(BYTES(THREE("\x01") "\x2d\0\0\x80\x3f\x2d\0\0\0\x40"), 1, 2);
    check_values(BYTES(THREE("\x06") "\x38\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x38\x05"), -1,
                 5);
    check_values(BYTES(THREE("\x09") "\x52\x03\xac\x02\x07"), 300, 7);
    check_values(BYTES(THREE("\x13") "\x6a\x02\x80\x78"), 1, 1);

    struct tensor *strings = decoded(BYTES(THREE("\x07") "\x42\x00\x42\x02xy"));
    ck_assert_str_eq(tensor_string(strings, 0).data, "");
    ck_assert_str_eq(tensor_string(strings, 2).data, "xy");
    object_unref(strings);
}
END_TEST

START_TEST(values_beyond_the_shape_are_ignored)
{
    check_values(BYTES(THREE("\x03") "\x3a\x04\x01\x02\x02\x04"), 1, 2);
    check_values(BYTES(THREE("\x01") "\x2a\x10\0\0\x80\x3f\0\0\0\x40\0\0\0\x40\0\0\x80\x3f"), 1, 2);

    struct tensor *strings = decoded(BYTES("\x08\x07\x12\x04\x12\x02\x08\x00\x42\x02xy"));
    ck_assert_int_eq(strings->count, 0);
    object_unref(strings);
}
END_TEST

START_TEST(malformed_tensors_are_refused)
{
    const enum status_code bad = STATUS_INVALID_ARGUMENT;

    assert_error(refusal(BYTES("")), bad, "invalid dtype 0");
    assert_error(refusal(BYTES("\x08\x1f")), bad, "invalid dtype 31");
    assert_error(refusal(BYTES("\x08\x01\x12\x02\x18\x01")), bad, "rank must be known");
    assert_error(refusal(BYTES(THREE("\x04") "\x22\x02xy")), bad, "cannot have 2 bytes");
    assert_error(refusal(BYTES(THREE("\x01") "\x2a\x03xyz")), bad, "cut short");
    assert_error(refusal(BYTES(THREE("\x07") "\x22\x04\x01\x01\x01x")), bad, "longer than its");
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

static struct status *decode_of_rank(int rank)
{
    struct buffer bytes = {0};
    struct shape shape;

    for (int i = 0; i < rank; i++)
        buffer_append(&bytes, "\x12\x02\x08\x01", 4);
    struct status *status = shape_decode(wire_reader_of(buffer_span(&bytes)), &shape);
    buffer_done(&bytes);
    return status;
}

START_TEST(shapes_are_limited)
{
    const int64_t most = (INT64_C(1) << 59) - 1;
    int64_t count;

    assert_ok(decode_of_rank(32));
    assert_error(decode_of_rank(33), STATUS_INVALID_ARGUMENT, "more than 32 dimensions");
    assert_ok(shape_count(SHAPE_OF(most, 0), &count));
    assert_error(shape_count(SHAPE_OF(0, most + 1), &count), STATUS_INVALID_ARGUMENT, "too many");
    assert_error(shape_count(SHAPE_OF(most, 0, most), &count), STATUS_INVALID_ARGUMENT, "too many");
}
END_TEST

/* The elements are never touched, so the system gives no memory for them. */
START_TEST(a_tensor_must_fit_a_message)
{
    struct wire_writer writer = {0};
    struct tensor *tensor;

    assert_ok(tensor_new(DT_FLOAT, SHAPE_OF(24500000, 22), &tensor));
    tensor_encode(&writer, 1, tensor);
    assert_error(wire_writer_status(&writer), STATUS_INVALID_ARGUMENT,
                 "has 2156000000 bytes, and the limit of a message is 2 GiB");
    wire_writer_done(&writer);
    object_unref(tensor);
}
END_TEST

/* Every finite value reads back, and the points between two go to the nearer, or the even one. */
static void check_rounding(float (*load)(uint16_t), uint16_t (*store)(float), uint16_t infinity)
{
    size_t wrong = 0;

    for (uint16_t bits = 0; bits + 1 < infinity; bits++) {
        float middle = (float)(((double)load(bits) + load(bits + 1)) / 2);

        wrong += store(load(bits)) != bits || store(-load(bits)) != (bits | 0x8000);
        wrong += store(middle) != bits + bits % 2;
        wrong += store(nextafterf(middle, 0)) != bits;
        wrong += store(nextafterf(middle, INFINITY)) != bits + 1;
    }
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_eq(store(INFINITY), infinity);
    ck_assert(isinf(load(infinity)) && isnan(load(store(float_of_bits(0x7f800001)))));
}

START_TEST(short_floats_round_to_nearest_even)
{
    check_rounding(f16_load, f16_store, 0x7c00);
    check_rounding(bf16_load, bf16_store, 0x7f80);
    ck_assert_float_eq(f16_load(0x0001), 0x1p-24F);
    ck_assert_float_eq(f16_load(f16_store(65519)), 65504);
    ck_assert_uint_eq(f16_store(65520), 0x7c00);
    ck_assert_float_eq(bf16_load(0xc0a0), -5);
}
END_TEST

TEST_SUITE("codec", every_dtype_reads_back, typed_fields_repeat_their_last_value,
           values_beyond_the_shape_are_ignored, malformed_tensors_are_refused, shapes_are_limited,
           a_tensor_must_fit_a_message, short_floats_round_to_nearest_even)
