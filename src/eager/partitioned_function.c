#include "eager/partitioned_function.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/memory.h"
#include "exec/missing.h"
#include "graph/arguments.h"
#include "graph/chains.h"
#include "graph/lower.h"
#include "graph/names.h"
#include "task/task.h"

/* A function has one for each view and each arrangement of its arguments. */
#define VARIANTS_PER_FUNCTION 64
#define IDENTITIES_MAX 64

/* The fields of a key, after the view. Images have them too. */
enum {
    KEY_NODE = 1,
    KEY_DEVICE,
    KEY_WIDTH
};

struct partitioner {
    struct context *context;
    const struct partition_request *request;
    struct library *library;
    struct arena *arena;
    struct device_info *devices; /* this task's comes first */
    size_t device_count;
    struct graph graph;
    uint64_t serial;
};

static struct status *list_devices(struct partitioner *self)
{
    const struct view *view = self->request->view;
    const char *own = self->context->device->name;

    ARENA_TRY(self->arena, self->devices, view->device_count + 1);
    self->devices[self->device_count++] =
        (struct device_info){own, self->context->task->incarnation};
    for (size_t i = 0; i < view->device_count; i++)
        if (!string_equal(view->devices[i].name, own))
            self->devices[self->device_count++] = view->devices[i];
    return NULL;
}

static struct status *pin_arguments(struct partitioner *self)
{
    const struct partition_request *request = self->request;
    size_t count = 0;

    for (struct node *node = self->graph.nodes; node < self->graph.nodes + self->graph.node_count;
         node++) {
        if (node->role != NODE_ARGUMENT)
            continue;
        if (attrs_find(node->attrs, "index")->i != (int64_t)count++)
            return invalid_argument("function %s has an _Arg node in its body", request->function);
    }

    size_t given = request->widths ? 0 : request->argument_count;
    while (request->widths && request->widths[given])
        given++;
    if (count != given)
        return invalid_argument("function %s takes %zu inputs, not %zu", request->function, count,
                                given);
    return graph_pin_arguments(
        self->arena, &self->graph,
        &(struct argument_homes){request->devices, request->widths, self->context->device->name});
}

static bool is_free_identity(const struct node *node)
{
    return !node->device[0] && string_equal(node->op, "Identity") &&
           !attrs_find(node->attrs, "_class");
}

/* A result stays where it was asked to be made, though Python returns it through identities. */
static void pin_results(struct graph *graph)
{
    for (struct node *result = graph->nodes; result < graph->nodes + graph->node_count; result++) {
        if (result->role != NODE_RESULT)
            continue;

        struct node *first = &graph->nodes[result->sources[0].node], *source = first;
        for (int hops = 0; hops < IDENTITIES_MAX && is_free_identity(source); hops++)
            source = &graph->nodes[source->sources[0].node];
        for (struct node *node = first; source->device[0] && is_free_identity(node);
             node = &graph->nodes[node->sources[0].node])
            node->device = source->device;
    }
}

static struct status *count_results(const struct partitioner *self, size_t *count)
{
    for (size_t i = 0; i < self->graph.node_count; i++) {
        const struct node *node = &self->graph.nodes[i];

        if (node->role == NODE_RESULT && attrs_find(node->attrs, "index")->i != (int64_t)(*count)++)
            return invalid_argument("function %s has a _Retval node in its body",
                                    self->request->function);
    }
    return NULL;
}

static struct status *place(struct partitioner *self)
{
    const Tensorflow__FunctionDef *function;
    Tensorflow__NodeDef *call;

    TRY(message_decode(self->arena, &tensorflow__node_def__descriptor,
                       wire_reader_of(self->request->node), &call));
    TRY(library_find(self->library, call->op, self->arena, &function));
    if (!function)
        return not_found("Function %s is not defined.", call->op);
    TRY(graph_from_function(self->arena, function, ATTRS_OF(call), self->library, &self->graph));
    TRY(graph_lower(self->arena, self->library, &self->graph, false, NULL));
    TRY(pin_arguments(self));
    pin_results(&self->graph);
    TRY(list_devices(self));
    return graph_place(&self->graph,
                       &(struct placement){self->devices, self->device_count, .is_soft = true});
}

static struct status *add_local(struct partitioner *self, const struct part *part,
                                struct partitioned_function *partitioned)
{
    struct device *device = self->context->device;
    struct graph graph = part->graph;
    Tensorflow__FunctionDef *def;

    TRY(part_to_function(self->arena, part, self->request->function, &def));
    TRY(check_for_missing_ops(device, self->library, def->node_def, def->n_node_def));
    partitioned->local = part;
    TRY(graph_join_chains(self->arena, &graph));
    return plan_compile(device, &graph, self->arena, false, &partitioned->plan);
}

static struct status *add_remote(struct partitioner *self, const struct part *part,
                                 struct partitioned_function *partitioned)
{
    const struct cluster_spec *cluster = self->request->view->session->cluster;
    struct remote_part *remote = &partitioned->remotes[partitioned->remote_count];
    const char *name =
        arena_printf(self->arena, "%s_partitioned_%" PRIu64 "_%zu", self->request->function,
                     self->serial, partitioned->remote_count++);
    struct device_name device;

    if (!name)
        return arena_failure(self->arena);
    if (!device_name_parse(span_of(part->device->name), &device) ||
        !(remote->task = cluster_spec_find(cluster, device.job, device.task)))
        return invalid_argument("%s unknown device: its task is not in the cluster",
                                part->device->name);
    remote->part = part;
    TRY(part_to_function(self->arena, part, name, &remote->function));
    return library_select(self->library, remote->function->node_def, remote->function->n_node_def,
                          self->arena, &remote->library);
}

