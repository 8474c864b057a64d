/* The XML that stores answer with, as a flat list of the texts in it. It takes no locks. */
#pragma once

#include "base/buffer.h"

/* Starts zeroed. */
struct xml {
    struct buffer leaves; /* a path such as "/Error/Code" and its text, each followed by NUL */
};

/* A document that is cut short or malformed is UNAVAILABLE, and leaves no leaves. */
MUST_USE struct status *xml_parse(struct span document, struct xml *xml);
void xml_done(struct xml *xml);

/* The text of the first element whose path ends in `tail`, such as "/Error/Code"; or NULL. */
const char *xml_find(const struct xml *xml, const char *tail);

/* The same for the next one, where `rest` starts as the span of the leaves. */
const char *xml_next(struct span *rest, const char *tail);

void xml_append_text(struct buffer *document, struct span text);
