// SPDX-License-Identifier: GPL-2.0-only
/* The findings and the verdict, as text and as records. */
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/procfs.h"
#include "profilers/why/why.h"

#define MIN_WIDTH 40
#define MAX_WIDTH 96

static size_t text_width(void)
{
	struct winsize terminal;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) || terminal.ws_col < MIN_WIDTH)
		return MAX_WIDTH;
	return MIN(terminal.ws_col, MAX_WIDTH);
}

/* Breaks @text at blanks. Its first line starts with @label, and the others are as far in. */
static void put_wrapped(struct mp_report *report, const char *label, const char *text)
{
	int indent = (int)strlen(label);
	size_t room = text_width() - indent;

	for (; text && *text; label = "") {
		const char *end = strlen(text) > room ? memrchr(text, ' ', room + 1) : NULL;

		end = end ?: strchrnul(text + MIN(strlen(text), room), ' ');
		mp_report_line(report, "%-*s%.*s", indent, label, (int)(end - text), text);
		text = end + !!*end;
	}
}

int report_paragraph(struct why *why, const char *text)
{
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(why->node);

	put_wrapped(report, "", text);
	mp_report_gap(report);
	return mp_report_print(report);
}

void report_progress(struct why *why, const char *stage)
{
	if (why->shows_progress)
		fputs("\r\033[K", stderr);
	why->shows_progress = stage && isatty(STDERR_FILENO);
	if (why->shows_progress)
		fprintf(stderr, "memprof: %s", stage);
}

static int emit_evidence(struct why *why, const struct finding *finding, struct mp_record record)
{
	int err = 0;

	record.event = &why_evidence_event;
	vec_for_each(row, &finding->rows) {
		row->finding = finding->rank;
		record.data = row;
		record.size = sizeof(*row);
		record.stack = row->stack;
		err = err ?: why_emit(why, &record);
	}
	return err;
}

/* Returns 1 if the finding is shown, and 0 if the filter has left it out. */
static int put_finding(struct why *why, struct mp_report *report, const struct finding *finding)
{
	const struct member *member = finding->member;
	int pid = member ? member->pid : -1;
	struct mp_record record = { &finding_event,
				    now_ns(),
				    -1,
				    pid,
				    pid,
				    sizeof(*finding),
				    finding,
				    member ? member->name : NULL };
	int taken = mp_emit(why->node, &record);

	if (taken <= 0)
		return taken;
	put_wrapped(report, TEXTF("%" PRIu64 ". ", finding->rank),
		    why_text(why, "%s: %s", finding->cause_name, finding->text));
	put_wrapped(report, "   Evidence: ", finding->evidence);
	put_wrapped(report, "   To do:    ", finding->advice);
	if (finding->command)
		mp_report_line(report, "   More:     %s", finding->command);
	mp_report_gap(report);
	return emit_evidence(why, finding, record) ?: 1;
}

static const char *rough_time(struct why *why, double seconds)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "day", 86400 }, { "hour", 3600 }, { "minute", 60 }, { "second", 1 } };
	size_t i = 0;
	u64 count;

	while (i + 1 < ARRAY_SIZE(units) && seconds < 2 * units[i].seconds)
		i++;
	count = MAX(llround(seconds / units[i].seconds), 1);
	return why_text(why, "%" PRIu64 " %s%s", count, units[i].name, plural(count));
}

