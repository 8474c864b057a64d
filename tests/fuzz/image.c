/* Images. The task that reads one never starts, so it calls none of the addresses in it. */
#include "task/image.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "daemon/features.h"
#include "fuzz/fuzz.h"
#include "kernels/registry.h"
#include "task/housekeeping.h"

#define EXAMPLE "tests/daemon/version-2.snapshot/manifest"

static struct status *get_zeros(UNUSED struct image_source *source, UNUSED struct span ticket,
                                enum dtype dtype, const struct shape *shape, struct tensor **tensor)
{
    return tensor_zeros(dtype, shape, tensor);
}

static struct status *decline(UNUSED struct image_sink *sink, UNUSED const struct image_part *part,
                              UNUSED struct tensor *tensor, UNUSED struct buffer *ticket)
{
    return NULL;
}

/* Reads `image` into a new task, and appends an image of that to `again` if it has no gap. */
static struct status *pass_through(struct span image, struct buffer *again)
{
    const struct task_options options = {
        .job = "ps", .live.memory_limit = budget_usage().limit, .live.programs.max_size = MIB};
    struct image_summary summary = {0};
    struct wire_writer written = {0};
    struct task *task;

    MUST(task_new(&options, daemon_features, kernel_find, &task));
    housekeeping_stop(task->housekeeping);

    struct status *status =
        image_read(task, &kernel_image_kinds, &(struct image_source){get_zeros}, image, &summary);
    if (!status)
        status = image_write(task, &(struct image_sink){decline, true}, &written, &summary);
    if (!status && !(status = summary.gap))
        wire_writer_flatten(&written, again);
    wire_writer_done(&written);
    task_free(task);
    return status ? status : buffer_status(again);
}

/* What a task accepts it must be able to hand on. */
static bool run(struct span input)
{
    struct buffer second = {0}, third = {0};
    bool accepted = succeeded(pass_through(input, &second));
    struct status *status = accepted ? pass_through(buffer_span(&second), &third) : NULL;

    if (status_code(status) == STATUS_RESOURCE_EXHAUSTED)
        object_unref(status);
    else
        MUST(status);
    buffer_done(&second);
    buffer_done(&third);
    return accepted;
}

static bool example(size_t index, struct buffer *input)
{
    struct checkpoint_reader *reader;
    struct buffer prefix = {0};
    struct storage *storage;
    struct tensor *image;

    if (index)
        return false;
    buffer_printf(&prefix, "%s/" EXAMPLE, fuzz_origin());
    MUST(storage_new((const char *[]){"/"}, 1, "the fuzzer", &storage));
    MUST(checkpoint_open(storage, buffer_span(&prefix), NULL, &reader));
    MUST(checkpoint_read(reader, span_of("image"), NULL, DT_UINT8, &image));
    buffer_append(input, image->data, tensor_bytes(image));
    object_unref(image);
    object_unref(reader);
    object_unref(storage);
    buffer_done(&prefix);
    return true;
}

const struct fuzz_target image_target = {"image", run, example, .quick_runs = 150};
