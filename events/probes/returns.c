// SPDX-License-Identifier: GPL-2.0-only
#include <gelf.h>

#include "core/base/error.h"
#include "events/probes/locate.h"
#include "events/probes/returns.h"
#include "events/words.h"

/* These lists leave out leading underscores, and the "libc_" or "GI_" of glibc's aliases. */

/* They save their return address, look up their caller by it, or have none. */
static const char use_return_address[] =
	"setjmp sigsetjmp getcontext swapcontext setcontext start_context vfork clone clone3 "
	"dlopen dlmopen dlsym dlvsym backtrace mcount fentry__ start restore_rt";

/* Those of the C library that run the program's own code, which may throw. */
static const char call_back[] =
	"qsort qsort_r bsearch lfind lsearch tsearch tfind tdelete twalk twalk_r tdestroy ftw ftw64 "
	"nftw nftw64 scandir scandir64 scandirat glob glob64 dl_iterate_phdr pthread_once call_once "
	"pthread_exit exit start_main argp_parse raise gsignal kill pthread_kill";

/* Whichever library they come from, they neither throw nor run the program's code. */
static const char allocators[] =
	"malloc calloc realloc reallocarray free cfree memalign posix_memalign aligned_alloc valloc "
	"pvalloc mmap mmap64 munmap mremap brk sbrk";

static const char *plain_name(const char *name)
{
	name += strspn(name, "_");
	if (starts_with(name, "GI_") || starts_with(name, "libc_"))
		return plain_name(strchr(name, '_'));
	return name;
}

/* By any of its names, since a probe on an alias is a probe on it. */
static bool is_among(const struct binary *binary, const struct function *function,
		     const char *names)
{
	vec_for_each(alias, &binary->functions) {
		if (alias->code.start == function->code.start &&
		    has_word(names, plain_name(alias->name)))
			return true;
	}
	return false;
}

static bool never_throws(const struct binary *binary, const struct function *function)
{
	/* The mangled names of operator delete and delete[]. */
	return starts_with(function->name, "_Zdl") || starts_with(function->name, "_Zda") ||
	       is_among(binary, function, allocators);
}

static bool is_c_library(const struct binary *binary)
{
	return has_word("libc.so.6 libm.so.6 libpthread.so.0",
			binary_dynamic_string(binary, DT_SONAME, 0) ?: "");
}

static bool is_program(const struct binary *binary)
{
	GElf_Ehdr header;

	/* libc can be run too, but has a name to be linked by. */
	return !binary_dynamic_string(binary, DT_SONAME, 0) && gelf_getehdr(binary->elf, &header) &&
	       (header.e_type == ET_EXEC || binary_section(binary, ".interp", NULL));
}

static bool is_linked_to(const struct binary *program, const struct binary *library)
{
	const char *name = binary_dynamic_string(library, DT_SONAME, 0) ?: basename(library->path);
	const char *needed;

	for (size_t i = 0; (needed = binary_dynamic_string(program, DT_NEEDED, i)); i++) {
		if (strcmp(basename(needed), name) == 0)
			return true;
	}
	return false;
}

bool returns_may_be_unwound(struct probe_request *request, const struct binary *binary)
{
	const struct probe_scope *scope = request->scope;
	binary_vec programs = {};
	bool may;

	if (binary->unwinds || is_program(binary))
		return binary->unwinds;
	/* A C library's frames lie between those of its user, who is unknown without a target. */
	may = locate_files(request->binaries, scope, NULL, &programs);
	error_clear();
	/* Any PROGRAM has libc, and may be a shell that starts the real one. */
	vec_for_each(program, &programs)
		may |= (*program)->unwinds || (scope->program && (is_c_library(binary) ||
								  !is_linked_to(*program, binary)));
	for (size_t i = 0; !may && scope->pids && i < scope->pids->nr; i++)
		may = locate_is_mapped(scope->pids->items[i], "stdc++") ||
		      locate_is_mapped(scope->pids->items[i], "c++");
	vec_fini(&programs);
	return may;
}

int returns_plan(const struct binary *binary, const struct function *function, bool may_be_unwound,
		 address_vec *returns)
{
	bool uses_address = is_among(binary, function, use_return_address) ||
			    starts_with(function->name, "_Unwind_") ||
			    starts_with(function->name, "_dl_runtime_");
	int err;

	if (binary->is_go)
		return mp_error(
			ENOTSUP,
			"%s is a Go program, which moves its stacks and crashes on a return probe; probe the function's entry with uprobe:",
			binary->path);
	if (strstr(function->name, ".cold") ||
	    !instructions_frame_is_bare(binary, function->code.start))
		return mp_error(ENOTSUP, "%s is not entered by a call; probe a whole function",
				function->name);
	if (!uses_address && (!may_be_unwound || never_throws(binary, function)))
		return 0;
	err = instructions_find_returns(binary, function->code, returns);
	if (err != -ENOTSUP)
		return err;
	if (!uses_address && is_c_library(binary) && !is_among(binary, function, call_back))
		return 0;
	return mp_error(
		ENOTSUP,
		"a return probe on %s could crash the program, since %s; nor can its return instructions stand in, since it %s. Probe its entry with uprobe:, or the return of its caller",
		function->name,
		uses_address ? "it depends on its return address" : "an exception cannot pass one",
		error_message(err));
}
