/* The ops that parse Example and SequenceExample messages. They differ only in how they say which
 * features they want. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/parsing/layouts.h"
#include "kernels/registry.h"

#define DTYPES_FEATURE (DT_BIT(DT_FLOAT) | DT_BIT(DT_INT64) | DT_BIT(DT_STRING))

/* The features of one section and layout are a group. Keys and outputs come group by group. */
#define GROUP_COUNT (2 * LAYOUT_COUNT)
#define DENSE_LISTS (LAYOUT_COUNT + LAYOUT_DENSE)

/* The names of the attributes that describe a group. */
struct group_attrs {
    const char *types, *count, *keys, *shapes, *split_types;
};

static const struct group_attrs example_attrs[GROUP_COUNT] = {
    {"sparse_types", "num_sparse", "sparse_keys"},
    {"Tdense", NULL, "dense_keys", "dense_shapes"},
    {"ragged_value_types", .split_types = "ragged_split_types"},
};

static const struct group_attrs first_example_attrs[GROUP_COUNT] = {
    {"sparse_types", "Nsparse"},
    {"Tdense", "Ndense", .shapes = "dense_shapes"},
};

static const struct group_attrs sequence_attrs[GROUP_COUNT] = {
    {"context_sparse_types", "Ncontext_sparse", "context_sparse_keys"},
    {"Tcontext_dense", "Ncontext_dense", "context_dense_keys", "context_dense_shapes"},
    {"context_ragged_value_types", .split_types = "context_ragged_split_types"},
    {"feature_list_sparse_types", "Nfeature_list_sparse", "feature_list_sparse_keys"},
    {"feature_list_dense_types", "Nfeature_list_dense", "feature_list_dense_keys",
     "feature_list_dense_shapes"},
    {"feature_list_ragged_value_types", .split_types = "feature_list_ragged_split_types"},
};

/* Only ops with KEYS_IN_VECTORS have ragged features. */
enum key_source {
    KEYS_IN_VECTORS, /* an input for each group */
    KEYS_IN_SCALARS, /* an input for each feature */
    KEYS_IN_ATTRS
};

struct form {
    const struct group_attrs *attrs;
    enum key_source keys;
    int least_rank, most_rank; /* of `serialized` */
};

struct request {
    struct feature *features;
    size_t starts[GROUP_COUNT + 1];
};

static bool is_for_sequences(const struct form *form)
{
    return form->attrs == sequence_attrs;
}

static bool has_group(const struct form *form, int group)
{
    return form->attrs[group].types &&
           (group % LAYOUT_COUNT != LAYOUT_RAGGED || form->keys == KEYS_IN_VECTORS);
}

static size_t group_size(const struct request *request, int group)
{
    return request->starts[group + 1] - request->starts[group];
}

/* Sorts `keys`. */
static void allow_missing(const struct request *request, struct span *keys, size_t count)
{
    qsort(keys, count, sizeof *keys, span_order);
    for (size_t i = request->starts[DENSE_LISTS]; i < request->starts[DENSE_LISTS + 1]; i++)
        request->features[i].may_be_missing =
            bsearch(&request->features[i].key, keys, count, sizeof *keys, span_order);
}

/* Preparing */

static struct status *check_length(const char *name, int64_t length, size_t features)
{
    if (length == (int64_t)features)
        return NULL;
    return invalid_argument("%s is for %" PRId64 " features, but there are types for %zu", name,
                            length, features);
}

static struct status *prepare_shapes(struct kernel_setup *setup, const char *name,
                                     struct feature *features, size_t count)
{
    const struct shape *shapes;
    size_t length;
    int64_t size;

    TRY(kernel_attr_shapes(setup, name, &shapes, &length));
    TRY(check_length(name, (int64_t)length, count));
    for (size_t i = 0; i < count; i++) {
        struct shape known = shapes[i];

        if (!is_for_sequences(setup->kernel->detail) && known.rank > 0)
            known.dims[0] = known.dims[0] == SHAPE_UNKNOWN ? 1 : known.dims[0];
        if (!shape_is_known(&known))
            return invalid_argument("%s[%zu] has unknown rank or unknown inner dimensions: %s",
                                    name, i, SHAPE_STRING(&shapes[i]));
        TRY(shape_count(&known, &size));
        features[i].shape = &shapes[i];
    }
    return NULL;
}

static struct status *prepare_keys(struct kernel_setup *setup, const char *name,
                                   struct feature *features, size_t count)
{
    const struct span *keys;
    size_t length;

