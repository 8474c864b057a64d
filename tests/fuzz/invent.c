#include "fuzz/invent.h"

#include <float.h>
#include <math.h>

#include "tensor/numeric.h"

#define HUGE_DIM (INT64_C(1) << 40)
#define MAX_ELEMENTS 20000

bool is_among(const char *word, const char *words)
{
    char padded[128];

    snprintf(padded, sizeof padded, " %s ", word);
    return strstr(words, padded);
}

static int64_t invent_dim(struct choices *choices)
{
    static const int64_t dims[] = {1, 2, 3, 2, 3, 4, 2, 1, 3, 0, 5, 2, 4, 17, 1, 67};

    return PICK(choices, dims);
}

/* An empty tensor may have other dimensions that no loop could get through. */
static void make_vast_and_empty(struct choices *choices, struct shape *shape)
{
    shape->rank = MAX(shape->rank, 2);

    size_t vast = choose(choices, shape->rank), empty = choose(choices, shape->rank - 1);
    shape->dims[vast] = HUGE_DIM;
    shape->dims[empty + (empty >= vast)] = 0;
}

static struct shape any_shape(struct choices *choices, int rank)
{
    struct shape shape = {.rank = rank};

    for (int i = 0; i < SHAPE_MAX_RANK; i++)
        shape.dims[i] = i < MIN(rank, 5) ? invent_dim(choices) : 1;
    return shape;
}

struct theme theme_of(struct choices choices)
{
    static const enum dtype dtypes[] = {
        DT_FLOAT, DT_FLOAT,  DT_FLOAT,    DT_FLOAT,  DT_INT32,   DT_INT64,      DT_INT64,
        DT_HALF,  DT_DOUBLE, DT_STRING,   DT_STRING, DT_BOOL,    DT_COMPLEX64,  DT_UINT8,
        DT_INT8,  DT_UINT64, DT_BFLOAT16, DT_INT16,  DT_VARIANT, DT_COMPLEX128, DT_INT32};
    static const int ranks[] = {2, 1, 2, 1, 3, 0, 2, 1, 3, 4, 2, 1, 0, 2, 3, SHAPE_MAX_RANK};
    struct theme theme = {.choices = choices};

    theme.dtype = PICK(&theme.choices, dtypes);
    theme.width = 1 + choose(&theme.choices, 3);
    theme.shape = any_shape(&theme.choices, PICK(&theme.choices, ranks));
    if (one_in(&theme.choices, 6))
        make_vast_and_empty(&theme.choices, &theme.shape);
    return theme;
}

static struct shape related_shape(struct theme *theme)
{
    struct choices *choices = &theme->choices;
    struct shape shape = theme->shape;
    int64_t first = shape.dims[0];

    switch (choose(choices, 12)) {
    case 0:
        return shape;
    case 1:
        return *SHAPE_SCALAR;
    case 2:
        return *SHAPE_OF(shape.rank);
    case 3:
        return *SHAPE_OF(first);
    case 4:
        return *SHAPE_OF(shape.dims[choose(choices, MAX(shape.rank, 1))]);
    case 5:
        return *SHAPE_OF(shape.rank, 2);
    case 6:
        return *SHAPE_OF(first, (int64_t)choose(choices, 4));
    case 7:
        shape.dims[choose(choices, MAX(shape.rank, 1))] = invent_dim(choices);
        return shape;
    case 8:
        memmove(shape.dims, shape.dims + 1, sizeof shape.dims - sizeof shape.dims[0]);
        shape.rank = MAX(shape.rank - 1, 0);
        return shape;
    case 9:
        memmove(shape.dims + 1, shape.dims, sizeof shape.dims - sizeof shape.dims[0]);
        shape.dims[0] = invent_dim(choices);
        shape.rank = MIN(shape.rank + 1, SHAPE_MAX_RANK);
        return shape;
    case 10:
        make_vast_and_empty(choices, &shape);
        return shape;
    default:
        return any_shape(choices, (int)choose(choices, 4));
    }
}

struct shape invent_shape(struct theme *theme, const char *name, const char *complaint)
{
    static const char scalars[] =
        " alpha axis beta beta1 beta1_power beta2 beta2_power concat_dim default_value delta depth"
        " dim dimension epsilon filename flow_in global_step index k l1 l2 l2_shrinkage limit"
        " local_step logbase lr lr_power max_num_elements momentum n num num_elements num_required"
        " num_segments off_value on_value output_dim0 prefix rho sep sign_decay split_dim start ";
    static const char by_row[] = " indices labels partitions repeats segment_ids seq_lengths ";
    static const char by_dim[] = " begin dense_shape dims end multiples perm shape size strides ";
    const struct shape *shape = &theme->shape;

    if (one_in(&theme->choices, 16))
        return related_shape(theme);
    if (strstr(complaint, "scalar") || (!*complaint && is_among(name, scalars)))
        return *SHAPE_SCALAR;
    if (strstr(complaint, "rank 1") || strstr(complaint, "vector"))
        return *SHAPE_OF(one_in(&theme->choices, 2) ? shape->dims[0] : invent_dim(&theme->choices));
    if (strstr(complaint, "rank 2") || strstr(complaint, "matrix"))
        return *SHAPE_OF(shape->dims[0], one_in(&theme->choices, 2) ? shape->rank : 2);
    if (*complaint)
        return related_shape(theme);
    if (is_among(name, by_row))
        return *SHAPE_OF(shape->dims[0]);
    if (is_among(name, by_dim))
        return *SHAPE_OF(shape->rank);
    return is_among(name, " counter seed ") ? *SHAPE_OF(2) : *shape;
}

