/* TFRA restores its files onto another number of servers by reading them at the client, and
 * inserting the rows as a trainer would. Yet they must not have to wait for admission. */
#pragma once

#include "exec/kernel.h"

/* Whether a call of an insert belongs to such a restore. */
bool insert_is_restore(const struct kernel_call *call);
