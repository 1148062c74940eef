// SPDX-License-Identifier: GPL-2.0-only
/* The kinds of record that snapshot emits. */
#include "core/lib/base/row_fields.h"
#include "profilers/snapshot/snapshot.h"

#define FIELD(member, type, flags, help) MP_FIELD(ROW, member, type, flags, help)
/* Unlike a TEXT_FIELD(), such a text is never missing. */
#define TEXT(member, help) FIELD(member, MP_STRING, MP_FIELD_POINTER, help)
#define ADDRESS(member, help) \
	FIELD(member, MP_UNSIGNED, MP_FIELD_OPTIONAL | MP_FIELD_HEX | MP_FIELD_ADDRESS, help)
#define NAMED_TEXT(name, member, help)                                                            \
	{                                                                                         \
		name, help, offsetof(ROW, member), sizeof(char *), MP_STRING, 0, MP_FIELD_POINTER \
	}

#define ROW struct snapshot_summary
static const struct mp_field summary_fields[] = {
	BYTES_FIELD(ROW, live_bytes, "The usable size of all blocks that have not been freed"),
	COUNT_FIELD(ROW, live_count, "The number of live blocks"),
	BYTES_FIELD(ROW, leaked_bytes, "The part of live_bytes that no pointer leads to"),
	COUNT_FIELD(ROW, leaked_count, "The number of leaked blocks"),
	BYTES_FIELD(ROW, free_bytes, "The free memory that the allocator keeps"),
	BYTES_FIELD(ROW, resident_free_bytes,
		    "The part of free_bytes that takes up memory or swap"),
	BYTES_FIELD(ROW, releasable_bytes,
		    "The forecast of what malloc_trim(), or jemalloc's purge, would return"),
	TIME_FIELD(ROW, pause_ns, "How long the process was paused"),
	TEXT(allocator, "The allocators that were found"),
	TEXT(release_call, "The call that would return releasable_bytes, if there is one"),
	COUNT_FIELD(ROW, wall_ns, "When the snapshot was taken, in nanoseconds since 1970"),
	BYTES_FIELD(ROW, copied_bytes, "The memory that was read"),
	BYTES_FIELD(ROW, unread_bytes, "The memory that could not be read, such as that in swap"),
	COUNT_FIELD(ROW, problems,
		    "The number of problems. Unless it is 0, the totals are in doubt"),
	BYTES_FIELD(ROW, heap_bytes,
		    "The part of the allocators' heaps that is in memory or in swap"),
};
#undef ROW

#define ROW struct snapshot_holder
static const struct mp_field holder_fields[] = {
	BYTES_FIELD(ROW, own_bytes,
		    "The blocks that the last step leads to, without the holders below"),
	COUNT_FIELD(ROW, own_count, "The number of blocks in own_bytes"),
	TEXT(root, "The name of the variable at which the path starts"),
	MP_FIELD(struct holder_row, path, MP_STRING, MP_FIELD_POINTER,
		 "The steps from the root variable, as in cache.entries -> Entry.body"),
	TEXT(type, "The type that has most of own_bytes"),
	BYTES_FIELD(ROW, bytes, "The retained bytes: own_bytes, and those of all holders below"),
	COUNT_FIELD(ROW, count, "The number of retained blocks"),
	BYTES_FIELD(ROW, shared_bytes, "The part of bytes that another path leads to as well"),
	MP_FIELD(struct holder_row, also_held_by, MP_STRING, MP_FIELD_POINTER,
		 "The path that leads to most of shared_bytes, if it is known"),
	COUNT_FIELD(ROW, depth, "The number of holders above this one"),
	TEXT(kind, "The kind of root: global, stack, thread-local, python or other"),
	TEXT(file, "The source file that declares the variable or member of the last step"),
	COUNT_FIELD(ROW, line, "The line of that declaration, or 0"),
};
#undef ROW

#define ROW struct snapshot_group
#define GROUP_FIELDS                                                                          \
	TEXT(type, "The type, or for an unknown type the size, as in [48 bytes]"),            \
		BYTES_FIELD(ROW, bytes, "The usable size of the blocks"),                     \
		COUNT_FIELD(ROW, count, "The number of blocks"),                              \
		BYTES_FIELD(ROW, block_size, "The size of each block, if all have the same"), \
		ADDRESS(address, "The address of the first block")
static const struct mp_field type_fields[] = { GROUP_FIELDS };
static const struct mp_field leak_fields[] = {
	GROUP_FIELDS,
	NAMED_TEXT("kind", detail,
		   "direct, or indirect if another leaked block points to these blocks"),
};
static const struct mp_field pin_fields[] = {
	GROUP_FIELDS,
	BYTES_FIELD(ROW, pinned_bytes, "The free memory that the blocks keep from being returned"),
};
static const struct mp_field managed_fields[] = {
	NAMED_TEXT("runtime", type, "JVM, V8 or Go"),
	BYTES_FIELD(ROW, bytes, "The resident size of the garbage-collected heap"),
};
#undef ROW

