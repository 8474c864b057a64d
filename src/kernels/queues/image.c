/* Queues and accumulators in an image. */
#include <stdio.h>

#include "graph/graph.h"
#include "kernels/queues/accumulator.h"
#include "kernels/queues/queue.h"

/* Queues */

static void save_layout(struct image_writer *writer, const struct queue_layout *layout)
{
    image_put_number(writer, layout->kind);
    image_put_number(writer, layout->component_count);
    image_put_bytes(writer, span_of(layout->name));
    image_put_number(writer, layout->capacity);
    image_put_number(writer, layout->min_after_dequeue);
    image_put_number(writer, layout->seed);
    image_put_number(writer, layout->seed2);
    for (size_t i = 0; i < layout->component_count; i++) {
        image_put_number(writer, layout->components[i].dtype);
        image_put_shape(writer, &layout->components[i].shape);
    }
}

static void save_entry(struct image_writer *writer, void *item)
{
    const struct entry *entry = item;

    for (size_t i = 0; i < entry->count; i++)
        image_put_tensor(writer, entry->tensors[i]);
}

/* What a dequeue has claimed goes back, as it would if that were cancelled. */
static void save_queue(struct image_writer *writer, void *object)
{
    struct queue *queue = object;

    save_layout(writer, queue->layout);
    pthread_mutex_lock(&queue->waitable.lock);
    image_put_number(writer, queue->is_closed);
    image_put_bytes(writer, KEY_OF(queue->random.philox));
    image_put_bytes(writer, KEY_OF(queue->random.block));
    image_put_number(writer, queue->random.left);
    LIST_EACH (entry, &queue->claimed, struct entry, link)
        image_put_item(writer, save_entry, entry);
    for (int64_t i = 0; i < queue->size; i++)
        image_put_item(writer, save_entry, *queue_at(queue, i));
    image_end_list(writer);
    pthread_mutex_unlock(&queue->waitable.lock);
}

static bool may_declare(const struct queue_layout *layout, size_t index)
{
    const struct component *component = &layout->components[index];

    if (layout->kind == QUEUE_PRIORITY && index == 0)
        return component->dtype == DT_INT64 && component->shape.rank == 0;
    if (layout->kind == QUEUE_PADDING)
        return component->shape.rank != SHAPE_UNKNOWN;
    return component->shape.rank == SHAPE_UNKNOWN || shape_is_known(&component->shape);
}

static struct status *load_layout(struct image_reader *reader, struct queue_layout **lent)
{
    enum queue_kind kind = image_get_below(reader, QUEUE_PRIORITY + 1);
    struct queue_layout *layout;

    TRY(queue_layout_new(kind, image_get_below(reader, NODE_MAX_PORTS + 2), &layout));
    TRY(arena_adopt(image_reader_scope(reader)->arena, layout));

    struct span name = image_get_bytes(reader);
    snprintf(layout->name, sizeof layout->name, "%.*s", SPAN_ARGS(name));
    layout->capacity = (int64_t)image_get_below(reader, UINT64_C(1) + INT32_MAX);
    layout->min_after_dequeue = (int64_t)image_get_below(reader, MAX(layout->capacity, 1));
    layout->seed = image_get_number(reader);
    layout->seed2 = image_get_number(reader);
    for (size_t i = 0; i < layout->component_count; i++) {
        layout->components[i].dtype = image_get_dtype(reader);
        layout->components[i].shape = image_get_shape(reader);
        if (!may_declare(layout, i))
            return image_malformed("queue");
    }
    *lent = layout;
    return layout->component_count ? NULL : image_malformed("queue");
}

static struct status *fill_entry(struct image_reader *reader, const struct queue_layout *layout,
                                 struct entry *entry)
{
    for (size_t i = 0; i < entry->count; i++) {
        struct tensor *tensor;

        TRY(image_get_tensor(reader, layout->components[i].dtype, &tensor));
        if (!tensor || !shape_is_compatible(&layout->components[i].shape, &tensor->shape))
            return image_malformed("entry of a queue");
        entry->tensors[i] = object_ref(tensor);
    }
    return NULL;
}

