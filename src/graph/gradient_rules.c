#include "graph/gradient_rules.h"

#include "graph/gradient.h"

enum rule_flag {
    /* The formulas have the output's shape, and are summed down to their input's. */
    BROADCASTS = 1 << 0,
    /* They multiply by the plain derivative, which for complex numbers must be conjugated. */
    ANALYTIC = 1 << 1,
};

struct rule {
    const char *ops;         /* each between spaces */
    const char *formulas[3]; /* for the first inputs; see graph/formula.h */
    unsigned flags;
    const char *when[2]; /* attributes that must be true; the first rule that fits is used */
    struct status *(*build)(const struct backward *step, const struct terms *terms);
};

struct endpoint gradient_zeros(struct editor *editor, struct endpoint of)
{
    if (!editor->failure && endpoint_type(&editor->graph, of) == DT_RESOURCE)
        of = EDITOR_ADD(editor, GRADIENT_SITE, "ReadVariableOp", INPUTS(of),
                        .attrs = {{"dtype", attr_of_type(gradient_type(DT_RESOURCE))}});
    return FORMULA(editor, "ZerosLike(a)", of);
}

static struct status *to_each_term(const struct backward *step, const struct terms *terms)
{
    for (size_t i = 0; i < terms->input_count; i++)
        step->of_inputs[i] = terms->g;
    return NULL;
}

static struct status *pass_through(const struct backward *step, const struct terms *terms)
{
    for (size_t i = 0; i < terms->input_count; i++)
        step->of_inputs[i] = terms->gradients[i];
    return NULL;
}

static void spread_outputs(const struct backward *step, struct endpoint first)
{
    for (uint32_t i = 0; i < step->node->inputs.count; i++)
        step->of_inputs[i] = output_of(first, i);
}

static struct status *unpack(const struct backward *step, const struct terms *terms)
{
    struct terms counted = *terms;

    TRY(attrs_set(step->editor->arena, &counted.attrs, "num",
                  attr_of_int((int64_t)terms->input_count)));
    spread_outputs(step, formula_add(step->editor, "@Unpack(g)", &counted));
    return NULL;
}

/* Concat has its axis first, and ConcatV2 last. */
static struct status *cut_apart(const struct backward *step, const struct terms *terms)
{
    struct editor *editor = step->editor;
    size_t count = terms->input_count - 1, first = string_equal(step->node->op, "Concat");
    struct endpoint *operands, *shapes;

    ARENA_TRY(editor->arena, operands, 1 + count);
    operands[0] = FORMULA(editor, "As(a,0)", terms->inputs[first ? 0 : count]);
    shapes = operands + 1;
    for (size_t i = 0; i < count; i++)
        shapes[i] = FORMULA(editor, "Shape(a)", terms->inputs[first + i]);

    struct endpoint offsets =
        formula_add_op(editor, "ConcatOffset", operands, 1 + count, (struct attrs){0});
    for (uint32_t i = 0; i < count; i++)
        step->of_inputs[first + i] =
            FORMULA(editor, "Slice(a,b,c)", terms->g, output_of(offsets, i), shapes[i]);
    return NULL;
}

static struct status *join_again(const struct backward *step, const struct terms *terms)
{
    bool axis_first = string_equal(step->node->op, "Split");
    const char *joined = axis_first ? "ConcatV2(G,a)" : "ConcatV2(G,c)";

    step->of_inputs[axis_first] =
        formula_add(step->editor, terms->gradient_count > 1 ? joined : "g", terms);
    return NULL;
}

static struct status *add_type_list(struct editor *editor, struct attrs *attrs, const char *name,
                                    const struct endpoint *tensors, size_t count, bool of_gradients)
{
    Tensorflow__AttrValue value = TENSORFLOW__ATTR_VALUE__INIT;

    ARENA_TRY(editor->arena, value.list, 1);
    tensorflow__attr_value__list_value__init(value.list);
    ARENA_TRY(editor->arena, value.list->type, count);
    value.value_case = TENSORFLOW__ATTR_VALUE__VALUE_LIST;
    value.list->n_type = count;
    for (size_t i = 0; i < count; i++) {
        enum dtype dtype = endpoint_type(&editor->graph, tensors[i]);

        value.list->type[i] = of_gradients ? gradient_type(dtype) : dtype;
    }
    return attrs_add(editor->arena, attrs, name, value);
}

