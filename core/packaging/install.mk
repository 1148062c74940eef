# SPDX-License-Identifier: GPL-2.0-only
#
# The rules behind make install, make uninstall and make deb.

PREFIX     ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/ /,$(PREFIX)),,$(PREFIX))/etc
DEB_FOLDER ?= $(O)
# What writes the man pages. A cross build cannot run here, so it needs a native one.
MAN_WRITER ?= $(O)/memprof

.PHONY: install uninstall deb
# Through the environment, a path may have any character.
install uninstall deb: export DESTDIR := $(DESTDIR)
install uninstall deb: export PREFIX := $(PREFIX)
install uninstall deb: export SYSCONFDIR := $(SYSCONFDIR)
install deb: export MAN_WRITER := $(MAN_WRITER)

install: all
	@core/packaging/install $(O) $(VERSION) $(PLUGINS)

uninstall:
	@core/packaging/uninstall

deb: all
	@CC='$(CC)' core/packaging/deb '$(DEB_FOLDER)' $(O) $(VERSION) $(PLUGINS)
