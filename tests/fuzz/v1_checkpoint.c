/* The reader of V1 checkpoints, and Snappy blocks. The input is a file of one block of records,
 * without its trailer: the checksums are added here, so that mutations get past them. Its last byte
 * is the block's compression. */
#include <snappy-c.h>

#include "base/checksum.h"
#include "checkpoint/records.h"
#include "checkpoint/v1.h"
#include "fuzz/invent.h"
#include "task/task.h"

#define PATH "model"
#define FOOTER_SIZE 48
#define TRAILER_SIZE 5

static const char *const names[] = {"floats", "strings", "parts"};

/* `block` ends with its compression. */
static void add_block(struct wire_writer *file, struct span block, struct wire_writer *location)
{
    uint32_t checksum = checksum_mask(checksum_extend(0, block.data, block.size));

    wire_write_varint(location, wire_writer_size(file));
    wire_write_varint(location, block.size - 1);
    wire_write(file, block.data, block.size);
    wire_write(file, &checksum, sizeof checksum);
}

static void write_file(struct span block)
{
    static const char ending[] = {0, 0, 0, 0, 1, 0, 0, 0, 0}, padding[FOOTER_SIZE];
    struct wire_writer file = {0}, location = {0}, contents = {0}, footer = {0};

    add_block(&file, block, &location);
    wire_write(&contents, (char[]){0, 1, (char)wire_writer_size(&location), '\xff'}, 4);
    wire_write_all(&contents, &location);
    wire_write(&contents, ending, sizeof ending);
    add_block(&file, (struct span){ending, sizeof ending}, &footer);
    add_block(&file, buffer_span(&contents.own), &footer);
    wire_write(&footer, padding, FOOTER_SIZE - sizeof(uint64_t) - wire_writer_size(&footer));
    wire_write(&footer, &(uint64_t){UINT64_C(0xdb4775248b80fb57)}, sizeof(uint64_t));
    wire_write_all(&file, &footer);
    write_whole_file(PATH, buffer_span(&file.own));
    wire_writer_done(&file);
    wire_writer_done(&location);
    wire_writer_done(&contents);
    wire_writer_done(&footer);
}

static bool run(struct span input)
{
    struct v1_checkpoint *checkpoint;
    struct arena *arena;

    if (!input.size)
        return false;
    write_file(input);
    MUST(arena_new(&arena));

    bool is_open =
        succeeded(v1_open(arena, fuzz_task()->storage, &(const char *){PATH}, 1, &checkpoint));
    bool accepted = is_open;
    for (size_t i = 0; is_open && i < ARRAY_SIZE(names); i++) {
        struct tensor *tensor = NULL;

        accepted &= succeeded(v1_read(checkpoint, span_of(names[i]), NULL, DT_INVALID, &tensor));
        object_unref(tensor);
    }
    object_unref(arena);
    return accepted;
}

static void write_example(void)
{
    static const char *const slices[] = {"4 3 -:-", "4 3 -:-", "4 3 0,2:-", "4 3 2,2:-"};
    static const enum dtype dtypes[] = {DT_FLOAT, DT_STRING, DT_INT64, DT_INT64};
    struct theme theme = {.choices = choices_of(span_of(""))};
    struct v1_item items[ARRAY_SIZE(slices)];

    for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
        items[i].name = span_of(names[MIN(i, 2)]);
        MUST(slice_parse(span_of(slices[i]), &items[i].slice));
        items[i].tensor = invent_tensor(&theme, dtypes[i], &items[i].slice.shape);
    }
    MUST(v1_write(fuzz_task()->storage, span_of(PATH), items, ARRAY_SIZE(items)));
    for (size_t i = 0; i < ARRAY_SIZE(items); i++)
        object_unref(items[i].tensor);
}

static bool example(size_t index, struct buffer *input)
{
    char bytes[4 * KIB], packed[8 * KIB];
    size_t packed_size = sizeof packed;
    uint64_t end_of_block;
    struct file file;

    if (index > 1)
        return false;
    write_example();
    MUST(file_open(fuzz_task()->storage, span_of(PATH), &file));
    REQUIRE(file.size <= sizeof bytes);
    MUST(file_read(&file, 0, bytes, file.size));

    struct wire_reader footer =
        wire_reader_of((struct span){bytes + file.size - FOOTER_SIZE, FOOTER_SIZE});
    file_done(&file);
    REQUIRE(wire_read_varint(&footer, &end_of_block));

    size_t size = end_of_block - TRAILER_SIZE;
    REQUIRE(snappy_compress(bytes, size, packed, &packed_size) == SNAPPY_OK);
    buffer_append(input, index ? packed : bytes, index ? packed_size : size);
    buffer_append(input, &(char){(char)index}, 1);
    return true;
}

const struct fuzz_target v1_checkpoint_target = {"v1_checkpoint", run, example, .quick_runs = 300};
