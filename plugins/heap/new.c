// SPDX-License-Identifier: GPL-2.0-only
/*
 * operator new and delete. The C++ runtime's call malloc() and free(), or a replacement in the
 * program, so they are only passed on. An allocator's own are done here with its malloc() and
 * free().
 */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "plugins/heap/malloc.h"

/* Each takes up to three words: a size or a block, an alignment, a size, a nothrow_t. */
/* clang-format off */
#define NEWS(X) \
	X(_Znwm, 0) X(_Znam, 0) \
	X(_ZnwmRKSt9nothrow_t, 0) X(_ZnamRKSt9nothrow_t, 0) \
	X(_ZnwmSt11align_val_t, second) X(_ZnamSt11align_val_t, second) \
	X(_ZnwmSt11align_val_tRKSt9nothrow_t, second) X(_ZnamSt11align_val_tRKSt9nothrow_t, second)
#define DELETES(X) \
	X(_ZdlPv) X(_ZdaPv) \
	X(_ZdlPvm) X(_ZdaPvm) \
	X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t) \
	X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) \
	X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t) \
	X(_ZdlPvSt11align_val_tRKSt9nothrow_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* clang-format on */

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

/* The library stays loaded, since the address is kept. */
static void *find_in(const char *library, const char *name)
{
	void *handle = *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	void *function = handle ? dlsym(handle, name) : NULL;

	if (handle && !function)
		dlclose(handle);
	return function;
}

static __attribute__((noinline)) void *find_operator(const char *name)
{
	void *function = dlsym(RTLD_NEXT, name);
	const struct link_map *object = _r_debug.r_map;
	struct dl_find_object own;

	if (!next.is_found)
		find_next();
	if (function)
		return function;
	/* A C program has loaded C++ code, whose runtime is not in the global scope. */
	function = find_in("libstdc++.so.6", name);
	_dl_find_object(find_operator, &own);
	for (; !function && object; object = object->l_next) {
		if (object != own.dlfo_link_map)
			function = find_in(object->l_name, name);
	}
	dlerror();
	return function;
}

#define NEXT_OPERATOR(name) (likely(next##name) ? next##name : (next##name = find_operator(#name)))

static inline void *allocate(size_t size, size_t alignment)
{
	return alignment ? next.memalign(alignment, size) : next.malloc(size);
}

/* On a failure the real one calls the new-handler and throws, so it runs outside enter(). */
#define DEFINE_NEW(name, alignment, ...)                                   \
	static new_function *next##name;                                   \
	EXPORT new_function name;                                          \
	void *name(size_t size, size_t second, size_t third)               \
	{                                                                  \
		new_function *real = NEXT_OPERATOR(name);                  \
		void *block = NULL;                                        \
                                                                           \
		if (!real || is_in_allocator((uintptr_t)real))             \
			block = ALLOCATE(size, allocate(size, alignment)); \
		return block || !real ? block : real(size, second, third); \
	}

#define DEFINE_DELETE(name)                                    \
	static delete_function *next##name;                    \
	EXPORT delete_function name;                           \
	void name(void *block, size_t second, size_t third)    \
	{                                                      \
		delete_function *real = NEXT_OPERATOR(name);   \
                                                               \
		if (!real || is_in_allocator((uintptr_t)real)) \
			release(block);                        \
		else                                           \
			real(block, second, third);            \
	}

NEWS(DEFINE_NEW)
DELETES(DEFINE_DELETE)

/*
 * dlsym() takes the dynamic linker's lock, which is safest before the program has threads. One that
 * fails would call the program's allocator, so a C program is left alone.
 */
static __attribute__((constructor)) void find_operators(void)
{
	const struct link_map *object = _r_debug.r_map;

	while (object && !strstr(object->l_name, "/libstdc++.") &&
	       !strstr(object->l_name, "/libc++."))
		object = object->l_next;
	if (!object)
		return;
	if (!next.is_found)
		find_next();
#define FIND(name, ...) next##name = dlsym(RTLD_NEXT, #name);
	NEWS(FIND)
	DELETES(FIND)
	dlerror();
}
