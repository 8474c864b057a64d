/* What a store answers, and the shared credentials file. */
#include "fuzz/fuzz.h"
#include "storage/bucket/http.h"
#include "storage/bucket/profile.h"
#include "storage/bucket/xml.h"

static bool lies_in(struct span part, struct span whole)
{
    return !part.size ||
           (part.data >= whole.data && part.data + part.size <= whole.data + whole.size);
}

static bool run(struct span input)
{
    struct exchange exchange = {0};
    struct xml xml = {0};

    buffer_append(&exchange.reply_headers, input.data, input.size);
    REQUIRE(lies_in(exchange_header(&exchange, "etag"), buffer_span(&exchange.reply_headers)));
    exchange_done(&exchange);

    struct span value = profile_value(input, "team", "region");
    REQUIRE(lies_in(value, input));

    bool is_xml = succeeded(xml_parse(input, &xml));
    struct span rest = buffer_span(&xml.leaves);
    for (const char *text; (text = xml_next(&rest, ""));)
        REQUIRE(is_xml && utf8_is_valid(span_of(text)));
    xml_done(&xml);
    return is_xml || value.size;
}

static bool example(size_t index, struct buffer *input)
{
    static const char *const texts[] = {
        "<?xml version=\"1.0\"?>\n<ListBucketResult><Contents><Key>a&amp;b</Key></Contents>"
        "<IsTruncated>false</IsTruncated><Prefix/></ListBucketResult>",
        "ETag: \"a\"\r\n[profile team]\nregion = \"eu-west-1\" # home\n[default]\n",
    };

    return example_among(texts, ARRAY_SIZE(texts), index, input);
}

const struct fuzz_target bucket_target = {"bucket", run, example, .quick_runs = 100};