    TRY(kernel_attr_strings(setup, name, &keys, &length));
    TRY(check_length(name, (int64_t)length, count));
    for (size_t i = 0; i < count; i++)
        features[i].key = keys[i];
    return NULL;
}

static struct status *check_split_types(struct kernel_setup *setup, const char *name, size_t count)
{
    const enum dtype *types;
    size_t length;

    TRY(kernel_attr_types(setup, name, &types, &length));
    for (size_t i = 0; i < length; i++)
        if (!dtype_in(types[i], DTYPES_INDEX))
            return invalid_argument("%s cannot have %s", name, dtype_name(types[i]));
    return check_length(name, (int64_t)length, count);
}

/* `*output` is the group's first output, and becomes that of the next. */
static struct status *prepare_group(struct kernel_setup *setup, int group, const enum dtype *types,
                                    size_t *output)
{
    const struct form *form = setup->kernel->detail;
    const struct group_attrs *attrs = &form->attrs[group];
    const struct request *request = setup->state;
    const size_t count = group_size(request, group);
    const enum layout layout = group % LAYOUT_COUNT;
    const bool is_list = group >= LAYOUT_COUNT;
    const bool has_lengths = group == DENSE_LISTS && form->most_rank > 0;
    const size_t outputs_each[] = {
        [LAYOUT_SPARSE] = 3, [LAYOUT_DENSE] = 1 + has_lengths, [LAYOUT_RAGGED] = 2 + is_list};
    struct feature *features = request->features + request->starts[group];

    for (size_t i = 0; i < count; i++) {
        if (!dtype_in(types[i], DTYPES_FEATURE))
            return invalid_argument("%s cannot have %s", attrs->types, dtype_name(types[i]));
        features[i] = (struct feature){.section = is_list ? SECTION_LISTS : SECTION_CONTEXT,
                                       .layout = layout,
                                       .dtype = types[i],
                                       .output = *output + i,
                                       .stride = count,
                                       .has_lengths = has_lengths};
    }
    *output += count * outputs_each[layout];

    /* ParseSequenceExampleV2 alone does not count the dense features of its context. */
    if (attrs->count && !(group == LAYOUT_DENSE && form->keys == KEYS_IN_VECTORS))
        TRY(check_length(attrs->count, kernel_attr_int(setup, attrs->count), count));
    if (attrs->shapes)
        TRY(prepare_shapes(setup, attrs->shapes, features, count));
    if (attrs->split_types)
        TRY(check_split_types(setup, attrs->split_types, count));
    return form->keys == KEYS_IN_ATTRS ? prepare_keys(setup, attrs->keys, features, count) : NULL;
}

static struct status *prepare_missing(struct kernel_setup *setup)
{
    const struct span *listed;
    struct span *keys;
    size_t count;

    TRY(kernel_attr_strings(setup, "feature_list_dense_missing_assumed_empty", &listed, &count));
    ARENA_TRY(setup->arena, keys, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = listed[i];
    allow_missing(setup->state, keys, count);
    return NULL;
}

static struct status *prepare(struct kernel_setup *setup)
{
    const struct form *form = setup->kernel->detail;
    struct request *request = setup->state;
    const enum dtype *types[GROUP_COUNT] = {0};
    size_t output = 0;

    for (int group = 0; group < GROUP_COUNT; group++) {
        size_t count = 0;

        if (has_group(form, group))
            TRY(kernel_attr_types(setup, form->attrs[group].types, &types[group], &count));
        request->starts[group + 1] = request->starts[group] + count;
    }
    ARENA_TRY(setup->arena, request->features, request->starts[GROUP_COUNT]);
    for (int group = 0; group < GROUP_COUNT; group++)
        if (has_group(form, group))
            TRY(prepare_group(setup, group, types[group], &output));
    return is_for_sequences(form) && form->keys == KEYS_IN_ATTRS ? prepare_missing(setup) : NULL;
}

/* Running. The readers take inputs from `*input` on, and move it past them. */

static struct status *read_keys(const struct kernel_call *call, const struct request *request,
                                size_t *input)
{
    const struct form *form = call->kernel->detail;

    for (size_t i = 0; form->keys == KEYS_IN_SCALARS && i < request->starts[GROUP_COUNT]; i++) {
        TRY(kernel_check_rank(call, *input, 0, "a key"));
        request->features[i].key = tensor_string(call->inputs[(*input)++], 0);
    }
    for (int group = 0; form->keys == KEYS_IN_VECTORS && group < GROUP_COUNT; group++) {
        if (!has_group(form, group))
            continue;

        const struct tensor *keys = call->inputs[(*input)++];
        TRY(check_length("an input of keys", keys->count, group_size(request, group)));
        for (int64_t i = 0; i < keys->count; i++)
            request->features[request->starts[group] + (size_t)i].key = tensor_string(keys, i);
    }
    return NULL;
}

static struct status *read_missing_flags(const struct kernel_call *call,
                                         const struct request *request, size_t *input)
{
    const struct tensor *flags = call->inputs[(*input)++];
    struct feature *lists = request->features + request->starts[DENSE_LISTS];

    TRY(check_length("feature_list_dense_missing_assumed_empty", flags->count,
                     group_size(request, DENSE_LISTS)));
    for (int64_t i = 0; i < flags->count; i++)
        lists[i].may_be_missing = tensor_integer(flags, i);
    return NULL;
}

static struct status *read_missing_keys(struct kernel_call *call, const struct request *request)
{
    const struct tensor *listed = call->inputs[1];
    struct span *keys;

