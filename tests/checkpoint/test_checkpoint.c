/* That TensorFlow reads these files, and we its own, is tested in tests/kernels. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "support/daemon.h"

#define INDEX "model.index"
#define DATA "model.data-00000-of-00001"

static struct storage *storage;
static struct tensor *numbers, *words, *variants;

static void set_up(void)
{
    struct string *message;

    ck_assert_int_eq(chdir(scratch_folder()), 0);
    assert_ok(storage_new(WORDS("."), 1, "the task", &storage));
    assert_ok(tensor_of(DT_INT16, SHAPE_OF(4, 2), (int16_t[]){1, 2, 3, 4, 5, 6, 7, 8}, &numbers));
    assert_ok(tensor_new(DT_STRING, SHAPE_OF(3), &words));
    assert_ok(tensor_set_string(words, 0, span_of("first")));
    assert_ok(tensor_set_string(words, 2, span_of(formatted("%130d", 3))));
    assert_ok(tensor_new(DT_VARIANT, SHAPE_OF(2), &variants));
    assert_ok(string_new(span_of("\n\4kind"), &message));
    assert_ok(encoded_variant_new(message, tensor_element(variants, 1)));
    object_unref(message);
}

static struct status *write_half(struct checkpoint_writer *writer, const char *text, int64_t offset)
{
    struct tensor *half;
    struct slice slice;

    TRY(slice_parse(span_of(text), &slice));
    TRY(tensor_view(numbers, &slice.shape, offset, &half));

    struct status *status = checkpoint_write(writer, span_of("numbers"), &slice, half);
    object_unref(half);
    return status;
}

static struct status *save(const char *prefix)
{
    struct checkpoint_writer *writer;
    struct status *status;

    TRY(checkpoint_create(storage, span_of(prefix), NULL, &writer));
    if (!(status = write_half(writer, "4 2 2,2:-", 4)) &&
        !(status = checkpoint_write(writer, span_of("words"), NULL, words)) &&
        !(status = checkpoint_write(writer, span_of("variants"), NULL, variants)) &&
        !(status = write_half(writer, "4 2 0,2:0,2", 0)))
        status = checkpoint_commit(writer);
    object_unref(writer);
    return status;
}

static struct span bytes_of(const struct tensor *tensor, int64_t index)
{
    if (tensor->dtype == DT_STRING)
        return tensor_string(tensor, index);
    if (tensor->dtype != DT_VARIANT)
        return (struct span){tensor_element(tensor, index), dtype_size(tensor->dtype)};

    const struct encoded_variant *variant = tensor_box(tensor, index);
    return string_span(variant ? variant->message : NULL);
}

static struct status *compare(struct checkpoint_reader *reader, const char *name,
                              const struct tensor *expected)
{
    struct tensor *got;

    TRY(checkpoint_read(reader, span_of(name), NULL, DT_INVALID, &got));

    bool same = got->dtype == expected->dtype && shape_equal(&got->shape, &expected->shape);
    for (int64_t i = 0; same && i < got->count; i++)
        same = span_equal(bytes_of(got, i), bytes_of(expected, i));
    object_unref(got);
    return same ? NULL : status_new(STATUS_UNKNOWN, "%s has changed", name);
}

/* Succeeds only if everything is as it was saved. */
static struct status *restore(void)
{
    struct checkpoint_reader *reader;
    struct status *status;

    TRY(checkpoint_open(storage, span_of("model"), NULL, &reader));
    if (!(status = compare(reader, "numbers", numbers)) &&
        !(status = compare(reader, "words", words)))
        status = compare(reader, "variants", variants);
    object_unref(reader);
    return status;
}

static size_t get_file(const char *path, char *bytes, size_t room)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, bytes, room);

    ck_assert(size > 0 && (size_t)size < room && close(fd) == 0);
    return (size_t)size;
}

