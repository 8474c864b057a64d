/* Runs a few related ops, each as a graph of its own, so that one's failure does not stop the rest.
 * The handles, references and variants that one makes are given to the next. Each op is tried
 * several times with one input changed, which finds inputs that it accepts and then strays from
 * them. What still waits at the end is cancelled. With FUZZ_TRACE set, every try is printed. */
#include "base/memory.h"
#include "fuzz/invent.h"
#include "fuzz/ports.h"
#include "graph/signature.h"
#include "kernels/registry.h"
#include "resource/variable.h"
#include "support/task.h"
#include "tensor/codec.h"

#define MAX_PORTS 32
#define MAX_TRIALS (PORT_COUNT / (2 * MAX_PORTS))
#define MAX_VALUES 64
#define TRIES 12

/* The ops that work on one kind of state have its word in their names. */
static const char *const subjects[] = {"Queue", "TensorArray", "Stack",       "Table",
                                       "Mutex", "TensorList",  "Accumulator", "Optional"};

struct value {
    struct tensor *tensor;
    enum dtype dtype; /* for a reference, the type referred to */
};

struct series {
    struct theme theme;
    struct task *task;
    const char *subject;
    struct value values[MAX_VALUES];
    size_t value_count;
    struct trial holder, waiting[MAX_TRIALS];
    size_t waiting_count;
};

/* An op between its ports, and the inputs of its next try. */
struct op {
    struct registered_graph *graph;
    const struct node *node;
    size_t first_port;
    bool may_wait; /* for a later op; otherwise it is cancelled if it does not end */
    const char *names[MAX_PORTS];
    struct tensor *inputs[MAX_PORTS];
};

static const struct kernel *kernel_at(size_t index)
{
    for (const struct kernel_family *const *family = kernel_families; *family; family++) {
        if (index < (*family)->count)
            return &(*family)->kernels[index];
        index -= (*family)->count;
    }
    return NULL;
}

static size_t kernel_count(void)
{
    size_t count = 0;

    for (const struct kernel_family *const *family = kernel_families; *family; family++)
        count += (*family)->count;
    return count;
}

static const Tensorflow__OpDef *signature_of(const struct kernel *kernel)
{
    const Tensorflow__OpDef *signature;

    MUST(signature_find(kernel->op, &signature));
    REQUIRE(signature);
    return signature;
}

static bool is_state(const char *name)
{
    return strstr(name, "handle") || is_among(name, " mutex mutex_lock optional tensor_list ");
}

static bool takes_state(const struct kernel *kernel)
{
    const Tensorflow__OpDef *signature = signature_of(kernel);

    return signature->n_input_arg && is_state(signature->input_arg[0]->name);
}

/* An op about the series' subject, or failing that a neighbour in the registry. */
static const struct kernel *related_kernel(struct series *series, size_t first, bool takes)
{
    size_t count = kernel_count(), found = 0;
    const struct kernel *related[128];

    REQUIRE(first < count);
    for (size_t i = 0; series->subject && i < count && found < ARRAY_SIZE(related); i++)
        if (strstr(kernel_at(i)->op, series->subject) && takes_state(kernel_at(i)) == takes)
            related[found++] = kernel_at(i);
    return found ? related[choose(&series->theme.choices, found)]
                 : kernel_at((first + count - 4 + choose(&series->theme.choices, 9)) % count);
}

static void remember(struct series *series, struct tensor *tensor, enum dtype dtype)
{
    if (tensor && series->value_count < MAX_VALUES)
        series->values[series->value_count++] = (struct value){object_ref(tensor), dtype};
}

/* Mostly the latest. */
static struct tensor *recall(struct series *series, enum dtype dtype, bool is_reference)
{
    struct tensor *found = NULL;

    for (size_t i = series->value_count; i-- > 0;) {
        const struct value *value = &series->values[i];

        if (value->dtype == dtype && (value->tensor->dtype == DT_REFERENCE) == is_reference) {
            found = value->tensor;
            if (!one_in(&series->theme.choices, 4))
                break;
        }
    }
    return object_ref(found);
}

