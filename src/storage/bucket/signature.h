/* Amazon's Signature Version 4, which Cloud Storage takes too. Any thread may call this.
 *
 * libcurl has it, but before 8.10 it sorts x-amz-copy-source-range ahead of x-amz-copy-source, so
 * that no copy in parts would be accepted. */
#pragma once

#include "storage/bucket/credentials.h"
#include "storage/bucket/http.h"

/* Adds the headers that say who we are. The path and the query of the URL must be escaped, and the
 * query sorted. The names of headers must be in lower case. The body is not signed. */
MUST_USE struct status *signature_add(struct exchange *exchange,
                                      const struct credentials *credentials, int64_t wall_time);
