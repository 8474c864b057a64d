# make install [DESTDIR=... prefix=... sysconfdir=... systemdunitdir=...]    and make uninstall
# make dist    build/tensorworker-VERSION.tar.gz, from the last commit
# make deb     a Debian package in build/, from the working tree
# make test-units      the installed units under a real systemd; part of make test
# make test-package    builds, installs and purges the package; slow, and needs root

sysusersdir ?= $(prefix)/lib/sysusers.d
completiondir ?= $(datadir)/bash-completion/completions
INSTALL ?= install

# One file knows where the configuration is, so only it is rebuilt when sysconfdir changes.
$(BUILD)/sysconfdir: FORCE
	$(call remember,$(sysconfdir))
$(BUILD)/src/daemon/reload.o: $(BUILD)/sysconfdir
$(BUILD)/src/daemon/reload.o: private ALL_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"'

# Installs the file $(1) as $(2), with paths filled in and the further sed options $(3).
install_text = sed -e 's|@bindir@|$(bindir)|g; s|@sbindir@|$(sbindir)|g; s|@VERSION@|$(VERSION)|g' \
	-e 's|@sysconfdir@|$(sysconfdir)|g' $(3) $(1) | $(INSTALL) -D -m 644 /dev/stdin '$(DESTDIR)$(2)'

# Both units come from one file, so they cannot drift apart.
PLAIN_UNIT = -e 's|@INSTANCE_TITLE@||; s|@CONFIG_OPTION@||; s|@FOLDER@|tensorworker|'
TEMPLATE_UNIT = -e 's|@INSTANCE_TITLE@| %i|; s|@FOLDER@|tensorworker-%i|' \
	-e 's|@CONFIG_OPTION@| --config $(sysconfdir)/tensorworker/%i.conf|'

.PHONY: install uninstall dist deb
install: $(PROGRAMS)
	$(INSTALL) -D $(BUILD)/tensorworkerd '$(DESTDIR)$(sbindir)/tensorworkerd'
	$(INSTALL) -D $(BUILD)/tensorworkerctl '$(DESTDIR)$(bindir)/tensorworkerctl'
	$(INSTALL) -d '$(DESTDIR)$(sysconfdir)/tensorworker'
	test -e '$(DESTDIR)$(sysconfdir)/tensorworker.conf' || \
		$(INSTALL) -m 644 etc/tensorworker.conf '$(DESTDIR)$(sysconfdir)'
	$(call install_text,systemd/tensorworkerd.service.in,$(systemdunitdir)/tensorworkerd.service,$(PLAIN_UNIT))
	$(call install_text,systemd/tensorworkerd.service.in,$(systemdunitdir)/tensorworkerd@.service,$(TEMPLATE_UNIT))
	$(call install_text,systemd/sysusers.conf,$(sysusersdir)/tensorworker.conf)
ifeq ($(DESTDIR),)
	-systemd-sysusers '$(sysusersdir)/tensorworker.conf'
endif
	$(call install_text,man/tensorworkerd.8,$(mandir)/man8/tensorworkerd.8)
	$(call install_text,man/tensorworkerctl.8,$(mandir)/man8/tensorworkerctl.8)
	$(call install_text,man/tensorworker.conf.5,$(mandir)/man5/tensorworker.conf.5)
	$(call install_text,completion/tensorworkerctl.bash,$(completiondir)/tensorworkerctl)
	ln -sf tensorworkerctl '$(DESTDIR)$(completiondir)/tensorworkerd'
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(docdir)/docs' docs/*.md docs/*.svg
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(docdir)/examples' $(wildcard examples/*.*)
	$(INSTALL) examples/run '$(DESTDIR)$(docdir)/examples'

# The configuration and the state stay.
uninstall:
	rm -f $(addprefix '$(DESTDIR)',$(sbindir)/tensorworkerd $(bindir)/tensorworkerctl \
		$(systemdunitdir)/tensorworkerd.service $(systemdunitdir)/tensorworkerd@.service \
		$(sysusersdir)/tensorworker.conf $(mandir)/man5/tensorworker.conf.5 \
		$(mandir)/man8/tensorworkerd.8 $(mandir)/man8/tensorworkerctl.8 \
		$(completiondir)/tensorworkerd $(completiondir)/tensorworkerctl \
		$(addprefix $(docdir)/,$(wildcard docs/*.md docs/*.svg examples/*)))

RELEASE := tensorworker-$(VERSION)

dist: configure
	mkdir -p build
	git archive --prefix=$(RELEASE)/ --add-file=configure -o build/$(RELEASE).tar.gz HEAD

# In a copy, since dpkg-buildpackage cleans the tree and writes into its parent.
deb: | needs-package
	rm -rf build/deb && mkdir -p build/deb/$(RELEASE)
	tar -c --exclude-vcs --exclude=./build --exclude=./local.mk --exclude='./config.*' . | \
		tar -x -C build/deb/$(RELEASE)
	cd build/deb/$(RELEASE) && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --no-sign --build=binary
	mv build/deb/*.deb build/ && rm -rf build/deb

.PHONY: test test-units test-package
test: test-units
test-units: $(PROGRAMS) | needs-system
	@rm -rf $(BUILD)/stage
	@$(MAKE) -s $(PROGRAMS:%=--old-file=%) install DESTDIR=$(BUILD)/stage prefix=/opt/tensorworker \
		sysconfdir=/etc systemdunitdir=/etc/systemd/system sysusersdir=/etc/sysusers.d
	@tests/system/test-units $(BUILD)/stage
test-package: deb
	tests/system/test-package build/tensorworker_$(VERSION)_*.deb
