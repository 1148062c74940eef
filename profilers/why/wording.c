// SPDX-License-Identifier: GPL-2.0-only
/* The sentences of a finding: what it is, what it rests on, what to do, and what shows more. */
#include <ctype.h>

#include "core/lib/base/escape.h"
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

/* A word that a terminal would not show as it is becomes the output of printf. */
static void put_quoted(struct buf *out, const char *word)
{
	auto_buf struct buf shown = {};
	bool is_plain = *word, is_printable;

	escape_text(&shown, word, strlen(word));
	is_printable = strcmp(buf_string(&shown), word) == 0;
	for (const char *at = word; *at; at++)
		is_plain &= isalnum((u8)*at) || strchr("_-./:,@+", *at);
	buf_puts(out, is_plain ? "" : is_printable ? "'" : "\"$(printf -- '");
	for (const char *at = word; *at; at++) {
		if (!is_printable && !isalnum((u8)*at))
			buf_printf(out, "\\%03o", (u8)*at);
		else if (*at == '\'')
			buf_puts(out, "'\\''");
		else
			buf_putc(out, *at);
	}
	buf_puts(out, is_plain ? "" : is_printable ? "'" : "')\"");
}

static bool has_exited(const struct why *why)
{
	return why->program_pid && (why->has_ended || mp_option_given(why->node, "duration"));
}

/* The options that name the target, quoted for a shell. */
static const char *wording_target(struct why *why)
{
	const struct mp_target *target = mp_target(why->node);
	auto_buf struct buf words = {};

	if (has_exited(why)) {
		buf_puts(&words, "--");
		for (char *const *word = mp_program_words(why->node); *word; word++) {
			buf_putc(&words, ' ');
			put_quoted(&words, *word);
		}
	} else if (mp_target_is_tasks(target)) {
		vec_for_each(task, &target->tasks)
			buf_printf(&words, "%s%d",
				   words.size	       ? "," :
				   why->members.nr > 1 ? "--inherit -p " :
							 "-p ",
				   task->id.pid);
	} else {
		buf_puts(&words, why->cgroup ? "--cgroups " : "--comm ");
		put_quoted(&words, why->cgroup ?: target->comm_list);
	}
	return why_text(why, "%s", buf_string(&words));
}

/* @running is for a process, and @rerun for a PROGRAM that will be gone when this is read. */
static void suggest(struct wording *wording, const char *running, const char *rerun)
{
	struct why *why = wording->why;

	if (has_exited(why))
		wording->command = why_text(why, "memprof %s %s", rerun, wording_target(why));
	else if (why->has_ended)
		wording->command = NULL;
	else if (wording->member)
		wording->command = why_text(why, "memprof %s -p %d", running, wording->member->pid);
	else
		wording->command = why_text(why, "memprof %s %s", running, wording_target(why));
}

static void MP_PRINTF(2, 3) say(struct buf *sentences, const char *format, ...)
{
	if (sentences->size)
		buf_putc(sentences, ' ');
	buf_put_arguments(sentences, format);
}

static void put_row(struct buf *out, const struct why_evidence *row)
{
	const char *name = row->name;
	/* snapshot names an unknown type after its size or its contents, as in [48 bytes]. */
	const char *type =
		*name == '[' ?
			TEXTF("of %.*s", (int)strlen(name) - 2, name + 1) :
			TEXTF("%sof type %s", *row->kind == 'l' ? "that are probably " : "", name);

	if (strcmp(row->kind, "fault") == 0 || strcmp(row->kind, "stall") == 0)
		buf_printf(out, "%s", name);
	else if (strcmp(row->kind, "leak") == 0)
		buf_printf(out, "%s in %s block%s %s", BYTES(row->bytes), COUNT(row->count),
			   plural(row->count), type);
	else if (strcmp(row->kind, "pin") == 0)
		buf_printf(out, "%s by %s block%s %s", BYTES(row->bytes), COUNT(row->count),
			   plural(row->count), type);
	else if (strcmp(row->kind, "holder") == 0)
		buf_printf(out, "%s has %s in %s block%s", name, BYTES(row->bytes),
			   COUNT(row->count), plural(row->count));
	else
		buf_printf(out, "%s (%s%s)", name, BYTES(row->bytes),
			   row->bytes_per_second > 0 ?
				   TEXTF(", +%s/s", BYTES(row->bytes_per_second)) :
				   "");
	if (row->file)
		buf_printf(out, "%s %s:%" PRIu64, *row->kind == 'h' ? ", declared at" : " at",
			   basename(row->file), row->line);
	if (!isnan(row->share))
		buf_printf(out, " (%.0f%%)", 100 * row->share);
}

