#include "kernels/parsing/features.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    FIELD_ITEM = 1, /* of a map, a list of features or a list of values */
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    FEATURE_BYTES = 1,
    FEATURE_FLOATS = 2,
    FEATURE_INTEGERS = 3
};

static bool read_item(struct wire_reader *reader, struct span *item)
{
    struct wire_field field;

    if (!wire_read_field(reader, &field) || !wire_field_is(&field, FIELD_ITEM, WIRE_BYTES))
        return false;
    *item = wire_span(field.bytes);
    return true;
}

/* Finding */

/* Features in the order of their keys. */
struct directory {
    struct feature **sorted;
    size_t count;
    bool of_sequences;
};

static int compare_features(const void *left, const void *right)
{
    const struct feature *a = *(struct feature *const *)left, *b = *(struct feature *const *)right;

    return a->section != b->section ? (int)a->section - (int)b->section
                                    : span_compare(a->key, b->key);
}

static bool read_entry(struct span entry, struct span *key, struct span *value)
{
    struct wire_reader reader = wire_reader_of(entry);
    struct wire_field field;

    *key = *value = (struct span){entry.data, 0};
    for (int i = 0; i < 2; i++) {
        if (!wire_read_field(&reader, &field) || field.type != WIRE_BYTES ||
            field.number > ENTRY_VALUE)
            return false;
        if (field.bytes.left)
            *(field.number == ENTRY_KEY ? key : value) = wire_span(field.bytes);
    }
    return !reader.left;
}

/* The last entry for a key counts, so that messages merge when they are concatenated. */
static bool scan_map(const struct directory *directory, struct wire_field *map, int64_t example)
{
    struct feature sought = {.section = map->number}, *const probe = &sought;
    struct span entry, value;

    while (map->bytes.left) {
        if (!read_item(&map->bytes, &entry) || !read_entry(entry, &sought.key, &value))
            return false;

        struct feature **match =
            bsearch(&probe, directory->sorted, directory->count, sizeof *match, compare_features);
        /* In an Example, a dense feature without a kind is as good as absent. */
        if (match && (value.size || directory->of_sequences || (*match)->layout != LAYOUT_DENSE))
            (*match)->found[example] = value;
    }
    return true;
}

static bool scan_example(const struct directory *directory, struct span message, int64_t example)
{
    const uint32_t last_section = directory->of_sequences ? SECTION_LISTS : SECTION_CONTEXT;
    struct wire_reader reader = wire_reader_of(message);
    struct wire_field field;

    while (reader.left) {
        if (!wire_read_field(&reader, &field))
            return false;
        if (field.type == WIRE_BYTES && field.number <= last_section &&
            !scan_map(directory, &field, example))
            return false;
    }
    return true;
}

struct status *features_find(struct kernel_call *call, const struct batch *batch,
                             struct feature *features, size_t count)
{
    const int64_t examples = batch->serialized->count;
    struct directory directory = {.count = count, .of_sequences = batch->of_sequences};

    TRY(kernel_scratch(call, (int64_t)count, sizeof(struct feature *), &directory.sorted));
    for (size_t i = 0; i < count; i++) {
        TRY(kernel_scratch(call, examples, sizeof(struct span), &features[i].found));
        memset(features[i].found, 0, (size_t)examples * sizeof(struct span));
        directory.sorted[i] = &features[i];
    }
    qsort(directory.sorted, count, sizeof(struct feature *), compare_features);
    for (size_t i = 1; i < count; i++)
        if (compare_features(&directory.sorted[i - 1], &directory.sorted[i]) == 0)
            return invalid_argument("the key '%.*s' is asked for twice",
                                    SPAN_ARGS(directory.sorted[i]->key));
    for (int64_t i = 0; i < examples; i++) {
        TRY(object_ref(cancellation_reason(call->cancellation)));
        if (!scan_example(&directory, tensor_string(batch->serialized, i), i))
            return invalid_argument("Could not parse example input %" PRId64 ", named %.*s", i,
                                    SPAN_ARGS(example_name(batch, i)));
    }
    return NULL;
}

/* Reading */

static struct status *malformed(void)
{
    return invalid_argument("Can't parse serialized Example.");
}

/* Counts the values on from `*at`, and stores them there unless `to` is NULL. Numbers may be packed
 * or not. */
