# make lint [FILES="src/base/map.c tools/setup"]    the linters, on everything or on those files
# make format [FILES=...]                           rewrites C files in the house style
#
# clang-tidy takes most of the time. It runs on every core, and again only on what has changed.

LINTED = $(or $(FILES),$(shell find .ci bench examples python src tests tools $(wildcard completion debian etc) \
	-type f ! -name '*.pyc'))
starting_with = $(shell awk 'FNR == 1 && /^\043!.*$(1)/ { print FILENAME } { nextfile }' $(LINTED))
LINTED_C = $(filter %.c %.cc %.h,$(LINTED))
LINTED_SHELL = $(sort $(filter %.sh %.bash,$(LINTED)) $(call starting_with,sh$$))
LINTED_PYTHON = $(sort $(filter %.py,$(LINTED)) $(call starting_with,python))
TYPED_PYTHON = $(filter-out tests/%,$(LINTED_PYTHON))
# Runs the command $(1) on the files $(2), if there are any.
lint_with = $(if $(2),$(call quiet,LINT)$(1) $(2),@:)

LINTERS := lint-format lint-includes lint-shell lint-python lint-types lint-tidy
.PHONY: lint format $(LINTERS)
lint: | needs-lint needs-test
	@$(MAKE) --no-print-directory --keep-going --output-sync \
		$(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc)) $(LINTERS)
format: | needs-lint
	@clang-format -i $(LINTED_C)

lint-format:
	$(call lint_with,clang-format --dry-run --Werror,$(LINTED_C))
lint-includes:
	$(call lint_with,tools/check-includes,$(filter src/%,$(LINTED_C)))
lint-shell:
	$(call lint_with,shellcheck,$(LINTED_SHELL))
lint-python:
	$(call lint_with,flake8,$(LINTED_PYTHON))
lint-types:
	$(call lint_with,mypy,$(TYPED_PYTHON))

ifneq ($(filter lint-tidy,$(MAKECMDGOALS)),)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/lint/%.tidy,$(filter %.c,$(LINTED_C))) \
	$(patsubst %.cc,$(BUILD)/lint/%.tidy,$(filter %.cc,$(LINTED_C)))
lint-tidy: $(TIDY_STAMPS)
	@:
-include $(TIDY_STAMPS:%=%.d)
endif

$(BUILD)/lint/%.tidy: %.c .clang-tidy | $(PROTO_HEADERS)
	$(call quiet,TIDY)mkdir -p $(@D) && $(CC) $(ALL_CPPFLAGS) -M -MP -MT $@ -MF $@.d $< && \
	clang-tidy --quiet $< -- -std=c11 $(ALL_CPPFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang mode=shallow && touch $@
$(BUILD)/lint/%.tidy: %.cc .clang-tidy
	$(call quiet,TIDY)mkdir -p $(@D) && clang-tidy --quiet $< -- $(CXX_LANGUAGE) $(ALL_CPPFLAGS) && touch $@
