#include "graph/arguments.h"

#include "base/memory.h"
#include "graph/editor.h"
#include "graph/names.h"

struct unpacking {
    struct editor *editor;
    const struct span *devices;
    size_t width, first_index, node_count;
    const char *own_device;

    /* The _Arg and the nodes that only hand it on. Each part has a copy of them all. */
    uint32_t *carriers, *places; /* a place is 1 + the index among the carriers */
    size_t carrier_count;
};

static bool hands_on(const struct node *node)
{
    return node->role == NODE_SWITCH || node->role == NODE_ENTER ||
           (string_equal(node->op, "Identity") && node->inputs.types[0] == DT_RESOURCE);
}

static void find_carriers(struct unpacking *self, uint32_t argument)
{
    const struct node *nodes = self->editor->graph.nodes;

    self->carriers[self->carrier_count++] = argument;
    self->places[argument] = 1;
    for (size_t known = 0; known < self->carrier_count;) {
        known = self->carrier_count;
        for (uint32_t i = 0; i < self->node_count; i++) {
            if (!self->places[i] && hands_on(&nodes[i]) && self->places[nodes[i].sources[0].node]) {
                self->carriers[self->carrier_count++] = i;
                self->places[i] = self->carrier_count;
            }
        }
    }
}

static uint32_t copy_of(const struct unpacking *self, uint32_t node, size_t part)
{
    return part ? self->node_count + (part - 1) * self->carrier_count + self->places[node] - 1
                : node;
}

static struct status *add_part(struct unpacking *self, size_t part)
{
    struct editor *editor = self->editor;
    const char *device = arena_string(editor->arena, self->devices[part]);

    if (!device)
        return arena_failure(editor->arena);
    for (size_t i = 0; i < self->carrier_count; i++) {
        uint32_t index = self->carriers[i];

        if (part) {
            const struct node original = editor->graph.nodes[index];

            index = editor_import(editor, "part", &original, 0);
        }
        TRY(editor_status(editor));

        struct node *node = &editor->graph.nodes[index];
        node->device = device;
        if (i)
            node->sources[0].node = copy_of(self, node->sources[0].node, part);
        else
            TRY(attrs_set(editor->arena, &node->attrs, "index",
                          attr_of_int((int64_t)(self->first_index + part))));
    }
    return NULL;
}

static size_t part_for(const struct unpacking *self, const char *request)
{
    size_t chosen = 0;

    for (size_t part = self->width; part-- > 0;) {
        if (!device_name_fits(span_of(request), self->devices[part]))
            continue;
        chosen = part;
        if (span_equal(self->devices[part], span_of(self->own_device)))
            break;
    }
    return chosen;
}

static struct status *unpack(struct unpacking *self, uint32_t argument)
{
    self->carriers[0] = argument;
    self->carrier_count = self->width == 1;
    if (self->width == 1)
        return add_part(self, 0);

    find_carriers(self, argument);
    for (size_t part = 0; part < self->width; part++)
        TRY(add_part(self, part));
    for (uint32_t i = 0; i < self->node_count; i++) {
        const struct node *node = &self->editor->graph.nodes[i];

        for (size_t j = 0; j < node->inputs.count && !self->places[i]; j++)
            if (self->places[node->sources[j].node])
                node->sources[j].node =
                    copy_of(self, node->sources[j].node, part_for(self, node->device));
    }
    return NULL;
}

static struct status *pin_all(struct editor *editor, const struct argument_homes *homes)
{
    size_t count = editor->graph.node_count, argument = 0, first = 0;
    struct status *status = editor_status(editor);

    for (uint32_t i = 0; i < count && !status; i++) {
        if (editor->graph.nodes[i].role != NODE_ARGUMENT)
            continue;

        size_t width = homes->widths ? homes->widths[argument++] : 1;
        size_t room = width > 1 ? editor->graph.node_count : 1;
        uint32_t *scratch = mem_zalloc(2 * room, sizeof *scratch);
        struct unpacking self = {editor,
                                 homes->devices + first,
                                 width,
                                 first,
                                 editor->graph.node_count,
                                 homes->own_device,
                                 scratch,
                                 scratch + room};

        status = scratch ? unpack(&self, i) : status_no_memory();
        mem_free(scratch);
        first += width;
    }
    return status;
}

struct status *graph_pin_arguments(struct arena *arena, struct graph *graph,
                                   const struct argument_homes *homes)
{
    struct editor editor;

    editor_open(&editor, arena, graph);
    return editor_close(&editor, pin_all(&editor, homes), graph);
}
