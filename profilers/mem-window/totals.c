// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/mem-window/totals.h"

static void forget_least_busy(struct totals *totals)
{
	if (!totals->keep || totals->exited.nr < 2 * totals->keep)
		return;
	vec_sort(&totals->exited, entries_compare);
	while (totals->exited.nr > totals->keep)
		free(totals->exited.items[--totals->exited.nr]);
}

static u64 highest(u64 a, u64 b)
{
	return figures_compare(a, b) > 0 ? a : b;
}

static void merge(struct entry *total, const struct entry *entry)
{
	struct footprint before = total->memory;

	tally_add(&total->tally, &entry->tally);
	total->exited = entry->exited;
	if (entry->comm[0])
		memcpy(total->comm, entry->comm, sizeof(total->comm));
	if (entry->memory.resident != MP_MISSING)
		total->memory = entry->memory;
	else
		total->memory.approximate |= entry->exited && before.resident != MP_MISSING;
	total->memory.peak_is_final = entry->memory.peak_is_final;
	total->memory.peak = highest(before.peak, entry->memory.peak);
	total->memory.working_set = highest(before.working_set, entry->memory.working_set);
}

int totals_add(struct totals *totals, const struct entry *entry)
{
	int key = entry->tid < 0 ? entry->pid : entry->tid;
	struct entry *total = map_get(&totals->living, key);

	if (total) {
		merge(total, entry);
	} else if (entry_has_row(entry)) {
		total = map_ensure(&totals->living, key, sizeof(*total));
		if (!total)
			return -ENOMEM;
		*total = *entry;
		totals->count++;
	}
	tally_add(&totals->sum.tally, &entry->tally);
	if (!total || !entry->exited)
		return 0;
	totals->lacks_hardware |= !total->tally.has_hardware;
	if (vec_push(&totals->exited, total))
		return -ENOMEM;
	map_remove(&totals->living, key);
	forget_least_busy(totals);
	return 0;
}

int totals_list(const struct totals *totals, entry_vec *entries)
{
	struct entry *entry;
	int err = 0;

	map_for_each(entry, &totals->living)
		err = err ?: vec_push(entries, entry);
	vec_for_each(exited, &totals->exited)
		err = err ?: vec_push(entries, *exited);
	vec_sort(entries, entries_compare);
	return err;
}

void totals_fini(struct totals *totals)
{
	map_fini(&totals->living, free);
	vec_for_each(entry, &totals->exited)
		free(*entry);
	vec_fini(&totals->exited);
}