/* A handle to a new variable, or a reference to one. */
static struct tensor *invent_variable(struct series *series, const struct op *op, size_t index,
                                      const struct shape *shape)
{
    bool is_reference = op->node->inputs.is_reference[index];
    enum dtype dtype = is_reference ? op->node->inputs.types[index] : series->theme.dtype;
    struct resources *resources = op->graph->session->device->resources;
    const Tensorflow__AttrValue *declared = attrs_find(op->node->attrs, "dtype");
    struct tensor *handle = NULL, *reference = NULL;
    struct variable *variable;

    declared = declared ? declared : attrs_find(op->node->attrs, "T");
    if (!is_reference && declared && declared->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TYPE &&
        !one_in(&series->theme.choices, 16))
        dtype = strstr(op->node->op, "Stateful") || strstr(op->node->op, "Rng")
                    ? DT_INT64
                    : (enum dtype)declared->type;
    if (!succeeded(resources_handle(
            resources, BLUEPRINT_DEVICE, "", NULL,
            is_reference ? &reference_variable_type : &resource_variable_type, &handle)) ||
        !succeeded(variable_open(resources, handle, dtype, is_reference, &variable))) {
        object_unref(handle);
        return NULL;
    }
    if (!one_in(&series->theme.choices, 32))
        variable->value = invent_tensor(&series->theme, dtype, shape);
    if (is_reference) {
        succeeded(variable_reference(variable, &reference));
        object_unref(handle);
    }
    object_unref(variable);
    return is_reference ? reference : handle;
}

static struct tensor *invent_input(struct series *series, const struct op *op, size_t index,
                                   const char *complaint)
{
    enum dtype dtype = op->node->inputs.types[index];
    bool is_reference = op->node->inputs.is_reference[index];
    bool wants_state = is_state(op->names[index]) || dtype == DT_VARIANT;
    struct shape shape = invent_shape(&series->theme, op->names[index], complaint);
    struct tensor *tensor = NULL;

    if (one_in(&series->theme.choices, 16) != wants_state)
        tensor = recall(series, dtype, is_reference);
    if (!tensor && (is_reference || (dtype == DT_RESOURCE && !one_in(&series->theme.choices, 32))))
        tensor = invent_variable(series, op, index, &shape);
    if (!tensor && !is_reference && !(tensor = invent_tensor(&series->theme, dtype, &shape)))
        tensor = invent_tensor(&series->theme, dtype, SHAPE_SCALAR);
    if (is_reference || dtype == DT_RESOURCE)
        remember(series, tensor, dtype);
    return tensor;
}

static void add_ports(struct blueprint *blueprint, Tensorflow__NodeDef *def,
                      const struct node *node, size_t first)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        const char *op = node->inputs.is_reference[i] ? PORT_IN_REFERENCE : PORT_IN;
        const char *type = dtype_name(node->inputs.types[i]);

        blueprint_input(blueprint, def,
                        blueprint_add(blueprint, "%zu = %s dtype=%s", first + i, op, type)->name);
    }
    for (size_t i = 0; i < node->outputs.count; i++)
        blueprint_add(blueprint, "%zu = %s op:%zu %s=%s", first + MAX_PORTS + i,
                      node->outputs.is_reference[i] ? PORT_OUT_REFERENCE : PORT_OUT, i,
                      node->outputs.is_reference[i] ? "T" : "dtype",
                      dtype_name(node->outputs.types[i]));
}

static void trace(const char *what, const char *detail)
{
    if (getenv("FUZZ_TRACE"))
        fprintf(stderr, "%s %s\n", what, detail);
}

