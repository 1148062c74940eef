// SPDX-License-Identifier: GPL-2.0-only
/* The image of a running process. All that can be done before or after the pause is done then. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <memprof/report.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/base/huge_pages.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/registers.h"
#include "profilers/snapshot/image/build.h"
#include "profilers/snapshot/image/copy.h"
#include "profilers/snapshot/image/open.h"
#include "profilers/snapshot/image/settle.h"

/* Shared memory seldom has the only pointer to a block, and a database has gigabytes of it. */
#define MAX_SHARED_BYTES (256 << 20)
/* The speed of the copy is measured on this many stretches of the process's memory. */
#define NR_SAMPLES 16
#define SAMPLE_BYTES (1 << 20)

struct live_copy {
	struct process_image *image;
	const struct image_options *options;
	int tid; /* a thread that has the memory */
	u64 max_bytes, size, deadline_ns;
	u8 *outcomes;
};

/* Lists the areas and the written pages, anew. */
static int survey(struct live_copy *live)
{
	struct process_image *image = live->image;
	struct reach_memory *memory = &image->memory;
	auto_ranges range_set skipped = {};
	u64 shared_bytes = 0;
	int err;

	close_fd(&memory->fd);
	reach_memory_fini(memory);
	memory->fd = open(TEXTF("/proc/%d/mem", live->tid), O_RDONLY | O_CLOEXEC);
	err = memory->fd < 0 ? -errno : reach_memory_open(memory, live->tid, memory->fd);
	image->skipped_shared_bytes = 0;
	vec_for_each(area, &memory->areas) {
		u64 bytes = reach_bytes_within(&memory->written, area->start, area->end);

		if (err || !area->is_shared)
			continue;
		if (shared_bytes + bytes <= MAX_SHARED_BYTES) {
			shared_bytes += bytes;
			continue;
		}
		image->skipped_shared_bytes += bytes;
		err = range_set_add(&skipped, area->start, area->end);
	}
	err = err ?: range_set_subtract(&memory->written, &skipped);
	live->size = reach_bytes_within(&memory->written, 0, UINT64_MAX);
	if (err == -EACCES || err == -EPERM)
		return mp_error(
			-err,
			"%m; run memprof as root, or as the user of the process with sysctl kernel.yama.ptrace_scope=0");
	return err == -ENOENT ? -ESRCH : err;
}

static int refuse_size(const struct live_copy *live, u64 bytes)
{
	return mp_error(ENOMEM,
			"the copy needs %s of memory, and %s %s; give --max-memory %" PRIu64
			"M to allow that",
			MP_FORMAT(MP_UNIT_BYTES, bytes),
			live->options->max_bytes ? "the limit is" : "memprof can safely take only",
			MP_FORMAT(MP_UNIT_BYTES, live->max_bytes), ((bytes + bytes / 8) >> 20) + 1);
}

static int reserve_storage(struct live_copy *live, u64 size)
{
	struct process_image *image = live->image;
	int err = process_image_reserve(image, roundup(size, HUGE_PAGE_SIZE));

	if (!err)
		madvise(image->storage, image->storage_size, MADV_HUGEPAGE);
	return err;
}

/* A page fault during the pause would cost more than the copy of that page. */
static int fault_in(struct live_copy *live, u64 size)
{
	int err = reserve_storage(live, size);

	if (!err)
		page_copy_fault_in(live->image->storage, size);
	return err;
}

static int copy_pages(struct live_copy *live, const range_set *pages, unsigned int nr_threads)
{
	struct process_image *image = live->image;
	struct page_copy copy = { live->tid,
				  image->memory.fd,
				  pages,
				  image->storage,
				  .deadline_ns = live->deadline_ns,
				  .nr_threads = nr_threads,
				  .is_vanishing = live->options->registers };

	free(live->outcomes);
	copy.outcomes = live->outcomes = calloc(live->size / image->page_size + 1, 1);
	return copy.outcomes ? page_copy_run(&copy) : -ENOMEM;
}

