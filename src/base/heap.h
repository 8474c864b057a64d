/* Keeps what malloc has cached from pushing the process over its memory limit. Each of glibc's
 * arenas keeps what was freed in it, and a small variable moves from one arena to another whenever
 * an update copies it. Any thread may call these. */
#pragma once

#include "base/macros.h"

/* Sets malloc up for a server. */
void heap_tune(void);

/* For a process that has little more to do: returns what is free to the system, and keeps nothing
 * of what is freed later. Call it both before and after freeing much. */
void heap_give_back(void);

/* After enough of these, checks the resident size, and has malloc give pages back if it is high. */
void heap_note_allocation(size_t size);

/* What malloc has handed out and not got back, whether it is counted or not. It locks each arena.
 */
size_t heap_in_use(void);

/* The process's, in bytes; 0 if it cannot be read. */
size_t heap_resident_size(void);
