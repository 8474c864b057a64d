# make            build/tensorworkerd and build/tensorworkerctl
# make check      the C tests
#
# DEVELOPER=1 makes warnings errors. SANITIZE=address,undefined or SANITIZE=thread builds with
# those sanitizers, in a folder of its own. V=1 shows the commands. The other targets are in mk/.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules

CONFIG := config.mk
# The wheel and the image install what they need, and have a configuration of their own.
ifneq ($(filter-out clean distclean wheel image,$(or $(MAKECMDGOALS),all)),)
include $(CONFIG)
endif
-include local.mk

comma := ,
BUILD := build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
quiet = $(if $(V),,@printf '  %-7s %s\n' $(1) $@;)

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wpointer-arith -Wno-missing-field-initializers $(if $(DEVELOPER),-Werror)
# Integers wrap and floats are not fused, as in TensorFlow's kernels.
LANGUAGE := -std=c11 -pthread -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math
CXX_LANGUAGE := -std=c++17 -fno-rtti -Wall -Wextra $(if $(DEVELOPER),-Werror)
SANITIZERS := $(if $(SANITIZE),-O1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -g1)
ALL_CPPFLAGS = -D_GNU_SOURCE -Isrc -Itests -isystem $(BUILD) -DVERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(DEPS_CFLAGS)) $(CPPFLAGS)
ALL_CFLAGS = $(LANGUAGE) $(WARNINGS) $(CFLAGS) $(SANITIZERS)
LIBS = -Wl,--as-needed $(DEPS_LIBS) -lm

# A *.isa.c file is compiled once more for each of these; see src/kernels/simd/isa.h.
ISAS := $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
VECTORIZE := $(if $(SANITIZE),,-O3)
FLAGS_avx2 := -DBUILD_AVX2 -mavx2
FLAGS_avx512 := -DBUILD_AVX512 -mavx512f -mavx512vl -mavx512bw -mavx512dq

SOURCES := $(sort $(shell find src -name '*.c' ! -name main.c))
PROTOS := $(wildcard proto/*.proto)
PROTO_HEADERS := $(PROTOS:%.proto=$(BUILD)/%.pb-c.h) $(BUILD)/proto/descriptors.inc
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/src/base/cxx.o \
	$(PROTOS:%.proto=$(BUILD)/%.pb-c.o) \
	$(foreach isa,$(ISAS),$(patsubst %.isa.c,$(BUILD)/%.$(isa).o,$(filter %.isa.c,$(SOURCES))))
LIBRARY := $(BUILD)/libtensorworker.a
PROGRAMS := $(BUILD)/tensorworkerd $(BUILD)/tensorworkerctl

compile = $(call quiet,CC)mkdir -p $(@D) && $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(1) -MD -MP -c -o $@ $<
link = $(call quiet,LINK)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(1) $(LIBS)

.PHONY: all library clean distclean FORCE
all: $(PROGRAMS)
library: $(LIBRARY)

# A target that needs more than the build does has one of tools/setup's groups installed first.
needs-%: FORCE
	@tools/setup $*

MISSING = { echo 'If something is missing, run tools/setup.' >&2; exit 1; }
configure: configure.ac
	@autoreconf && touch $@ || $(MISSING)
config.mk: configure mk/config.mk.in
	@if test -x config.status; then ./config.status --recheck -q && ./config.status -q; \
	else ./configure -q; fi || $(MISSING)

# Each is rewritten only when its text changes, which rebuilds what depends on it.
remember = @mkdir -p $(@D); echo '$(subst ',,$(1))' | cmp -s - $@ || echo '$(subst ',,$(1))' >$@
$(BUILD)/flags: FORCE
	$(call remember,$(CC) $(ALL_CPPFLAGS) $(filter-out -Werror,$(ALL_CFLAGS)) $(LDFLAGS))
$(BUILD)/objects: FORCE
	$(call remember,$(OBJECTS))

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: proto/%.proto
	$(call quiet,PROTOC)mkdir -p $(BUILD) && $(PROTOC_C) --c_out=$(BUILD) $<
$(BUILD)/proto/descriptors.inc: $(PROTOS)
	$(call quiet,PROTOC)mkdir -p $(@D) && $(PROTOC_C) --descriptor_set_out=$@.bin $^ && \
	od -An -v -tu1 $@.bin | sed 's/[0-9][0-9]*/&,/g' >$@
$(BUILD)/proto/%.o: $(BUILD)/proto/%.c $(BUILD)/flags | $(PROTO_HEADERS)
	$(call compile,-w)
$(BUILD)/%.o: %.c $(BUILD)/flags | $(PROTO_HEADERS)
	$(call compile,$(if $(filter %.isa.c,$<),$(VECTORIZE)))
# It calls into gRPC's objects, whose types the sanitizers cannot know.
$(BUILD)/%.o: %.cc $(BUILD)/flags
	$(call quiet,CXX)mkdir -p $(@D) && $(CXX) $(ALL_CPPFLAGS) $(CXX_LANGUAGE) $(CFLAGS) -MD -MP -c -o $@ $<
$(BUILD)/%.avx2.o: %.isa.c $(BUILD)/flags | $(PROTO_HEADERS)
	$(call compile,$(VECTORIZE) $(FLAGS_avx2))
$(BUILD)/%.avx512.o: %.isa.c $(BUILD)/flags | $(PROTO_HEADERS)
	$(call compile,$(VECTORIZE) $(FLAGS_avx512))

$(LIBRARY): $(OBJECTS) $(BUILD)/objects
	$(call quiet,AR)rm -f $@ && $(AR) qcsT $@ $(filter %.o,$^)
$(BUILD)/tensorworkerd: $(BUILD)/src/daemon/main.o $(LIBRARY)
	$(call link,$(if $(SANITIZE),,$(STATIC_GRPC)))
$(BUILD)/tensorworkerctl: $(BUILD)/src/ctl/main.o $(LIBRARY)
	$(link)

clean:
	rm -rf build
distclean: clean
	rm -rf autom4te.cache config.log config.mk config.status configure configure~

include $(wildcard mk/*.mk)
-include $(shell find $(addprefix $(BUILD)/,src proto tests bench) -name '*.d' 2>/dev/null)
