/* The bucket driver's files: objects, read in ranges. driver.h has the contracts. */
#pragma once

#include "storage/bucket/request.h"
#include "storage/file.h"

struct status *download_open(struct file *file);
struct status *download_read(const struct file *file, size_t offset, void *to, size_t size);
size_t download_stride(void);
void download_close(struct file *file);

/* Names the contents that the file had when it was opened. It may be empty. */
const char *download_tag(const struct file *file);

/* Whether the object has this value for a header. If that cannot be learned, it has not. */
bool download_has_header(struct store *store, const char *url, const char *name, const char *value);
