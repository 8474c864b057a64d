/* The ops of tf.train.Saver and tf.train.Checkpoint. */
#include "checkpoint/checkpoint.h"

#include <inttypes.h>

#include "base/memory.h"
#include "checkpoint/v1.h"
#include "exec/run.h"
#include "kernels/registry.h"
#include "kernels/strings/output.h"
#include "storage/pattern.h"

/* Up to here a restore reads tensors at once, which takes one pass over the file instead of two. */
#define READ_AT_ONCE (16 * MIB)

/* The inputs of SaveV2 and RestoreV2. */
enum {
    PREFIX,
    NAMES,
    SLICES,
    FIRST_TENSOR
};

static struct status *check_lists(const struct kernel_call *call, size_t count)
{
    if (call->inputs[PREFIX]->count != 1)
        return invalid_argument("prefix must have one element, but has shape %s",
                                SHAPE_STRING(&call->inputs[PREFIX]->shape));
    TRY(kernel_check_rank(call, NAMES, 1, "tensor_names"));
    TRY(kernel_check_rank(call, SLICES, 1, "shape_and_slices"));

    int64_t names = call->inputs[NAMES]->count, slices = call->inputs[SLICES]->count;
    if (names != (int64_t)count || slices != names)
        return invalid_argument("there are %zu tensors, but %" PRId64 " tensor_names and %" PRId64
                                " shape_and_slices",
                                count, names, slices);
    return NULL;
}

/* Points `slice` at `room`, or at nothing for a whole tensor. */
static struct status *input_slice(const struct kernel_call *call, size_t index, struct slice *room,
                                  const struct slice **slice)
{
    struct span text = tensor_string(call->inputs[SLICES], (int64_t)index);

    *slice = text.size ? room : NULL;
    return text.size ? slice_parse(text, room) : NULL;
}

static struct status *save(struct kernel_call *call)
{
    size_t count = call->input_count - FIRST_TENSOR;
    struct checkpoint_writer *writer;

    for (size_t i = 0; i < FIRST_TENSOR; i++)
        TRY(kernel_resolve(&call->inputs[i]));
    TRY(check_lists(call, count));
    TRY(checkpoint_create(call->storage, tensor_string(call->inputs[PREFIX], 0), call->cancellation,
                          &writer));
    TRY(kernel_keep(call, writer));
    for (size_t i = 0; i < count; i++) {
        const struct slice *slice;
        struct slice room;

        TRY(input_slice(call, i, &room, &slice));
        TRY(checkpoint_write(writer, tensor_string(call->inputs[NAMES], (int64_t)i), slice,
                             call->inputs[FIRST_TENSOR + i]));
        tensors_release(&call->inputs[FIRST_TENSOR + i], 1); /* its updates need not wait now */
    }
    return checkpoint_commit(writer);
}

/* Save lacks the input of slices. */
static struct status *save_v1(struct kernel_call *call)
{
    bool has_slices = call->kernel->detail;
    size_t first = FIRST_TENSOR - !has_slices, count = call->input_count - first;
    struct v1_item *items;

    if (call->inputs[PREFIX]->count != 1 || call->inputs[NAMES]->count != (int64_t)count ||
        call->inputs[first - 1]->count != (int64_t)count)
        return invalid_argument(
            "there must be one filename, and a name and a slice for each of %zu tensors", count);
    TRY(kernel_scratch(call, (int64_t)count, sizeof *items, &items));
    for (size_t i = 0; i < count; i++) {
        const struct slice *slice = NULL;

        items[i].name = tensor_string(call->inputs[NAMES], (int64_t)i);
        items[i].tensor = call->inputs[first + i];
        if (has_slices)
            TRY(input_slice(call, i, &items[i].slice, &slice));
        if (!slice)
            slice_of_whole(&items[i].tensor->shape, &items[i].slice);
    }
    return v1_write(call->storage, tensor_string(call->inputs[PREFIX], 0), items, count);
}

/* For RestoreV2 too, whose prefix is then a pattern. Restore lacks the input of slices. */
static struct status *restore_v1(struct kernel_call *call)
{
    struct v1_checkpoint *checkpoint;
    struct arena *arena;
    const char **paths;
    size_t count;

    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i]->count != (i == PREFIX ? 1 : (int64_t)call->output_count))
            return invalid_argument("input %zu has the wrong number of elements", i);

    struct span pattern = tensor_string(call->inputs[PREFIX], 0);
    TRY(kernel_arena(call, &arena));
    TRY(storage_match(call->storage, &pattern, 1, call->cancellation, arena, &paths, &count));
    if (!count)
        return not_found("Failed to find any matching files for %.*s on %s", SPAN_ARGS(pattern),
                         kernel_device(call));
    TRY(v1_open(arena, call->storage, paths, count, &checkpoint));
    for (size_t i = 0; i < call->output_count; i++) {
        const struct slice *slice = NULL;
        struct slice room;

        TRY(object_ref(cancellation_reason(call->cancellation)));
        if (call->input_count > SLICES)
            TRY(input_slice(call, i, &room, &slice));
        TRY(v1_read(checkpoint, tensor_string(call->inputs[NAMES], (int64_t)i), slice,
                    call->output_types[i], &call->outputs[i]));
    }
    return NULL;
}

