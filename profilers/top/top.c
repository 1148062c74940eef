// SPDX-License-Identifier: GPL-2.0-only
/* top: sums events by a key. */
#include <math.h>

#include "core/run/graph.h"
#include "profilers/top/top.h"

static void release_sums(void *sums)
{
	free(((struct sums *)sums)->comm);
}

static int table_init(const struct top *top, struct table *table)
{
	size_t size = sizeof(struct sums) + top->nr_columns * sizeof(union sum);

	key_table_init(&table->keys, top->max_keys ?: DEFAULT_MAX_KEYS, size, release_sums);
	table->overflow = calloc(1, size);
	return table->overflow ? 0 : -ENOMEM;
}

static void table_fini(struct table *table)
{
	key_table_clear(&table->keys);
	free(table->overflow);
}

/* NULL means that memory has run out. */
static struct sums *find_sums(const struct top *top, struct table *table,
			      const struct expr_value *key)
{
	struct key_entry *entry = key_table_find(&table->keys, key);

	/* A key that has a total gets a row in any case, so that its total stays exact. */
	if (!entry && key_table_is_full(&table->keys) && !key_table_find(&top->total.keys, key))
		return table->overflow;
	entry = entry ?: key_table_add(&table->keys, key);
	return entry ? (struct sums *)entry->value : NULL;
}

static void add_to_sum(enum mp_type type, union sum *sum, union sum part)
{
	if (type == MP_DOUBLE)
		sum->real += part.real;
	else
		sum->integer += part.integer;
}

void sums_add(const struct top *top, struct sums *sums, const struct sums *part)
{
	sums->count += part->count;
	sums->measured |= part->measured;
	sums->unmeasured |= part->unmeasured;
	for (size_t i = 0; i < top->nr_columns; i++)
		add_to_sum(top->columns[i].type, &sums->columns[i], part->columns[i]);
}

static int top_setup(struct mp_node *node)
{
	struct top *top = mp_state(node);
	int err = consumer_open(node, &top->selectors, "-e 'page-faults//key=(addr>>21)/'");

	mp_set_interval_ns(node, mp_interval_ns(node) ?: DEFAULT_INTERVAL_MS * NS_PER_MS);
	consumer_note_unused_stacks(node, "--flame-graph");
	err = err ?: top_read_attributes(node);
	err = err ?: table_init(top, &top->interval);
	return err ?: table_init(top, &top->total);
}

static int top_start(struct mp_node *node, uint64_t time_ns)
{
	struct top *top = mp_state(node);

	top->start_ns = top->end_ns = time_ns;
	return 0;
}

/* The latest name counts, since an exec changes it. */
static int rename_sums(struct sums *sums, struct expr_value name)
{
	if (name.missing || !name.string.size ||
	    (sums->comm && strncmp(sums->comm, name.string.data, name.string.size) == 0 &&
	     !sums->comm[name.string.size]))
		return 0;
	free(sums->comm);
	sums->comm = strndup(name.string.data, name.string.size);
	return sums->comm ? 0 : -ENOMEM;
}

/* A flame graph has no negative widths. */
static u64 weight_of(struct expr_value value)
{
	union sum sum = { value.integer };

	if (value.type == MP_DOUBLE)
		return sum.real > 0 ? (u64)fmin(sum.real + 0.5, 0x1p63) : 0;
	return value.type == MP_SIGNED && (s64)sum.integer < 0 ? 0 : sum.integer;
}

static int top_record(struct mp_node *node, const struct mp_record *record)
{
	struct top *top = mp_state(node);
	const struct feed *feed = map_get(&top->feeds, (uintptr_t)record->event);
	struct expr_value key;
	u64 weight = !node->graph_weight;
	struct sums *sums;
	int err = 0;

	if (!feed)
		return 0;
	key = expr_evaluate(feed->key, record);
	sums = find_sums(top, &top->interval, &key);
	if (!sums)
		return -ENOMEM;
	sums->count++;
	sums->pid = record->pid;
	for (const struct term *term = feed->terms; term < feed->terms + feed->nr_terms; term++) {
		struct expr_value value = term->expr ? expr_evaluate(term->expr, record) :
						       (struct expr_value){ .integer = 1 };

		*(value.missing ? &sums->unmeasured : &sums->measured) |= 1U << term->column;
		if (!value.missing)
			add_to_sum(value.type, &sums->columns[term->column],
				   (union sum){ value.integer });
		if (!value.missing && term == feed->weight)
			weight = weight_of(value);
	}
	if (feed->comm && sums != top->interval.overflow)
		err = rename_sums(sums, expr_evaluate(feed->comm, record));
	return err || !node->graph || !weight ? err : graph_add(node, record, weight);
}

