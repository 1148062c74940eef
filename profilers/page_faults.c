// SPDX-License-Identifier: GPL-2.0-only
/* page-faults: each fault, with the mapping that it fell in. */
#include <memprof/profiler.h>
#include <memprof/summary.h>

#include "core/lib/base/util.h"

struct page_faults {
	bool exclude_user, exclude_kernel;
	u64 period;
};

struct fault {
	struct mp_sample sample;
	const char *mapping;
	u64 offset, major, minor;
};

static const struct mp_field fault_fields[] = {
	{ "addr", "The address that was touched", offsetof(struct mp_sample, addr), sizeof(u64),
	  MP_UNSIGNED, .flags = MP_FIELD_HEX },
	MP_FIELD(struct fault, mapping, MP_STRING, MP_FIELD_POINTER | MP_FIELD_OPTIONAL,
		 "The mapping that holds the address: a file's path, [heap], [stack] or anonymous"),
	MP_FIELD(
		struct fault, offset, MP_UNSIGNED, MP_FIELD_HEX | MP_FIELD_OPTIONAL,
		"The offset in the file. For [stack], the distance below the top of the stack. For other memory, the offset in the mapping"),
	MP_FIELD(struct fault, major, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "1 if the page had to be read from disk or swap, or else 0"),
	MP_FIELD(struct fault, minor, MP_UNSIGNED, MP_FIELD_OPTIONAL,
		 "1 if the page was already in memory, or else 0"),
	{ "ip", "The address of the instruction that faulted", offsetof(struct mp_sample, ip),
	  sizeof(u64), MP_UNSIGNED, .flags = MP_FIELD_HEX },
};

static const struct mp_event fault_event = { "page-faults", fault_fields,
					     ARRAY_SIZE(fault_fields) };

/*
 * The first two come once a fault is resolved, and so after the record of a stack that it has
 * grown. The third comes before, and serves only for a recording that lacks them.
 */
static const struct mp_event minor_event = { "minor-faults", mp_sample_fields, 3 };
static const struct mp_event major_event = { "major-faults", mp_sample_fields, 3 };
static const struct mp_event any_event = { "faults", mp_sample_fields, 3 };

static struct perf_event_attr attr_for(const struct page_faults *options, u64 config)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = config,
		.sample_period = options->period,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN,
		.exclude_user = options->exclude_user,
		.exclude_kernel = options->exclude_kernel,
	};
}

static int open_faults(struct mp_node *node, const struct perf_event_attr *attr,
		       const struct mp_event *event)
{
	int err = mp_open_event(node, attr, event);

	attr = err ? NULL : mp_input_attr(node, event);
	if (attr && mp_is_replay(node) && (attr->freq || attr->sample_period > 1))
		mp_note("the recording has only a sample of the %s; 'perf record -c 1' saves them all",
			event->name);
	if (err || event == &any_event)
		return err;
	return mp_set_constant_field(node, event, mp_event_field(&fault_event, "major"), event == &major_event) ?:
		       mp_set_constant_field(node, event, mp_event_field(&fault_event, "minor"),
					     event == &minor_event);
}

static int page_faults_setup(struct mp_node *node)
{
	const struct page_faults *options = mp_state(node);
	struct perf_event_attr minor = attr_for(options, PERF_COUNT_SW_PAGE_FAULTS_MIN);
	struct perf_event_attr major = attr_for(options, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
	struct perf_event_attr any = attr_for(options, PERF_COUNT_SW_PAGE_FAULTS);
	bool has_minor = !mp_is_replay(node) || !mp_probe_event(node, &minor);
	bool has_major = !mp_is_replay(node) || !mp_probe_event(node, &major);
	int err = mp_check_exclusions(node, options->exclude_user, options->exclude_kernel);

	if (!err && mp_is_replay(node))
		err = mp_refuse(node, "period",
				"the period was fixed when the file was recorded; leave it out");
	mp_set_graph_type(node, "page_faults", NULL);
	mp_need_symbols(node);
	err = err ?: mp_watch_tasks(node, MP_WATCH_DATA);
	if (!err && !(has_minor && has_major) &&
	    (!(has_minor || has_major) || !mp_probe_event(node, &any)))
		return open_faults(node, &any, &any_event);
	if (!err && has_minor)
		err = open_faults(node, &minor, &minor_event);
	return err || !has_major ? err : open_faults(node, &major, &major_event);
}

static void locate(struct fault *fault, const struct mp_region *region)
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
	const struct page_faults *options = mp_state(node);
	bool is_major = sample->event == &major_event;
	struct fault fault = { sample->sample, NULL, MP_MISSING, is_major, !is_major };
	const struct mp_region *region;
	struct mp_record record;
	int taken;

	/* A live event leaves the excluded faults out itself, but a recording may have them. */
	if (mp_is_task_event(sample->event) ||
	    (sample->in_kernel ? options->exclude_kernel : options->exclude_user))
		return 0;
	if (sample->event == &any_event)
		fault.major = fault.minor = MP_MISSING;
	region = mp_find_region(node, sample);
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
	{ "exclude-user", 0, MP_OPTION_FLAG, offsetof(struct page_faults, exclude_user), NULL,
	  "Leave out the faults of user code" },
	{ "exclude-kernel", 0, MP_OPTION_FLAG, offsetof(struct page_faults, exclude_kernel), NULL,
	  "Leave out the faults that happen when the kernel touches user memory, as in read()" },
	{ "period", 0, MP_OPTION_UINT, offsetof(struct page_faults, period), "COUNT",
	  "Sample one fault in every COUNT faults of each thread. This slows the target less", 1,
	  INT32_MAX, .default_value = "1" },
	{},
};

static const struct mp_help page_faults_help = {
	.topic = MP_TOPIC_USAGE,
	.examples =
		"  memprof page-faults -g -N 10 -p PID\n"
		"  memprof page-faults --filter major -p PID\n"
		"  memprof page-faults --filter 'mapping == \"[heap]\"' --flame-graph heap.svg -- PROGRAM\n"
		"  memprof top -e 'page-faults//key=(addr>>21)/' -i 1000 -- PROGRAM\n",
};

static const struct mp_profiler page_faults_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_EXTENDS_SAMPLES,
	.name = "page-faults",
	.summary = "Show each page fault and the mapping in which it happened",
	.usage = "[options] [-- PROGRAM ARGS]",
	.options = page_faults_options,
	.state_size = sizeof(struct page_faults),
	.emits = &fault_event,
	.setup = page_faults_setup,
	.record = page_faults_record,
	.more_help = &page_faults_help,
};
MP_REGISTER(page_faults_profiler);
