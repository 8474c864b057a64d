#pragma once

#include "exec/kernel.h"

/* A kernel that passes each input on as the output of the same index. */
MUST_USE struct status *run_identity(struct kernel_call *call);
