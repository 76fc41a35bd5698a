# What is installed beside the program, and the Debian package and the archive of all that
# `make install` installs.
DEB_PACKAGES := dpkg-dev binutils
DIST_PACKAGES := binutils ncurses-bin
TEST_PACKAGES += $(DEB_PACKAGES) $(DIST_PACKAGES) git man-db bash-completion systemd strace

VERSION := $(shell sed -n 's/^.define VERSION "\(.*\)"/\1/p' user/version.h)
DOC = $(PREFIX)/share/doc/allocprof
DEB_ROOT = $(abspath $(BUILD))/deb/debian/allocprof
DIST_NAME := allocprof-$(VERSION)-linux-$(ARCH)
DIST_ROOT = $(abspath $(BUILD))/dist/$(DIST_NAME)
# It is opened when DEBUGINFOD_URLS is set.
OPENED_LIBRARIES := libdebuginfod.so.1
# $(call install_filled,TEMPLATE,PATH BELOW PREFIX)
install_filled = sed 's|@PREFIX@|$(PREFIX)|' $(1) | \
	install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/$(2)

all: $(BUILD)/package/allocprof.1 $(BUILD)/package/allocprof.bash

$(BUILD)/fill_template: $(BUILD)/user/package/fill_template.o $(BUILD)/allocprof
	@$(CC) $(CFLAGS) $< $(filter-out %/main.o,$(OBJECTS)) $(USER_LIBS) -o $@

$(BUILD)/package/%: user/package/%.in $(BUILD)/fill_template
	@mkdir -p $(@D) && $(BUILD)/fill_template $< > $@

.PHONY: install-extras deb dist
install: install-extras
INSTALLED += $(addprefix $(PREFIX)/,share/man/man1/allocprof.1 lib/systemd/system/allocprof.service \
	share/bash-completion/completions/allocprof) \
	$(addprefix $(DOC)/,README.md $(wildcard docs/*.*) examples/fleet \
		$(patsubst examples/%,%,$(wildcard examples/fleet/*)))
INSTALLED_FOLDERS += $(addprefix $(DOC)/,docs examples fleet) $(DOC)

install-extras: all
	$(call install_filled,$(BUILD)/package/allocprof.1,share/man/man1/allocprof.1)
	$(call install_filled,user/package/allocprof.service.in,lib/systemd/system/allocprof.service)
	install -D -m 644 $(BUILD)/package/allocprof.bash \
		$(DESTDIR)$(PREFIX)/share/bash-completion/completions/allocprof
	install -D -m 644 -t $(DESTDIR)$(DOC) README.md
	install -D -m 644 -t $(DESTDIR)$(DOC)/docs docs/*.*
	install -D -m 644 -t $(DESTDIR)$(DOC)/fleet examples/fleet/*
	install -d $(DESTDIR)$(DOC)/examples && ln -sfn ../fleet $(DESTDIR)$(DOC)/examples/fleet

deb: all
	@missing=$(call missing,$(DEB_PACKAGES)); \
	[ -z "$$missing" ] || { echo "missing packages; run: sudo apt-get install" $$missing; exit 1; }
	@rm -rf $(BUILD)/deb
	@umask 022 && $(MAKE) -s install PREFIX=/usr DESTDIR=$(DEB_ROOT) \
		PYTHONDIR=/usr/lib/python3/dist-packages
	@$(giving_back) user/package/deb.sh $(DEB_ROOT) $(VERSION) $(abspath $(BUILD))

# Not -static-pie, which crashes if LDFLAGS has an -rpath.
$(BUILD)/launcher: user/package/launcher.c | $(BUILD)/.gitignore
	@echo "  CC    $<"
	@$(CC) -D_GNU_SOURCE $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -static $< -o $@

# The unit and the manual page expect the archive in /opt/allocprof; the program runs anywhere.
dist: all $(BUILD)/launcher
	@rm -rf $(BUILD)/dist
	@umask 022 && $(MAKE) -s install PREFIX=/opt/allocprof DESTDIR=$(abspath $(BUILD))/dist \
		PYTHONDIR=/opt/allocprof/lib/python
	@mv $(BUILD)/dist/opt/allocprof $(DIST_ROOT)
	@$(giving_back) user/package/dist.sh $(DIST_ROOT) $(BUILD)/launcher \
		$(BUILD)/$(DIST_NAME).tar.gz $(OPENED_LIBRARIES)
	@echo "  PACK  $(BUILD)/$(DIST_NAME).tar.gz"
