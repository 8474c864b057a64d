#include "support/tables.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

#define MOST_NUMBERS 100000

struct table *test_table(const char *name, enum dtype key_dtype)
{
    struct table_options options = {name, key_dtype, DT_INT64,
                                    .value_shape = *SHAPE_OF(TEST_WIDTH)};
    struct table *table = NULL;

    assert_ok(mutable_table_new(&options, &table));
    return table;
}

const int64_t *numbers_from(int64_t first, int64_t count)
{
    static _Thread_local int64_t numbers[MOST_NUMBERS];

    for (int64_t i = 0; i < MIN(count, MOST_NUMBERS); i++)
        numbers[i] = first + i;
    return numbers;
}

/* A test's own tensors do not count against the limit that it sets. */
static struct tensor *new_tensor(enum dtype dtype, const struct shape *shape)
{
    bool was_exempt = budget_set_exempt(true);
    struct tensor *tensor = NULL;

    assert_ok(tensor_new(dtype, shape, &tensor));
    budget_set_exempt(was_exempt);
    return tensor;
}

struct tensor *test_keys(const struct table *table, const int64_t *numbers, int64_t count)
{
    struct tensor *keys = new_tensor(table->options.key_dtype, SHAPE_OF(count));
    char text[32];

    for (int64_t i = 0; i < count; i++) {
        if (keys->dtype == DT_INT64) {
            ((int64_t *)keys->data)[i] = numbers[i];
        } else if (keys->dtype == DT_INT32) {
            ((int32_t *)keys->data)[i] = (int32_t)numbers[i];
        } else {
            snprintf(text, sizeof text, "%" PRId64, numbers[i]);
            assert_ok(tensor_set_string(keys, i, span_of(text)));
        }
    }
    return keys;
}

struct tensor *test_rows(const int64_t *numbers, int64_t count)
{
    struct tensor *rows = new_tensor(DT_INT64, SHAPE_OF(count, TEST_WIDTH));

    for (int64_t i = 0; i < rows->count; i++)
        ((int64_t *)rows->data)[i] = numbers[i / TEST_WIDTH];
    return rows;
}

int64_t key_number(const struct tensor *keys, int64_t index)
{
    return keys->dtype == DT_STRING ? strtoll(tensor_string(keys, index).data, NULL, 10)
                                    : tensor_integer(keys, index);
}

int64_t row_number(const struct tensor *rows, int64_t index)
{
    const int64_t *row = tensor_element(rows, index * TEST_WIDTH);

    for (int i = 1; i < TEST_WIDTH; i++)
        if (row[i] != row[0])
            ck_abort_msg("a row is torn: %" PRId64 " and %" PRId64, row[0], row[i]);
    return row[0];
}

struct parked {
    struct latch_waiter waiter;
    sem_t turn;
};

static void wake(struct latch_waiter *waiter)
{
    sem_post(&CONTAINER_OF(waiter, struct parked, waiter)->turn);
}

bool is_obstructed(const struct status *status)
{
    if (status != KERNEL_AGAIN)
        return false;

    struct obstacle obstacle = obstacle_take();
    struct parked parked = {.waiter = {.mode = obstacle.mode, .woken = wake}};

    ck_assert_int_eq(obstacle.kind, OBSTACLE_LATCH);
    sem_init(&parked.turn, false, 0);
    ck_assert(latch_enqueue(obstacle.latch, &parked.waiter, false));
    sem_wait(&parked.turn);
    latch_end_turn(obstacle.latch, &parked.waiter);
    sem_destroy(&parked.turn);
    object_unref(obstacle.resource);
    obstacle_reset(true, 0);
    return true;
}

#define PATIENTLY(status, operation)                                                               \
    do                                                                                             \
        (status) = (operation);                                                                    \
    while (is_obstructed(status))

static void add(struct tensor *rows, int64_t row, const struct tensor *deltas, int64_t index,
                int64_t width)
{
    for (int64_t i = 0; i < width; i++)
        ((int64_t *)rows->data)[row * width + i] += ((int64_t *)deltas->data)[index * width + i];
}

static void batch_done(const struct batch *batch)
{
    object_unref(batch->keys);
    object_unref(batch->values);
}

struct status *try_put(struct table *table, const int64_t *keys, const int64_t *values,
                       int64_t count, const bool *exists)
{
    struct batch batch = {test_keys(table, keys, count), test_rows(values, count), count};
    struct accumulation accumulation = {(const uint8_t *)exists, add};
    struct status *status;

    PATIENTLY(status, exists ? table_accumulate(table, &batch, &accumulation)
                             : table_insert(table, &batch));
    batch_done(&batch);
    return status;
}

void put_range(struct table *table, int64_t first, int64_t count)
{
    const int64_t *keys = numbers_from(first, count);

    assert_ok(try_put(table, keys, keys, count, NULL));
}

void get(struct table *table, const int64_t *keys, int64_t count, int64_t *values)
{
    struct batch batch = {test_keys(table, keys, count), test_rows(&(int64_t){ABSENT}, 1), count};
    struct findings findings = {new_tensor(DT_INT64, SHAPE_OF(count, TEST_WIDTH))};
    struct status *status;

    PATIENTLY(status, table_find(table, &batch, &findings));
    assert_ok(status);
    for (int64_t i = 0; i < count; i++)
        values[i] = row_number(findings.values, i);
    object_unref(findings.values);
    batch_done(&batch);
}

int64_t count_present(struct table *table, int64_t first, int64_t count)
{
    int64_t *values = calloc((size_t)count + 1, sizeof *values), present = 0;

    get(table, numbers_from(first, count), count, values);
    for (int64_t i = 0; i < count; i++) {
        if (values[i] != ABSENT && values[i] != first + i)
            ck_abort_msg("key %" PRId64 " has the value %" PRId64, first + i, values[i]);
        present += values[i] != ABSENT;
    }
    free(values);
    return present;
}

void change(struct table *table, table_change_fn *how, const int64_t *keys, const int64_t *values,
            int64_t count)
{
    struct batch batch = {test_keys(table, keys, count), values ? test_rows(values, count) : NULL,
                          count};

    latch_wait_for(&table->resource.latch, LATCH_EXCLUSIVE);
    assert_ok(how(table, &batch));
    table_release(table);
    batch_done(&batch);
}

void export_now(struct table *table, struct tensor **keys, struct tensor **values)
{
    latch_wait_for(&table->resource.latch, LATCH_EXCLUSIVE);
    assert_ok(table->kind->export(table, keys, values));
    table_release(table);
}
