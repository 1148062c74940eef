// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "core/capture/recorder.h"
#include "core/capture/remaps.h"
#include "core/capture/stream.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/remapped.h"

/* How often a process's mappings may be read from /proc again. */
#define MAPS_RETRY_NS (20 * NS_PER_MS)

int stream_open(struct stream *stream, size_t nr_lanes, bool overlap)
{
	stream->overlap = overlap;
	stream->nr_switches = calloc(nr_lanes + 1, sizeof(*stream->nr_switches));
	return stream->nr_switches ? order_init(&stream->order, nr_lanes) : -ENOMEM;
}

void stream_fini(struct stream *stream)
{
	order_fini(&stream->order);
	tasks_fini(&stream->tasks);
	unwinder_fini(&stream->unwinder);
	perf_restored_fini(&stream->restored);
	vec_fini(&stream->watchers);
	free(stream->nr_switches);
	*stream = (struct stream){ stream->target, stream->receive };
}

/* In a live run, the kernel applies every other kind of target itself. */
static bool is_chosen(const struct stream *stream, const struct process *process)
{
	const struct mp_target *target = stream->target;

	if (unlikely(process->is_unwanted))
		return false;
	if (unlikely(target->is_recorded && target->tasks.nr))
		return process->adopted || mp_target_names_process(target, process->pid);
	return process->adopted || mp_target_has_name(target, process->comm);
}

bool stream_chooses(const struct stream *stream, const struct mp_record *record)
{
	const struct process *process;

	if (likely(!stream->target->comm[0] && !stream->target->is_recorded &&
		   !stream->drops_children))
		return true;
	process = map_get(&stream->tasks.processes, record->pid);
	return process && is_chosen(stream, process) &&
	       (!stream->target->is_recorded || mp_target_has_sample(stream->target, record));
}

static int tell_watchers(struct stream *stream, struct mp_record *record, const struct task *task)
{
	int err = 0;

	record->comm = task->comm[0] ? task->comm : NULL;
	vec_for_each(node, &stream->watchers)
		err = err ?: stream->receive(*node, NULL, record);
	return err;
}

struct learner {
	struct stream *stream;
	struct task *task;
};

static int learn_mapping(void *context, const struct mp_mapping *mapping)
{
	const struct learner *learner = context;
	struct process *process = learner->task->process;
	struct mp_record record = {
		.event = &mp_mmap_event,
		.time_ns = learner->stream->order.delivered_ns,
		.cpu = -1,
		.pid = process->pid,
		.tid = learner->task->tid,
		.data = mapping,
		.size = sizeof(*mapping),
	};

	if (learner->stream->detail < MP_WATCH_DATA && !(mapping->prot & PROT_EXEC))
		return 0;
	recorder_put_mapping(learner->stream->recorder, &record);
	return stream_map(learner->stream, &record, &process->space, false) ?:
		       tell_watchers(learner->stream, &record, learner->task);
}

/* Reads a process's mappings from /proc, and tells the watchers of each. */
static int stream_learn_mappings(struct stream *stream, struct task *task)
{
	task->process->maps_read_ns = now_ns();
	if (stream->detail < MP_WATCH_CODE)
		return 0;
	/* Through the thread, since a main thread that has exited shows no mappings. */
	return remapped_for_each_mapping(task->tid, learn_mapping,
					 &(struct learner){ stream, task });
}

const struct mp_region *stream_find_region(struct stream *stream, struct task *task, u64 address)
{
	const struct mp_region *region = address_space_find(&task->process->space, address);
	struct mp_mapping moved;

	if (stream->recording || (region && (region->anonymous || stream->traces_remaps)))
		return region;
	/* Not every user may follow mremap(), for which the kernel sends no record. */
	if (region && remaps_check(task, address, stream->order.delivered_ns, &moved))
		learn_mapping(&(struct learner){ stream, task }, &moved);
	else if (!region && now_ns() - task->process->maps_read_ns > MAPS_RETRY_NS)
		stream_learn_mappings(stream, task);
	return address_space_find(&task->process->space, address);
}

int stream_learn_tasks(struct stream *stream)
{
	struct mp_threads threads = {};
	int err;

	/* A PROGRAM is still a copy of memprof. Its exec will tell all. */
	if (mp_program_awaits_exec(stream->target->program))
		return 0;
	err = mp_target_list_threads(stream->target, &threads);
	vec_for_each(thread, &threads) {
		struct task *task =
			err ? NULL : tasks_get(&stream->tasks, thread->pid, thread->tid);

		if (!task) {
			err = err ?: -ENOMEM;
			break;
		}
		task->followed = true;
		/* A listed process that does not have the name is a descendant. */
		task->process->adopted |= !is_chosen(stream, task->process);
		if (!task->process->space.regions.nr)
			err = stream_learn_mappings(stream, task);
	}
	vec_fini(&threads);
	return err;
}

