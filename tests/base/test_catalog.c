#include "base/catalog.h"
#include "support/test.h"

static struct item {
    struct object object;
    bool is_freed;
} items[3];

static struct catalog catalog;

static void item_destroy(void *self)
{
    ((struct item *)self)->is_freed = true;
}

/* Leaves the only reference with the catalog. */
static struct status *add(int index)
{
    items[index].is_freed = false;
    object_init(&items[index].object, item_destroy);

    struct status *status = catalog_add(&catalog, KEY_OF(index), &items[index]);
    object_unref(&items[index]);
    return status;
}

START_TEST(a_cache_drops_what_was_used_least_recently)
{
    const int first = 0;

    catalog_init(&catalog, 2);
    assert_ok(add(0));
    assert_ok(add(1));
    object_unref(catalog_get(&catalog, KEY_OF(first)));
    assert_ok(add(2));
    ck_assert(!items[0].is_freed && items[1].is_freed && !items[2].is_freed);
    catalog_done(&catalog);
    ck_assert(items[0].is_freed && items[2].is_freed);
}

START_TEST(a_limited_table_refuses_and_keeps_what_it_has)
{
    const int first = 0;

    catalog_init_limited(&catalog, 1, "items");
    assert_ok(add(0));
    assert_error(add(1), STATUS_RESOURCE_EXHAUSTED, "1 items, which is the limit");
    ck_assert(!items[0].is_freed && items[1].is_freed);
    ck_assert(catalog_remove(&catalog, KEY_OF(first)) && items[0].is_freed);
    assert_ok(add(1));
    catalog_done(&catalog);
}

static bool is_other_than(void *item, void *spared)
{
    return item != spared;
}

START_TEST(a_sweep_takes_what_is_due_and_a_closed_table_keeps_nothing)
{
    catalog_init(&catalog, CATALOG_UNBOUNDED);
    for (int i = 0; i < 3; i++)
        assert_ok(add(i));
    catalog_drop(&catalog, is_other_than, &items[1]);
    ck_assert(items[0].is_freed && !items[1].is_freed && items[2].is_freed);
    catalog_close(&catalog);
    assert_ok(add(0));
    ck_assert(items[0].is_freed && items[1].is_freed && !catalog_count(&catalog));
    catalog_done(&catalog);
}

TEST_SUITE("catalog", a_cache_drops_what_was_used_least_recently,
           a_limited_table_refuses_and_keeps_what_it_has,
           a_sweep_takes_what_is_due_and_a_closed_table_keeps_nothing)
