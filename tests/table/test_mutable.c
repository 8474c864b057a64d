#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"
#include "support/tables.h"
#include "table/link.h"
#include "tensor/deferred.h"

#define KEYS 6000
#define MOST_BATCH 700

static const struct table_kind *const kind = &mutable_table_kind;

/* A plain model */

struct model {
    int64_t values[KEYS];
};

struct export
{
    struct tensor *keys, *values;
    struct model expected;
};

static int64_t size_of(const struct model *model)
{
    int64_t size = 0;

    for (int i = 0; i < KEYS; i++)
        size += model->values[i] != ABSENT;
    return size;
}

static void clear_model(struct model *model)
{
    for (int i = 0; i < KEYS; i++)
        model->values[i] = ABSENT;
}

static void check_export(struct export *export)
{
    static struct model found;

    if (!export->keys)
        return;
    assert_ok(tensor_resolve(&export->keys));
    assert_ok(tensor_resolve(&export->values));
    clear_model(&found);
    for (int64_t i = 0; i < export->keys->count; i++)
        found.values[key_number(export->keys, i)] = row_number(export->values, i);
    ck_assert_int_eq(export->keys->count, size_of(&export->expected));
    ck_assert_mem_eq(&found, &export->expected, sizeof found);
    tensors_release(&export->keys, 1);
    tensors_release(&export->values, 1);
}

static void play_one(struct table *table, struct model *model, unsigned *seed, bool is_shrinking)
{
    int64_t keys[MOST_BATCH], values[MOST_BATCH], count = rand_r(seed) % MOST_BATCH;
    int choice = rand_r(seed) % 100;
    bool exists[MOST_BATCH];

    for (int64_t i = 0; i < count; i++) {
        keys[i] = rand_r(seed) % KEYS;
        values[i] = rand_r(seed);
        exists[i] = rand_r(seed) % 2;
    }
    if (choice < 2) {
        change(table, choice ? kind->import : kind->clear, keys, values, count);
        clear_model(model);
        for (int64_t i = 0; choice && i < count; i++)
            model->values[keys[i]] = values[i];
    } else if (choice < (is_shrinking ? 90 : 10)) {
        change(table, kind->remove, keys, NULL, count);
        for (int64_t i = 0; i < count; i++)
            model->values[keys[i]] = ABSENT;
    } else if (choice % 2) {
        assert_ok(try_put(table, keys, values, count, NULL));
        for (int64_t i = 0; i < count; i++)
            model->values[keys[i]] = values[i];
    } else {
        assert_ok(try_put(table, keys, values, count, exists));
        for (int64_t i = 0; i < count; i++) {
            int64_t *value = &model->values[keys[i]];

            if (exists[i] == (*value != ABSENT))
                *value = values[i] + (exists[i] ? *value : 0);
        }
    }
}

