#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "checkpoint/checkpoint.h"
#include "kernels/registry.h"
#include "resource/variable.h"
#include "support/daemon.h"
#include "support/task.h"
#include "task/snapshot_folder.h"
#include "tensor/moment.h"

#define LENGTH 100000

struct name {
    const char *container, *name;
    bool is_reference;
};

static const struct name weights = {"", "weights", true}, step = {"", "step"},
                         other_step = {"other", "step", true}, unassigned = {"", "unassigned"},
                         anonymous = {""};

static struct snapshot_summary summary;

static struct task *new_task(void)
{
    struct task *task;

    assert_ok(task_new(&(struct task_options){.job = "ps"}, worker_only, kernel_find, &task));
    return task;
}

static struct status *load(struct task *task, const char *folder)
{
    struct status *status = snapshot_load(task, &kernel_image_kinds, folder, &summary);

    object_unref(summary.not_whole);
    return status;
}

/* Makes the variable if it is missing, and keeps its handle at `handle` unless that is NULL. */
static struct variable *open_variable(struct task *task, struct name name, struct tensor **handle)
{
    struct variable *variable;
    struct tensor *made;

    assert_ok(resources_handle(
        task->resources, "/device:CPU:0", name.container, name.name,
        name.is_reference ? &reference_variable_type : &resource_variable_type, &made));
    assert_ok(variable_open(task->resources, made, DT_INT32, name.is_reference, &variable));
    if (handle)
        *handle = made;
    else
        object_unref(made);
    return variable;
}

static void assign(struct variable *variable, int32_t value)
{
    struct tensor *fresh;

    latch_wait_for(&variable->resource.latch, LATCH_EXCLUSIVE);
    if (!variable->value) {
        assert_ok(tensor_new(DT_INT32, SHAPE_OF(LENGTH), &fresh));
        variable_set(variable, fresh);
    }
    ck_assert(moments_claim(variable->value));
    moments_keep_bytes(variable->value, 0, tensor_bytes(variable->value));
    for (int64_t i = 0; i < LENGTH; i++)
        ((int32_t *)variable->value->data)[i] = value;
    latch_release(&variable->resource.latch);
}

static void set(struct task *task, struct name name, int32_t value)
{
    struct variable *variable = open_variable(task, name, NULL);

    assign(variable, value);
    object_unref(variable);
}

/* Consumes the tensor, whose elements must all be the same. */
static int64_t value_of(struct tensor *tensor)
{
    int64_t value = tensor_integer(tensor, 0);

    ck_assert(tensor->count == LENGTH &&
              memcmp(tensor->data, tensor_element(tensor, 1), (LENGTH - 1) * sizeof(int32_t)) == 0);
    object_unref(tensor);
    return value;
}

static int64_t get(struct task *task, struct name name)
{
    struct variable *variable = open_variable(task, name, NULL);
    struct tensor *value;

    assert_ok(variable_read(variable, &value));
    object_unref(variable);
    return value_of(value);
}

static int64_t saved(const struct storage *storage, const char *key)
{
    struct checkpoint_reader *reader;
    struct tensor *value;

    assert_ok(checkpoint_open(storage, span_of("exported"), NULL, &reader));
    assert_ok(checkpoint_read(reader, span_of(key), NULL, DT_INT32, &value));
    object_unref(reader);
    return value_of(value);
}

static struct task *trained_task(void)
{
    struct task *task = new_task();

    ck_assert_int_eq(chdir(scratch_folder()), 0);
    set(task, weights, 1);
    set(task, step, 2);
    set(task, other_step, 3);
    object_unref(open_variable(task, unassigned, NULL));
    return task;
}

static struct status *load_weights(const char *folder, int64_t *value)
{
    struct task *task = new_task();
    struct status *status = load(task, folder);

    if (!status)
        *value = summary.variables ? get(task, weights) : -1;
    task_free(task);
    return status;
}

static int64_t weights_in(const char *folder)
{
    int64_t value = 0;

    assert_ok(load_weights(folder, &value));
    return value;
}