/* Times the copy of a few pages while the process runs. Shared and scattered pages are slower. */
static int estimate_copy(struct live_copy *live, u64 *duration_ns)
{
	u64 step = MAX(roundup(live->size / NR_SAMPLES, SAMPLE_BYTES), SAMPLE_BYTES), passed = 0;
	auto_ranges range_set sample = {};
	u64 size, start_ns;
	int err = 0;

	vec_for_each(range, &live->image->memory.written) {
		for (u64 at = range->start, part; !err && at < range->end; at += part) {
			part = MIN(range->end - at, SAMPLE_BYTES - passed % SAMPLE_BYTES);
			if (passed % step < SAMPLE_BYTES)
				err = range_set_add(&sample, at, at + part);
			passed += part;
		}
	}
	size = reach_bytes_within(&sample, 0, UINT64_MAX);
	err = err ?: fault_in(live, size);
	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	err = err ?: copy_pages(live, &sample, 1);
	*duration_ns = (u64)((double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) *
			     (double)live->size / (double)MAX(size, 1)) /
		       page_copy_count_threads(live->size);
	return err;
}

/* Fails with @reason, and suggests a limit that leaves room for twice the expected pause. */
static int refuse_pause(const struct live_copy *live, u64 expected_ns, const char *reason)
{
	u64 seconds = howmany(2 * expected_ns, NS_PER_SEC);

	live->image->needed_pause_ns = seconds * NS_PER_SEC;
	return mp_error(ETIME, "%s; give --max-pause %" PRIu64 "s to allow a longer pause", reason,
			seconds);
}

static int prepare(struct live_copy *live)
{
	u64 start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), survey_ns, copy_ns = 0, room;
	int err = survey(live);

	survey_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	if (!err && live->size > live->max_bytes)
		return refuse_size(live, live->size);
	err = err ?: estimate_copy(live, &copy_ns);
	if (err)
		return err;
	if (survey_ns + copy_ns > live->options->max_pause_ns)
		return refuse_pause(
			live, survey_ns + copy_ns,
			TEXTF("copying %s would pause the process for about %s, and the limit is %s",
			      MP_FORMAT(MP_UNIT_BYTES, live->size),
			      MP_FORMAT(MP_UNIT_NANOSECONDS, survey_ns + copy_ns),
			      MP_FORMAT(MP_UNIT_NANOSECONDS, live->options->max_pause_ns)));
	/* The process goes on growing until the pause. */
	room = MIN(live->size + live->size / 128, live->max_bytes);
	return reserve_storage(live, room + room / 4) ?: fault_in(live, room);
}

static int copy_stopped(struct live_copy *live)
{
	struct process_image *image = live->image;
	int err;

	live->tid = image->reach_threads.items->tid;
	err = survey(live);
	if (!err && live->size > live->max_bytes)
		return refuse_size(live, live->size);
	err = err ?: reserve_storage(live, live->size);
	return err ?: copy_pages(live, &image->memory.written, page_copy_count_threads(live->size));
}

static int copy_paused(struct tracee *tracee, void *context)
{
	struct live_copy *live = context;
	int err = leave_allocators(tracee, &live->image->memory);

	err = err ?: reach_read_threads(tracee, &live->image->reach_threads);
	return err ?: copy_stopped(live);
}

/* A copy without its last pages would mislead, so there is none. */
static int check_deadline(const struct live_copy *live)
{
	u64 nr_pages = live->size / live->image->page_size, nr_done = nr_pages;

	while (nr_done && live->outcomes[nr_done - 1] == PAGE_UNREAD)
		nr_done--;
	if (nr_done == nr_pages)
		return 0;
	if (process_memory_is_gone(live->image->memory.fd))
		return -ESRCH;
	if (now_ns() < live->deadline_ns)
		return 0;
	return refuse_pause(
		live, live->image->pause_ns * (nr_done ? MIN(nr_pages / nr_done, 16) : 1),
		TEXTF("the process was resumed after %s, when only %s of %s had been copied",
		      MP_FORMAT(MP_UNIT_NANOSECONDS, live->image->pause_ns),
		      MP_FORMAT(MP_UNIT_BYTES, nr_done * live->image->page_size),
		      MP_FORMAT(MP_UNIT_BYTES, live->size)));
}

