/* The map, and the set of recent ids. */
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/recent.h"
#include "support/test.h"

#define ITEMS 2000

struct item {
    int key;
    struct map_entry entry;
};

START_TEST(a_map_keeps_order_and_survives_failed_insertions)
{
    static struct item items[ITEMS];
    struct map map = {0};
    int failures = 0, expected = 0;

    for (struct item *item = items; item < items + ITEMS; item++) {
        item->key = (int)(item - items);
        mem_fail_after(0);
        struct status *status = map_insert(&map, &item->entry, &item->key, sizeof item->key);
        mem_fail_after(-1);
        if (status) {
            failures++;
            object_unref(status);
            ck_assert_ptr_null(map_find(&map, &item->key, sizeof item->key));
            assert_ok(map_insert(&map, &item->entry, &item->key, sizeof item->key));
        }
    }
    ck_assert_int_gt(failures, 1);
    ck_assert_uint_eq(map_count(&map), ITEMS);
    MAP_EACH (item, &map, struct item, entry) {
        ck_assert_ptr_eq(MAP_FIND(&map, &expected, sizeof expected, struct item, entry), item);
        map_remove(&map, &item->entry);
        expected++;
    }
    ck_assert_int_eq(expected, ITEMS);
    ck_assert_ptr_null(map.first);
}
END_TEST

START_TEST(recent_ids_agree_with_a_plain_model)
{
    enum {
        CAPACITY = 8,
        IDS = 24
    };
    long added_at[IDS] = {0}, additions = CAPACITY;
    unsigned seed = 1;
    struct recent recent;

    assert_ok(recent_init(&recent, CAPACITY));
    for (int round = 0; round < 5000; round++) {
        uint64_t id = rand_r(&seed) % IDS;
        bool is_there = added_at[id] > additions - CAPACITY;

        ck_assert(recent_has(&recent, id) == is_there);
        ck_assert(recent_add(&recent, id) == !is_there);
        added_at[id] = is_there ? added_at[id] : ++additions;
    }
    recent_done(&recent);
}
END_TEST

TEST_SUITE("sets", a_map_keeps_order_and_survives_failed_insertions,
           recent_ids_agree_with_a_plain_model)
