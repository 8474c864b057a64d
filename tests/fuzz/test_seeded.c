/* Each fuzz target on its examples, and on the same few mutations of them every time. */
#include "fuzz/fuzz.h"
#include "support/test.h"

static void mutate(struct choices *choices, struct buffer *input)
{
    size_t at = choose(choices, input->size), from = choose(choices, input->size);

    switch (choose(choices, 8)) {
    case 0:
        input->size = at + 1;
        break;
    case 1:
    case 2:
        input->data[at] = (char)choose(choices, 256);
        break;
    case 3:
    case 4:
        input->data[at] = input->data[from];
        break;
    default:
        input->data[at] += one_in(choices, 2) ? 1 : -1;
    }
}

/* In a block of exactly its size, so that the sanitizer sees a read past its end. */
static bool run_exactly(const struct fuzz_target *target, const struct buffer *input)
{
    char *copy = malloc(input->size);

    ck_assert_ptr_nonnull(copy);
    bool accepted =
        fuzz_run(target, (struct span){memcpy(copy, input->data, input->size), input->size});
    free(copy);
    return accepted;
}

START_TEST(examples_and_their_mutations)
{
    const struct fuzz_target *target = fuzz_targets[_i];
    struct choices choices = choices_of(span_of(""));
    size_t count = 0, accepted = 0;

    for (struct buffer example = {0}; target->example(count, &example); count++) {
        bool is_accepted = run_exactly(target, &example);

        for (size_t run = 0; run < target->quick_runs; run++) {
            struct buffer input = {0};

            buffer_append(&input, example.data, example.size);
            if (target == &kernels_target)
                input.data[2] = (char)(run + 1); /* the same kernel, with another seed */
            else
                mutate(&choices, &input);
            is_accepted |= run_exactly(target, &input) && target == &kernels_target;
            buffer_done(&input);
        }
        accepted += is_accepted;
        buffer_done(&example);
    }

    /* Some kernels never succeed alone, and others only on inputs that take longer to find. */
    ck_assert_uint_gt(count, 0);
    ck_assert_msg(accepted >= (target == &kernels_target ? count * 3 / 4 : count),
                  "%s: only %zu of %zu examples were accepted", target->name, accepted, count);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fuzz");
    TCase *all = tcase_create("seeded");
    int count = 0;

    while (fuzz_targets[count])
        count++;
    tcase_set_timeout(all, 120);
    tcase_add_loop_test(all, examples_and_their_mutations, 0, count);
    suite_add_tcase(suite, all);
    return suite;
}