static void put_file(const char *path, const char *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    ck_assert(write(fd, bytes, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0 &&
              close(fd) == 0);
}

START_TEST(any_flipped_bit_or_missing_tail_is_data_loss)
{
    char bytes[1024];

    set_up();
    assert_ok(save("model"));
    for (const char *const *path = WORDS(INDEX, DATA); *path; path++) {
        size_t size = get_file(*path, bytes, sizeof bytes);

        for (size_t bit = 0; bit < 8 * size; bit++) {
            /* The footer's padding means nothing. */
            bool may_pass =
                string_equal(*path, INDEX) && size - bit / 8 > 8 && size - bit / 8 <= 48;

            bytes[bit / 8] ^= 1 << bit % 8;
            put_file(*path, bytes, size);
            bytes[bit / 8] ^= 1 << bit % 8;

            struct status *status = restore();
            if (status || !may_pass)
                assert_error(status, STATUS_DATA_LOSS, *path);
        }
        for (size_t shorter = 0; shorter < size; shorter++) {
            put_file(*path, bytes, shorter);
            assert_error(restore(), STATUS_DATA_LOSS, *path);
        }
        put_file(*path, bytes, size);
        assert_ok(restore());
    }
}
END_TEST

/* With its checksum put right, the damage reaches the parsers. */
START_TEST(a_forged_index_gets_an_error)
{
    unsigned short seed[3] = {20, 25, 12};
    char original[1024], bytes[sizeof original];
    uint64_t second_block = 0;
    int refused = 0;

    set_up();
    assert_ok(save("model"));

    size_t size = get_file(INDEX, original, sizeof original), used = budget_usage().used;
    struct wire_reader footer = wire_reader_of((struct span){original + size - 48, 48});
    ck_assert(wire_read_varint(&footer, &second_block));
    for (int round = 0; round < 5000; round++) {
        size_t covered = second_block - sizeof(uint32_t);

        memcpy(bytes, original, size);
        for (long changes = 1 + nrand48(seed) % 3; changes; changes--)
            bytes[nrand48(seed) % covered] = (char)(nrand48(seed) >> nrand48(seed) % 31);
        memcpy(bytes + covered, &(uint32_t){checksum_mask(checksum_extend(0, bytes, covered))}, 4);
        put_file(INDEX, bytes, size);

        struct status *status = restore();
        refused += status_code(status) == STATUS_DATA_LOSS;
        object_unref(status);
    }
    ck_assert_int_gt(refused, 2500);
    ck_assert_uint_eq(budget_usage().used, used);
}
END_TEST

static struct status *save_merge_and_restore(void)
{
    TRY(save("parts/0"));
    TRY(checkpoint_merge(storage, (struct span[]){span_of("parts/0")}, 1, span_of("model"), 0));
    return restore();
}

START_TEST(any_allocation_may_fail)
{
    set_up();
    assert_ok(save("model"));

    size_t used = budget_usage().used;
    for (long count = 0;; count++) {
        mem_fail_after(count);

        struct status *status = save_merge_and_restore();
        if (mem_fail_after(-1)) {
            assert_ok(status);
            break;
        }
        if (status)
            assert_error(status, STATUS_RESOURCE_EXHAUSTED, "memory");
        assert_ok(restore());
        ck_assert_uint_eq(budget_usage().used, used);
    }
}
END_TEST

START_TEST(a_cancelled_save_stops_and_changes_nothing)
{
    static struct status reason = STATUS_CONSTANT(STATUS_CANCELLED, "enough");
    struct checkpoint_writer *writer;
    struct cancellation cancellation;

    set_up();
    assert_ok(save("model"));
    cancellation_init(&cancellation);
    assert_ok(checkpoint_create(storage, span_of("model"), &cancellation, &writer));
    assert_ok(checkpoint_write(writer, span_of("early"), NULL, words));
    cancellation_cancel(&cancellation, &reason);
    assert_error(checkpoint_write(writer, span_of("late"), NULL, numbers), STATUS_CANCELLED, "");
    object_unref(writer);
    cancellation_done(&cancellation);
    assert_ok(restore());
}
END_TEST

static atomic_bool updating = true;

/* The race is the point, so ThreadSanitizer must not see it. */
__attribute__((no_sanitize("thread"))) static void *update(void *tensor)
{
    volatile int64_t *elements = ((struct tensor *)tensor)->data;

    for (int64_t i = 0; updating; i += 509)
        elements[i % ((struct tensor *)tensor)->count] = i;
    return NULL;
}

START_TEST(a_tensor_that_changes_during_a_save_can_be_restored)
{
    struct checkpoint_writer *writer;
    struct checkpoint_reader *reader;
    struct tensor *changing, *restored;
    pthread_t updater;

    set_up();
    assert_ok(tensor_zeros(DT_INT64, SHAPE_OF(3000000), &changing));
    ck_assert_int_eq(pthread_create(&updater, NULL, update, changing), 0);
    assert_ok(checkpoint_create(storage, span_of("model"), NULL, &writer));
    assert_ok(checkpoint_write(writer, span_of("changing"), NULL, changing));
    assert_ok(checkpoint_commit(writer));
    updating = false;
    pthread_join(updater, NULL);

    assert_ok(checkpoint_open(storage, span_of("model"), NULL, &reader));
    assert_ok(checkpoint_read(reader, span_of("changing"), NULL, DT_INT64, &restored));
    tensors_release((struct tensor *[]){changing, restored}, 2);
    object_unref(reader);
    object_unref(writer);
}
END_TEST

static uint64_t weight_of(const char *text)
{
    struct slice slice;

    assert_ok(slice_parse(span_of(text), &slice));
    return slice_weight(&slice);
}

START_TEST(weights_tell_a_tiling_from_a_gap_and_an_overlap_of_one_size)
{
    uint64_t whole = weight_of("4 4 -:-"), left = weight_of("4 4 -:0,2");

    ck_assert_uint_eq(left + weight_of("4 4 0,1:2,2") + weight_of("4 4 1,3:2,2"), whole);
    ck_assert_uint_ne(left + weight_of("4 4 0,2:-"), whole);
    ck_assert_uint_ne(left + left, whole);
}
END_TEST

TEST_SUITE("checkpoint", any_flipped_bit_or_missing_tail_is_data_loss, a_forged_index_gets_an_error,
           any_allocation_may_fail, a_cancelled_save_stops_and_changes_nothing,
           a_tensor_that_changes_during_a_save_can_be_restored,
           weights_tell_a_tiling_from_a_gap_and_an_overlap_of_one_size)
