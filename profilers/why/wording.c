// SPDX-License-Identifier: GPL-2.0-only
/* The sentences of a finding: what it is, what it rests on, what to do, and what shows more. */
#include "core/lib/base/words.h"
#include "profilers/why/why.h"

#define COUNT(value) MP_FORMAT(MP_UNIT_COUNT, (value))
#define MANY_ARENAS 8
#define MANY_PARTS 8

static const char *const cause_names[NR_CAUSES] = {
	[CAUSE_HEAP] = "heap",
	[CAUSE_MAPPINGS] = "mappings",
	[CAUSE_STACKS] = "stacks",
	[CAUSE_HUGE_PAGES] = "huge-pages",
	[CAUSE_ANONYMOUS] = "anonymous",
	[CAUSE_FILE] = "file",
	[CAUSE_SHMEM] = "shmem",
	[CAUSE_PAGE_CACHE] = "page-cache",
	[CAUSE_KERNEL] = "kernel",
	[CAUSE_LEAK] = "leak",
	[CAUSE_RETAINED] = "retained",
	[CAUSE_FRAGMENTATION] = "fragmentation",
	[CAUSE_MANAGED_HEAP] = "managed-heap",
	[CAUSE_STALLS] = "stalls",
	[CAUSE_PROCESSES] = "processes",
	[CAUSE_PEAK] = "peak",
	[CAUSE_NONE] = "none",
};

struct wording {
	struct why *why;
	const struct finding *finding;
	const struct member *member;
	bool grows;
	const char *lead; /* the start of the sentence, up to the size */
	struct buf evidence, advice;
	const char *command;
};

static void suggest(struct wording *wording, const char *running, const char *rerun)
{
	wording->command = command_suggest(wording->why, wording->member, running, rerun);
}

static void MP_PRINTF(2, 3) say(struct buf *sentences, const char *format, ...)
{
	if (sentences->size)
		buf_putc(sentences, ' ');
	buf_put_arguments(sentences, format);
}

static bool is_kind(const struct why_evidence *row, const char *kind)
{
	return strcmp(row->kind, kind) == 0;
}

/* snapshot names an unknown type after its size or its contents, as in [48 bytes]. */
static void put_blocks(struct buf *out, const struct why_evidence *row)
{
	const char *type = row->name;

	buf_printf(out, "%s block%s ", COUNT(row->count), plural(row->count));
	if (*type == '[')
		buf_printf(out, "of %.*s", (int)strlen(type) - 2, type + 1);
	else
		buf_printf(out, "of %stype %s", is_kind(row, "leak") ? "probable " : "", type);
}

static void put_row(struct buf *out, const struct why_evidence *row)
{
	if (is_kind(row, "leak") || is_kind(row, "pin")) {
		put_blocks(out, row);
		buf_printf(out, is_kind(row, "pin") ? " (pinning %s)" : " (%s)", BYTES(row->bytes));
	} else if (is_kind(row, "part")) {
		buf_printf(out, "%s (%s%s)", row->name, BYTES(row->bytes),
			   row->bytes_per_second > 0 ?
				   TEXTF(", +%s/s", BYTES(row->bytes_per_second)) :
				   "");
	} else {
		buf_puts(out, row->name);
		if (row->file)
			buf_printf(out, " at %s:%" PRIu64, basename(row->file), row->line);
		buf_printf(out, " (%.0f%%)", 100 * row->share);
	}
}

/* Lists the rows of one kind after @start, if there are any. */
static void list_rows(struct wording *wording, const char *kind, const char *start)
{
	size_t nr = 0;

	vec_for_each(row, &wording->finding->rows) {
		if (!is_kind(row, kind))
			continue;
		if (nr++)
			buf_puts(&wording->evidence, "; ");
		else
			say(&wording->evidence, "%s", start);
		put_row(&wording->evidence, row);
	}
	if (nr)
		buf_putc(&wording->evidence, '.');
}

static void describe_leak(struct wording *wording)
{
	wording->lead = "Leaked blocks take";
	say(&wording->evidence, "No pointer leads to these blocks.");
	list_rows(wording, "leak", "They include ");
	if (record_or_zero(wording->member->latest.summary, "problems"))
		say(&wording->evidence, "The snapshot is partial, so the leak is not certain.");
	say(&wording->advice, "Find where the blocks are allocated, and add the missing free().");
	if (wording->grows && !command_target_is_gone(wording->why))
		say(&wording->advice,
		    "The command below finds that line. It loads a library into the process.");
	if (wording->grows)
		suggest(wording, "heap --leaks --duration 30", "heap --leaks");
	else
		suggest(wording, "snapshot --leaks", "heap --leaks");
}

