#include "graph/formula.h"

#include <ctype.h>
#include <stdlib.h>

#include "graph/signature.h"

#define NOTHING ((struct endpoint){NO_NODE, 0})

struct parser {
    struct editor *editor;
    const struct terms *terms;
    const char *next;
};

/* An op's lists of operands all have one length. */
static size_t list_length(const Tensorflow__OpDef *signature, size_t operand_count)
{
    size_t lists = 0;

    for (size_t i = 0; i < signature->n_input_arg; i++)
        lists += signature->input_arg[i]->number_attr[0] != '\0';
    return lists ? (operand_count - (signature->n_input_arg - lists)) / lists : 0;
}

static struct status *infer_attrs(struct editor *editor, const Tensorflow__OpDef *signature,
                                  const struct endpoint *operands, size_t count,
                                  struct attrs *attrs)
{
    size_t length = list_length(signature, count);

    for (size_t i = 0, first = 0; i < signature->n_input_arg && first < count; i++) {
        const Tensorflow__OpDef__ArgDef *argument = signature->input_arg[i];

        if (argument->type_attr[0])
            TRY(attrs_set(editor->arena, attrs, argument->type_attr,
                          attr_of_type(endpoint_type(&editor->graph, operands[first]))));
        if (argument->number_attr[0])
            TRY(attrs_set(editor->arena, attrs, argument->number_attr,
                          attr_of_int((int64_t)length)));
        first += argument->number_attr[0] ? length : 1;
    }
    return NULL;
}

static struct status *make_node(struct editor *editor, const char *op,
                                const struct endpoint *operands, size_t count, struct attrs attrs,
                                struct node *node)
{
    Tensorflow__NodeDef def = TENSORFLOW__NODE_DEF__INIT;
    const Tensorflow__OpDef *signature;

    TRY(signature_find(op, &signature));
    TRY(infer_attrs(editor, signature, operands, count, &attrs));
    def.name = def.op = signature->name;
    def.attr = attrs.entries;
    def.n_attr = attrs.count;
    TRY(node_from_def(editor->arena, &def, NULL, (struct attrs){0}, node));
    if (node->inputs.count != count)
        return invalid_argument("%s takes %zu inputs, not %zu", op, node->inputs.count, count);
    for (size_t i = 0; i < count; i++)
        if (endpoint_type(&editor->graph, operands[i]) != node->inputs.types[i])
            return invalid_argument("input %zu of %s must be %s, not %s", i, op,
                                    dtype_name(node->inputs.types[i]),
                                    dtype_name(endpoint_type(&editor->graph, operands[i])));
    node->sources = (struct endpoint *)operands;
    return NULL;
}

struct endpoint formula_add_op(struct editor *editor, const char *op,
                               const struct endpoint *operands, size_t count, struct attrs attrs)
{
    struct node node;

    if (editor->failure || (editor->failure = make_node(editor, op, operands, count, attrs, &node)))
        return NOTHING;
    return (struct endpoint){editor_import(editor, GRADIENT_SITE.name, &node, 0), 0};
}

static struct status *add_number(struct editor *editor, int32_t number, struct endpoint *result)
{
    /* A TensorProto: dtype int32, no dimensions, and four bytes of content. */
    static const char start[] = {0x08, 0x03, 0x12, 0x00, 0x22, 0x04};
    struct span encoded = {.size = sizeof start + sizeof number};
    char *bytes;

    ARENA_TRY(editor->arena, bytes, encoded.size);
    encoded.data = memcpy(bytes, start, sizeof start);
    memcpy(bytes + sizeof start, &number, sizeof number);
    *result = EDITOR_ADD(
        editor, GRADIENT_SITE, "Const",
        .attrs = {{"dtype", attr_of_type(DT_INT32)}, {"value", attr_of_tensor(encoded)}});
    return editor_status(editor);
}