START_TEST(an_export_has_the_named_variables_that_have_values)
{
    struct task *task = trained_task();
    struct storage *storage;
    struct tensor *handle;
    struct variable *nameless = open_variable(task, anonymous, &handle);

    assign(nameless, 4);
    assert_ok(storage_new(WORDS("."), 1, "the task", &storage));
    assert_ok(snapshot_export(task->resources, storage, "exported", NULL, &summary));
    ck_assert_uint_eq(summary.variables, 3);
    ck_assert_uint_eq(summary.left_out, 1);
    ck_assert_uint_eq(summary.left_out_bytes, sizeof(int32_t) * LENGTH);
    ck_assert_uint_eq(summary.bytes, 3 * sizeof(int32_t) * LENGTH);
    ck_assert_int_eq(saved(storage, "weights"), 1);
    ck_assert_int_eq(saved(storage, "ps:step"), 2);
    ck_assert_int_eq(saved(storage, "other:step"), 3);
    assert_error(snapshot_export(task->resources, storage, "../exported", NULL, &summary),
                 STATUS_PERMISSION_DENIED, "storage.roots");
    object_unref(nameless);
    object_unref(handle);
    object_unref(storage);
    task_free(task);
}
END_TEST

static atomic_bool training = true;

static void *train(void *variable)
{
    for (int32_t value = 0; training; value++)
        assign(variable, value);
    return NULL;
}

START_TEST(a_variable_is_caught_between_updates_and_is_not_copied)
{
    struct task *task = trained_task();
    struct variable *variable = open_variable(task, weights, NULL);
    struct storage *storage;
    pthread_t trainer;

    assert_ok(storage_new(WORDS("."), 1, "the task", &storage));
    ck_assert_int_eq(pthread_create(&trainer, NULL, train, variable), 0);
    for (int round = 0; round < 10; round++) {
        assert_ok(snapshot_export(task->resources, storage, "exported", NULL, &summary));
        ck_assert_int_ge(saved(storage, "weights"), 0);
    }
    training = false;
    pthread_join(trainer, NULL);
    object_unref(variable);
    object_unref(storage);
    task_free(task);
}
END_TEST

START_TEST(a_folder_is_loaded_once)
{
    struct task *task = trained_task();

    ck_assert_int_eq(weights_in("state/last"), -1);
    assert_ok(snapshot_retire("state/last"));
    ck_assert_int_eq(mkdir("state/last", 0700), 0);
    for (int32_t run = 10; run < 13; run++) {
        set(task, weights, run);
        assert_ok(snapshot_store(task, "state/last", &summary));
        task_free(task);

        task = new_task();
        assert_ok(load(task, "state/last/"));
        assert_ok(snapshot_retire("state/last"));
        ck_assert_uint_eq(summary.variables, 4);
        ck_assert_int_eq(get(task, weights), run);
        ck_assert_int_eq(get(task, step), 2);
        ck_assert_int_eq(get(task, other_step), 3);
        ck_assert_int_eq(weights_in("state/last"), -1);
        ck_assert_int_eq(weights_in("state/last.loaded"), run);
    }
    task_free(task);
}
END_TEST

START_TEST(a_damaged_folder_is_an_error_and_is_never_deleted)
{
    struct task *task = trained_task();
    int64_t value;
    glob_t aside;

    for (const char *const *file = WORDS("manifest.index", "manifest.data-00000-of-00001",
                                         "variables.index", "variables.data-00000-of-00001");
         *file; file++) {
        assert_ok(snapshot_store(task, "last", &summary));
        ck_assert_int_eq(weights_in("last"), 1);
        ck_assert_int_eq(truncate(formatted("last/%s", *file), 9), 0);
        assert_error(load_weights("last", &value), STATUS_DATA_LOSS, *file);
        ck_assert_int_eq(unlink(formatted("last/%s", *file)), 0);
        assert_error(load_weights("last", &value), STATUS_NOT_FOUND, "move it away");
    }
    ck_assert_int_eq(glob("last.replaced-*/*", 0, NULL, &aside), 0);
    ck_assert_uint_eq(aside.gl_pathc, 3 * 4);
    globfree(&aside);
    task_free(task);
}
END_TEST

