#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/sharing.h"
#include "support/test.h"

#define SIZE (65 * MIB + 3) /* large enough in every build, and not whole pieces or pages */

static char *filled_block(void)
{
    void *block;

    assert_ok(bulk_alloc(SIZE, &block));
    for (size_t i = 0; i < SIZE; i++)
        ((char *)block)[i] = (char)(i % 101);
    return block;
}

static void assert_intact(const char *block, size_t size)
{
    size_t same = 0;

    while (same < size && block[same] == (char)(same % 101))
        same++;
    ck_assert_uint_eq(same, size);
}

static void move_out(void *block, size_t least)
{
    for (size_t moved = 0; moved < least;)
        assert_ok(sharing_move_out(block, SIZE, &moved));
}

static size_t bytes_in_file(void)
{
    struct stat file;

    ck_assert_int_eq(fstat(sharing_file(), &file), 0);
    return (size_t)file.st_blocks * 512;
}

START_TEST(a_block_can_grow_and_shrink_wherever_its_pages_are)
{
    void *block = filled_block();
    size_t moved = 0;

    move_out(block, SIZE);
    while (moved < SIZE / 2)
        assert_ok(sharing_move_back(block, &moved));
    move_out(block, MIB);
    assert_ok(bulk_grow(&block, SIZE, 2 * SIZE));
    assert_intact(block, SIZE);

    assert_ok(bulk_shrink(&block, 2 * SIZE, SIZE));
    ck_assert_uint_eq(bytes_in_file() + sharing_bytes(), 0);
    move_out(block, SIZE);
    assert_ok(bulk_shrink(&block, SIZE, SIZE - MIB));
    ck_assert_uint_eq(bytes_in_file(), 0);
    assert_intact(block, SIZE - MIB);
    bulk_free(block, SIZE - MIB);
}
END_TEST

START_TEST(growing_copies_no_shared_page_at_any_point_of_the_way_out_or_back)
{
    char *neighbour = filled_block();
    void *block = filled_block();
    size_t size = SIZE, moved = 0;
    unsigned seed = 1;

    move_out(block, SIZE / 2);
    move_out(neighbour, SIZE);
    for (int round = 0; round < 60; round++) {
        size_t more = (size_t)rand_r(&seed) % (2 * MIB) + 1;

        for (int pieces = rand_r(&seed) % 5; pieces; pieces--)
            assert_ok(round / 10 % 2 ? sharing_move_back(block, &moved)
                                     : sharing_move_out(block, size, &moved));

        size_t shared = sharing_bytes();
        assert_ok(bulk_grow(&block, size, size + more));
        ck_assert_uint_le(shared - sharing_bytes(), 4 * MIB);
        for (; more; more--, size++)
            ((char *)block)[size] = (char)(size % 101);
    }
    assert_ok(sharing_end(block));
    assert_ok(bulk_grow(&block, size, 2 * size));
    assert_intact(block, size);
    assert_intact(neighbour, SIZE);
    bulk_free(block, 2 * size);
    bulk_free(neighbour, SIZE);
    ck_assert_uint_eq(bytes_in_file() + sharing_bytes() + budget_usage().used, 0);
}
END_TEST

START_TEST(only_the_process_in_charge_frees_pages)
{
    char *left_behind = filled_block(), *handed = filled_block(), *freed = filled_block();
    void *adopted;

    move_out(left_behind, SIZE);
    move_out(handed, SIZE);
    move_out(freed, SIZE);
    bulk_free(freed, SIZE);
    ck_assert_uint_eq(bytes_in_file() / MIB, 2 * SIZE / MIB);

    uint64_t offset = sharing_offset(handed);
    sharing_give_up();
    bulk_free(left_behind, SIZE);
    bulk_free(handed, SIZE);

    sharing_inherit(sharing_file());
    assert_error(sharing_adopt(2 * offset + 4 * SIZE, SIZE, &adopted), STATUS_DATA_LOSS, "outside");
    assert_ok(sharing_adopt(offset, SIZE, &adopted));
    ck_assert_uint_eq(bytes_in_file() / MIB, 2 * SIZE / MIB);
    assert_ok(sharing_make_writable());
    sharing_take_charge();
    ck_assert_uint_eq(bytes_in_file() / MIB, SIZE / MIB);
    assert_intact(adopted, SIZE);
    bulk_free(adopted, SIZE);
    ck_assert_uint_eq(bytes_in_file() + budget_usage().used, 0);
}
END_TEST

TEST_SUITE("sharing", a_block_can_grow_and_shrink_wherever_its_pages_are,
           growing_copies_no_shared_page_at_any_point_of_the_way_out_or_back,
           only_the_process_in_charge_frees_pages)