static int move_to_total(struct top *top)
{
	for (struct key_entry *entry = key_table_oldest(&top->interval.keys); entry;
	     entry = key_table_next(entry)) {
		struct sums *part = (struct sums *)entry->value;
		struct sums *sums = find_sums(top, &top->total, &entry->key);

		if (!sums)
			return -ENOMEM;
		sums_add(top, sums, part);
		sums->pid = part->pid;
		if (part->comm && sums != top->total.overflow) {
			free(sums->comm);
			sums->comm = take(part->comm);
		}
	}
	sums_add(top, top->total.overflow, top->interval.overflow);
	memset(top->interval.overflow, 0, top->interval.keys.value_size);
	key_table_clear(&top->interval.keys);
	return 0;
}

static int top_interval(struct mp_node *node, uint64_t start_ns, uint64_t end_ns)
{
	struct top *top = mp_state(node);
	u64 lost = mp_lost(node) - top->lost_before;

	top->lost_before += lost;
	top->end_ns = end_ns;
	return top_report(node, &top->interval, start_ns, lost) ?: move_to_total(top);
}

static int top_finish(struct mp_node *node)
{
	const struct top *top = mp_state(node);

	return mp_prints_text(node) ?
		       top_report(node, &top->total, top->start_ns, top->lost_before) :
		       0;
}

static void top_destroy(struct mp_node *node)
{
	struct top *top = mp_state(node);

	map_fini(&top->feeds, feed_free);
	table_fini(&top->interval);
	table_fini(&top->total);
}

static const struct mp_option top_options[] = {
	{ "event", 'e', MP_OPTION_LIST, offsetof(struct top, selectors), "EVENT,...",
	  "The events or profilers, as for trace. More attributes: key=EXPR, comm=EXPR to name the key, top-by=EXPR to sum and rank by, top-add=EXPR to sum" },
	{ "key", 'k', MP_OPTION_STRING, offsetof(struct top, key_text), "EXPR",
	  "The key of the events that have no key= (default: the thread)" },
	{ "only-comm", 0, MP_OPTION_FLAG, offsetof(struct top, only_comm), NULL,
	  "Sum by comm=, or by the thread's name, in place of the key" },
	{ "top", 0, MP_OPTION_UINT, offsetof(struct top, max_rows), "ROWS",
	  "Sum the keys after so many in one row (default: 20 in text, else none)", 1, MOST_KEYS },
	{ "max-keys", 0, MP_OPTION_UINT, offsetof(struct top, max_keys), "COUNT",
	  "Tell so many keys apart, and sum the later ones in one row (default: 65536)", 1,
	  MOST_KEYS },
	{},
};

static const struct mp_profiler top_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT,
	.name = "top",
	.summary = "Rank events by a key",
	.usage = "-e EVENT,... [options] [-- PROGRAM ARGS]",
	.help = "It prints a table for each interval (1000 ms, or -i) and one for the whole run.\n\n"
		"Examples:\n"
		"  memprof top -e 'page-faults//key=(addr>>21)/' -- PROGRAM\n"
		"  memprof top -e 'sched:sched_wakeup//comm=comm/' --only-comm\n"
		"  memprof top -e 'syscalls:sys_enter_mmap//top-by=len/' -p PID\n"
		"  memprof top -e 'kmem:kmalloc//key=ksymbol(call_site)/top-by=bytes_alloc/'\n",
	.options = top_options,
	.refuses = "overwrite",
	.state_size = sizeof(struct top),
	.setup = top_setup,
	.start = top_start,
	.record = top_record,
	.interval = top_interval,
	.finish = top_finish,
	.destroy = top_destroy,
	.attributes = (const char *const[]){ "key", "comm", "top-by", "top-add", NULL },
};
MP_REGISTER(top_profiler);
