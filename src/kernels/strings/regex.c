/* Regular expressions. TensorFlow's are RE2's, which PCRE2 reads alike. But PCRE2 backtracks, so a
 * search is given an allowance of work in proportion to its text. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/memory.h"
#include "kernels/registry.h"
#include "kernels/strings/output.h"

#define WORK_PER_CALL 20000000
#define WORK_PER_BYTE 1000
#define HEAP_LIMIT_KIB (64 * 1024)
#define GROUPS 10 /* a rewrite can name \0 to \9 */

struct regex {
    struct object object;
    pcre2_code *code;
};

struct settings {
    struct regex *regex; /* NULL if the pattern, and any rewrite, are inputs */
    struct span rewrite;
    bool global;
};

struct matcher {
    struct object object;
    const struct kernel_call *call;
    struct settings settings;
    pcre2_match_data *groups;
    pcre2_match_context *context;
    int64_t allowance;
    size_t position; /* at the last callout */
};

static void regex_destroy(void *self)
{
    pcre2_code_free(((struct regex *)self)->code);
    mem_free(self);
}

static struct status *compile(struct span pattern, struct regex **regex)
{
    const uint32_t options =
        PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    struct regex *new = mem_alloc(sizeof *new);
    PCRE2_UCHAR reason[128];
    PCRE2_SIZE offset;
    int error;

    if (!new)
        return status_no_memory();
    object_init(&new->object, regex_destroy);
    new->code = pcre2_compile((PCRE2_SPTR)(pattern.size ? pattern.data : ""), pattern.size, options,
                              &error, &offset, NULL);
    if (new->code) {
        *regex = new;
        return NULL;
    }
    object_unref(new);
    pcre2_get_error_message(error, reason, sizeof reason);
    return invalid_argument("Invalid pattern: %.*s, error: %s", SPAN_ARGS(pattern), reason);
}

/* PCRE2 calls this before each item of the pattern. */
static int charge(pcre2_callout_block *callout, void *context)
{
    struct matcher *matcher = context;
    size_t now = callout->current_position, before = matcher->position;

    matcher->position = now;
    matcher->allowance -= 1 + (int64_t)(MAX(now, before) - MIN(now, before)) / 4;
    return matcher->allowance < 0 || cancellation_reason(matcher->call->cancellation)
               ? PCRE2_ERROR_CALLOUT
               : 0;
}

static void matcher_destroy(void *self)
{
    struct matcher *matcher = self;

    pcre2_match_data_free(matcher->groups);
    pcre2_match_context_free(matcher->context);
    mem_free(matcher);
}

/* The call keeps it. */
static struct status *matcher_new(struct kernel_call *call, struct matcher **matcher)
{
    struct matcher *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct matcher){
        .call = call,
        .settings = *(const struct settings *)call->state,
        .groups = pcre2_match_data_create(GROUPS, NULL),
        .context = pcre2_match_context_create(NULL),
        .allowance = WORK_PER_CALL + WORK_PER_BYTE * (int64_t)tensor_footprint(call->inputs[0])};
    object_init(&new->object, matcher_destroy);
    TRY(kernel_keep(call, new));
    if (!new->groups || !new->context)
        return status_no_memory();
    pcre2_set_callout(new->context, charge, new);
    pcre2_set_heap_limit(new->context, HEAP_LIMIT_KIB);
    if (!new->settings.regex) {
        TRY(kernel_check_rank(call, 1, 0, "pattern"));
        TRY(compile(tensor_string(call->inputs[1], 0), &new->settings.regex));
        TRY(kernel_keep(call, new->settings.regex));
    }
    *matcher = new;
    return NULL;
}

/* `text` must be UTF-8, and `start` at one of its characters. */
static struct status *search(struct matcher *matcher, struct span text, size_t start,
                             uint32_t options, bool *found)
{
    matcher->position = start;

    int result = pcre2_match(matcher->settings.regex->code, (PCRE2_SPTR)text.data, text.size, start,
                             options | PCRE2_NO_UTF_CHECK, matcher->groups, matcher->context);
    *found = result >= 0;
    if (*found || result == PCRE2_ERROR_NOMATCH)
        return NULL;
    TRY(object_ref(cancellation_reason(matcher->call->cancellation)));
    return status_new(STATUS_RESOURCE_EXHAUSTED,
                      "the pattern needs too much backtracking on this input");
}

