#include "daemon/check_ops.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/map.h"
#include "exec/missing.h"
#include "graph/graph_file.h"
#include "graph/names.h"
#include "graph/signature.h"
#include "kernels/registry.h"

#define SHOWN_MAX 200

struct review {
    const struct config *config;
    struct arena *arena;
    struct map seen; /* ops and functions */
    struct buffer *report;
    size_t native, borrowed, refused;
};

static struct status *read_contents(const char *path, struct buffer *contents)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC), inner;

    if (fd >= 0 && ((inner = openat(fd, "saved_model.pb", O_RDONLY | O_CLOEXEC)) >= 0 ||
                    (inner = openat(fd, "saved_model.pbtxt", O_RDONLY | O_CLOEXEC)) >= 0)) {
        close(fd);
        fd = inner;
    }

    struct status *status = fd >= 0 && buffer_read(contents, fd, WIRE_MESSAGE_MAX)
                                ? buffer_status(contents)
                                : status_from_errno(errno, "cannot read it");
    if (fd >= 0)
        close(fd);
    return status;
}

static struct span job_of(const Tensorflow__NodeDef *node)
{
    struct device_name name;

    return device_name_parse(span_of(node->device), &name) ? name.job : (struct span){0};
}

/* In a graph that was placed on our job, what was placed on another is not ours to run. */
static size_t drop_foreign_nodes(Tensorflow__GraphDef *graph, struct span job)
{
    size_t count = graph->n_node;
    bool names_ours = false;

    for (size_t i = 0; i < count; i++)
        names_ours |= span_equal(job_of(graph->node[i]), job);
    if (!names_ours)
        return 0;
    graph->n_node = 0;
    for (size_t i = 0; i < count; i++)
        if (!job_of(graph->node[i]).size || span_equal(job_of(graph->node[i]), job))
            graph->node[graph->n_node++] = graph->node[i];
    return count - graph->n_node;
}

static struct status *remember(struct review *review, const char *name)
{
    struct map_entry *entry;

    if (map_find(&review->seen, name, strlen(name)))
        return NULL;
    ARENA_TRY(review->arena, entry, 1);
    return map_insert(&review->seen, entry, name, strlen(name));
}

static struct status *judge(struct review *review, const Tensorflow__NodeDef *node)
{
    char op[ESCAPED_SIZE(SHOWN_MAX)], name[ESCAPED_SIZE(SHOWN_MAX)];
    const Tensorflow__OpDef *signature;
    const char *reason = NULL;

    if (map_find(&review->seen, node->op, strlen(node->op)))
        return NULL;
    TRY(remember(review, node->op));
    if (kernel_find(node->op)) {
        review->native++;
        return NULL;
    }
    TRY(signature_find(node->op, &signature));
    if (!signature)
        reason = "not one of TensorFlow's own ops";
    else if (!op_can_be_borrowed(node->op, ATTRS_OF(node)))
        reason = "it has state or touches files";
    else if (!review->config->task.borrow_from_count)
        reason = "ops.borrow_from is empty";
    *(reason ? &review->refused : &review->borrowed) += 1;
    escape_text(op, sizeof op, (struct span){node->op, strnlen(node->op, SHOWN_MAX)});
    escape_text(name, sizeof name, (struct span){node->name, strnlen(node->name, SHOWN_MAX)});
    buffer_printf(review->report, "%-9s %s, as in node %s%s%s\n", reason ? "refused" : "borrowed",
                  op, name, reason ? ": " : "", reason ? reason : "");
    return NULL;
}

static struct status *review_graph(struct review *review, Tensorflow__GraphDef *graph)
{
    size_t foreign = drop_foreign_nodes(graph, span_of(review->config->task.job));
    Tensorflow__FunctionDefLibrary *used = graph->library;
    struct library *library;

    TRY(library_new(&library));
    TRY(arena_adopt(review->arena, library));
    TRY(library_add_all(library, used, NULL));
    if (foreign || !used)
        TRY(library_select(library, graph->node, graph->n_node, review->arena, &used));
    for (size_t i = 0; i < used->n_function; i++)
        TRY(remember(review, used->function[i]->signature->name));
    for (size_t i = 0; i < graph->n_node; i++)
        TRY(judge(review, graph->node[i]));
    for (size_t i = 0; i < used->n_function; i++)
        for (size_t j = 0; j < used->function[i]->n_node_def; j++)
            TRY(judge(review, used->function[i]->node_def[j]));

    buffer_printf(review->report, "Ops: %zu run here, %zu borrowed, %zu refused.\n", review->native,
                  review->borrowed, review->refused);
    if (foreign)
        buffer_printf(review->report,
                      "Left out: %zu nodes that are placed on other jobs than %s.\n", foreign,
                      review->config->task.job);
    return buffer_status(review->report);
}

struct status *check_ops(const char *path, const struct config *config, struct buffer *report,
                         bool *can_run)
{
    struct review review = {config, .report = report};
    struct buffer contents = {0};
    Tensorflow__GraphDef *graph;
    struct status *status;

    TRY(arena_new(&review.arena));
    if (!(status = read_contents(path, &contents)) &&
        !(status = graph_file_read(review.arena, buffer_span(&contents), &graph)))
        status = review_graph(&review, graph);
    *can_run = !review.refused;
    buffer_done(&contents);
    map_clear(&review.seen);
    object_unref(review.arena);
    return status_prefix(status, "%s: ", path);
}
