#include "exec/trace.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "proto/step_stats.pb-c.h"
#include "tensor/codec.h"

#define TRACE_MAX_SIZE (64 * MIB)

enum {
    STEP_STATS_DEVICE = 1,
    DEVICE_STATS_NAME = 1,
    DEVICE_STATS_NODE = 2,
    NODE_STATS_OUTPUT = 7
};
enum {
    OUTPUT_SLOT = 1,
    OUTPUT_DESCRIPTION = 3
};
enum {
    DESCRIPTION_DTYPE = 1,
    DESCRIPTION_SHAPE = 2,
    DESCRIPTION_ALLOCATION = 4
};

struct trace {
    struct object object;
    pthread_mutex_t lock;
    struct wire_writer records;
};

static void trace_destroy(void *self)
{
    struct trace *trace = self;

    wire_writer_done(&trace->records);
    pthread_mutex_destroy(&trace->lock);
    mem_free(trace);
}

struct status *trace_new(struct trace **trace)
{
    struct trace *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, trace_destroy);
    pthread_mutex_init(&new->lock, NULL);
    *trace = new;
    return NULL;
}

static void encode_event(struct wire_writer *writer, const char *name, const char *label,
                         int64_t start, int64_t end)
{
    Tensorflow__NodeExecStats stats = TENSORFLOW__NODE_EXEC_STATS__INIT;

    stats.node_name = (char *)name;
    stats.timeline_label = (char *)label;
    stats.thread_id = (uint32_t)syscall(SYS_gettid);
    stats.all_start_nanos = start;
    stats.scheduled_micros = stats.all_start_micros = start / MICROSECOND;
    stats.all_end_rel_nanos = stats.op_end_rel_nanos = end - start;
    stats.all_end_rel_micros = stats.op_end_rel_micros = (end - start) / MICROSECOND;
    message_encode(writer, &stats);
}

static void encode_output(struct wire_writer *record, size_t slot, const struct tensor *tensor)
{
    Tensorflow__AllocationDescription allocation = TENSORFLOW__ALLOCATION_DESCRIPTION__INIT;
    struct wire_writer output = {0}, description = {0};

    allocation.requested_bytes = (int64_t)tensor_bytes(tensor);
    wire_write_varint_field(&description, DESCRIPTION_DTYPE, tensor->dtype);
    shape_encode(&description, DESCRIPTION_SHAPE, &tensor->shape);
    message_encode_field(&description, DESCRIPTION_ALLOCATION, &allocation);
    wire_write_varint_field(&output, OUTPUT_SLOT, slot);
    wire_write_nested(&output, OUTPUT_DESCRIPTION, &description);
    wire_write_nested(record, NODE_STATS_OUTPUT, &output);
}

static void add(struct trace *trace, struct wire_writer *record)
{
    pthread_mutex_lock(&trace->lock);
    if (wire_writer_size(&trace->records) < TRACE_MAX_SIZE)
        wire_write_nested(&trace->records, DEVICE_STATS_NODE, record);
    pthread_mutex_unlock(&trace->lock);
    wire_writer_done(record);
}

void trace_record(struct trace *trace, const struct graph *graph, const struct node *node,
                  struct tensor *const *outputs, int64_t start, int64_t end)
{
    struct wire_writer record = {0};
    struct buffer label = {0};

    /* The form from which TensorFlow's timeline draws its arrows. */
    buffer_printf(&label, "%s = %s(", node->name, node->op);
    for (size_t i = 0; i < node->inputs.count; i++) {
        buffer_printf(&label, "%s%s", i ? ", " : "", graph->nodes[node->sources[i].node].name);
        if (node->sources[i].output)
            buffer_printf(&label, ":%u", node->sources[i].output);
    }
    buffer_printf(&label, ")");
    encode_event(&record, node->name, buffer_string(&label), start, end);
    buffer_done(&label);

    for (size_t i = 0; i < node->outputs.count; i++)
        if (outputs[i] && outputs[i]->dtype != DT_REFERENCE)
            encode_output(&record, i, outputs[i]);
    add(trace, &record);
}

void trace_record_event(struct trace *trace, const char *name, const char *label, int64_t start,
                        int64_t end)
{
    struct wire_writer record = {0};

    encode_event(&record, name, label, start, end);
    add(trace, &record);
}

void trace_take(struct trace *trace, const char *device, struct wire_writer *step_stats)
{
    pthread_mutex_lock(&trace->lock);
    wire_write_bytes_field(&trace->records, DEVICE_STATS_NAME, span_of(device));
    wire_write_nested(step_stats, STEP_STATS_DEVICE, &trace->records);
    pthread_mutex_unlock(&trace->lock);
}
