// SPDX-License-Identifier: GPL-2.0-only
/* A look is one run of usage. Its records extend the accounts of the target and of each process. */
#include "core/lib/base/error.h"
#include "core/lib/base/words.h"
#include "profilers/why/why.h"

/* The first output must not wait long for the names of cached files. */
#define FIRST_SEARCH_TIME "400ms"
/* Of a cgroup's processes, this many have their mappings read. */
#define MAX_DETAILED 32
#define MIN_JUMP_BYTES (4 * MIB)
/* Growth is weighed against size by what it would add in this time. */
#define HORIZON_SECONDS 600

struct look {
	struct why *why;
	u64 time_ns;
	bool is_full;
	bool is_family; /* there are several processes, which may share pages */
};

static void check(struct why *why, int err)
{
	why->has_failed |= !!err;
}

static void add_point(const struct look *look, series *sizes, u64 bytes)
{
	check(look->why, vec_push(sizes, (struct series_point){ look->time_ns, bytes }));
}

static void open_detail(const struct look *look, struct account *account, u64 bytes)
{
	struct why_part *part;

	add_point(look, &account->detail, bytes);
	array_for_each(sum, account->sums)
		check(look->why, series_pad(sum, &account->detail));
	map_for_each(part, &account->parts)
		check(look->why, series_pad(&part->sizes, &account->detail));
}

/* With @is_whole, @bytes is of the whole part, which another process may have given already. */
static void add_part(struct why *why, struct account *account, enum cause cause,
		     const struct mp_record *record, u64 bytes, bool is_whole)
{
	struct why_part *part;
	const char *name;
	u64 *size;

	if (!bytes || !account->detail.nr)
		return;
	name = why_text(why, "%s", record_text(record, "name"));
	part = map_ensure(&account->parts, hash_word(cause, (uintptr_t)name), sizeof(*part));
	check(why, part ? series_pad(&part->sizes, &account->detail) : -ENOMEM);
	if (why->has_failed)
		return;
	part->cause = cause;
	part->name = name;
	part->category = why_text(why, "%s", record_text(record, "category"));
	size = &part->sizes.items[part->sizes.nr - 1].bytes;
	bytes = is_whole ? excess_of(bytes, *size) : bytes;
	*size += bytes;
	account->sums[cause].items[part->sizes.nr - 1].bytes += bytes;
}

static struct member *find_member(const struct look *look, const struct mp_record *record)
{
	struct member *member = map_ensure(&look->why->members, record->pid, sizeof(*member));

	if (!member) {
		look->why->has_failed = true;
		return NULL;
	}
	if (!member->pid)
		member->own_share = 1;
	member->pid = record->pid;
	member->name = why_text(look->why, "%s", record_text(record, "name"));
	member->seen_ns = look->time_ns;
	return member;
}

/* Without a PSS, only what no other process maps is sure to be counted once. */
static u64 own_bytes(const struct look *look, const struct mp_record *part)
{
	u64 bytes = record_or_zero(part, "bytes"), pss = record_number(part, "pss_bytes");

	if (!look->is_family)
		return bytes;
	return pss != MP_MISSING ? pss : excess_of(bytes, record_or_zero(part, "shared_bytes"));
}

static void add_anonymous(const struct look *look, struct member *member,
			  const struct mp_record *part, enum cause cause)
{
	u64 bytes = record_or_zero(part, "bytes") + record_or_zero(part, "swap_bytes");
	u64 huge = record_or_zero(part, "huge_bytes"), zeros = record_or_zero(part, "zero_bytes");

	member->huge_bytes += huge;
	member->runs_python |= strcmp(record_text(part, "category"), "python") == 0;
	/* A few zeros are normal, and a runtime may touch its whole heap on purpose. */
	if (zeros < huge / 2 || has_word("jvm v8", record_text(part, "category")))
		zeros = 0;
	add_part(look->why, &member->account, CAUSE_HUGE_PAGES, part, zeros, false);
	add_part(look->why, &member->account, cause, part, excess_of(bytes, zeros), false);
}

/* NR_CAUSES for a part that is not a process's own. */
static enum cause anonymous_cause(const struct mp_record *part)
{
	const char *kind = record_text(part, "kind");

