# SPDX-License-Identifier: GPL-2.0-only
#
# The rules behind make portable.

PORTABLE := $(O)/memprof-portable.tar.gz
PORTABLE_SOURCE := core/packaging/portable
PORTABLE_PARTS := $(addprefix $(O)/portable/,launcher audit.so preload.so)
WITHOUT_LIBC := -nostdlib -ffreestanding -fno-stack-protector -fno-tree-loop-distribute-patterns \
	-Wl,-z,defs,-z,noexecstack

.PHONY: portable
portable:
	@$(PACKAGES) install build portable
	@$(MAKE) requirements
	@$(MAKE) $(PORTABLE)

# The optimizer would put addresses into tables of constants, which need relocations.
$(O)/portable/launcher: PART_FLAGS := $(WITHOUT_LIBC) -fPIE -static-pie -O0
$(O)/portable/audit.so: PART_FLAGS := $(WITHOUT_LIBC) -shared
$(O)/portable/preload.so: PART_FLAGS := -shared

$(PORTABLE_PARTS): $(PORTABLE_SOURCE)/$$(basename $$(@F)).c $(PORTABLE_SOURCE)/handover.h \
		$(PORTABLE_SOURCE)/portable.mk core/lib/freestanding/system_call.h
	@echo "  LINK    $@"
	@mkdir -p $(@D)
	@$(CC) $(PLUGIN_FLAGS) $(PART_FLAGS) -o $@ $<

$(PORTABLE): $(O)/memprof $(PLUGINS:%=$(O)/lib/memprof/%.so) $(PORTABLE_PARTS) README.md \
		$(shell find Documentation include core/packaging -type f)
	@CC='$(CC)' DYGRAPHS='$(DYGRAPHS)' LINUX_SOURCE='$(if $(LIBPERF),$(LINUX_SOURCE))' \
		GENERATORS='$(BISON) $(FLEX) $(BPFTOOL) $(ESBUILD)' \
		$(PORTABLE_SOURCE)/pack $@ $(O) $(VERSION) $(PLUGINS)