#define ROW struct snapshot_arena
static const struct mp_field arena_fields[] = {
	TEXT(allocator, "glibc, jemalloc or pymalloc"),
	TEXT(arena, "The name of the arena"),
	BYTES_FIELD(ROW, live_bytes, "The usable size of the live blocks in the arena"),
	COUNT_FIELD(ROW, live_count, "The number of live blocks in the arena"),
	BYTES_FIELD(ROW, free_bytes, "The free memory in the arena"),
	BYTES_FIELD(ROW, cached_bytes, "The part of free_bytes that is in the caches of threads"),
	BYTES_FIELD(ROW, resident_bytes, "The part of free_bytes that takes up memory or swap"),
	BYTES_FIELD(ROW, releasable_bytes, "The part of resident_bytes that can be returned"),
};
#undef ROW

#define ROW struct growth_row
static const struct mp_field growth_fields[] = {
	FIELD(own_bytes, MP_SIGNED, MP_FIELD_BYTES, "The growth without that of the holders below"),
	TEXT(root, "The name of the variable at which the path starts"),
	TEXT(path, "The steps from the root variable"),
	TEXT(type, "The type that has most of the holder's bytes"),
	FIELD(bytes, MP_SIGNED, MP_FIELD_BYTES, "The growth of the retained bytes"),
	FIELD(count, MP_SIGNED, 0, "The growth of the number of retained blocks"),
	BYTES_FIELD(ROW, total_bytes, "The retained bytes in the later snapshot"),
	COUNT_FIELD(ROW, total_count, "The number of retained blocks in the later snapshot"),
	COUNT_FIELD(ROW, depth, "The number of holders above this one"),
	TEXT(file, "The source file that declares the variable or member of the last step"),
	COUNT_FIELD(ROW, line, "The line of that declaration, or 0"),
};
#undef ROW

#define ROW struct insertion_row
static const struct mp_field insertion_fields[] = {
	TEXT(root, "The name of the variable at which the path starts"),
	TEXT(path, "The container that was watched"),
	ADDRESS(address, "The address of the word that changes on each insertion"),
	COUNT_FIELD(ROW, hits, "How many of the watched insertions had this stack"),
};
#undef ROW

#define ROW struct snapshot_problem
static const struct mp_field problem_fields[] = {
	TEXT(text, "What went wrong"),
	ADDRESS(address, "Where the walk of the heap stopped"),
	BYTES_FIELD(ROW, missed_bytes, "The totals may be wrong by this much"),
};
#undef ROW

#define ROW struct copy_row
static const struct mp_field copy_fields[] = {
	BYTES_FIELD(ROW, bytes, "The memory that was copied"),
	BYTES_FIELD(ROW, wanted_bytes, "The memory that the process had written"),
	TIME_FIELD(ROW, duration_ns, "How long the copy took"),
};
#undef ROW

#define ROW struct refusal_row
static const struct mp_field refusal_fields[] = {
	TIME_FIELD(ROW, pause_ns, "How long the process was paused before memprof gave up, or 0"),
	TIME_FIELD(ROW, needed_pause_ns, "A value for --max-pause that should be enough"),
};
#undef ROW

#define EVENT(name, fields, ...)                                          \
	{                                                                 \
		"snapshot-" name, fields, ARRAY_SIZE(fields), __VA_ARGS__ \
	}

const struct mp_event snapshot_events[NR_SNAPSHOT_RECORDS] = {
	[RECORD_SUMMARY] = EVENT("summary", summary_fields),
	[RECORD_HOLDER] = EVENT("holder", holder_fields, .weight = holder_fields),
	[RECORD_TYPE] = EVENT("type", type_fields),
	[RECORD_LEAK] = EVENT("leak", leak_fields),
	[RECORD_ARENA] = EVENT("arena", arena_fields),
	[RECORD_PIN] = EVENT("pin", pin_fields),
	[RECORD_MANAGED] = EVENT("managed", managed_fields),
	[RECORD_GROWTH] = EVENT("growth", growth_fields, .weight = growth_fields),
	[RECORD_INSERTION] = EVENT("insertion", insertion_fields),
	[RECORD_PROBLEM] = EVENT("problem", problem_fields),
	[RECORD_COPY] = EVENT("copy", copy_fields),
	[RECORD_REFUSAL] = EVENT("refusal", refusal_fields),
};

struct mp_record snapshot_record(const struct taken_snapshot *taken, enum snapshot_record kind,
				 const void *row, size_t size)
{
	const struct snapshot_summary *summary = &taken->results.summary;

	return (struct mp_record){ .event = &snapshot_events[kind],
				   .time_ns = taken->time_ns,
				   .cpu = -1,
				   .pid = (int)summary->pid,
				   .tid = (int)summary->pid,
				   .size = size,
				   .data = row,
				   .comm = summary->program };
}