static struct status *full_match(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct matcher *matcher;
    struct tensor *output;

    TRY(matcher_new(call, &matcher));
    TRY(kernel_output(call, 0, &input->shape, &output));
    for (int64_t i = 0; i < input->count; i++) {
        struct span text = tensor_string(input, i);
        bool found = false;

        if (utf8_is_valid(text))
            TRY(search(matcher, text, 0, PCRE2_ANCHORED | PCRE2_ENDANCHORED, &found));
        ((uint8_t *)output->data)[i] = found;
    }
    return NULL;
}

/* In a rewrite, a backslash comes before another or before the number of a group. */
static bool rewrite_is_valid(const struct settings *settings)
{
    struct span rewrite = settings->rewrite;
    uint32_t groups = 0;

    pcre2_pattern_info(settings->regex->code, PCRE2_INFO_CAPTURECOUNT, &groups);
    for (size_t i = 0; i < rewrite.size; i++)
        if (rewrite.data[i] == '\\' &&
            (++i == rewrite.size ||
             (rewrite.data[i] != '\\' && (uint32_t)(rewrite.data[i] - '0') > MIN(groups, 9))))
            return false;
    return true;
}

static void append_rewrite(const struct matcher *matcher, struct span subject, struct buffer *text)
{
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->groups);
    struct span rewrite = matcher->settings.rewrite;

    for (size_t i = 0; i < rewrite.size && !text->failure; i++) {
        if (rewrite.data[i] != '\\' || rewrite.data[++i] == '\\') {
            buffer_append(text, &rewrite.data[i], 1);
            continue;
        }

        const PCRE2_SIZE *group = &bounds[2 * (rewrite.data[i] - '0')];
        if (group[0] < group[1])
            buffer_append(text, subject.data + group[0], group[1] - group[0]);
    }
}

/* As in RE2, an empty match does not count where the last match ended. */
static struct status *replace_in(struct matcher *matcher, struct span subject, uint32_t options,
                                 bool *finished, struct buffer *text)
{
    const PCRE2_SIZE *match = pcre2_get_ovector_pointer(matcher->groups);
    size_t copied = 0, last_end = SIZE_MAX;

    for (size_t at = 0; at <= subject.size && !*finished;) {
        bool found;

        TRY(buffer_status(text));
        TRY(search(matcher, subject, at, options, &found));
        if (!found || match[0] < at || match[1] < match[0])
            break;
        if (match[1] == last_end) {
            at += MAX(utf8_length((struct span){subject.data + at, subject.size - at}), 1);
            continue;
        }
        buffer_append(text, subject.data + copied, match[0] - copied);
        append_rewrite(matcher, subject, text);
        at = copied = last_end = match[1];
        *finished = !matcher->settings.global;
    }
    buffer_append(text, subject.data + copied, subject.size - copied);
    return NULL;
}

/* A byte that is not UTF-8 matches nothing, so each run between such bytes is searched alone. */
static struct status *compose_replaced(const void *context, int64_t index, struct buffer *text)
{
    struct matcher *matcher = (struct matcher *)context;
    struct span rest = tensor_string(matcher->call->inputs[0], index);
    bool finished = false;

    for (uint32_t options = 0;; options = PCRE2_NOTBOL) {
        struct span run = {rest.data, 0};
        size_t length;

        while ((length = utf8_length((struct span){rest.data + run.size, rest.size - run.size})))
            run.size += length;
        if (run.size == rest.size)
            return replace_in(matcher, run, options, &finished, text);
        TRY(replace_in(matcher, run, options | PCRE2_NOTEOL, &finished, text));
        buffer_append(text, rest.data + run.size, 1);
        rest = (struct span){rest.data + run.size + 1, rest.size - run.size - 1};
    }
}

static struct status *replace(struct kernel_call *call)
{
    struct matcher *matcher;

    TRY(matcher_new(call, &matcher));
    if (call->input_count > 2) {
        TRY(kernel_check_rank(call, 2, 0, "rewrite"));
        matcher->settings.rewrite = tensor_string(call->inputs[2], 0);
    }
    if (rewrite_is_valid(&matcher->settings))
        return output_strings(call, 0, &call->inputs[0]->shape, compose_replaced, matcher);
    kernel_forward(call, 0, call->inputs[0]); /* RE2 then replaces nothing */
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