/* Lists the rows of one kind after @start, if there are any. */
static void list_rows(struct wording *wording, const char *kind, const char *start)
{
	size_t nr = 0;

	vec_for_each(row, &wording->finding->rows) {
		if (strcmp(row->kind, kind) != 0)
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
	wording->lead = "Blocks that no pointer leads to take";
	list_rows(wording, "leak", "");
	if (record_or_zero(wording->member->latest.summary, "problems"))
		say(&wording->evidence, "The snapshot is partial, so this is not certain.");
	say(&wording->advice, "Free them before their last pointer is lost.");
	if (wording->grows && !has_exited(wording->why) && !wording->why->has_ended)
		say(&wording->advice, "The command below injects a library to find the line.");
	if (wording->grows)
		suggest(wording, "heap --leaks --duration 30", "heap --leaks");
	else
		suggest(wording, "snapshot --leaks", "heap --leaks");
}

static void describe_retained(struct wording *wording)
{
	const struct finding *finding = wording->finding;
	const struct why_evidence *innermost = NULL;

	wording->lead = why_text(wording->why, "%s holds", finding->subject);
	vec_for_each(row, &finding->rows)
		innermost = strcmp(row->kind, "holder") == 0 ? row : innermost;
	if (innermost) {
		put_row(&wording->evidence, innermost);
		buf_putc(&wording->evidence, '.');
	}
	if (finding->nr_processes == 1 && finding->explained_bytes < finding->bytes / 2 &&
	    wording->member->own_share > 0.9)
		say(&wording->evidence, "Only about %s of it is resident.",
		    BYTES(finding->explained_bytes));
	say(&wording->advice,
	    wording->grows ?
		    "If it is not meant to grow, give it a limit or remove its old entries." :
		    "The program can still reach it. If it is more than you expect, keep fewer or smaller entries.");
	suggest(wording, wording->grows ? "snapshot --growth" : "snapshot --holders", "heap");
}

static void describe_fragmentation(struct wording *wording)
{
	const struct why_snapshot *snapshot = &wording->member->latest;
	bool is_jemalloc = strstr(record_text(snapshot->summary, "allocator"), "jemalloc");
	u64 gain = record_or_zero(snapshot->summary, "releasable_bytes");
	u64 unused = record_or_zero(snapshot->summary, "resident_free_bytes");
	u64 nr_arenas = 0, in_arenas = 0, largest = 0;

	wording->lead = "Memory that was freed, and that the allocator keeps, takes";
	say(&wording->evidence, "The blocks in use take %s.",
	    BYTES(record_or_zero(snapshot->summary, "live_bytes")));
	list_rows(wording, "pin", "Free memory is pinned: ");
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
		    "It is spread over %" PRIu64
		    " arenas. With MALLOC_ARENA_MAX=2, threads reuse each other's, which saves up to %s.",
		    nr_arenas, BYTES(in_arenas - 2 * largest));
	if (gain < unused / 2)
		say(&wording->advice,
		    "Allocate the long-lived blocks apart from the short-lived ones, such as from a pool.");
	suggest(wording, "snapshot --free", "heap --rss");
}

