#include "kernels/math/reduction.h"

#include "kernels/math/walk.h"

/* So many results are worked on together, with their totals on the stack. */
#define BLOCK 1024

/* A long run is reduced in pieces of this length, which threads share if there is no other work to
 * share. Adding up pieces also loses less than adding up elements. */
#define PIECE 16384

/* Room for a total of any type. */
struct total {
    _Alignas(double) char bytes[2 * sizeof(double)];
};

struct reduction {
    const struct reducer *reducer;
    const char *in;
    char *out;
    size_t size;               /* of an element */
    struct walk kept, reduced; /* both over `in` */
    struct total *pieces;
};

/* For when the innermost axis is reduced. */
static void fold_runs(const struct reduction *reduction, void *total, const char *first,
                      int64_t begin, int64_t end)
{
    struct walk_cursor run;

    for (walk_start(&run, &reduction->reduced, begin, end); run.length; walk_advance(&run))
        reduction->reducer->fold.run(total, first + run.offsets[0] * reduction->size, run.length);
}

/* For when the innermost axis is kept. */
static void fold_rows(const struct reduction *reduction, void *totals, const char *first,
                      int64_t count)
{
    const struct walk *reduced = &reduction->reduced;
    struct walk_cursor run;

    for (walk_start(&run, reduced, 0, reduced->count); run.length; walk_advance(&run)) {
        for (int64_t i = 0; i < run.length; i++) {
            int64_t offset = run.offsets[0] + i * reduced->axes[0].strides[0];

            reduction->reducer->fold.row(totals, first + offset * reduction->size, count);
        }
    }
}

static void reduce_block(const struct reduction *reduction, int64_t position, int64_t offset,
                         int64_t count)
{
    const struct reducer *reducer = reduction->reducer;
    int64_t terms = reduction->reduced.count, stride = reduction->kept.axes[0].strides[0];
    const char *first = reduction->in + offset * reduction->size;
    _Alignas(64) struct total totals[BLOCK];

    reducer->start(totals, count);
    if (stride == 1)
        fold_rows(reduction, totals, first, count);
    else
        for (int64_t i = 0; i < count; i++)
            fold_runs(reduction, (char *)totals + i * reducer->total_size,
                      first + i * stride * reduction->size, 0, terms);
    reducer->finish(reduction->out + position * reduction->size, totals, count, terms);
}

static void reduce_results(void *context, int64_t begin, int64_t end)
{
    const struct reduction *reduction = context;
    int64_t stride = reduction->kept.axes[0].strides[0];
    struct walk_cursor run;

    for (walk_start(&run, &reduction->kept, begin, end); run.length; walk_advance(&run))
        for (int64_t done = 0; done < run.length; done += BLOCK)
            reduce_block(reduction, run.position + done, run.offsets[0] + done * stride,
                         MIN(BLOCK, run.length - done));
}

static void reduce_pieces(void *context, int64_t begin, int64_t end)
{
    const struct reduction *reduction = context;

    for (int64_t i = begin; i < end; i++) {
        reduction->reducer->start(&reduction->pieces[i], 1);
        fold_runs(reduction, &reduction->pieces[i], reduction->in, i * PIECE,
                  MIN((i + 1) * PIECE, reduction->reduced.count));
    }
}

static struct status *reduce_to_one(struct kernel_call *call, struct reduction *reduction)
{
    int64_t terms = reduction->reduced.count, count = DIVIDE_UP(terms, PIECE);

    TRY(kernel_scratch(call, count, sizeof *reduction->pieces, &reduction->pieces));
    kernel_split(call, count, PIECE * (int64_t)reduction->size, reduce_pieces, reduction);
    for (int64_t gap = 1; gap < count; gap *= 2)
        for (int64_t i = 0; i + gap < count; i += 2 * gap)
            reduction->reducer->merge(&reduction->pieces[i], &reduction->pieces[i + gap]);
    reduction->reducer->finish(reduction->out, reduction->pieces, 1, terms);
    return NULL;
}

/* Threads take results in groups, so that each reads whole cache lines of a row. */
#define GROUP 64

static void reduce_groups(void *context, int64_t begin, int64_t end)
{
    const struct reduction *reduction = context;

    reduce_results(context, begin * GROUP, MIN(end * GROUP, reduction->kept.count));
}

struct status *reduce_into(struct kernel_call *call, const struct reducer *reducer,
                           const struct tensor *in, axis_set axes, struct tensor *out)
{
    struct reduction reduction = {
        .reducer = reducer, .in = in->data, .out = out->data, .size = dtype_size(in->dtype)};
    int64_t stride = in->count ? 1 : 0;

    if (!out->count)
        return NULL;
    walk_init(&reduction.kept);
    walk_init(&reduction.reduced);
    for (int axis = in->shape.rank - 1; axis >= 0; axis--) {
        walk_extend(axes & AXIS(axis) ? &reduction.reduced : &reduction.kept,
                    (struct walk_axis){in->shape.dims[axis], {stride}});
        stride *= in->shape.dims[axis];
    }

    int64_t cost = (reduction.reduced.count + 1) * (int64_t)reduction.size;

    if (out->count == 1 && in->count > PIECE)
        return reduce_to_one(call, &reduction);
    if (reduction.kept.axes[0].strides[0] == 1)
        kernel_split(call, DIVIDE_UP(out->count, GROUP), GROUP * cost, reduce_groups, &reduction);
    else
        kernel_split(call, out->count, cost, reduce_results, &reduction);
    return NULL;
}
