#include "kernels/sparse/rows.h"

/* Threads share wide rows by blocks of columns, and other rows by lanes: a row's lane is a hash of
 * its number. Each thread scans all pairs for its own, which narrow rows do not repay. */
#define BLOCK_COLUMNS 1024
#define LANE_BITS 4
#define LANES (1 << LANE_BITS)
#define LANE_MIN_COLUMNS 16

/* Scanning, and rows that pass between the cores' caches, make lanes worth splitting that much
 * later than other work. */
#define LANE_RELUCTANCE 4

struct walk {
    const struct row_pairs *pairs;
    stretches_fn *visit;
    const void *context;
};

struct range {
    int64_t begin, end;
};

static int64_t lane_of(int64_t row)
{
    return (int64_t)((uint64_t)row * 0x9e3779b97f4a7c15ULL >> (64 - LANE_BITS));
}

static void walk_part(const struct walk *walk, struct range lanes, struct range columns)
{
    const struct row_pairs pairs = *walk->pairs;
    struct stretches stretches;

    stretches.length = columns.end - columns.begin;
    for (int64_t i = 0; i < pairs.count;) {
        int count = 0;

        /* Whether a pair is ours cannot be predicted, so it is written down and then counted. */
        for (; i < pairs.count && count < STRETCHES_MAX; i++) {
            int64_t target = pairs.targets ? pairs.targets[i] : i, lane = lane_of(target);
            int64_t source = pairs.sources ? pairs.sources[i] : i;

            stretches.target[count] = target * pairs.width + columns.begin;
            stretches.source[count] = source * pairs.width + columns.begin;
            count += (target >= 0) & (lane >= lanes.begin) & (lane < lanes.end);
        }
        stretches.count = count;
        walk->visit(walk->context, &stretches);
    }
}

static void walk_lanes(void *context, int64_t begin, int64_t end)
{
    const struct walk *walk = context;

    walk_part(walk, (struct range){begin, end}, (struct range){0, walk->pairs->width});
}

static void walk_blocks(void *context, int64_t begin, int64_t end)
{
    const struct walk *walk = context;
    struct range columns = {begin * BLOCK_COLUMNS, MIN(end * BLOCK_COLUMNS, walk->pairs->width)};

    walk_part(walk, (struct range){0, LANES}, columns);
}

void rows_visit(const struct kernel_call *call, const struct row_pairs *pairs, int64_t cost,
                stretches_fn *visit, const void *context)
{
    struct walk walk = {pairs, visit, context};
    int64_t blocks = DIVIDE_UP(pairs->width, BLOCK_COLUMNS), column_cost = pairs->count * cost;

    if (!pairs->count || !pairs->width)
        return;
    if (blocks >= LANES)
        kernel_split(call, blocks, column_cost * BLOCK_COLUMNS, walk_blocks, &walk);
    else if (pairs->count > 1 && pairs->width >= LANE_MIN_COLUMNS)
        kernel_split(call, LANES, column_cost * pairs->width / LANES / LANE_RELUCTANCE, walk_lanes,
                     &walk);
    else
        walk_lanes(&walk, 0, LANES);
}
