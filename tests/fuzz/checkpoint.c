/* The checkpoint reader. The input is a message of the fields below. Unless it gives the index file
 * whole, the index is made of its keys and values, so that mutations get past the checksums. */
#include "checkpoint/checkpoint.h"
#include "checkpoint/index.h"
#include "fuzz/invent.h"
#include "task/task.h"

enum {
    FIELD_KEY = 1,
    FIELD_VALUE,
    FIELD_DATA_FILE,
    FIELD_INDEX_FILE
};

#define PREFIX "model"
#define INDEX_FILE PREFIX ".index"
#define DATA_FILE PREFIX ".data-00000-of-00001"
#define MAX_RECORDS 64

static const char *const names[] = {"floats", "strings", "parts"};
static const char *const slices[] = {"4 3 0,2:-", "4 3 2,2:-", "4 3 1,2:1,2"};

static void write_files(struct span input)
{
    struct wire_reader reader = wire_reader_of(input);
    struct record records[MAX_RECORDS];
    struct span key = span_of(""), whole = {0};
    struct wire_writer writer = {0};
    struct wire_field field;
    size_t count = 0;

    while (reader.left && wire_read_field(&reader, &field)) {
        struct span bytes = {field.bytes.current.data, field.bytes.left};

        if (field.number == FIELD_KEY)
            key = bytes;
        else if (field.number == FIELD_DATA_FILE)
            write_whole_file(DATA_FILE, bytes);
        else if (field.number == FIELD_INDEX_FILE)
            whole = bytes;
        else if (count < MAX_RECORDS && (!count || span_compare(records[count - 1].key, key) < 0))
            records[count++] = (struct record){key, bytes};
    }
    records_encode(records, count, &writer);
    write_whole_file(INDEX_FILE, whole.size ? whole : buffer_span(&writer.own));
    wire_writer_done(&writer);
}

static bool can_read(struct checkpoint_reader *reader, const char *name, const struct slice *slice)
{
    struct tensor *tensor;

    if (!succeeded(checkpoint_read(reader, span_of(name), slice, DT_INVALID, &tensor)))
        return false;
    REQUIRE(!slice || shape_equal(&tensor->shape, &slice->shape));
    object_unref(tensor);
    return true;
}

static bool run(struct span input)
{
    const struct storage *storage = fuzz_task()->storage;
    struct span prefix = span_of(PREFIX);
    struct checkpoint_reader *reader;
    struct slice slice;
    bool accepted = true;

    write_files(input);
    if (!succeeded(checkpoint_open(storage, prefix, NULL, &reader)))
        return false;
    MUST(slice_parse(span_of(slices[2]), &slice));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        accepted &= can_read(reader, names[i], NULL);
        accepted &= can_read(reader, names[i], &slice);
    }
    object_unref(reader);
    return succeeded(checkpoint_merge(storage, &prefix, 1, span_of("merged"), 0)) && accepted;
}

static void save(struct checkpoint_writer *writer, const char *name, enum dtype dtype,
                 const char *slice_text)
{
    struct theme theme = {.choices = choices_of(span_of(""))};
    struct slice slice;

    MUST(slice_parse(span_of(slice_text ? slice_text : "4 3 -:-"), &slice));
    struct tensor *tensor = invent_tensor(&theme, dtype, &slice.shape);
    MUST(checkpoint_write(writer, span_of(name), slice_text ? &slice : NULL, tensor));
    object_unref(tensor);
}

static void add_file(struct wire_writer *writer, uint32_t number, const char *path)
{
    char bytes[4 * KIB];
    FILE *file = fopen(path, "re");

    REQUIRE(file);
    wire_write_bytes_field(writer, number,
                           (struct span){bytes, fread(bytes, 1, sizeof bytes, file)});
    REQUIRE(feof(file) && fclose(file) == 0);
}

static void add_records(struct wire_writer *writer)
{
    struct index index = {0};
    struct wire_writer file = {0};
    struct wire_field field;

    add_file(&file, FIELD_INDEX_FILE, INDEX_FILE);
    struct wire_reader reader = wire_reader_of(buffer_span(&file.own));
    REQUIRE(wire_read_field(&reader, &field));
    MUST(arena_new(&index.arena));
    MUST(records_decode((struct span){field.bytes.current.data, field.bytes.left}, index.arena,
                        &index.records));
    for (size_t i = 0; i < index_count(&index); i++) {
        wire_write_bytes_field(writer, FIELD_KEY, index_records(&index)[i].key);
        wire_write_bytes_field(writer, FIELD_VALUE, index_records(&index)[i].value);
    }
    index_done(&index);
    object_unref(index.arena);
    wire_writer_done(&file);
}

static bool example(size_t index, struct buffer *input)
{
    struct checkpoint_writer *checkpoint;
    struct wire_writer writer = {0};

    if (index > 1)
        return false;
    MUST(checkpoint_create(fuzz_task()->storage, span_of(PREFIX), NULL, &checkpoint));
    save(checkpoint, names[0], DT_FLOAT, NULL);
    save(checkpoint, names[1], DT_STRING, NULL);
    save(checkpoint, names[2], DT_INT64, slices[0]);
    save(checkpoint, names[2], DT_INT64, slices[1]);
    MUST(checkpoint_commit(checkpoint));
    object_unref(checkpoint);

    if (index)
        add_file(&writer, FIELD_INDEX_FILE, INDEX_FILE);
    else
        add_records(&writer);
    add_file(&writer, FIELD_DATA_FILE, DATA_FILE);
    append_written(input, &writer);
    return true;
}

const struct fuzz_target checkpoint_target = {"checkpoint", run, example, .quick_runs = 100};
