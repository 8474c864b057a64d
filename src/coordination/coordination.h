/* This task's part in TensorFlow's coordination service: always a member, and sometimes also the
 * leader. It is off until a client's configuration asks for it. Any thread may call these. */
#pragma once

#include "task/devices.h"

/* Stopping it tells the leader that this task is going, which may take a second. */
extern const struct feature coordination_feature;

/* Nothing here is needed after the call that takes it. */
struct coordination_request {
    const struct session_config *config;
    const struct cluster_spec *cluster; /* the context's or the session's */
    const char *job;                    /* with `index`, this task's name in that cluster */
    int index;
    bool is_master; /* a session's master leads whatever `config` says, and does not register */
};

/* A counted object that an eager context or a master's session holds for as long as it lives. When
 * the last one goes, the task signs off. */
struct enrolment;
extern const struct image_type enrolment_image;

/* Turns coordination on if the configuration asks for it, and otherwise sets `enrolment` to NULL.
 * It does not wait: registering goes on in the background, and starts afresh if it had failed.
 * While any enrolment is held, the configuration of the first stays in force. */
MUST_USE struct status *coordination_enrol(const struct task *task,
                                           const struct coordination_request *request,
                                           struct enrolment **enrolment);

/* Whether an enrolment is held. */
bool coordination_is_on(const struct task *task);

/* Starts to publish TensorFlow's preemption notice. False if coordination is off. */
bool coordination_announce_preemption(const struct task *task);
