#include "graph/attr.h"
#include "graph/signature.h"
#include "graph/tfra.h"
#include "kernels/registry.h"
#include "support/test.h"

#define STATEFUL true

static const struct {
    const char *op, *inputs, *outputs, *attrs;
    bool is_stateful;
} rows[] = {
#include "graph/foreign_signatures.def"
#include "graph/signatures.def"
};

static const Tensorflow__OpDef *signature_of(const char *op)
{
    const Tensorflow__OpDef *signature;

    assert_ok(signature_find(op, &signature));
    ck_assert_msg(signature, "%s has no signature", op);
    return signature;
}

static const Tensorflow__OpDef__AttrDef *attr_of(const Tensorflow__OpDef *signature,
                                                 const char *name)
{
    for (size_t i = 0; i < signature->n_attr; i++)
        if (string_equal(signature->attr[i]->name, name))
            return signature->attr[i];
    ck_abort_msg("%s has no attribute %s", signature->name, name);
}

static void check_attr_kind(const Tensorflow__OpDef *signature, const char *name, const char *kind)
{
    if (*name)
        ck_assert_str_eq(attr_of(signature, name)->type, kind);
}

static void check_argument(const Tensorflow__OpDef *signature,
                           const Tensorflow__OpDef__ArgDef *argument)
{
    ck_assert_int_eq(!!argument->type + !!*argument->type_attr + !!*argument->type_list_attr, 1);
    check_attr_kind(signature, argument->type_attr, "type");
    check_attr_kind(signature, argument->type_list_attr, "list(type)");
    check_attr_kind(signature, argument->number_attr, "int");
}

/* The look-up is a binary search, so this also shows that the rows are in order. */
START_TEST(every_row_parses)
{
    for (size_t row = 0; row < ARRAY_SIZE(rows); row++) {
        const Tensorflow__OpDef *signature = signature_of(rows[row].op);
        bool is_list;

        for (size_t i = 0; i < signature->n_input_arg; i++)
            check_argument(signature, signature->input_arg[i]);
        for (size_t i = 0; i < signature->n_output_arg; i++)
            check_argument(signature, signature->output_arg[i]);
        for (size_t i = 0; i < signature->n_attr; i++)
            ck_assert_ptr_nonnull(attr_kind_find(signature->attr[i]->type, &is_list));
    }
}
END_TEST

START_TEST(defaults_and_minimums_are_read)
{
    const Tensorflow__OpDef *convolution = signature_of("Conv2D"), *csv = signature_of("DecodeCSV");
    const Tensorflow__AttrValue *dilations = attr_of(convolution, "dilations")->default_value;
    const ProtobufCBinaryData *comma = &attr_of(csv, "field_delim")->default_value->s;

    ck_assert_ptr_null(attr_of(convolution, "strides")->default_value);
    ck_assert_uint_eq(dilations->list->n_i, 4);
    ck_assert_int_eq(dilations->list->i[3], 1);
    ck_assert(span_equal((struct span){(const char *)comma->data, comma->len}, span_of(",")));
    ck_assert(attr_of(csv, "use_quote_delim")->default_value->b);
    ck_assert_int_eq(attr_of(signature_of("ConcatV2"), "N")->minimum, 2);
    ck_assert_int_eq(attr_of(signature_of("ConcatV2"), "Tidx")->default_value->type, DT_INT32);
    ck_assert_float_eq(attr_of(signature_of("LeakyRelu"), "alpha")->default_value->f, 0.2F);
}
END_TEST

static void check_kernel(const struct kernel *kernel)
{
    const Tensorflow__OpDef *signature = signature_of(kernel->op);

    if (!kernel->run) {
        const Tensorflow__OpDef *plain = signature_of(kernel->detail);

        ck_assert(signature->n_input_arg == plain->n_input_arg &&
                  signature->n_output_arg == plain->n_output_arg);
        ck_assert_ptr_nonnull(kernel_find(kernel->op));
        ck_assert_ptr_eq(kernel_find(kernel->op), kernel_find(kernel->detail));
        return;
    }
    ck_assert_msg(kernel_find(kernel->op) == kernel, "%s is registered twice", kernel->op);
    for (size_t i = 0; i < ARRAY_SIZE(kernel->types) && kernel->types[i].attr; i++) {
        const char *kind = attr_of(signature, kernel->types[i].attr)->type;

        ck_assert_msg(strstr(kind, "type") && kernel->types[i].dtypes,
                      "%s has a constraint on %s that nothing meets", kernel->op,
                      kernel->types[i].attr);
    }
}

START_TEST(every_kernel_fits_its_signature)
{
    ck_assert_ptr_nonnull(kernel_families[0]);
    for (const struct kernel_family *const *family = kernel_families; *family; family++)
        for (size_t i = 0; i < (*family)->count; i++)
            check_kernel(&(*family)->kernels[i]);
}
END_TEST

TEST_SUITE("registry", every_row_parses, defaults_and_minimums_are_read,
           every_kernel_fits_its_signature)