static void describe_holder(struct wording *wording, const struct why_evidence *holder)
{
	struct buf *evidence = &wording->evidence;

	if (strcmp(holder->name, wording->finding->subject) == 0)
		say(evidence, "The variable leads to %s block%s", COUNT(holder->count),
		    plural(holder->count));
	else
		say(evidence, "The path %s leads to %s in %s block%s", holder->name,
		    BYTES(holder->bytes), COUNT(holder->count), plural(holder->count));
	if (holder->file)
		buf_printf(evidence, " (declared at %s:%" PRIu64 ")", basename(holder->file),
			   holder->line);
	buf_putc(evidence, '.');
	if (!holder->file && strchr(holder->name, '+'))
		say(evidence, "Where debug information gives no name, +N is an offset in bytes.");
}

static void describe_retained(struct wording *wording)
{
	const struct finding *finding = wording->finding;
	const struct why_evidence *innermost = NULL;

	wording->lead = why_text(wording->why, "%s holds", finding->subject);
	vec_for_each(row, &finding->rows)
		innermost = is_kind(row, "holder") ? row : innermost;
	if (innermost)
		describe_holder(wording, innermost);
	if (finding->nr_processes == 1 && finding->explained_bytes < finding->bytes / 2 &&
	    wording->member->own_share > 0.9)
		say(&wording->evidence, "Only about %s of these blocks is resident.",
		    BYTES(finding->explained_bytes));
	say(&wording->advice,
	    wording->grows ?
		    "If this data should not grow, limit its size or remove old entries." :
		    "The program can still use this data. If the size is more than you expect, keep fewer or smaller entries.");
	suggest(wording, wording->grows ? "snapshot --growth" : "snapshot --holders", "heap");
}

static void describe_fragmentation(struct wording *wording)
{
	const struct why_snapshot *snapshot = &wording->member->latest;
	bool is_jemalloc = strstr(record_text(snapshot->summary, "allocator"), "jemalloc");
	u64 gain = record_or_zero(snapshot->summary, "releasable_bytes");
	u64 unused = record_or_zero(snapshot->summary, "resident_free_bytes");
	u64 nr_arenas = 0, in_arenas = 0, largest = 0;

	wording->lead = "Freed memory that the allocator has not returned takes";
	say(&wording->evidence, "The blocks in use take %s.",
	    BYTES(record_or_zero(snapshot->summary, "live_bytes")));
	list_rows(wording, "pin", "Live blocks between the free ones pin their pages: ");
	vec_for_each(record, &snapshot->records) {
		if (!record_is(*record, "snapshot-arena") ||
		    strcmp(record_text(*record, "allocator"), "glibc") != 0)
			continue;
		nr_arenas += !!record_or_zero(*record, "resident_bytes");
		in_arenas += record_or_zero(*record, "resident_bytes");
		largest = MAX(largest, record_or_zero(*record, "resident_bytes"));
	}
	if (gain >= unused / 10)
		say(&wording->advice, "%s would return about %s%s.",
		    is_jemalloc ? "jemalloc's purge (MEMORY PURGE in redis)" :
				  "Calling malloc_trim(0)",
		    BYTES(gain),
		    wording->finding->nr_processes > 1 ?
			    TEXTF(" in process %d", wording->member->pid) :
			    "");
	if (nr_arenas >= MANY_ARENAS && in_arenas > 3 * largest)
		say(&wording->advice,
		    "The free memory is spread over %" PRIu64
		    " arenas. With MALLOC_ARENA_MAX=2, threads share their free memory, which saves up to %s.",
		    nr_arenas, BYTES(in_arenas - 2 * largest));
	if (gain < unused / 2)
		say(&wording->advice,
		    "Keep long-lived blocks away from short-lived blocks, for example in a separate pool.");
	suggest(wording, "snapshot --free", "heap --rss");
}

