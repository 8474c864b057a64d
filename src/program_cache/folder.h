/* program_cache.directory: a file for each entry, named by a random number and never by a key.
 * Any thread may call these, and all of them wait for the disk. */
#pragma once

#include "program_cache/entry.h"

struct program_folder;

/* Makes the folder if it is missing, and locks it against other daemons. */
MUST_USE struct status *program_folder_open(const char *path, const char *task,
                                            struct program_folder **folder);
void program_folder_close(struct program_folder *folder);

/* Lends each entry to `found`, oldest first. Damaged files are set aside and counted in `damaged`;
 * others that cannot be read are reported and left alone. Call it before the first save. */
MUST_USE struct status *program_folder_load(struct program_folder *folder,
                                            struct status *(*found)(void *context,
                                                                    struct program_entry *entry),
                                            void *context, size_t *damaged);

/* Returns once the entry would survive a power cut. */
MUST_USE struct status *program_folder_save(struct program_folder *folder,
                                            const struct program_entry *entry, bool is_pinned);

/* A removal survives a power cut only after program_folder_sync. */
MUST_USE struct status *program_folder_remove(struct program_folder *folder,
                                              const struct program_entry *entry);
MUST_USE struct status *program_folder_sync(struct program_folder *folder);