    TRY(kernel_check_rank(call, 1, 1, "feature_list_dense_missing_assumed_empty"));
    TRY(kernel_scratch(call, listed->count, sizeof *keys, &keys));
    for (int64_t i = 0; i < listed->count; i++)
        keys[i] = tensor_string(listed, i);
    allow_missing(request, keys, (size_t)listed->count);
    return NULL;
}

static struct status *check_batch(const struct form *form, struct batch *batch)
{
    const struct shape *shape = &batch->serialized->shape;

    if (shape->rank < form->least_rank || shape->rank > form->most_rank)
        return invalid_argument("Expected serialized to be a %s, got shape: %s",
                                form->least_rank  ? "vector"
                                : form->most_rank ? "scalar or vector"
                                                  : "scalar",
                                SHAPE_STRING(shape));
    if (batch->names && batch->names->count == 0)
        batch->names = NULL;
    if (batch->names && !shape_equal(&batch->names->shape, shape))
        return invalid_argument("names of shape %s do not match serialized, of shape %s",
                                SHAPE_STRING(&batch->names->shape), SHAPE_STRING(shape));
    return NULL;
}

static struct status *parse(struct kernel_call *call)
{
    const struct form *form = call->kernel->detail;
    const struct request *prepared = call->state;
    const size_t count = prepared->starts[GROUP_COUNT];
    const bool is_single = form->most_rank == 0;
    struct batch batch = {call->inputs[0], .of_sequences = is_for_sequences(form)};
    struct request request = *prepared;

    /* The second input is the names; but of the single ops, one has none and one has them last. */
    size_t input = is_single && !batch.of_sequences ? 1 : 2;
    if (input == 2)
        batch.names = call->inputs[is_single ? call->input_count - 1 : 1];
    TRY(check_batch(form, &batch));

    TRY(kernel_scratch(call, (int64_t)count, sizeof *request.features, &request.features));
    memcpy(request.features, prepared->features, count * sizeof *request.features);
    TRY(read_keys(call, &request, &input));
    if (batch.of_sequences && form->keys == KEYS_IN_VECTORS)
        TRY(read_missing_flags(call, &request, &input));
    if (batch.of_sequences && form->keys == KEYS_IN_SCALARS)
        TRY(read_missing_keys(call, &request));
    for (size_t i = request.starts[LAYOUT_DENSE]; i < request.starts[LAYOUT_DENSE + 1]; i++)
        request.features[i].fallback = call->inputs[input++];

    TRY(features_find(call, &batch, request.features, count));
    for (size_t i = 0; i < count; i++)
        TRY(output_feature(call, &batch, &request.features[i]));
    return NULL;
}

#define PARSER(op, ...)                                                                            \
    {                                                                                              \
        op, parse, prepare, sizeof(struct request), &(const struct form)                           \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static const struct kernel kernels[] = {
    PARSER("ParseExample", first_example_attrs, KEYS_IN_SCALARS, 1, 1),
    PARSER("ParseExampleV2", example_attrs, KEYS_IN_VECTORS, 0, 1),
    PARSER("ParseSingleExample", example_attrs, KEYS_IN_ATTRS, 0, 0),
    PARSER("ParseSequenceExample", sequence_attrs, KEYS_IN_ATTRS, 1, 1),
    PARSER("ParseSequenceExampleV2", sequence_attrs, KEYS_IN_VECTORS, 0, 1),
    PARSER("ParseSingleSequenceExample", sequence_attrs, KEYS_IN_SCALARS, 0, 0),
};

const struct kernel_family example_kernels = KERNEL_FAMILY("Parsing", kernels);
