// SPDX-License-Identifier: GPL-2.0-only
/*
 * There are two ways. clear_refs clears all anonymous or all file mappings at once, and holds the
 * process's mmap_lock for writing throughout. process_madvise(MADV_COLD) takes any range, and
 * flushes the TLB, without which a few pages in constant use would look unused. But it needs
 * CAP_SYS_NICE, skips shared and locked pages, and moves the others to the inactive list.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <memprof/error.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/proc/referenced.h"

/* Either way takes about 11 ms for each GiB, and so does smaps. */
#define BYTES_PER_MS (93 << 20)
#define LONG_WAIT_MS 10
#define MAX_CLEAR_REFS_BYTES (768 << 20)
/* A multiple of the size of a huge page, which MADV_COLD would otherwise split. */
#define PIECE_SIZE MAX(UINT64_C(16) << 20, (u64)getpagesize() * getpagesize() / 8)

/* A thread that waits for the lock needs time to wake up, or the next piece takes the lock again.
 */
#define REST_AFTER_NS NS_PER_MS
#define REST_US 100

struct range {
	u64 start, end, resident, shared;
};

/* The mappings that one value of clear_refs chooses. */
struct mapping_class {
	VEC(struct range) ranges;
	u64 resident;
};

struct clearing {
	struct referenced_clearer *clearer;
	struct referenced *result;
	struct mapping_class anonymous, files;
	int pid, tid, pidfd;
	u64 rested_ns;
};

enum wait_cause {
	WAIT_FOR_READING,
	WAIT_FOR_CLEARING
};

static bool is_news(struct clearing *clearing, enum wait_cause cause)
{
	u64 key = (u64)clearing->pid << 1 | cause;

	if (map_get(&clearing->clearer->noted, key))
		return false;
	/* Without memory, the note is only repeated. */
	map_put(&clearing->clearer->noted, key, clearing->clearer);
	return true;
}

static int keep_largest(void *context, const struct mp_mapping *mapping)
{
	u64 *largest = context;

	if (mapping->prot)
		*largest = MAX(*largest, mapping->end - mapping->start);
	return 0;
}

/* status and maps walk no page table, so they only give an upper bound. */
static void announce_reading(struct clearing *clearing)
{
	auto_buf struct buf status = {};
	u64 resident, largest = 0, wait_ms;

	if (file_read(&status, "/proc/%d/status", clearing->tid))
		return;
	resident = proc_value(&status, "VmRSS");
	if (resident == MP_MISSING || resident / BYTES_PER_MS <= LONG_WAIT_MS ||
	    proc_for_each_mapping(clearing->tid, keep_largest, &largest))
		return;
	wait_ms = MIN(resident, largest) / BYTES_PER_MS;
	if (wait_ms > LONG_WAIT_MS && is_news(clearing, WAIT_FOR_READING))
		mp_note("process %d may wait about %" PRIu64
			" ms in mmap() and page faults %s, since the kernel reads its largest mapping in one step",
			clearing->pid, wait_ms, clearing->clearer->occasion);
}

static int add_area(void *context, const struct proc_area *area)
{
	struct clearing *clearing = context;
	struct mapping_class *class = area->mapping.minor || area->mapping.inode ?
					      &clearing->files :
					      &clearing->anonymous;
	struct referenced *result = clearing->result;

	if (!area->resident)
		return 0;
	result->used_bytes += area->referenced;
	result->resident_bytes += area->resident;
	class->resident += area->resident;
	return vec_push(&class->ranges, (struct range){ area->mapping.start, area->mapping.end,
							area->resident, area->shared });
}

static int advise_range(struct clearing *clearing, const struct range *range)
{
	for (u64 at = range->start, end; at < range->end; at = end) {
		struct iovec piece;

		if (now_ns() - clearing->rested_ns > REST_AFTER_NS) {
			usleep(REST_US);
			clearing->rested_ns = now_ns();
		}
		end = MIN(roundup(at + 1, PIECE_SIZE), range->end);
		piece = (struct iovec){ (void *)at, end - at };
		/* ENOMEM says that the piece has been unmapped meanwhile. */
		if (syscall(SYS_process_madvise, clearing->pidfd, &piece, 1, MADV_COLD, 0) < 0 &&
		    errno != ENOMEM)
			return -errno;
	}
	return 0;
}

/* Returns how many bytes were skipped. */
static u64 advise(struct clearing *clearing, const struct mapping_class *class)
{
	u64 skipped = 0;

	clearing->result->why_uncleared =
		"its shared or locked memory is too large to clear without blocking the process";
	vec_for_each(range, &class->ranges) {
		int err = advise_range(clearing, range);

		if (err && err != -EINVAL) {
			clearing->result->why_uncleared =
				"clearing its referenced bits without blocking it needs Linux 5.10 and CAP_SYS_NICE; run as root";
			return class->resident;
		}
		skipped += err ? range->resident : range->shared;
	}
	return skipped;
}

/* Without @may_block, it refuses a class that would take long. */
static bool clear_refs(struct clearing *clearing, const struct mapping_class *class, bool may_block)
{
	bool is_long = class->resident > MAX_CLEAR_REFS_BYTES;
	auto_close int fd = -1;

	if (is_long && !may_block)
		return false;
	fd = open(TEXTF("/proc/%d/clear_refs", clearing->tid), O_WRONLY | O_CLOEXEC);
	if (fd >= 0 && is_long && is_news(clearing, WAIT_FOR_CLEARING))
		mp_note("process %d will be blocked for about %" PRIu64 " ms %s: %s", clearing->pid,
			class->resident / BYTES_PER_MS, clearing->clearer->occasion,
			clearing->result->why_uncleared);
	return fd >= 0 && write(fd, class == &clearing->files ? "3" : "2", 1) == 1;
}

static void clear_class(struct clearing *clearing, const struct mapping_class *class)
{
	u64 skipped = advise(clearing, class);

	/*
	 * clear_refs does not flush the TLB, so it would hide the pages that were used since the
	 * advice. It is not worth that for a few pages. Each of the two classes has half of the
	 * slack.
	 */
	if (skipped <= clearing->result->resident_bytes / REFERENCED_SLACK / 2 ||
	    !clear_refs(clearing, class, clearing->clearer->may_block))
		clearing->result->uncleared_bytes += skipped;
}

int referenced_clear(struct referenced_clearer *clearer, struct referenced *referenced, int pid,
		     int tid)
{
	auto_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct clearing clearing = { clearer, referenced, .pid = pid, .tid = tid, .pidfd = pidfd };
	int err;

	*referenced = (struct referenced){};
	announce_reading(&clearing);
	err = proc_for_each_area(tid, add_area, &clearing);
	/* Kubernetes takes inactive file pages for free, so those stay active if they can. */
	if (!err && !clear_refs(&clearing, &clearing.files, false))
		clear_class(&clearing, &clearing.files);
	if (!err)
		clear_class(&clearing, &clearing.anonymous);
	vec_fini(&clearing.anonymous.ranges);
	vec_fini(&clearing.files.ranges);
	return err;
}

void referenced_clearer_fini(struct referenced_clearer *clearer)
{
	map_fini(&clearer->noted, NULL);
}
