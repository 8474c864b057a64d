/* The loops behind gathers, scatters and optimizers: every instruction set gives the same bits as
 * the portable code, and offsets past 2^31 land where they should. */
#include <sys/mman.h>

#include "kernels/optimizers/update.h"
#include "kernels/sparse/combine_loops.h"
#include "support/test.h"

#define ROWS 24
#define WIDEST 131
#define ELEMENTS (ROWS * WIDEST + 1)

/* Below, at and above the widths of the vector registers. */
static const int64_t widths[] = {1, 3, 7, 8, 9, 15, 16, 17, 33, 64, WIDEST};

static uint32_t next_random(void)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return state >> 32;
}

static float random_between(float low, float high)
{
    return low + (high - low) * (float)(next_random() >> 8) * 0x1p-24F;
}

/* Rows at odd addresses, with duplicates among the targets. */
static struct stretches random_stretches(int64_t width)
{
    struct stretches stretches = {.count = ROWS, .length = width};

    for (int k = 0; k < ROWS; k++) {
        stretches.target[k] = 1 + next_random() % ROWS * width;
        stretches.source[k] = 1 + k * width;
    }
    return stretches;
}

static struct tensor *random_tensor(enum dtype dtype)
{
    struct tensor *tensor = NULL;

    assert_ok(tensor_new(dtype, SHAPE_OF(ELEMENTS), &tensor));
    for (int64_t i = 0; i < ELEMENTS; i++) {
        if (dtype == DT_FLOAT)
            ((float *)tensor->data)[i] = random_between(-4, 4);
        else if (dtype == DT_DOUBLE)
            ((double *)tensor->data)[i] = random_between(-4, 4);
        else
            memcpy(tensor_element(tensor, i), (uint32_t[]){next_random(), next_random()},
                   dtype_size(dtype));
    }
    return tensor;
}

