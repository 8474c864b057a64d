# make ops-page        rewrites the list of ops in docs/ops.md from the kernel tables
# make test-ops-page   fails if that would change it

$(BUILD)/tools/list_ops: %: %.o $(LIBRARY)
	$(link)
$(BUILD)/ops.md: docs/ops.md $(BUILD)/tools/list_ops
	$(call quiet,GEN){ sed '/^<!-- make ops-page/q' $< && $(BUILD)/tools/list_ops; } >$@

.PHONY: ops-page test-ops-page
ops-page: $(BUILD)/ops.md
	@cp $< docs/ops.md
test: test-ops-page
test-ops-page: $(BUILD)/ops.md
	@diff -u docs/ops.md $< || { echo 'docs/ops.md is out of date: run `make ops-page`'; exit 1; }

-include $(wildcard $(BUILD)/tools/*.d)
