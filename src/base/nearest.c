#include "base/nearest.h"

#include <ctype.h>
#include <string.h>

#define LONGEST 64

/* Levenshtein's distance, ignoring case. Both strings are at most LONGEST long. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST + 1], length = strlen(b);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            bool differs = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            size_t replaced = diagonal + differs, shifted = MIN(row[j], row[j - 1]) + 1;

            diagonal = row[j];
            row[j] = MIN(replaced, shifted);
        }
    }
    return row[length];
}

void nearest_offer(struct nearest *nearest, const char *name, const char *spelling)
{
    size_t longer = MAX(strlen(nearest->typed), strlen(spelling));

    if (longer > LONGEST)
        return;

    size_t distance = edit_distance(nearest->typed, spelling);
    if (2 * distance <= longer && (!nearest->name || distance < nearest->distance)) {
        nearest->name = name;
        nearest->distance = distance;
    }
}

struct status *nearest_suggest(const struct nearest *nearest, struct status *status)
{
    return nearest->name ? status_suffix(status, "; did you mean %s?", nearest->name) : status;
}
