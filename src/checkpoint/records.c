/* A file is blocks of records, an empty block, a block that lists the first ones by their last
 * keys, and a footer that locates the last two. In a block, each key leaves out what it shares with
 * the one before, except at the restart points, whose offsets end the block. */
#include "checkpoint/records.h"

#include <snappy-c.h>

#include "base/checksum.h"

#define BLOCK_SIZE (256 * KIB)
#define RESTART_INTERVAL 16
#define TRAILER_SIZE 5 /* after each block: its compression, and a checksum */
#define FOOTER_SIZE 48
#define MAGIC UINT64_C(0xdb4775248b80fb57)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are stored as they are held");

/* Writing */

struct block_writer {
    struct wire_writer bytes;
    struct buffer restarts;
    struct span last_key;
    size_t count;
};

static void add_record(struct block_writer *block, struct record record)
{
    size_t shared = 0;

    if (block->count++ % RESTART_INTERVAL == 0)
        buffer_append(&block->restarts, &(uint32_t){block->bytes.own.size}, sizeof(uint32_t));
    else
        while (shared < MIN(record.key.size, block->last_key.size) &&
               record.key.data[shared] == block->last_key.data[shared])
            shared++;
    wire_write_varint(&block->bytes, shared);
    wire_write_varint(&block->bytes, record.key.size - shared);
    wire_write_varint(&block->bytes, record.value.size);
    wire_write(&block->bytes, record.key.data + shared, record.key.size - shared);
    wire_write(&block->bytes, record.value.data, record.value.size);
    block->last_key = record.key;
}

/* Moves the block to the end of `file`, and writes where that is to `location`. */
static void end_block(struct block_writer *block, struct wire_writer *file,
                      struct wire_writer *location)
{
    struct buffer *bytes = &block->bytes.own;

    if (!block->count)
        buffer_append(&block->restarts, &(uint32_t){0}, sizeof(uint32_t));
    buffer_append(bytes, block->restarts.data, block->restarts.size);
    buffer_append(bytes, &(uint32_t){block->restarts.size / sizeof(uint32_t)}, sizeof(uint32_t));
    wire_write_varint(location, wire_writer_size(file));
    wire_write_varint(location, bytes->size);

    buffer_append(bytes, "", 1); /* not compressed */
    uint32_t checksum = checksum_mask(checksum_extend(0, bytes->data, bytes->size));
    buffer_append(bytes, &checksum, sizeof checksum);

    wire_write_all(file, &block->bytes);
    wire_writer_fail(file, buffer_status(&block->restarts));
    wire_writer_fail(file, wire_writer_status(location));
    wire_writer_done(&block->bytes);
    buffer_done(&block->restarts);
    block->count = 0;
}

void records_encode(const struct record *records, size_t count, struct wire_writer *file)
{
    static const char padding[FOOTER_SIZE];
    struct block_writer block = {0}, contents = {0};
    struct wire_writer location = {0};

    for (size_t i = 0; i < count; i++) {
        add_record(&block, records[i]);
        if (i + 1 < count && block.bytes.own.size < BLOCK_SIZE)
            continue;
        end_block(&block, file, &location);
        add_record(&contents, (struct record){records[i].key, buffer_span(&location.own)});
        wire_writer_done(&location);
    }
    end_block(&block, file, &location);
    end_block(&contents, file, &location);
    wire_write_all(file, &location);
    wire_write(file, padding, FOOTER_SIZE - sizeof(uint64_t) - wire_writer_size(&location));
    wire_write(file, &(uint64_t){MAGIC}, sizeof(uint64_t));
    wire_writer_done(&location);
}

/* Reading */

/* Snappy cannot pack anything tighter than this. */
#define EXPANSION_MAX 32

enum compression {
    UNCOMPRESSED,
    SNAPPY
};

struct decoder {
    const struct file *file; /* NULL if all of it is at `bytes` */
    const char *bytes;
    size_t size;
    struct arena *arena;
    size_t key_budget; /* or shared prefixes could make a small file fill the memory */
};

static struct status *fetch(const struct decoder *decoder, size_t offset, size_t size,
                            const char **bytes)
{
    char *room;

    if (!decoder->file) {
        *bytes = decoder->bytes + offset;
        return NULL;
    }
    if (!(*bytes = room = arena_reserve(decoder->arena, size)))
        return arena_failure(decoder->arena);
    return file_read(decoder->file, offset, room, size);
}

static struct status *uncompress(struct arena *arena, struct span *block)
{
    size_t size;
    char *room;

    if (snappy_uncompressed_length(block->data, block->size, &size) != SNAPPY_OK ||
        size / EXPANSION_MAX > block->size)
        return data_loss("a compressed block is malformed");
    if (!(room = arena_reserve(arena, size)))
        return arena_failure(arena);
    if (snappy_uncompress(block->data, block->size, room, &size) != SNAPPY_OK)
        return data_loss("a compressed block is malformed");
    *block = (struct span){room, size};
    return NULL;
}

/* Takes a location from the reader, and finds the records of the block there. It must not start
 * before `*from`, which is moved past it. */
