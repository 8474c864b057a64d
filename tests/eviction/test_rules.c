#include <sched.h>

#include "base/clock.h"
#include "base/memory.h"
#include "eviction/eviction.h"
#include "support/tables.h"
#include "table/roster.h"
#include "tensor/deferred.h"

#define ROW_BYTES ((1 + TEST_WIDTH) * sizeof(int64_t) + 16)
#define ROOM INT64_C(10000)
#define ROOM_BYTES (ROOM * ROW_BYTES)

static void *evictor;

static void set_rules(const struct table_rule *rules, size_t count)
{
    if (!evictor)
        assert_ok(
            eviction_feature.init(evictor = mem_zalloc(1, eviction_feature.size), NULL, NULL));
    assert_ok(eviction_feature.configure(
        evictor, &(struct live_options){.table_rules = rules, .table_rule_count = count}));
}

#define SET_RULE(...) set_rules(&(struct table_rule){"*", __VA_ARGS__}, 1)

static void finish(struct table **tables, size_t count)
{
    eviction_feature.done(evictor);
    mem_free(evictor);
    for (size_t i = 0; i < count; i++)
        object_unref(tables[i]);
    ck_assert_uint_eq(budget_usage().used, 0);
}

/* The test's timeout ends a wait that is in vain. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    sched_yield()

/* A table cannot tell uses apart that are closer than a quarter of a millisecond. */
static void let_time_pass(void)
{
    int64_t until = clock_now() + 300 * MICROSECOND;

    AWAIT(clock_now() >= until);
}

static void check_same_keys(struct table *a, struct table *b)
{
    struct tensor *parts[2];

    export_now(a, &parts[0], &parts[1]);
    assert_ok(tensor_resolve(&parts[0]));

    int64_t count = parts[0]->count, *values = mem_zalloc((size_t)count, sizeof *values);
    get(b, parts[0]->data, count, values);
    ck_assert_mem_eq(values, parts[0]->data, (size_t)count * sizeof *values);
    ck_assert_int_eq(b->size, count);
    mem_free(values);
    tensors_release(parts, 2);
}

/* Selection */

START_TEST(a_table_gets_the_first_rule_that_selects_it)
{
    static const struct table_rule rules[] = {
        {"items*", .width = TEST_WIDTH + 1}, {"model/items*"}, {"items*"}, {"*", TEST_WIDTH}};
    static const struct {
        const char *name;
        size_t rule;
    } cases[] = {{"items/items_mht_1of1", 3},
                 {"train/items/Adam/m/items_Adam_m_mht_1of1", 3},
                 {"train/model/items/Adam/m/model_items_Adam_m_mht_1of1", 2},
                 {"old_items", 4},
                 {"table_12", 4}};
    struct table *tables[ARRAY_SIZE(cases)];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (i == 2)
            set_rules(rules, ARRAY_SIZE(rules));
        tables[i] = test_table(cases[i].name, DT_INT64);
    }
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        ck_assert_uint_eq(mutable_of(tables[i])->policy.rule, cases[i].rule);
    set_rules(rules, 1);
    ck_assert_uint_eq(mutable_of(tables[0])->policy.rule, 0);
    finish(tables, ARRAY_SIZE(tables));
}
END_TEST

/* Admission */

START_TEST(a_key_is_stored_at_its_nth_write)
{
    struct table *table = test_table("t", DT_INT64);

    SET_RULE(.admit_after = 3);
    for (int write = 1; write <= 3; write++) {
        ck_assert_int_eq(count_present(table, 0, ROOM), 0);
        for (int64_t first = 0; first < ROOM; first += 100)
            put_range(table, first, 100);
    }
    /* A count is forgotten for about one key in a million. */
    ck_assert_int_ge(count_present(table, 0, ROOM), ROOM - 3);
    ck_assert_uint_eq(table->counts[TABLE_REJECTIONS], 3 * ROOM - table->size);

    change(table, table->kind->remove, numbers_from(0, 100), NULL, 100);
    put_range(table, 0, 100);
    ck_assert_int_eq(count_present(table, 0, 100), 0);
    SET_RULE();
    put_range(table, 0, 100);
    ck_assert_int_eq(count_present(table, 0, 100), 100);
    finish(&table, 1);
}
END_TEST