static struct endpoint add_cast(struct editor *editor, struct endpoint value, struct endpoint like)
{
    enum dtype from = endpoint_type(&editor->graph, value),
               to = endpoint_type(&editor->graph, like);

    if (from == to)
        return value;
    return EDITOR_ADD(editor, GRADIENT_SITE, "Cast", INPUTS(value),
                      .attrs = {{"SrcT", attr_of_type(from)}, {"DstT", attr_of_type(to)}});
}

static bool take(struct parser *parser, char wanted)
{
    bool found = *parser->next == wanted;

    parser->next += found;
    return found;
}

static struct status *take_name(struct parser *parser, const char **name)
{
    struct span span = {parser->next, strcspn(parser->next, "[](")};

    parser->next += span.size;
    *name = arena_string(parser->editor->arena, span);
    return *name ? NULL : arena_failure(parser->editor->arena);
}

static struct status *inherit(const struct parser *parser, const char *op, struct attrs *attrs)
{
    const Tensorflow__OpDef *signature;

    TRY(signature_find(op, &signature));
    for (size_t i = 0; i < signature->n_attr; i++) {
        const char *name = signature->attr[i]->name;
        const Tensorflow__AttrValue *value = attrs_find(parser->terms->attrs, name);

        if (value)
            TRY(attrs_add(parser->editor->arena, attrs, name, *value));
    }
    return NULL;
}

static struct status *parse(struct parser *parser, struct endpoint *result);

static struct status *parse_operands(struct parser *parser, struct buffer *operands)
{
    const struct terms *terms = parser->terms;
    struct endpoint operand;

    while (take(parser, '(') || take(parser, ',')) {
        if (!isalpha((unsigned char)parser->next[1]) && take(parser, 'G')) {
            buffer_append(operands, terms->gradients, terms->gradient_count * sizeof operand);
        } else {
            TRY(parse(parser, &operand));
            buffer_append(operands, &operand, sizeof operand);
        }
    }
    take(parser, ')');
    return buffer_status(operands);
}

static struct status *parse_op(struct parser *parser, struct endpoint *result)
{
    struct editor *editor = parser->editor;
    bool inherits = take(parser, '@');
    struct buffer operands = {0};
    struct attrs attrs = {0};
    const char *op, *flag;

    TRY(take_name(parser, &op));
    if (inherits)
        TRY(inherit(parser, op, &attrs));
    while (take(parser, '[')) {
        TRY(take_name(parser, &flag));
        TRY(attrs_set(editor->arena, &attrs, flag, attr_of_bool(true)));
        take(parser, ']');
    }

    struct status *status = parse_operands(parser, &operands);
    const struct endpoint *given = (const void *)operands.data;
    if (!status)
        *result = string_equal(op, "As")
                      ? add_cast(editor, given[0], given[1])
                      : formula_add_op(editor, op, given, operands.size / sizeof *given, attrs);
    buffer_done(&operands);
    return status ? status : editor_status(editor);
}

static struct status *parse(struct parser *parser, struct endpoint *result)
{
    const struct terms *terms = parser->terms;
    char first = *parser->next, *end;

    if (first == '-' || isdigit((unsigned char)first)) {
        long number = strtol(parser->next, &end, 10);

        parser->next = end;
        return add_number(parser->editor, (int32_t)number, result);
    }
    if (!islower((unsigned char)first))
        return parse_op(parser, result);
    parser->next++;
    *result = first == 'y'   ? terms->y
              : first == 'g' ? terms->g
              : first == 'v' ? terms->v
                             : terms->inputs[first - 'a'];
    return NULL;
}

struct endpoint formula_add(struct editor *editor, const char *formula, const struct terms *terms)
{
    struct endpoint result = NOTHING;

    if (editor->failure)
        return NOTHING;

    struct status *status = parse(&(struct parser){editor, terms, formula}, &result);
    if (editor->failure)
        object_unref(status);
    else
        editor->failure = status;
    return editor->failure ? NOTHING : result;
}
