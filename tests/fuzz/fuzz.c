#include "fuzz/fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "fuzz/ports.h"
#include "support/task.h"

#define MEMORY_LIMIT (8 * MIB)

const struct fuzz_target *const fuzz_targets[] = {
#define TARGET(name) &name##_target,
#include "fuzz/targets.def"
#undef TARGET
    NULL,
};

static char folder[] = P_tmpdir "/tensorworker-fuzz-XXXXXX";
static char origin[PATH_MAX];
static struct task *task;

static int remove_entry(const char *path, UNUSED const struct stat *about, UNUSED int kind,
                        struct FTW *where)
{
    return where->level ? remove(path) : 0;
}

static void empty_folder(void)
{
    REQUIRE(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void clean_up(void)
{
    task_free(task);
    empty_folder();
    rmdir(folder);
}

struct task *fuzz_task(void)
{
    if (!task) {
        REQUIRE(getcwd(origin, sizeof origin) && mkdtemp(folder) && chdir(folder) == 0);
        log_set_level(LOG_LEVEL_ERROR);
        task = test_task_new(folder, find_kernel_or_port);
        REQUIRE(atexit(clean_up) == 0);
    }
    return task;
}

const char *fuzz_origin(void)
{
    fuzz_task();
    return origin;
}

bool fuzz_run(const struct fuzz_target *target, struct span input)
{
    fuzz_task();

    size_t before = budget_usage().used;
    budget_set_limit(before + MEMORY_LIMIT);
    bool accepted = target->run(input);
    budget_set_limit(SIZE_MAX);
    test_task_reset(task);
    empty_folder();
    REQUIRE(budget_usage().used == before);
    return accepted;
}

bool example_among(const char *const *examples, size_t count, size_t index, struct buffer *input)
{
    if (index < count)
        buffer_printf(input, "%s", examples[index]);
    return index < count;
}

void append_written(struct buffer *input, struct wire_writer *writer)
{
    wire_writer_flatten(writer, input);
    wire_writer_done(writer);
}

void write_whole_file(const char *path, struct span contents)
{
    FILE *file = fopen(path, "we");

    REQUIRE(file && (!contents.size || fwrite(contents.data, contents.size, 1, file) == 1));
    REQUIRE(fclose(file) == 0);
}

struct choices choices_of(struct span input)
{
    return (struct choices){input, hash_bytes(input.data, MIN(input.size, 8), 0)};
}

static size_t next_byte(struct choices *choices)
{
    if (choices->rest.size) {
        choices->rest.size--;
        return (uint8_t)*choices->rest.data++;
    }
    choices->state = choices->state * UINT64_C(6364136223846793005) + 1;
    return choices->state >> 56;
}

size_t choose(struct choices *choices, size_t count)
{
    size_t low = next_byte(choices);

    return (count > 128 ? next_byte(choices) << 8 | low : low) % count;
}