START_TEST(a_restore_admits_everything)
{
    struct table *table = test_table("t", DT_INT64);
    const int64_t *keys = numbers_from(0, 200);
    struct batch batch = {test_keys(table, keys + 100, 100), test_rows(keys + 100, 100), 100,
                          .is_restore = true};
    struct status *status;

    SET_RULE(.admit_after = 5);
    change(table, table->kind->import, keys, keys, 100);
    while (is_obstructed(status = table_insert(table, &batch)))
        continue;
    assert_ok(status);
    ck_assert_int_eq(count_present(table, 0, 200), 200);
    object_unref(batch.keys);
    object_unref(batch.values);
    finish(&table, 1);
}
END_TEST

START_TEST(keys_that_come_once_neither_enter_nor_keep_others_out)
{
    struct table *table = test_table("t", DT_INT64);

    SET_RULE(.admit_after = 2, .max_size = ROOM_BYTES);
    for (int64_t round = 0; round < 200; round++) {
        put_range(table, round * 10, 20); /* each in two rounds */
        put_range(table, ROOM + round * 1000, 1000);
    }
    ck_assert_int_eq(table->size, 1990);
    ck_assert_int_eq(count_present(table, 10, 1990), 1990);
    ck_assert_uint_le(mutable_of(table)->admission.bytes, ROOM_BYTES / 8);
    finish(&table, 1);
}
END_TEST

/* max_size */

START_TEST(the_least_recently_used_go)
{
    struct table *table = test_table("t", DT_INT64);
    const int64_t part = ROOM * 3 / 10;

    SET_RULE(.max_size = ROOM_BYTES);
    for (int64_t i = 0; i < 3; i++) {
        put_range(table, i * part, part);
        let_time_pass();
    }
    ck_assert_int_eq(count_present(table, 0, part), part);
    let_time_pass();
    put_range(table, 3 * part, part);

    ck_assert_uint_le(table_bytes(table), ROOM_BYTES);
    ck_assert_int_ge(table->size, ROOM * 97 / 100);
    ck_assert_uint_eq(table->counts[TABLE_EVICTIONS], 4 * part - table->size);
    ck_assert_int_eq(count_present(table, part, part), table->size - 3 * part);
    finish(&table, 1);
}
END_TEST

START_TEST(a_full_table_drops_nothing_for_keys_that_it_has)
{
    struct table *table = test_table("t", DT_INT64);

    SET_RULE(.max_size = ROOM_BYTES);
    for (int i = 0; i < 3; i++)
        put_range(table, 0, ROOM);
    ck_assert_int_eq(table->size, ROOM);
    ck_assert_uint_eq(table->counts[TABLE_EVICTIONS], 0);
    finish(&table, 1);
}
END_TEST

START_TEST(a_batch_or_a_restore_that_is_too_large_is_cut_down_afterwards)
{
    struct table *table = test_table("t", DT_INT64);

    SET_RULE(.max_size = ROOM_BYTES);
    put_range(table, -100, 100);
    put_range(table, 0, 3 * ROOM);
    AWAIT(table_bytes(table) <= ROOM_BYTES);
    ck_assert_int_eq(count_present(table, 0, 3 * ROOM), ROOM);

    const int64_t *keys = numbers_from(0, 5 * ROOM);
    change(table, table->kind->import, keys, keys, 5 * ROOM);
    AWAIT(table_bytes(table) <= ROOM_BYTES);
    ck_assert_int_eq(count_present(table, 0, 5 * ROOM), ROOM);
    finish(&table, 1);
}
END_TEST

START_TEST(a_new_rule_shrinks_a_table_by_its_earlier_uses)
{
    struct table *table = test_table("t", DT_INT64);

    put_range(table, 0, 10 * ROOM);
    let_time_pass();
    count_present(table, 3 * ROOM, ROOM / 2);
    SET_RULE(.max_size = ROOM_BYTES);
    AWAIT(table_bytes(table) <= ROOM_BYTES);
    ck_assert_int_eq(table->size, ROOM);
    ck_assert_int_eq(count_present(table, 3 * ROOM, ROOM / 2), ROOM / 2);
    finish(&table, 1);
}
END_TEST

