// SPDX-License-Identifier: GPL-2.0-only
/* The part of the stream that follows address spaces, and turns addresses into stacks. */
#include <sys/mman.h>

#include "core/output/text.h"
#include "core/stream.h"

static bool is_jit_memory(const struct mapping *mapping)
{
	/* Some JITs write their code through a second mapping of a file in memory. */
	if (starts_with(mapping->path, "/memfd:"))
		return !mapping->build_id_size;
	return mapping_is_anonymous(mapping) && !starts_with(mapping->path, "[v");
}

static struct module *module_of(struct stream *stream, const struct mp_record *record,
				struct address_space *space, bool is_new)
{
	struct modules *modules = &stream->unwinder.modules;
	const struct mapping *mapping = record->data;
	struct mapping_origin origin = { .symfs = modules->symfs };

	if (!modules->is_recording) {
		origin.tid = record->tid;
		origin.wall_ns = is_new ? wall_time_ns(record->time_ns) : 0;
	}
	if (!is_jit_memory(mapping))
		return modules_for_mapping(modules, mapping, &origin);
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
	if (unlikely(task->script.nr) && source->stack.user)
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
