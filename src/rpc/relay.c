/* The life of a server that hands over; forward.c passes on its calls. */
#include "rpc/relay.h"

#include <errno.h>
#include <stdio.h>
#include <sys/un.h>

#include "rpc/incoming.h"
#include "rpc/linger.h"

void rpc_server_wait_to_accept(struct rpc_server *server)
{
    server->acceptor.waits = true;
}

void rpc_server_accept(struct rpc_server *server)
{
    sem_post(&server->acceptor.may_accept);
}

/* It has the full stack, which repeats a call that a GOAWAY kept from leaving. */
static struct status *dial(struct rpc_server *server, int listening)
{
    grpc_arg arguments[] = {
        INTEGER_ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),
    };
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address - 1;
    char target[sizeof "unix-abstract:" + sizeof address.sun_path];

    if (getsockname(listening, (struct sockaddr *)&address, &size) < 0)
        return status_from_errno(errno, "cannot name the relay's socket");
    snprintf(target, sizeof target, "unix-abstract:%s", address.sun_path + 1);
    return channel_new(server, target, grpc_insecure_credentials_create(),
                       &(grpc_channel_args){ARRAY_SIZE(arguments), arguments}, &server->relay);
}

struct status *rpc_server_prepare_relay(struct rpc_server *server, struct rpc_server *first)
{
    struct port *port = &first->acceptor.doors[DOOR_RELAY].port;

    if (!port->socket_count)
        TRY(port_bind_relay(port));
    return server->relay ? NULL : dial(server, port->sockets[0]);
}

static void forward_waiting(struct rpc_server *server)
{
    for (;;) {
        pthread_mutex_lock(&server->lock);
        struct rpc_call *call = object_ref(LIST_FIRST(&server->waiting, struct rpc_call, waiting));
        if (call)
            list_remove(&call->waiting);
        pthread_mutex_unlock(&server->lock);
        if (!call)
            return;
        forward_again(call);
        object_unref(call);
    }
}

/* The GOAWAY leaves before the replies to what was held. So a client that waits for one hears of it
 * while it starts no call, which is the one moment at which a client without retries would fail it.
 */
void rpc_server_retire(struct rpc_server *server)
{
    acceptor_stop(&server->acceptor);
    server->is_retired = true;
    linger_begin();
    rpc_server_dismiss_clients(server);
    rpc_server_hold(server, RPC_HOLD_NOTHING);
    forward_waiting(server);
}

static void send_goaways(void *server)
{
    server_send_goaways(server);
}

/* gRPC's insides need an execution context, which only its own functions can make. This one does
 * so before it releases a slice. */
size_t rpc_server_dismiss_clients(struct rpc_server *server)
{
    static char nothing;
    grpc_slice slice = grpc_slice_new_with_user_data(&nothing, 1, send_goaways, server->grpc);
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);

    grpc_slice_unref(slice);
    grpc_byte_buffer_destroy(buffer);
    connections_linger(&server->acceptor.connections);
    return acceptor_count_open(&server->acceptor);
}
