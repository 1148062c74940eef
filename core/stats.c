// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/file.h"
#include "core/output/json.h"
#include "core/procfs.h"
#include "core/stats.h"
#include "events/perf_open.h"

/* Without --order, no order was promised. */
static u64 late_records(const struct run *run)
{
	return run->ordered ? run->stream.order.late : 0;
}

static const char *remedy_for_loss(const struct run *run)
{
	if (run->capture.rings_reduced)
		return "raise 'ulimit -l' or run as root, for larger rings";
	if (!run->capture.nr_ring_sources)
		return "narrow the target";
	return "raise -m, narrow the target, or write to a faster output";
}

void stats_report_quality(const struct run *run)
{
	const struct stream *stream = &run->stream;
	u64 lost = run->root->lost, late = late_records(run);

	/* After "| head", the rest was not wanted. */
	if (run->writer.sink.reader_gone)
		return;
	if (lost)
		mp_note("lost %s%" PRIu64 " event%s; %s",
			perf_features()->lost_count ? "" : "at least ", lost, plural(lost),
			remedy_for_loss(run));
	else if (stream->lost_task_events)
		mp_note("lost %" PRIu64 " task events, so some names may be missing; %s",
			stream->lost_task_events, remedy_for_loss(run));
	if (late)
		mp_note("%" PRIu64 " record%s came too late to be put in order", late,
			plural(late));
	if (stream->throttled)
		mp_note("the kernel throttled sampling %" PRIu64
			" time%s; sample less often, or raise sysctl kernel.perf_event_max_sample_rate",
			stream->throttled, plural(stream->throttled));
}

void stats_put_json(struct buf *out, const struct run *run)
{
	auto_buf struct buf status = {};

	file_read(&status, "/proc/self/status");
	json_begin(out);
	json_uint(out, "delivered", run->root->emitted);
	json_uint(out, "filtered", run->stream.filtered);
	json_uint(out, "lost", run->root->lost);
	json_uint(out, "late", late_records(run));
	json_bool(out, "lost_is_exact",
		  !run->capture.nr_ring_sources || perf_features()->lost_count);
	json_uint(out, "lost_task_events", run->stream.lost_task_events);
	json_uint(out, "throttled", run->stream.throttled);
	json_uint(out, "samples", run->stream.samples);
	json_uint(out, "files_opened", run->stream.unwinder.modules.files_opened);
	json_uint(out, "duration_ns", run->end_ns - run->start_ns);
	json_uint(out, "memprof_cpu_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	json_optional(out, "memprof_peak_rss_bytes", proc_value(&status, "VmHWM"));
	json_end_line(out);
}
