// SPDX-License-Identifier: GPL-2.0-only
/* Probes on the functions of a program or library. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>

#include "core/lib/base/error.h"
#include "core/lib/base/suggest.h"
#include "core/lib/base/words.h"
#include "core/lib/symbols/demangle.h"
#include "events/probes/instructions.h"
#include "events/probes/probe.h"

struct match {
	struct function function;
	char *name; /* for its records */
};

typedef VEC(struct match) match_vec;

static void matches_fini(match_vec *matches)
{
	vec_for_each(match, matches)
		free(match->name);
	vec_fini(matches);
}

/* The compiler's fragments and variants of a function do not get its arguments. */
static bool is_derived(const char *name)
{
	return strstr(name, ".cold") || strstr(name, ".part.") || strstr(name, ".isra.") ||
	       strstr(name, ".constprop.");
}

/* Demangles @name with its parameters if the user typed parameters. The caller frees the result. */
static char *name_as_typed(const struct probe_spec *spec, const char *name)
{
	/* Without parameters, the name of a call operator still has parentheses. */
	bool has_parameters =
		strchr(spec->function, '(') && !ends_with(spec->function, "operator()");

	if (is_derived(name))
		return NULL;
	return symbol_demangle(name, has_parameters ? DEMANGLE_FULL : DEMANGLE_NAME);
}

static int add_if_matching(match_vec *matches, const struct probe_spec *spec,
			   const struct function *function)
{
	auto_free char *readable = name_as_typed(spec, function->name);
	struct match *match;

	if (!probe_spec_matches(spec, function->name) &&
	    !(readable && probe_spec_matches(spec, readable)))
		return 0;
	if (spec->is_glob && strstr(function->name, ".cold"))
		return 0;
	match = vec_add(matches);
	if (!match)
		return -ENOMEM;
	match->function = *function;
	match->name = strdup(spec->is_glob ? readable ?: function->name : spec->function);
	return match->name ? 0 : -ENOMEM;
}

static int find_matches(match_vec *matches, const struct probe_spec *spec,
			const struct binary *binary)
{
	int err = 0;

	vec_for_each(function, &binary->functions)
		err = err ?: add_if_matching(matches, spec, function);
	return err;
}

/* Of the names for one address, the plainest comes first. */
static int compare_matches(const void *left, const void *right)
{
	const struct match *a = left, *b = right;
	int order = COMPARE(a->function.code.start, b->function.code.start);

	order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	order = order ?: COMPARE(strlen(a->name), strlen(b->name));
	return order ?: strcmp(a->name, b->name);
}

/* One call would give a record for each alias. */
static void drop_aliases(match_vec *matches)
{
	size_t kept = 0;

	vec_sort(matches, compare_matches);
	vec_for_each(match, matches) {
		if (kept &&
		    matches->items[kept - 1].function.code.start == match->function.code.start)
			free(match->name);
		else
			matches->items[kept++] = *match;
	}
	matches->nr = kept;
}

/* Go's own table of functions, which stripping leaves, is not read. */
static int check_go_symbols(const struct binary *binary)
{
	if (!binary->is_go || binary_symbol(binary, "runtime.main"))
		return 0;
	return mp_usage_error(
		"%s is a Go program without a symbol table, which probes need; build it without -ldflags=-s, and do not strip it",
		binary->path);
}

static int no_such_function(const struct probe_spec *spec, const struct binary *binary)
{
	struct suggestion suggestion = { .typed = spec->function };

	if (binary_imports(binary, spec->function))
		return mp_usage_error(
			"%s imports %s from a library; name the library, as in @c for libc",
			binary->path, spec->function);
	vec_for_each(function, &binary->functions) {
		auto_free char *readable = name_as_typed(spec, function->name);

		suggest_offer(&suggestion, readable ?: function->name);
	}
	return mp_usage_error(
		"%s has no function '%s'; %s", binary->path, spec->function,
		suggest_phrase(
			&suggestion, "",
			"the function may be inlined, or the file's debug symbols may be missing; 'memprof list uprobe:*@FILE' lists the file's functions"));
}

