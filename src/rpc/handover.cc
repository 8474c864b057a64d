// gRPC's C interface takes over only plain-text connections. This is the hook under its C++
// interface's ExternalConnectionAcceptor, which takes any, and it has no installed header.
extern "C" {
#include "rpc/handover.h"
}

struct handover {
    virtual ~handover() = default;
    virtual void handle(int listening, int fd, struct grpc_byte_buffer *already_read) = 0;
};

void handover_give(struct handover *handover, int listening, int fd)
{
    handover->handle(listening, fd, nullptr);
}
