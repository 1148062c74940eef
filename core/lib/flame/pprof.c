// SPDX-License-Identifier: GPL-2.0-only
/*
 * Protocol buffers that follow each other are read as one, with their lists joined. So each string,
 * function, location and sample is written when it is first met, as a profile of its own.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "core/lib/flame/formats.h"
#include "core/lib/flame/pprof.pb-c.h"

enum {
	BATCH_SIZE = 64 * 1024
};

struct pprof {
	const struct tree *tree;
	struct sink *sink;
	z_stream gzip;
	struct buf batch;
	struct intern_table strings, mappings, functions, locations;
	u32 *location_of; /* by index in the sorted tree; 0 until it is known */
	VEC(u64) stack;
	VEC(u32) frames;
	Pprof__Label labels[2], *label_list[2]; /* of every sample */
	size_t nr_labels;
	u64 period; /* as in struct flame_options */
	int err;    /* the first failure, after which nothing is written */
};

static void pprof_fini(struct pprof *pprof)
{
	deflateEnd(&pprof->gzip);
	buf_fini(&pprof->batch);
	intern_table_fini(&pprof->strings);
	intern_table_fini(&pprof->mappings);
	intern_table_fini(&pprof->functions);
	intern_table_fini(&pprof->locations);
	free(pprof->location_of);
	vec_fini(&pprof->stack);
	vec_fini(&pprof->frames);
}

static int compress_batch(struct pprof *pprof, int flush)
{
	struct buf *out = &pprof->sink->buf;
	z_stream *gzip = &pprof->gzip;

	gzip->next_in = (const u8 *)pprof->batch.data;
	gzip->avail_in = pprof->batch.size;
	pprof->batch.size = 0;
	do {
		if (!buf_reserve(out, BATCH_SIZE))
			return -ENOMEM;
		gzip->next_out = (u8 *)out->data + out->size;
		gzip->avail_out = BATCH_SIZE;
		deflate(gzip, flush);
		out->size += BATCH_SIZE - gzip->avail_out;
	} while (!gzip->avail_out);
	return sink_flush_if_full(pprof->sink);
}

static void put_profile(struct pprof *pprof, const Pprof__Profile *profile)
{
	struct buf *batch = &pprof->batch;

	if (!pprof->err && !buf_reserve(batch, pprof__profile__get_packed_size(profile)))
		pprof->err = -ENOMEM;
	if (pprof->err)
		return;
	batch->size += pprof__profile__pack(profile, (u8 *)batch->data + batch->size);
	if (batch->size >= BATCH_SIZE)
		pprof->err = compress_batch(pprof, Z_NO_FLUSH);
}

#define put_item(pprof, list, item)                             \
	do {                                                    \
		Pprof__Profile profile_ = PPROF__PROFILE__INIT; \
		__auto_type item_ = (item);                     \
                                                                \
		profile_.n_##list = 1;                          \
		profile_.list = &item_;                         \
		put_profile(pprof, &profile_);                  \
	} while (0)

/* Sets @id, which counts from 1, and returns whether it is new. */
static bool identify(struct pprof *pprof, struct intern_table *table, const void *key, size_t size,
		     u64 *id)
{
	size_t known = table->copies.nr;
	const void *copy = intern_table_add(table, key, size);

	if (!copy)
		pprof->err = -ENOMEM;
	*id = copy ? intern_number(copy) + 1 : 1;
	return *id > known;
}

static s64 string_index(struct pprof *pprof, const char *text)
{
	u64 id;

	if (identify(pprof, &pprof->strings, text, strlen(text), &id))
		put_item(pprof, strings, (char *)text);
	return id - 1;
}

static u64 mapping_id(struct pprof *pprof, const char *module)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	if (*module && identify(pprof, &pprof->mappings, &module, sizeof(module), &mapping.id)) {
		mapping.path = string_index(pprof, module);
		/* Otherwise a reader looks for names in whatever file has that path later. */
		mapping.has_functions = mapping.has_files = true;
		mapping.has_lines = mapping.has_inlined_frames = true;
		put_item(pprof, mappings, &mapping);
	}
	return mapping.id;
}

static u64 function_id(struct pprof *pprof, const struct tree_frame *frame)
{
	const char *key[] = { frame->name, frame->file };
	Pprof__Function function = PPROF__FUNCTION__INIT;

	if (identify(pprof, &pprof->functions, key, sizeof(key), &function.id)) {
		function.name = string_index(pprof, frame->name);
		function.file = string_index(pprof, frame->file);
		put_item(pprof, functions, &function);
	}
	return function.id;
}

static void put_location(struct pprof *pprof, u64 id)
{
	auto_free Pprof__Line **pointers = calloc(pprof->frames.nr, sizeof(*pointers));
	auto_free Pprof__Line *lines = calloc(pprof->frames.nr, sizeof(*lines));
	Pprof__Location location = PPROF__LOCATION__INIT;

	if (!pointers || !lines) {
		pprof->err = -ENOMEM;
		return;
	}
	vec_for_each(number, &pprof->frames) {
		const struct tree_frame *frame = pprof->tree->frames.copies.items[*number];
		Pprof__Line *line = &lines[location.n_lines];

		pprof__line__init(line);
		line->function = function_id(pprof, frame);
		line->line = frame->line;
		pointers[location.n_lines++] = line;
		location.mapping = mapping_id(pprof, frame->module);
		location.address = frame->offset;
	}
	location.id = id;
	location.lines = pointers;
	put_item(pprof, locations, &location);
}

