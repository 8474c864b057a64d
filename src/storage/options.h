/* The settings under `storage`. A string that is not set is NULL. */
#pragma once

#include "base/macros.h"

struct mount {
    const char *url, *path;
};

struct bucket_options {
    const char *s3_endpoint, *s3_region;
    const char *gs_endpoint, *gs_profile, *gs_token_file;
    bool asks_metadata_server;
    int64_t retry_for;
};

struct storage_options {
    const char *const *roots;
    size_t root_count;
    const struct mount *mounts;
    size_t mount_count;
    struct bucket_options buckets;
};
