# make bench [ARGS="--json pull_scalar"]    the daemon's cost beside the stock server's

.PHONY: bench
bench: $(PROGRAMS)
	@$(TF_ENVIRONMENT) PYTHONPATH=tests/interop TF_CPP_MIN_LOG_LEVEL=2 \
	tools/tf-python bench/compare.py $(ARGS)
