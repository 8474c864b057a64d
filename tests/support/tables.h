/* Mutable tables without a graph, for any thread. A test's keys are numbers, which become the
 * table's key dtype, and a row is TEST_WIDTH copies of one number, so that a torn one shows. */
#pragma once

#include "support/test.h"
#include "table/mutable.h"

#define TEST_WIDTH 8
#define ABSENT INT64_MIN

struct table *test_table(const char *name, enum dtype key_dtype);

/* `count` numbers from `first` on. The result lasts until this thread's next call. */
const int64_t *numbers_from(int64_t first, int64_t count);

struct tensor *test_keys(const struct table *table, const int64_t *numbers, int64_t count);
struct tensor *test_rows(const int64_t *numbers, int64_t count);
int64_t key_number(const struct tensor *keys, int64_t index);
int64_t row_number(const struct tensor *rows, int64_t index);

/* Whether an operation must be tried again. It first waits, as the executor would. */
bool is_obstructed(const struct status *status);

/* With `exists`, this accumulates. */
MUST_USE struct status *try_put(struct table *table, const int64_t *keys, const int64_t *values,
                                int64_t count, const bool *exists);

/* Gives each key of a range itself for its value. */
void put_range(struct table *table, int64_t first, int64_t count);

/* Stores each key's value, or ABSENT. */
void get(struct table *table, const int64_t *keys, int64_t count, int64_t *values);

/* How many of a range are there. Each must have itself for its value. */
int64_t count_present(struct table *table, int64_t first, int64_t count);

/* Calls one of the kind's functions for a batch, whose values may be NULL. */
void change(struct table *table, table_change_fn *how, const int64_t *keys, const int64_t *values,
            int64_t count);

/* They may be deferred. */
void export_now(struct table *table, struct tensor **keys, struct tensor **values);
