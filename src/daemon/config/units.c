#include "daemon/config/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/clock.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BLANKS " \t"

struct unit {
    int64_t scale;
    const char *names; /* separated by spaces, the canonical one first */
};

struct units {
    const char *expected;
    int64_t bare_scale;
    bool has_fractions, has_sums;
    struct unit list[8]; /* from the largest down, ending with a zero */
};

const struct units size_units = {
    .expected = "a size such as 512M or 1.5G",
    .bare_scale = 1,
    .has_fractions = true,
    .list = {{(int64_t)GIB << 10, "T TB Ti TiB"},
             {GIB, "G GB Gi GiB"},
             {MIB, "M MB Mi MiB"},
             {KIB, "K KB Ki KiB"},
             {1, "B byte bytes"}},
};

const struct units duration_units = {
    .expected = "a duration such as 500ms, 30s or 1h 30m",
    .bare_scale = SECOND,
    .has_fractions = true,
    .has_sums = true,
    .list = {{MINUTE * 60 * 24, "d day days"},
             {MINUTE * 60, "h hr hrs hour hours"},
             {MINUTE, "m min mins minute minutes"},
             {SECOND, "s sec secs second seconds"},
             {MILLISECOND, "ms msec millisecond milliseconds"},
             {MICROSECOND, "us usec"},
             {1, "ns nsec"}},
};

const struct units count_units = {.expected = "a whole number", .bare_scale = 1};

static struct span take(const char **text, const char *characters)
{
    struct span taken = {*text, strspn(*text, characters)};

    *text += taken.size;
    return taken;
}

/* Zero if there is no such unit. */
static int64_t scale_of(const struct units *units, struct span name)
{
    for (const struct unit *unit = units->list; unit->scale; unit++) {
        for (struct span names = span_of(unit->names); names.size;) {
            struct span known = span_take_until(&names, ' ');

            if (known.size == name.size && strncasecmp(known.data, name.data, name.size) == 0)
                return unit->scale;
        }
    }
    return 0;
}

/* 0.`digits` times `scale`, rounded down, without floating point. */
static int64_t scale_fraction(struct span digits, int64_t scale)
{
    int64_t value = 0;

    while (digits.size--)
        value = (value + (digits.data[digits.size] - '0') * scale) / 10;
    return value;
}

/* Adds one number with its unit to `total`. Returns NULL, or what is wrong with it. */
static const char *add_term(const struct units *units, const char **text, bool is_first,
                            int64_t *total)
{
    struct span whole = take(text, DIGITS), fraction = {0};
    uint64_t number = 0;
    int64_t value;

    if (units->has_fractions && **text == '.') {
        ++*text;
        fraction = take(text, DIGITS);
    }
    take(text, BLANKS);
    struct span name = take(text, LETTERS);
    take(text, BLANKS);

    bool is_alone = is_first && !**text;
    int64_t scale = name.size ? scale_of(units, name) : is_alone ? units->bare_scale : 0;
    if (!scale || (!whole.size && !fraction.size) || (!is_alone && !units->has_sums))
        return "";
    if (scale == 1 && fraction.size)
        return " (a fraction needs a larger unit)";
    if (whole.size > 1 && whole.data[0] == '0')
        return " (a leading zero could mean octal)";
    if ((whole.size && !span_to_unsigned(whole, 10, &number)) ||
        __builtin_mul_overflow(number, scale, &value) ||
        __builtin_add_overflow(value, scale_fraction(fraction, scale), &value) ||
        __builtin_add_overflow(*total, value, total))
        return " (too large)";
    return NULL;
}

struct status *units_parse(const struct units *units, const char *text, int64_t *value)
{
    const char *start = text + strspn(text, BLANKS), *rest = start;
    int64_t total = 0;

    do {
        const char *fault = add_term(units, &rest, rest == start, &total);

        if (fault)
            return invalid_argument("expected %s, not \"%s\"%s", units->expected, text, fault);
    } while (*rest);
    *value = total;
    return NULL;
}

struct quantity_text units_format(const struct units *units, int64_t value)
{
    const struct unit *unit = units->list;
    struct quantity_text text;

    while (unit->scale && value % unit->scale)
        unit++;
    if (unit->scale && value)
        snprintf(text.string, sizeof text.string, "%" PRId64 "%.*s", value / unit->scale,
                 (int)strcspn(unit->names, " "), unit->names);
    else
        snprintf(text.string, sizeof text.string, "%" PRId64, value);
    return text;
}
