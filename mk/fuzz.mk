# make fuzz [ONLY=kernels] [SECONDS_EACH=600] [FUZZ_OPTIONS=...]
#
# Runs the targets in tests/fuzz under libFuzzer. What they learn and find stays in build/fuzz.
# `make check` runs the same targets briefly, with no clang.

FUZZ_CC ?= clang
SECONDS_EACH ?= 600
FUZZ_SOURCES := $(filter-out tests/fuzz/test_% tests/fuzz/main.c,$(wildcard tests/fuzz/*.c))
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(BUILD)/%.o)
FUZZ_TARGETS = $(or $(ONLY),$(shell sed -n 's/^TARGET(\(.*\))/\1/p' tests/fuzz/targets.def))

$(BUILD)/tests/fuzz.a: $(FUZZ_OBJECTS)
	$(call quiet,AR)rm -f $@ && $(AR) qcsT $@ $^
$(BUILD)/fuzzer: $(BUILD)/tests/fuzz/main.o $(BUILD)/tests/fuzz.a $(BUILD)/tests/support.a $(LIBRARY)
	$(link) -fsanitize=fuzzer
$(BUILD)/tests/fuzz/test_seeded: %: %.o $(BUILD)/tests/fuzz.a $(BUILD)/tests/support.a $(LIBRARY)
	$(link) $(CHECK_LIBS)

.PHONY: fuzz fuzzer
fuzzer: | needs-fuzz
	@$(MAKE) --no-print-directory BUILD=build/fuzz CC='$(FUZZ_CC)' CXX='$(FUZZ_CC)' \
		SANITIZE=address,undefined DEVELOPER= CFLAGS='-g -w -fsanitize=fuzzer-no-link' build/fuzz/fuzzer
fuzz: fuzzer
	@for target in $(FUZZ_TARGETS); do \
		corpus=$(CURDIR)/build/fuzz/corpus/$$target && mkdir -p "$$corpus" && \
		FUZZ_TARGET=$$target FUZZ_CORPUS="$$corpus" build/fuzz/fuzzer -timeout=30 \
			-max_total_time=$(SECONDS_EACH) -artifact_prefix="$(CURDIR)/build/fuzz/$$target-" \
			$(FUZZ_OPTIONS) "$$corpus" || exit; \
	done
