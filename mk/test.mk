# make test            every test: the C tests and the three below, side by side under -j
# make test-kernels    each op, on stock TensorFlow and on the daemon
# make test-programs   whole TensorFlow programs, on stock tasks and on the daemon
# make test-services   the daemon as its clients and its operator see it
# make soak            a million steps amid trouble
#
# ARGS goes to pytest, as in `make test-kernels ARGS="-k gather"`.

TENSORWORKERD ?= $(abspath $(BUILD))/tensorworkerd
TF_ENVIRONMENT = TENSORWORKERD='$(TENSORWORKERD)'
PYTEST = $(TF_ENVIRONMENT) tools/tf-python -m pytest -q $(ARGS)

.PHONY: test test-kernels test-programs test-services
test: test-programs test-services test-kernels check
test-kernels: $(PROGRAMS)
	@$(PYTEST) tests/kernels
test-programs: $(PROGRAMS)
	@$(PYTEST) tests/programs/test_programs.py
test-services: $(PROGRAMS)
	@$(PYTEST) tests --ignore=tests/kernels --ignore=tests/programs/test_programs.py

# The tests that stop the daemon in mid-work, ROUNDS times each. CI runs them under each sanitizer.
.PHONY: test-drain
test-drain: $(PROGRAMS)
	@TSAN_OPTIONS="$(TSAN_OPTIONS)" $(PYTEST) tests/daemon/test_drain.py

# The tests of steps that meet saves, restores and departing clients. CI runs them under TSan.
.PHONY: test-concurrent
test-concurrent: $(PROGRAMS)
	@TSAN_OPTIONS="$(TSAN_OPTIONS)" $(PYTEST) \
		$(patsubst %,tests/task/test_%.py,nearly_full stalls departures)

$(BUILD)/bench/load: $(BUILD)/bench/load.o $(LIBRARY)
	$(call link,-lnghttp2)
test-services soak bench: $(BUILD)/bench/load

.PHONY: soak
soak: $(PROGRAMS)
	@SOAK_STEPS=1000000 $(PYTEST) -s tests/task/test_soak.py
