AC_INIT([tensorworker], [0.1.0])
AC_CONFIG_SRCDIR([src/base/status.h])
: ${CFLAGS="-O2 -g"}
AC_PROG_CC
AC_PROG_CXX

AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing (Debian: uthash-dev)])])

PKG_CHECK_MODULES([DEPS],
    [grpc >= 29 libprotobuf-c >= 1.4 libconfig libsystemd jansson libisal libmicrohttpd openblas lapacke
     libsodium zlib snappy re2 absl_synchronization expat])
# Only its header: the library is loaded when a bucket is configured.
AC_CHECK_HEADER([curl/curl.h], [],
    [AC_MSG_ERROR([curl/curl.h is missing (Debian: libcurl4-openssl-dev)])])
AC_CHECK_LIB([unistring], [u8_tolower], [DEPS_LIBS="$DEPS_LIBS -lunistring"],
    [AC_MSG_ERROR([libunistring is missing (Debian: libunistring-dev)])])
AC_CHECK_LIB([farmhash], [main], [DEPS_LIBS="$DEPS_LIBS -lfarmhash -lstdc++"],
    [AC_MSG_ERROR([libfarmhash is missing (Debian: libfarmhash-dev)])])

# Before glibc 2.34 this is a library of its own.
AC_CHECK_LIB([dl], [dlopen], [DEPS_LIBS="$DEPS_LIBS -ldl"])

# Newer releases of gRPC log through Abseil.
given_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $DEPS_CFLAGS"
AC_CHECK_DECL([gpr_set_log_function], [DEPS_CFLAGS="$DEPS_CFLAGS -DHAVE_GPR_SET_LOG_FUNCTION"],
    [PKG_CHECK_MODULES([LOG], [absl_log_globals absl_log_initialize absl_log_sink_registry])
     DEPS_LIBS="$DEPS_LIBS $LOG_LIBS"],
    [#include <grpc/support/log.h>])
CPPFLAGS=$given_cppflags

AC_ARG_ENABLE([cork],
    [AS_HELP_STRING([--disable-cork], [leave libc's sendmsg in place; see src/rpc/cork.h])])
AS_IF([test "$enable_cork" = no], [DEPS_CFLAGS="$DEPS_CFLAGS -DWITHOUT_CORK"])

# gRPC comes as some forty shared libraries. Linking them in halves the time to start, and spares
# each call their indirections. A distribution, which updates gRPC by itself, turns this off.
AC_ARG_ENABLE([static-grpc],
    [AS_HELP_STRING([--disable-static-grpc], [link the daemon with gRPC's shared libraries])])
AS_IF([test "$enable_static_grpc" != no], [
    archives=$($PKG_CONFIG --static --libs-only-l grpc | tr ' ' '\n' |
        grep -E '^-l(grpc|gpr|upb|re2|address_sorting|absl_.*)$' | sort -u | tr '\n' ' ')
    archives="-Wl,-Bstatic,--start-group $archives -Wl,--end-group,-Bdynamic"
    LIBS="$archives $DEPS_LIBS -lstdc++ -lm"
    AC_CHECK_FUNC([grpc_init], [STATIC_GRPC="-Wl,--gc-sections $archives -lstdc++"])
    LIBS=])
AC_SUBST([STATIC_GRPC])

PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([Check is missing: the tests will not build])])

AC_ARG_WITH([systemdunitdir],
    [AS_HELP_STRING([--with-systemdunitdir=DIR], [systemd units @<:@PREFIX/lib/systemd/system@:>@])],
    [systemdunitdir=$withval], [systemdunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdunitdir])

# The configuration is /etc/tensorworker.conf under any prefix, unless asked otherwise.
AS_IF([test "$sysconfdir" = '${prefix}/etc'], [sysconfdir=/etc])

AC_CONFIG_FILES([config.mk:mk/config.mk.in])
AC_OUTPUT