static void describe_managed_heap(struct wording *wording)
{
	const char *runtime = wording->finding->subject;

	wording->lead = why_text(wording->why,
				 wording->member->latest.summary ?
					 "The garbage-collected %s heap takes" :
					 "The garbage-collected %s heap and other mappings take",
				 runtime);
	say(&wording->evidence,
	    "This is the resident size, which includes garbage and free space. %s",
	    wording->grows ?
		    "Garbage also makes the heap grow until the next collection, so the growth may not be a leak." :
		    "The live objects may take less, and may be growing inside that space.");
	if (strcmp(runtime, "JVM") == 0)
		say(&wording->advice,
		    "'jcmd %s GC.class_histogram' runs a full collection and shows the size of each class. -Xmx limits the heap.",
		    command_target_is_gone(wording->why) ? "PID" :
							   TEXTF("%d", wording->member->pid));
	else if (strcmp(runtime, "V8") == 0)
		say(&wording->advice,
		    "Start node with --heapsnapshot-signal=SIGUSR2, and compare two heap snapshots in DevTools. --max-old-space-size limits the heap.");
	else
		say(&wording->advice,
		    "Run 'go tool pprof' on a heap profile to see what the heap contains. GOMEMLIMIT sets a soft limit.");
	suggest(wording, "usage -i 5s --duration 60", "usage");
}

static void describe_unread_heap(struct wording *wording)
{
	const struct member *member = wording->member;
	struct why *why = wording->why;
	u64 pause_seconds = member_pause_seconds(member);

	wording->lead = wording->finding->rows.nr && is_kind(wording->finding->rows.items, "part") ?
				"The heap, including its free memory, takes" :
				"The heap and the other anonymous memory take";
	list_rows(wording, "part", "The memory is in ");
	if (member->latest.summary && !wording->finding->explained_bytes)
		say(&wording->evidence, "This size includes the other findings of this process.");
	if (why->has_ended)
		say(&wording->advice,
		    "The process ended before two snapshots could be compared. Record its allocations from the start.");
	else if (member->latest.summary && record_or_zero(member->latest.summary, "problems"))
		say(&wording->advice,
		    "A snapshot could not read the whole heap. Record the allocations with the command below, which loads a library into the process.");
	else if (member->latest.summary && !member->earlier.summary)
		say(&wording->advice,
		    "There was time for only one snapshot. Compare two snapshots to see which variable grows.");
	else if (member->refusal)
		say(&wording->advice,
		    "A snapshot would show which variables hold this memory. The last lines say why none was taken.");
	else
		say(&wording->advice, "Take a snapshot to see which variables hold this memory.");
	if (record_or_zero(member->latest.summary, "problems"))
		suggest(wording, "heap --duration 30", "heap");
	else
		suggest(wording,
			TEXTF("snapshot%s%s", wording->grows ? " --growth" : "",
			      pause_seconds ? TEXTF(" --max-pause %" PRIu64 "s", pause_seconds) :
					      ""),
			"heap --leaks");
}

static void describe_huge_pages(struct wording *wording)
{
	if (!wording->member) {
		wording->lead = "Reserved huge pages (hugetlbfs) take";
		say(&wording->advice, "To change this size, change the program's own settings.");
		return;
	}
	wording->lead = "The parts of huge pages that contain only zeros take";
	say(&wording->evidence,
	    "The process has %s in transparent huge pages. A huge page is fully resident even if little of it is used.",
	    BYTES(wording->member->huge_bytes));
	say(&wording->advice,
	    "Call madvise(MADV_NOHUGEPAGE) on sparse data, or prctl(PR_SET_THP_DISABLE). That saves all of this memory, unless the program wrote those zeros.");
	suggest(wording, "usage --zeros", "usage --zeros");
}

static void describe_stalls(struct wording *wording)
{
	const struct mp_record *summary = wording->why->summary;
	u64 high = record_number(summary, "high_bytes"),
	    limit = record_number(summary, "limit_bytes");

	list_rows(wording, "stall", "The waiting time is spent on ");
	if (high != MP_MISSING)
		say(&wording->evidence, "memory.high is %s.", BYTES(high));
	if (limit != MP_MISSING)
		say(&wording->evidence, "The limit is %s.", BYTES(limit));
	say(&wording->advice, "%s, or use less memory.",
	    high != MP_MISSING		      ? "Raise memory.high" :
	    rules_is_near_limit(wording->why) ? "Raise the limit" :
						"Give the machine more free memory");
	suggest(wording, "stalls --duration 10", "stalls");
}

