/* Reading, writing and finding whole files. */
#include "kernels/registry.h"
#include "storage/draft.h"
#include "storage/file.h"
#include "storage/pattern.h"

static struct status *read_whole(struct kernel_call *call, const struct file *file)
{
    struct tensor *output;

    TRY(kernel_output(call, 0, SHAPE_SCALAR, &output));

    struct string **contents = output->data;
    TRY(place_blame(&file->place, string_new((struct span){NULL, file->size}, contents)));
    return file_read(file, 0, (*contents)->data, file->size);
}

static struct status *read_file(struct kernel_call *call)
{
    struct file file;

    TRY(kernel_check_rank(call, 0, 0, "filename"));
    TRY(file_open(call->storage, tensor_string(call->inputs[0], 0), &file));

    struct status *status = read_whole(call, &file);
    file_done(&file);
    return status;
}

static struct status *write_file(struct kernel_call *call)
{
    struct draft *draft;

    TRY(kernel_check_rank(call, 0, 0, "filename"));
    TRY(kernel_check_rank(call, 1, 0, "contents"));
    TRY(draft_new(call->storage, tensor_string(call->inputs[0], 0), PLACE_FOLLOW, &draft));
    TRY(kernel_keep(call, draft));

    struct span contents = tensor_string(call->inputs[1], 0);
    TRY(draft_write(draft, contents.data, contents.size, NULL));
    return draft_commit(draft);
}

static struct status *matching_files(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct tensor *output;
    struct span *patterns;
    struct arena *arena;
    const char **paths;
    size_t count;

    if (input->shape.rank)
        TRY(kernel_check_rank(call, 0, 1, "pattern"));
    TRY(kernel_scratch(call, input->count, sizeof *patterns, &patterns));
    for (int64_t i = 0; i < input->count; i++)
        patterns[i] = tensor_string(input, i);
    TRY(kernel_arena(call, &arena));
    TRY(storage_match(call->storage, patterns, (size_t)input->count, call->cancellation, arena,
                      &paths, &count));
    TRY(kernel_output(call, 0, SHAPE_OF((int64_t)count), &output));
    for (int64_t i = 0; i < output->count; i++)
        TRY(tensor_set_string(output, i, span_of(paths[i])));
    return NULL;
}

static const struct kernel kernels[] = {
    {"ReadFile", read_file, .flags = KERNEL_BLOCKS},
    {"WriteFile", write_file, .flags = KERNEL_BLOCKS},
    {"MatchingFiles", matching_files, .flags = KERNEL_BLOCKS},
};

const struct kernel_family file_kernels = KERNEL_FAMILY("Checkpoints and files", kernels);
