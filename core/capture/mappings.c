// SPDX-License-Identifier: GPL-2.0-only
/* The part of the stream that follows address spaces, and turns addresses into stacks. */
#include <sys/mman.h>
#include <sys/utsname.h>

#include "core/recording/facts.h"
#include "core/time/wall_clock.h"
#include "core/capture/stream.h"
#include "events/perf_data/format.h"

/* A peer could otherwise fill memory with names. Frames beyond that stay unnamed. */
#define MAX_NAMED_SITES (1 << 20)
#define MAX_NAME_BYTES (256 << 20)

static bool is_jit_memory(const struct mapping *mapping)
{
	/* Some JITs write their code through a second mapping of a file in memory. */
	if (starts_with(mapping->path, "/memfd:"))
		return !mapping->build_id_size;
	return mapping_is_anonymous(mapping) && !starts_with(mapping->path, "[v");
}

static struct mapping_origin origin_of(const struct stream *stream, const struct mp_record *record,
				       bool is_new)
{
	struct mapping_origin origin = { .symfs = stream->unwinder.modules.symfs };

	if (!stream->recording) {
		origin.tid = record->tid;
		origin.wall_ns = is_new ? wall_time_ns(record->time_ns) : 0;
	}
	return origin;
}

static struct module *module_of(struct stream *stream, const struct mp_record *record,
				struct address_space *space, bool is_new)
{
	struct modules *modules = &stream->unwinder.modules;
	struct mapping mapping = *(const struct mapping *)record->data;
	struct mapping_origin origin = origin_of(stream, record, is_new);
	const struct recorded_build_id *listed = NULL;

	if (stream->recording && !mapping.build_id_size)
		listed = recording_build_id(stream->recording, mapping.path);
	if (listed) {
		mapping.build_id_size = listed->size;
		memcpy(mapping.build_id, listed->id, listed->size);
	}
	if (!is_jit_memory(&mapping))
		return modules_for_mapping(modules, &mapping, &origin);
	if (!space->jit)
		space->jit = modules_new_jit(modules, record->pid, &origin);
	return space->jit;
}

int stream_map(struct stream *stream, const struct mp_record *record, struct address_space *space,
	       bool is_new)
{
	const struct mapping *mapping = record->data;
	struct region region = { .start = mapping->start,
				 .end = mapping->end,
				 .offset = mapping->offset,
				 .device = (u64)mapping->major << 32 | mapping->minor,
				 .inode = mapping->inode,
				 .anonymous = mapping_is_anonymous(mapping),
				 .shared = mapping->shared };

	if (stream->names_addresses && stream->detail == TASK_DETAIL_DATA)
		region.path = intern_string(&stream->unwinder.modules.names, mapping->path);
	if (stream->names_addresses && (mapping->prot & PROT_EXEC)) {
		region.module = module_of(stream, record, space, is_new);
		if (!region.module)
			return -ENOMEM;
		if (region.module->kind == MODULE_JIT)
			region.offset = region.start;
	}
	return address_space_map(space, &region, record->time_ns);
}

void stream_open_early(struct stream *stream, const struct layout *layout,
		       const struct perf_event_header *header)
{
	struct decoded decoded;

	if (stream->names_addresses && !decode_sideband(layout, header, &decoded) &&
	    (decoded.mapping.prot & PROT_EXEC) && !is_jit_memory(&decoded.mapping)) {
		struct mapping_origin origin = origin_of(stream, &decoded.record, true);

		modules_for_mapping(&stream->unwinder.modules, &decoded.mapping, &origin);
	}
}

void stream_use_recording(struct stream *stream, const struct recording *recording,
			  const char *symfs)
{
	struct modules *modules = &stream->unwinder.modules;
	struct utsname ours;

	uname(&ours);
	stream->recording = recording;
	modules->symfs = symfs;
	modules->has_other_vdso = strcmp(recording->release ?: "", ours.release) != 0;
	/* Its mapping of the kernel may yet show that it is this one. */
	modules->is_foreign_kernel = !recording_is_of_this_boot(recording);
	stream->unwinder.has_other_registers = strcmp(recording->arch ?: "", ours.machine) != 0;
}

int stream_map_kernel(struct stream *stream, const struct mapping *mapping)
{
	struct modules *modules = &stream->unwinder.modules;
	struct region region = { .start = mapping->start, .end = mapping->end };

	if (!stream->names_addresses || !modules->is_foreign_kernel)
		return 0;
	/* Its path ends in the name of a symbol, and its offset is where that symbol was. */
	if (starts_with(mapping->path, KERNEL_PATH)) {
		if (!modules->has_other_vdso && mapping->offset)
			modules->is_foreign_kernel =
				mapping->offset !=
				kallsyms_address_of(mapping->path + strlen(KERNEL_PATH));
		return 0;
	}
	region.module = modules_bare(modules, mapping->path);
	return region.module ? address_space_map(&stream->unwinder.kernel_space, &region, 0) :
			       -ENOMEM;
}

int stream_restore(struct stream *stream, const struct recorded_event *event,
		   struct mp_record *record)
{
	struct unwinder *unwinder = &stream->unwinder;
	struct modules *modules = &unwinder->modules;
	const struct mp_frames *frames = &stream->restored.frames;
	int err = perf_restore(&stream->restored, event, record);
	bool has_room =
		modules->named_sites.nr < MAX_NAMED_SITES && modules->names.size < MAX_NAME_BYTES;
	u16 count = MIN(frames->nr, MAX_STACK_DEPTH);

	if (err || !stream->restored.has_stack)
		return err;
	unwinder->stack = (struct mp_stack){ unwinder->entries, .nr = count,
					     .cut = frames->cut || count < frames->nr };
	for (size_t i = 0; i < count; i++)
		unwinder->entries[i] = (struct stack_entry){
			frames->items[i].address,
			has_room ? modules_named_site(modules, &frames->items[i]) : NULL
		};
	record->stack = &unwinder->stack;
	return 0;
}

static void add_script_frames(struct unwinder *unwinder, const struct task *task)
{
	struct mp_stack *stack = &unwinder->stack;

	stack->nr_script = MIN(task->script.nr, MAX_STACK_DEPTH);
	stack->script_cut = !task->script_is_whole || stack->nr_script < task->script.nr;
	for (size_t i = 1; i <= stack->nr_script; i++)
		unwinder->entries[stack->nr++] =
			(struct stack_entry){ .site = task->script.items[task->script.nr - i] };
}

int stream_unwind(struct stream *stream, const struct source *source, const struct task *task,
		  struct decoded *sample)
{
	sample->record.stack =
		unwind_sample(&stream->unwinder, &task->process->space, sample, &source->stack);
	if (unlikely(task->script.nr) && sample->record.stack)
		add_script_frames(&stream->unwinder, task);
	return sample->record.stack ? 0 : -ENOMEM;
}

int stream_locate(struct stream *stream, const struct mp_record *sample, u64 address,
		  struct stack_entry *entry)
{
	const struct task *task = tasks_get(&stream->tasks, sample->pid, sample->tid);

	return task ? unwind_locate(&stream->unwinder, &task->process->space, sample->time_ns,
				    address, entry) :
		      -ENOMEM;
}