void stream_add_lost(struct stream *stream, const struct source *source, u64 count)
{
	if (source->relay && source->relay->source == source)
		return;
	recorder_put_lost(stream->recorder, source, count);
	if (source->node)
		mp_add_lost(source->node, count);
	else
		stream->lost_task_events += count;
}

static int deliver_task_event(struct stream *stream, struct mp_record *record)
{
	const struct mp_task_change *change = record->data;
	bool forked = record->event == &mp_fork_event;
	const struct process *before =
		map_get(&stream->tasks.processes, forked ? change->parent_pid : record->pid);
	bool was_chosen = before && is_chosen(stream, before);
	struct task *task;
	int err = tasks_apply(&stream->tasks, record, &task);

	if (!err && record->event == &mp_mmap_event) {
		remaps_note_reported(task->process, record->data);
		err = stream_map(stream, record, &task->process->space, true);
	}
	if (err)
		return err;
	task->followed = true;
	if (forked && record->pid != change->parent_pid && stream->target->inherit)
		task->process->adopted = was_chosen;
	if (forked && record->pid != change->parent_pid)
		task->process->is_unwanted = stream->drops_children;
	if (!is_chosen(stream, task->process))
		return 0;
	err = tell_watchers(stream, record, task);
	/* The process has just given itself the name that --comm looks for. */
	if (!err && !was_chosen && record->event == &mp_rename_event && !change->exec)
		err = stream_learn_mappings(stream, task);
	return err;
}

static noinline int deliver_remap(struct stream *stream, const struct source *source,
				  struct task *task, const struct mp_record *sample)
{
	struct mp_mapping mapping;

	if (!is_chosen(stream, task->process) || !remaps_note(task, source, sample, &mapping))
		return 0;
	return learn_mapping(&(struct learner){ stream, task }, &mapping);
}

static int damaged(const struct source *source)
{
	return mp_error(EBADMSG, "a record of %s is too short for its fields", source->event->name);
}

static void take_loss(struct stream *stream, const struct source *source, u32 type, u64 count)
{
	/* Our recordings mark the place with a count of 0, since the count is known only later. */
	if (!stream->is_in_order || !count) {
		stream->nr_gaps++;
		recorder_put_lost(stream->recorder, source, 0);
	}
	/* PERF_RECORD_LOST sums all events of a ring, so each event's own count is better. */
	if (type == PERF_RECORD_LOST_SAMPLES || !(source->attr.read_format & PERF_FORMAT_LOST) ||
	    stream->is_in_order)
		stream_add_lost(stream, source, count);
	else
		stream->loss_reported = true;
}

/* Also delivers the switches of a thread that is not chosen: its earlier name may have matched. */
static int deliver_switch(struct stream *stream, struct binding *binding,
			  const struct perf_event_header *header, struct mp_record *record)
{
	const struct source *source = binding->source;
	struct task *task;
	int err;

	if (!source->node || mp_is_done(source->node) || record->tid <= 0)
		return 0;
	task = tasks_get(&stream->tasks, record->pid, record->tid);
	if (!task)
		return -ENOMEM;
	err = stream->overlap ? duplicate_is_overlap(task, binding) : 0;
	if (err)
		return MIN(err, 0);
	record->event = source->event;
	record->comm = task->comm[0] ? task->comm : NULL;
	err = recorder_put(stream->recorder, source, header, record->time_ns);
	return err ?: stream->receive(source->node, NULL, record);
}

static noinline int deliver_sideband(struct stream *stream, struct binding *binding,
				     const struct perf_event_header *header)
{
	const struct source *source = binding->source;
	struct decoded decoded;
	struct mp_record *record = &decoded.record;

	if (decode_sideband(&source->layout, header, &decoded))
		return damaged(source);
	if (is_switch_record(header))
		return deliver_switch(stream, binding, header, record);
	if (header->type == PERF_RECORD_LOST || header->type == PERF_RECORD_LOST_SAMPLES) {
		take_loss(stream, source, header->type, decoded.lost);
		return 0;
	}
	stream->throttled += header->type == PERF_RECORD_THROTTLE;
	if (record->event == &mp_mmap_event && record->in_kernel)
		return stream_map_kernel(stream, &decoded.mapping);
	return recorder_put(stream->recorder, source, header, record->time_ns) ?:
		       record->event ? deliver_task_event(stream, record) :
				       0;
}

/* Does what the kernel would have done for a live run. */
static noinline bool keeps_recorded(const struct stream *stream, const struct source *source,
				    const struct mp_record *record)
{
	return mp_target_has_sample(stream->target, record) &&
	       (!source->cpus.nr || ints_contain(&source->cpus, record->cpu));
}

