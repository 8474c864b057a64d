#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "rpc/internal.h"

#define PEM_MAX_SIZE (4 * MIB)

static struct status *read_pem(const char *path, struct buffer *text)
{
    if (!path)
        return NULL;

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct status *status = fd >= 0 && buffer_read(text, fd, PEM_MAX_SIZE)
                                ? buffer_status(text)
                                : status_from_errno(errno, "cannot read %s", path);
    if (fd >= 0)
        close(fd);
    if (!status && !strstr(buffer_string(text), "-----BEGIN "))
        return invalid_argument("%s is not a PEM file", path);
    return status;
}

struct status *tls_load(const struct rpc_tls *paths, struct tls_files *files)
{
    if (!paths->certificate != !paths->key)
        return invalid_argument("TLS needs both a certificate and its key");
    if (paths->require_client_certificate && !paths->ca)
        return invalid_argument("checking clients' certificates needs a CA");
    TRY(read_pem(paths->certificate, &files->certificate));
    TRY(read_pem(paths->key, &files->key));
    return read_pem(paths->ca, &files->ca);
}

void tls_done(struct tls_files *files)
{
    if (files->key.data)
        explicit_bzero(files->key.data, files->key.size);
    buffer_done(&files->certificate);
    buffer_done(&files->key);
    buffer_done(&files->ca);
}

grpc_server_credentials *tls_server_credentials(const struct tls_files *files, bool check_clients)
{
    grpc_ssl_pem_key_cert_pair pair = {buffer_string(&files->key),
                                       buffer_string(&files->certificate)};

    return grpc_ssl_server_credentials_create_ex(
        files->ca.data, &pair, 1,
        check_clients ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                      : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
        NULL);
}

grpc_channel_credentials *tls_channel_credentials(const struct tls_files *files)
{
    grpc_ssl_pem_key_cert_pair pair = {files->key.data, files->certificate.data};

    return grpc_ssl_credentials_create(files->ca.data, pair.private_key ? &pair : NULL, NULL, NULL);
}
