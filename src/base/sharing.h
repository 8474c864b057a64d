/* Large blocks whose pages another process can map: how a restart does without a second copy.
 *
 * A block from bulk_alloc moves into one file in memory, a piece at a time and without changing its
 * address, and moves back in the same way: only anonymous memory gets huge pages. While a piece
 * moves, other threads may read the block, but none may write, resize or free it. Otherwise any
 * thread may call these. */
#pragma once

#include "base/status.h"

/* Whether a block of this size has pages of its own. */
bool sharing_is_possible(size_t size);

/* These move a piece and add its size to `moved`, or do nothing if the block has arrived. */
MUST_USE struct status *sharing_move_out(void *block, size_t size, size_t *moved);
MUST_USE struct status *sharing_move_back(void *block, size_t *moved);

/* The old process: the file, which is borrowed and -1 if there is none yet, and where a block that
 * has moved out is in it. */
int sharing_file(void);
uint64_t sharing_offset(const void *block);

/* From now on freeing a block leaves its pages to the other process. */
void sharing_give_up(void);

/* The new process takes over the file, and gets blocks as from bulk_alloc. It cannot write them,
 * and freeing them changes nothing in the file, until it has taken charge. That frees all other
 * pages. */
void sharing_inherit(int fd);
MUST_USE struct status *sharing_adopt(uint64_t offset, size_t size, void **block);
MUST_USE struct status *sharing_make_writable(void);
void sharing_take_charge(void);

/* What is in the file, in bytes. */
size_t sharing_bytes(void);

/* For memory.c. The first grows a block if it is shared, and leaves its pages where they are. The
 * second makes a block an ordinary one. The third is for one that is being freed, and is true if it
 * was shared, so that it must be unmapped and not written. */
MUST_USE struct status *sharing_grow(void **block, size_t size, bool *is_shared);
MUST_USE struct status *sharing_end(void *block);
bool sharing_forget(void *block);
