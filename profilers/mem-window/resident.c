// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/file.h"
#include "core/lib/proc/procfs.h"
#include "profilers/mem-window/resident.h"

/* Whether some instance measures the working set. A process has one run. */
static bool clears_referenced_bits;

int resident_enable_working_set(struct resident_reader *resident)
{
	if (clears_referenced_bits)
		return mp_usage_error(
			"two instances of mem-window with --wss would clear each other's referenced bits; give --wss to one of them");
	resident->working_set = clears_referenced_bits = true;
	resident->clearer =
		(struct referenced_clearer){ "in each window of --wss", .may_block = true };
	return 0;
}

/* *@used_bytes gets what the process has used since the previous clearing, or MP_MISSING. */
static int clear_referenced(struct resident_reader *resident, struct map *cleared, int pid, int tid,
			    u64 *used_bytes)
{
	struct referenced referenced;
	int err = referenced_clear(&resident->clearer, &referenced, pid, tid);
	const char *reason = err == -EACCES ? "cannot read its smaps; run as root" : NULL;

	/* Pages that cannot be cleared count as used, which is accepted for a few. */
	if (!err && referenced.uncleared_bytes > referenced.resident_bytes / REFERENCED_SLACK)
		reason = referenced.why_uncleared;
	if (reason && !resident->warned)
		mp_note("the working set of process %d is n/a: %s", pid, reason);
	resident->warned |= reason != NULL;
	*used_bytes = err || reason ? MP_MISSING : referenced.used_bytes;
	if (err || reason)
		return err == -ENOMEM ? err : 0;
	return map_put(cleared, pid, resident);
}

int resident_start(struct resident_reader *resident, const struct mp_target *target)
{
	auto_ints int_vec pids = {};
	int err = resident->working_set ? mp_target_list_processes(target, &pids) : 0;

	resident->cleared_ticks = proc_ticks_now();
	vec_for_each(pid, &pids)
		err = err   ?:
			      clear_referenced(resident, &resident->cleared, *pid, *pid,
					       &(u64){ 0 });
	return err;
}

/* If an older process was not cleared, the age of its referenced bits is unknown. */
static bool was_cleared(const struct resident_reader *resident, int pid)
{
	struct proc_stat stat;

	return map_get(&resident->cleared, pid) ||
	       (!proc_read_stat(&stat, pid, pid) && stat.start_ticks >= resident->cleared_ticks);
}

static bool read_status(struct footprint *memory, int tid)
{
	auto_buf struct buf text = {};

	*memory = footprint_unknown();
	if (file_read(&text, "/proc/%d/status", tid))
		return false;
	memory->rss_bytes = proc_value(&text, "VmRSS");
	memory->rss_anon_bytes = proc_value(&text, "RssAnon");
	memory->rss_file_bytes = proc_value(&text, "RssFile");
	memory->rss_shmem_bytes = proc_value(&text, "RssShmem");
	memory->swap_bytes = proc_value(&text, "VmSwap");
	memory->rss_peak_bytes = proc_value(&text, "VmHWM");
	return memory->rss_bytes != MP_MISSING;
}

/* Returns the thread through which the process's memory could be read, or 0. */
static int read_footprint(struct footprint *memory, int pid)
{
	auto_ints int_vec tids = {};

	if (read_status(memory, pid))
		return pid;
	/* A main thread that has exited shows no memory. */
	proc_list_threads(&tids, pid);
	vec_for_each(tid, &tids) {
		if (*tid != pid && read_status(memory, *tid))
			return *tid;
	}
	return 0;
}

struct footprint_pass {
	struct map footprints, cleared; /* by pid */
};

static int collect_entry(struct resident_reader *resident, struct footprint_pass *collection,
			 struct window_entry *entry)
{
	struct footprint *memory = map_get(&collection->footprints, entry->pid);

	if (!memory) {
		int tid;

		memory = map_ensure(&collection->footprints, entry->pid, sizeof(*memory));
		if (!memory)
			return -ENOMEM;
		tid = read_footprint(memory, entry->pid);
		if (tid && resident->working_set) {
			if (clear_referenced(resident, &collection->cleared, entry->pid, tid,
					     &memory->wss_bytes))
				return -ENOMEM;
			if (!was_cleared(resident, entry->pid))
				memory->wss_bytes = MP_MISSING;
		}
	}
	if (memory->rss_bytes != MP_MISSING) {
		entry->memory = *memory;
		entry->listed |= resident->lists_idle;
	}
	return 0;
}

int resident_collect(struct resident_reader *resident, const struct map *entries)
{
	struct footprint_pass collection = {};
	u64 ticks = proc_ticks_now();
	struct window_entry *entry;
	int err = 0;

	map_for_each(entry, entries) {
		/* An idle process must be cleared too, since it may run in the next window. */
		if (!err && (entry_has_row(entry) || resident->working_set || resident->lists_idle))
			err = collect_entry(resident, &collection, entry);
	}
	map_fini(&collection.footprints, free);
	map_fini(&resident->cleared, NULL);
	resident->cleared = collection.cleared;
	resident->cleared_ticks = ticks;
	return err;
}

void resident_fini(struct resident_reader *resident)
{
	map_fini(&resident->cleared, NULL);
	referenced_clearer_fini(&resident->clearer);
}
