// SPDX-License-Identifier: GPL-2.0-only
/*
 * Damages a small image that has heaps of glibc, pymalloc and jemalloc, and walks it. The input's
 * first byte chooses the page size, and the rest is a list of words to overwrite.
 */
#include "profilers/snapshot/allocators/walk.h"
#include "profilers/snapshot/image/image.h"

#define HEAP_SIZE 0x10000
#define AREA_SIZE 0x400000

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

enum {
	DATA,
	MAIN_HEAP,
	OTHER_HEAP,
	MAPPED,
	PYTHON,
	RECORDS,
	LEAF,
	SLAB,
	NR_PIECES
};

static const u64 starts[NR_PIECES] = { 0x10000000, 0x20000000, 0x24000000, 0x28000000,
				       0x2c000000, 0x30000000, 0x302a0000, 0x34000000 };
/* Only the start of each area is in the image, for speed. */
static const u64 sizes[NR_PIECES] = { 3072, 3072, 3072, 4096, 1024, 512, 128, 128 };
static u64 words[NR_PIECES][4096 / 8];

/* Puts words at an offset of a piece. */
#define PUT(piece, offset, ...) \
	memcpy(&words[piece][(offset) / 8], (u64[]){ __VA_ARGS__ }, sizeof((u64[]){ __VA_ARGS__ }))

static void put_arena(int piece, u64 offset, u64 top, u64 next)
{
	PUT(piece, offset + 96, top);
	for (u64 bin = offset + 112; bin < offset + 2144; bin += 16)
		PUT(piece, bin, starts[piece] + bin - 16, starts[piece] + bin - 16);
	PUT(piece, offset + 2160, next, 0, 1, HEAP_SIZE, HEAP_SIZE);
}

/* Three live blocks: the table of pymalloc's arenas, one of another arena, and a mapped one. */
static void put_glibc(void)
{
	u64 heap = starts[MAIN_HEAP], other = starts[OTHER_HEAP], bin = starts[DATA] + 96;

	put_arena(DATA, 0, heap + 0x6a0, other + 48);
	PUT(DATA, 16, heap + 0x2b0);
	PUT(DATA, 112, heap + 0x2d0, heap + 0x2d0);
	PUT(DATA, 2304, HEAP_SIZE, HEAP_SIZE, heap, 64, 1032, 7);
	/* A thread's cache, a chunk in it, one in a fast bin, one in a bin, the table and the top
	 */
	PUT(MAIN_HEAP, 8, 0x291, 1);
	PUT(MAIN_HEAP, 0x90, heap + 0x2a0);
	PUT(MAIN_HEAP, 0x298, 0x21, heap >> 12);
	PUT(MAIN_HEAP, 0x2b8, 0x21, heap >> 12);
	PUT(MAIN_HEAP, 0x2d8, 0xc1, bin, bin);
	PUT(MAIN_HEAP, 0x390, 0xc0, 0x310, starts[PYTHON], starts[PYTHON] + 0x4000,
	    64ULL << 32 | 63);
	PUT(MAIN_HEAP, 0x6a8, HEAP_SIZE - 0x6a0 + 1);

	PUT(OTHER_HEAP, 0, other + 48, 0, HEAP_SIZE, HEAP_SIZE);
	put_arena(OTHER_HEAP, 48, other + 0x900, starts[DATA]);
	PUT(OTHER_HEAP, 0x8d8, 0x35);
	PUT(OTHER_HEAP, 0x908, HEAP_SIZE - 0x900 + 1);
	PUT(MAPPED, 8, HEAP_SIZE | 2);
}

/* Two live blocks of pymalloc, and four of jemalloc. */
static void put_others(void)
{
	u64 records = starts[RECORDS];

	PUT(PYTHON, 0, 2, starts[PYTHON] + 80, 0, 0, 0, (0x4000ULL - 16) << 32 | 96);
	PUT(DATA, 2432, records + 0x100000);
	PUT(RECORDS, 0, AREA_SIZE, 0, 0, records + 8192);
	PUT(RECORDS, 128, 60ULL << 28 | 4 << 20 | 1 << 12, starts[SLAB], 4096, 0, 0, 0, 0, 0,
	    ~0xfULL);
	PUT(LEAF, 0, 4ULL << 48 | (records + 128) | 1);
}

static ssize_t read_nothing(const struct reach_memory *memory, u64 address, void *data, size_t size)
{
	return 0;
}

static int check_pin(void *walk, u32 block, u64 bytes)
{
	if (block >= ((struct walk *)walk)->blocks.nr)
		abort();
	return 0;
}

static void check(const struct process_image *image, bool is_intact)
{
	struct walk walk = {};
	u64 end = 0, count = 0;

	if (walk_image(&walk, image) || walk_for_each_pin(&walk, image, check_pin, &walk))
		abort();
	vec_for_each(block, &walk.blocks) {
		if (block->address < end || block->address + block->size <= block->address ||
		    !walk_arena_at(&walk, block->address) ||
		    !walk_arena_at(&walk, block->address + block->size - 1))
			abort();
		end = block->address + block->size;
	}
	vec_for_each(arena, &walk.arenas)
		count += arena->live_count;
	if (count != walk.blocks.nr || (is_intact && (count != 9 || walk.nr_problems)))
		abort();
	walk_fini(&walk);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct address_range static_data = { starts[DATA], starts[DATA] + AREA_SIZE };
	struct mp_module no_file = { .owner = &(struct modules){}, .kind = MODULE_BARE };
	struct process_module module = { "/libc.so.6",	    &no_file,	     0,
					 static_data.start, static_data.end, { &static_data, 1 },
					 .tls_size = 512 };
	struct process_thread thread = { .thread_pointer = starts[DATA] + 2560 };
	struct process_piece pieces[NR_PIECES];
	struct address_range resident[NR_PIECES];
	struct reach_area areas[NR_PIECES];
	struct process_image image = { .memory = { { areas }, .read = read_nothing },
				       .pieces = { pieces, NR_PIECES },
				       .resident = { resident, NR_PIECES },
				       .threads = { &thread, 1 },
				       .modules = { &module, 1 },
				       .page_size = 4096 << (size ? data[0] % 3 * 2 : 0) };
	struct __attribute__((packed)) {
		u8 piece, kind;
		u16 index;
		u64 value;
	} patch;

	for (int i = 0; i < NR_PIECES; i++) {
		pieces[i] =
			(struct process_piece){ starts[i], starts[i] + sizes[i], (u8 *)words[i] };
		resident[i] = (struct address_range){ starts[i], starts[i] + sizes[i] };
		if (i != LEAF)
			areas[image.memory.areas.nr++] =
				(struct reach_area){ starts[i], starts[i] + AREA_SIZE,
						     .path = i == DATA ? "/libc.so.6" : "" };
	}
	memset(words, 0, sizeof(words));
	put_glibc();
	put_others();
	for (size_t at = 1; at + sizeof(patch) <= size; at += sizeof(patch)) {
		u64 *word;

		memcpy(&patch, data + at, sizeof(patch));
		patch.piece %= NR_PIECES;
		word = &words[patch.piece][patch.index % (sizes[patch.piece] / 8)];
		*word = patch.kind % 4 == 0 ? patch.value :
			patch.kind % 4 == 1 ? *word ^ (u8)patch.value << patch.kind / 4 % 24 :
			patch.kind % 4 == 2 ? starts[patch.kind / 4 % NR_PIECES] +
						      (u16)patch.value :
					      (u16)patch.value;
	}
	check(&image, size <= sizeof(patch));
	return 0;
}