/* The callee is differentiated when this first runs. */
static struct status *call_gradient(const struct backward *step, const struct terms *terms)
{
    struct editor *editor = step->editor;
    size_t count = terms->input_count + terms->gradient_count;
    Tensorflow__AttrValue f = TENSORFLOW__ATTR_VALUE__INIT;
    struct attrs attrs = {0};
    struct endpoint *operands;

    if (step->node->calls_function) {
        ARENA_TRY(editor->arena, f.func, 1);
        tensorflow__name_attr_list__init(f.func);
        f.value_case = TENSORFLOW__ATTR_VALUE__VALUE_FUNC;
        f.func->name = (char *)step->node->op;
        f.func->attr = terms->attrs.entries;
        f.func->n_attr = terms->attrs.count;
    } else {
        f = *attrs_find(terms->attrs, "f");
    }
    ARENA_TRY(editor->arena, operands, count);
    for (size_t i = 0; i < count; i++)
        operands[i] =
            i < terms->input_count ? terms->inputs[i] : terms->gradients[i - terms->input_count];
    TRY(attrs_add(editor->arena, &attrs, "f", f));
    TRY(add_type_list(editor, &attrs, "Tin", operands, count, false));
    TRY(add_type_list(editor, &attrs, "Tout", operands, terms->input_count, true));
    spread_outputs(step, formula_add_op(editor, GRADIENT_OP, operands, count, attrs));
    return NULL;
}

#define ONE "As(1,g)"
#define TWO "As(2,g)"
#define SUMMED_TO_INPUT "Reshape(Sum(g,BroadcastGradientArgs(Shape(v),Shape(g))),Shape(v))"

/* A reduction's output, or its gradient, with the reduced axes back in place. */
#define UNREDUCED(tensor)                                                                          \
    "Reshape(" tensor ",DynamicStitch(Range(0,Rank(a),1),FloorMod(As(b,0),Rank(a)),Shape(a),"      \
    "OnesLike(As(b,0))))"
#define IS_EXTREME "As(Equal(a," UNREDUCED("y") "),g)"
#define BATCHED " BatchMatMul BatchMatMulV2 "

