extern "C" {
#include "base/cxx.h"
}

#include <absl/synchronization/mutex.h>
#include <farmhash.h>
#include <re2/re2.h>

#ifndef HAVE_GPR_SET_LOG_FUNCTION
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

uint64_t farmhash_fingerprint(const char *data, size_t size)
{
    return util::Fingerprint64(data, size);
}

struct re2_pattern : RE2 {
    using RE2::RE2;
};

re2_pattern *re2_compile(const char *pattern, size_t size)
{
    try {
        return new re2_pattern(re2::StringPiece(pattern, size), RE2::Quiet);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

const char *re2_error(const re2_pattern *pattern)
{
    return pattern->ok() ? nullptr : pattern->error().c_str();
}

int re2_group_count(const re2_pattern *pattern)
{
    return pattern->NumberOfCapturingGroups();
}

void re2_free(re2_pattern *pattern)
{
    delete pattern;
}

int re2_match(const re2_pattern *pattern, const char *text, size_t size, size_t start,
              re2_group *groups, int count)
{
    re2::StringPiece found[RE2_GROUPS];

    try {
        if (!pattern->Match({text, size}, start, size, count ? RE2::UNANCHORED : RE2::ANCHOR_BOTH,
                            found, count))
            return 0;
    } catch (const std::bad_alloc &) {
        return -1;
    }
    for (int i = 0; i < count; i++) {
        groups[i].start = found[i].data() ? found[i].data() - text : 0;
        groups[i].end = groups[i].start + found[i].size();
    }
    return 1;
}

void abseil_start([[maybe_unused]] void (*log)(bool is_error, const char *text, size_t size))
{
    /* Debian builds Abseil with its debugging aids on, so each of gRPC's mutexes would record every
     * lock in one global graph. */
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

#ifndef HAVE_GPR_SET_LOG_FUNCTION
    static const auto write = log;
    struct sink : absl::LogSink {
        void Send(const absl::LogEntry &entry) override
        {
            write(entry.log_severity() >= absl::LogSeverity::kError, entry.text_message().data(),
                  entry.text_message().size());
        }
    };
    static auto *const installed = new sink; /* gRPC's threads may log while the process exits */

    absl::InitializeLog();
    absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
    absl::AddLogSink(installed);
#endif
}

/* gRPC's C interface takes over only plain-text connections, and forgets their addresses. This is
 * the hook under its C++ interface's ExternalConnectionAcceptor, which has no installed header. */
struct handover {
    virtual ~handover() = default;
    virtual void handle(int listening, int fd, struct grpc_byte_buffer *already_read) = 0;
};

void handover_give(handover *handover, int listening, int fd)
{
    handover->handle(listening, fd, nullptr);
}

/* The C interface sends GOAWAY only in a shutdown, which cancels the calls that still arrive. This
 * has no installed header either; a grpc_server is one of these. */
namespace grpc_core
{
class Server
{
  public:
    void SendGoaways();
};
} /* namespace grpc_core */

void server_send_goaways(grpc_server *server)
{
    reinterpret_cast<grpc_core::Server *>(server)->SendGoaways();
}
