/* Whether the client that made some state is still there. docs/operating.md gives the rule. */
#pragma once

#include "base/macros.h"

/* What a session, a context or a step knows of its client. */
struct client_trace {
    uint64_t incarnation; /* of the task that it is; 0 if it is none */
    uint64_t connection;  /* that it last used */
    int64_t last_used;
};

/* From the best to the worst. */
enum presence {
    CLIENT_PRESENT,
    CLIENT_IN_DOUBT, /* its connection closed while it was idle, as gRPC makes it do */
    CLIENT_HUNG_UP,  /* its connection closed in the midst of its work */
    CLIENT_DEAD,
};

/* Says which state has been abandoned. `judge` may be called with locks held. */
struct expiry {
    int64_t idle_since;
    enum presence (*judge)(void *context, const struct client_trace *trace);
    void *context;
};

static inline enum presence expiry_judge(const struct expiry *expiry, struct client_trace trace)
{
    return expiry->judge(expiry->context, &trace);
}

static inline bool expiry_is_due(const struct expiry *expiry, struct client_trace trace)
{
    enum presence presence = expiry_judge(expiry, trace);

    return presence == CLIENT_DEAD ||
           (presence == CLIENT_HUNG_UP && trace.last_used <= expiry->idle_since);
}
