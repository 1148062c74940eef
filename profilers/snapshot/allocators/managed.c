// SPDX-License-Identifier: GPL-2.0-only
/* Recognizes the JVM, V8 and Go, and finds the heaps that their garbage collectors manage. */
#include <elf.h>

#include "core/lib/symbols/exports.h"
#include "profilers/snapshot/allocators/walker.h"

#define MAX_JVM_FIELDS 4096
#define V8_PAGE_ALIGNMENT (256 * KIB)
#define V8_HEADER_WORDS 12
#define GO_HEAP_X86 (UINT64_C(0xc0) << 32)
#define GO_HEAP_ARM64 (UINT64_C(0x40) << 32)

/* HotSpot describes its own structures for debuggers, in a table of these. */
struct jvm_field {
	u64 type_name, name, field_type, is_static, offset, address;
};

static bool read_bytes(struct walker *walker, u64 address, void *data, size_t size)
{
	const struct reach_memory *memory = &walker->image->memory;

	return memory->read(memory, address, data, size) == (ssize_t)size;
}

static bool is_string(struct walker *walker, u64 address, const char *text)
{
	char found[32];

	return read_bytes(walker, address, found, strlen(text) + 1) &&
	       memcmp(found, text, strlen(text) + 1) == 0;
}

/* The address of an exported symbol, or 0. */
static u64 find_export(const struct process_module *module, const char *name)
{
	struct image *file = module_image(module->module);
	GElf_Sym symbol;

	return file && elf_find_export(image_elf(file), name, &symbol) ?
		       module->bias + symbol.st_value :
		       0;
}

static bool find_jvm(struct walker *walker, const struct process_module *module, range_set *heap)
{
	u64 table = find_export(module, "gHotSpotVMStructs"), object = 0, offset = 0, start;
	struct jvm_field field;

	if (!table)
		return starts_with(basename(module->path), "libjvm.so");
	table = walker_word(walker, table);
	for (size_t i = 0; i < MAX_JVM_FIELDS && !(object && offset); i++) {
		if (!read_bytes(walker, table + i * sizeof(field), &field, sizeof(field)) ||
		    !field.type_name)
			return true;
		if (is_string(walker, field.name, "_collectedHeap"))
			object = walker_word(walker, field.address);
		else if (is_string(walker, field.name, "_reserved") &&
			 is_string(walker, field.type_name, "CollectedHeap"))
			offset = field.offset;
	}
	/* Its start, and its size in words */
	start = object && offset ? walker_word(walker, object + offset) : 0;
	if (start)
		walker_check(walker,
			     range_set_add(heap, start,
					   start + 8 * walker_word(walker, object + offset + 8)));
	return true;
}

/* The size of @page, if @header has that, and the start and the end of the page's objects. */
static u64 v8_page_size(struct walker *walker, u64 page, u64 header)
{
	const u64 *words = walker_at(walker, header, 8 * V8_HEADER_WORDS);

	for (size_t i = 0; words && i < V8_HEADER_WORDS; i++) {
		u64 size = words[i], lowest = UINT64_MAX, highest = 0;

		if (size % (4 * KIB) || !walker_is_unclaimed(walker, page, size))
			continue;
		for (size_t j = 0; j < V8_HEADER_WORDS; j++) {
			if (words[j] > page && words[j] - page <= size) {
				lowest = MIN(lowest, words[j] - page);
				highest = MAX(highest, words[j] - page);
			}
		}
		if (lowest < highest && lowest <= 128 * KIB && size - highest <= 128 * KIB)
			return size;
	}
	return 0;
}

/* Newer versions keep a page's description in a block, to which the page's second word points. */
static bool find_v8(struct walker *walker, const struct process_module *module, range_set *heap)
{
	if (!find_export(module, "_ZN2v87Isolate10GetCurrentEv"))
		return false;
	vec_for_each(range, &walker->unclaimed) {
		walker_scan(walker, page, range->start, range->end, V8_PAGE_ALIGNMENT)
		{
			u64 size =
				v8_page_size(walker, page, page) ?:
					v8_page_size(walker, page, walker_word(walker, page + 8));

			walker_check(walker, range_set_add(heap, page, page + size));
			page += size ? size - 1 : 0;
		}
	}
	return true;
}

/* Go asks for its heap at a fixed address, and newer versions also give it a name. */
static bool find_go(struct walker *walker, const struct process_module *module, range_set *heap)
{
	u64 start = walker->image->machine == EM_X86_64 ? GO_HEAP_X86 : GO_HEAP_ARM64;
	struct image *file = module_image(module->module);

	if (!file || !image_go_table(file))
		return false;
	walker_check(walker, range_set_add(heap, start, walker_unclaimed_end(walker, start)));
	vec_for_each(area, &walker->image->memory.areas) {
		if (strcmp(area->path, "[anon: Go: heap]") == 0)
			walker_check(walker, range_set_add(heap, area->start, area->end));
	}
	return true;
}

static const struct runtime {
	const char *name, *advice;
	bool (*find)(struct walker *walker, const struct process_module *module, range_set *heap);
	enum managed_search search;
} runtimes[] = {
	{ "JVM", "To look inside that heap, use jcmd PID GC.heap_dump FILE", find_jvm,
	  MANAGED_BY_ADDRESS },
	{ "V8",
	  "To look inside that heap, use node --heapsnapshot-signal or v8.writeHeapSnapshot()",
	  find_v8, MANAGED_BY_HEADERS },
	{ "Go", "To look inside that heap, use go tool pprof on a heap profile", find_go,
	  MANAGED_BY_ADDRESS },
};

static void find_runtime(struct walker *walker, const struct runtime *runtime)
{
	struct walk_managed_heap heap = { runtime->name, runtime->advice };

	vec_for_each(module, &walker->image->modules) {
		if (!runtime->find(walker, module, &heap.ranges))
			continue;
		range_set_sort(&heap.ranges);
		walker_check(walker, range_set_subtract(&walker->unclaimed, &heap.ranges));
		vec_for_each(range, &heap.ranges)
			heap.resident_bytes +=
				walker_resident(walker->image, range->start, range->end);
		if (!vec_push(&walker->walk->managed_heaps, heap))
			return;
		walker_check(walker, -ENOMEM);
		break;
	}
	range_set_fini(&heap.ranges);
}

void managed_heaps_find(struct walker *walker, enum managed_search search)
{
	array_for_each(runtime, runtimes) {
		if (runtime->search == search)
			find_runtime(walker, runtime);
	}
}