/* The kernel would reclaim page cache and slab, so those count as room. Swap is left out. */
static void put_forecast(struct why *why, struct why_summary *summary, struct buf *text)
{
	u64 room = record_number(why->summary, "headroom_bytes"), available;
	auto_buf struct buf machine = {};
	double rate = 0, managed_rate = 0;

	vec_for_each(finding, &why->findings) {
		if (!finding->problem || !(finding->bytes_per_second > 0) ||
		    strcmp(finding->category, "reclaimable-slab") == 0)
			continue;
		rate += finding->bytes_per_second;
		if (finding->cause == CAUSE_MANAGED_HEAP)
			managed_rate += finding->bytes_per_second;
	}
	rate = fmin(rate, series_slope(why->unreclaimable));
	if (why->has_ended || !(rate > 0) || file_read(&machine, "/proc/meminfo"))
		return;
	available = proc_value(&machine, "MemAvailable");
	if (room != MP_MISSING)
		room += record_or_zero(why->summary, "reclaimable_bytes");
	summary->seconds_to_limit = (double)MIN(room, available) / rate;
	buf_printf(text, " At this rate, %s in about %s%s.",
		   room < available ?
			   TEXTF("the limit of %s will be reached", BYTES(summary->limit_bytes)) :
			   "the machine will run out of memory",
		   rough_time(why, summary->seconds_to_limit),
		   managed_rate > rate / 2 ?
			   ", unless a garbage collection or the runtime's own limit comes first" :
			   "");
}

static void put_ending(struct why *why, struct buf *text)
{
	struct mp_program_outcome outcome;

	if (!why->program_pid ||
	    !mp_program_read_outcome(mp_target(why->node)->program, &outcome)) {
		buf_printf(text, "%s while it was watched.",
			   why->was_oom_killed ? "The OOM killer ended a process of the cgroup" :
						 "The target ended");
		return;
	}
	if (WIFSIGNALED(outcome.wait_status))
		buf_printf(text, "The program was killed by signal %d",
			   WTERMSIG(outcome.wait_status));
	else
		buf_printf(text, "The program exited with status %d",
			   WEXITSTATUS(outcome.wait_status));
	if (outcome.peak_bytes != MP_MISSING)
		buf_printf(text, ", and %s was %s",
			   why->members.nr > 1 ? "the highest RSS of any one process" :
						 "its peak RSS",
			   BYTES(outcome.peak_bytes));
	buf_putc(text, '.');
	if (!outcome.wait_status && !why->whole.detail.nr)
		buf_puts(
			text,
			" If the program has left a daemon running, give the PID of the daemon with -p.");
}

/* The total of several processes can be less than the RSS of one, so it needs a word. */
static void put_size(const struct why *why, u64 bytes, struct buf *text)
{
	u64 nr_processes = series_last(series_until(&why->nr_processes, why->end_ns));

	if (why->has_ended)
		buf_printf(text, " The largest size that memprof saw was %s", BYTES(bytes));
	else if (why->cgroup || nr_processes < 2)
		buf_printf(text, "The %s uses %s", why->cgroup ? "cgroup" : "process",
			   BYTES(bytes));
	else
		buf_printf(text, "The %" PRIu64 " processes use %s together (PSS)", nr_processes,
			   BYTES(bytes));
}

static void put_verdict(struct why *why, struct why_summary *summary, struct buf *text)
{
	const char *watched = MP_FORMAT(MP_UNIT_NANOSECONDS, summary->watched_ns);

	if (why->has_ended)
		put_ending(why, text);
	if (!why->whole.detail.nr)
		return;
	if (!summary->problems && !isnan(summary->bytes_per_second) && !why->has_ended)
		buf_printf(text, "Nothing %s wrong after %s. ",
			   why->unseen.size || !why->max_pause_ns ? "that memprof could see looks" :
								    "looks",
			   watched);
	put_size(why, summary->bytes, text);
	if (summary->bytes_per_second > 0)
		buf_printf(text, ", growing by %s a second", BYTES(summary->bytes_per_second));
	if (summary->explained_bytes)
		buf_printf(
			text, ". The findings explain %.0f%% of that memory",
			floor(100.0 * (double)summary->explained_bytes / (double)summary->bytes));
	buf_putc(text, '.');
	if (isnan(summary->bytes_per_second) && !why->has_ended && !summary->problems)
		buf_printf(
			text,
			" The size was %s at first, and did not grow steadily in %s. Give a longer --duration to see a trend.",
			BYTES(why->whole.detail.items->bytes), watched);
	if (summary->bytes_per_second == 0 && !why->has_ended && !summary->problems)
		buf_printf(
			text,
			" Growth below %s a second, or in rare bursts, needs a longer --duration.",
			BYTES(MIN_GROWTH_BYTES * NS_PER_SEC / MAX(summary->watched_ns, 1)));
	put_forecast(why, summary, text);
	if (record_or_zero(why->summary, "oom_kills"))
		buf_printf(text,
			   " The cgroup has had %" PRIu64
			   " OOM kill%s. Run 'memprof oom' to explain the next kill.",
			   record_or_zero(why->summary, "oom_kills"),
			   plural(record_or_zero(why->summary, "oom_kills")));
	if (summary->pause_ns && summary->pause_ns != MP_MISSING)
		buf_printf(text, " No process was paused for more than %s.",
			   MP_FORMAT(MP_UNIT_NANOSECONDS, summary->pause_ns));
}