/* clang-format off */
static const struct rule rules[] = {
    {" Const Shape ShapeN Rank Size ZerosLike OnesLike StopGradient Range LinSpace Floor Ceil Round "
     "Rint FloorDiv TruncateDiv Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd "
     "LogicalOr LogicalNot ArgMax ArgMin VariableShape BroadcastGradientArgs RandomUniform "
     "RandomStandardNormal TruncatedNormal StatelessRandomUniform StatelessRandomNormal "
     "StatelessTruncatedNormal StatelessMultinomial "},

    {" Identity Snapshot EnsureShape ReadVariableOp ", {"g"}},
    {" CheckNumerics ", {"@CheckNumerics(g)"}},
    {" IdentityN ", .build = pass_through},
    {" PartitionedCall StatefulPartitionedCall ", .build = call_gradient},
    {" Cast ", {"As(g,a)"}},

    {" Neg ", {"Neg(g)"}},
    {" Conj ", {"Conj(g)"}},
    {" Abs ", {"Mul(g,Sign(a))"}},
    {" Sign ", {"ZerosLike(a)"}},
    {" Inv Reciprocal ", {"ReciprocalGrad(y,g)"}},
    {" Sqrt ", {"SqrtGrad(y,g)"}},
    {" Rsqrt ", {"RsqrtGrad(y,g)"}},
    {" Tanh ", {"TanhGrad(y,g)"}},
    {" Sigmoid ", {"SigmoidGrad(y,g)"}},
    {" Square ", {"Mul(g,AddV2(a,a))"}, ANALYTIC},
    {" Exp ", {"Mul(g,y)"}, ANALYTIC},
    {" Expm1 ", {"Mul(g,Exp(a))"}, ANALYTIC},
    {" Log ", {"Div(g,a)"}, ANALYTIC},
    {" Log1p ", {"Div(g,AddV2(a," ONE "))"}, ANALYTIC},
    {" Sin ", {"Mul(g,Cos(a))"}, ANALYTIC},
    {" Cos ", {"Neg(Mul(g,Sin(a)))"}, ANALYTIC},
    {" Tan ", {"Div(g,Square(Cos(a)))"}, ANALYTIC},
    {" Sinh ", {"Mul(g,Cosh(a))"}, ANALYTIC},
    {" Cosh ", {"Mul(g,Sinh(a))"}, ANALYTIC},
    {" Asin ", {"Div(g,Cos(y))"}, ANALYTIC},
    {" Acos ", {"Neg(Div(g,Sin(y)))"}, ANALYTIC},
    {" Atan ", {"Div(g,AddV2(" ONE ",Square(a)))"}, ANALYTIC},
    {" Asinh ", {"Div(g,Cosh(y))"}, ANALYTIC},
    {" Acosh ", {"Div(g,Sinh(y))"}, ANALYTIC},
    {" Atanh ", {"Div(g,Sub(" ONE ",Square(a)))"}, ANALYTIC},

    {" Relu ", {"ReluGrad(g,a)"}},
    {" Relu6 ", {"Relu6Grad(g,a)"}},
    {" LeakyRelu ", {"@LeakyReluGrad(g,a)"}},
    {" Elu ", {"EluGrad(g,y)"}},
    {" Selu ", {"SeluGrad(g,y)"}},
    {" Softplus ", {"SoftplusGrad(g,a)"}},
    {" Softsign ", {"SoftsignGrad(g,a)"}},
    {" Softmax ", {"Mul(y,Sub(g,Sum[keep_dims](Mul(g,y),-1)))"}},
    {" LogSoftmax ", {"Sub(g,Mul(Exp(y),Sum[keep_dims](g,-1)))"}},
    {" BiasAdd ", {"g", "@BiasAddGrad(g)"}},
    {" L2Loss ", {"Mul(g,a)"}},

    {" AddN ", .build = to_each_term},
    {" Add AddV2 ", {"g", "g"}, BROADCASTS},
    {" Sub ", {"g", "Neg(g)"}, BROADCASTS},
    {" Mul ", {"Mul(g,b)", "Mul(g,a)"}, BROADCASTS | ANALYTIC},
    {" Div RealDiv ", {"Div(g,b)", "Mul(g,Div(Neg(a),Square(b)))"}, BROADCASTS | ANALYTIC},
    {" DivNoNan ", {"DivNoNan(g,b)", "Mul(g,DivNoNan(Neg(y),b))"}, BROADCASTS | ANALYTIC},
    {" Pow ", {"Mul(g,Mul(b,Pow(a,Sub(b," ONE "))))",
               "Mul(Mul(g,y),SelectV2(Greater(a,ZerosLike(a)),Log(a),ZerosLike(a)))"}, BROADCASTS},
    {" SquaredDifference ", {"Mul(Mul(g," TWO "),Sub(a,b))", "Mul(Mul(g," TWO "),Sub(b,a))"},
     BROADCASTS},
    {" Maximum ", {"Mul(g,As(GreaterEqual(a,b),g))", "Mul(g,As(Less(a,b),g))"}, BROADCASTS},
    {" Minimum ", {"Mul(g,As(LessEqual(a,b),g))", "Mul(g,As(Greater(a,b),g))"}, BROADCASTS},
    {" Select ", {NULL, "Select(a,g,ZerosLike(g))", "Select(a,ZerosLike(g),g)"}},
    {" SelectV2 ", {NULL, "SelectV2(a,g,ZerosLike(g))", "SelectV2(a,ZerosLike(g),g)"}, BROADCASTS},

    {" MatMul ", {"MatMul[transpose_a][transpose_b](b,g)", "MatMul[transpose_a][transpose_b](g,a)"},
     ANALYTIC, {"transpose_a", "transpose_b"}},
    {" MatMul ", {"MatMul[transpose_b](b,g)", "MatMul(a,g)"}, ANALYTIC, {"transpose_a"}},
    {" MatMul ", {"MatMul(g,b)", "MatMul[transpose_a](g,a)"}, ANALYTIC, {"transpose_b"}},
    {" MatMul ", {"MatMul[transpose_b](g,b)", "MatMul[transpose_a](a,g)"}, ANALYTIC},
    {BATCHED, {"BatchMatMulV2[adj_x][adj_y](b,g)", "BatchMatMulV2[adj_x][adj_y](g,a)"}, BROADCASTS,
     {"adj_x", "adj_y"}},
    {BATCHED, {"BatchMatMulV2[adj_y](b,g)", "BatchMatMulV2(a,g)"}, BROADCASTS, {"adj_x"}},
    {BATCHED, {"BatchMatMulV2(g,b)", "BatchMatMulV2[adj_x](g,a)"}, BROADCASTS, {"adj_y"}},
    {BATCHED, {"BatchMatMulV2[adj_y](g,b)", "BatchMatMulV2[adj_x](a,g)"}, BROADCASTS},

    {" Sum ", {"BroadcastTo(" UNREDUCED("g") ",Shape(a))"}},
    {" Mean ", {"BroadcastTo(Div(" UNREDUCED("g") ",As(FloorDiv(Size(a),Maximum(Size(g),1)),g)),"
                "Shape(a))"}},
    {" Max Min ", {"Mul(" IS_EXTREME ",Div(" UNREDUCED("g") ",Sum[keep_dims](" IS_EXTREME ",b)))"}},

    {" Reshape ExpandDims Squeeze ", {"Reshape(g,Shape(a))"}},
    {" BroadcastTo ", {"g"}, BROADCASTS},
    {" Fill ", {NULL, "g"}, BROADCASTS},
    {" Transpose ", {"Transpose(g,InvertPermutation(b))"}},
    {" ConjugateTranspose ", {"ConjugateTranspose(g,InvertPermutation(b))"}},
    {" Reverse ", {"Reverse(g,b)"}},
    {" ReverseV2 ", {"ReverseV2(g,b)"}},
    {" Slice ", {"Pad(g,Transpose(Pack(As(b,0),Sub(Sub(Shape(a),Shape(g)),As(b,0))),Pack(1,0)))"}},
    {" StridedSlice ", {"@StridedSliceGrad(As(Shape(a),b),b,c,d,g)"}},
    {" GatherNd ", {"ScatterNd(b,g,As(Shape(a),b))"}},
    {" Pack ", .build = unpack},
    {" Unpack ", {"@Pack(G)"}},
    {" Concat ConcatV2 ", .build = cut_apart},
    {" Split SplitV ", .build = join_again},
};
/* clang-format on */

