# make test            every test: the C tests and the three below, side by side under -j
# make test-kernels    each op, on stock TensorFlow and on the daemon
# make test-programs   whole TensorFlow programs, on stock tasks and on the daemon
# make test-services   the daemon as its clients and its operator see it
# make soak            a million steps amid trouble
#
# ARGS goes to pytest, as in `make test-kernels ARGS="-k gather"`.

TENSORWORKERD ?= $(abspath $(BUILD))/tensorworkerd
TF_ENVIRONMENT = TENSORWORKERD='$(TENSORWORKERD)' TSAN_OPTIONS='$(TSAN_OPTIONS) abort_on_error=1' \
	ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1
PYTEST = $(TF_ENVIRONMENT) tools/tf-python -m pytest -q $(ARGS)

.PHONY: test test-kernels test-programs test-services
test: test-programs test-services test-kernels check
test-kernels: $(PROGRAMS)
	@$(PYTEST) tests/kernels
test-programs: $(PROGRAMS)
	@$(PYTEST) tests/programs/test_programs.py tests/programs/test_tf215.py
test-services: $(PROGRAMS)
	@$(PYTEST) tests --ignore=tests/kernels --ignore=tests/programs/test_programs.py \
		--ignore=tests/programs/test_tf215.py

# CI runs the next three under sanitizers, and the last with the newest gRPC.
.PHONY: test-drain test-concurrent test-chosen test-smoke

# The tests that stop the daemon in mid-work, ROUNDS times each.
test-drain: $(PROGRAMS)
	@$(PYTEST) tests/daemon/test_drain.py

# The tests of steps that meet saves, restores and departing clients.
test-concurrent: $(PROGRAMS)
	@$(PYTEST) $(patsubst %,tests/task/test_%.py,nearly_full stalls departures)

# A TensorFlow program for each role of the daemon.
CHOSEN := session_sync session_checkpoint session_master_graphs session_tables eager_strategy \
	eager_remote collective_ops coordination_agent
test-chosen: $(PROGRAMS)
	@$(PYTEST) $(CHOSEN:%='tests/programs/test_programs.py::test_program[%]')

test-smoke: check test-chosen
	@$(PYTEST) tests/rpc/test_access.py tests/transport/test_fusion_wire.py

$(BUILD)/bench/load: $(BUILD)/bench/load.o $(LIBRARY)
	$(call link,-lnghttp2)
test-services soak bench: $(BUILD)/bench/load

.PHONY: soak
soak: $(PROGRAMS)
	@SOAK_STEPS=1000000 $(PYTEST) -s tests/task/test_soak.py
