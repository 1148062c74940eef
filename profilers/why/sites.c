// SPDX-License-Identifier: GPL-2.0-only
/* The lines that touch new pages, and those that wait for memory. */
#include "core/lib/base/error.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/own_frame.h"
#include "core/lib/symbols/short_name.h"
#include "profilers/why/why.h"

/* A stack costs the target some microseconds, so only a sample of the faults has one. */
#define WANTED_FAULTS 300
#define MAX_FAULTS "1500"
#define MIN_FAULTS 4
#define HUGE_PAGE_BYTES (2 * MIB)
#define MAX_ROWS 3
#define MIN_SHARE 0.1

static struct why_site *find_site(site_vec *sites, const struct mp_stack *stack, const char *kind)
{
	vec_for_each(site, sites) {
		if (site->stack == stack && site->kind == kind)
			return site;
	}
	return vec_push(sites, (struct why_site){ stack, kind }) ? NULL :
								   &sites->items[sites->nr - 1];
}

static int run_faults(struct why *why, const struct member *member, u64 period, u64 duration_ns,
		      bool is_python)
{
	return why_step(why,
			WORDS("page-faults", "-p", TEXTF("%d", member->pid), "--period",
			      TEXTF("%" PRIu64, period), "-N", MAX_FAULTS, "--duration",
			      TEXTF("%" PRIu64 "ns", duration_ns), "-g", "--user-callchain=dwarf",
			      "--no-kernel-callchain", geteuid() ? "--exclude-kernel" : "-g",
			      is_python ? "--python-callchain" : NULL),
			0);
}

int sites_sample_faults(struct why *why, struct member *member, u64 duration_ns)
{
	bool is_huge = member->huge_bytes > series_last(member->account.total) / 2;
	double nr_pages = series_slope(member->account.total) * (double)duration_ns / 1e9 /
			  (double)(is_huge ? HUGE_PAGE_BYTES : (u64)getpagesize());
	/* An odd period is less likely to be in step with the program. */
	u64 period = (u64)fmax(nr_pages / WANTED_FAULTS, 0) | 1;
	bool reads_python = member->runs_python && !geteuid();
	struct map pages = {};
	int err = run_faults(why, member, period, duration_ns, reads_python);

	if (err && reads_python)
		err = run_faults(why, member, period, duration_ns, false);
	if (member->runs_python && !reads_python)
		why_note(why, "Run memprof as root to see which Python line makes a process grow.");
	if (err && !proc_has_ended(member->pid, 0))
		why_note(why, "memprof could not find the code that makes process %d grow: %s.",
			 member->pid, error_message(err));
	error_clear();
	err = 0;
	vec_for_each(record, &why->received) {
		const char *mapping = record_text(*record, "mapping");
		u64 page = record_number(*record, "addr") / getpagesize();
		struct why_site *site;

		if (err || !(*record)->stack || *mapping == '/')
			continue;
		site = find_site(&member->faults, (*record)->stack, NULL);
		if (site) {
			site->count++;
			site->repeats += !!map_get(&pages, page);
			member->nr_faults++;
		}
		err = site ? map_put(&pages, page, member) : -ENOMEM;
	}
	map_fini(&pages, NULL);
	return err;
}

int sites_watch_stalls(struct why *why, u64 duration_ns)
{
	const char *pids = why_living_pids(why);
	u64 start_ns = now_ns();
	int err = why_step(why,
			   WORDS("stalls", "--duration", TEXTF("%" PRIu64 "ns", duration_ns), "-g",
				 "--user-callchain=dwarf", "--no-kernel-callchain",
				 why->cgroup ? "--cgroups" :
				 *pids	     ? "-p" :
					       "--comm",
				 why->cgroup   ?:
					 *pids ? pids :
						 mp_target(why->node)->comm_list,
				 *pids ? "--inherit" : NULL),
			   0);

	if (err) {
		why_note(why, "memprof could not find which threads wait for memory: %s.",
			 error_message(err));
		error_clear();
		return 0;
	}
	why->stalls_watched_ns = MIN(now_ns() - start_ns, duration_ns);
	vec_for_each(record, &why->received) {
		struct why_site *site =
			find_site(&why->stalls, (*record)->stack,
				  why_text(why, "%s", record_text(*record, "kind")));

		if (!site)
			return -ENOMEM;
		site->count += record_or_zero(*record, "count");
		site->duration_ns += record_or_zero(*record, "duration_ns");
	}
	return 0;
}

