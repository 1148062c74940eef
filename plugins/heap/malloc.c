// SPDX-License-Identifier: GPL-2.0-only
/* The malloc family. */
#include "plugins/heap/malloc.h"

EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

EXPORT void *malloc(size_t size)
{
	return ALLOCATE(size, next.malloc(size));
}

/* No allocator has SIZE_MAX bytes. */
static inline size_t array_size(size_t count, size_t size)
{
	return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

EXPORT void *calloc(size_t count, size_t size)
{
	return ALLOCATE(array_size(count, size), next.calloc(count, size));
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return ALLOCATE(size, next.aligned_alloc(alignment, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	return ALLOCATE(size, next.memalign(alignment, size));
}

EXPORT void *valloc(size_t size)
{
	return ALLOCATE(size, next.valloc(size));
}

EXPORT void *pvalloc(size_t size)
{
	return ALLOCATE(size, next.pvalloc(size));
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	int errnum;

	if (sampler_skips(size) || !enter()) {
		errnum = next.posix_memalign(block, alignment, size);
		if (unlikely(errnum == ENOMEM))
			record_skipped_failure(size, CALLER);
		return errnum;
	}
	errnum = next.posix_memalign(block, alignment, size);
	leave_with_block(errnum ? NULL : *block, errnum == EINVAL ? 0 : size, CALLER);
	return errnum;
}

EXPORT void *realloc(void *old, size_t size)
{
	uint64_t position;
	bool has_failed;
	void *block;

	if ((sampler_ignores(old) && sampler_skips(size)) || !enter())
		return UNLESS_FAILED(size, next.realloc(old, size));
	/* Another thread may be given the old block before this call returns. */
	position = reserve_free(old);
	block = next.realloc(old, size);
	has_failed = !block && size;
	channel_fill(position, has_failed ? SLOT_NOTHING : SLOT_FREE, (uintptr_t)old, 0, 0);
	if (has_failed && sample_bytes && position != NO_POSITION)
		sampler_add(old);
	return leave_with_block(block, size, CALLER);
}

__attribute__((noinline)) void record_and_free(void *block)
{
	/* dlsym() frees NULL, so that must not lead to it. */
	if (!block)
		return;
	if (!enter()) {
		next.free(block);
		return;
	}
	channel_fill(reserve_free(block), SLOT_FREE, (uintptr_t)block, 0, 0);
	next.free(block);
	leave();
}

EXPORT void free(void *block)
{
	release(block);
}

/* These call whichever realloc() and free() the program has, as the C library's do. */

EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
	return realloc(old, array_size(count, size));
}

void free_sized(void *block, size_t size)
{
	free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	free(block);
}
