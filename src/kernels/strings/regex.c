#include "base/cxx.h"
#include "base/memory.h"
#include "kernels/registry.h"
#include "kernels/strings/output.h"

/* RE2 bounds its program, but only after it has parsed the pattern. */
#define PATTERN_MAX_SIZE MIB

struct regex {
    struct object object;
    struct re2_pattern *pattern;
};

struct settings {
    struct regex *regex; /* NULL if the pattern, and any rewrite, are inputs */
    struct span rewrite;
    bool global;
};

struct matcher {
    const struct kernel_call *call;
    struct settings settings;
    int group_count;
};

static void regex_destroy(void *self)
{
    re2_free(((struct regex *)self)->pattern);
    mem_free(self);
}

static struct status *compile(struct span text, struct regex **regex)
{
    if (text.size > PATTERN_MAX_SIZE)
        return invalid_argument("Invalid pattern: it is longer than %zu bytes", PATTERN_MAX_SIZE);

    struct regex *new = mem_alloc(sizeof *new);
    if (!new)
        return status_no_memory();
    object_init(&new->object, regex_destroy);
    new->pattern = re2_compile(text.data, text.size);
    if (new->pattern && !re2_error(new->pattern)) {
        *regex = new;
        return NULL;
    }

    struct status *status = new->pattern
                                ? invalid_argument("Invalid pattern: %.*s, error: %s",
                                                   SPAN_ARGS(text), re2_error(new->pattern))
                                : status_no_memory();
    object_unref(new);
    return status;
}

static struct status *matcher_init(struct matcher *matcher, struct kernel_call *call)
{
    *matcher = (struct matcher){call, *(const struct settings *)call->state};
    if (matcher->settings.regex)
        return NULL;
    TRY(kernel_check_rank(call, 1, 0, "pattern"));
    TRY(compile(tensor_string(call->inputs[1], 0), &matcher->settings.regex));
    return kernel_keep(call, matcher->settings.regex);
}

static struct status *search(const struct matcher *matcher, struct span text, size_t start,
                             struct re2_group *groups, bool *found)
{
    TRY(object_ref(cancellation_reason(matcher->call->cancellation)));

    int result = re2_match(matcher->settings.regex->pattern, text.data, text.size, start, groups,
                           matcher->group_count);
    *found = result > 0;
    return result < 0 ? status_no_memory() : NULL;
}

static struct status *full_match(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct matcher matcher;
    struct tensor *output;

    TRY(matcher_init(&matcher, call));
    TRY(kernel_output(call, 0, &input->shape, &output));
    for (int64_t i = 0; i < input->count; i++)
        TRY(search(&matcher, tensor_string(input, i), 0, NULL, (bool *)output->data + i));
    return NULL;
}

/* In a rewrite, a backslash comes before another or before the number of a group. Any other ends
 * the rewrite in RE2's GlobalReplace, and makes its Replace do nothing. False if nothing is to be
 * replaced. */
static bool read_rewrite(struct matcher *matcher)
{
    struct span *rewrite = &matcher->settings.rewrite;
    size_t usable = rewrite->size;
    int highest = 0;

    for (size_t i = 0; i < rewrite->size; i++) {
        if (rewrite->data[i] != '\\')
            continue;

        int next = ++i < rewrite->size ? rewrite->data[i] : 0;
        if (next >= '0' && next <= '9')
            highest = MAX(highest, next - '0');
        else if (next != '\\')
            usable = MIN(usable, i - 1);
    }

    bool is_whole = usable == rewrite->size;
    rewrite->size = usable;
    matcher->group_count = 1 + highest;
    return highest <= re2_group_count(matcher->settings.regex->pattern) &&
           (is_whole || matcher->settings.global);
}

static void append_rewrite(struct span rewrite, struct span subject, const struct re2_group *groups,
                           struct buffer *text)
{
    for (size_t i = 0; i < rewrite.size && !text->failure; i++) {
        if (rewrite.data[i] != '\\' || rewrite.data[++i] == '\\') {
            buffer_append(text, &rewrite.data[i], 1);
        } else {
            struct re2_group group = groups[rewrite.data[i] - '0'];

            buffer_append(text, subject.data + group.start, group.end - group.start);
        }
    }
}

/* RE2's own replacing could be neither cancelled nor held to the memory limit. */
static struct status *compose_replaced(const void *context, int64_t index, struct buffer *text)
{
    const struct matcher *matcher = context;
    struct span subject = tensor_string(matcher->call->inputs[0], index);
    struct re2_group groups[RE2_GROUPS];
    size_t copied = 0, last_end = SIZE_MAX;

    for (size_t at = 0; at <= subject.size && !text->failure;) {
        bool found;

        TRY(search(matcher, subject, at, groups, &found));
        if (!found)
            break;
        if (groups[0].end == last_end) { /* an empty match does not count where the last ended */
            at += MAX(utf8_length((struct span){subject.data + at, subject.size - at}), 1);
            continue;
        }
        buffer_append(text, subject.data + copied, groups[0].start - copied);
        append_rewrite(matcher->settings.rewrite, subject, groups, text);
        at = copied = last_end = groups[0].end;
        if (!matcher->settings.global)
            break;
    }
    buffer_append(text, subject.data + copied, subject.size - copied);
    return NULL;
}

static struct status *replace(struct kernel_call *call)
{
    struct matcher matcher;

    TRY(matcher_init(&matcher, call));
    if (call->input_count > 2) {
        TRY(kernel_check_rank(call, 2, 0, "rewrite"));
        matcher.settings.rewrite = tensor_string(call->inputs[2], 0);
    }
    if (read_rewrite(&matcher))
        return output_strings(call, 0, &call->inputs[0]->shape, compose_replaced, &matcher);
    kernel_forward(call, 0, call->inputs[0]);
    return NULL;
}

static struct status *prepare_pattern(struct kernel_setup *setup)
{
    struct settings *settings = setup->state;

    TRY(compile(kernel_attr_string(setup, "pattern"), &settings->regex));
    return arena_adopt(setup->arena, settings->regex);
}

static struct status *prepare_replace(struct kernel_setup *setup)
{
    ((struct settings *)setup->state)->global = kernel_attr_bool(setup, "replace_global");
    return NULL;
}

static struct status *prepare_static_replace(struct kernel_setup *setup)
{
    ((struct settings *)setup->state)->rewrite = kernel_attr_string(setup, "rewrite");
    TRY(prepare_replace(setup));
    return prepare_pattern(setup);
}

static const struct kernel kernels[] = {
    {"RegexFullMatch", full_match, NULL, sizeof(struct settings)},
    {"StaticRegexFullMatch", full_match, prepare_pattern, sizeof(struct settings)},
    {"RegexReplace", replace, prepare_replace, sizeof(struct settings)},
    {"StaticRegexReplace", replace, prepare_static_replace, sizeof(struct settings)},
};

const struct kernel_family regex_kernels = KERNEL_FAMILY("Strings", kernels);
