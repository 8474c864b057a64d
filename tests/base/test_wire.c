/* The wire format by hand, and protobuf-c behind its checks. */
#include "base/memory.h"
#include "graph/attr.h"
#include "support/test.h"

#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

START_TEST(fields_are_read_across_any_cut)
{
    const struct span all = BYTES("\x08\xac\x02\x12\x03xyz\x1d\x01\x02\x03\x04");
    struct wire_field field;
    char text[4] = "";

    for (size_t cut = 0; cut <= all.size; cut++) {
        const struct span pieces[] = {{all.data, cut}, {0}, {all.data + cut, all.size - cut}};
        struct wire_reader reader = wire_reader_of_pieces(pieces, 3);

        ck_assert(wire_read_field(&reader, &field) && wire_field_is(&field, 1, WIRE_VARINT));
        ck_assert_uint_eq(field.value, 300);
        ck_assert(wire_read_field(&reader, &field) && wire_read(&field.bytes, text, 3));
        ck_assert_str_eq(text, "xyz");
        ck_assert(!wire_read(&field.bytes, text, 1));
        ck_assert(wire_read_field(&reader, &field) && !reader.left);
        ck_assert_uint_eq(field.value, 0x04030201);
    }
}
END_TEST

START_TEST(malformed_fields_are_refused)
{
    const struct span bad[] = {BYTES("\x00\x00"),
                               BYTES("\x08"),
                               BYTES("\x0b"),
                               BYTES("\x0a\x02x"),
                               BYTES("\x09\x01\x02"),
                               BYTES("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
                               BYTES("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01")};
    struct wire_field field;

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        struct wire_reader reader = wire_reader_of(bad[i]);

        ck_assert(!wire_read_field(&reader, &field));
    }
}
END_TEST

START_TEST(varints_of_every_length_read_back)
{
    for (int bits = 0; bits <= 64; bits++) {
        uint64_t value = bits ? UINT64_MAX >> (64 - bits) : 0, read;
        struct wire_writer writer = {0};

        wire_write_varint(&writer, value);
        ck_assert_uint_eq(writer.own.size, MAX(DIVIDE_UP(bits, 7), 1));
        struct wire_reader reader = wire_reader_of(buffer_span(&writer.own));
        ck_assert(wire_read_varint(&reader, &read) && read == value);
        wire_writer_done(&writer);
    }
}
END_TEST

START_TEST(attachments_are_kept_alive_and_not_copied)
{
    struct wire_writer inner = {0}, outer = {0};
    struct buffer flat = {0};
    struct arena *owner;

    assert_ok(arena_new(&owner));
    const char *large = arena_printf(owner, "%5000s", "!");
    wire_write(&inner, "<", 1);
    wire_attach(&inner, span_of(large), owner);
    wire_write(&inner, ">", 1);
    object_unref(owner);
    wire_write_nested(&outer, 1, &inner);
    ck_assert_uint_eq(outer.own.size, 5);

    wire_writer_flatten(&outer, &flat);
    ck_assert_uint_eq(flat.size, wire_field_size(1, 5002));
    ck_assert_str_eq(flat.data + flat.size - 3, " !>");
    wire_writer_done(&outer);
    buffer_done(&flat);
    ck_assert_uint_eq(budget_usage().used, 0);
}
END_TEST

static struct status *decode_attrs(struct span bytes, int64_t *value_of_k)
{
    Tensorflow__NameAttrList *list;
    struct arena *arena;

    assert_ok(arena_new(&arena));
    struct status *status = message_decode(arena, &tensorflow__name_attr_list__descriptor,
                                           wire_reader_of(bytes), &list);
    if (!status && value_of_k)
        *value_of_k = attrs_find(ATTRS_OF(list), "k")->i;
    object_unref(arena);
    return status;
}

/* A NameAttrList holds an AttrEntry, which holds an AttrValue, which holds a NameAttrList... */
static struct status *decode_nested(size_t depth)
{
    static const uint32_t numbers[] = {2, 2, 10};
    size_t *sizes = mem_zalloc(depth, sizeof *sizes);
    struct wire_writer writer = {0};

    for (size_t i = depth - 1; i > 0; i--)
        sizes[i - 1] = wire_field_size(numbers[(i - 1) % 3], sizes[i]);
    for (size_t i = 1; i < depth; i++)
        wire_write_header(&writer, numbers[(i - 1) % 3], sizes[i]);
    struct status *status = decode_attrs(buffer_span(&writer.own), NULL);
    wire_writer_done(&writer);
    mem_free(sizes);
    return status;
}

START_TEST(nesting_is_limited)
{
    assert_ok(decode_nested(MESSAGE_MAX_DEPTH));
    assert_error(decode_nested(MESSAGE_MAX_DEPTH + 1), STATUS_INVALID_ARGUMENT, "than 100 deep");
    assert_error(decode_nested(20000), STATUS_INVALID_ARGUMENT, "than 100 deep");
}
END_TEST

START_TEST(strings_are_utf8_without_nul)
{
    assert_ok(decode_attrs(BYTES("\x0a\x02\xc3\xa9"), NULL));
    assert_error(decode_attrs(BYTES("\x0a\x03x\0y"), NULL), STATUS_INVALID_ARGUMENT, "NUL");
    assert_error(decode_attrs(BYTES("\x0a\x01\xff"), NULL), STATUS_INVALID_ARGUMENT, "UTF-8");
}
END_TEST

START_TEST(the_last_of_two_map_keys_wins)
{
    int64_t value = 0;

    assert_ok(decode_attrs(BYTES("\x12\x07\x0a\x01k\x12\x02\x18\x05"
                                 "\x12\x07\x0a\x01k\x12\x02\x18\x06"),
                           &value));
    ck_assert_int_eq(value, 6);
}
END_TEST

TEST_SUITE("wire", fields_are_read_across_any_cut, malformed_fields_are_refused,
           varints_of_every_length_read_back, attachments_are_kept_alive_and_not_copied,
           nesting_is_limited, strings_are_utf8_without_nul, the_last_of_two_map_keys_wins)