static bool compile(struct series *series, const struct kernel *kernel, struct op *op)
{
    const Tensorflow__OpDef *signature = signature_of(kernel);
    struct blueprint blueprint = blueprint_of("");
    Tensorflow__NodeDef *def = blueprint_add(&blueprint, "op = NoOp");
    struct node node;

    def->op = (char *)kernel->op;
    trace("compile", kernel->op);
    invent_attrs(&series->theme, kernel, signature, &blueprint, def);
    if (!succeeded(node_from_def(blueprint.arena, def, NULL, (struct attrs){0}, &node)) ||
        MAX(node.inputs.count, node.outputs.count) > MAX_PORTS) {
        blueprint_done(&blueprint);
        return false;
    }
    *op = (struct op){.first_port = series->waiting_count * 2 * MAX_PORTS};
    for (size_t i = 0, port = 0; i < signature->n_input_arg; i++)
        for (size_t j = 0; j < argument_width(signature->input_arg[i], node.attrs); j++)
            op->names[port++] = signature->input_arg[i]->name;
    add_ports(&blueprint, def, &node, op->first_port);
    if (!succeeded(test_task_register(series->task, blueprint, &op->graph)))
        return false;
    op->node = &op->graph->plan->graph.nodes[0];
    return true;
}

/* What comes out must be whole: sending it reads every element, and it must read back. */
static void check_output(const struct tensor *tensor)
{
    struct buffer bytes = {0};
    struct tensor *copy = NULL;

    if (tensor->dtype != DT_REFERENCE && succeeded(tensor_to_bytes(tensor, &bytes))) {
        struct status *status = tensor_decode(wire_reader_of(buffer_span(&bytes)), &copy);

        REQUIRE(status ? status->code == STATUS_RESOURCE_EXHAUSTED
                       : shape_equal(&copy->shape, &tensor->shape));
        object_unref(status);
    }
    object_unref(copy);
    buffer_done(&bytes);
}

static void feed(struct series *series, const struct op *op)
{
    bool may_reuse = one_in(&series->theme.choices, 2);

    for (size_t i = 0; i < op->node->inputs.count; i++) {
        struct tensor *input = op->inputs[i], **port = &ports[op->first_port + i];

        if (!input || !may_reuse || !succeeded(tensor_copy(input, port)))
            *port = object_ref(input);
        for (int64_t j = 0; input && getenv("FUZZ_TRACE") && j <= MIN(input->count, 8); j++)
            if (j == 0)
                fprintf(stderr, "\n  %s %s%s", op->names[i], dtype_name(input->dtype),
                        SHAPE_STRING(&input->shape));
            else if (dtype_in(input->dtype, DTYPES_REAL))
                fprintf(stderr, " %.19g", tensor_real(input, j - 1));
    }
    trace("\nrun", op->node->op);
}

/* Returns KERNEL_PENDING if the op is left waiting. */
static struct status *try_once(struct series *series, const struct op *op)
{
    struct trial *trial = &series->waiting[series->waiting_count];
    struct tensor **outputs = &ports[op->first_port + MAX_PORTS];
    const struct plan_frame *root = &op->graph->plan->root;

    for (size_t i = 0; i < root->node_count; i++)
        root->nodes[i]->cost = 0; /* staying on this thread is quicker */
    feed(series, op);
    if (one_in(&series->theme.choices, 10))
        mem_fail_after((long)choose(&series->theme.choices, 24));
    trial_start(trial, series->task, op->graph, held_call);
    test_task_settle(series->task);
    mem_fail_after(-1);
    if (!trial->has_ended && op->may_wait) {
        series->waiting_count++;
        return KERNEL_PENDING;
    }
    if (!trial->has_ended)
        trial_cancel(trial);

    struct status *status = trial_wait(trial);
    trial_done(trial);
    trace("  ->", status ? status->message : "ok");
    for (size_t i = 0; i < op->node->outputs.count && outputs[i]; i++) {
        check_output(outputs[i]);
        if (tensor_bytes(outputs[i]) < 64 * KIB)
            remember(series, outputs[i], op->node->outputs.types[i]);
    }
    tensors_release(&ports[op->first_port], 2 * MAX_PORTS);
    return status;
}

