// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>
#include <sys/mman.h>

#include "plugins/heap/sampler.h"

/* A block goes to the first level with room in its bucket. Each has 8 times as many buckets. */
#define BUCKET_SIZE 8
#define LEVEL_BITS(level) (9 + 3 * (level))

static uint64_t next_random(void)
{
	uint64_t value = thread.random += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

/* To six digits, so that the target need not load libm. */
static double logarithm(uint64_t value)
{
	int exponent = 63 - __builtin_clzll(value);
	double mantissa = (double)value / (double)(UINT64_C(1) << exponent);
	double ratio = (mantissa - 1) / (mantissa + 1), power = ratio, sum = 0;

	for (int odd = 1; odd < 16; odd += 2) {
		sum += power / odd;
		power *= ratio * ratio;
	}
	return exponent * M_LN2 + 2 * sum;
}

static void draw_distance(void)
{
	double exponential = 53 * M_LN2 - logarithm(next_random() >> 11 | 1);

	thread.bytes_to_sample = (int64_t)(exponential * (double)sample_bytes) + 1;
}

bool sampler_chooses(size_t size)
{
	if (!thread.bytes_to_sample) {
		thread.random = (uint64_t)thread.tid << 40 ^ read_ticks(false);
		draw_distance();
	}
	if (sampler_skips(size))
		return false;
	draw_distance();
	return true;
}

static _Atomic uint64_t *make_level(int level)
{
	size_t size = BUCKET_SIZE * sizeof(uint64_t) << LEVEL_BITS(level);
	_Atomic uint64_t *made, *other = NULL;
	int saved_errno = errno;

	made = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
	if (made != MAP_FAILED) {
		madvise(made, size, MADV_DONTFORK);
		if (!atomic_compare_exchange_strong(&session.sampled[level], &other, made))
			syscall(SYS_munmap, made, size);
	}
	errno = saved_errno;
	return session.sampled[level];
}

static bool replace(const void *block, uint64_t old, uint64_t new)
{
	for (int level = 0; level < SAMPLE_LEVELS; level++) {
		_Atomic uint64_t *slot = session.sampled[level];

		if (!slot && (old || !(slot = make_level(level))))
			break;
		slot += hash_top((uintptr_t)block, LEVEL_BITS(level)) * BUCKET_SIZE;
		for (int i = 0; i < BUCKET_SIZE; i++) {
			uint64_t expected = old;

			if (slot[i] == old &&
			    atomic_compare_exchange_strong(&slot[i], &expected, new)) {
				*sampler_counter(block) += old ? -1 : 1;
				return true;
			}
		}
	}
	return false;
}

bool sampler_add(const void *block)
{
	return replace(block, 0, (uintptr_t)block);
}

bool sampler_remove(const void *block)
{
	return replace(block, (uintptr_t)block, 0);
}
