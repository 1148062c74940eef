// SPDX-License-Identifier: GPL-2.0-only
/* top: sums events by a key. */
#include <math.h>

#include <memprof/summary.h>

#include "profilers/top/top.h"

static void release_sums(void *sums)
{
	free(((struct top_sums *)sums)->comm);
}

static int table_init(const struct top *top, struct top_table *table)
{
	size_t size = sizeof(struct top_sums) + top->nr_columns * sizeof(union sum);

	key_table_init(&table->keys, top->max_keys, size, release_sums);
	table->overflow = calloc(1, size);
	return table->overflow ? 0 : -ENOMEM;
}

static void table_fini(struct top_table *table)
{
	key_table_clear(&table->keys);
	free(table->overflow);
}

/* NULL means that memory has run out. */
static struct top_sums *find_sums(const struct top *top, struct top_table *table,
				  const struct mp_value *key)
{
	struct key_entry *entry = key_table_find(&table->keys, key);

	/* A key that has a total gets a row in any case, so that its total stays exact. */
	if (!entry && key_table_is_full(&table->keys) && !key_table_find(&top->total.keys, key))
		return table->overflow;
	entry = entry ?: key_table_add(&table->keys, key);
	return entry ? (struct top_sums *)entry->value : NULL;
}

static void add_to_sum(enum mp_type type, union sum *sum, union sum part)
{
	if (type == MP_DOUBLE)
		sum->real += part.real;
	else
		sum->integer += part.integer;
}

void top_sums_add(const struct top *top, struct top_sums *sums, const struct top_sums *part)
{
	sums->count += part->count;
	sums->measured |= part->measured;
	sums->unmeasured |= part->unmeasured;
	for (size_t i = 0; i < top->nr_columns; i++)
		add_to_sum(top->columns[i].type, &sums->columns[i], part->columns[i]);
}

/* The latest name counts, since an exec changes it. */
static int rename_sums(struct top_sums *sums, struct mp_value name, u64 time_ns)
{
	if (name.missing || !name.string.size || time_ns < sums->named_ns)
		return 0;
	sums->named_ns = time_ns;
	if (sums->comm && strncmp(sums->comm, name.string.data, name.string.size) == 0 &&
	    !sums->comm[name.string.size])
		return 0;
	free(sums->comm);
	sums->comm = strndup(name.string.data, name.string.size);
	return sums->comm ? 0 : -ENOMEM;
}

/* A flame graph has no negative widths. */
static u64 weight_of(struct mp_value value)
{
	union sum sum = { value.integer };

	if (value.type == MP_DOUBLE)
		return sum.real > 0 ? (u64)fmin(sum.real + 0.5, 0x1p63) : 0;
	return value.type == MP_SIGNED && (s64)sum.integer < 0 ? 0 : sum.integer;
}

/* Adds the record, or with @group the events that were like it. */
static int add_events(struct mp_node *node, const struct mp_record *record,
		      const struct mp_group *group)
{
	struct top *top = mp_state(node);
	const struct top_input *input = map_get(&top->inputs, (uintptr_t)record->event);
	struct mp_value key;
	u64 count = group ? group->count : 1, weight = top->graph_weight ? 0 : count;
	size_t nr_sums = 0;
	struct top_sums *sums;
	int err = 0;

	if (!input)
		return 0;
	key = mp_expr_evaluate(input->key, record);
	sums = find_sums(top, &top->interval, &key);
	if (!sums)
		return -ENOMEM;
	sums->count += count;
	sums->pid = record->pid;
	for (const struct top_term *term = input->terms; term < input->terms + input->nr_terms;
	     term++) {
		struct mp_value value = term->expr ? mp_expr_evaluate(term->expr, record) :
						     (struct mp_value){ .integer = count };

		if (group && term->expr)
			value.integer = group->sums[nr_sums++];
		*(value.missing ? &sums->unmeasured : &sums->measured) |= 1U << term->column;
		if (!value.missing)
			add_to_sum(value.type, &sums->columns[term->column],
				   (union sum){ value.integer });
		if (!value.missing && term == input->weight)
			weight = weight_of(value);
	}
	if (input->comm && sums != top->interval.overflow)
		err = rename_sums(sums, mp_expr_evaluate(input->comm, record), record->time_ns);
	return err || !record->stack || !weight ? err :
						  mp_add_weight_to_graph(node, record, weight);
}

static int top_record(struct mp_node *node, const struct mp_record *record)
{
	return add_events(node, record, NULL);
}

static int offer_to_kernel(struct mp_node *node, const struct mp_event *event)
{
	const struct top *top = mp_state(node);
	const struct top_input *input = map_get(&top->inputs, (uintptr_t)event);
	const struct mp_expr *keys[] = { input->key, input->comm }, *sums[MAX_COLUMNS];
	struct mp_grouping grouping = { keys, 1 + !!input->comm, sums, .add = add_events };

	for (size_t i = 0; i < input->nr_terms; i++) {
		if (input->terms[i].expr)
			sums[grouping.nr_sums++] = input->terms[i].expr;
	}
	if (mp_has_graph(node) && input->weight && mp_expr_type(input->weight->expr) == MP_SIGNED)
		grouping.obstacle =
			"the flame graph must check each event, to leave out negative weights";
	return mp_group_input(node, event, &grouping);
}

