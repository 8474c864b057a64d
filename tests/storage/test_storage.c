#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "storage/draft.h"
#include "storage/file.h"
#include "storage/local.h"
#include "support/daemon.h"

#define TASK "/job:ps/task:7"

/* Makes the working directory a folder with root/{file,deep/} and rootless/secret. */
static struct storage *set_up(const char *root)
{
    struct storage *storage;

    ck_assert_int_eq(chdir(scratch_folder()), 0);
    ck_assert_int_eq(mkdir("root", 0700) | mkdir("root/deep", 0700) | mkdir("rootless", 0700), 0);
    ck_assert_int_eq(symlink("root", "alias"), 0);
    write_path("root/file", "inside");
    write_path("rootless/secret", "secret");
    assert_ok(storage_new(&root, 1, TASK, &storage));
    return storage;
}

static const char *absolute(const char *path)
{
    char here[PATH_MAX];

    return formatted("%s/%s", getcwd(here, sizeof here), path);
}

static void make_link(const char *target, const char *path)
{
    ck_assert_int_eq(symlink(target, path), 0);
}

/* Whatever opens must be root/file. */
static struct status *read_inside(const struct storage *storage, const char *path)
{
    char contents[] = "......";
    struct file file;

    TRY(file_open(storage, span_of(path), &file));
    assert_ok(file_read(&file, 0, contents, file.size));
    file_done(&file);
    ck_assert_str_eq(contents, "inside");
    return NULL;
}

static struct status *put(const struct storage *storage, const char *path, unsigned options,
                          struct span contents)
{
    struct draft *draft;
    struct status *status;

    TRY(draft_new(storage, span_of(path), options, &draft));
    if (!(status = draft_write(draft, contents.data, contents.size, NULL)))
        status = draft_commit(draft);
    object_unref(draft);
    return status;
}

static size_t count_names(const struct storage *storage, const char *folder)
{
    size_t count = 0;
    DIR *listing;

    assert_ok(listing_open(storage, span_of(folder), &listing));
    while (listing_next(listing))
        count++;
    closedir(listing);
    return count;
}

START_TEST(every_way_to_a_file_inside_works)
{
    struct storage *storage = set_up("alias/");

    make_link("../file", "root/deep/relative");
    make_link(absolute("alias/deep"), "root/absolute");
    make_link("../root/file", "rootless/entrance");
    for (const char *const *path =
             WORDS("root/file", "./alias//deep/../file", "rootless/../root/file",
                   "root/absolute/relative", "root/absolute/../file", "rootless/entrance",
                   absolute("root/file"), formatted("/../%s", absolute("root/file")),
                   formatted("file://%s", absolute("root/file")),
                   formatted("file://localhost%s", absolute("root/file")));
         *path; path++)
        assert_ok(read_inside(storage, *path));
    object_unref(storage);
}
END_TEST

START_TEST(no_way_leads_outside)
{
    struct storage *storage = set_up("root");

    make_link("../rootless", "root/exit");
    make_link(absolute("rootless/secret"), "root/pointer");
    make_link("../rootless/new", "root/dangling");
    for (const char *const *path =
             WORDS("rootless/secret", "root/../rootless/secret", "root/exit/secret", "root/pointer",
                   "root/dangling", "root/exit/../file", "root/absent/../../rootless/secret",
                   "rootless/new/folder/file", "root", "root/..");
         *path; path++) {
        assert_error(read_inside(storage, *path), STATUS_PERMISSION_DENIED, "storage.roots");
        assert_error(put(storage, *path, PLACE_FOLLOW, span_of("x")), STATUS_PERMISSION_DENIED,
                     TASK);
    }
    assert_error(read_inside(storage, "root/pointer"), STATUS_PERMISSION_DENIED,
                 absolute("rootless/secret"));
    assert_ok(put(storage, "root/pointer", 0, span_of("replaces the link")));
    ck_assert_str_eq(read_path("rootless/secret"), "secret");
    ck_assert_int_ne(access("rootless/new", F_OK), 0);
    object_unref(storage);
}
END_TEST

START_TEST(roots_may_be_everything_nothing_or_still_to_come)
{
    struct storage *storage = set_up("/");

    assert_ok(read_inside(storage, "root/file"));
    object_unref(storage);

    assert_ok(storage_new(NULL, 0, TASK, &storage));
    assert_error(read_inside(storage, "root/file"), STATUS_PERMISSION_DENIED, "(none)");
    object_unref(storage);

    assert_ok(storage_new(WORDS("rootless", "later"), 2, TASK, &storage));
    assert_ok(put(storage, "later/a/b", 0, span_of("inside")));
    assert_ok(read_inside(storage, "later/a/b"));
    object_unref(storage);
}
END_TEST

