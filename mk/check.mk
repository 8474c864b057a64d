# The C tests. Each tests/*/test_NAME.c is one program, which defines test_suite().
# `make check ONLY=tensor` runs those whose path has the word.

TEST_SOURCES := $(sort $(shell find tests -name 'test_*.c' -path '*$(ONLY)*' \
	$(if $(filter -DWITHOUT_CORK,$(DEPS_CFLAGS)),! -name test_cork.c)))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
TEST_RUNS := $(TEST_PROGRAMS:%=%.run)
TSAN_OPTIONS := suppressions=$(CURDIR)/tests/support/tsan.supp halt_on_error=1

$(BUILD)/tests/support.a: $(TEST_SUPPORT)
	$(call quiet,AR)rm -f $@ && $(AR) qcsT $@ $^
$(filter-out $(BUILD)/tests/fuzz/%,$(TEST_PROGRAMS)): %: %.o $(BUILD)/tests/support.a $(LIBRARY)
	$(link) $(CHECK_LIBS)

.PHONY: check check-programs check-tables $(TEST_RUNS)
check-programs: $(PROGRAMS) $(TEST_PROGRAMS)
check: $(TEST_RUNS)
check-tables: $(filter $(BUILD)/tests/table/% $(BUILD)/tests/eviction/%,$(TEST_RUNS))
$(TEST_RUNS): %.run: % $(PROGRAMS)
	@TENSORWORKER_BUILD=$(abspath $(BUILD)) TSAN_OPTIONS="$(TSAN_OPTIONS)" $<
