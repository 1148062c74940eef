// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/intern.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/heap/frees.h"
#include "profilers/heap/heap.h"

/* The blocks that one stack allocated and another freed. */
struct route {
	struct mp_stack allocating, freeing;
	struct block_sum sum;
	double lifetimes_ns; /* their sum, which 64 bits would not hold for a busy kernel */
};

/* Routes under keys of any kind. All zeros is an empty set. */
struct routes {
	struct interns keys; /* numbered as @list */
	VEC(struct route) list;
};

struct heap_frees {
	struct stack_set stacks;
	struct routes routes;
};

static int routes_add(struct routes *routes, const void *key, size_t size, const struct route *part)
{
	const void *known = intern_bytes(&routes->keys, key, size);
	struct route *route;

	if (!known)
		return -ENOMEM;
	if (intern_number(known) >= routes->list.nr)
		return vec_push(&routes->list, *part);
	route = &routes->list.items[intern_number(known)];
	block_sum_add(&route->sum, part->sum);
	route->lifetimes_ns += part->lifetimes_ns;
	return 0;
}

static void routes_fini(struct routes *routes)
{
	interns_fini(&routes->keys);
	vec_fini(&routes->list);
}

int frees_add(struct heap_process *process, const struct allocation *block,
	      const struct mp_stack *stack, u64 time_ns)
{
	struct heap_frees *frees = process->frees = process->frees ?: calloc(1, sizeof(*frees));
	const struct kept_stack *kept = frees ? stack_set_add(&frees->stacks, stack, "") : NULL;
	const struct call_site *site = block->owner;
	const void *key[] = { site, kept };

	if (!kept)
		return -ENOMEM;
	return routes_add(&frees->routes, key, sizeof(key),
			  &(struct route){ *site->stack,
					   kept->stack,
					   { block->size, ONE_BLOCK },
					   (double)(time_ns - MIN(time_ns, block->time_ns)) });
}

/* Hides the wrappers, and joins the routes that then have the same lines. */
static int merge_routes(const struct heap_process *process, struct routes *merged)
{
	struct heap *heap = process->heap;
	auto_buf struct buf key = {};

	vec_for_each(whole, &process->frees->routes.list) {
		struct route route = *whole;
		int err = wrappers_hide(heap, &route.allocating) ?:
				  wrappers_hide(heap, &route.freeing);
		size_t first_size;

		key.size = 0;
		err = err ?: wrappers_put_lines(heap, &key, &route.allocating);
		first_size = key.size;
		err = err ?: wrappers_put_lines(heap, &key, &route.freeing);
		buf_put(&key, &first_size, sizeof(first_size));
		err = key.failed ? -ENOMEM : err;
		err = err ?: routes_add(merged, key.data, key.size, &route);
		if (err)
			return err;
	}
	return 0;
}

static int by_bytes(const void *first, const void *second)
{
	const struct route *a = first, *b = second;

	return COMPARE(b->sum.bytes, a->sum.bytes) ?: COMPARE(b->sum.count, a->sum.count);
}

static int describe(const struct heap_process *process, const struct route *route,
		    struct free_row *row, struct mp_record *record)
{
	const struct mp_frame *frame;
	struct mp_frames frames;
	int err = mp_stack_frames(process->heap->node, &route->allocating, &frames);

	if (err)
		return err;
	*row = (struct free_row){ heap_site_row(process, HEAP_BLOCKS, route->sum),
				  .alloc_line = MP_MISSING };
	row->mean_lifetime_ns = (u64)(route->lifetimes_ns / (double)row->site.count);
	frame = frames_call_site(&frames);
	if (frame) {
		row->alloc_function = frame->function;
		row->alloc_file = frame->file;
		row->alloc_line = frame->line ?: MP_MISSING;
	}
	*record = heap_record_of(process, &heap_report_events[REPORT_FREES], row, sizeof(*row));
	record->stack = &route->freeing;
	return 0;
}

/* Leaves the routes that --filter keeps, and sums them. */
static int apply_filter(const struct heap_process *process, struct routes *routes,
			struct block_sum *total)
{
	size_t nr_kept = 0;

	vec_for_each(route, &routes->list) {
		struct mp_record record;
		struct free_row row;
		int err = describe(process, route, &row, &record);

		if (err)
			return err;
		if (!mp_filter_keeps(process->heap->node, &record))
			continue;
		block_sum_add(total, route->sum);
		routes->list.items[nr_kept++] = *route;
	}
	routes->list.nr = nr_kept;
	return 0;
}

static int add_rows(const struct heap_process *process, const struct routes *routes,
		    u64 total_bytes, struct mp_report *text)
{
	static const struct mp_column columns[] = {
		MP_COLUMN(struct free_row, site.bytes, .unit = MP_UNIT_COUNT, .noun = "byte"),
		MP_COLUMN(struct free_row, site.count, .unit = MP_UNIT_COUNT, .before = "in ",
			  .noun = "block"),
		MP_COLUMN(struct free_row, site.share, .unit = MP_UNIT_PERCENT, .decimals = 1,
			  .before = "(", .after = "),"),
		MP_COLUMN(struct free_row, mean_lifetime_ns, .unit = MP_UNIT_NANOSECONDS,
			  .before = "after ", .after = " on average, freed by"),
	};
	const struct heap *heap = process->heap;
	size_t nr_shown = 0;

	mp_report_table(text, &(struct mp_table){ columns, ARRAY_SIZE(columns),
						  heap_table_flags(heap), .indent = 2 });
	vec_for_each(route, &routes->list) {
		struct mp_report *shown_in = nr_shown < heap->top ? text : NULL;
		struct mp_record record;
		struct free_row row;
		int result = describe(process, route, &row, &record);

		row.site.share = (double)route->sum.bytes / (double)MAX(total_bytes, 1);
		result = result ?: heap_add_row(heap->node, shown_in, &record);
		if (result < 0)
			return result;
		if (!shown_in || result != MP_ROW_TAKEN)
			continue;
		nr_shown++;
		mp_report_line(text, "    and allocated by");
		mp_report_stack(text, &route->allocating, heap_table_flags(heap));
	}
	mp_report_table(text, &(struct mp_table){});
	heap_add_omitted_rows(heap, nr_shown, routes->list.nr, text);
	return 0;
}

int frees_report(const struct heap_process *process, struct mp_report *text)
{
	guarded(routes_fini) struct routes routes = {};
	struct block_sum total = {};
	int err = process->frees ? merge_routes(process, &routes) : 0;

	err = err ?: apply_filter(process, &routes, &total);
	if (err)
		return err;
	vec_sort(&routes.list, by_bytes);
	mp_report_gap(text);
	mp_report_line(text, "Freed: %s byte%s in %s block%s, by %s pair%s of call sites%s",
		       MP_FORMAT(MP_UNIT_COUNT, total.bytes), plural(total.bytes),
		       MP_FORMAT(MP_UNIT_COUNT, total.count / ONE_BLOCK),
		       plural(total.count / ONE_BLOCK), MP_FORMAT(MP_UNIT_COUNT, routes.list.nr),
		       plural(routes.list.nr),
		       mp_option_given(process->heap->node, "filter") ? " after --filter" : "");
	return add_rows(process, &routes, total.bytes, text);
}

void frees_free(struct heap_frees *frees)
{
	if (!frees)
		return;
	routes_fini(&frees->routes);
	stack_set_clear(&frees->stacks);
	free(frees);
}