static bool lists_op(const char *ops, const char *op)
{
    for (struct span rest = span_of(ops + 1); rest.size;)
        if (span_equal(span_take_until(&rest, ' '), span_of(op)))
            return true;
    return false;
}

static struct status *find_rule(const char *op, struct attrs attrs, const struct rule **found)
{
    for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
        bool fits = lists_op(rule->ops, op);

        for (size_t i = 0; fits && i < ARRAY_SIZE(rule->when) && rule->when[i]; i++)
            fits = attrs_flag(attrs, rule->when[i]);
        if (fits) {
            *found = rule;
            return NULL;
        }
    }
    return not_found("No gradient defined for op: %s. tensorworkerd has no rule for it", op);
}

static bool gives_gradients(const struct rule *rule)
{
    return rule->build || rule->formulas[0] || rule->formulas[1];
}

struct status *gradient_check_op(const char *op)
{
    const struct rule *rule;

    TRY(find_rule(op, (struct attrs){0}, &rule));
    return gives_gradients(rule) ? NULL : invalid_argument("No gradient is defined for %s", op);
}

static struct endpoint apply_formula(struct editor *editor, const struct rule *rule, size_t input,
                                     struct terms terms)
{
    bool conjugates = rule->flags & ANALYTIC && !editor->failure &&
                      dtype_in(endpoint_type(&editor->graph, terms.g), DTYPES_COMPLEX);

    terms.v = terms.inputs[input];
    if (conjugates)
        terms.g = formula_add(editor, "Conj(g)", &terms);
    terms.g = formula_add(editor, rule->formulas[input], &terms);
    if (conjugates)
        terms.g = formula_add(editor, "Conj(g)", &terms);
    return rule->flags & BROADCASTS ? formula_add(editor, SUMMED_TO_INPUT, &terms) : terms.g;
}

struct status *gradient_apply_rule(const struct backward *step)
{
    static const struct rule of_functions = {.build = call_gradient};
    const struct rule *rule = &of_functions;
    const struct node *node = step->node;

    if (!node->calls_function)
        TRY(find_rule(node->op, node->attrs, &rule));
    if (!gives_gradients(rule))
        return NULL;
    for (uint32_t i = 0; i < node->outputs.count; i++)
        if (step->of_outputs[i].node == NO_NODE)
            step->of_outputs[i] = gradient_zeros(step->editor, (struct endpoint){step->index, i});
    TRY(editor_status(step->editor));

    struct terms terms = {.inputs = node->sources,
                          .input_count = node->inputs.count,
                          .gradients = step->of_outputs,
                          .gradient_count = node->outputs.count,
                          .y = {step->index, 0},
                          .g = step->of_outputs[0],
                          .attrs = node->attrs};
    if (rule->build)
        TRY(rule->build(step, &terms));
    for (size_t i = 0; i < ARRAY_SIZE(rule->formulas); i++)
        if (rule->formulas[i])
            step->of_inputs[i] = apply_formula(step->editor, rule, i, terms);
    return editor_status(step->editor);
}
