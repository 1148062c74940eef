# SPDX-License-Identifier: GPL-2.0-only
#
#   make         build build/memprof; installs nothing
#   make demo    install what the build lacks, build, and find the fault in a bundled program
#   make install, make uninstall, make deb, make portable: see Documentation/install.md
#   make check   run the unit tests and the quick tests of the host, on the plain build
#   make test    install what the tests lack, and run them all
#   make lint    format, lint and -Werror checks
#   make distro RELEASE=trixie   run make demo and make test in a fresh root of that Debian release
#   make bench   measure speed and memory beside the peers
#   make fuzz    fuzz each parser for FUZZ_SECONDS

VERSION := 0.2.0

# O is the folder of one variant: the plain build, the sanitized one, or the one for arm64.
O       ?= build
CLANG   ?= clang
# Ubuntu's command only starts the version of the running kernel, which may not be installed.
BPFTOOL ?= $(firstword $(shell ls -vr /usr/lib/linux-tools/*/bpftool 2>/dev/null; command -v bpftool) \
	$(wildcard /usr/sbin/bpftool) bpftool)
BISON   ?= bison
FLEX    ?= flex
PYTHON  ?= /usr/bin/python3
PROTOC  ?= protoc
PKG_CONFIG ?= pkg-config
CFLAGS  ?= -O2 -g -flto=auto
PACKAGES := tests/setup/packages

MAKEFLAGS += --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all requirements program demo test lint format bench clean

all:
	@$(PACKAGES) check build
	@$(MAKE) requirements
	@$(MAKE) program

demo:
	@$(PACKAGES) install build
	@$(MAKE) requirements
	@$(MAKE) program $(O)/workloads/ailing $(O)/workloads/phases
	$(O)/memprof why --duration 4 -- $(O)/workloads/ailing cache 20 8 60
	$(O)/memprof mem-window -i 500 -- $(O)/workloads/phases

clean:
	rm -rf build

LIBRARIES := libtraceevent libtracefs libbpf libdw libelf uuid zlib libzstd libprotobuf-c capstone \
	json-c
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wno-unused-parameter \
	-Wno-missing-field-initializers $(if $(WERROR),-Werror)
# Intel PT is decoded only where libipt exists.
LIBIPT := $(if $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null)),-lipt)
# Debian keeps demangle.h in a folder of its own, and Fedora does not.
LIBIBERTY_INCLUDE := -idirafter /usr/include/libiberty
system_includes = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null))
COMPILE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DMEMPROF_BUILT_IN -DMEMPROF_VERSION='"$(VERSION)"' -iquote . -Iinclude \
	-isystem $(O)/generated $(LIBPERF_INCLUDE) $(LIBIBERTY_INCLUDE) $(call system_includes,$(LIBRARIES)) \
	$(if $(LIBIPT),-DHAVE_LIBIPT) -pthread -fvisibility=hidden $(WARNINGS) $(CPPFLAGS)
LINK_LIBRARIES = $(LIBPERF_LIBS) $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -liberty -lunistring -lcsv \
	$(LIBIPT) -lm -pthread

# All that the build needs from the system. The .mk files add to it.
REQUIREMENTS = $(LIBRARIES:%=pkg-config:%) header:csv.h header:unistr.h header:demangle.h \
	header:perfmon/pfmlib.h $(if $(LIBIPT),header:intel-pt.h) \
	$(addprefix tool:,$(firstword $(CC)) $(PKG_CONFIG) $(CLANG) $(BPFTOOL) $(BISON) $(FLEX) $(PROTOC) protoc-gen-c)

requirements:
	@PKG_CONFIG='$(PKG_CONFIG)' COMPILE='$(CC) $(LIBIBERTY_INCLUDE) $(CPPFLAGS)' \
		tests/setup/requirements $(REQUIREMENTS)

BPF_SOURCES := $(shell find core profilers -name '*.bpf.c')
SOURCES := $(filter-out $(BPF_SOURCES) core/packaging/% $(if $(LIBIPT),,%.ipt.c), \
	$(sort $(shell find core events expr profilers -name '*.c')))
generated_from = $(patsubst %$(1),$(O)/generated/%$(2),$(shell find core events expr profilers -name '*$(1)'))
GENERATED := $(call generated_from,.y,.c) $(call generated_from,.l,.c) \
	$(call generated_from,.proto,.pb-c.c)
GENERATED_HEADERS := $(call generated_from,.y,.h) $(call generated_from,.proto,.pb-c.h) \
	$(call generated_from,.bpf.c,.skel.h) $(O)/generated/expr/syscall_names.h
OBJECTS := $(SOURCES:%.c=$(O)/objects/%.o) $(GENERATED:$(O)/%.c=$(O)/objects/%.o)

include tests/setup/linux_libraries.mk

# Each file or folder of plugins/ but the example is a shared object. They are loaded into other
# programs, so they take none of a variant's sanitizers.
PLUGINS := $(filter-out example,$(basename $(notdir $(wildcard plugins/*))))
PLUGIN_FLAGS = -std=gnu11 -D_GNU_SOURCE -iquote . -Iinclude -O2 -g -fPIC -fvisibility=hidden \
	$(LIBPERF_INCLUDE) $(WARNINGS) $(CPPFLAGS)

program: $(O)/memprof $(O)/pt_flame $(PLUGINS:%=$(O)/lib/memprof/%.so)

$(O)/pt_flame: | $(O)/memprof
	@ln -sf memprof $@

.SECONDEXPANSION:
$(O)/lib/memprof/%.so: $$(wildcard plugins/$$*.c plugins/$$*/*) Makefile | $(LIBPERF_HEADERS)
	@echo "  LINK    $@"
	@mkdir -p $(@D)
	@$(CC) $(PLUGIN_FLAGS) $($*_FLAGS) $(LDFLAGS) -shared -o $@ $(filter %.c,$^) $($*_LIBRARIES)

$(O)/memprof: $(OBJECTS) $(LIBPERF)
	@echo "  LINK    $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--export-dynamic-symbol='mp_*' -o $@ $(OBJECTS) $(LINK_LIBRARIES)

$(O)/objects/%.o: %.c Makefile | $(GENERATED_HEADERS) $(LIBPERF_HEADERS)
	@echo "  CC      $<"
	@mkdir -p $(@D)
	@$(CC) $(COMPILE_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(O)/objects/generated/%.o: $(O)/generated/%.c Makefile | $(GENERATED_HEADERS)
	@echo "  CC      $<"
	@mkdir -p $(@D)
	@$(CC) $(COMPILE_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(O)/generated/%.c $(O)/generated/%.h: %.y
	@echo "  BISON   $<"
	@mkdir -p $(@D)
	@$(BISON) -Wall $(if $(WERROR),-Werror) -d -o $(O)/generated/$*.c $<

$(O)/generated/%.c: %.l
	@echo "  FLEX    $<"
	@mkdir -p $(@D)
	@$(FLEX) -o $@ $<

$(O)/generated/%.pb-c.c $(O)/generated/%.pb-c.h: %.proto
	@echo "  PROTOC  $<"
	@mkdir -p $(@D)
	@$(PROTOC) --c_out=$(O)/generated $<

# The system calls of the architecture that $(CC) builds for. Two of the macros are not calls.
$(O)/generated/expr/syscall_names.h: Makefile
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) -E -dM -include asm/unistd.h -xc /dev/null -o $@.macros
	@sed -nE '/__NR_(syscalls|arch_specific_syscall) /d; s/^#define __NR_(\w+) .*/[__NR_\1] = "\1",/p' \
		$@.macros > $@

# The BPF programs take the kernel's public headers from wherever $(CC) finds them.
BPF_FLAGS = -std=gnu11 -target bpf -O2 -g -iquote . -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror) $(LIBBPF_INCLUDE) $(call system_includes,$(filter libbpf,$(LIBRARIES))) \
	-D__TARGET_ARCH_$(if $(findstring aarch64,$(shell $(CC) -dumpmachine)),arm64,x86 -D__x86_64__) \
	$(addprefix -idirafter ,$(shell $(CC) $(CPPFLAGS) -E -Wp,-v -xc /dev/null 2>&1 | grep '^ /'))

$(O)/objects/%.bpf.o: %.bpf.c Makefile | $(LIBBPF)
	@echo "  BPF     $<"
	@mkdir -p $(@D)
	@$(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.dwarf $<
	@$(BPFTOOL) gen object $@ $@.dwarf

$(O)/generated/%.skel.h: $(O)/objects/%.bpf.o
	@mkdir -p $(@D)
	@$(BPFTOOL) gen skeleton $< name $(notdir $*)_bpf > $@

include $(sort $(shell find core plugins profilers -name '*.mk'))
include tests/tests.mk
include tests/fuzz/fuzz.mk

-include $(shell find $(O)/objects -name '*.d' 2>/dev/null)