static void describe_managed_heap(struct wording *wording)
{
	const char *runtime = wording->finding->subject;
	bool is_gone = has_exited(wording->why) || wording->why->has_ended;

	wording->lead = why_text(wording->why,
				 wording->member->latest.summary ?
					 "The garbage-collected heap of %s takes" :
					 "The heap of %s and the other mappings take",
				 runtime);
	say(&wording->evidence, "That is its resident size, with garbage and free room. %s",
	    wording->grows ?
		    "Garbage also makes it grow until the next collection, so this need not be a leak." :
		    "The live objects may take less, and may be growing within it.");
	if (strcmp(runtime, "JVM") == 0)
		say(&wording->advice,
		    "'jcmd %s GC.class_histogram' shows the classes in it, after a full collection. -Xmx limits it.",
		    is_gone ? "PID" : TEXTF("%d", wording->member->pid));
	else if (strcmp(runtime, "V8") == 0)
		say(&wording->advice,
		    "Start node with --heapsnapshot-signal=SIGUSR2, and compare two heap snapshots in DevTools. --max-old-space-size limits it.");
	else
		say(&wording->advice,
		    "'go tool pprof' on a heap profile shows what is in it. GOMEMLIMIT limits it.");
	suggest(wording, "usage -i 5s --duration 60", "usage");
}

static void describe_unread_heap(struct wording *wording)
{
	const struct member *member = wording->member;
	struct why *why = wording->why;
	u64 pause_seconds = member_pause_seconds(member);

	wording->lead = wording->finding->rows.nr && *wording->finding->rows.items->kind == 'p' ?
				"The heap, with what is free in it, takes" :
				"The heap and the other anonymous memory take";
	list_rows(wording, "part", "It is in ");
	if (member->latest.summary && !wording->finding->explained_bytes)
		say(&wording->evidence, "That includes what the process's other findings hold.");
	if (why->has_ended)
		say(&wording->advice,
		    "It ended before its holders could be compared. Record its allocations from the start.");
	else if (member->latest.summary && record_or_zero(member->latest.summary, "problems"))
		say(&wording->advice,
		    "A snapshot could not read all of it. Record the allocations, which injects a library.");
	else if (member->latest.summary && !member->earlier.summary)
		say(&wording->advice,
		    "There was time for only one snapshot. Two tell which variable grows.");
	else if (member->refusal)
		say(&wording->advice,
		    "A snapshot would name its holders, but was refused: see below.");
	else
		say(&wording->advice, "A snapshot names its holders.");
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
		say(&wording->advice, "The program's own settings choose this size.");
		return;
	}
	wording->lead = "The parts of huge pages that have only zeros take";
	say(&wording->evidence,
	    "%s is in transparent huge pages, each of which is resident as a whole.",
	    BYTES(wording->member->huge_bytes));
	say(&wording->advice,
	    "Call madvise(MADV_NOHUGEPAGE) on sparse data, or prctl(PR_SET_THP_DISABLE). That saves all of it, unless the program wrote those zeros.");
	suggest(wording, "usage --zeros", "usage --zeros");
}

static void describe_stalls(struct wording *wording)
{
	const struct mp_record *summary = wording->why->summary;
	u64 high = record_number(summary, "high_bytes"),
	    limit = record_number(summary, "limit_bytes");

	list_rows(wording, "stall", "The time goes to ");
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
		return "Page tables grow with what each process has touched. Use huge pages, fewer processes, or denser mappings.";
	if (has_word("reclaimable-slab slab", category))
		return "Each name that was looked up, even of a missing file, stays cached. The kernel reclaims those when it must, but not the entries of tmpfs.";
	if (has_word("sockets pipes", category))
		return "Data waits in sockets or pipes. Read it, or close them; 'ss -m' lists the sockets.";
	return "Look for descriptors, threads or mappings that are never released.";
}

static void qualify_mappings(struct wording *wording)
{
	/* Only a snapshot can tell that no allocator has its heap there. */
	if (!wording->member->latest.summary) {
		wording->lead = "Anonymous mappings take";
		say(&wording->evidence,
		    "Without a snapshot, a heap among them would go unnoticed.");
	}
	vec_for_each(record, &wording->member->latest.records) {
		if (!record_is(*record, "snapshot-managed"))
			continue;
		wording->lead = "Mappings outside malloc() and the garbage-collected heap take";
		wording->advice.size = 0;
		say(&wording->advice, "The runtime keeps compiled code and its own tables there.");
		if (strcmp(record_text(*record, "runtime"), "JVM") == 0)
			say(&wording->advice,
			    "With -XX:NativeMemoryTracking=summary, 'jcmd PID VM.native_memory' divides them.");
	}
}

