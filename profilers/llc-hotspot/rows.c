// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/hash.h"
#include "profilers/llc-hotspot/rows.h"

#define UNRESOLVED "[unresolved]"
#define MIN_NOTABLE_SAMPLES 5.0

static void free_row(void *value)
{
	struct llc_row *row = value;

	ranking_fini(&row->places);
	ranking_fini(&row->data);
	ranking_fini(&row->levels);
	ranking_fini(&row->stacks);
	ranking_fini(&row->branches);
	sharers_fini(&row->sharers);
	free(row);
}

void rows_clear(struct llc_rows *rows)
{
	map_fini(&rows->by_key, free_row);
	buf_fini(&rows->scratch);
	rows->dropped_samples = 0;
	rows->judgement = (struct judgement){};
}

static int rank_of(const struct llc_row *row)
{
	return row->is_minor ? VERDICT_CACHED + 1 : (int)MAX(row->verdict, VERDICT_MISS);
}

static int compare_rows(const void *left, const void *right)
{
	const struct llc_row *a = *(struct llc_row *const *)left,
			     *b = *(struct llc_row *const *)right;
	int order = COMPARE(rank_of(a), rank_of(b));

	if (!order && a->verdict <= VERDICT_MISS)
		order = COMPARE(b->judgement.missed, a->judgement.missed);
	return order ?: COMPARE(b->weight, a->weight) ?: strcmp(a->name, b->name);
}

int rows_list(const struct llc_rows *rows, row_vec *list)
{
	struct llc_row *row;
	int err = 0;

	map_for_each(row, &rows->by_key)
		err = err ?: vec_push(list, row);
	vec_sort(list, compare_rows);
	return err;
}

static int drop_lighter_half(struct llc_rows *rows)
{
	row_vec list = {};
	int err = rows_list(rows, &list);

	for (size_t i = list.nr / 2; !err && i < list.nr; i++) {
		rows->dropped_samples += list.items[i]->samples;
		free_row(map_remove(&rows->by_key, list.items[i]->key));
	}
	vec_fini(&list);
	return err;
}

static u64 block_size(enum view view)
{
	return view == VIEW_PAGE ? getpagesize() : CACHE_LINE_SIZE;
}

/* The start of the hit's cache line or page, if the view has such rows and it is known. */
static u64 block_of(enum view view, const struct llc_hit *hit)
{
	return view >= VIEW_CACHELINE && hit_is_located(hit) ? hit->address & -block_size(view) :
							       MP_MISSING;
}

/* Writes the name of the hit's row, and returns a key that separates rows with the same name. */
static u64 put_name(struct buf *out, enum view view, const struct llc_hit *hit)
{
	const struct llc_object *object = &hit->object;
	const struct llc_place *place = &hit->place;

	switch (view) {
	case VIEW_FUNCTION:
		if (!place->function && hit->function_start)
			buf_printf(out, "[%s+%#" PRIx64 "]", basename(place->module),
				   hit->function_start);
		else
			place_put_function(out, place);
		/* Two instances of a template may have the same short name. */
		return hash_word((uintptr_t)place->module, (uintptr_t)place->function);
	case VIEW_LINE:
		place_put_line(out, place);
		return (uintptr_t)(place->file ?: place->module);
	case VIEW_MODULE:
		buf_puts(out, basename(hit->module ?: "[unknown]"));
		return (uintptr_t)hit->module;
	case VIEW_THREAD:
		buf_printf(out, "%s/%d", hit->sample->comm ?: "<...>", hit->sample->tid);
		return 0;
	case VIEW_LEVEL:
		buf_puts(out, hit->source.level ?: "[unknown]");
		return 0;
	case VIEW_FIELD:
	case VIEW_OBJECT:
		if (view == VIEW_FIELD && object->field) {
			buf_puts(out, object->field);
			return 0;
		}
		buf_puts(out, object->name ?: UNRESOLVED);
		return object->module ? (uintptr_t)object->module :
		       hit->certainty ? object->space :
					0;
	default:
		if (block_of(view, hit) == MP_MISSING) {
			buf_puts(out, UNRESOLVED);
			return 0;
		}
		buf_printf(out, "%#" PRIx64, block_of(view, hit));
		return hash_word(hash_word(0, object->space), object->position & -block_size(view));
	}
}

static struct llc_row *find_row(struct llc_rows *rows, const struct llc_hit *hit)
{
	struct buf *name = &rows->scratch;
	struct llc_row *row;
	u64 key;

	name->size = 0;
	key = put_name(name, rows->view, hit);
	/* Shared memory may have another address in each process. */
	if (block_of(rows->view, hit) == MP_MISSING)
		key = hash_bytes(hash_word(0, key), name->data, name->size);
	row = map_get(&rows->by_key, key);
	if (row || name->failed)
		return row;
	if (rows->by_key.nr == MAX_ROWS && drop_lighter_half(rows))
		return NULL;
	row = map_ensure(&rows->by_key, key, sizeof(*row) + name->size + 1);
	if (!row)
		return NULL;
	*row = (struct llc_row){ key, hit->sample->pid, hit->sample->tid,
				 .address = block_of(rows->view, hit), .verdict = VERDICT_UNKNOWN };
	copy_string(row->comm, hit->sample->comm ?: "");
	memcpy(row->name, buf_string(name), name->size + 1);
	return row;
}

/* Adds @key to a ranking, and empties @key. */
static int add_key(struct ranking *ranking, struct buf *key, u64 weight)
{
	size_t size = key->size;

	key->size = 0;
	return key->failed ? -ENOMEM : ranking_add(ranking, key->data, size, weight);
}