	if (strcmp(kind, "heap") == 0)
		return CAUSE_HEAP;
	if (strcmp(kind, "stack") == 0)
		return CAUSE_STACKS;
	if (!has_word("anonymous copy", kind))
		return NR_CAUSES;
	return strcmp(record_text(part, "category"), "undivided") ? CAUSE_MAPPINGS :
								    CAUSE_ANONYMOUS;
}

/* Files, shared memory and kernel memory are in the account of the whole target. */
static void add_common(const struct look *look, const struct mp_record *part)
{
	static const struct {
		const char *kinds;
		enum cause cause;
	} causes[] = { { "file", CAUSE_FILE },
		       { "shmem unmapped", CAUSE_SHMEM },
		       { "page-cache", CAUSE_PAGE_CACHE },
		       { "kernel slab", CAUSE_KERNEL },
		       { "hugetlb", CAUSE_HUGE_PAGES } };
	const char *kind = record_text(part, "kind");
	u64 bytes = own_bytes(look, part) + record_or_zero(part, "swap_bytes");
	bool is_whole = has_word("unmapped hugetlb", kind);

	if (strcmp(kind, "unexplained") == 0)
		kind = record_text(part, "category");
	array_for_each(row, causes) {
		if (has_word(row->kinds, kind))
			add_part(look->why, &look->why->whole, row->cause, part, bytes, is_whole);
	}
}

/* The summary of a process follows its parts, which begin at @part. */
static void add_process(const struct look *look, struct mp_record **part,
			const struct mp_record *summary)
{
	struct member *member = find_member(look, summary);
	u64 swap = record_or_zero(summary, "swap_bytes"), own = swap;
	u64 bytes = record_or_zero(summary, "anonymous_bytes") + swap;

	if (!member)
		return;
	member->threads = record_number(summary, "threads");
	member->swap_bytes = swap;
	add_point(look, &member->account.total, bytes);
	if (!look->is_full)
		return;
	open_detail(look, &member->account, bytes);
	member->huge_bytes = 0;
	member->runs_python = false;
	for (; *part != summary; part++) {
		enum cause cause = anonymous_cause(*part);

		if (cause != NR_CAUSES) {
			add_anonymous(look, member, *part, cause);
			own += own_bytes(look, *part);
		} else if (!look->why->cgroup) {
			add_common(look, *part);
		}
	}
	member->own_share = bytes ? fmin((double)own / (double)bytes, 1) : 1;
	if (*record_text(summary, "unseen"))
		why_note(look->why, "%s", record_text(summary, "unseen"));
}

static bool is_of_process(const struct mp_record *record)
{
	return record_is(record, "usage-summary") && record->pid > 0;
}

static void add_processes(const struct look *look)
{
	struct mp_record **first = look->why->received.items;

	vec_for_each(record, &look->why->received) {
		if (!is_of_process(*record))
			continue;
		add_process(look, first, *record);
		first = record + 1;
	}
}

static void keep_summary(struct why *why, const struct mp_record *summary)
{
	struct mp_record *copy = mp_record_copy(summary);

	why->has_failed |= !copy;
	free(why->summary);
	why->summary = copy;
}

static int add_sample(const struct look *look, const struct why_sample *sample, u64 nr_processes)
{
	struct why *why = look->why;
	u64 swap = sample->swap_bytes == MP_MISSING ? 0 : sample->swap_bytes;

	add_point(look, &why->whole.total, sample->bytes + swap);
	add_point(look, &why->nr_processes, nr_processes);
	if (look->is_full)
		open_detail(look, &why->whole, sample->bytes + swap);
	if (record_number(why->summary, "stall_ns") != MP_MISSING)
		add_point(look, &why->stall_ns, record_number(why->summary, "stall_ns"));
	return why_emit(why, &(struct mp_record){ &why_sample_event, look->time_ns, -1, -1, -1,
						  sizeof(*sample), sample });
}

/* A target that has been seen may end at any time. That is no error, and leaves no records. */
static int forgive(const struct why *why, int err)
{
	if (err == -ENOMEM || !(why->whole.total.nr || why->program_pid))
		return err;
	error_clear();
	return 0;
}