static bool is_in_allocator(const struct mp_frame *frame)
{
	return frame->module && strstr(basename(frame->module), "malloc");
}

/* Without Python's own frames, the same few C functions would be blamed for every line. */
static bool is_in_interpreter(const struct mp_frame *frame)
{
	const char *name = basename(frame->module ?: "");

	return starts_with(name, "python3") || starts_with(name, "libpython3");
}

/* Names the row after the frame to blame. Returns false if the stack has none with a name. */
static bool locate(struct why *why, const struct why_site *site, struct why_evidence *row)
{
	auto_buf struct buf name = {};
	const struct mp_frame *frame;
	struct mp_frames frames;

	row->stack = site->stack;
	if (!site->stack || mp_stack_frames(why->node, site->stack, &frames))
		return false;
	frame = frames_call_site(&frames);
	/* In a stripped program, only some of the callers have names. */
	while (frame && (!frame->function || is_in_allocator(frame))) {
		if (!is_in_allocator(frame) && !name.size)
			buf_puts(&name, "code called from ");
		frames.nr -= frame + 1 - frames.items;
		frames.items = frame + 1;
		frame = frames_call_site(&frames);
	}
	if (!frame || frame_is_library(frame) || is_in_interpreter(frame))
		return false;
	name_put_short(&name, frame->function);
	row->name = why_text(why, "%s", buf_string(&name));
	row->file = frame->file ? why_text(why, "%s", frame->file) : NULL;
	row->line = frame->file ? frame->line : MP_MISSING;
	return true;
}

static int by_share(const void *left, const void *right)
{
	return COMPARE(((const struct why_evidence *)right)->share,
		       ((const struct why_evidence *)left)->share);
}

typedef VEC(struct why_evidence) evidence_vec;

/* Stacks that end in one line make one row. */
static void merge_row(struct why *why, evidence_vec *rows, const struct why_evidence *row)
{
	vec_for_each(same, rows) {
		if (same->name == row->name && same->file == row->file && same->line == row->line) {
			same->count += row->count;
			same->share += row->share;
			same->duration_ns += row->duration_ns == MP_MISSING ? 0 : row->duration_ns;
			return;
		}
	}
	why->has_failed |= !!vec_push(rows, *row);
}

static void add_leading_rows(struct why *why, struct finding *finding, evidence_vec *rows)
{
	vec_sort(rows, by_share);
	for (size_t i = 0; i < MIN(rows->nr, MAX_ROWS) && rows->items[i].share >= MIN_SHARE; i++)
		why->has_failed |= !!vec_push(&finding->rows, rows->items[i]);
	vec_fini(rows);
}

void sites_add_faults(struct why *why, struct finding *finding)
{
	const struct member *member = finding->member;
	evidence_vec rows = {};

	vec_for_each(site, &member->faults) {
		struct why_evidence row = { .kind = "fault",
					    .bytes = MP_MISSING,
					    .count = site->count,
					    .duration_ns = MP_MISSING,
					    .bytes_per_second = NAN,
					    .share = (double)site->count /
						     (double)member->nr_faults };

		/* Code that faults on the same pages again gives its memory back in between. */
		if (member->nr_faults >= MIN_FAULTS && site->repeats <= site->count / 10 &&
		    locate(why, site, &row))
			merge_row(why, &rows, &row);
	}
	add_leading_rows(why, finding, &rows);
}

void sites_add_stalls(struct why *why, struct finding *finding)
{
	evidence_vec rows = {};
	u64 total_ns = 0;

	vec_for_each(site, &why->stalls)
		total_ns += site->duration_ns;
	vec_for_each(site, &why->stalls) {
		struct why_evidence row = { .kind = "stall",
					    .line = MP_MISSING,
					    .bytes = MP_MISSING,
					    .count = site->count,
					    .duration_ns = site->duration_ns,
					    .bytes_per_second = NAN,
					    .share = (double)site->duration_ns /
						     (double)MAX(total_ns, 1) };

		row.name = locate(why, site, &row) ?
				   why_text(why, "%s in %s", site->kind, row.name) :
				   site->kind;
		merge_row(why, &rows, &row);
	}
	add_leading_rows(why, finding, &rows);
}