static int top_setup(struct mp_node *node)
{
	struct top *top = mp_state(node);
	int err;

	if (!top->selectors.nr && !mp_is_replay(node))
		return mp_usage_error(
			"top needs events to rank, such as -e page-faults; for the memory of each process, use 'memprof mem-window' or 'memprof mem-window -p PID'");
	err = mp_open_selectors(node, &top->selectors, "-e page-faults");
	mp_set_interval_ns(node, mp_interval_ns(node) ?: NS_PER_SEC);
	mp_note_unused_stacks(node, "--flame-graph");
	err = err ?: top_read_attributes(node);
	for (size_t i = 0; !err && i < mp_nr_inputs(node); i++)
		err = offer_to_kernel(node, mp_input(node, i));
	err = err ?: table_init(top, &top->interval);
	return err ?: table_init(top, &top->total);
}

static int move_to_total(struct top *top)
{
	for (struct key_entry *entry = key_table_oldest(&top->interval.keys); entry;
	     entry = key_table_next(entry)) {
		struct top_sums *part = (struct top_sums *)entry->value;
		struct top_sums *sums;

		if (part->is_filtered)
			continue;
		sums = find_sums(top, &top->total, &entry->key);
		if (!sums)
			return -ENOMEM;
		top_sums_add(top, sums, part);
		sums->pid = part->pid;
		if (part->comm && sums != top->total.overflow) {
			free(sums->comm);
			sums->comm = take(part->comm);
		}
	}
	if (!top->interval.overflow->is_filtered)
		top_sums_add(top, top->total.overflow, top->interval.overflow);
	memset(top->interval.overflow, 0, top->interval.keys.value_size);
	key_table_clear(&top->interval.keys);
	return 0;
}

static int top_interval(struct mp_node *node, uint64_t start_ns, uint64_t end_ns)
{
	struct top *top = mp_state(node);

	return top_report(node, &top->interval, start_ns) ?: move_to_total(top);
}

static int top_finish(struct mp_node *node)
{
	const struct top *top = mp_state(node);

	return mp_prints_text(node) ? top_report(node, &top->total, mp_start_ns(node)) : 0;
}

static void top_destroy(struct mp_node *node)
{
	struct top *top = mp_state(node);

	map_fini(&top->inputs, top_input_free);
	mp_key_printer_free(top->key_printer);
	table_fini(&top->interval);
	table_fini(&top->total);
}

static const struct mp_option top_options[] = {
	{ "event", 'e', MP_OPTION_EVENTS, offsetof(struct top, selectors), "EVENT,...",
	  "The events or profilers to rank; see 'memprof trace --help'. top has five more attributes. key=EXPR groups the records. printkey=EXPR formats the key. comm=EXPR gives each key a name. top-by=EXPR adds a column with the sum of EXPR, and ranks the rows by that sum. top-add=EXPR adds such a column, which ranks only after every top-by=" },
	{ "key", 'k', MP_OPTION_STRING, offsetof(struct top, key_text), "EXPR",
	  "The key for events that have no key= attribute (default: the thread)" },
	{ "only-comm", 0, MP_OPTION_FLAG, offsetof(struct top, only_comm), NULL,
	  "Group by name in place of the key. The name is comm=, or else the thread's name" },
	{ "top", 0, MP_OPTION_UINT, offsetof(struct top, max_rows), "ROWS",
	  "Show this many keys, and sum the rest in one row (default: 20 in text, and all keys in JSON and CSV)",
	  1, MAX_KEYS_LIMIT },
	{ "max-keys", 0, MP_OPTION_UINT, offsetof(struct top, max_keys), "COUNT",
	  "Track at most this many keys, and sum any later keys in one row", 1, MAX_KEYS_LIMIT,
	  .default_value = "65536" },
	{},
};

static const struct mp_help top_help = {
	.topic = MP_TOPIC_EVENTS,
	.examples =
		"  memprof top -e 'page-faults//key=(addr>>21)/' -- PROGRAM\n"
		"  memprof top -e 'sched:sched_wakeup//comm=comm/' --only-comm\n"
		"  memprof top -e 'syscalls:sys_enter_mmap//top-by=len/' -p PID\n"
		"  memprof top -e 'raw_syscalls:sys_enter//key=id/printkey=syscall_name(key)/' -p PID\n"
		"  memprof top -e 'kmem:kmalloc//key=ksymbol(call_site)/top-by=bytes_alloc/'\n",
	.events = (const struct mp_event *const[]){ &top_fixed_event, NULL },
};

static const struct mp_profiler top_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT,
	.name = "top",
	.summary = "Group events by a key, and rank the keys",
	.usage = "-e EVENT,... [options] [-- PROGRAM ARGS]",
	.help = "top prints a table for each interval, which is one second by default, and a table for the\n"
		"whole run. Each top-by= and top-add= attribute adds one field to the rows.\n",
	.options = top_options,
	.refuses = "overwrite",
	.state_size = sizeof(struct top),
	.setup = top_setup,
	.record = top_record,
	.interval = top_interval,
	.finish = top_finish,
	.destroy = top_destroy,
	.attributes = (const char *const[]){ "key", "printkey", "comm", "top-by", "top-add", NULL },
	.more_help = &top_help,
};
MP_REGISTER(top_profiler);
