/* GetTpuProgram, under both of its names, and our PutProgram. Their context is a struct server. */
#pragma once

#include "rpc/server.h"

extern const struct rpc_service program_service, program_internal_service, program_store_service;

/* clang-format off */
#define PROGRAM_BINDINGS(server) \
    {&program_service, server}, {&program_internal_service, server}, {&program_store_service, server}
/* clang-format on */
