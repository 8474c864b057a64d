/* Which requests a pause must let through, so that the work under way can finish. */
#include "eager/eager.h"
#include "eager/fields.h"
#include "task/task.h"

/* A copy's receive may have come before the op that sends its tensor, and the ops before that. */
static bool is_awaited(struct steps *steps, struct wire_reader request)
{
    return steps_have_waiting(steps, (int64_t)wire_last_field(request, REQUEST_CONTEXT_ID).value);
}

static bool is_part_of_known_step(struct steps *steps, struct wire_reader operation)
{
    return wire_last_field(operation, OPERATION_IS_COMPONENT).value &&
           steps_know(steps, (int64_t)wire_last_field(operation, OPERATION_STEP_ID).value);
}

static bool item_is_needed(struct steps *steps, struct wire_reader item)
{
    struct wire_field clean_up = wire_last_field(item, ITEM_CLEAN_UP);

    if (clean_up.number)
        return steps_know(steps, (int64_t)wire_last_field(clean_up.bytes, CLEAN_UP_STEP_ID).value);
    return is_part_of_known_step(steps, wire_last_field(item, ITEM_OPERATION).bytes);
}

bool eager_enqueue_is_needed(void *task, struct wire_reader request)
{
    struct steps *steps = ((struct task *)task)->steps;
    struct wire_field field;

    for (struct wire_reader rest = request; wire_read_field(&rest, &field);)
        if (field.number == ENQUEUE_ITEM && item_is_needed(steps, field.bytes))
            return true;
    return is_awaited(steps, request);
}

bool eager_component_is_needed(void *task, struct wire_reader request)
{
    struct steps *steps = ((struct task *)task)->steps;

    return is_part_of_known_step(steps, wire_last_field(request, COMPONENT_OPERATION).bytes) ||
           is_awaited(steps, request);
}