static struct status *open_block(struct decoder *decoder, struct wire_reader *location,
                                 size_t *from, struct wire_reader *block)
{
    uint64_t offset, size, room = decoder->size - FOOTER_SIZE;
    uint32_t checksum, restarts;
    struct span bytes;

    if (!wire_read_varint(location, &offset) || !wire_read_varint(location, &size) ||
        offset < *from || offset > room || size > room - offset ||
        TRAILER_SIZE > room - offset - size)
        return data_loss("a block is out of place");
    *from = offset + size + TRAILER_SIZE;
    bytes.size = size;
    TRY(fetch(decoder, offset, size + TRAILER_SIZE, &bytes.data));

    memcpy(&checksum, bytes.data + size + 1, sizeof checksum);
    if (checksum != checksum_mask(checksum_extend(0, bytes.data, size + 1)))
        return data_loss("a block does not match its checksum");
    if (bytes.data[size] == SNAPPY)
        TRY(uncompress(decoder->arena, &bytes));
    else if (bytes.data[size] != UNCOMPRESSED)
        return data_loss("a block has an unknown compression");

    if (bytes.size < sizeof restarts)
        return data_loss("a block is cut short");
    memcpy(&restarts, bytes.data + bytes.size - sizeof restarts, sizeof restarts);
    if (restarts >= bytes.size / sizeof restarts)
        return data_loss("a block has too many restart points");
    decoder->key_budget += 2 * RESTART_INTERVAL * bytes.size;
    *block =
        wire_reader_of((struct span){bytes.data, bytes.size - (restarts + 1) * sizeof restarts});
    return NULL;
}

/* On entry, `record` is the one before it in the block. */
static struct status *read_record(struct decoder *decoder, struct wire_reader *block,
                                  struct record *record)
{
    uint64_t shared, own, value;

    if (!wire_read_varint(block, &shared) || !wire_read_varint(block, &own) ||
        !wire_read_varint(block, &value) || shared > record->key.size || own > block->left ||
        value > block->left - own || shared + own > decoder->key_budget)
        return data_loss("a record is malformed");
    decoder->key_budget -= shared + own;

    const char *bytes = block->current.data;
    char *key = arena_reserve(decoder->arena, shared + own);
    if (!key)
        return arena_failure(decoder->arena);
    memcpy(key, record->key.data, shared);
    memcpy(key + shared, bytes, own);
    *record = (struct record){{key, shared + own}, {bytes + own, value}};
    *block = wire_reader_of((struct span){bytes + own + value, block->left - own - value});
    return NULL;
}

static struct status *read_block(struct decoder *decoder, struct wire_reader block,
                                 struct buffer *records)
{
    for (struct record record = {.key = span_of("")}; block.left;) {
        const struct record *all = (const void *)records->data;
        size_t count = records->size / sizeof record;

        TRY(read_record(decoder, &block, &record));
        if (count && span_compare(all[count - 1].key, record.key) >= 0)
            return data_loss("the keys are out of order");
        buffer_append(records, &record, sizeof record);
        TRY(buffer_status(records));
    }
    return NULL;
}

/* Finds the block that lists the others. */
static struct status *open_contents(struct decoder *decoder, struct wire_reader *contents)
{
    const char *end = NULL;
    struct wire_reader unused;
    size_t from = 0;

    if (decoder->size >= FOOTER_SIZE)
        TRY(fetch(decoder, decoder->size - FOOTER_SIZE, FOOTER_SIZE, &end));
    if (!end ||
        memcmp(end + FOOTER_SIZE - sizeof(uint64_t), &(uint64_t){MAGIC}, sizeof(uint64_t)) != 0)
        return data_loss("it is cut short, or not the index of a checkpoint");

    struct wire_reader footer = wire_reader_of((struct span){end, FOOTER_SIZE});
    TRY(open_block(decoder, &footer, &from, &unused));
    return open_block(decoder, &footer, &from, contents);
}

struct status *records_decode(struct span file, struct arena *arena, struct buffer *records)
{
    struct decoder decoder = {.bytes = file.data, .size = file.size, .arena = arena};
    struct wire_reader contents = {0}, block = {0};
    size_t from = 0;

    TRY(open_contents(&decoder, &contents));
    for (struct record listed = {.key = span_of("")}; contents.left;) {
        TRY(read_record(&decoder, &contents, &listed));

        struct wire_reader location = wire_reader_of(listed.value);
        TRY(open_block(&decoder, &location, &from, &block));
        TRY(read_block(&decoder, block, records));
    }
    return NULL;
}

/* Stops at the first record whose key is not below `key`, and sets its value to NULL if none is. */
static struct status *seek(struct decoder *decoder, struct wire_reader block, struct span key,
                           struct record *record)
{
    for (record->key = span_of(""); block.left;) {
        TRY(read_record(decoder, &block, record));
        if (span_compare(record->key, key) >= 0)
            return NULL;
    }
    record->value.data = NULL;
    return NULL;
}

struct status *records_find(const struct file *file, struct span key, struct arena *arena,
                            struct span *value)
{
    struct decoder decoder = {file, .size = file->size, .arena = arena};
    struct wire_reader block = {0};
    struct record record = {0};

    TRY(open_contents(&decoder, &block));
    TRY(seek(&decoder, block, key, &record));
    if (record.value.data) {
        struct wire_reader location = wire_reader_of(record.value);

        TRY(open_block(&decoder, &location, &(size_t){0}, &block));
        TRY(seek(&decoder, block, key, &record));
    }
    if (!record.value.data || !span_equal(record.key, key))
        return data_loss("a record is missing");
    *value = record.value;
    return NULL;
}
