# make bench [ARGS="--json pull_scalar"]    the daemon's cost beside stock's and a bare gRPC
#                                           server's, and without ARGS the three below too
# make bench-growth                         its cost at ten times the size
# make bench-memory [ARGS="--mib 1024"]     memory and stalls with a large model, beside stock
# make bench-programs [ARGS=--json]         the program cache beside a bare gRPC server

BENCHMARK = $(TF_ENVIRONMENT) PYTHONPATH=tests/support TF_CPP_MIN_LOG_LEVEL=2 tools/tf-python
FLOOR := $(BUILD)/bench/floor

$(FLOOR): $(FLOOR).o $(LIBRARY)
	$(call link,$(STATIC_GRPC))

.PHONY: bench bench-growth bench-memory bench-programs
bench: $(PROGRAMS) $(FLOOR)
	@$(BENCHMARK) bench/compare.py $(ARGS)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/growth.py && echo && $(BENCHMARK) bench/programs.py)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/memory.py)
bench-growth: $(PROGRAMS)
	@$(BENCHMARK) bench/growth.py
bench-memory: $(PROGRAMS)
	@$(BENCHMARK) bench/memory.py $(ARGS)
bench-programs: $(PROGRAMS) $(FLOOR)
	@$(BENCHMARK) bench/programs.py $(ARGS)
