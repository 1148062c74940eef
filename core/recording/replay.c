// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sys/stat.h>

#include "core/lib/base/wall_clock.h"
#include "core/recording/replay.h"
#include "events/perf_data/facts.h"

static void describe_machine(struct replay *replay, const char *symfs)
{
	const struct recording *recording = replay->recording;
	struct stream *stream = replay->stream;

	stream_use_recording(stream, recording, symfs);
	stream->is_in_order = recording_fact(recording, FACT_DELIVERED);
	stream->tasks.is_recorded = true;
	stream->deferred = recording_defers_chains(recording) ? &replay->deferred : NULL;
	if (!stream->unwinder.modules.is_foreign_kernel && recording->tracepoints)
		tracepoints_use_running_kernel(recording->tracepoints);
	wall_clock_fix(recording_wall_offset_ns(recording));
}

static int describe_events(struct replay *replay)
{
	const struct recording *recording = replay->recording;

	replay->events = calloc(recording->events.nr + 1, sizeof(*replay->events));
	if (!replay->events)
		return -ENOMEM;
	for (size_t i = 0; i < recording->events.nr; i++) {
		struct recorded_event *recorded = recording->events.items[i];
		struct replayed_event *event = recorded->owner = &replay->events[i];

		event->sideband = (struct source){ .event = &recorded->event,
						   .attr = recorded->attr,
						   .layout = recorded->layout,
						   .recorded = recorded,
						   .bpf_fd = -1 };
		event->binding = (struct binding){ .source = &event->sideband, .fd = -1 };
		if (recorded_event_only_counts(recorded) &&
		    (recorded->attr.sample_type & PERF_SAMPLE_READ))
			mp_note("the event %s is left out: it has no samples of its own, only counts in the samples of its group leader",
				recorded->event.name);
		if (recorded->lacks_format)
			mp_note("%s does not contain the format of the event %s, so the event's fields are shown as bytes",
				replay->name, recorded->event.name);
	}
	return 0;
}

static int check_options(const struct settings *settings)
{
	struct stat status;

	if (settings->symfs && (stat(settings->symfs, &status) || !S_ISDIR(status.st_mode)))
		return mp_usage_error(
			"--symfs takes a folder that holds the recorded machine's root file system, but %s is not a folder",
			settings->symfs);
	if (settings->overwrite || settings->clock.tsc || settings->clock.kvmclock)
		return mp_usage_error("--%s needs a live run, so it cannot be used with --input",
				      settings->overwrite ? "overwrite" :
				      settings->clock.tsc ? "tsc" :
							    "kvmclock");
	return 0;
}

int replay_open(const struct settings *settings, struct stream *stream, struct sources *sources,
		struct replay **out)
{
	bool is_standard = strcmp(settings->input, "-") == 0;
	struct replay *replay = *out = calloc(1, sizeof(*replay));
	int err;

	if (!replay)
		return -ENOMEM;
	replay->stream = stream;
	replay->sources = sources;
	replay->name = is_standard ? "standard input" : settings->input;
	replay->fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
				   open(settings->input, O_RDONLY | O_CLOEXEC);
	if (replay->fd < 0)
		return mp_error(errno, "cannot open %s: %m", replay->name);
	if (isatty(replay->fd))
		return mp_usage_error("%s is a terminal; give --input a file or a pipe",
				      replay->name);
	err = recording_refuse_other_kinds(settings->input, RECORDING_PERF_DATA);
	if (err)
		return err;
	replay->reader = perf_reader_new(replay->fd, replay->name);
	err = replay->reader ? check_options(settings) ?: perf_reader_start(replay->reader) :
			       -ENOMEM;
	if (err)
		return err;
	replay->recording = perf_reader_recording(replay->reader);
	if (replay->recording->unfinished)
		mp_note("perf was stopped before it finished writing %s, so some names may be missing",
			replay->name);
	describe_machine(replay, settings->symfs);
	return describe_events(replay);
}

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	for (size_t i = 0; replay->events && i < replay->recording->events.nr; i++)
		vec_fini(&replay->events[i].readers);
	free(replay->events);
	deferred_fini(&replay->deferred);
	perf_reader_free(replay->reader);
	close_fd(&replay->fd);
	free(replay);
}
