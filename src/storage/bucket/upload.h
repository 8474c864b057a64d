/* The bucket driver's drafts and moves. driver.h has the contracts. */
#pragma once

#include "storage/bucket/multipart.h"
#include "storage/driver.h"

/* Each stage is sent as one part. */
struct upload {
    struct draft draft;
    struct multipart multipart;
};

struct status *upload_begin(struct draft *draft);
struct status *upload_flush(struct draft *draft);
struct status *upload_finish(struct draft *draft);
struct status *upload_publish(struct draft *draft);
void upload_discard(struct draft *draft);
struct status *upload_move(const struct move *moves, size_t count, struct draft *last);