START_TEST(other_peoples_files_are_left_alone)
{
    struct task *task = trained_task();
    int64_t value;

    ck_assert_int_eq(mkdir("last", 0700), 0);
    write_path("last/thesis", "years of work");
    assert_error(load_weights("last", &value), STATUS_FAILED_PRECONDITION, "thesis");
    assert_error(snapshot_retire("last"), STATUS_FAILED_PRECONDITION, "thesis");
    assert_error(snapshot_store(task, "last", &summary), STATUS_FAILED_PRECONDITION, "last.new");
    ck_assert_str_eq(read_path("last/thesis"), "years of work");
    ck_assert_int_eq(weights_in("last.new"), 1);
    task_free(task);
}
END_TEST

static size_t count_nothing(UNUSED struct resource *resource)
{
    return 0;
}

static void melt(struct image_writer *writer, UNUSED void *resource)
{
    image_note_gap(writer, unimplemented("the ice cube cannot be kept: it is melting"));
}

START_TEST(the_incarnation_comes_back_only_with_everything_else)
{
    static const struct image_type image = {"ice", melt};
    static const struct resource_type ice = {"ice", "ice", count_nothing, .image = &image};
    struct task *task = trained_task(), *whole = new_task(), *partial = new_task();
    struct resource cube;

    assert_ok(snapshot_store(task, "whole", &summary));
    assert_ok(load(whole, "whole"));
    ck_assert_uint_eq(whole->incarnation, task->incarnation);

    resource_init(&cube, &ice, NULL);
    assert_ok(resources_add(task->resources, "", "cube", &cube));
    assert_ok(snapshot_store(task, "partial", &summary));
    assert_error(summary.not_whole, STATUS_UNIMPLEMENTED, "ice cube cannot be kept: it is melting");
    assert_ok(load(partial, "partial"));
    ck_assert_uint_ne(partial->incarnation, task->incarnation);
    ck_assert_int_eq(get(partial, weights), 1);
    task_free(partial);
    task_free(whole);
    task_free(task);
}
END_TEST

static void write_manifest(int64_t version, const char *kind)
{
    const char *const row[] = {"weights", "ps", "weights", kind};
    struct checkpoint_writer *writer;
    struct tensor *number, *table;
    struct storage *storage;

    assert_ok(storage_new(WORDS("."), 1, "the task", &storage));
    assert_ok(tensor_of(DT_INT64, SHAPE_SCALAR, &version, &number));
    assert_ok(tensor_new(DT_STRING, SHAPE_OF(1, 4), &table));
    for (int64_t i = 0; i < 4; i++)
        assert_ok(tensor_set_string(table, i, span_of(row[i])));
    assert_ok(checkpoint_create(storage, span_of("last/manifest"), NULL, &writer));
    assert_ok(checkpoint_write(writer, span_of("version"), NULL, number));
    assert_ok(checkpoint_write(writer, span_of("variables"), NULL, table));
    assert_ok(checkpoint_commit(writer));
    tensors_release((struct tensor *[]){number, table}, 2);
    object_unref(writer);
    object_unref(storage);
}

START_TEST(version_1_is_read_as_documented_and_later_ones_are_refused)
{
    struct task *task = trained_task();
    int64_t value;

    assert_ok(snapshot_store(task, "last", &summary));
    write_manifest(1, "reference");
    ck_assert_int_eq(weights_in("last"), 1);
    write_manifest(1, "stamp album");
    assert_error(load_weights("last", &value), STATUS_DATA_LOSS, "unknown kind");
    write_manifest(3, "reference");
    assert_error(load_weights("last", &value), STATUS_FAILED_PRECONDITION, "later release");
    task_free(task);
}
END_TEST

TEST_SUITE("snapshot", an_export_has_the_named_variables_that_have_values,
           a_variable_is_caught_between_updates_and_is_not_copied, a_folder_is_loaded_once,
           a_damaged_folder_is_an_error_and_is_never_deleted, other_peoples_files_are_left_alone,
           the_incarnation_comes_back_only_with_everything_else,
           version_1_is_read_as_documented_and_later_ones_are_refused)
