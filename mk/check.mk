# The C tests. Each tests/**/test_NAME.c is one program, which defines test_suite(). Those under
# tests/daemon run the real binaries. `make check ONLY=tensor` runs those whose path has the word.

TEST_SOURCES := $(sort $(shell find tests/unit tests/daemon tests/fuzz -name 'test_*.c' -path '*$(ONLY)*'))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
TEST_RUNS := $(TEST_PROGRAMS:%=%.run)
TSAN_OPTIONS := suppressions=$(CURDIR)/tests/support/tsan.supp halt_on_error=1

$(BUILD)/tests/support.a: $(TEST_SUPPORT)
	$(call quiet,AR)rm -f $@ && $(AR) qcsT $@ $^
$(filter-out $(BUILD)/tests/fuzz/%,$(TEST_PROGRAMS)): %: %.o $(BUILD)/tests/support.a $(LIBRARY)
	$(link) $(CHECK_LIBS)

.PHONY: check check-programs $(TEST_RUNS)
check-programs: $(PROGRAMS) $(TEST_PROGRAMS)
check: $(TEST_RUNS)
$(filter $(BUILD)/tests/daemon/%,$(TEST_RUNS)): $(PROGRAMS)
$(TEST_RUNS): %.run: %
	@TENSORWORKER_BUILD=$(abspath $(BUILD)) TSAN_OPTIONS="$(TSAN_OPTIONS)" $<