START_TEST(strings_count)
{
    struct table *table = test_table("t", DT_STRING);

    SET_RULE(.max_size = ROOM_BYTES);
    for (int64_t first = 1000000; first < 1000000 + 3 * ROOM; first += 500)
        put_range(table, first, 500);
    ck_assert_uint_le(table_bytes(table), ROOM_BYTES);
    ck_assert_int_lt(table->size, ROOM * 8 / 10);
    ck_assert_int_eq(count_present(table, 1000000 + 3 * ROOM - 500, 500), 500);
    finish(&table, 1);
}
END_TEST

START_TEST(an_export_keeps_the_rows_that_are_dropped_meanwhile)
{
    struct table *table = test_table("t", DT_INT64);
    struct tensor *parts[2];

    SET_RULE(.max_size = ROOM_BYTES);
    put_range(table, 0, ROOM);
    export_now(table, &parts[0], &parts[1]);
    for (int64_t first = ROOM; first < 3 * ROOM; first += 1000)
        put_range(table, first, 1000);
    assert_ok(tensor_resolve(&parts[0]));
    assert_ok(tensor_resolve(&parts[1]));

    int64_t sum = 0;
    for (int64_t i = 0; i < ROOM; i++)
        sum += key_number(parts[0], i) == row_number(parts[1], i) ? key_number(parts[0], i) : -1;
    ck_assert_int_eq(sum, ROOM * (ROOM - 1) / 2);
    tensors_release(parts, 2);
    finish(&table, 1);
}
END_TEST

/* Families */

#define HOT INT64_C(200)
#define SERVED INT64_C(100)

/* A row and two slots are trained on the hot keys and on new ones. The served keys are trained
 * once, and then only read, and only in the row. */
static void train(struct table *family[3], int64_t step, int64_t first)
{
    int64_t keys[HOT + 300], found[HOT + 300];

    for (int64_t i = 0; i < (int64_t)ARRAY_SIZE(keys); i++)
        keys[i] = i < HOT ? i : first + step * 300 + i - HOT;
    count_present(family[0], HOT, SERVED);
    for (int i = 0; i < 3; i++)
        get(family[i], keys, ARRAY_SIZE(keys), found);
    for (int i = 0; i < 3; i++)
        assert_ok(try_put(family[(step + i) % 3], keys, keys, ARRAY_SIZE(keys), NULL));
    let_time_pass();
}

START_TEST(a_row_and_its_slots_leave_together_and_strangers_stay)
{
    struct table *tables[] = {test_table("table_1", DT_INT64), test_table("table_2", DT_INT64),
                              test_table("table_3", DT_INT64), test_table("table_4", DT_INT64)};

    SET_RULE(.max_size = ROOM_BYTES);
    put_range(tables[3], 0, 2000);
    for (int64_t step = 0; step < 150; step++) {
        train(tables, step, HOT);
        ck_assert_int_eq(tables[0]->size, tables[1]->size);
        ck_assert_int_eq(tables[0]->size, tables[2]->size);
    }
    ck_assert_uint_gt(tables[1]->counts[TABLE_EVICTIONS], 3 * ROOM);
    ck_assert_int_eq(count_present(tables[2], 0, HOT + SERVED), HOT + SERVED);
    check_same_keys(tables[0], tables[1]);
    check_same_keys(tables[0], tables[2]);
    ck_assert_int_eq(tables[3]->size, 2000);
    finish(tables, ARRAY_SIZE(tables));
}
END_TEST

