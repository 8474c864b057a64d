/* Makes text from outside safe for a log line or a terminal. Any thread may call this. */
#pragma once

#include "base/span.h"

/* Room for `size` bytes once escaped, and the final NUL. */
#define ESCAPED_SIZE(size) (4 * (size) + 1)

/* Copies `text`, writing as \n, \t, \r or \xNN the control characters, those that break or reorder
 * a line, and whatever is not UTF-8. Stops when `buffer` is full, and returns the length. */
size_t escape_text(char *buffer, size_t capacity, struct span text);
