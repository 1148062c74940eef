// SPDX-License-Identifier: GPL-2.0-only
/*
 * --python-callchain. A BPF program runs before each sample that has a stack, and writes the
 * thread's Python frames to the same ring. This node keeps them for the sample that follows.
 */
#include "core/lib/base/cursor.h"
#include "core/lib/base/error.h"
#include "core/lib/freestanding/python_lines.h"
#include "core/lib/python/interpreter.h"
#include "core/run/python_programs.h"
#include "core/run/python_sample.h"

struct python {
	struct python_programs programs;
	struct map interpreters; /* of struct python_interpreter, by module */
	bool has_frames, has_noted;
};

static const struct mp_event frames_event = { PYTHON_FRAMES_EVENT };

static int python_setup(struct mp_node *node)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
	};
	struct python *python = mp_state(node);
	int err = mp_is_replay(node) ? 0 : python_programs_attach(&python->programs, node->run);

	err = err ?: mp_open_event(node, &attr, &frames_event);
	vec_for_each(source, &node->run->capture.sources.list) {
		if ((*source)->node != node)
			continue;
		/* No exec enables it, and even the sample of a waker needs its frames. */
		(*source)->is_machine_wide = (*source)->hears_others = true;
		(*source)->layout.ignores_raw = false;
	}
	return err ? error_context(err, "--python-callchain") : 0;
}

static int python_start(struct mp_node *node, u64 time_ns)
{
	struct python *python = mp_state(node);

	return mp_for_each_descriptor(node, &frames_event, python_programs_connect,
				      &python->programs);
}

/* The program has judged the version by a few sizes. The file, if it can be had, is certain. */
static int check_version(struct python *python, const struct task *task,
			 const struct python_sample *sample, bool *is_right)
{
	const struct mp_region *region =
		address_space_find(&task->process->space, sample->interpreter);
	struct mp_module *module = region ? region->module : NULL;
	struct python_interpreter *known = map_get(&python->interpreters, (uintptr_t)module);
	struct image *image;

	if (!known) {
		known = map_ensure(&python->interpreters, (uintptr_t)module, sizeof(*known));
		if (!known)
			return -ENOMEM;
		image = module && module->kind == MODULE_FILE ? module_image(module) : NULL;
		*known = python_identify(image ? image_elf(image) : NULL);
	}
	if (*known->unsupported && !python->has_noted)
		mp_note("process %d runs %s, so its stacks have only native frames; memprof reads the usual builds of Python 3.9 to 3.13",
			task->process->pid, known->unsupported);
	python->has_noted |= !!*known->unsupported;
	*is_right = !*known->unsupported &&
		    (!known->layout.minor || known->layout.minor == sample->minor);
	return 0;
}

/* Marks the stack as cut if the record ends too soon. */
static int add_frame(struct task *task, struct modules *modules, struct cursor *in, int minor)
{
	struct site *site = task->script.nr ? task->script.items[task->script.nr - 1] : NULL;
	struct python_sampled_frame frame = {};
	const u8 *names, *table;
	size_t names_size;

	cursor_copy(in, &frame, sizeof(frame));
	names_size = frame.name.size + frame.file.size;
	names = cursor_take(in, roundup(names_size + frame.table_size, 4));
	task->script_is_cut |= in->overrun;
	if (in->overrun)
		return 0;
	table = names + names_size;
	if (!frame.is_repeated || !site) {
		struct python_line_table lines = { table, table + frame.table_size,
						   frame.is_table_cut, frame.first_line };

		site = python_site(modules, frame.name, frame.file, names,
				   python_line(minor, lines, frame.offset));
	}
	return site ? vec_push(&task->script, site) : -ENOMEM;
}

static int python_record(struct mp_node *node, const struct mp_record *record)
{
	struct stream *stream = &node->run->stream;
	struct task *task = tasks_get(&stream->tasks, record->pid, record->tid);
	struct cursor in = cursor_over(record->data, record->size);
	struct python *python = mp_state(node);
	struct python_sample sample = {};
	bool is_right = false;
	int err;

	if (!task)
		return -ENOMEM;
	cursor_copy(&in, &sample, sizeof(sample));
	task->script.nr = 0;
	task->script_is_cut = sample.is_cut;
	task->script_origin =
		(struct script_origin){ record->time_ns, stream->nr_gaps, record->cpu };
	err = sample.nr_frames ? check_version(python, task, &sample, &is_right) : 0;
	python->has_frames |= is_right;
	for (int i = 0; !err && is_right && i < MIN(sample.nr_frames, PYTHON_MAX_FRAMES); i++)
		err = add_frame(task, &stream->unwinder.modules, &in, sample.minor);
	return err;
}

static int python_finish(struct mp_node *node)
{
	struct python *python = mp_state(node);

	if (!python->has_frames && !python->has_noted)
		mp_note("no sample was taken in Python code that --python-callchain can read; the option supports the usual builds of CPython 3.9 to 3.13 with glibc");
	return 0;
}

static void python_destroy(struct mp_node *node)
{
	struct python *python = mp_state(node);

	python_programs_fini(&python->programs);
	map_fini(&python->interpreters, free);
}

static const struct mp_profiler python_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "python",
	.flags = MP_ORDERED,
	.state_size = sizeof(struct python),
	.setup = python_setup,
	.start = python_start,
	.record = python_record,
	.finish = python_finish,
	.destroy = python_destroy,
};

int python_follow(struct run *run)
{
	static char *no_options[] = { NULL };
	struct mp_node *node;

	if (run->replay && !replay_has_python_frames(run->replay)) {
		mp_note("%s has no Python frames; give --python-callchain with --record too",
			run->replay->name);
		return 0;
	}
	return node_new(run, run->root, &python_profiler, no_options, &node) ?: node_setup(node);
}