START_TEST(it_agrees_with_a_plain_model_and_so_do_its_earlier_exports)
{
    static const enum dtype dtypes[] = {DT_INT64, DT_INT32, DT_STRING};
    static struct model model, found;
    static struct export export;

    for (unsigned seed = 1, i = 0; i < ARRAY_SIZE(dtypes); i++) {
        struct table *table = test_table("t", dtypes[i]);

        clear_model(&model);
        for (int round = 0; round < 240; round++) {
            play_one(table, &model, &seed, round / 40 % 2);
            ck_assert_int_eq(table->size, size_of(&model));
            if (round % 4 == 0) {
                get(table, numbers_from(0, KEYS), KEYS, found.values);
                ck_assert_mem_eq(&found, &model, sizeof model);
            }
            if (round % 7 == 0)
                check_export(&export);
            if (round % 14 == 0) {
                export_now(table, &export.keys, &export.values);
                export.expected = model;
            }
        }
        object_unref(table);
        check_export(&export);
    }
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

/* Threads */

#define THREADS 4
#define ROUNDS 150
#define SHARED 300 /* keys that all threads add to, and as many that they overwrite */
#define OWN 400    /* new keys of each thread in each round */

struct crowd {
    struct table *table;
    atomic_int next_thread;
};

static void *work_in_crowd(void *argument)
{
    struct crowd *crowd = argument;
    int thread = crowd->next_thread++;
    int64_t ones[SHARED], found[SHARED];
    bool exists[SHARED];

    for (int round = 0; round < ROUNDS; round++) {
        int64_t own = 2 * SHARED + (int64_t)(round * THREADS + thread) * OWN;

        for (int i = 0; i < SHARED; i++) {
            ones[i] = exists[i] = true;
            found[i] = own;
        }
        assert_ok(try_put(crowd->table, numbers_from(0, SHARED), ones, SHARED, exists));
        assert_ok(try_put(crowd->table, numbers_from(SHARED, SHARED), found, SHARED, NULL));
        get(crowd->table, numbers_from(round % 2 ? SHARED : 0, SHARED), SHARED, found);
        put_range(crowd->table, own, OWN);
        ck_assert_int_eq(count_present(crowd->table, own, OWN), OWN);
        if (round % 3 == 0)
            change(crowd->table, kind->remove, numbers_from(own, OWN), NULL, OWN);
    }
    return NULL;
}

START_TEST(threads_tear_no_row_and_lose_no_update)
{
    struct crowd crowd = {test_table("t", DT_INT64)};
    pthread_t threads[THREADS];
    int64_t sums[SHARED];

    put_range(crowd.table, 0, SHARED);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work_in_crowd, &crowd), 0);
    for (int i = 0; i < 10; i++) {
        struct tensor *parts[2];

        export_now(crowd.table, &parts[0], &parts[1]);
        assert_ok(tensor_resolve(&parts[0]));
        assert_ok(tensor_resolve(&parts[1]));
        for (int64_t row = 0; row < parts[0]->count; row++)
            if (row_number(parts[1], row) != key_number(parts[0], row))
                ck_assert_int_lt(key_number(parts[0], row), 2 * (int64_t)SHARED);
        tensors_release(parts, 2);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    get(crowd.table, numbers_from(0, SHARED), SHARED, sums);
    for (int i = 0; i < SHARED; i++)
        ck_assert_int_eq(sums[i], i + THREADS * ROUNDS);
    ck_assert_int_eq(crowd.table->size, 2 * SHARED + THREADS * (ROUNDS / 3 * 2) * OWN);
    object_unref(crowd.table);
}
END_TEST

static void *add_the_same_keys(void *table)
{
    for (int64_t round = 0; round < ROUNDS; round++)
        put_range(table, round * OWN, OWN);
    return NULL;
}

START_TEST(a_key_that_threads_add_at_once_gets_one_row)
{
    struct table *table = test_table("t", DT_INT64);
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, add_the_same_keys, table), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(table->size, (int64_t)ROUNDS * OWN);
    ck_assert_int_eq(count_present(table, 0, table->size), table->size);
    object_unref(table);
}
END_TEST

/* Memory */

#define BATCH INT64_C(5000)

START_TEST(it_fills_the_limit_and_then_refuses_a_batch_whole)
{
    struct table *table = test_table("t", DT_INT64);
    struct status *status = NULL;
    int64_t size = 0;

    budget_set_limit(16 * MIB);
    for (; !status; size += status ? 0 : BATCH) {
        const int64_t *keys = numbers_from(size - 100, BATCH + 100);
        static int64_t values[BATCH + 100];

        /* The first keys are there already, and a batch that fails must not change them. */
        for (int64_t i = 0; i < BATCH + 100; i++)
            values[i] = i < 100 ? -1 : keys[i];
        if (!(status = try_put(table, keys, values, BATCH + 100, NULL)))
            put_range(table, size - 100, 100);
    }
    assert_error(status, STATUS_RESOURCE_EXHAUSTED, "server.memory_limit");
    ck_assert_int_eq(table->size, size + 100);
    ck_assert_uint_gt((size_t)size * row_store_row_bytes(row_store_of(table)), 14 * MIB);
    ck_assert_uint_le(budget_usage().peak, 17 * MIB);
    for (int64_t first = 0; first < size; first += BATCH)
        ck_assert_int_eq(count_present(table, first, BATCH), BATCH);
    put_range(table, 0, BATCH);
    object_unref(table);
}
END_TEST

START_TEST(rows_that_are_removed_are_given_back)
{
    struct table *table = test_table("t", DT_INT64);
    size_t row_bytes = row_store_row_bytes(row_store_of(table));

    ck_assert_uint_eq(row_bytes, (1 + TEST_WIDTH) * sizeof(int64_t) + 16);
    for (int64_t i = 0; i < 40; i++)
        put_range(table, i * BATCH, BATCH);
    ck_assert_uint_ge(table_bytes(table), 40 * BATCH * row_bytes);
    for (int64_t i = 0; i < 39; i++)
        change(table, kind->remove, numbers_from(i * BATCH, BATCH), NULL, BATCH);
    ck_assert_uint_lt(table_bytes(table), 3 * BATCH * row_bytes);
    ck_assert_uint_lt(budget_usage().used, 3 * BATCH * row_bytes);
    ck_assert_int_eq(count_present(table, 39 * BATCH, BATCH), BATCH);
    change(table, kind->clear, NULL, NULL, 0);
    ck_assert_uint_lt(budget_usage().used, 8 * KIB);
    object_unref(table);
}
END_TEST