void row_data(const struct llc_row *row, enum view view, const char **object, const char **field)
{
	const char *first = ranking_top(&row->data), *second = first + strlen(first) + 1;

	bool is_clear = ranking_is_clear(&row->data);

	*object = *first && (is_clear || view == VIEW_OBJECT) ? first : NULL;
	*field = *second && (is_clear || view == VIEW_FIELD) ? second : NULL;
}

struct llc_place row_place(const struct llc_row *row, enum view view)
{
	const struct llc_place *top = ranking_top(&row->places);

	if (view == VIEW_LINE || ranking_is_clear(&row->places))
		return *top;
	return (struct llc_place){ view == VIEW_FUNCTION ? top->function : NULL,
				   view <= VIEW_MODULE ? top->module : NULL };
}

static int add_stack(struct llc_row *row, struct buf *key, const struct llc_hit *hit)
{
	struct mp_stack head;

	memset(&head, 0, sizeof(head));
	memcpy(head.shape, hit->stack->shape, sizeof(head.shape));
	buf_put(key, &head, sizeof(head));
	buf_put(key, hit->stack->entries, hit->stack->nr * sizeof(struct stack_entry));
	return add_key(&row->stacks, key, hit->weight);
}

struct mp_stack row_stack(const void *key)
{
	const struct mp_stack *head = key;
	struct mp_stack stack = *head;

	stack.entries = (const void *)(head + 1);
	return stack;
}

static int add_branches(struct llc_row *row, struct buf *key, struct mp_node *node,
			const struct llc_hit *hit)
{
	const struct mp_record *sample = hit->sample;

	for (size_t i = MIN(hit->nr_branches, MAX_SHOWN_BRANCHES); i--;) {
		struct llc_place ends[2];

		if (place_find(node, sample, sample->branches[i].from, &ends[0]) ||
		    place_find(node, sample, sample->branches[i].to, &ends[1]))
			return -ENOMEM;
		buf_put(key, ends, sizeof(ends));
	}
	return add_key(&row->branches, key, hit->weight);
}

void row_put_branches(struct buf *out, const struct llc_row *row, const char *separator)
{
	const struct llc_place *ends = ranking_top(&row->branches);

	for (size_t i = 0; ends && i < row->branches.items->size / sizeof(*ends); i++) {
		buf_puts(out, i % 2 ? " -> " : i ? separator : "");
		place_put_line(out, &ends[i]);
	}
}

static void count(struct llc_row *row, const struct llc_hit *hit)
{
	row->pid = row->pid == hit->sample->pid ? row->pid : -1;
	row->tid = row->tid == hit->sample->tid ? row->tid : -1;
	row->samples++;
	row->weight += hit->weight;
	row->approximate += hit_is_approximate(hit);
	row->unresolved += hit->certainty == CERTAINTY_NONE;
	row->hitm += hit->source.is_hitm;
	row->latency_sum += hit->latency;
	row->nr_latencies += !!hit->latency;
}

int rows_add(struct llc_rows *rows, struct mp_node *node, const struct llc_hit *hit,
	     struct llc_row **found)
{
	struct llc_row *row = *found = find_row(rows, hit);
	const char *level = hit->source.level;
	struct buf *key = &rows->scratch;
	int err;

	if (!row)
		return -ENOMEM;
	count(row, hit);
	key->size = 0;
	err = ranking_add(&row->places, &hit->place, sizeof(hit->place), hit->weight);
	buf_printf(key, "%s%c%s%c", hit->object.name ?: "", 0, hit->object.field ?: "", 0);
	err = err ?: add_key(&row->data, key, hit->weight);
	if (!err && level)
		err = ranking_add(&row->levels, level, strlen(level) + 1, hit->weight);
	if (!err && hit->stack)
		err = add_stack(row, key, hit);
	if (!err && rows->keeps_branches && hit->nr_branches)
		err = add_branches(row, key, node, hit);
	return err;
}

struct row_mark row_mark(const struct llc_row *row)
{
	if (!row)
		return (struct row_mark){};
	return (struct row_mark){ row->key, row->places.latest, row->data.latest,
				  row->stacks.latest };
}

void rows_judge(struct llc_rows *rows, const struct row_mark *mark,
		const struct judgement *judgement)
{
	struct llc_row *row = map_get(&rows->by_key, mark->key);

	judgement_add(&rows->judgement, judgement);
	if (!row)
		return;
	judgement_add(&row->judgement, judgement);
	ranking_add_missed(&row->places, mark->place, judgement->missed);
	ranking_add_missed(&row->data, mark->data, judgement->missed);
	ranking_add_missed(&row->stacks, mark->stack, judgement->missed);
}

void rows_add_footprint(struct llc_rows *rows, const struct row_mark *mark, double size)
{
	struct llc_row *row = map_get(&rows->by_key, mark->key);

	if (!row || row->address != MP_MISSING)
		return;
	row->measured = (row->measurement == rows->nr_measurements ? row->measured : 0) + size;
	row->measurement = rows->nr_measurements;
	row->footprint = MAX(row->footprint, row->measured);
}

void rows_conclude(struct llc_rows *rows, u64 total_samples)
{
	double notable = MAX((double)total_samples / 50, MIN_NOTABLE_SAMPLES);
	struct llc_row *row;

	map_for_each(row, &rows->by_key) {
		/* A large row, such as a whole module, must not hide misses that matter. */
		row->verdict = row->judgement.missed > notable ?
				       judgement_verdict(&row->judgement, 0) :
				       judgement_verdict(&row->judgement, row->samples);
		row->is_minor = row->verdict == VERDICT_UNKNOWN && (double)row->samples <= notable;
		if (row->verdict > VERDICT_MISS)
			continue;
		ranking_sort_by_missed(&row->places);
		ranking_sort_by_missed(&row->data);
		ranking_sort_by_missed(&row->stacks);
	}
}
