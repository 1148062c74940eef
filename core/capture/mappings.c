// SPDX-License-Identifier: GPL-2.0-only
/* The part of the stream that follows address spaces, and turns addresses into stacks. */
#include <limits.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "core/capture/stream.h"
#include "core/lib/base/wall_clock.h"
#include "events/perf_data/facts.h"
#include "events/perf_data/format.h"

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

int stream_map(struct stream *stream, const struct mp_record *record, struct address_space *space,
	       bool is_new)
{
	struct modules *modules = stream->names_addresses ? &stream->unwinder.modules : NULL;
	struct mp_mapping mapping = *(const struct mp_mapping *)record->data;
	struct mapping_origin origin = origin_of(stream, record, is_new);
	const struct recorded_build_id *listed = NULL;

	if (stream->recording && !mapping.build_id_size)
		listed = recording_build_id(stream->recording, mapping.path);
	if (listed) {
		mapping.build_id_size = listed->size;
		memcpy(mapping.build_id, listed->id, listed->size);
	}
	return address_space_add(
		space, modules,
		&(struct new_mapping){ .mapping = &mapping,
				       .origin = &origin,
				       .pid = record->pid,
				       .time_ns = record->time_ns,
				       .keeps_path = stream->detail == MP_WATCH_DATA });
}

void stream_open_early(struct stream *stream, const struct layout *layout,
		       const struct perf_event_header *header)
{
	struct decoded decoded;

	if (stream->names_addresses && !decode_sideband(layout, header, &decoded) &&
	    (decoded.mapping.prot & PROT_EXEC) && !mapping_is_jit_memory(&decoded.mapping)) {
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
	/* The recorded mapping of the kernel may later show that it is the running kernel. */
	modules->is_foreign_kernel = !recording_is_of_this_boot(recording);
	stream->unwinder.has_other_registers = strcmp(recording->arch ?: "", ours.machine) != 0;
}

int stream_map_kernel(struct stream *stream, const struct mp_mapping *mapping)
{
	struct modules *modules = &stream->unwinder.modules;
	struct mp_region region = { .start = mapping->start, .end = mapping->end };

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
	int err = perf_restore(&stream->restored, event, record);

	if (!err && stream->restored.has_stack)
		record->stack = unwind_named_frames(&stream->unwinder, &stream->restored.frames);
	return err;
}

/*
 * Whether a thread's latest script frames belong to @sample. If not, the sample's frames were lost
 * or overwritten, and the latest frames belong to an earlier sample. A thread can move to another
 * CPU between the record of its frames and its sample.
 */
static bool are_frames_of(const struct stream *stream, const struct source *source,
			  const struct script_origin *origin, const struct mp_record *sample)
{
	bool may_have_moved = !origin->has_sample && !source->attr.write_backward;

	return (origin->cpu == sample->cpu || may_have_moved) &&
	       origin->time_ns <= sample->time_ns && origin->nr_gaps == stream->nr_gaps;
}

static void add_script_frames(struct unwinder *unwinder, const struct task *task)
{
	struct mp_stack *stack = &unwinder->stack;

	stack->nr_script = MIN(task->script.nr, MAX_STACK_DEPTH);
	stack->script_cut = task->script_is_cut || stack->nr_script < task->script.nr;
	for (size_t i = 0; i < stack->nr_script; i++)
		unwinder->entries[stack->nr++] =
			(struct stack_entry){ .site = task->script.items[i] };
}

int stream_unwind(struct stream *stream, const struct source *source, struct task *task,
		  struct decoded *sample)
{
	sample->record.stack = unwind_sample(&stream->unwinder, &task->process->space,
					     &sample->record, &sample->stack, &source->stack);
	if (unlikely(task->script.nr) && sample->record.stack && source->stack.user &&
	    are_frames_of(stream, source, &task->script_origin, &sample->record)) {
		task->script_origin.has_sample = true;
		add_script_frames(&stream->unwinder, task);
	}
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

const char *stream_find_constant(struct stream *stream, const struct mp_record *sample, u64 address)
{
	const struct task *task = tasks_get(&stream->tasks, sample->pid, sample->tid);
	const struct mp_region *data =
		task ? address_space_find(&task->process->space, address) : NULL;
	char text[PATH_MAX];

	/* A lost record may have mapped something else there. */
	if (!data || data->anonymous || !data->path || stream->lost_task_events)
		return NULL;
	/* Only code has a module. Paths are interned. */
	vec_for_each(code, &task->process->space.regions) {
		struct image *image;

		if (code->path != data->path || !code->module ||
		    code->module->kind != MODULE_FILE ||
		    (code->inode && data->inode && code->inode != data->inode))
			continue;
		image = module_image(code->module);
		if (!image || !image_read_constant(image, address - data->start + data->offset,
						   text, sizeof(text)))
			return NULL;
		return intern_string(&stream->unwinder.modules.names, text);
	}
	return NULL;
}