/* The fork of a child is reported even if the child does not inherit the run's events. */
static bool is_followed(const struct stream *stream, const struct task *task)
{
	bool is_included = stream->target->inherit;

	vec_for_each(named, &stream->target->tasks)
		is_included |= named->id.pid == task->process->pid;
	return task->followed && is_included;
}

/* Returns 1 if it repeats another sample, 0, or an error. */
static inline int is_duplicate(struct stream *stream, struct binding *binding, struct task *task,
			       const struct decoded *sample, size_t lane)
{
	struct source *source = binding->source;

	if (!(source->attr.sample_type & PERF_SAMPLE_STREAM_ID))
		return unlikely(stream->overlap) ? duplicate_is_overlap(task, binding) : 0;
	source->echoes = source->echoes ?: calloc(stream->order.nr_lanes, sizeof(*source->echoes));
	if (!source->echoes)
		return -ENOMEM;
	/* No switch can come between a sample and its echo. */
	return task->followed &&
	       duplicate_is_echo(&source->echoes[lane], stream->nr_switches[lane] + 1, sample);
}

/* A wakeup of the target is a sample of the waker, which may be one of its children. */
static bool may_concern_target(const struct source *source, const struct process *process)
{
	return source->hears_others ||
	       (process->is_unwanted && (source->attr.sample_type & PERF_SAMPLE_STREAM_ID));
}

static noinline int unwind_deferred(struct stream *stream, const struct source *source,
				    struct task *task, struct decoded *sample)
{
	int is_missing = deferred_join(stream->deferred, &sample->stack);
	int err = is_missing < 0 ? is_missing : stream_unwind(stream, source, task, sample);

	stream->unwinder.stack.cut |= is_missing > 0;
	return err;
}

static int deliver(void *context, const struct order_entry *entry, size_t lane)
{
	struct binding *binding = entry->owner;
	const struct source *source = binding->source;
	struct stream *stream = context;
	struct relay *relay;
	struct decoded sample;
	struct mp_record *record = &sample.record;
	struct task *task;
	bool is_encoded;
	int err;

	if (unlikely(binding->deliver))
		return binding->deliver(binding, entry->record);
	if (unlikely(entry->record->type != PERF_RECORD_SAMPLE)) {
		stream->nr_switches[lane] += is_switch_record(entry->record);
		return deliver_sideband(stream, binding, entry->record);
	}
	if (unlikely(decode_sample(&source->layout, entry->record, &sample)))
		return damaged(source);
	relay = source->relay;
	if (unlikely(relay)) {
		source = relay->source;
		if (relay->unwrap(relay, record))
			return damaged(source);
	}
	task = tasks_get(&stream->tasks, record->pid, record->tid);
	if (unlikely(!task))
		return -ENOMEM;
	record->comm = task->comm[0] ? task->comm : NULL;

	is_encoded = source->recorded && source->recorded->is_encoded;
	if (unlikely(is_encoded))
		err = stream_restore(stream, source->recorded, record);
	else
		err = source->recorded ? 0 : is_duplicate(stream, binding, task, &sample, lane);
	if (unlikely(err))
		return err == -EBADMSG ? damaged(source) : MIN(err, 0);

	if (unlikely(!source->node))
		return deliver_remap(stream, source, task, record);
	stream->samples++;
	record->event = source->event;
	if (unlikely(mp_is_done(source->node)))
		return 0;
	if (((!is_chosen(stream, task->process) ||
	      (source->is_machine_wide && !is_followed(stream, task)) ||
	      (source->recorded && !keeps_recorded(stream, source, record))) &&
	     !may_concern_target(source, task->process)) ||
	    (source->filter && !source->filter_needs_stack &&
	     !mp_expr_matches(source->filter, record))) {
		stream->filtered++;
		return 0;
	}
	/* What /proc must tell has to precede the sample in a recording. */
	if (unlikely(stream->recorder) && stream->detail == MP_WATCH_DATA && record->addr)
		stream_find_region(stream, task, record->addr);
	if (unlikely(is_encoded))
		stream->unwinder.stack.max_frames = source->stack.max_frames;
	else if (unlikely(stream->deferred) && source->has_stack)
		err = unwind_deferred(stream, source, task, &sample);
	else if (source->has_stack)
		err = stream_unwind(stream, source, task, &sample);
	if (unlikely(source->filter_needs_stack) && !err &&
	    !mp_expr_matches(source->filter, record)) {
		stream->filtered++;
		return 0;
	}
	if (unlikely(stream->recorder) && !err)
		err = recorder_put_sample(stream->recorder, source, entry->record, &sample, task);
	if (unlikely(err))
		return err;
	if (unlikely(relay))
		return relay->receive(relay, record);
	return stream->receive(source->node, source->input, record);
}

int stream_deliver(struct stream *stream, u64 horizon_ns, size_t limit)
{
	return order_deliver(&stream->order, horizon_ns, limit, deliver, stream);
}