static const char *kernel_advice(const char *category)
{
	if (strcmp(category, "page-tables") == 0)
		return "Page tables grow with the range of addresses that each process has touched. Use huge pages, fewer processes, or denser mappings.";
	if (has_word("reclaimable-slab slab", category))
		return "The kernel caches each file name that was looked up, even if the file is missing. It frees this cache when memory is short, except for files in tmpfs.";
	if (has_word("sockets pipes", category))
		return "Unread data is waiting in sockets or pipes. Read the data, or close them. 'ss -m' shows the memory of each socket.";
	return "Look for file descriptors, threads or mappings that are never released.";
}

static void qualify_mappings(struct wording *wording)
{
	/* Only a snapshot can tell that no allocator has its heap there. */
	if (!wording->member->latest.summary) {
		wording->lead = "Anonymous mappings take";
		say(&wording->evidence,
		    "No snapshot was taken, so these mappings may include an allocator's heap.");
	}
	vec_for_each(record, &wording->member->latest.records) {
		if (!record_is(*record, "snapshot-managed"))
			continue;
		wording->lead = "Mappings outside malloc() and the garbage-collected heap take";
		wording->advice.size = 0;
		say(&wording->advice,
		    "The runtime keeps compiled code and its own tables in these mappings.");
		if (strcmp(record_text(*record, "runtime"), "JVM") == 0)
			say(&wording->advice,
			    "With -XX:NativeMemoryTracking=summary, 'jcmd PID VM.native_memory' shows the size of each.");
	}
}

static void describe_spread_growth(struct wording *wording)
{
	wording->lead = "The target's memory, apart from files, takes";
	say(&wording->evidence,
	    "No single process or kind of memory explains the growth. That is usual if processes start and end all the time, as in a build.");
	say(&wording->advice, "Give a longer --duration, to see whether the growth continues.");
}

static bool parts_cover(const struct finding *finding)
{
	u64 bytes = 0;

	vec_for_each(row, &finding->rows)
		bytes += is_kind(row, "part") ? row->bytes : 0;
	return bytes >= finding->bytes / 4 * 3 / finding->nr_processes;
}

/* The causes whose evidence is the parts that usage has named. */
static void describe_parts(struct wording *wording)
{
	static const struct {
		const char *lead, *advice;
	} words[NR_PART_CAUSES] = {
		[CAUSE_MAPPINGS] = { "Anonymous mappings outside malloc() take",
				     "This memory comes from mmap(), static data, or the program's own allocator. Return the unused parts with munmap() or madvise(MADV_DONTNEED)." },
		[CAUSE_STACKS] = { "Thread stacks take",
				   "Use fewer threads, join the threads that end, and keep large arrays and deep recursion off the stacks." },
		[CAUSE_ANONYMOUS] = { "Memory whose use is not known takes",
				      "Run memprof as root, and give a longer --duration." },
		[CAUSE_FILE] = { "Mapped files take",
				 "Usually nothing. The kernel reclaims these pages when memory is short, and processes that map the same file share them." },
		[CAUSE_SHMEM] = { "Shared memory and files in tmpfs take",
				  "The kernel cannot drop these pages. Delete or shrink unused files, close files that were deleted, or move the files to a disk." },
		[CAUSE_PAGE_CACHE] = { "The page cache takes",
				       "Usually nothing. The kernel reclaims the page cache before the limit is reached. To drop data that is read only once, call posix_fadvise(POSIX_FADV_DONTNEED)." },
		[CAUSE_KERNEL] = { "Kernel memory takes" },
	};
	const struct finding *finding = wording->finding;

	wording->lead = words[finding->cause].lead;
	say(&wording->advice, "%s",
	    words[finding->cause].advice ?: kernel_advice(finding->category));
	if (finding->cause == CAUSE_MAPPINGS)
		qualify_mappings(wording);
	if (finding->cause == CAUSE_STACKS)
		say(&wording->evidence, "There %s %s thread%s.",
		    wording->member->threads == 1 ? "is" : "are", COUNT(wording->member->threads),
		    plural(wording->member->threads));
	list_rows(wording, "part",
		  finding->count > MANY_PARTS ?
			  TEXTF("The memory has %s parts, led by ", COUNT(finding->count)) :
		  parts_cover(finding) ? "The memory is in " :
					 "Some of the memory is in ");
	if (wording->grows && wording->member && finding->cause != CAUSE_ANONYMOUS)
		suggest(wording, "page-faults -g -N 20 --duration 10", "heap --rss");
}

