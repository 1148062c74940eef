// SPDX-License-Identifier: GPL-2.0-only
/* page-faults: each fault, with the mapping that it fell in. */
#include "core/run/modes.h"
#include "core/run/node.h"

struct fault {
	struct mp_sample sample;
	const char *mapping;
	u64 offset, major, minor;
};

static const struct mp_field fault_fields[] = {
	{ "addr", "The address that was touched", offsetof(struct mp_sample, addr), sizeof(u64),
	  MP_UNSIGNED, .flags = MP_FIELD_HEX },
	MP_FIELD(struct fault, mapping, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "A file's path, [heap], [stack] or anonymous"),
	MP_FIELD(struct fault, offset, MP_UNSIGNED, MP_FIELD_HEX | MP_FIELD_OPTIONAL,
		 "In the file; below the top of [stack]; or else from the mapping's start"),
	MP_FIELD(struct fault, major, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "1 if it had to wait for the page to be read, or else 0"),
	MP_FIELD(struct fault, minor, MP_UNSIGNED, MP_FIELD_OPTIONAL, "The opposite"),
	{ "ip", "The instruction's address", offsetof(struct mp_sample, ip), sizeof(u64),
	  MP_UNSIGNED, .flags = MP_FIELD_HEX },
};

static const struct mp_event fault_event = { "page-faults", fault_fields,
					     ARRAY_SIZE(fault_fields) };

/*
 * The first two come once a fault is resolved, and so after the record of a stack that it has
 * grown. The third comes before, and serves only for a recording that lacks them.
 */
static const struct mp_event minor_event = { "minor-faults", sample_fields, 3 };
static const struct mp_event major_event = { "major-faults", sample_fields, 3 };
static const struct mp_event any_event = { "faults", sample_fields, 3 };

static struct perf_event_attr attr_for(const struct modes *modes, u64 config)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = config,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN,
		.exclude_user = modes->exclude_user,
		.exclude_kernel = modes->exclude_kernel,
	};
}

static int open_faults(struct mp_node *node, const struct perf_event_attr *attr,
		       const struct mp_event *event)
{
	int err = mp_open_event(node, attr, event);

	attr = err ? NULL : mp_input_attr(node, event);
	if (attr && (attr->freq || attr->sample_period > 1))
		mp_note("the recording has only a sample of the %s; 'perf record -c 1' saves them all",
			event->name);
	return err;
}

static int page_faults_setup(struct mp_node *node)
{
	const struct modes *modes = mp_state(node);
	struct perf_event_attr minor = attr_for(modes, PERF_COUNT_SW_PAGE_FAULTS_MIN);
	struct perf_event_attr major = attr_for(modes, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
	struct perf_event_attr any = attr_for(modes, PERF_COUNT_SW_PAGE_FAULTS);
	bool has_minor = !mp_is_replay(node) || !mp_probe_event(node, &minor);
	bool has_major = !mp_is_replay(node) || !mp_probe_event(node, &major);
	int err = modes_check(modes, node);

	mp_need_symbols(node);
	err = err ?: node_watch_tasks(node, TASK_DETAIL_DATA);
	if (!err && !(has_minor && has_major) &&
	    (!(has_minor || has_major) || !mp_probe_event(node, &any)))
		return open_faults(node, &any, &any_event);
	if (!err && has_minor)
		err = open_faults(node, &minor, &minor_event);
	return err || !has_major ? err : open_faults(node, &major, &major_event);
}

static void locate(struct fault *fault, const struct region *region)
{
	u64 address = fault->sample.addr;

	fault->mapping = region->anonymous && region->path[0] != '[' ? "anonymous" : region->path;
	if (!region->anonymous)
		fault->offset = address - region->start + region->offset;
	else if (region->path[0] == '[' && strcmp(region->path, "[stack]") == 0)
		fault->offset = region->end - address;
	else
		fault->offset = address - region->start;
}

static int page_faults_record(struct mp_node *node, const struct mp_record *sample)
{
	const struct modes *modes = mp_state(node);
	bool is_major = sample->event == &major_event;
	struct fault fault = { sample->sample, NULL, MP_MISSING, is_major, !is_major };
	const struct region *region;
	struct mp_record record;
	int taken;

	if (is_task_event(sample->event) || modes_exclude(modes, sample))
		return 0;
	if (sample->event == &any_event)
		fault.major = fault.minor = MP_MISSING;
	region = node_find_region(node, sample);
	if (region && region->path)
		locate(&fault, region);

	record = *sample;
	record.event = &fault_event;
	record.data = &fault;
	record.size = sizeof(fault);
	taken = mp_emit(node, &record);
	return MIN(taken, 0);
}

static const struct mp_option page_faults_options[] = {
	{ "exclude-user", 0, MP_OPTION_FLAG, offsetof(struct modes, exclude_user), NULL,
	  "Leave out the faults of user code" },
	{ "exclude-kernel", 0, MP_OPTION_FLAG, offsetof(struct modes, exclude_kernel), NULL,
	  "Leave out those that the kernel takes on user memory, as in read()" },
	{},
};

static const struct mp_profiler page_faults_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_EXTENDS_SAMPLES,
	.name = "page-faults",
	.summary = "Show each page fault, and the mapping that it fell in",
	.usage = "[options] [-- PROGRAM ARGS]",
	.help = "Examples:\n"
		"  memprof page-faults -g -N 10 -p PID\n"
		"  memprof page-faults --filter major -p PID\n"
		"  memprof page-faults --filter 'mapping == \"[heap]\"' --flame-graph heap.svg -- PROGRAM\n"
		"  memprof top -e 'page-faults//key=(addr>>21)/' -i 1000 -- PROGRAM\n",
	.options = page_faults_options,
	.state_size = sizeof(struct modes),
	.emits = &fault_event,
	.setup = page_faults_setup,
	.record = page_faults_record,
};
MP_REGISTER(page_faults_profiler);
