/* The values of a feature as dense, sparse or ragged outputs. Only the call's thread may use this.
 */
#pragma once

#include "kernels/parsing/features.h"

/* Makes all the outputs of a feature that has been through features_find. */
MUST_USE struct status *output_feature(struct kernel_call *call, const struct batch *batch,
                                       const struct feature *feature);
