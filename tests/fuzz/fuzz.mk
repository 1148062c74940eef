# SPDX-License-Identifier: GPL-2.0-only
#
# Builds the libFuzzer targets of this folder. test_fuzzers.py runs them.

FUZZ_SECONDS ?= 30
FUZZERS := $(patsubst tests/%.c,$(O)/%,$(subst /fuzz/,/fuzzers/,$(wildcard tests/fuzz/*.c)))
FUZZED := O=build/fuzz CC=$(CLANG) \
	CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'

.PHONY: fuzz fuzzers
fuzz:
	@$(PACKAGES) install build fuzz
	@$(MAKE) $(FUZZED) fuzzers
	@$(MAKE) build/workloads/watched build/workloads/cache
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTHON) -m pytest -c tests/pytest.ini -n $$(nproc) -rP \
		$(PYTEST_FLAGS) tests/fuzz

fuzzers: $(FUZZERS)

# gcc cannot instrument code for libFuzzer. In the sanitized build, only the target has coverage.
$(O)/fuzzers/%.o: tests/fuzz/%.c Makefile | $(GENERATED_HEADERS) $(LIBPERF_HEADERS)
	@echo "  CC      $<"
	@mkdir -p $(@D)
	@$(CLANG) $(COMPILE_FLAGS) $(if $(filter $(CLANG),$(CC)),$(CFLAGS),-O1 -fsanitize=fuzzer-no-link) \
		-MD -MP -c -o $@ $<

$(FUZZERS): %: %.o $(O)/libmemprof.a $(LIBPERF)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(O)/libmemprof.a $(LINK_LIBRARIES) \
		$$($(CLANG) -print-file-name=libclang_rt.fuzzer-$$(uname -m).a) -lstdc++

-include $(FUZZERS:=.d)
