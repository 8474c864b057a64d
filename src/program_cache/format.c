#include "program_cache/format.h"

#include <endian.h>

#include "base/checksum.h"

#define MAGIC "TWPROGRM"
#define FORMAT_VERSION 1

struct header {
    char magic[sizeof MAGIC - 1];
    uint32_t version;
};

enum {
    FIELD_KEY = 1,
    FIELD_UID,
    FIELD_IS_PINNED,
    FIELD_IS_WHOLE,
    FIELD_CORE,
    FIELD_TARGET,
    FIELD_REPLY
};

struct output {
    struct draft *draft;
    uint32_t checksum;
    struct status *failure;
};

static void write_piece(void *context, struct span bytes, UNUSED const void *owner)
{
    struct output *output = context;

    if (!output->failure)
        output->failure = draft_write(output->draft, bytes.data, bytes.size, &output->checksum);
}

void program_body_write(struct wire_writer *writer, const struct program_entry *entry,
                        bool is_pinned)
{
    wire_write_bytes_field(writer, FIELD_KEY, entry->query.key);
    wire_write_varint_field(writer, FIELD_UID, (uint64_t)entry->query.uid);
    wire_write_varint_field(writer, FIELD_IS_PINNED, is_pinned);
    wire_write_varint_field(writer, FIELD_IS_WHOLE, entry->is_whole);
    wire_write_varint_field(writer, FIELD_CORE, (uint64_t)entry->query.core);
    wire_write_varint_field(writer, FIELD_TARGET, (uint64_t)entry->query.target);
    for (size_t i = 0; i < entry->reply_count; i++) {
        wire_write_header(writer, FIELD_REPLY, entry->replies[i].size);
        wire_attach(writer, entry->replies[i], entry);
    }
}

struct status *program_file_write(struct draft *draft, const struct program_entry *entry,
                                  bool is_pinned)
{
    const struct header header = {MAGIC, htole32(FORMAT_VERSION)};
    struct wire_writer writer = {0};

    wire_write(&writer, &header, sizeof header);
    program_body_write(&writer, entry, is_pinned);

    struct output output = {.draft = draft, .failure = wire_writer_status(&writer)};
    if (!output.failure)
        wire_writer_each(&writer, write_piece, &output);
    wire_writer_done(&writer);
    TRY(output.failure);

    uint32_t trailer = htole32(output.checksum);
    return draft_write(draft, &trailer, sizeof trailer, NULL);
}

static struct status *damaged(const char *why)
{
    return status_new(STATUS_DATA_LOSS, "%s", why);
}

static void take_number(struct program_entry *entry, const struct wire_field *field)
{
    if (field->number == FIELD_UID)
        entry->query.uid = (int64_t)field->value;
    else if (field->number == FIELD_IS_PINNED)
        entry->is_pinned = field->value;
    else if (field->number == FIELD_IS_WHOLE)
        entry->is_whole = field->value;
    else if (field->number == FIELD_CORE)
        entry->query.core = (int32_t)field->value;
    else if (field->number == FIELD_TARGET)
        entry->query.target = (int32_t)field->value;
}

static struct status *read_fields(struct wire_reader body, struct program_entry *entry,
                                  struct buffer *replies)
{
    for (struct wire_field field; body.left;) {
        if (!wire_read_field(&body, &field))
            return damaged("a field is malformed");

        struct span bytes = wire_span(field.bytes);
        if (field.type == WIRE_VARINT) {
            take_number(entry, &field);
        } else if (wire_field_is(&field, FIELD_KEY, WIRE_BYTES)) {
            entry->query.key = bytes;
        } else if (wire_field_is(&field, FIELD_REPLY, WIRE_BYTES)) {
            if (bytes.size > WIRE_MESSAGE_MAX || !program_parse(bytes, &(struct program){0}))
                return damaged("a program is malformed");
            buffer_append(replies, &bytes, sizeof bytes);
            entry->size += bytes.size;
        }
    }
    return arena_take_array(entry->arena, replies, sizeof *entry->replies, &entry->replies,
                            &entry->reply_count);
}

static struct status *check_entry(const struct program_entry *entry)
{
    size_t count = entry->reply_count;

    if (entry->is_whole ? !count || count % PROGRAM_TARGETS : count != 1)
        return damaged("the number of programs is wrong");
    if (!entry->is_whole && !entry->query.key.size)
        return NULL;

    struct status *fault = program_key_check(entry->query.key);
    struct status *status = fault ? damaged(fault->message) : NULL;
    object_unref(fault);
    return status;
}

struct status *program_body_read(struct span body, struct program_entry *entry)
{
    struct buffer replies = {0};
    struct status *status = read_fields(wire_reader_of(body), entry, &replies);

    buffer_done(&replies);
    return status ? status : check_entry(entry);
}

struct status *program_file_read(const struct file *file, struct program_entry *entry)
{
    struct header header;
    uint32_t trailer;

    if (file->size < sizeof header + sizeof trailer)
        return damaged("it is too short");
    TRY(file_read(file, 0, &header, sizeof header));
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return damaged("it does not start with " MAGIC);

    size_t size = file->size - sizeof header - sizeof trailer;
    char *body = arena_reserve(entry->arena, MAX(size, 1));
    if (!body)
        return arena_failure(entry->arena);
    TRY(file_read(file, sizeof header, body, size));
    TRY(file_read(file, sizeof header + size, &trailer, sizeof trailer));
    if (le32toh(trailer) != checksum_extend(checksum_extend(0, &header, sizeof header), body, size))
        return damaged("its checksum is wrong");
    if (le32toh(header.version) != FORMAT_VERSION)
        return unimplemented("it is of version %u, and this release reads version %d",
                             le32toh(header.version), FORMAT_VERSION);
    return program_body_read((struct span){body, size}, entry);
}
