/* The servers that issue credentials which expire. Each of these fills in the key or the token,
 * `origin` and `expires`, and waits for the network. */
#pragma once

#include "storage/bucket/credentials.h"

#define WEB_IDENTITY_VARIABLE "AWS_WEB_IDENTITY_TOKEN_FILE"
#define CONTAINER_TOKEN_VARIABLE "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"

/* Trades the token in the file that the first variable names at STS, in the credentials' region. */
MUST_USE struct status *ask_for_web_identity(struct credentials *credentials);

/* Only for those whom storage.ask_metadata_server allows. */
MUST_USE struct status *ask_aws_metadata(struct credentials *credentials);
MUST_USE struct status *ask_google_metadata(struct credentials *credentials);

/* What ends the names of Amazon's hosts in a region. */
const char *aws_domain(const char *region);
