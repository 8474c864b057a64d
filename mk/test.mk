# make test            every test: the C tests and the two below, side by side under -j
# make test-kernels    each op, on stock TensorFlow and on the daemon
# make test-programs   whole TensorFlow programs, the example and the wire schema
#
# ARGS goes to pytest, as in `make test-kernels ARGS="-k gather"`.

TENSORWORKERD ?= $(abspath $(BUILD))/tensorworkerd
TF_ENVIRONMENT = TENSORWORKERD='$(TENSORWORKERD)'
PYTEST = $(TF_ENVIRONMENT) tools/tf-python -m pytest -q $(ARGS)

.PHONY: test test-kernels test-programs
test: test-programs test-kernels check
test-kernels: $(PROGRAMS)
	@$(PYTEST) tests/interop/kernels
test-programs: $(PROGRAMS)
	@$(PYTEST) tests/interop --ignore=tests/interop/kernels

# The tests that stop the daemon in mid-work, ROUNDS times each. CI runs them under each sanitizer.
.PHONY: test-drain
test-drain: $(PROGRAMS)
	@TSAN_OPTIONS="$(TSAN_OPTIONS)" $(PYTEST) tests/interop/test_drain.py

$(BUILD)/bench/load: $(BUILD)/bench/load.o $(LIBRARY)
	$(link)
test-programs soak bench: $(BUILD)/bench/load

.PHONY: soak
soak: $(PROGRAMS)
	@SOAK_STEPS=1000000 $(PYTEST) -s tests/interop/test_soak.py
