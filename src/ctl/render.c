#include "ctl/render.h"

#include <ctype.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/escape.h"

#define CELL_SIZE 1024
#define MAX_COLUMNS 24
#define GAP 2
#define PARAGRAPH_WIDTH 80
#define PAIR_WIDTH 48

struct cell {
    char text[CELL_SIZE];
};

/* What the end of a key says about its value. */
struct key {
    struct span label;
    enum {
        PLAIN,
        BYTES,
        SECONDS
    } unit;
    bool is_rate;
};

static bool take_suffix(struct span *span, const char *suffix)
{
    size_t size = strlen(suffix);

    if (span->size < size || memcmp(span->data + span->size - size, suffix, size) != 0)
        return false;
    span->size -= size;
    return true;
}

static struct key parse_key(const char *name)
{
    struct key key = {.label = span_of(name)};

    key.is_rate = take_suffix(&key.label, "_per_second");
    if (take_suffix(&key.label, "_bytes") || span_equal(key.label, span_of("bytes")))
        key.unit = BYTES;
    else if (take_suffix(&key.label, "_seconds"))
        key.unit = SECONDS;
    return key;
}

static struct cell label_cell(const char *name, bool is_heading)
{
    struct key key = parse_key(name);
    struct cell cell;
    size_t length = escape_text(cell.text, CELL_SIZE - 2, key.label);

    snprintf(cell.text + length, CELL_SIZE - length, "%s", key.is_rate ? "/s" : "");
    for (char *c = cell.text; *c; c++) {
        if (is_heading && isascii(*c))
            *c = toupper(*c);
        else if (*c == '_')
            *c = ' ';
    }
    return cell;
}

static void format_bytes(char *text, double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;

    while (bytes >= 1024 && unit + 1 < ARRAY_SIZE(units)) {
        bytes /= 1024;
        unit++;
    }
    snprintf(text, CELL_SIZE, "%.*f %s", unit > 0, bytes, units[unit]);
}

static void format_seconds(char *text, double seconds)
{
    long minutes = (long)MIN(seconds / 60, 1e15), hours = minutes / 60;

    if (hours >= 24)
        snprintf(text, CELL_SIZE, "%ldd %ldh", hours / 24, hours % 24);
    else if (hours > 0)
        snprintf(text, CELL_SIZE, "%ldh %ldm", hours, minutes % 60);
    else if (minutes > 0)
        snprintf(text, CELL_SIZE, "%ldm %lds", minutes, (long)seconds % 60);
    else if (seconds >= 1 || seconds <= 0)
        snprintf(text, CELL_SIZE, "%.1fs", seconds);
    else if (seconds >= 1e-3)
        snprintf(text, CELL_SIZE, "%.1fms", seconds * 1e3);
    else
        snprintf(text, CELL_SIZE, "%.0fus", seconds * 1e6);
}

static struct cell value_cell(const char *name, json_t *value)
{
    struct key key = parse_key(name);
    struct cell cell = {"-"};

    if (json_is_number(value) && key.unit == BYTES) {
        format_bytes(cell.text, json_number_value(value));
    } else if (json_is_number(value) && key.unit == SECONDS) {
        format_seconds(cell.text, json_number_value(value));
    } else if (json_is_real(value)) {
        snprintf(cell.text, CELL_SIZE, "%.1f", json_real_value(value));
    } else if (json_is_boolean(value)) {
        snprintf(cell.text, CELL_SIZE, "%s", json_is_true(value) ? "yes" : "no");
    } else if (json_is_string(value)) {
        if (json_string_length(value))
            escape_text(cell.text, CELL_SIZE, span_of(json_string_value(value)));
    } else if (value && !json_is_null(value)) {
        char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

        escape_text(cell.text, CELL_SIZE, span_of(text ? text : "?"));
        free(text);
    }
    return cell;
}

/* In columns of the terminal. */
static int width_of(const struct cell *cell)
{
    wchar_t wide[CELL_SIZE];
    int width =
        mbstowcs(wide, cell->text, CELL_SIZE) == (size_t)-1 ? -1 : wcswidth(wide, CELL_SIZE);

    return width < 0 ? (int)strlen(cell->text) : width;
}

struct column {
    const char *key;
    int width;
    bool is_numeric;
};

