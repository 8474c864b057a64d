/* Shows a command's result to people. It knows no command: the shape of the JSON decides the
 * layout, and a key that ends in `bytes` or `seconds` the unit. All text is escaped. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Plain members become aligned lines, and an object or an array of objects becomes a table. */
void render_tables(FILE *out, json_t *result);

/* The same in fewer lines. */
void render_screen(FILE *out, json_t *result);

/* Each member, an array of strings, becomes a title and a paragraph. */
void render_lists(FILE *out, json_t *result);

/* "steps in flight 3, remaining 12s", without a newline. */
void render_line(FILE *out, json_t *object);