static const char *state_size(struct wording *wording)
{
	const struct finding *finding = wording->finding;
	const struct member *member = wording->member;
	struct why *why = wording->why;
	const char *place = "", *trend = "";

	if (member && finding->nr_processes > 1)
		place = why_text(why, " in %" PRIu64 " %s processes", finding->nr_processes,
				 member->name);
	else if (member && (why->cgroup || why->members.nr > 1))
		place = why_text(why, " in %s (%d)", member->name, member->pid);
	if (wording->grows)
		trend = why_text(why, ", growing by %s a second", BYTES(finding->bytes_per_second));
	return why_text(why, "%s %s%s%s%s%s.", wording->lead,
			finding->bytes_per_second == 0 ? "a steady " : "",
			finding->estimated ? "~" : "", BYTES(finding->bytes), place, trend);
}

static const char *describe(struct wording *wording)
{
	const struct finding *finding = wording->finding;
	struct why *why = wording->why;

	suggest(wording, wording->grows ? "usage -i 5s --duration 60" : "usage", "usage");
	switch (finding->cause) {
	case CAUSE_NONE:
		wording->command = NULL;
		if (!why->whole.detail.nr)
			return "The target ended too soon to be measured.";
		if (why->has_ended || mp_stop_requested())
			return "Nothing large was seen while the target was watched.";
		return "No part of the target's memory is large or keeps growing.";
	case CAUSE_STALLS:
		describe_stalls(wording);
		return why_text(why, "%s waited for memory for %.0f%% of the time.",
				why->cgroup || why->stalls_watched_ns ?
					"The target's threads" :
					"The threads in the target's cgroup",
				100 * finding->share);
	case CAUSE_PEAK:
		say(&wording->advice,
		    "Record the allocations from the start, to see which blocks were live at the peak.");
		suggest(wording, "heap --rss", "heap --rss");
		return why_text(why,
				"The program's RSS reached %s, but too briefly to be examined.",
				BYTES(finding->bytes));
	case CAUSE_PROCESSES:
		say(&wording->advice,
		    "Limit the number of workers, or end the workers that are done.");
		return why_text(why,
				"The number of processes rose from %" PRIu64 " to %" PRIu64
				". They take %s, growing by %s a second.",
				finding->count, finding->nr_processes, BYTES(finding->bytes),
				BYTES(finding->bytes_per_second));
	case CAUSE_LEAK:
		describe_leak(wording);
		break;
	case CAUSE_RETAINED:
		describe_retained(wording);
		break;
	case CAUSE_FRAGMENTATION:
		describe_fragmentation(wording);
		break;
	case CAUSE_MANAGED_HEAP:
		describe_managed_heap(wording);
		break;
	case CAUSE_HEAP:
		describe_unread_heap(wording);
		break;
	case CAUSE_HUGE_PAGES:
		describe_huge_pages(wording);
		break;
	default:
		if (finding->cause == CAUSE_ANONYMOUS && !wording->member)
			describe_spread_growth(wording);
		else
			describe_parts(wording);
	}
	return state_size(wording);
}

static const char *keep_sentences(struct why *why, struct buf *sentences)
{
	const char *text = sentences->size ? why_text(why, "%s", buf_string(sentences)) : NULL;

	buf_fini(sentences);
	return text;
}

/* The process may have grown since its last snapshot. */
static void date_snapshot(struct wording *wording)
{
	const struct member *member = wording->member;
	enum cause cause = wording->finding->cause;
	u64 then, now;

	if (!member || !member->latest.summary ||
	    (cause < NR_PART_CAUSES && cause != CAUSE_MAPPINGS))
		return;
	then = heaps_size_at_snapshot(member);
	now = series_last(series_until(&member->account.total, wording->why->end_ns));
	if (now > then + then / 4 + MIB)
		say(&wording->evidence,
		    "This size comes from a snapshot. After that snapshot, the process's anonymous memory grew from %s to %s.",
		    BYTES(then), BYTES(now));
}

void wording_describe(struct why *why, struct finding *finding)
{
	struct wording wording = { why, finding, finding->member, finding->bytes_per_second > 0 };

	finding->cause_name = cause_names[finding->cause];
	finding->text = describe(&wording);
	date_snapshot(&wording);
	list_rows(&wording, "fault", "Sampled page faults show that new memory is first used by ");
	finding->evidence = keep_sentences(why, &wording.evidence);
	if (finding->evidence && finding->member && finding->nr_processes > 1)
		finding->evidence =
			why_text(why, "In process %d: %s", finding->member->pid, finding->evidence);
	finding->advice = keep_sentences(why, &wording.advice);
	finding->command = wording.command;
}
