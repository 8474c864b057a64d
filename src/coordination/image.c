/* Coordination in an image. The task keeps its incarnation and its registration, so the others see
 * only a pause in its heartbeats. */
#include "task/image.h"
#include "coordination/agent_state.h"
#include "coordination/roles.h"

static struct coordination *coordination_in(const struct image_scope *scope)
{
    return task_feature(scope->task, &coordination_feature);
}

static void put_agent(struct image_writer *writer, struct agent *agent)
{
    pthread_mutex_lock(&agent->lock);
    image_put_object(writer, &cluster_image, agent->cluster);
    image_put_number(writer, agent->goal == AGENT_STAYS);
    image_put_number(writer, agent->state);
    image_put_status(writer, agent->error);
    image_put_number(writer, agent->must_reset);
    image_put_number(writer, agent->leader_incarnation);
    pthread_mutex_unlock(&agent->lock);
}

static struct status *get_agent(struct image_reader *reader, struct agent *agent)
{
    const struct cluster_task *leader = agent->settings->leader;
    struct cluster_spec *cluster;

    TRY(image_get_object(reader, &cluster_image, &cluster));
    if (!cluster_spec_find(cluster, span_of(leader->job), leader->index))
        return image_malformed("cluster");
    object_unref(agent->cluster);
    agent->cluster = object_ref(cluster);
    agent->goal = image_get_number(reader) ? AGENT_STAYS : AGENT_LEAVES;
    agent->state = image_get_below(reader, TASK_FAILED + 1);
    agent->error = object_ref(image_get_status(reader));
    agent->must_reset = image_get_number(reader);
    agent->leader_incarnation = image_get_number(reader);
    return agent->state < TASK_DISCONNECTED ? image_malformed("agent") : NULL;
}

/* The roles are written for their settings. */
static void save_roles(struct image_writer *writer, UNUSED void *object)
{
    struct roles roles = roles_borrow(coordination_in(image_writer_scope(writer)));
    const struct coordination_settings *settings = roles.settings;

    image_put_bytes(writer, buffer_span(&settings->serialized));
    image_put_object(writer, &cluster_image, settings->cluster);
    image_put_string(writer, settings->self.job);
    image_put_number(writer, settings->self.index);
    image_put_string(writer, settings->named_leader);
    image_put_number(writer, settings->is_for_master);
    put_agent(writer, roles.agent);
    if (roles.leader)
        leader_put(writer, roles.leader);
    roles_done(&roles);
}

static struct status *load_roles(struct image_reader *reader, void **object)
{
    struct coordination *coordination = coordination_in(image_reader_scope(reader));
    struct session_config config = {.coordination = image_get_bytes(reader)};
    struct coordination_request request = {&config};
    const struct roles *roles = &coordination->roles;

    TRY(image_get_object(reader, &cluster_image, &request.cluster));
    request.job = image_get_string(reader);
    request.index = (int)image_get_number(reader);
    config.collective_leader = image_get_string(reader);
    request.is_master = image_get_number(reader);
    TRY(coordination_settings_read(&request, (struct coordination_settings **)object));
    if (!*object || roles->settings)
        return image_malformed("setting of coordination");
    pthread_mutex_lock(&coordination->lock);
    struct status *status = roles_take(coordination, *object, &(struct roles){0});
    pthread_mutex_unlock(&coordination->lock);
    TRY(status);

    TRY(get_agent(reader, roles->agent));
    if (!roles->leader)
        return NULL;
    leader_set_cluster(roles->leader, roles->agent->cluster);
    return leader_get(reader, roles->leader);
}

static const struct image_type roles_image = {"coordination", save_roles, load_roles};

void coordination_save(void *self, struct image_writer *writer)
{
    struct roles roles = roles_borrow(self);

    image_put_object(writer, &roles_image, roles.settings);
    roles_done(&roles);
}

struct status *coordination_load(UNUSED void *self, struct image_reader *reader)
{
    return image_get_optional(reader, &roles_image, &(void *){NULL});
}

static void save_enrolment(struct image_writer *writer, UNUSED void *object)
{
    coordination_save(coordination_in(image_writer_scope(writer)), writer);
}

static struct status *load_enrolment(struct image_reader *reader, void **object)
{
    TRY(image_get_object(reader, &roles_image, &(void *){NULL}));
    return enrolment_restore(coordination_in(image_reader_scope(reader)),
                             (struct enrolment **)object);
}

const struct image_type enrolment_image = {"enrolment", save_enrolment, load_enrolment};

struct status *coordination_start(void *self)
{
    struct roles roles = roles_borrow(self);

    if (roles.leader)
        leader_start(roles.leader);
    if (roles.agent)
        agent_start(roles.agent);
    roles_done(&roles);
    return NULL;
}
