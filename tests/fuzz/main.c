/* libFuzzer's entry points. FUZZ_TARGET names the target, and its examples are written to the
 * folder FUZZ_CORPUS. Paths must be absolute, since targets work in a folder of their own. */
#include <limits.h>

#include "fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;

static void write_examples(const char *folder)
{
    struct buffer input = {0};
    char path[PATH_MAX];

    for (size_t i = 0; target->example(i, &input); i++) {
        snprintf(path, sizeof path, "%s/example-%zu", folder, i);
        write_whole_file(path, buffer_span(&input));
        buffer_done(&input);
    }
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    const char *name = getenv("FUZZ_TARGET"), *corpus = getenv("FUZZ_CORPUS");

    for (size_t i = 0; name && fuzz_targets[i]; i++)
        if (string_equal(name, fuzz_targets[i]->name))
            target = fuzz_targets[i];
    REQUIRE(target);
    fuzz_task();
    if (corpus)
        write_examples(corpus);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(target, (struct span){(const char *)data, size});
    return 0;
}