static struct status *cut(struct partitioner *self, struct partitioned_function *partitioned)
{
    struct part *parts;
    size_t count;

    TRY(arena_adopt(self->arena, object_ref(self->request->view)));
    partitioned->view = self->request->view;
    partitioned->serial = self->serial;
    if (!(partitioned->function = arena_string(self->arena, span_of(self->request->function))))
        return arena_failure(self->arena);
    TRY(place(self));
    TRY(count_results(self, &partitioned->result_count));
    TRY(graph_partition(
        self->arena, &self->graph,
        &(struct partitioning){self->devices, self->device_count, .by_device = true, self->serial},
        &parts, &count));
    ARENA_TRY(self->arena, partitioned->remotes, count);
    for (size_t i = 0; i < count; i++)
        TRY((parts[i].device == self->devices ? add_local : add_remote)(self, &parts[i],
                                                                        partitioned));
    return NULL;
}

static void partitioned_destroy(void *self)
{
    struct partitioned_function *partitioned = self;

    object_unref(partitioned->plan);
    object_unref(partitioned->arena);
    mem_free(partitioned);
}

static struct status *partitioned_new(struct context *context,
                                      const struct partition_request *request, uint64_t serial,
                                      struct partitioned_function **partitioned)
{
    struct partitioned_function *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, partitioned_destroy);

    struct status *status = arena_new(&new->arena);
    if (!status)
        status = cut(&(struct partitioner){context, request, functions_library(context->functions),
                                           new->arena, .serial = serial},
                     new);
    if (status)
        object_unref(new);
    else
        *partitioned = new;
    return status;
}

static void variants_destroy(void *self)
{
    catalog_done(&((struct variants *)self)->catalog);
    mem_free(self);
}

/* One that cannot be kept is only made again. */
static void keep(struct context *context, struct span function, struct span key,
                 const struct partitioned_function *partitioned)
{
    struct variants *variants = catalog_get(&context->partitioned, function);

    if (!variants) {
        if (!(variants = mem_alloc(sizeof *variants)))
            return;
        object_init(&variants->object, variants_destroy);
        catalog_init(&variants->catalog, VARIANTS_PER_FUNCTION);
        object_unref(catalog_put(&context->partitioned, function, variants));
    }
    object_unref(catalog_put(&variants->catalog, key, partitioned));
    object_unref(variants);
}

/* Each keeps its view, so the view's address tells it from any other. */
static struct status *write_key(const struct partition_request *request, struct wire_writer *key)
{
    wire_write(key, &request->view, sizeof request->view);
    wire_write_bytes_field(key, KEY_NODE, request->node);
    for (size_t i = 0; i < request->argument_count; i++)
        wire_write_bytes_field(key, KEY_DEVICE, request->devices[i]);
    for (size_t i = 0; request->widths && request->widths[i]; i++)
        wire_write_varint_field(key, KEY_WIDTH, request->widths[i]);
    return wire_writer_status(key);
}

struct span partition_key_arguments(struct span key)
{
    return (struct span){key.data + sizeof(struct view *), key.size - sizeof(struct view *)};
}

struct status *partition_arguments_read(struct arena *arena, struct span arguments,
                                        struct partition_request *request)
{
    struct wire_reader reader = wire_reader_of(arguments);
    size_t *widths, width_count = 0, total_width = 0;
    struct span *devices;

    ARENA_TRY(arena, devices, arguments.size / 2);
    ARENA_TRY(arena, widths, arguments.size / 2 + 1);
    for (struct wire_field field; wire_read_field(&reader, &field);) {
        if (wire_field_is(&field, KEY_NODE, WIRE_BYTES))
            request->node = wire_span(field.bytes);
        if (wire_field_is(&field, KEY_DEVICE, WIRE_BYTES))
            devices[request->argument_count++] = wire_span(field.bytes);
        if (wire_field_is(&field, KEY_WIDTH, WIRE_VARINT))
            total_width += widths[width_count++] = MAX(MIN(field.value, arguments.size), 1);
    }
    request->devices = devices;
    request->widths = width_count ? widths : NULL;
    return !width_count || total_width == request->argument_count ? NULL : image_malformed("call");
}

struct status *context_partition_anew(struct context *context,
                                      const struct partition_request *request, uint64_t serial,
                                      struct partitioned_function **partitioned)
{
    struct wire_writer key = {0};
    struct status *status = write_key(request, &key);

    if (!status && !(status = partitioned_new(context, request, serial, partitioned)))
        keep(context, span_of(request->function), buffer_span(&key.own), *partitioned);
    wire_writer_done(&key);
    return status;
}

struct status *context_partition(struct context *context, const struct partition_request *request,
                                 struct partitioned_function **partitioned)
{
    struct variants *variants = catalog_get(&context->partitioned, span_of(request->function));
    struct wire_writer key = {0};
    struct status *status = write_key(request, &key);
    struct partitioned_function *found =
        variants && !status ? catalog_get(&variants->catalog, buffer_span(&key.own)) : NULL;

    object_unref(variants);
    wire_writer_done(&key);
    TRY(status);
    if (!found && thread_pace() == PACE_SLOW)
        return context_partition_anew(context, request, random_id(), partitioned);
    *partitioned = found;
    return NULL;
}
