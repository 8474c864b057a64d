# One file knows where the configuration is, so only it is rebuilt when sysconfdir changes.
$(BUILD)/sysconfdir: FORCE
	$(call remember,$(sysconfdir))
$(BUILD)/src/daemon/reload.o: $(BUILD)/sysconfdir
$(BUILD)/src/daemon/reload.o: private ALL_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"'