/* A stack can be cut between an inlined frame and the function that holds it. */
static bool shares_location_with_caller(const struct tree *tree, const struct call_entry *entry)
{
	return tree_frame(tree, entry->node)->kind == FRAME_INLINED && entry->caller &&
	       tree_frame(tree, tree->sorted.items[entry->caller].node)->kind < FRAME_CUT;
}

/* Returns the location of the entry @at, and moves on to the caller of that location. */
static u64 take_location(struct pprof *pprof, u32 *at)
{
	u32 *known = &pprof->location_of[*at];
	const struct call_entry *entry;
	u64 id;

	pprof->frames.nr = 0;
	do {
		const struct tree_node *node;

		entry = &pprof->tree->sorted.items[*at];
		node = entry->node;
		*at = entry->caller;
		pprof->err = pprof->err ?: vec_push(&pprof->frames, node->frame);
	} while (shares_location_with_caller(pprof->tree, entry));
	if (*known || pprof->err)
		return *known;
	if (identify(pprof, &pprof->locations, pprof->frames.items, pprof->frames.nr * sizeof(u32),
		     &id))
		put_location(pprof, id);
	return *known = id;
}

static void put_sample(struct pprof *pprof, const struct call_entry *entry, s64 weight)
{
	s64 weights[] = { weight, (s64)(weight * pprof->period) };
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	pprof->err = pprof->err ?: vec_reserve(&pprof->stack, entry->depth);
	for (u32 at = entry - pprof->tree->sorted.items; at && !pprof->err;)
		pprof->stack.items[sample.n_locations++] = take_location(pprof, &at);
	sample.locations = pprof->stack.items;
	sample.n_weights = pprof->period ? 2 : 1;
	sample.weights = weights;
	sample.n_labels = pprof->nr_labels;
	sample.labels = pprof->label_list;
	put_item(pprof, samples, &sample);
}

/* Readers take the first mapping for the program itself. */
static void put_main_mapping(struct pprof *pprof)
{
	const char *module = "";
	u64 heaviest = 0;

	tree_for_each(entry, pprof->tree) {
		const struct tree_node *node = entry->node;
		const struct tree_frame *frame = tree_frame(pprof->tree, node);

		if (node->total > heaviest && frame->kind == FRAME_USER && *frame->module == '/' &&
		    !strstr(basename(frame->module), ".so")) {
			module = frame->module;
			heaviest = node->total;
		}
	}
	mapping_id(pprof, module);
}

/* A profile has no labels of its own. Pyroscope and Parca take them from its samples. */
static void add_label(struct pprof *pprof, const char *name, const char *text)
{
	Pprof__Label *label = &pprof->labels[pprof->nr_labels];

	if (!*text)
		return;
	pprof__label__init(label);
	label->name = string_index(pprof, name);
	label->text = string_index(pprof, text);
	pprof->label_list[pprof->nr_labels++] = label;
}

static Pprof__Quantity quantity_of(struct pprof *pprof, const char *name, const char *unit)
{
	Pprof__Quantity quantity = PPROF__QUANTITY__INIT;

	quantity.name = string_index(pprof, name);
	quantity.unit = string_index(pprof, unit);
	return quantity;
}

static void put_types(struct pprof *pprof, const struct flame_options *options)
{
	Pprof__Quantity weight = quantity_of(pprof, options->sample_type, options->period_unit);
	Pprof__Quantity period = quantity_of(pprof, options->period_type, options->period_unit);
	Pprof__Profile header = PPROF__PROFILE__INIT;

	/* As in Go's CPU profiles, the number of samples is first. Readers show the last type. */
	if (options->period) {
		Pprof__Quantity samples = quantity_of(pprof, "samples", "count");

		put_item(pprof, quantities, &samples);
	}
	put_item(pprof, quantities, &weight);
	pprof->period = options->period;
	/* The format does without a period, but Pyroscope's merging does not. */
	header.period_quantity = &period;
	header.period = (s64)options->period ?: 1;
	put_profile(pprof, &header);
}

static void put_header(struct pprof *pprof, const struct graph *graph)
{
	Pprof__Profile times = PPROF__PROFILE__INIT;
	auto_buf struct buf loss = {};

	string_index(pprof, "");
	put_types(pprof, &graph->options);
	put_item(pprof, comments, string_index(pprof, graph->options.title));
	graph_put_loss(&loss, graph);
	if (loss.size)
		put_item(pprof, comments, string_index(pprof, buf_string(&loss)));
	times.time_nanos = graph->start_ns;
	times.duration_nanos = graph->end_ns - graph->start_ns;
	put_profile(pprof, &times);
	if (graph->options.sliced) {
		add_label(pprof, "host", graph->options.host);
		add_label(pprof, "target", graph->options.target);
	}
	put_main_mapping(pprof);
}

int pprof_write(const struct graph *graph, struct sink *sink)
{
	guarded(pprof_fini) struct pprof pprof = { .tree = &graph->tree, .sink = sink };
	const int gzip_window = 16 + MAX_WBITS, memory_level = 8;

	pprof.location_of = calloc(graph->tree.nodes.nr, sizeof(*pprof.location_of));
	if (!pprof.location_of || deflateInit2(&pprof.gzip, Z_BEST_SPEED, Z_DEFLATED, gzip_window,
					       memory_level, Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	put_header(&pprof, graph);
	tree_for_each(entry, &graph->tree) {
		const struct tree_node *node = entry->node;

		if (node->self)
			put_sample(&pprof, entry, node->self);
	}
	return pprof.err ?: compress_batch(&pprof, Z_FINISH);
}
