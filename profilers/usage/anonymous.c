// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sys/syscall.h>

#include "core/lib/proc/glibc_arena.h"
#include "profilers/usage/anonymous.h"

#define MAX_GUARD_SIZE (1 << 20)
#define MAX_UNKNOWN_STACK_SIZE (16 << 20)
#define MAX_READS 20000
#define ZERO_SAMPLES_PER_MIB 2
#define MAX_ZERO_SAMPLES 128

/* The bit that glibc sets in the size of a block that has a mapping of its own. */
#define CHUNK_IS_MAPPED 2

/* Nothing in /proc tells the mappings of these from the program's own. */
static const struct known_allocator {
	const char *library, *name, *category;
} allocators[] = {
	{ "/libjvm.so", "the Java heap, and other mappings", "jvm" },
	{ "/libjemalloc", "jemalloc's heap, and other mappings", "allocator" },
	{ "/libtcmalloc", "tcmalloc's heap, and other mappings", "allocator" },
	{ "/libmimalloc", "mimalloc's heap, and other mappings", "allocator" },
	{ "/ld-musl", "musl's heap, and other mappings", "allocator" },
	{ "/libnode.so", "the JavaScript heap, and other mappings", "v8" },
	{ "/bin/node", "the JavaScript heap, and other mappings", "v8" },
	{ "/libpython3", "Python's small objects, and other mappings", "python" },
	{ "/bin/python3", "Python's small objects, and other mappings", "python" },
};

static const struct known_allocator *find_allocator(const struct areas *areas)
{
	static const struct known_allocator none = { .name = "mappings without a name" };

	array_for_each(allocator, allocators) {
		vec_for_each(area, &areas->list) {
			if (strstr(area->mapping.path, allocator->library))
				return allocator;
		}
	}
	return &none;
}

/* glibc tells the kernel of a list in each thread's descriptor, which tops the thread's stack. */
static int find_stack_tops(struct anonymous_namer *namer)
{
	auto_ints int_vec tids = {};
	int err = 0;

	proc_list_threads(&tids, namer->areas->tid);
	vec_for_each(tid, &tids) {
		u64 list = 0, size;

		/* The main thread is listed first, and its descriptor is not on its stack. */
		if (!err && tid > tids.items && !syscall(SYS_get_robust_list, *tid, &list, &size) &&
		    list)
			err = vec_push(&namer->stack_tops, roundup(list + 1, getpagesize()));
	}
	return err;
}

int anonymous_namer_init(struct anonymous_namer *namer, const struct areas *areas)
{
	*namer = (struct anonymous_namer){
		.areas = areas,
		.rest = find_allocator(areas),
		.pagemap_fd = open(TEXTF("/proc/%d/pagemap", areas->tid), O_RDONLY | O_CLOEXEC),
		/* process_vm_readv() would copy a page that is shared since a fork(). */
		.memory_fd = open(TEXTF("/proc/%d/mem", areas->tid), O_RDONLY | O_CLOEXEC),
		.reads_left = MAX_READS,
	};
	return find_stack_tops(namer);
}

void anonymous_namer_fini(struct anonymous_namer *namer)
{
	close_fd(&namer->pagemap_fd);
	close_fd(&namer->memory_fd);
	vec_fini(&namer->stack_tops);
}

u64 anonymous_count(const struct anonymous_namer *namer, u64 start, u64 end)
{
	u64 page = start / getpagesize(), last = end / getpagesize(), count = 0;
	u64 entries[PAGEMAP_BATCH];

	for (size_t nr; (nr = pagemap_read(namer->pagemap_fd, entries, page, last)); page += nr) {
		for (size_t i = 0; i < nr; i++)
			count += !!(entries[i] & PAGEMAP_PRESENT);
	}
	return count * getpagesize();
}

/*
 * Reads only a resident page, so that none is made or swapped in. The page then counts as used, so
 * with --cold only those are read that will not be looked at again.
 */
static bool peek(struct anonymous_namer *namer, u64 address, void *data, size_t size)
{
	u64 page = address / getpagesize(), entry, wanted = PAGEMAP_PRESENT;
	enum cold_phase cold = namer->areas->survey->cold;

	if (!namer->reads_left || cold == COLD_WITHIN)
		return false;
	namer->reads_left--;
	wanted |= cold == COLD_ENDING ? PAGEMAP_EXCLUSIVE : 0;
	return pagemap_read(namer->pagemap_fd, &entry, page, page + 1) &&
	       (entry & wanted) == wanted &&
	       pread(namer->memory_fd, data, size, (off_t)address) == (ssize_t)size;
}