int64_t invent_integer(struct theme *theme)
{
    static const int64_t small[] = {0, 1, 2, -1, 3, 0, 1, -2, 4, 2, 7, -3};
    static const int64_t odd[] = {INT32_MAX, INT32_MIN, INT64_MAX,     INT64_MIN,     HUGE_DIM,
                                  -HUGE_DIM, 33,        INT64_MAX - 1, INT64_MAX / 2, 255,
                                  1000,      1 << 30,   UINT32_MAX,    INT64_MIN + 1, -129};

    return one_in(&theme->choices, 4) ? PICK(&theme->choices, odd) : PICK(&theme->choices, small);
}

double invent_real(struct theme *theme)
{
    static const double reals[] = {1,   0.5,  2,     0,        -1,        3,    0.25,   -0.0,
                                   10,  -2.5, NAN,   INFINITY, -INFINITY, 1e30, -1e30,  1e-40,
                                   3e9, 1e19, 1e300, FLT_MAX,  1e-7,      1e6,  DBL_MAX};

    return PICK(&theme->choices, reals);
}

const char *invent_string(struct theme *theme, const char *attr)
{
    /* clang-format off */
    static const char *const any[] = {
        "a", "b", "", "a", "a/b", "1", "-7", "2.5e3", "a b  c", ",", " ", "\xc3\xa9\xe2\x82\xac",
        "\xff\xc3", "../a", "*", "a*", "(a|b)*", "^", "\\1\\0", "[", "{} {}", "{}", "%s%n", "4 0,2",
        "2 3 0,1:-", "2 -", "1099511627776 0 -:-", "a\tb\n1\t2\n", "1\n2\n", "9223372036854775808",
        "file://a", "a.index", "0",
    };
    static const struct {
        const char *attrs, *values[12];
    } known[] = {
        {" equation ", {"ab,bc->ac", "ab->ba", "aa->a", "...a,...a->...", "ab,ab->", "a->aa",
                        "abc,acd->abd", "a,b->ab", "...->...", "a...b->b", "ab,cb->cca"}},
        {" mode ", {"REFLECT", "SYMMETRIC"}},
        {" data_format ", {"NHWC", "NCHW"}},
        {" align ", {"LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"}},
        {" reduction_type ", {"MEAN", "SUM"}},
        {" unit ", {"BYTE", "UTF8_CHAR"}},
        {" encoding ", {"", "utf-8"}},
        {" bad_indices_policy ", {"DEFAULT", "ERROR", "IGNORE"}},
        {" output_stream ", {"log(info)", "file://a"}},
        {" send_device recv_device ", {BLUEPRINT_DEVICE}},
        {" container shared_name ", {"", "a"}},
    };
    /* clang-format on */

    for (size_t i = 0, count = 0; attr && i < ARRAY_SIZE(known); i++) {
        if (is_among(attr, known[i].attrs) && !one_in(&theme->choices, 16)) {
            while (known[i].values[count])
                count++;
            return known[i].values[choose(&theme->choices, count)];
        }
    }
    return one_in(&theme->choices, 32) ? "farmhash64" : PICK(&theme->choices, any);
}

/* Patterns that pass for indices, permutations, shapes and sorted ids. */
static int64_t patterned_integer(struct theme *theme, size_t pattern, int64_t index, int64_t count)
{
    switch (pattern) {
    case 0:
        return index;
    case 1:
        return 0;
    case 2:
        return theme->shape.dims[index % SHAPE_MAX_RANK];
    case 3:
        return 1;
    case 4:
        return count - 1 - index;
    case 5:
        return index / 2;
    case 6:
        return (int64_t)choose(&theme->choices, 3);
    case 7:
        return 2 + index % 2;
    default:
        return invent_integer(theme);
    }
}

#define STORE_REAL(dtype, tag, value)                                                              \
    case dtype:                                                                                    \
        ((tag##_stored *)tensor->data)[index] = tag##_store((tag##_value)(value));                 \
        break;

static void set_element(struct theme *theme, struct tensor *tensor, int64_t index, int64_t integer,
                        bool is_odd)
{
    struct handle fields = {
        .device = BLUEPRINT_DEVICE, .container = "", .name = "a", .type_name = ""};

    switch (tensor->dtype) {
        EACH_FLOATING(STORE_REAL, is_odd ? invent_real(theme) : (double)integer)
        EACH_COMPLEX(STORE_REAL, is_odd ? invent_real(theme) : (double)integer)
    case DT_STRING:
        succeeded(tensor_set_string(tensor, index,
                                    span_of(is_odd        ? invent_string(theme, NULL)
                                            : integer % 2 ? "a"
                                                          : "b")));
        break;
    case DT_RESOURCE:
        if (is_odd)
            succeeded(handle_new(&fields, tensor_element(tensor, index)));
        break;
    case DT_VARIANT:
        break;
    default:
        memcpy(tensor_element(tensor, index), &integer, dtype_size(tensor->dtype));
    }
}

struct tensor *invent_tensor(struct theme *theme, enum dtype dtype, const struct shape *shape)
{
    size_t pattern = choose(&theme->choices, 11);
    struct tensor *tensor;
    int64_t count;

    if (!succeeded(shape_count(shape, &count)) || count > MAX_ELEMENTS ||
        !succeeded(tensor_zeros(dtype, shape, &tensor)))
        return NULL;
    for (int64_t i = 0; i < count; i++)
        set_element(theme, tensor, i, patterned_integer(theme, pattern, i, count),
                    pattern > (dtype == DT_STRING ? 3 : 7));
    if (count && one_in(&theme->choices, 6)) {
        int64_t index = (int64_t)choose(&theme->choices, count);

        elements_zero(dtype, tensor_element(tensor, index), 1);
        set_element(theme, tensor, index, invent_integer(theme), true);
    }
    return tensor;
}