/* Where memprof has the same file in memory, the loader has already chosen for this CPU. */
static u64 implementation_of(const struct binary *binary, const char *name)
{
	const char *soname = binary_dynamic_string(binary, DT_SONAME, 0);
	void *library = soname ? dlopen(soname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	struct link_map *loaded;
	struct stat status;
	u64 address = 0;

	if (!library)
		return 0;
	if (!dlinfo(library, RTLD_DI_LINKMAP, &loaded) && !stat(loaded->l_name, &status) &&
	    status.st_dev == binary->status.st_dev && status.st_ino == binary->status.st_ino)
		address = (uintptr_t)dlsym(library, name) - loaded->l_addr;
	dlclose(library);
	return binary_file_offset(binary, address, PF_X) ? address : 0;
}

static int resolve_indirect(const struct probe_spec *spec, const struct binary *binary,
			    struct function *function)
{
	u64 address = spec->is_glob ? 0 : implementation_of(binary, function->name);
	auto_free char *readable = symbol_demangle(function->name, DEMANGLE_NAME);

	if (!address)
		return mp_error(
			ENOTSUP,
			"%s only chooses an implementation when the program starts (an IFUNC); install debug symbols and probe the implementations, as in uprobe:__%s_*; an implementation in the vDSO cannot be probed",
			readable ?: function->name, function->name);
	mp_note("%s has several implementations; probing the one for this CPU, which other functions may share",
		function->name);
	function->code = binary_range_at(binary, address);
	function->code.size -= address - function->code.start;
	function->code.start = address;
	return 0;
}

/*
 * The kernel's return probe is safe on these functions in any file. The last names are operator
 * delete and delete[]. operator new is left out, because it throws.
 */
static const char allocators[] =
	"@(malloc|calloc|realloc|reallocarray|free|memalign|posix_memalign|aligned_alloc|valloc|"
	"pvalloc|mmap|mmap64|munmap|mremap|brk|sbrk|_Zd[la]Pv*)";

/* The functions of libc that call no callback, and in which a thread cannot be cancelled. */
static const char plain_calls[] = "?(__)@(mem|str|stp|wmem|wcs|ato[ifl]|pthread_@(mutex|rwlock)_)*";

/* By any of its names, since a probe on an alias is a probe on it. */
static bool is_among(const struct binary *binary, const struct function *function,
		     const char *pattern)
{
	vec_for_each(alias, &binary->functions) {
		if (alias->code.start == function->code.start &&
		    !fnmatch(pattern, alias->name, FNM_EXTMATCH))
			return true;
	}
	/* The implementation of an IFUNC may have no symbol. */
	return !fnmatch(pattern, function->name, FNM_EXTMATCH);
}

static int refuse_return(const struct binary *binary, const struct function *function, int err,
			 u64 tail_call)
{
	const struct function *callee = tail_call ? binary_function_at(binary, tail_call) : NULL;
	auto_free char *name = symbol_demangle(function->name, DEMANGLE_FULL);
	auto_free char *callee_name = callee ? symbol_demangle(callee->name, DEMANGLE_FULL) : NULL;
	auto_buf struct buf other = {};

	if (callee)
		buf_puts(&other, callee_name ?: callee->name);
	else if (tail_call)
		buf_printf(&other, "0x%" PRIx64, tail_call);
	return mp_error(
		ENOTSUP,
		"%s %s, and the kernel's return probe could harm the program; probe its entry with uprobe:, or the return of %s%s",
		name ?: function->name, error_message(err),
		tail_call ? "the function that it jumps to, " : "its caller", buf_string(&other));
}

/*
 * Appends the return instructions that get plain probes, or none if the kernel's return probe is
 * known to be safe. Where neither will do, it fails with the reason. The kernel's probe replaces
 * the return address, which misleads whatever unwinds the stack or switches to another.
 */
static int returns_plan(const struct binary *binary, const struct function *function,
			address_vec *returns)
{
	const char *library = binary_dynamic_string(binary, DT_SONAME, 0) ?: "";
	bool is_allocator = is_among(binary, function, allocators);
	u64 tail_call = 0;
	int err;

	if (strstr(function->name, ".cold") ||
	    !instructions_frame_is_bare(binary, function->code.start)) {
		auto_free char *name = symbol_demangle(function->name, DEMANGLE_FULL);

		return mp_error(
			ENOTSUP,
			"%s is not entered by a call, so it has no return to probe; probe a whole function",
			name ?: function->name);
	}
	/* One probe is quicker to close than many, and string functions share their returns. */
	if (has_word("libc.so.6 libpthread.so.0", library) &&
	    (is_allocator || is_among(binary, function, plain_calls)))
		return 0;
	err = instructions_find_returns(binary, function->code, returns, &tail_call);
	if (err != -ENOTSUP)
		return err;
	if (!is_allocator && strcmp(library, "libm.so.6") != 0)
		return refuse_return(binary, function, err, tail_call);
	error_clear();
	return 0;
}

static u64 entry_of(const struct probe_spec *spec, const struct binary *binary,
		    const struct function *function)
{
	if (binary->is_go && !spec->offset && !spec->kind->on_return)
		return instructions_after_stack_check(binary, function->code);
	return function->code.start + spec->offset;
}

static int add_match(struct probe_request *request, const struct binary *binary,
		     struct match *match)
{
	const struct probe_spec *spec = &request->spec;
	struct function *function = &match->function;
	struct arguments arguments =
		arguments_of_function(binary->is_go && strchr(function->name, '.') &&
				      !ends_with(function->name, ".abi0"));
	auto_buf struct buf name = {};
	address_vec returns = {};
	int err = function->is_indirect ? resolve_indirect(spec, binary, function) : 0;

	/* Assembly code often has a symbol without a size. */
	if (!function->code.size &&
	    binary_range_at(binary, function->code.start).start == function->code.start)
		function->code = binary_range_at(binary, function->code.start);
	buf_puts(&name, match->name);
	if (spec->offset && !starts_with(function->name, "0x"))
		buf_printf(&name, "+%" PRIu64, spec->offset);
	if (!err && spec->offset)
		err = instructions_check_start(binary, function->code, spec->offset);
	if (!err && spec->kind->on_return)
		err = returns_plan(binary, function, &returns);
	if (!err && !returns.nr)
		err = probe_add_address(request, buf_string(&name), spec->kind->on_return, binary,
					entry_of(spec, binary, function), 0, &arguments);
	vec_for_each(address, &returns)
		if (!err)
			err = probe_add_address(request, match->name, false, binary, *address, 0,
						&arguments);
	vec_fini(&returns);
	return err == -ENOTSUP ? probe_skip(request, err) : err;
}

/* An address, as objdump shows it, is an offset into the function that holds it. */
static int add_by_address(struct probe_request *request, const struct binary *binary, u64 address)
{
	struct probe_spec *spec = &request->spec;
	struct match match = { { spec->function, binary_range_at(binary, address) },
			       spec->function };
	int err;

	if (spec->offset)
		return mp_usage_error("an address takes no offset; add the offset to the address");
	if (!match.function.code.size)
		return check_go_symbols(binary) ?:
						  mp_usage_error(
							  "no function of %s contains that address; use an address that objdump -d shows",
							  binary->path);
	if (spec->kind->on_return && address != match.function.code.start)
		return mp_usage_error(
			"a return probe needs the function's start address, 0x%" PRIx64,
			match.function.code.start);
	spec->offset = address - match.function.code.start;
	err = add_match(request, binary, &match);
	spec->offset = 0;
	return err;
}

int uprobe_plan(struct probe_request *request, const struct binary *binary)
{
	const struct probe_spec *spec = &request->spec;
	guarded(matches_fini) match_vec matches = {};
	char *end;
	u64 address = strtoull(spec->function, &end, 16);
	int err;

	if (starts_with(spec->function, "0x") && !*end)
		return add_by_address(request, binary, address);
	err = find_matches(&matches, spec, binary);
	if (!err && !matches.nr)
		err = check_go_symbols(binary) ?: no_such_function(spec, binary);
	if (err)
		return err;
	drop_aliases(&matches);
	err = probe_spec_check_count(spec, matches.nr);
	vec_for_each(match, &matches)
		err = err ?: add_match(request, binary, match);
	return err;
}

int uprobe_list(const struct probe_spec *spec, const struct binary *binary, string_vec *names)
{
	guarded(matches_fini) match_vec matches = {};
	int err = find_matches(&matches, spec, binary);

	vec_for_each(match, &matches) {
		const char *format = strpbrk(match->name, " +(@*?[,/") ? "\"%s\"" : "%s";

		err = err ?: strings_addf(names, format, match->name);
	}
	return err;
}