START_TEST(any_allocation_may_fail)
{
    struct table *table = test_table("t", DT_INT64);

    for (int64_t first = 0; first < 10 * BATCH; first += BATCH) {
        const int64_t *numbers = numbers_from(first, BATCH);
        struct batch batch = {test_keys(table, numbers, BATCH), test_rows(numbers, BATCH), BATCH};

        for (long allocations = 0; table->size == first; allocations++) {
            mem_fail_after(allocations % 3);
            struct status *status = table_insert(table, &batch);
            mem_fail_after(-1);
            ck_assert_int_eq(table->size, status ? first : first + BATCH);
            object_unref(status);
        }
        object_unref(batch.keys);
        object_unref(batch.values);
    }
    ck_assert_int_eq(count_present(table, 0, 10 * BATCH), 10 * BATCH);
    object_unref(table);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

/* Hard keys */

/* By chance, a chain of this length has a likelihood below one in 10^12. */
#define LONGEST_CHAIN 24

static void check_chains(struct table *table, struct tensor *keys)
{
    struct batch batch = {keys, test_rows(numbers_from(0, keys->count), keys->count), keys->count};
    const struct row_store *store = row_store_of(table);
    int longest = 0;

    assert_ok(table_insert(table, &batch));
    ck_assert_int_eq(table->size, keys->count);
    for (int64_t bucket = 0; bucket < store->buckets; bucket++) {
        int length = 0;

        for (uint32_t at = *head_at(store, bucket); at; at = link_at(store, at - 1)->next)
            length++;
        longest = MAX(longest, length);
    }
    ck_assert_int_lt(longest, LONGEST_CHAIN);
    object_unref(batch.values);
    object_unref(keys);
    object_unref(table);
}

START_TEST(regular_numbers_spread_out)
{
    for (int shift = 0; shift <= 48; shift += 8) {
        struct table *table = test_table("t", DT_INT64);
        struct tensor *keys = test_keys(table, numbers_from(0, 2 * BATCH), 2 * BATCH);

        for (int64_t i = 0; i < keys->count; i++)
            ((int64_t *)keys->data)[i] = i << shift;
        check_chains(table, keys);
    }
}
END_TEST

/* MurmurHash mixes a word before its seed comes in. This word mixes to the top bit alone, which
 * the next such word cancels, whatever the seed. */
static uint64_t word_that_mixes_to_the_top_bit(void)
{
    const uint64_t multiplier = 0xc6a4a7935bd1e995ULL;
    uint64_t inverse = multiplier, word = UINT64_C(1) << 63;

    for (int i = 0; i < 5; i++)
        inverse *= 2 - multiplier * inverse;
    return (word ^ word >> 47) * inverse;
}

START_TEST(strings_that_were_made_to_collide_spread_out)
{
    uint64_t words[24], special = word_that_mixes_to_the_top_bit();
    struct span bytes = {(const char *)words, sizeof words};
    struct tensor *keys;

    assert_ok(tensor_new(DT_STRING, SHAPE_OF(1 << ARRAY_SIZE(words) / 2), &keys));
    for (int64_t i = 0; i < keys->count; i++) {
        for (size_t j = 0; j < ARRAY_SIZE(words); j++)
            words[j] = i >> j / 2 & 1 ? special : 0;
        assert_ok(tensor_set_string(keys, i, bytes));
    }
    ck_assert_uint_eq(hash_bytes(tensor_string(keys, 0).data, bytes.size, hash_secret()),
                      hash_bytes(bytes.data, bytes.size, hash_secret()));
    check_chains(test_table("t", DT_STRING), keys);
}
END_TEST

TEST_SUITE("mutable tables", it_agrees_with_a_plain_model_and_so_do_its_earlier_exports,
           threads_tear_no_row_and_lose_no_update, a_key_that_threads_add_at_once_gets_one_row,
           it_fills_the_limit_and_then_refuses_a_batch_whole, rows_that_are_removed_are_given_back,
           any_allocation_may_fail, regular_numbers_spread_out,
           strings_that_were_made_to_collide_spread_out)