START_TEST(odd_paths_and_files_get_errors)
{
    struct storage *storage = set_up("root");
    struct file file;

    make_link("loop", "root/loop");
    ck_assert_int_eq(mkfifo("root/pipe", 0600), 0);
    assert_error(read_inside(storage, "root/pipe"), STATUS_FAILED_PRECONDITION, "not a regular");
    assert_error(file_append(storage, span_of("root/pipe"), span_of("x")), STATUS_NOT_FOUND,
                 "pipe");
    assert_error(read_inside(storage, "root/deep"), STATUS_FAILED_PRECONDITION, "not a regular");
    assert_error(read_inside(storage, "root/file/x"), STATUS_FAILED_PRECONDITION, "Not a dir");
    assert_error(read_inside(storage, "root/loop"), STATUS_UNKNOWN, "symbolic links");
    assert_error(read_inside(storage, "alias/absent"), STATUS_NOT_FOUND,
                 formatted("%s on " TASK, absolute("root/absent")));
    assert_error(read_inside(storage, ""), STATUS_NOT_FOUND, TASK);
    assert_error(read_inside(storage, "gs://bucket/x"), STATUS_PERMISSION_DENIED, "storage.roots");
    assert_error(read_inside(storage, "hdfs://host/x"), STATUS_UNIMPLEMENTED, "'hdfs'");
    assert_error(file_open(storage, (struct span){"root/file\0x", 11}, &file),
                 STATUS_INVALID_ARGUMENT, "root/file");
    for (int length = PATH_MAX - 100; length < PATH_MAX; length++)
        assert_error(read_inside(storage, formatted("alias/%0*d/x", length, 0)),
                     STATUS_INVALID_ARGUMENT, "too long");
    object_unref(storage);
}
END_TEST

static atomic_bool swapping = true;

static void *swap_folder_and_link(UNUSED void *context)
{
    while (swapping)
        renameat2(AT_FDCWD, "root/deep", AT_FDCWD, "root/exit", RENAME_EXCHANGE);
    return NULL;
}

START_TEST(a_folder_that_turns_into_a_link_leads_nowhere)
{
    struct storage *storage = set_up("root");
    pthread_t swapper;

    write_path("root/deep/secret", "inside");
    make_link("../rootless", "root/exit");
    ck_assert_int_eq(pthread_create(&swapper, NULL, swap_folder_and_link, NULL), 0);
    for (int opened = 0, refused = 0; opened < 3000 || refused < 3000;) {
        struct status *status = read_inside(storage, "root/deep/secret");

        ++*(status ? &refused : &opened);
        object_unref(status);
    }
    swapping = false;
    pthread_join(swapper, NULL);
    object_unref(storage);
}
END_TEST

START_TEST(a_draft_is_whole_or_leaves_no_trace)
{
    const size_t size = 9 * MIB + 5;
    struct storage *storage = set_up("root");
    char *bytes = mem_alloc(size);
    struct file file;

    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(i % 251);
    uint32_t checksum = checksum_extend(0, bytes, size);
    assert_ok(put(storage, "root/deep/large", 0, (struct span){bytes, size}));

    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t limit = size - 1; limit > MIB; limit = limit / 2 + 1) {
        ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}), 0);
        assert_error(
            put(storage, "root/deep/large", 0, (struct span){memset(bytes, 0, size), size}),
            STATUS_RESOURCE_EXHAUSTED, formatted("%s on " TASK, absolute("root/deep/large")));
    }
    ck_assert_uint_eq(count_names(storage, "root/deep"), 1);

    assert_ok(file_open(storage, span_of("root/deep/large"), &file));
    assert_ok(file_read(&file, 0, bytes, size));
    ck_assert_uint_eq(checksum_extend(0, bytes, size), checksum);
    assert_error(file_read(&file, size, bytes, 1), STATUS_DATA_LOSS, "cut short");
    file_done(&file);
    mem_free(bytes);
    object_unref(storage);
}
END_TEST

START_TEST(the_checksum_is_crc32c)
{
    ck_assert_uint_eq(checksum_extend(checksum_extend(0, "1234", 4), "56789", 5), 0xe3069283);
}
END_TEST

TEST_SUITE("storage", every_way_to_a_file_inside_works, no_way_leads_outside,
           roots_may_be_everything_nothing_or_still_to_come, odd_paths_and_files_get_errors,
           a_folder_that_turns_into_a_link_leads_nowhere, a_draft_is_whole_or_leaves_no_trace,
           the_checksum_is_crc32c)
