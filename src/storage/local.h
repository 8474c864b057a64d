/* What only local folders offer, for the daemon's own. Any thread may call these. */
#pragma once

#include <dirent.h>

#include "storage/storage.h"

/* Opens a folder, which may be a root itself, for listing. The caller closes it. */
MUST_USE struct status *listing_open(const struct storage *storage, struct span path,
                                     DIR **listing);

/* The next name other than "." and "..", valid until the next call; NULL at the end. */
const char *listing_next(DIR *listing);

/* Makes changes to the names in the place's folder survive a power cut. */
MUST_USE struct status *place_sync_folder(const struct place *place);
