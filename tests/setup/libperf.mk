# SPDX-License-Identifier: GPL-2.0-only
#
# libperf is the system's where there is one. Debian 12 has none, so it is built from the
# distribution's linux-source package, or from the archive that LINUX_SOURCE names.

ifeq ($(shell $(PKG_CONFIG) --exists libperf 2>/dev/null && echo found),found)

LIBPERF_INCLUDE = $(call system_includes,libperf)
LIBPERF_LIBS = $(shell $(PKG_CONFIG) --libs libperf)

else

LINUX_SOURCE ?= $(lastword $(sort $(wildcard /usr/src/linux-source-*.tar.xz)))
LINUX_TOOLS := build/linux/tools
LIBPERF_HEADERS := build/linux/unpacked
LIBPERF := $(O)/libperf/libperf.a
LIBPERF_INCLUDE := -isystem $(LINUX_TOOLS)/lib/perf/include
LIBPERF_LIBS := $(LIBPERF) $(O)/libperf/libapi.a

$(LIBPERF_HEADERS):
	@echo "  UNPACK  libperf from $(LINUX_SOURCE)"
	@mkdir -p $(@D)
	@tar -xf $(LINUX_SOURCE) -I 'xz -T0' -C $(@D) --no-same-owner --strip-components=1 --wildcards \
		--no-wildcards-match-slash $(addprefix '*/tools/,$(addsuffix ',arch build include lib scripts))
	@touch $@

# The kernel's build system would pick up this one's variables.
$(LIBPERF): $(LIBPERF_HEADERS)
	@echo "  MAKE    $@"
	@mkdir -p $(@D)
	@for library in api perf; do \
		env -i PATH="$$PATH" make -s -C $(LINUX_TOOLS)/lib/$$library CC="$(CC)" \
			LD="$$($(CC) -print-prog-name=ld)" WERROR=0 EXTRA_CFLAGS=-w \
			ARCH=$$($(CC) -dumpmachine | cut -d- -f1 | sed s/aarch64/arm64/) \
			OUTPUT=$(abspath $(@D))/ $(abspath $(@D))/lib$$library.a >/dev/null || exit 1; \
	done

endif