static bool parts_cover(const struct finding *finding)
{
	u64 bytes = 0;

	vec_for_each(row, &finding->rows)
		bytes += strcmp(row->kind, "part") == 0 ? row->bytes : 0;
	return bytes >= finding->bytes / 4 * 3 / finding->nr_processes;
}

/* The causes whose evidence is the parts that usage has named. */
static void describe_parts(struct wording *wording)
{
	static const struct {
		const char *lead, *advice;
	} words[NR_PART_CAUSES] = {
		[CAUSE_MAPPINGS] = { "Anonymous mappings outside malloc() take",
				     "This is from mmap(), static data, or an allocator of the program's own. Return what is unused with munmap() or madvise(MADV_DONTNEED)." },
		[CAUSE_STACKS] = { "Stacks take",
				   "Use fewer threads, join those that end, and keep large arrays and deep recursion off the stacks." },
		[CAUSE_ANONYMOUS] = { "Memory that cannot be told apart takes",
				      "Run this as root if you have not, and watch for longer." },
		[CAUSE_FILE] = { "Mapped files take",
				 "Usually nothing: the kernel takes these pages back when it needs them, and all who map a file share them." },
		[CAUSE_SHMEM] = { "Shared memory and files in tmpfs take",
				  "The kernel cannot drop these pages. Delete or shrink what is unused, and close what is deleted; or move the files to a disk." },
		[CAUSE_PAGE_CACHE] = { "The page cache takes",
				       "Usually nothing: the kernel takes it back before the limit is reached. posix_fadvise(POSIX_FADV_DONTNEED) keeps data that is read once out of it." },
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
			  TEXTF("Of %s parts, these matter most: ", COUNT(finding->count)) :
		  parts_cover(finding) ? "It is in " :
					 "Some of it is in ");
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
			return "It ended too soon to be measured.";
		if (why->has_ended || mp_stop_requested())
			return "Nothing large was seen in that time.";
		return "Nothing in it is large or keeps growing.";
	case CAUSE_STALLS:
		describe_stalls(wording);
		return why_text(why, "%s waited for memory for %.0f%% of the time.",
				why->cgroup || why->stalls_watched_ns ? "Its threads" :
									"The threads of its cgroup",
				100 * finding->share);
	case CAUSE_PEAK:
		say(&wording->advice,
		    "Record its allocations from the start, to see what was live at that moment.");
		suggest(wording, "heap --rss", "heap --rss");
		return why_text(why, "Its RSS reached %s, too briefly to see what it held.",
				BYTES(finding->bytes));
	case CAUSE_PROCESSES:
		say(&wording->advice, "Limit the number of workers, or end those that are done.");
		return why_text(why,
				"Its processes rose from %" PRIu64 " to %" PRIu64
				", and take %s, growing by %s a second.",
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
		    "The size is from a snapshot, after which the process's anonymous memory grew from %s to %s.",
		    BYTES(then), BYTES(now));
}

void wording_describe(struct why *why, struct finding *finding)
{
	struct wording wording = { why, finding, finding->member, finding->bytes_per_second > 0 };

	finding->cause_name = cause_names[finding->cause];
	finding->text = describe(&wording);
	date_snapshot(&wording);
	list_rows(&wording, "fault", "In a sample, the process's new pages were first touched by ");
	finding->evidence = keep_sentences(why, &wording.evidence);
	if (finding->evidence && finding->member && finding->nr_processes > 1)
		finding->evidence =
			why_text(why, "In process %d: %s", finding->member->pid, finding->evidence);
	finding->advice = keep_sentences(why, &wording.advice);
	finding->command = wording.command;
}
