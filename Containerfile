# The daemon, its libraries and glibc, and nothing else. `make image` builds the programs, and then
# this. See docs/deploying.md.
ARG DEBIAN=debian:12-slim

FROM ${DEBIAN} AS system
WORKDIR /system
RUN cp --parents --dereference /lib64/ld-linux-x86-64.so.2 /usr/share/doc/libc6/copyright . && \
    for library in c.so.6 m.so.6 dl.so.2 pthread.so.0 resolv.so.2 rt.so.1; do \
        cp --parents --dereference /lib/x86_64-linux-gnu/lib$library . || exit; \
    done && \
    mkdir -p etc var/lib/dpkg/status.d && mkdir -m 1777 tmp && \
    dpkg-query --status libc6 >var/lib/dpkg/status.d/libc6 && \
    echo 'hosts: files dns' >etc/nsswitch.conf && \
    echo 'tensorworker:x:65532:65532::/:' >etc/passwd && \
    echo 'tensorworker:x:65532:' >etc/group

FROM scratch
COPY --from=system /system /
# The libraries look for their CA certificates under this prefix.
COPY build/wheel/root /opt/tensorworker
ENV PATH=/opt/tensorworker/bin OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 2222
ENTRYPOINT ["/opt/tensorworker/bin/tensorworkerd"]