/* Consumes `missing`, the failure to find an index. */
static struct status *fall_back_to_v1(struct kernel_call *call, struct status *missing)
{
    struct status *status = restore_v1(call);

    if (status_code(status) == STATUS_NOT_FOUND)
        status = status_suffix(status, " (as V2: %s)", missing->message);
    object_unref(missing);
    return status;
}

static struct status *restore(struct kernel_call *call)
{
    size_t allowance = MIN(READ_AT_ONCE, budget_spare() / 4);
    struct checkpoint_reader *reader;

    TRY(check_lists(call, call->output_count));

    struct status *status = checkpoint_open(call->storage, tensor_string(call->inputs[PREFIX], 0),
                                            call->cancellation, &reader);
    if (status)
        return status->code == STATUS_NOT_FOUND ? fall_back_to_v1(call, status) : status;
    TRY(kernel_keep(call, reader));
    for (size_t i = 0; i < call->output_count; i++) {
        const struct slice *slice;
        struct slice room;

        TRY(input_slice(call, i, &room, &slice));
        TRY(checkpoint_read_or_defer(reader, tensor_string(call->inputs[NAMES], (int64_t)i), slice,
                                     call->output_types[i], &allowance, &call->outputs[i]));
    }
    return NULL;
}

static struct status *prepare_merge(struct kernel_setup *setup)
{
    *(unsigned *)setup->state =
        (kernel_attr_bool(setup, "delete_old_dirs") ? MERGE_REMOVE_FOLDERS : 0) |
        (kernel_attr_bool(setup, "allow_missing_files") ? MERGE_SKIP_MISSING : 0);
    return NULL;
}

static struct status *merge(struct kernel_call *call)
{
    const struct tensor *prefixes = call->inputs[0];
    struct span *parts;

    TRY(kernel_check_rank(call, 0, 1, "checkpoint_prefixes"));
    TRY(kernel_check_rank(call, 1, 0, "destination_prefix"));
    TRY(kernel_scratch(call, prefixes->count, sizeof *parts, &parts));
    for (int64_t i = 0; i < prefixes->count; i++)
        parts[i] = tensor_string(prefixes, i);
    return checkpoint_merge(call->storage, parts, (size_t)prefixes->count,
                            tensor_string(call->inputs[1], 0), *(const unsigned *)call->state);
}

/* ShardedFilespec lacks the middle input, and has a wildcard in its place. */
static struct status *name_shard(struct kernel_call *call)
{
    struct buffer name = {0};

    for (size_t i = 0; i < call->input_count; i++)
        TRY(kernel_check_rank(call, i, 0, i ? "a number of a shard" : "basename"));
    buffer_printf(&name, "%s-", tensor_string(call->inputs[0], 0).data);
    if (call->input_count == 3)
        buffer_printf(&name, "%05" PRId64, tensor_integer(call->inputs[1], 0));
    else
        buffer_printf(&name, "?????");
    buffer_printf(&name, "-of-%05" PRId64, tensor_integer(call->inputs[call->input_count - 1], 0));
    return output_text(call, &name);
}

static const struct kernel kernels[] = {
    {"SaveV2", save, .flags = KERNEL_BLOCKS | KERNEL_KEEPS},
    {"RestoreV2", restore, .flags = KERNEL_BLOCKS},
    {"Save", save_v1, .flags = KERNEL_BLOCKS},
    {"SaveSlices", save_v1, .detail = "with slices", .flags = KERNEL_BLOCKS},
    {"Restore", restore_v1, .flags = KERNEL_BLOCKS},
    {"RestoreSlice", restore_v1, .flags = KERNEL_BLOCKS},
    {"MergeV2Checkpoints", merge, prepare_merge, sizeof(unsigned), .flags = KERNEL_BLOCKS},
    {"ShardedFilename", name_shard, .flags = KERNEL_CHEAP},
    {"ShardedFilespec", name_shard, .flags = KERNEL_CHEAP},
};

const struct kernel_family checkpoint_kernels = KERNEL_FAMILY("Checkpoints and files", kernels);