static struct status *read_values(struct span list, enum dtype dtype, struct tensor *to,
                                  int64_t *at)
{
    const enum wire_type unpacked = dtype == DT_FLOAT ? WIRE_FIXED32 : WIRE_VARINT;
    struct wire_reader reader = wire_reader_of(list);
    struct wire_field field;
    uint64_t integer;

    while (reader.left) {
        if (!wire_read_field(&reader, &field) || field.number != FIELD_ITEM ||
            (field.type != WIRE_BYTES && (dtype == DT_STRING || field.type != unpacked)))
            return malformed();
        if (dtype == DT_STRING) {
            if (to)
                TRY(tensor_set_string(to, *at, wire_span(field.bytes)));
            ++*at;
        } else if (dtype == DT_FLOAT) {
            const size_t size = field.bytes.left;

            if (size % sizeof(float) ||
                !wire_read(&field.bytes, to ? tensor_element(to, *at) : NULL, size))
                return malformed();
            *at += (int64_t)(size / sizeof(float));
        } else {
            for (; field.bytes.left; ++*at) {
                if (!wire_read_varint(&field.bytes, &integer))
                    return malformed();
                if (to)
                    ((uint64_t *)to->data)[*at] = integer;
            }
        }
    }
    return NULL;
}

struct status *cell_copy(const struct cell *cell, struct tensor *to, int64_t at)
{
    return read_values(cell->list, to->dtype, to, &at);
}

static struct status *read_cell(struct span message, enum dtype dtype, struct cell *cell)
{
    static const enum dtype kinds[] = {
        [FEATURE_BYTES] = DT_STRING, [FEATURE_FLOATS] = DT_FLOAT, [FEATURE_INTEGERS] = DT_INT64};
    struct wire_reader reader = wire_reader_of(message);
    struct wire_field field;

    *cell = (struct cell){0};
    if (!message.size)
        return NULL;
    if (!wire_read_field(&reader, &field) || field.type != WIRE_BYTES ||
        field.number >= ARRAY_SIZE(kinds))
        return malformed();
    if (kinds[field.number] != dtype)
        return invalid_argument("Data types don't match. Expected type: %s, Actual type: %s",
                                dtype_name(dtype), dtype_name(kinds[field.number]));
    cell->list = wire_span(field.bytes);
    return read_values(cell->list, dtype, NULL, &cell->count);
}

static struct status *count_steps(struct span list, int64_t *steps)
{
    struct wire_reader reader = wire_reader_of(list);
    struct span step;

    for (*steps = 0; reader.left; ++*steps)
        if (!read_item(&reader, &step))
            return malformed();
    return NULL;
}

static struct status *locate(struct status *failure, const struct batch *batch,
                             const struct feature *feature, int64_t example, int64_t step)
{
    const bool is_list = feature->section == SECTION_LISTS;

    if (!failure)
        return NULL;
    return status_prefix(failure, "Name: %.*s, %s: %.*s, Index: %" PRId64 ".  ",
                         SPAN_ARGS(example_name(batch, example)), is_list ? "Feature list" : "Key",
                         SPAN_ARGS(feature->key), is_list ? step : example);
}

static struct status *read_example(const struct batch *batch, const struct feature *feature,
                                   int64_t example, struct cells *cells)
{
    struct span message = feature->found[example];
    struct wire_reader steps = wire_reader_of(message);

    for (int64_t i = cells->starts[example], step = 0; i < cells->starts[example + 1];
         i++, step++) {
        struct cell *cell = &cells->items[i];

        if (feature->section == SECTION_LISTS && !read_item(&steps, &message))
            return malformed();
        TRY(locate(read_cell(message, feature->dtype, cell), batch, feature, example, step));
        cells->value_count += cell->count;
        cells->most_values = MAX(cells->most_values, cell->count);
    }
    return NULL;
}

struct status *feature_read_cells(struct kernel_call *call, const struct batch *batch,
                                  const struct feature *feature, struct cells *cells)
{
    const int64_t examples = batch->serialized->count;

    *cells = (struct cells){0};
    TRY(kernel_scratch(call, examples + 1, sizeof *cells->starts, &cells->starts));
    cells->starts[0] = 0;
    for (int64_t i = 0, steps = 1; i < examples; i++) {
        TRY(object_ref(cancellation_reason(call->cancellation)));
        if (feature->section == SECTION_LISTS) {
            struct status *failure = count_steps(feature->found[i], &steps);

            TRY(locate(failure, batch, feature, i, steps));
        }
        cells->starts[i + 1] = cells->count += steps;
        cells->most_steps = MAX(cells->most_steps, steps);
    }
    TRY(kernel_scratch(call, cells->count, sizeof *cells->items, &cells->items));
    for (int64_t i = 0; i < examples; i++) {
        TRY(object_ref(cancellation_reason(call->cancellation)));
        TRY(read_example(batch, feature, i, cells));
    }
    return NULL;
}
