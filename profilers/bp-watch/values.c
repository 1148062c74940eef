// SPDX-License-Identifier: GPL-2.0-only
#include <sys/uio.h>

#include "core/lib/base/hash.h"
#include "core/lib/proc/procfs.h"
#include "profilers/bp-watch/values.h"

struct known_content {
	bool is_known;
	u64 address, bytes, time_ns;
	u64 read_bytes, read_ns; /* from memory; the time is 0 if that is of no more use */
};

struct latest_access {
	u64 hash;
	u32 pieces; /* a bit for each piece that has reported the access */
};

static u64 key_of(u32 owner, u32 watchpoint)
{
	return (u64)owner << 32 | watchpoint;
}

static u64 all_bytes(const struct watchpoint *watchpoint)
{
	return low_bits(watchpoint->size * 8);
}

bool memory_read(int pid, u64 address, u32 size, u64 *bytes)
{
	const struct iovec here = { bytes, size }, there = { (void *)address, size };
	ssize_t got;

	*bytes = 0;
	if (!size)
		return false;
	got = process_vm_readv(pid, &here, 1, &there, 1, 0);
	if (got < 0 && errno == ESRCH)
		got = process_vm_readv(proc_live_thread(pid), &here, 1, &there, 1, 0);
	return got == size;
}

/* What was known of another address is forgotten. */
static struct known_content *content_of(struct value_history *history,
					const struct watchpoint *watchpoint, int pid)
{
	u64 key =
		key_of(watchpoint->is_per_thread ? watchpoint->owner_tid : pid, watchpoint->index);
	struct known_content *content = map_ensure(&history->contents, key, sizeof(*content));

	if (content && content->address != watchpoint->address)
		*content = (struct known_content){ .address = watchpoint->address };
	return content;
}

int history_learn(struct value_history *history, const struct watchpoint *watchpoint, int pid,
		  u64 bytes, u64 time_ns)
{
	struct known_content *content = content_of(history, watchpoint, pid);

	if (!content)
		return -ENOMEM;
	content->read_bytes = bytes;
	content->read_ns = time_ns;
	return 0;
}

void history_forget_process(struct value_history *history, const struct watchpoints *set, int pid)
{
	for (size_t i = 0; i < set->nr; i++)
		free(map_remove(&history->contents, key_of(pid, i)));
}

static struct latest_access *latest_access(struct value_history *history,
					   const struct watchpoint *watchpoint,
					   const struct mp_record *sample)
{
	return map_ensure(&history->accesses, key_of(sample->cpu, watchpoint->index),
			  sizeof(struct latest_access));
}

static u64 hash_access(const struct mp_record *sample)
{
	return hash_bytes(sample->tid, sample->registers.values, NR_HIT_REGISTERS * sizeof(u64));
}

int history_expect_duplicate(struct value_history *history, const struct watchpoint *watchpoint,
			     const struct mp_record *sample)
{
	struct latest_access *latest = latest_access(history, watchpoint, sample);

	if (!latest)
		return -ENOMEM;
	*latest = (struct latest_access){ hash_access(sample) };
	return 0;
}

/* As is_duplicate() in the BPF program. */
int history_is_duplicate(struct value_history *history, const struct watch_piece *piece,
			 const struct mp_record *sample)
{
	const struct watchpoint *watchpoint = piece->watchpoint;
	u32 bit = 1 << (piece - watchpoint->pieces);
	struct latest_access *latest;
	u64 hash;

	if ((IS_X86 && watchpoint->nr_pieces == 1) || !sample->registers.mask)
		return 0;
	latest = latest_access(history, watchpoint, sample);
	if (!latest)
		return -ENOMEM;
	hash = hash_access(sample);
	if (hash == latest->hash && !(latest->pieces & bit)) {
		latest->pieces |= bit;
		return 1;
	}
	*latest = (struct latest_access){ hash, bit };
	return 0;
}

static bool recall(const struct value_history *history, struct known_content *content, u64 time_ns,
		   u64 *bytes)
{
	bool is_fresh = content->read_ns > history->gap_ns && time_ns > content->read_ns;

	*bytes = is_fresh ? content->read_bytes : content->bytes;
	if (time_ns > history->gap_ns)
		content->read_ns = 0;
	return is_fresh || (content->is_known && content->time_ns > history->gap_ns);
}

int values_infer(struct hit_values *values, struct value_history *history, struct mp_node *node,
		 const struct watchpoint *watchpoint, const struct hit_access *access,
		 const struct mp_record *sample)
{
	struct known_content *content = content_of(history, watchpoint, sample->pid);
	u64 others = all_bytes(watchpoint) & ~access->known;

	*values = (struct hit_values){};
	if (!content)
		return -ENOMEM;
	if (history->nr_gaps != mp_nr_gaps(node) || history->lost != mp_lost(node))
		history->gap_ns = MAX(history->gap_ns, sample->time_ns);
	history->nr_gaps = mp_nr_gaps(node);
	history->lost = mp_lost(node);
	values->has_old = watchpoint->sees_all_writes && !history->is_overwritten &&
			  recall(history, content, sample->time_ns, &values->old);

	values->value = access->bytes | (values->old & others);
	if (access->known && (!others || values->has_old))
		values->from = "instruction";
	else if (values->has_old && access->reads && !access->writes)
		values->from = "previous";
	content->is_known = values->from;
	content->bytes = values->value;
	content->time_ns = sample->time_ns;
	values->value_caveat = values->from && others ? "last seen" : NULL;
	values->old_caveat = values->has_old ? "last seen" : NULL;
	values->is_later = !values->from && memory_read(sample->pid, watchpoint->address,
							watchpoint->size, &values->value);
	if (values->is_later) {
		values->from = "later";
		values->value_caveat = "read later";
	}
	return 0;
}

struct hit_values values_of_trap(const struct trap *trap, const struct watchpoint *watchpoint,
				 const struct hit_access *access, bool is_contested)
{
	static const char *const sources[] = { [FROM_MEMORY] = "memory",
					       [FROM_PREVIOUS] = "previous",
					       [FROM_CONSTANT] = "instruction",
					       [FROM_REGISTER] = "instruction" };
	struct hit_values values = { trap->value, trap->old,
				     trap->flags & TRAP_HAS_VALUE ? sources[trap->source] : NULL,
				     trap->flags & TRAP_HAS_OLD };

	/* Another thread wrote between this access and its trap, so the order is unknown. */
	if (access->known == all_bytes(watchpoint) && watchpoint->size &&
	    (!values.from || values.value != access->bytes) && !(trap->flags & TRAP_STOPS))
		return (struct hit_values){ .value = access->bytes, .from = "instruction" };
	/* A CPU that stalls, as a VM's does, traps too late for the times to show a race. */
	if (access->addend && values.has_old)
		is_contested |=
			((values.old + access->addend) & all_bytes(watchpoint)) != values.value;
	/* Another thread wrote, and the value that this thread wrote is unknown. */
	if (is_contested && values.from && access->known != all_bytes(watchpoint))
		return (struct hit_values){ .value = values.value,
					    .from = "contested",
					    .value_caveat = "contested" };
	return values;
}

void history_fini(struct value_history *history)
{
	map_fini(&history->contents, free);
	map_fini(&history->accesses, free);
}
