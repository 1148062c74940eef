// SPDX-License-Identifier: GPL-2.0-only
/* The program's own mappings. Those of the allocator hold blocks, which are counted already. */
#include <stdarg.h>
#include <sys/param.h>

#include "plugins/heap/record.h"

#define ENTER_FOR_MAPPING() enter_from((uintptr_t)__builtin_return_address(0))

static bool enter_from(uintptr_t caller)
{
	if (!next.is_found)
		find_next();
	/*
	 * fork() holds the allocator's locks. A signal handler must not then wait for memprof,
	 * which may be waiting for a realloc() that needs one of them.
	 */
	return !is_in_allocator(caller) && !thread.is_forking && enter();
}

static size_t whole_pages(size_t size)
{
	return roundup(size, (size_t)getpagesize());
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *start;

	if (!ENTER_FOR_MAPPING())
		return next.mmap(hint, size, protection, flags, fd, offset);
	start = next.mmap(hint, size, protection, flags, fd, offset);
	if (start != MAP_FAILED)
		record_with_stack(SLOT_MAP, start, whole_pages(size), CALLER);
	else if (errno == ENOMEM)
		record_failure(SLOT_MAP_FAILED, size, CALLER);
	leave();
	return start;
}

EXPORT typeof(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
	uint64_t position;
	int result;

	if (!ENTER_FOR_MAPPING())
		return next.munmap(start, size);
	position = channel_reserve(1);
	result = next.munmap(start, size);
	channel_fill(position, result ? SLOT_NOTHING : SLOT_UNMAP, (uintptr_t)start,
		     whole_pages(size), 0);
	leave();
	return result;
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	void *hint = NULL, *start;
	uint64_t position;
	va_list rest;

	va_start(rest, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		hint = va_arg(rest, void *);
	va_end(rest);
	if (!ENTER_FOR_MAPPING())
		return next.mremap(old, old_size, size, flags, hint);
	position = channel_reserve(1);
	start = next.mremap(old, old_size, size, flags, hint);
	channel_fill(position,
		     start == MAP_FAILED || flags & MREMAP_DONTUNMAP ? SLOT_NOTHING : SLOT_UNMAP,
		     (uintptr_t)old, whole_pages(old_size), 0);
	if (start != MAP_FAILED)
		record_with_stack(SLOT_MAP, start, whole_pages(size), CALLER);
	else if (errno == ENOMEM && flags & MREMAP_MAYMOVE) /* or it only had no room in place */
		record_failure(SLOT_MAP_FAILED, size, CALLER);
	leave();
	return start;
}
