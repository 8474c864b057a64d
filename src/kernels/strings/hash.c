/* Hashing strings and tensors. */
#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>

#include "kernels/registry.h"
#include "kernels/strings/fingerprint.h"

struct hasher {
    uint64_t (*hash)(struct span bytes, const int64_t key[2]);
};

static uint64_t hash_legacy(struct span bytes, UNUSED const int64_t key[2])
{
    return hash_bytes(bytes.data, bytes.size, HASH_TENSORFLOW_SEED);
}

static uint64_t hash_fast(struct span bytes, UNUSED const int64_t key[2])
{
    return fingerprint(bytes);
}

static const struct hasher legacy = {hash_legacy}, fast = {hash_fast}, strong = {fingerprint_keyed};

struct buckets {
    int64_t count;
    const int64_t *key;
};

static struct status *prepare_buckets(struct kernel_setup *setup)
{
    struct buckets *buckets = setup->state;

    buckets->count = kernel_attr_int(setup, "num_buckets");
    if (buckets->count < 1)
        return invalid_argument("num_buckets must be at least 1");
    if (setup->kernel->detail == &strong && kernel_attr_ints(setup, "key", &buckets->key) != 2)
        return invalid_argument("Key must have 2 elements");
    return NULL;
}

static struct status *to_bucket(struct kernel_call *call)
{
    const struct hasher *hasher = call->kernel->detail;
    const struct buckets *buckets = call->state;
    const struct tensor *input = call->inputs[0];
    struct tensor *output;

    TRY(kernel_output(call, 0, &input->shape, &output));
    for (int64_t i = 0; i < input->count; i++)
        ((uint64_t *)output->data)[i] =
            hasher->hash(tensor_string(input, i), buckets->key) % (uint64_t)buckets->count;
    return NULL;
}

/* A row of several strings has the fingerprint of their fingerprints. */
static struct status *fingerprint_rows(struct kernel_call *call)
{
    const struct tensor *data = call->inputs[0];
    bool strings = data->dtype == DT_STRING;
    struct tensor *output, *each;

    TRY(kernel_check_rank(call, 1, 0, "method"));
    if (!span_equal(tensor_string(call->inputs[1], 0), span_of("farmhash64")))
        return invalid_argument("the only method of fingerprinting is farmhash64");
    if (!data->shape.rank || (dtype_is_boxed(data->dtype) && !strings))
        return invalid_argument("data must be rows of numbers or strings");
    if (strings) {
        TRY(kernel_temporary(call, DT_UINT64, &data->shape, &each));
        for (int64_t i = 0; i < data->count; i++)
            ((uint64_t *)each->data)[i] = fingerprint(tensor_string(data, i));
        data = each;
    }

    int64_t rows = data->shape.dims[0], width = shape_product(&data->shape, 1, data->shape.rank);
    TRY(kernel_output(call, 0, SHAPE_OF(rows, sizeof(uint64_t)), &output));
    for (int64_t i = 0; i < rows; i++) {
        struct span row = {tensor_element(data, i * width),
                           (size_t)width * dtype_size(data->dtype)};
        uint64_t print = fingerprint(row);

        memcpy(tensor_element(output, i * (int64_t)sizeof print),
               strings && width == 1 ? (const void *)row.data : &print, sizeof print);
    }
    return NULL;
}

/* Grappler makes this of an AsString of integers and a StringToHashBucketFast. */
static struct status *integers_to_bucket(struct kernel_call *call)
{
    const struct buckets *buckets = call->state;
    const struct tensor *input = call->inputs[0];
    struct tensor *output;

    TRY(kernel_output(call, 0, &input->shape, &output));
    for (int64_t i = 0; i < input->count; i++) {
        char text[24];

        snprintf(text, sizeof text, "%" PRId64, tensor_integer(input, i));
        ((int64_t *)output->data)[i] =
            (int64_t)(fingerprint(span_of(text)) % (uint64_t)buckets->count);
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"StringToHashBucket", to_bucket, prepare_buckets, sizeof(struct buckets), &legacy},
    {"StringToHashBucketFast", to_bucket, prepare_buckets, sizeof(struct buckets), &fast},
    {"StringToHashBucketStrong", to_bucket, prepare_buckets, sizeof(struct buckets), &strong},
    {"_TensorToHashBucketFast", integers_to_bucket, prepare_buckets, sizeof(struct buckets),
     .types = {{"T", DTYPES_INTEGER & ~DT_BIT(DT_UINT64)}}},
    {"Fingerprint", fingerprint_rows},
};

const struct kernel_family string_hash_kernels = KERNEL_FAMILY("Strings", kernels);
