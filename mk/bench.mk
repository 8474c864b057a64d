# make bench [ARGS="--json pull_scalar"]    the daemon's cost beside the stock server's, and
#                                           without ARGS the one below too
# make bench-programs [ARGS=--json]         the program cache beside a bare gRPC server

BENCHMARK = $(TF_ENVIRONMENT) PYTHONPATH=tests/interop TF_CPP_MIN_LOG_LEVEL=2 tools/tf-python
FLOOR := $(BUILD)/bench/floor

$(FLOOR): $(FLOOR).o $(LIBRARY)
	$(call link,$(STATIC_GRPC))

.PHONY: bench bench-programs
bench: $(PROGRAMS) $(FLOOR)
	@$(BENCHMARK) bench/compare.py $(ARGS)
	@$(if $(ARGS),:,echo && $(BENCHMARK) bench/programs.py)
bench-programs: $(PROGRAMS) $(FLOOR)
	@$(BENCHMARK) bench/programs.py $(ARGS)