static int run_usage(const struct look *look, const char *option, const char *value,
		     const char *depth, bool inherits)
{
	return forgive(look->why,
		       why_step(look->why,
				WORDS("usage", option, value, depth, inherits ? "--inherit" : NULL),
				0));
}

static const char *process_depth(const struct look *look)
{
	return look->is_full ? "--zeros" : "--brief";
}

static int run_usage_of_processes(const struct look *look)
{
	const struct mp_target *target = mp_target(look->why->node);
	const char *pids = why_living_pids(look->why);

	if (!mp_target_is_tasks(target))
		return run_usage(look, "--comm", target->comm_list, process_depth(look), false);
	records_fini(&look->why->received);
	return *pids ? run_usage(look, "-p", pids, process_depth(look), true) : 0;
}

static double weight_of(const struct member *member)
{
	const series *sizes = &member->account.total;

	return (double)series_last(*sizes) + HORIZON_SECONDS * fmax(series_slope(*sizes), 0);
}

static int by_weight(const void *left, const void *right)
{
	const struct member *a = *(struct member *const *)left, *b = *(struct member *const *)right;

	return COMPARE(weight_of(b), weight_of(a)) ?: COMPARE(a->pid, b->pid);
}

int looks_rank_members(const struct why *why, u64 time_ns, member_vec *ranked)
{
	struct member *member;
	int err = 0;

	map_for_each(member, &why->members) {
		if (!err && member->seen_ns >= time_ns &&
		    series_until(&member->account.total, time_ns).nr)
			err = vec_push(ranked, member);
	}
	vec_sort(ranked, by_weight);
	return err;
}

static int by_bytes(const void *left, const void *right)
{
	return COMPARE(record_or_zero(*(struct mp_record *const *)right, "bytes"),
		       record_or_zero(*(struct mp_record *const *)left, "bytes"));
}

static int look_at_cgroup(struct look *look)
{
	struct why *why = look->why;
	int err =
		run_usage(look, "--cgroups", why->cgroup, look->is_full ? NULL : "--brief", false);
	const struct mp_record *summary =
		why->received.nr ? why->received.items[why->received.nr - 1] : NULL;
	auto_buf struct buf pids = {};
	size_t nr_pids = 0;
	struct why_sample sample = {
		record_or_zero(summary, "bytes"),	record_number(summary, "anonymous_bytes"),
		record_number(summary, "file_bytes"),	record_number(summary, "shmem_bytes"),
		record_number(summary, "kernel_bytes"), record_number(summary, "swap_bytes"),
		record_number(summary, "limit_bytes")
	};

	why->has_ended = !summary || !record_is(summary, "usage-summary");
	if (err || why->has_ended)
		return err;
	/* What is left after a kill, or after the last process, no longer shows the cause. */
	why->was_oom_killed = why->summary && record_or_zero(summary, "oom_kills") >
						      record_or_zero(why->summary, "oom_kills");
	why->has_ended = why->was_oom_killed || (record_or_zero(why->summary, "processes") &&
						 !record_or_zero(summary, "processes"));
	keep_summary(why, summary);
	if (why->has_ended)
		return 0;
	err = add_sample(look, &sample, record_or_zero(summary, "processes"));
	add_point(look, &why->unreclaimable,
		  excess_of(series_last(why->whole.total),
			    record_or_zero(summary, "reclaimable_bytes")));
	vec_sort(&why->received, by_bytes);
	vec_for_each(part, &why->received) {
		if (!record_is(*part, "usage"))
			continue;
		if ((*part)->pid <= 0 && look->is_full)
			add_common(look, *part);
		if ((*part)->pid > 0 && (*part)->pid != getpid() && find_member(look, *part) &&
		    nr_pids++ < MAX_DETAILED)
			buf_printf(&pids, "%s%d", pids.size ? "," : "", (*part)->pid);
	}
	look->is_family = nr_pids > 1;
	if (err || !nr_pids)
		return err;
	err = run_usage(look, "-p", buf_string(&pids), process_depth(look), false);
	add_processes(look);
	return err;
}