static bool same_bits(const struct tensor *a, const struct tensor *b)
{
    return memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

static void compare_combination(enum isa isa, enum combination how, enum dtype dtype, int64_t width)
{
    struct tensor *start = random_tensor(dtype), *source = random_tensor(dtype), *results[2] = {0};
    struct stretches stretches = random_stretches(width);

    for (int side = 0; side < 2; side++) {
        assert_ok(tensor_copy(start, &results[side]));
        ISA_SELECT(combine_loops, side ? isa : ISA_PORTABLE)
            ->loop[how][dtype](&(struct operands){results[side], source}, &stretches);
    }
    ck_assert(!same_bits(results[0], start));
    ck_assert_msg(same_bits(results[0], results[1]), "%s differs in combination %d of %d %s",
                  isa_name(isa), how, (int)width, dtype_name(dtype));
    tensors_release(results, 2);
    object_unref(source);
    object_unref(start);
}

START_TEST(combinations_agree_on_every_instruction_set)
{
    for (enum isa isa = 0; isa < ISA_COUNT; isa++)
        for (enum combination how = 0; isa_is_supported(isa) && how < COMBINATION_COUNT; how++)
            for (enum dtype dtype = 0; dtype < DT_COUNT; dtype++)
                for (size_t w = 0;
                     combine_loops_portable.loop[how][dtype] && w < ARRAY_SIZE(widths); w++)
                    compare_combination(isa, how, dtype, widths[w]);
}
END_TEST

static struct update random_update(bool options)
{
    struct update update = {.options = {options, options, options, options}};

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        update.settings.f32[setting] = random_between(0.5F, 0.9F);
    update.settings.f32[L1] = 0.01F;
    update.settings.f32[LEARNING_RATE_POWER] = options ? -0.5F : -0.75F;
    return update;
}

static void compare_rule(enum isa isa, enum rule rule, bool options, int64_t width)
{
    static float start[UPDATE_MAX_VARIABLES][ELEMENTS], gradient[ELEMENTS];
    static float results[2][UPDATE_MAX_VARIABLES][ELEMENTS];
    struct stretches stretches = random_stretches(width);
    struct update update = random_update(options);
    bool agree = true, moved = false;

    /* Each slot is above the square of the one before, as a centred variance needs. */
    for (int i = 0; i < ELEMENTS; i++) {
        gradient[i] = random_between(-1, 1);
        for (int v = 0; v < UPDATE_MAX_VARIABLES; v++)
            start[v][i] = random_between(0.5F, 1) * (float)(v < 2 ? 1 : 4);
    }
    update.gradient = gradient;
    for (int side = 0; side < 2; side++) {
        memcpy(results[side], start, sizeof start);
        for (int v = 0; v < UPDATE_MAX_VARIABLES; v++)
            update.variables[v] = results[side][v];
        ISA_SELECT(float_update_loops, side ? isa : ISA_PORTABLE)->rule[rule](&update, &stretches);
    }
    /* A NaN equals nothing, so it fails too. */
    for (int v = 0; v < UPDATE_MAX_VARIABLES; v++) {
        for (int i = 0; i < ELEMENTS; i++) {
            agree &= results[0][v][i] == results[1][v][i];
            moved |= results[0][v][i] != start[v][i];
        }
    }
    ck_assert(moved);
    ck_assert_msg(agree, "%s differs in rule %d on rows of %d", isa_name(isa), rule, (int)width);
}

START_TEST(update_rules_agree_on_every_instruction_set)
{
    for (enum isa isa = 0; isa < ISA_COUNT; isa++)
        for (enum rule rule = 0; isa_is_supported(isa) && rule < RULE_COUNT; rule++)
            for (size_t w = 0; w < 2 * ARRAY_SIZE(widths); w++)
                compare_rule(isa, rule, w % 2, widths[w / 2]);
}
END_TEST

/* The table is only address space: two pages of it are ever touched. */
START_TEST(rows_beyond_32_bits_are_reached)
{
    const int64_t width = 22, row = 100000000, count = (row + 1) * width;
    float ones[22], read[22] = {0};
    struct kernel_call call = {.pool = NULL};
    struct tensor table = {.dtype = DT_FLOAT, .count = count};
    struct tensor update = {.dtype = DT_FLOAT, .count = width, .data = ones};
    struct tensor gathered = {.dtype = DT_FLOAT, .count = width, .data = read};
    struct row_pairs to_row = {1, width, .targets = &row}, from_row = {1, width, .sources = &row};

    table.data = mmap(NULL, tensor_bytes(&table), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(table.data, MAP_FAILED);
    elements_fill(DT_FLOAT, ones, &(float){1}, width);

    struct update step = {{table.data}, ones, .settings.f32[LEARNING_RATE] = 0.25F};
    combine_rows(&call, COMBINE_ADD, &table, &update, &to_row);
    update_rows(&call, RULE_GRADIENT_DESCENT, DT_FLOAT, &step, &to_row);
    combine_rows(&call, COMBINE_ASSIGN, &gathered, &table, &from_row);

    for (int64_t i = 0; i < width; i++) {
        ck_assert_float_eq(((float *)table.data)[row * width + i], 0.75F);
        ck_assert_float_eq(read[i], 0.75F);
    }
    munmap(table.data, tensor_bytes(&table));
}
END_TEST

struct order_check {
    int64_t *last_source; /* for each element of the target */
    atomic_int_fast64_t *visits, *out_of_order;
};

static void note_order(const void *context, const struct stretches *stretches)
{
    const struct order_check *check = context;

    for (int k = 0; k < stretches->count; k++) {
        for (int64_t i = 0; i < stretches->length; i++) {
            int64_t *last = &check->last_source[stretches->target[k] + i];

            if (stretches->source[k] + i < *last)
                ++*check->out_of_order;
            *last = stretches->source[k] + i + 1;
        }
    }
    *check->visits += stretches->count * stretches->length;
}

START_TEST(threads_visit_duplicates_once_and_in_order)
{
    static const struct row_pairs sizes[] = {{9000, 3}, {9000, 64}, {40, 20001}};
    static int64_t targets[9000];
    struct kernel_call call = {.pool = NULL};

    assert_ok(pool_new(PACE_COMPUTE, 4, &call.pool));
    for (size_t s = 0; s < ARRAY_SIZE(sizes); s++) {
        struct row_pairs pairs = {sizes[s].count, sizes[s].width, targets};
        atomic_int_fast64_t visits = 0, out_of_order = 0;
        struct tensor *last = NULL;
        int64_t kept = 0;

        for (int64_t i = 0; i < pairs.count; i++) {
            targets[i] = (int64_t)(next_random() % (ROWS + 1)) - 1;
            kept += targets[i] >= 0;
        }
        assert_ok(tensor_zeros(DT_INT64, SHAPE_OF(ROWS, pairs.width), &last));
        rows_visit(&call, &pairs, 1000, note_order,
                   &(struct order_check){last->data, &visits, &out_of_order});
        ck_assert_int_eq(visits, kept * pairs.width);
        ck_assert_int_eq(out_of_order, 0);
        object_unref(last);
    }
    pool_free(call.pool);
}
END_TEST

TEST_SUITE("row loops", combinations_agree_on_every_instruction_set,
           update_rules_agree_on_every_instruction_set, rows_beyond_32_bits_are_reached,
           threads_visit_duplicates_once_and_in_order)