static int pause_and_copy(struct live_copy *live)
{
	struct process_image *image = live->image;
	int err = prepare(live);
	int niceness = getpriority(PRIO_PROCESS, 0);
	u64 start_ns;

	if (err)
		return err;
	/* On a busy machine, the process would stay paused while memprof waits for a CPU. */
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	start_ns = now_ns();
	live->deadline_ns = start_ns + live->options->max_pause_ns;
	err = tracee_pause_by(image->pid, -1, live->deadline_ns, copy_paused, live);
	image->pause_ns = now_ns() - start_ns;
	setpriority(PRIO_PROCESS, 0, niceness);
	if (err == -ETIMEDOUT && now_ns() > live->deadline_ns)
		return refuse_pause(live, image->pause_ns, TEXTF("%s", error_message(err)));
	return err ?: check_deadline(live);
}

static int copy_held(struct live_copy *live)
{
	reach_thread_vec *threads = &live->image->reach_threads;
	auto_buf struct buf file = {};
	u64 start_ns = now_ns();
	int err = file_read(&file, "%s", live->options->registers);
	bool is_valid = file.size && file.size % sizeof(*threads->items) == 0;

	if (err)
		return mp_error(-err, "cannot read %s: %m", live->options->registers);
	for (size_t at = 0; is_valid && at < file.size; at += sizeof(*threads->items)) {
		struct reach_thread *thread = vec_add(threads);

		if (!thread)
			return -ENOMEM;
		memcpy(thread, file.data + at, sizeof(*thread));
		is_valid = thread->nr_registers <= REACH_MAX_REGISTERS &&
			   proc_process_of(thread->tid) == live->image->pid;
	}
	if (!is_valid)
		return mp_error(EBADMSG, "%s does not hold the registers of the process's threads",
				live->options->registers);
	err = copy_stopped(live);
	live->image->pause_ns = now_ns() - start_ns;
	return err;
}

static int sort_pages(const struct live_copy *live)
{
	struct process_image *image = live->image;
	u64 page_size = image->page_size, index = 0;
	int err = live->outcomes ? 0 : -ESRCH;

	vec_for_each(range, &image->memory.written) {
		for (u64 at = range->start, end; !err && at < range->end; at = end) {
			const u8 *bytes = (u8 *)image->storage + index * page_size;
			u8 outcome = live->outcomes[index];

			for (end = at; end < range->end && live->outcomes[index] == outcome;
			     index++)
				end += page_size;
			if (outcome == PAGE_COPIED)
				err = process_image_add_piece(image, at, end, bytes);
			if (!err && outcome != PAGE_GUARD)
				err = range_set_add(outcome == PAGE_SWAPPED ? &image->swapped :
									      &image->resident,
						    at, end);
			if (!err && outcome != PAGE_GUARD && outcome != PAGE_COPIED)
				err = range_set_add(&image->unread, at, end);
		}
	}
	image->memory.written.nr = 0;
	vec_for_each(piece, &image->pieces)
		err = err ?: range_set_add(&image->memory.written, piece->start, piece->end);
	return err;
}

static int describe(const struct live_copy *live)
{
	struct process_image *image = live->image;
	struct module_search search = { { .tid = live->tid },
					proc_auxiliary_value(live->tid, AT_ENTRY) };
	struct proc_stat stat;
	int err = sort_pages(live);

	process_image_init_reads(image);
	vec_for_each(thread, &image->reach_threads) {
		err = err ?: process_image_add_thread(image);
		if (!err && !image->heap_start && !proc_read_stat(&stat, image->pid, thread->tid))
			image->heap_start = stat.heap_start;
	}
	return err ?: process_image_find_modules(image, &search);
}

int process_image_copy(struct process_image *image, int pid, const struct image_options *options)
{
	struct live_copy live = { image, options, proc_live_thread(pid),
				  options->max_bytes ?: available_memory(),
				  .deadline_ns = UINT64_MAX };
	struct proc_stat stat = {};
	int err = proc_read_stat(&stat, pid, 0) ? -ESRCH : 0;

	image->pid = pid;
	image->machine = IS_X86 ? EM_X86_64 : EM_AARCH64;
	image->page_size = getpagesize();
	image->memory.fd = -1;
	copy_string(image->name, stat.comm);
	if (!err && stat.kernel_thread)
		err = mp_error(EINVAL, "it is a kernel thread, which has no heap");
	err = err ?: options->registers ? copy_held(&live) : pause_and_copy(&live);
	err = err ?: describe(&live);
	free(live.outcomes);
	if (err == -ESRCH)
		mp_error(ESRCH, "the process has ended");
	return err ? error_context(err, TEXTF("cannot take a snapshot of process %d", pid)) : 0;
}