/* Mostly the input that the kernel complained of. */
static size_t choose_input(struct series *series, const struct op *op, const char *complaint)
{
    size_t count = op->node->inputs.count, start = choose(&series->theme.choices, count);

    for (size_t i = 0; i < count; i++) {
        const char *name = op->names[(start + i) % count];

        if (strlen(name) > 1 && strstr(complaint, name) && !one_in(&series->theme.choices, 4))
            return (start + i) % count;
    }
    return start;
}

/* Returns whether the op ever succeeded. A change that ends its success is taken back. */
static bool try_op(struct series *series, struct op *op, int tries)
{
    struct tensor *replaced = NULL;
    bool has_worked = false;
    size_t changed = 0;

    for (size_t i = 0; i < op->node->inputs.count; i++)
        op->inputs[i] = invent_input(series, op, i, "");
    while (tries--) {
        struct status *status = try_once(series, op);
        const char *complaint = status && !has_worked ? status->message : "nothing";

        if (status == KERNEL_PENDING)
            break;
        if (status && has_worked) {
            object_unref(op->inputs[changed]);
            op->inputs[changed] = object_ref(replaced);
        }
        has_worked |= !status;
        if (op->node->inputs.count) {
            object_unref(replaced);
            changed = choose_input(series, op, complaint);
            replaced = op->inputs[changed];
            op->inputs[changed] = invent_input(series, op, changed,
                                               one_in(&series->theme.choices, 3) ? "" : complaint);
        } else {
            tries = 0;
        }
        object_unref(status);
    }
    object_unref(replaced);
    tensors_release(op->inputs, MAX_PORTS);
    return has_worked;
}

static bool run_op(struct series *series, const struct kernel *kernel, int tries)
{
    struct op op;

    for (int i = 0; i < 4; i++) {
        /* Inventing a graph must not run out of memory. */
        size_t limit = budget_usage().limit;
        budget_set_limit(limit + 8 * MIB);
        bool compiled = compile(series, kernel, &op);
        budget_set_limit(limit);

        op.may_wait = (kernel->flags & KERNEL_WAITS) && series->subject;
        if (compiled)
            return try_op(series, &op, tries);
    }
    return false;
}

static void abandon(struct trial *trial)
{
    trial_cancel(trial);
    object_unref(trial_wait(trial));
    trial_done(trial);
}

static bool run(struct span input)
{
    struct choices choices = choices_of(input);
    size_t first = choose(&choices, kernel_count());
    struct series series = {.theme = theme_of(choices), .task = fuzz_task()};
    struct registered_graph *holder;

    for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
        if (strstr(kernel_at(first)->op, subjects[i]) && !series.subject)
            series.subject = subjects[i];
    MUST(test_task_register(series.task, blueprint_of("hold = " PORT_HOLD), &holder));
    trial_start(&series.holder, series.task, holder, NULL);
    test_task_settle(series.task);

    if (series.subject || series.theme.dtype == DT_VARIANT) {
        const char *subject = series.subject;

        series.subject = subject ? subject : "TensorList";
        for (int i = 0; i < 4 && !run_op(&series, related_kernel(&series, first, false), 4); i++)
            continue;
        series.subject = subject;
    }
    bool accepted = run_op(&series, kernel_at(first), TRIES);
    for (size_t more = choose(&series.theme.choices, series.subject ? 8 : 2); more--;)
        run_op(&series, related_kernel(&series, first, !one_in(&series.theme.choices, 8)),
               TRIES / 2);

    while (series.waiting_count)
        abandon(&series.waiting[--series.waiting_count]);
    abandon(&series.holder);
    tensors_release(ports, PORT_COUNT);
    for (size_t i = 0; i < series.value_count; i++)
        object_unref(series.values[i].tensor);
    return accepted;
}

/* The first two bytes choose the kernel, and the next six seed all else. */
static bool example(size_t index, struct buffer *input)
{
    if (index >= kernel_count())
        return false;
    buffer_append(input, &(uint64_t){index}, sizeof(uint64_t));
    return true;
}

const struct fuzz_target kernels_target = {"kernels", run, example, .quick_runs = 4};
