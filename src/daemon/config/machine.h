/* What this process may use of the machine, within its affinity and its control groups. */
#pragma once

#include <stddef.h>

/* `root` is put before /proc and /sys: "" for the running system. */
size_t machine_cores(const char *root);
size_t machine_memory(const char *root);
