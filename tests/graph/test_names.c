#include "graph/names.h"
#include "support/blueprint.h"
#include "support/test.h"

START_TEST(device_names_may_be_partial_or_old)
{
    static const char *const bad[] = {"job:ps",           "/job:",  "/task:-1",
                                      "/task:2147483648", "/tpu:0", "/job:a//task:0"};
    struct device_name name;

    ck_assert(device_name_parse(span_of("/job:ps/replica:*/task:12/cpu:3"), &name));
    ck_assert(span_equal(name.job, span_of("ps")) && span_equal(name.type, span_of("CPU")));
    ck_assert(name.replica == NAME_UNSET && name.task == 12 && name.id == 3);
    ck_assert(device_name_parse(span_of(""), &name) && !name.job.size);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        ck_assert_msg(!device_name_parse(span_of(bad[i]), &name), "%s", bad[i]);
}
END_TEST

START_TEST(keys_have_five_parts_and_a_limit)
{
    static const char *const bad[] = {
        "", "/job:ps;1;/cpu:0;x;0:0", BLUEPRINT_DEVICE ";z;/cpu:0;x;0:0",
        BLUEPRINT_DEVICE ";1;/cpu:0;;0:0", BLUEPRINT_DEVICE ";1;/cpu:0;x"};
    struct rendezvous_key key;
    struct buffer vast = {0};

    assert_ok(rendezvous_key_parse(span_of(BLUEPRINT_KEY("x")), &key));
    ck_assert(key.incarnation == 1 && span_equal(key.tensor, span_of("x")));
    ck_assert(span_equal(device_task(key.sender), span_of("/job:ps/replica:0/task:0")));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_error(rendezvous_key_parse(span_of(bad[i]), &key), STATUS_INVALID_ARGUMENT, "key");

    buffer_printf(&vast, "%-*s", (int)RENDEZVOUS_KEY_MAX, BLUEPRINT_KEY("x"));
    assert_ok(rendezvous_key_parse(buffer_span(&vast), &key));
    buffer_append(&vast, " ", 1);
    assert_error(rendezvous_key_parse(buffer_span(&vast), &key), STATUS_INVALID_ARGUMENT, "key");
    buffer_done(&vast);
}
END_TEST

START_TEST(a_sibling_has_the_same_sender_and_parses)
{
    const struct span known = span_of(BLUEPRINT_KEY("x")), other = span_of(BLUEPRINT_KEY("other"));
    struct rendezvous_key key;

    for (size_t size = 0; size <= other.size; size++) {
        struct status *malformed = rendezvous_key_parse((struct span){other.data, size}, &key);

        ck_assert(rendezvous_key_is_sibling((struct span){other.data, size}, known) == !malformed);
        object_unref(malformed);
    }
    ck_assert(!rendezvous_key_is_sibling(span_of(BLUEPRINT_KEY("")), known));
    ck_assert(!rendezvous_key_is_sibling(span_of(BLUEPRINT_DEVICE ";0000000000000002;/cpu:0;x;0:0"),
                                         known));
    ck_assert(!rendezvous_key_is_sibling(known, (struct span){0}));
}
END_TEST

TEST_SUITE("names", a_sibling_has_the_same_sender_and_parses, device_names_may_be_partial_or_old,
           keys_have_five_parts_and_a_limit)
