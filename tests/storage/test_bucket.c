/* What needs no store. The Python tests beside this have the rest. */
#include "storage/bucket/multipart.h"
#include "storage/bucket/profile.h"
#include "support/daemon.h"

static void assert_address(const struct credentials *credentials, const char *url,
                           const char *wanted)
{
    struct buffer address = {0};

    request_append_address(&address, &(struct request){.url = url, .credentials = credentials});
    ck_assert_str_eq(buffer_string(&address), wanted);
    buffer_done(&address);
}

START_TEST(a_bucket_is_in_the_host_only_where_certificates_cover_it)
{
    const struct credentials amazon = {.region = "eu-west-1"}, china = {.region = "cn-north-1"};
    const struct credentials own = {.endpoint = "http://store:9000/s3"};

    assert_ok(http_load());
    assert_address(&amazon, "s3://models/a b/c+?",
                   "https://models.s3.eu-west-1.amazonaws.com/a%20b/c%2B%3F");
    assert_address(&amazon, "s3://models", "https://models.s3.eu-west-1.amazonaws.com/");
    assert_address(&amazon, "s3://my.models/x", "https://s3.eu-west-1.amazonaws.com/my.models/x");
    assert_address(&china, "s3://models/x", "https://models.s3.cn-north-1.amazonaws.com.cn/x");
    assert_address(&own, "gs://models/a//b", "http://store:9000/s3/models/a//b");
}
END_TEST

START_TEST(parts_keep_to_the_stores_limits)
{
    const size_t largest_object = 5 * KIB * GIB;
    size_t sent = 0;

    for (size_t count = 0; count < PART_COUNT_MAX; count++) {
        size_t size = multipart_stream_part_size(count);

        ck_assert(size >= PART_SIZE_MIN && size <= PART_SIZE_MAX);
        ck_assert_uint_le(size, MAX(8 * MIB, sent / 500));
        sent += size;
    }
    ck_assert_uint_ge(sent, largest_object);
    for (size_t size = 1; size <= sent; size = size * 3 + 1) {
        size_t part = multipart_copy_part_size(size);

        ck_assert(part >= PART_SIZE_MIN && part <= PART_SIZE_MAX);
        ck_assert_uint_le(DIVIDE_UP(size, part), PART_COUNT_MAX);
    }
}
END_TEST

START_TEST(xml_gives_the_texts_of_leaves)
{
    struct xml xml = {0};

    assert_ok(xml_parse(span_of(" \n<?xml version='1.0'?><R xmlns='x'><Prefix>p</Prefix><C>\n"
                                "<Key>a&amp;&#34;<![CDATA[<]]></Key></C><C><Key/></C></R>"),
                        &xml));

    struct span rest = buffer_span(&xml.leaves);
    ck_assert_str_eq(xml_next(&rest, "/C/Key"), "a&\"<");
    ck_assert_str_eq(xml_next(&rest, "/C/Key"), "");
    ck_assert_ptr_null(xml_next(&rest, "/C/Key"));
    ck_assert_ptr_null(xml_find(&xml, "/C/Prefix"));
    xml_done(&xml);

    for (const char *const *text =
             WORDS("", "<R><Key>a</Key>", "<!DOCTYPE R [<!ENTITY a 'b'>]><R>&a;</R>",
                   formatted("<R><K%0300d/></R>", 0));
         *text; text++) {
        assert_error(xml_parse(span_of(*text), &xml), STATUS_UNAVAILABLE, "not the XML");
        ck_assert_uint_eq(xml.leaves.size, 0);
    }
}
END_TEST

START_TEST(a_profile_has_only_its_own_values)
{
    struct span text = span_of("key=none\n[a]\n#key=old\nKey = x/y=#z ; note\n[ab]\nkey=other\n"
                               "[ profile  b ] # c\n\tkey='q'\r\nempty=");

    ck_assert(span_equal(profile_value(text, "a", "key"), span_of("x/y=#z")));
    ck_assert(span_equal(profile_value(text, "b", "key"), span_of("q")));
    ck_assert_uint_eq(profile_value(text, "b", "empty").size, 0);
    ck_assert_uint_eq(profile_value(text, "default", "key").size, 0);
}
END_TEST

TEST_SUITE("bucket", a_bucket_is_in_the_host_only_where_certificates_cover_it,
           parts_keep_to_the_stores_limits, xml_gives_the_texts_of_leaves,
           a_profile_has_only_its_own_values)