/* A brief look sees neither the PSS nor a memfd that is not mapped, so it gives no total. */
static int look_at_processes(struct look *look)
{
	struct why *why = look->why;
	int err = run_usage_of_processes(look);
	struct why_sample sample = {};
	u64 nr_processes = 0;

	vec_for_each(record, &why->received) {
		if (is_of_process(*record) && !nr_processes++)
			keep_summary(why, *record);
	}
	why->has_ended = !nr_processes;
	if (err || why->has_ended)
		return err;
	look->is_family = nr_processes > 1;
	sample.limit_bytes = record_number(why->summary, "limit_bytes");
	vec_for_each(record, &why->received) {
		const char *kind = record_is(*record, "usage") ? record_text(*record, "kind") : "";
		u64 bytes = *kind ? own_bytes(look, *record) : 0;

		sample.bytes += bytes;
		sample.anonymous_bytes += anonymous_cause(*record) != NR_CAUSES ? bytes : 0;
		sample.file_bytes += strcmp(kind, "file") == 0 ? bytes : 0;
		sample.shmem_bytes += has_word("shmem unmapped", kind) ? bytes : 0;
		sample.kernel_bytes += strcmp(kind, "kernel") == 0 ? bytes : 0;
		sample.swap_bytes +=
			is_of_process(*record) ? record_or_zero(*record, "swap_bytes") : 0;
	}
	if (look->is_full) {
		err = add_sample(look, &sample, nr_processes);
		add_point(look, &why->unreclaimable,
			  series_last(why->whole.total) - sample.file_bytes);
	}
	add_processes(look);
	return err;
}

static int take_look(struct why *why, bool is_full)
{
	struct look look = { why, now_ns(), is_full };
	u64 start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = why->cgroup ? look_at_cgroup(&look) : look_at_processes(&look);

	if (is_full && !why->has_ended) {
		why->full_look_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
		why->end_ns = look.time_ns;
	}
	return err ?: why->has_failed ? -ENOMEM : 0;
}

static bool has_outgrown(const struct account *account)
{
	return series_last(account->total) > series_last(account->detail) / 2 * 3 + MIN_JUMP_BYTES;
}

/* A target that grows fast may be killed before the next full look is due. */
int looks_take(struct why *why, bool is_full)
{
	int err = take_look(why, is_full);
	bool has_jumped = has_outgrown(&why->whole);
	const struct member *member;

	map_for_each(member, &why->members)
		has_jumped |= member->seen_ns > why->end_ns && has_outgrown(&member->account) &&
			      member->account.detail.nr;
	return err || is_full || why->has_ended || !has_jumped ? err : take_look(why, true);
}

/* The tables of many processes would hide the findings. */
static int show_largest_process(struct why *why)
{
	struct look look = { why };
	int pid = 0, err = run_usage_of_processes(&look);
	size_t nr_processes = 0;

	vec_sort(&why->received, by_bytes);
	vec_for_each(record, &why->received) {
		if (is_of_process(*record) && !nr_processes++)
			pid = (*record)->pid;
	}
	if (!err && nr_processes > 1)
		err = report_paragraph(why, TEXTF("The largest of %zu processes:", nr_processes));
	if (err || !pid)
		return err;
	return forgive(why, why_step(why, WORDS("usage", "-p", TEXTF("%d", pid), "--top=6"),
				     MP_STEP_SHOWN));
}

int looks_show(struct why *why)
{
	if (!why->cgroup)
		return show_largest_process(why);
	return why_step(why,
			WORDS("usage", "--cgroups", why->cgroup, "--top=8", "--search-time",
			      FIRST_SEARCH_TIME),
			MP_STEP_SHOWN);
}

static void account_fini(struct account *account)
{
	struct why_part *part;

	vec_fini(&account->total);
	vec_fini(&account->detail);
	array_for_each(sum, account->sums)
		vec_fini(sum);
	map_for_each(part, &account->parts)
		vec_fini(&part->sizes);
	map_fini(&account->parts, free);
}

void looks_fini(struct why *why)
{
	struct member *member;

	map_for_each(member, &why->members) {
		account_fini(&member->account);
		heaps_fini(member);
		vec_fini(&member->faults);
	}
	map_fini(&why->members, free);
	account_fini(&why->whole);
	vec_fini(&why->unreclaimable);
	vec_fini(&why->stall_ns);
	vec_fini(&why->nr_processes);
	free(why->summary);
}
