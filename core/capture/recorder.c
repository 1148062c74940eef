// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>

#include "core/capture/capture.h"
#include "core/capture/recorder.h"
#include "core/lib/output/sink.h"
#include "events/perf_data/writer.h"

struct recorder {
	struct sink sink;
	const struct source *task_source;
	u64 time_ns;	 /* of the latest record */
	bool has_rounds; /* --overwrite can make no promise about order */
};

int recorder_prepare(struct capture *capture)
{
	bool has_samples = false;

	vec_for_each(source, &capture->sources.list) {
		if ((*source)->bpf_fd >= 0)
			continue;
		has_samples = true;
		(*source)->attr.sample_type |= PERF_SAMPLE_IP;
		(*source)->layout = layout_of(&(*source)->attr);
	}
	if (!has_samples)
		return mp_usage_error(
			"--record saves the kernel's samples, but this run takes no samples; use -o to save the results, or push=FILE to save the records of one source");
	return 0;
}

static int write_header(struct recorder *recorder, const struct sources *sources)
{
	auto_free struct perf_event_attr *attrs = calloc(sources->list.nr, sizeof(*attrs));
	VEC(struct written_event) events = {};
	int err = attrs ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < sources->list.nr; i++) {
		struct source *source = sources->list.items[i];

		/* What the core's other sources tell is written as task events. */
		if (!source->node && source != recorder->task_source) {
			source->recorded_id = recorder->task_source->recorded_id;
			continue;
		}
		source->recorded_id = i + 1;
		attrs[i] = source->attr;
		if (source->has_stack) {
			attrs[i].sample_type &= ~(u64)PERF_SAMPLE_STACK_USER;
			attrs[i].sample_stack_user = 0;
		}
		if (source->bpf_fd < 0)
			err = vec_push(&events, (struct written_event){ &attrs[i], source->event,
									&source->recorded_id, 1 });
	}
	err = err ?: perf_write_header(&recorder->sink.buf, events.items, events.nr);
	vec_fini(&events);
	return err;
}

static struct origin origin_of(const struct source *source, u64 time_ns)
{
	return (struct origin){ &source->layout, source->recorded_id, time_ns };
}

int recorder_open(struct capture *capture, struct stream *stream, const struct settings *settings)
{
	struct recorder *recorder = calloc(1, sizeof(*recorder));
	struct origin origin;
	int err = 0;

	if (!recorder)
		return -ENOMEM;
	stream->recorder = recorder;
	recorder->task_source = capture->task_source;
	recorder->has_rounds = !settings->overwrite;
	sink_init(&recorder->sink);
	if (strcmp(settings->record, "-") != 0)
		err = sink_open(&recorder->sink, settings->record, SINK_RECORDING);
	if (!err && recorder->sink.is_terminal)
		return mp_usage_error(
			"cannot write a binary recording to a terminal; give --record a file or a pipe");
	err = err ?: write_header(recorder, &capture->sources);
	if (err)
		return err;
	facts_put_clocks(&recorder->sink.buf);
	perf_write_fact(&recorder->sink.buf, FACT_DELIVERED, "1");
	perf_write_round(&recorder->sink.buf);
	origin = origin_of(recorder->task_source, 0);
	perf_write_kernel(&recorder->sink.buf, &origin);
	return 0;
}

/* Writes a task's name, which may have come from /proc and so be in no record. */
static noinline void introduce(struct recorder *recorder, struct task *task)
{
	struct origin origin = origin_of(recorder->task_source, recorder->time_ns);
	const struct process *process = task->process;

	task->is_recorded = true;
	if (task->tid != process->pid && process->comm[0])
		perf_write_comm(&recorder->sink.buf, &origin, process->pid, process->pid,
				process->comm);
	if (task->comm[0])
		perf_write_comm(&recorder->sink.buf, &origin, process->pid, task->tid, task->comm);
}

int recorder_put(struct recorder *recorder, const struct source *source,
		 const struct perf_event_header *header, u64 time_ns)
{
	if (!recorder)
		return 0;
	recorder->time_ns = time_ns;
	perf_write_record_as(&recorder->sink.buf, header, source->recorded_id);
	return sink_flush_if_full(&recorder->sink);
}

static void put_between(struct buf *out, const void *start, const void *end)
{
	buf_put(out, start, (const char *)end - (const char *)start);
}

/*
 * With the unwound stack in place of the kernel's chain and of the copy of the stack. That is far
 * smaller, and gives perf the callers that it could not find.
 */
static void put_unwound(struct buf *out, const struct source *source,
			const struct perf_event_header *header, const struct decoded *sample)
{
	const char *end = (const char *)header + header->size;
	struct mp_bytes copy = source->attr.sample_stack_user ? sample->stack.user_stack_part :
								(struct mp_bytes){ end };
	size_t start = perf_begin_record(out, header->type, header->misc);
	u64 last_word;

	buf_put(out, &source->recorded_id, sizeof(u64));
	put_between(out, (const u64 *)header + 2, sample->stack.chain - 1);
	last_word = unwind_pack(sample->record.stack, out);
	put_between(out, sample->stack.chain + sample->stack.chain_size, copy.data);
	put_between(out, (const char *)copy.data + copy.size, end);
	buf_put(out, &last_word, sizeof(last_word));
	perf_end_record(out, start);
}

int recorder_put_sample(struct recorder *recorder, const struct source *source,
			const struct perf_event_header *header, const struct decoded *sample,
			struct task *task)
{
	recorder->time_ns = sample->record.time_ns;
	if (unlikely(!task->is_recorded))
		introduce(recorder, task);
	if (!source->has_stack)
		return recorder_put(recorder, source, header, recorder->time_ns);
	put_unwound(&recorder->sink.buf, source, header, sample);
	return sink_flush_if_full(&recorder->sink);
}

void recorder_put_mapping(struct recorder *recorder, const struct mp_record *record)
{
	struct mp_mapping mapping = *(const struct mp_mapping *)record->data;
	struct origin origin;

	if (!recorder)
		return;
	origin = origin_of(recorder->task_source, recorder->time_ns);
	if (mapping.prot & PROT_EXEC)
		mapping_complete_build_id(&mapping, record->tid);
	perf_write_mapping(&recorder->sink.buf, &origin, record->pid, record->tid, &mapping);
}

void recorder_put_lost(struct recorder *recorder, const struct source *source, u64 count)
{
	struct origin origin;

	if (!recorder)
		return;
	origin = origin_of(source, recorder->time_ns);
	perf_write_lost(&recorder->sink.buf, &origin, count);
}

void recorder_note_time(struct recorder *recorder, const char *key, u64 time_ns)
{
	if (recorder)
		fact_put_number(&recorder->sink.buf, key, time_ns);
}

void recorder_note(struct recorder *recorder, const char *key, const char *value)
{
	if (recorder)
		perf_write_fact(&recorder->sink.buf, key, value);
}

int recorder_flush(struct recorder *recorder)
{
	if (!recorder || !recorder->sink.buf.size)
		return 0;
	if (recorder->has_rounds)
		perf_write_round(&recorder->sink.buf);
	return sink_flush(&recorder->sink);
}

int recorder_close(struct recorder *recorder)
{
	return recorder ? sink_close(&recorder->sink) : 0;
}

void recorder_free(struct recorder *recorder)
{
	if (recorder)
		sink_fini(&recorder->sink);
	free(recorder);
}

bool recorder_has_no_reader(const struct recorder *recorder)
{
	return recorder && recorder->sink.reader_gone;
}
