/* Handing a server's clients to the next process. The listening sockets pass through
 * base/heritage.h. Connections cannot, so the old server asks its clients to reconnect, and passes
 * on whatever they still send. It does so through one more listening socket, which always belongs
 * to the process that serves: a call is never passed along a chain.
 *
 * One thread at a time may call these. */
#pragma once

#include "base/status.h"

struct rpc_server;

/* In the new process: a server that is told to wait, before it starts, accepts no connection until
 * it is told to. */
void rpc_server_wait_to_accept(struct rpc_server *server);
void rpc_server_accept(struct rpc_server *server);

/* In the old process. It makes that socket, if `first` has not inherited it, and a channel to it
 * for `server`. The socket goes to the first server that the next process makes. */
MUST_USE struct status *rpc_server_prepare_relay(struct rpc_server *server,
                                                 struct rpc_server *first);

/* For a server that is prepared, holds everything and has nothing busy. It closes its ports. From
 * now on no handler is called, and no call goes out but those that it passes on. */
void rpc_server_retire(struct rpc_server *server);

/* Asks the clients of a retired server to reconnect, and returns how many connections are left. One
 * lasts as long as a call on it does. */
size_t rpc_server_dismiss_clients(struct rpc_server *server);