/* The findings up to the rank @nr_shown have been shown. */
static int put_summary(struct why *why, struct mp_report *report, u64 nr_shown)
{
	series sizes = series_until(&why->whole.detail, why->end_ns);
	struct why_summary summary = { .name = record_text(why->summary, "name"),
				       .bytes = sizes.nr ? series_last(sizes) : MP_MISSING,
				       .limit_bytes = record_number(why->summary, "limit_bytes"),
				       .watched_ns = series_span_ns(why->whole.total),
				       .bytes_per_second = series_rate(sizes, MIN_GROWTH_BYTES),
				       .seconds_to_limit = NAN };
	auto_buf struct buf text = {};
	const struct member *member;
	u64 nr_hidden = 0;

	vec_for_each(finding, &why->findings) {
		summary.explained_bytes += finding->rank <= nr_shown ? finding->explained_bytes : 0;
		summary.problems += finding->problem;
		nr_hidden += finding->problem && finding->rank > nr_shown;
	}
	map_for_each(member, &why->members) {
		summary.pause_ns = MAX(summary.pause_ns, member->paused_ns);
		if (!member->refusal || member->seen_ns < why->end_ns || why->has_ended)
			continue;
		if (member->needed_pause_ns) {
			why_note(
				why,
				"A snapshot of process %d does not fit in the pause limit of %s. To take it, give --max-pause %" PRIu64
				"s.",
				member->pid, MP_FORMAT(MP_UNIT_NANOSECONDS, why->max_pause_ns),
				member_pause_seconds(member));
			continue;
		}
		/* A snapshot that failed for another reason may have paused the process too. */
		summary.pause_ns = MP_MISSING;
		why_note(why, "memprof %s.", member->refusal);
	}
	if (why->cgroup && *record_text(why->summary, "unseen"))
		why_note(why, "From 'memprof usage': %s", record_text(why->summary, "unseen"));
	put_verdict(why, &summary, &text);
	if (nr_hidden)
		buf_printf(&text, " Give a higher --top to see %" PRIu64 " more problem%s.",
			   nr_hidden, plural(nr_hidden));
	summary.text = buf_string(&text);
	summary.unseen = why->unseen.size ? buf_string(&why->unseen) : NULL;
	put_wrapped(report, "", summary.text);
	put_wrapped(report, "", summary.unseen);
	return why_emit(why, &(struct mp_record){ &why_summary_event, now_ns(), -1, -1, -1,
						  sizeof(summary), &summary });
}

int report_findings(struct why *why)
{
	MP_AUTO_REPORT struct mp_report *report = mp_report_new(why->node);
	const struct member *member;
	u64 last_rank = 0, nr_taken = 0;
	int err = 0;

	report_progress(why, NULL);
	map_for_each(member, &why->members) {
		vec_for_each(record, &member->latest.records)
			err = err ?: why_emit(why, *record);
	}
	if (why->summary)
		mp_report_gap(report);
	while (!err && nr_taken < why->top && last_rank < why->findings.nr) {
		int taken = put_finding(why, report, &why->findings.items[last_rank++]);

		nr_taken += taken > 0;
		err = MIN(taken, 0);
	}
	return err ?: put_summary(why, report, last_rank) ?: mp_report_print(report);
}
