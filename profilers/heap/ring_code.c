// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "core/lib/proc/new_code.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/remapped.h"
#include "profilers/heap/ring_code.h"

static int add_code_mapping(void *context, const struct mp_mapping *mapping)
{
	struct ring_reader *ring = context;
	struct mapping_origin origin = { .tid = ring->pid };
	struct new_mapping added = { .mapping = mapping, .origin = &origin, .pid = ring->pid };

	return mapping->prot & PROT_EXEC ? address_space_add(&ring->space, ring->modules, &added) :
					   0;
}

static bool has_region(void *context, const struct mp_mapping *mapping)
{
	const struct ring_reader *ring = context;
	const struct mp_region *region = address_space_find(&ring->space, mapping->start);

	return region && region->end >= mapping->end && region->inode == mapping->inode &&
	       region->device == ((u64)mapping->major << 32 | mapping->minor);
}

/* Returns 1 for anonymous code. Only the mappings around it show whether it is a copy of a file. */
static int add_new_code(void *context, const struct mp_mapping *mapping)
{
	return mapping_is_jit_memory(mapping) ? 1 : add_code_mapping(context, mapping);
}

int ring_code_read_mappings(struct ring_reader *ring)
{
	struct new_code_visitor visitor = { has_region, add_new_code, ring };
	/* A main thread that has exited shows no mappings. */
	int tid = proc_has_ended(ring->pid, ring->pid) ? proc_live_thread(ring->pid) : ring->pid;
	int result;

	result = ring->space.regions.nr ? proc_for_each_new_code(tid, &visitor) : 1;
	if (result > 0)
		result = remapped_for_each_mapping(tid, add_code_mapping, ring);
	runtime_identify(ring);
	return result;
}

static bool describe_object(const struct mp_region *region, struct heap_object *object)
{
	struct image *image = region->module && region->module->kind == MODULE_FILE ?
				      module_image(region->module) :
				      NULL;
	Elf *elf = image ? image_elf(image) : NULL;
	GElf_Phdr segment;
	Elf_Data *header;
	u64 bias;

	if (!elf || !image_bias(image, region->start, region->offset, &bias))
		return false;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_GNU_EH_FRAME)
			continue;
		header = elf_getdata_rawchunk(elf, (s64)segment.p_offset,
					      sizeof(object->fingerprint), ELF_T_BYTE);
		if (!header)
			break;
		*object =
			(struct heap_object){ region->start, region->end, bias + segment.p_vaddr };
		memcpy(object->fingerprint, header->d_buf, sizeof(object->fingerprint));
		return true;
	}
	return false;
}

/* A new version makes the recorder forget its cached unwind rules, so only a change gets one. */
static void list_object(struct heap_ring *shared, u32 *count, const struct heap_object *object)
{
	struct heap_object *listed = &shared->objects[*count];

	if (*count == HEAP_MAX_OBJECTS)
		return;
	++*count;
	if (memcmp(listed, object,
		   offsetof(struct heap_object, fingerprint[HEAP_FINGERPRINT_WORDS])) == 0 &&
	    *count <= shared->nr_objects)
		return;
	shared->objects_version |= 1;
	*listed = *object;
}

void ring_code_list_objects(struct ring_reader *ring)
{
	struct heap_ring *shared = ring->shared;
	struct heap_object object;
	u32 count = 0;

	if (!shared->wants_objects)
		return;
	if (ring->indexed_program.end)
		list_object(shared, &count, &ring->indexed_program);
	vec_for_each(region, &ring->space.regions) {
		if (describe_object(region, &object))
			list_object(shared, &count, &object);
	}
	shared->nr_objects = count;
	shared->objects_version += shared->objects_version % 2;
}

noinline int ring_code_update(struct ring_reader *ring, const struct slot *slot)
{
	size_t nr_regions = ring->space.regions.nr;
	u32 nr_unloads = (u32)slot->size;
	int err;

	if (nr_unloads == ring->nr_unloads && address_space_find(&ring->space, slot->address))
		return 0;
	if (nr_unloads != ring->nr_unloads)
		ring->space.regions.nr = 0;
	ring->nr_unloads = nr_unloads;
	err = ring_code_read_mappings(ring);
	/* An attached process may have exited meanwhile. In that case, keep the old regions. */
	ring->space.regions.nr = ring->space.regions.nr ?: nr_regions;
	ring_code_list_objects(ring);
	return err;
}