START_TEST(a_family_that_is_restored_full_leaves_together_from_the_first_step)
{
    struct table *tables[] = {test_table("a", DT_INT64), test_table("b", DT_INT64),
                              test_table("c", DT_INT64)};
    static int64_t keys[ROOM];

    SET_RULE(.max_size = ROOM_BYTES);
    for (int i = 0; i < 3; i++) {
        for (int64_t row = 0; row < ROOM; row++)
            keys[row] = (row + i * ROOM / 3) % ROOM;
        change(tables[i], tables[i]->kind->import, keys, keys, ROOM);
    }
    let_time_pass();
    for (int64_t step = 0; step < 3; step++)
        train(tables, step, ROOM);
    ck_assert_uint_gt(tables[0]->counts[TABLE_EVICTIONS], 0);
    check_same_keys(tables[0], tables[1]);
    check_same_keys(tables[0], tables[2]);
    finish(tables, ARRAY_SIZE(tables));
}
END_TEST

struct trainers {
    struct table *family[3];
    _Atomic int64_t next;
};

static void *run_trainer(void *argument)
{
    struct trainers *trainers = argument;
    int64_t first = ++trainers->next * 1000000;

    for (int64_t step = 0; step < 100; step++)
        train(trainers->family, step, first);
    return NULL;
}

START_TEST(trainers_go_on_at_once_while_rows_are_dropped)
{
    struct trainers trainers = {
        {test_table("a", DT_INT64), test_table("b", DT_INT64), test_table("c", DT_INT64)}};
    pthread_t threads[3];

    SET_RULE(.max_size = 2 * ROOM_BYTES, .expire_after = MINUTE);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_trainer, &trainers), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++) {
        const struct table *table = trainers.family[i];

        ck_assert_uint_le(table_bytes(table), 2 * ROOM_BYTES);
        ck_assert_uint_eq(table->counts[TABLE_EVICTIONS], HOT + 90000 - table->size);
        ck_assert_int_eq(count_present(trainers.family[i], 0, HOT), HOT);
    }
    finish(trainers.family, 3);
}
END_TEST

/* expire_after */

static void make_old(struct table *table)
{
    latch_wait_for(&table->resource.latch, LATCH_EXCLUSIVE);
    for (int64_t row = 0; row < table->size; row++)
        row_store_set_used(row_store_of(table), row, clock_now() - 100 * MINUTE);
    table_release(table);
}

START_TEST(rows_expire_unless_they_or_their_family_were_used)
{
    struct table *tables[] = {test_table("row", DT_INT64), test_table("slot", DT_INT64)};

    for (int i = 0; i < 2; i++) {
        put_range(tables[i], 0, 100); /* the sweep comes to these last */
        put_range(tables[i], 0, ROOM);
        make_old(tables[i]);
    }
    count_present(tables[0], 0, 100);
    SET_RULE(.expire_after = 50 * MINUTE);
    AWAIT(table_bytes(tables[0]) + table_bytes(tables[1]) < ROOM_BYTES / 10 &&
          tables[0]->size <= 100 && tables[1]->size <= 100);
    ck_assert_int_eq(count_present(tables[1], 0, 100), 100);
    ck_assert_uint_eq(tables[0]->counts[TABLE_EXPIRATIONS], ROOM - 100);
    ck_assert_uint_eq(tables[1]->counts[TABLE_EXPIRATIONS], ROOM - 100);

    SET_RULE(.expire_after = MILLISECOND);
    AWAIT(!tables[0]->size && !tables[1]->size);
    finish(tables, ARRAY_SIZE(tables));
}
END_TEST

TEST_SUITE("table rules", a_table_gets_the_first_rule_that_selects_it,
           a_key_is_stored_at_its_nth_write, a_restore_admits_everything,
           keys_that_come_once_neither_enter_nor_keep_others_out, the_least_recently_used_go,
           a_full_table_drops_nothing_for_keys_that_it_has,
           a_batch_or_a_restore_that_is_too_large_is_cut_down_afterwards,
           a_new_rule_shrinks_a_table_by_its_earlier_uses, strings_count,
           an_export_keeps_the_rows_that_are_dropped_meanwhile,
           a_row_and_its_slots_leave_together_and_strangers_stay,
           a_family_that_is_restored_full_leaves_together_from_the_first_step,
           trainers_go_on_at_once_while_rows_are_dropped,
           rows_expire_unless_they_or_their_family_were_used)
