#include "daemon/features.h"

#include "collectives/collectives.h"
#include "coordination/coordination.h"
#include "eager/eager.h"
#include "eviction/eviction.h"
#include "health/health.h"
#include "master/master.h"
#include "profiler/profiler.h"
#include "program_cache/program_cache.h"
#include "reflection/reflection.h"
#include "worker/worker.h"

/* They start and stop in this order. Coordination stops while the eager contexts are still open, so
 * that its leader hears that a task in use was lost. */
const struct feature *const daemon_features[] = {
    &worker_feature,
    &collectives_feature,
    &master_feature,
    &coordination_feature,
    &eager_feature,
    &program_cache_feature,
    &profiler_feature,
    &health_feature,
    &reflection_feature,
    &eviction_feature,
    NULL,
};
