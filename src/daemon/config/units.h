/* Quantities as people type them, and the one form in which each is written back. */
#pragma once

#include "base/status.h"

struct units;

/* Bytes: 5G, 5 GiB, 1.5g. Every prefix is a power of 1024. */
extern const struct units size_units;

/* Nanoseconds: 500ms, 30s, 2 minutes, 1h 30m. A bare number is seconds. */
extern const struct units duration_units;

/* Whole numbers, without a unit. */
extern const struct units count_units;

/* The value is never negative. A fraction of the smallest unit is dropped. */
MUST_USE struct status *units_parse(const struct units *units, const char *text, int64_t *value);

struct quantity_text {
    char string[32];
};

/* Exact, in the largest unit that divides the value. */
struct quantity_text units_format(const struct units *units, int64_t value);

#define SIZE_STRING(bytes) (units_format(&size_units, bytes).string)
#define DURATION_STRING(time) (units_format(&duration_units, time).string)
