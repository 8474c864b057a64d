/* A configuration file's settings, by name and not yet checked. */
#pragma once

#include <jansson.h>

#include "daemon/config/source.h"

/* Adds each setting that `source` gives to `values`, and its line in that text to `lines`. A name
 * that is not in the table of settings is an error. */
MUST_USE struct status *file_parse(const struct source *source, json_t *values, json_t *lines);
