/* A cluster's description as JSON, whether it came from the file or from TF_CONFIG.
 *
 * In the canonical form each job is an array of addresses or, if tasks are missing from it, an
 * object whose keys are task0, task5 and so on, in order: libconfig has no numeric names. */
#pragma once

#include <jansson.h>

#include "transport/cluster_spec.h"

#define CLUSTER_MAX_TASK INT32_MAX

MUST_USE struct status *cluster_check_job_name(const char *name);

/* Checks every name, index and address. */
MUST_USE struct status *cluster_canonical_jobs(json_t *given, json_t **jobs);

/* These take the canonical form, and lend its strings. The first returns how many tasks there are,
 * and stores them unless `tasks` is NULL. The second is NULL if there is no such task. */
size_t cluster_list_tasks(json_t *jobs, struct cluster_task *tasks);
const char *cluster_address(json_t *jobs, const char *job, int64_t task);

/* Turns the value of TF_CONFIG into an object of cluster.* settings, or NULL if it is empty. */
MUST_USE struct status *cluster_from_tf_config(const char *text, json_t **cluster);

/* A task of a job with gaps is a member called "task3". Parsing also takes "3", and gives -1 for
 * anything else. */
struct task_key {
    char string[32];
};

struct task_key task_key(int64_t index);
int64_t task_index_parse(const char *text);
