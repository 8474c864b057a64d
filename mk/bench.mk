# make bench [ARGS="--json pull_scalar"]    the daemon's cost beside stock's and a bare gRPC
#                                           server's, and without ARGS the six below too
# make bench-locks                          the locks that a step takes
# make bench-growth                         its cost at ten times the size
# make bench-memory [ARGS="--mib 1024"]     memory and stalls with a large model, beside stock
# make bench-restart [ARGS="--mib 400"]     the pause that trainers see in a restart, beside stock
# make bench-programs [ARGS=--json]         the program cache beside a bare gRPC server
# make bench-bucket [ARGS="--mib 1024"]     a save to MinIO beside a plain upload; see tools/minio
# make bench-many                           100,000 variables and a million nodes, beside stock
# make bench-tables [ARGS=--json]           growing tables beside TFRA's; see tools/tfra-python
# make bench-stream                         100 million ids through a table of 1 GiB

BENCH_ENVIRONMENT = $(TF_ENVIRONMENT) PYTHONPATH=tests/support TF_CPP_MIN_LOG_LEVEL=2
BENCHMARK = $(BENCH_ENVIRONMENT) tools/tf-python
FLOOR := $(BUILD)/bench/floor
LOCK_COUNTER := $(BUILD)/bench/lock_counter.so

$(FLOOR): $(FLOOR).o $(LIBRARY)
	$(call link,$(STATIC_GRPC))

$(LOCK_COUNTER): bench/lock_counter.c $(BUILD)/flags
	$(call quiet,CC)mkdir -p $(@D) && $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -shared -fPIC -o $@ $<

BENCHMARKS := bench $(addprefix bench-,bucket growth locks many memory restart programs tables stream)
.PHONY: $(BENCHMARKS)
$(BENCHMARKS): | needs-tensorflow
bench: $(PROGRAMS) $(FLOOR) $(LOCK_COUNTER)
	@$(BENCHMARK) bench/compare.py $(ARGS)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/locks.py)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/growth.py && echo && $(BENCHMARK) bench/programs.py)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/memory.py && echo && $(BENCHMARK) bench/restart.py)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/bucket.py)
bench-locks: $(PROGRAMS) $(LOCK_COUNTER)
	@$(BENCHMARK) bench/locks.py
bench-many: $(PROGRAMS)
	@$(BENCHMARK) bench/many.py
bench-growth: $(PROGRAMS)
	@$(BENCHMARK) bench/growth.py
bench-memory: $(PROGRAMS)
	@$(BENCHMARK) bench/memory.py $(ARGS)
bench-restart: $(PROGRAMS)
	@$(BENCHMARK) bench/restart.py $(ARGS)
bench-programs: $(PROGRAMS) $(FLOOR)
	@$(BENCHMARK) bench/programs.py $(ARGS)
bench-bucket: $(PROGRAMS)
	@$(BENCHMARK) bench/bucket.py $(ARGS)
bench-tables: $(PROGRAMS)
	@$(BENCH_ENVIRONMENT) tools/tfra-python bench/tables.py $(ARGS)
bench-stream: $(PROGRAMS)
	@$(BENCHMARK) bench/stream.py $(ARGS)
