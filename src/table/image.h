/* Tables in an image (resource/image_records.h): for table_type. */
#pragma once

#include "resource/resource.h"

extern const struct image_type table_image;

void table_lend_tensors(struct resource *resource, struct tensor *tensors[RESOURCE_MAX_PARTS]);
