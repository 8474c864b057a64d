# make test            every test: the C tests and the three below, side by side under -j
# make test-kernels    each op, on stock TensorFlow and on the daemon
# make test-programs   whole TensorFlow programs, on stock tasks and on the daemon
# make test-services   the daemon as its clients and its operator see it
# make test-tfra TFRA=CHECKOUT   programs of real TFRA, which `make test` then includes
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

# The first use builds TFRA: see tools/tfra-python. ARGS names programs in tests/tfra/programs.
TFRA_PROGRAMS = $(filter-out %/common.py,$(wildcard $(patsubst %,tests/tfra/programs/%*.py,$(or $(ARGS),*))))
.PHONY: test-tfra
test: $(if $(TFRA),test-tfra)
test-tfra: $(PROGRAMS)
	@$(TF_ENVIRONMENT) TFRA='$(TFRA)' tools/tfra-python tests/support/run_program.py \
		$(or $(TFRA_PROGRAMS),$(error no program is called $(ARGS)))

# CI runs the next four under sanitizers, and the last two on release builds of gRPC.
.PHONY: test-drain test-concurrent test-buckets test-chosen test-wire

# The tests that stop the daemon in mid-work, ROUNDS times each, and those that restart it.
# ThreadSanitizer cannot see the locks around OpenSSL.
test-drain: $(PROGRAMS)
	@$(PYTEST) tests/daemon/test_drain.py tests/daemon/test_restart.py \
		--deselect tests/daemon/test_restart.py::test_over_tls

# The tests of steps that meet saves, restores, evictions and departing clients.
NEARLY_FULL := graph-huge graph-many strategy-table
test-concurrent: $(PROGRAMS)
	@$(PYTEST) $(patsubst %,tests/task/test_%.py,stalls departures) tests/eviction \
		$(NEARLY_FULL:%='tests/task/test_nearly_full.py::test_a_model_of_most_of_the_memory[%]')

# The tests of a store that fails.
test-buckets: $(PROGRAMS)
	@$(PYTEST) tests/storage/test_bucket_faults.py tests/storage/test_credentials.py

# A TensorFlow program for each role of the daemon.
CHOSEN := session_sync session_checkpoint session_master_graphs session_tables eager_strategy \
	eager_remote collective_ops coordination_agent
test-chosen: $(PROGRAMS)
	@$(PYTEST) $(CHOSEN:%='tests/programs/test_programs.py::test_program[%]')

# The tests that lean most on how gRPC behaves.
test-wire: $(PROGRAMS)
	@$(PYTEST) tests/rpc/test_access.py tests/transport/test_fusion_wire.py \
		tests/daemon/test_restart.py

$(BUILD)/bench/load: $(BUILD)/bench/load.o $(LIBRARY)
	$(call link,-lnghttp2)
test-services soak bench bench-locks: $(BUILD)/bench/load
$(BUILD)/bench/load.o: | needs-test

test-kernels test-programs test-services test-tfra soak: | needs-tensorflow

.PHONY: soak
soak: $(PROGRAMS)
	@SOAK_STEPS=1000000 $(PYTEST) -s tests/task/test_soak.py