/* A heap that is added from the top down comes out the same. */
static struct status *load_entry(struct image_reader *reader, void *context)
{
    struct list entries = LIST_INIT(entries);
    struct queue *queue = context;
    struct entry *entry;

    TRY(entry_new(queue->layout->component_count, &entry));
    list_append(&entries, &entry->link);

    struct status *status = fill_entry(reader, queue->layout, entry);
    if (!status)
        status = queue_add(queue, &entries, 1);
    entries_free(&entries);
    return status;
}

static struct status *load_queue(struct image_reader *reader, void **object)
{
    struct queue_layout *layout = NULL;

    TRY(load_layout(reader, &layout));
    TRY(queue_new(layout, (struct resource **)object));

    struct queue *queue = *object;
    queue->is_closed = image_get_number(reader);
    image_get_exactly(reader, &queue->random.philox, sizeof queue->random.philox);
    image_get_exactly(reader, queue->random.block, sizeof queue->random.block);
    queue->random.left = image_get_below(reader, PHILOX_WORDS + 1);
    return image_get_list(reader, load_entry, queue);
}

const struct image_type queue_image = {"queue", save_queue, load_queue};

/* Accumulators */

static void save_accumulator(struct image_writer *writer, void *object)
{
    struct accumulator *accumulator = object;

    image_put_number(writer, accumulator->settings.dtype);
    image_put_shape(writer, &accumulator->settings.shape);
    image_put_number(writer, accumulator->settings.is_sparse);
    image_put_number(writer, accumulator->settings.averages);
    pthread_mutex_lock(&accumulator->waitable.lock);
    image_put_number(writer, accumulator->step);
    image_put_number(writer, accumulator->gradient_count);
    image_put_tensor(writer, accumulator->sum.values);
    image_put_tensor(writer, accumulator->sum.indices);
    image_put_tensor(writer, accumulator->sum.counts);
    pthread_mutex_unlock(&accumulator->waitable.lock);
}

static bool is_sum_of(const struct accumulator *accumulator, const struct sum *sum)
{
    if (!sum->values != !accumulator->gradient_count)
        return false;
    if (!sum->values || !accumulator->settings.is_sparse)
        return !sum->indices && !sum->counts;
    return sum->indices && sum->counts && sum->values->shape.rank > 0 &&
           shape_equal(&sum->indices->shape, SHAPE_OF(sum->values->shape.dims[0])) &&
           shape_equal(&sum->counts->shape, &sum->indices->shape);
}

static struct status *load_accumulator(struct image_reader *reader, void **object)
{
    struct accumulator_settings settings = {image_get_dtype(reader)};
    struct sum sum;

    settings.shape = image_get_shape(reader);
    settings.is_sparse = image_get_number(reader);
    settings.averages = image_get_number(reader);
    TRY(accumulator_new(&settings, (struct resource **)object));

    struct accumulator *accumulator = *object;
    accumulator->step = (int64_t)image_get_number(reader);
    accumulator->gradient_count = (int64_t)image_get_below(reader, INT64_MAX / 2);
    TRY(image_get_tensor(reader, settings.dtype, &sum.values));
    TRY(image_get_tensor(reader, DT_INT64, &sum.indices));
    TRY(image_get_tensor(reader, DT_INT64, &sum.counts));
    if (!dtype_in(settings.dtype, DTYPES_FLOATING) || !is_sum_of(accumulator, &sum))
        return image_malformed("accumulator");
    accumulator->sum =
        (struct sum){object_ref(sum.values), object_ref(sum.indices), object_ref(sum.counts)};
    return NULL;
}

const struct image_type accumulator_image = {"accumulator", save_accumulator, load_accumulator};
