/* The file that holds one entry, as docs/program-cache.md describes it. Every later release must
 * read what this one writes. Any thread may call these. */
#pragma once

#include "program_cache/entry.h"
#include "storage/draft.h"
#include "storage/file.h"

MUST_USE struct status *program_file_write(struct draft *draft, const struct program_entry *entry,
                                           bool is_pinned);

/* Fills a new entry. A damaged file is DATA_LOSS, and one of a later version UNIMPLEMENTED. */
MUST_USE struct status *program_file_read(const struct file *file, struct program_entry *entry);

/* What lies between a file's header and its checksum. The entry that is read points into `body`. */
void program_body_write(struct wire_writer *writer, const struct program_entry *entry,
                        bool is_pinned);
MUST_USE struct status *program_body_read(struct span body, struct program_entry *entry);
