// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/symbols/rule.h"
#include "profilers/heap/install.h"
#include "profilers/heap/ring_stacks.h"

static bool is_in_island(const struct heap_plan *plan, u64 address)
{
	array_for_each(island, plan->settings.islands) {
		if (address - island->start < island->size)
			return true;
	}
	return false;
}

/* The hooks and the recorder of an attached process lie in no file, like generated code. */
static bool is_own_code(const struct ring_reader *ring, u64 address)
{
	return ring->installation &&
	       (is_in_island(&ring->installation->plan.out, address) ||
		(address >= ring->recorder_start && address < ring->recorder_end));
}

/* A JIT may have made more of a piece executable since the piece was announced. */
static const struct mp_region *find_jit_piece(const struct ring_reader *ring, u64 address)
{
	u64 start = address & -HEAP_JIT_PIECE;

	vec_for_each(region, &ring->space.regions) {
		if (region->module && region->module->kind == MODULE_JIT && region->end > start &&
		    region->start < start + HEAP_JIT_PIECE && !is_own_code(ring, region->start))
			return region;
	}
	return NULL;
}

static struct site *native_site_at(struct ring_reader *ring, u64 address)
{
	const struct mp_region *region =
		address_space_find(&ring->space, address - 1) ?: find_jit_piece(ring, address - 1);

	if (!region || !region->module)
		return NULL;
	if (region->module->kind == MODULE_JIT)
		module_refresh_jit(region->module, ring->ticks->latest.time_ns);
	return module_site(region->module, address - region->start + region->offset, true);
}

static struct stack_entry entry_of(struct ring_reader *ring, u64 word)
{
	if (word & PYTHON_FRAME_BIT)
		return (struct stack_entry){ .site = map_get(&ring->python.sites, word) };
	return (struct stack_entry){ word, native_site_at(ring, word) };
}

/* The frame pointer of a file's code that has no unwind table may lead past its caller. */
static size_t count_sound_frames(struct ring_reader *ring, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct site *site = ring->frames[i].site;

		if (!site || !site->module)
			continue;
		if (site->module->kind == MODULE_FILE && !site_rule(site) &&
		    module_image(site->module) &&
		    !runtime_keeps_frame_pointer(ring, &ring->frames[i]))
			return i + 1;
		if (site->module->kind == MODULE_JIT &&
		    !runtime_keeps_frame_pointer(ring, &ring->frames[i]))
			return i + 1;
	}
	return count;
}

struct known_stack *ring_stacks_add(struct ring_reader *ring, u64 hash, size_t count, bool cut)
{
	size_t size = count * sizeof(*ring->frames);
	size_t nr_sound = count_sound_frames(ring, count);
	const struct rule *last_rule = NULL;
	struct known_stack *known;

	/* The outermost frame's rule tells the program's _start from the dynamic linker's. */
	if (count && ring->frames[count - 1].site)
		last_rule = site_rule(ring->frames[count - 1].site);
	/* The recorder has no table that says where a goroutine begins. */
	cut &= !(ring->go && last_rule && last_rule->is_outermost);
	free(map_remove(&ring->stacks, hash));
	known = map_ensure(&ring->stacks, hash,
			   sizeof(*known) + ring->nr_processes * sizeof(*known->sites) + size);
	if (known)
		known->stack = (struct mp_stack){
			memcpy(known->sites + ring->nr_processes, ring->frames, size), .nr = count,
			.nr_sound = nr_sound, .cut = cut || nr_sound < count, .ends_at_main = true
		};
	return known;
}

/*
 * A signal handler or a destructor may run above a hook. An attached recorder is in no file, so its
 * frames would pass for generated code. The recorder does not unwind an island.
 */
static size_t drop_own_frames(struct ring_reader *ring, size_t count, bool *is_cut)
{
	size_t nr_kept = 0;

	for (size_t i = 0; i < count; i++) {
		u64 address = ring->frames[i].address - 1;

		if (is_in_island(&ring->installation->plan.out, address)) {
			*is_cut = true;
			break;
		}
		if (address < ring->recorder_start || address >= ring->recorder_end)
			ring->frames[nr_kept++] = ring->frames[i];
	}
	return nr_kept;
}

int ring_stacks_add_frames(struct ring_reader *ring, const struct slot *slot)
{
	const struct slot *defined = &ring->defined;
	size_t depth = MIN(defined->size, HEAP_MAX_DEPTH);
	bool is_cut = defined->address;

	if (ring->nr_frames >= depth)
		return 0;
	for (int i = 0; i < FRAMES_PER_SLOT && ring->nr_frames < depth; i++)
		ring->frames[ring->nr_frames++] = entry_of(ring, slot->frames[i]);
	if (ring->nr_frames < depth)
		return 0;
	depth = python_stacks_trim(ring->frames, depth);
	if (ring->installation)
		depth = drop_own_frames(ring, depth, &is_cut);
	return ring_stacks_add(ring, defined->stack, depth, is_cut) ? 0 : -ENOMEM;
}