/* A NULL row is the heading. */
static struct cell cell_at(json_t *row, const struct column *column)
{
    return row ? value_cell(column->key, json_object_get(row, column->key))
               : label_cell(column->key, true);
}

static void print_row(FILE *out, json_t *row, const struct column *columns, size_t count)
{
    int owed = 0;

    for (const struct column *column = columns; column < columns + count; column++) {
        struct cell cell = cell_at(row, column);
        int padding = column->width - width_of(&cell);

        fprintf(out, "%*s%s", owed + (column->is_numeric ? padding : 0), "", cell.text);
        owed = GAP + (column->is_numeric ? 0 : padding);
    }
    fputc('\n', out);
}

static struct column measure_column(json_t *rows, const char *key)
{
    struct column column = {.key = key};

    /* One past the last row is NULL, and so the heading. */
    for (size_t i = 0; i <= json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        struct cell cell = cell_at(row, &column);
        int width = width_of(&cell);

        column.width = MAX(column.width, width);
        column.is_numeric |= json_is_number(json_object_get(row, key));
    }
    return column;
}

static void print_table(FILE *out, json_t *rows)
{
    struct column columns[MAX_COLUMNS];
    size_t count = 0;
    const char *key;
    json_t *value;

    json_object_foreach (json_array_get(rows, 0), key, value)
        if (count < MAX_COLUMNS)
            columns[count++] = measure_column(rows, key);
    print_row(out, NULL, columns, count);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(out, json_array_get(rows, i), columns, count);
}

/* As a table of one row, with its name in front. */
static void print_object(FILE *out, const char *name, json_t *object)
{
    json_t *rows = json_pack("[{ss}]", "", label_cell(name, false).text);

    json_object_update(json_array_get(rows, 0), object);
    print_table(out, rows);
    json_decref(rows);
}

static bool is_plain(const json_t *value)
{
    return !json_is_object(value) && !json_is_array(value);
}

/* Returns whether there were any. */
static bool print_plain_members(FILE *out, json_t *result, size_t per_line)
{
    int width = 0, column = 0;
    size_t count = 0;
    const char *key;
    json_t *value;

    json_object_foreach (result, key, value) {
        int length = (int)strlen(label_cell(key, false).text);

        if (is_plain(value))
            width = MAX(width, length);
    }
    json_object_foreach (result, key, value) {
        if (!is_plain(value))
            continue;
        if (count % per_line)
            fprintf(out, "%*s", MAX(PAIR_WIDTH - column, GAP), "");
        else if (count)
            fputc('\n', out);
        column = fprintf(out, "%-*s%s", width + GAP, label_cell(key, false).text,
                         value_cell(key, value).text);
        count++;
    }
    if (count)
        fputc('\n', out);
    return count;
}

static void print_members(FILE *out, json_t *result, size_t plain_per_line)
{
    bool follows = print_plain_members(out, result, plain_per_line);
    const char *key;
    json_t *value;

    json_object_foreach (result, key, value) {
        if (is_plain(value))
            continue;
        if (follows)
            fputc('\n', out);
        if (json_is_object(value))
            print_object(out, key, value);
        else if (json_array_size(value))
            print_table(out, value);
        else
            fprintf(out, "no %s\n", label_cell(key, false).text);
        follows = true;
    }
}

void render_tables(FILE *out, json_t *result)
{
    print_members(out, result, 1);
}

void render_screen(FILE *out, json_t *result)
{
    print_members(out, result, 2);
}

void render_lists(FILE *out, json_t *result)
{
    const char *title;
    json_t *words;

    json_object_foreach (result, title, words) {
        int column = PARAGRAPH_WIDTH;

        fprintf(out, "%s:", label_cell(title, false).text);
        for (size_t i = 0; i < json_array_size(words); i++) {
            struct cell word = value_cell("", json_array_get(words, i));

            if (column + 1 + width_of(&word) > PARAGRAPH_WIDTH)
                column = fprintf(out, "\n ") - 1;
            column += fprintf(out, " %s", word.text);
        }
        fputc('\n', out);
    }
}

void render_line(FILE *out, json_t *object)
{
    const char *key, *separator = "";
    json_t *value;

    json_object_foreach (object, key, value) {
        fprintf(out, "%s%s %s", separator, label_cell(key, false).text,
                value_cell(key, value).text);
        separator = ", ";
    }
}