u64 anonymous_estimate_zeros(struct anonymous_namer *namer, u64 start, u64 end,
			     const struct usage_part *part)
{
	static const char zeros[4096];
	u64 wanted = MIN(ZERO_SAMPLES_PER_MIB * (part->huge_bytes >> 20), MAX_ZERO_SAMPLES);
	u64 nr_read = 0, nr_zero = 0, nr_pages = (end - start) / sizeof(zeros);
	char page[sizeof(zeros)];

	/* The places are scattered, so that no pattern of the program is in step with them. */
	for (u64 i = 0; i < 8 * wanted && nr_read < wanted; i++) {
		u64 index = (hash_word(hash_word(start, i), 0) >> 16) % nr_pages;

		if (!peek(namer, start + index * sizeof(page), page, sizeof(page)))
			continue;
		nr_read++;
		nr_zero += memcmp(page, zeros, sizeof(page)) == 0;
	}
	/* Only the zeros that the small pages cannot have are known to be in huge pages. */
	return excess(nr_zero ? scale_bytes(part->bytes, nr_zero, nr_read) : 0,
		      excess(part->bytes, part->huge_bytes));
}

static bool is_inaccessible(const struct mp_mapping *mapping)
{
	return !mapping->prot && !*mapping->path;
}

static bool is_arena(struct anonymous_namer *namer, const struct proc_area *area)
{
	const struct proc_area *above = area + 1;
	struct arena_header header;

	if (area->mapping.start % ARENA_PIECE_SIZE)
		return false;
	if (peek(namer, area->mapping.start, &header, sizeof(header)))
		return arena_header_is_valid(&header);
	/* The part of a piece that is not yet in use cannot be accessed. */
	return above < namer->areas->list.items + namer->areas->list.nr &&
	       is_inaccessible(&above->mapping) && above->mapping.start == area->mapping.end &&
	       above->mapping.end == roundup(area->mapping.end, ARENA_PIECE_SIZE);
}

/* Returns where the blocks end that follow one another from @start on. */
static u64 skip_large_blocks(struct anonymous_namer *namer, u64 start, u64 end)
{
	u64 at = start, chunk[2];

	while (at < end && peek(namer, at, chunk, sizeof(chunk)) &&
	       chunk[1] % getpagesize() == CHUNK_IS_MAPPED && chunk[1] > CHUNK_IS_MAPPED &&
	       !chunk[0] && chunk[1] - CHUNK_IS_MAPPED <= end - at)
		at += chunk[1] - CHUNK_IS_MAPPED;
	return at;
}

/* Returns where a thread's stack ends that is at the bottom of an area, or 0 if there is none. */
static u64 find_stack_end(const struct anonymous_namer *namer, const struct mp_mapping *mapping,
			  const struct mp_mapping *below)
{
	u64 lowest = UINT64_MAX;

	if (!below || !is_inaccessible(below) || below->end - below->start > MAX_GUARD_SIZE)
		return 0;
	vec_for_each(top, &namer->stack_tops)
		lowest = *top > mapping->start ? MIN(lowest, *top) : lowest;
	if (lowest <= mapping->end)
		return lowest;
	/*
	 * That of a thread that has ended, or of another C library. The heaps of Java and V8 lie
	 * between guards too, but fill from the bottom.
	 */
	if (mapping->end - mapping->start > MAX_UNKNOWN_STACK_SIZE ||
	    anonymous_count(namer, mapping->start, mapping->start + getpagesize()))
		return 0;
	return mapping->end;
}

static const char *kind_of_named(const char *name)
{
	if (strstr(name, "stack"))
		return kind_stack;
	return strstr(name, "malloc") || strstr(name, "heap") ? kind_heap : kind_anonymous;
}

struct anonymous_piece anonymous_name(struct anonymous_namer *namer, const struct proc_area *area,
				      u64 start)
{
	const struct proc_area *first = namer->areas->list.items;
	const struct mp_mapping *mapping = &area->mapping, *below = NULL;
	const char *path = mapping->path;
	u64 end = mapping->end, stack_end, blocks_end;

	if (area > first && area[-1].mapping.end == start)
		below = &area[-1].mapping;
	if (strcmp(path, "[stack]") == 0)
		return (struct anonymous_piece){ end, kind_stack, "main thread" };
	if (*path == '[')
		return (struct anonymous_piece){ end, kind_of_named(path), path };
	if (start == mapping->start && is_arena(namer, area))
		return (struct anonymous_piece){ end, kind_heap, "arenas of threads" };
	stack_end = find_stack_end(namer, mapping, below);
	if (stack_end)
		return (struct anonymous_piece){ stack_end, kind_stack, "other threads" };
	blocks_end = skip_large_blocks(namer, start, end);
	if (blocks_end > start)
		return (struct anonymous_piece){ blocks_end, kind_heap, "large blocks" };
	if (below && below->inode && below->inode == first->mapping.inode)
		return (struct anonymous_piece){ end, kind_anonymous,
						 "the program's static data (.bss)" };
	return (struct anonymous_piece){ end, kind_anonymous, namer->rest->name,
					 namer->rest->category };
}
