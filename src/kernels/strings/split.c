/* Splitting strings into a sparse matrix of pieces. */
#include "kernels/registry.h"

/* A string on its way to being split. */
struct splitter {
    struct span rest, separator;
    bool is_separator[256]; /* for the ways of splitting that go by single bytes */
    bool finished;
    int64_t splits_left; /* negative for no limit */
    bool (*next)(struct splitter *splitter, struct span *piece);
};

static bool cut(struct splitter *splitter, size_t size, size_t gap, struct span *piece)
{
    struct span *rest = &splitter->rest;

    splitter->finished = size == rest->size;
    gap = splitter->finished ? 0 : gap;
    *piece = (struct span){rest->data, size};
    *rest = (struct span){rest->data + size + gap, rest->size - size - gap};
    splitter->splits_left--;
    return true;
}

static bool next_byte(struct splitter *splitter, struct span *piece)
{
    return splitter->rest.size && cut(splitter, 1, 0, piece);
}

static size_t count_while(const struct splitter *splitter, bool separator)
{
    size_t size = 0;

    while (size < splitter->rest.size &&
           splitter->is_separator[(unsigned char)splitter->rest.data[size]] == separator)
        size++;
    return size;
}

static bool next_between_bytes(struct splitter *splitter, struct span *piece)
{
    return cut(splitter, count_while(splitter, false), 1, piece);
}

/* Skips empty pieces, except that what follows the last allowed split is always one. */
static bool next_word(struct splitter *splitter, struct span *piece)
{
    size_t skipped = count_while(splitter, true);

    splitter->rest = (struct span){splitter->rest.data + skipped, splitter->rest.size - skipped};
    if (!splitter->splits_left)
        return cut(splitter, splitter->rest.size, 0, piece);
    cut(splitter, count_while(splitter, false), 0, piece);
    splitter->finished = false;
    return piece->size > 0;
}

static bool next_between_strings(struct splitter *splitter, struct span *piece)
{
    struct span rest = splitter->rest, separator = splitter->separator;
    const char *found =
        splitter->splits_left ? memmem(rest.data, rest.size, separator.data, separator.size) : NULL;

    return cut(splitter, found ? (size_t)(found - rest.data) : rest.size, separator.size, piece);
}

struct piece {
    int64_t index[2];
    struct span bytes;
};

static struct status *output_pieces(struct kernel_call *call, const struct buffer *list)
{
    const struct piece *pieces = (const void *)list->data;
    int64_t count = (int64_t)(list->size / sizeof *pieces), most = 0;
    struct tensor *indices, *values;

    TRY(buffer_status(list));
    TRY(kernel_output(call, 0, SHAPE_OF(count, 2), &indices));
    TRY(kernel_output(call, 1, SHAPE_OF(count), &values));
    for (int64_t i = 0; i < count; i++) {
        memcpy(tensor_element(indices, 2 * i), pieces[i].index, sizeof pieces[i].index);
        most = MAX(most, pieces[i].index[1] + 1);
        TRY(tensor_set_string(values, i, pieces[i].bytes));
    }
    return kernel_output_integers(call, 2, SHAPE_OF(2), (int64_t[]){call->inputs[0]->count, most});
}

static struct status *split_all(struct kernel_call *call, struct splitter *splitter, int64_t splits)
{
    struct buffer pieces = {0};

    TRY(kernel_check_rank(call, 0, 1, "input"));
    for (size_t i = 0; i < splitter->separator.size; i++)
        splitter->is_separator[(unsigned char)splitter->separator.data[i]] = true;
    for (int64_t row = 0; row < call->inputs[0]->count && !pieces.failure; row++) {
        splitter->rest = tensor_string(call->inputs[0], row);
        splitter->splits_left = splits;
        /* An empty string has no pieces, unless it is split at a separator as Python does it. */
        splitter->finished = !splitter->rest.size && splitter->next != next_between_strings;
        for (struct piece piece = {.index = {row, 0}};
             !splitter->finished && splitter->next(splitter, &piece.bytes); piece.index[1]++)
            buffer_append(&pieces, &piece, sizeof piece);
    }

    struct status *status = output_pieces(call, &pieces);
    buffer_done(&pieces);
    return status;
}

static struct status *prepare_split(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "skip_empty");
    return NULL;
}

static struct status *split(struct kernel_call *call)
{
    struct splitter splitter = {.next =
                                    *(const bool *)call->state ? next_word : next_between_bytes};

    TRY(kernel_check_rank(call, 1, 0, "delimiter"));
    splitter.separator = tensor_string(call->inputs[1], 0);
    if (!splitter.separator.size)
        splitter.next = next_byte;
    return split_all(call, &splitter, -1);
}

static struct status *prepare_split_v2(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "maxsplit");
    return NULL;
}

static struct status *split_v2(struct kernel_call *call)
{
    int64_t splits = *(const int64_t *)call->state;
    struct splitter splitter = {.separator = span_of(" \t\n\v\f\r"), .next = next_word};

    TRY(kernel_check_rank(call, 1, 0, "sep"));
    if (tensor_string(call->inputs[1], 0).size || !splits) {
        splitter.separator = tensor_string(call->inputs[1], 0);
        splitter.next = next_between_strings;
    }
    return split_all(call, &splitter, splits);
}

static const struct kernel kernels[] = {
    {"StringSplit", split, prepare_split, sizeof(bool)},
    {"StringSplitV2", split_v2, prepare_split_v2, sizeof(int64_t)},
};

const struct kernel_family string_split_kernels = KERNEL_FAMILY("Strings", kernels);
