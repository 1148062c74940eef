// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/escape.h"
#include "core/lib/flame/tree.h"

static struct tree_node *new_node(struct tree *tree, const struct tree_frame *key)
{
	auto_free struct tree_node *node = call_tree_new_node(key, sizeof(*node));

	if (!node || vec_push(&tree->nodes, node))
		return NULL;
	node->number = tree->nodes.nr - 1;
	return take(node);
}

int tree_init(struct tree *tree, enum tree_detail detail)
{
	*tree = (struct tree){ .detail = detail };
	return intern_table_add(&tree->strings, "", 0) && new_node(tree, NULL) ? 0 : -ENOMEM;
}

void tree_fini(struct tree *tree)
{
	vec_for_each(node, &tree->nodes)
		free(*node);
	vec_fini(&tree->nodes);
	vec_fini(&tree->sorted);
	vec_fini(&tree->changes);
	intern_table_fini(&tree->strings);
	intern_table_fini(&tree->frames);
	map_fini(&tree->other_lines, NULL);
	buf_fini(&tree->scratch);
}

static const char *keep_text(struct tree *tree, const char *text, bool in_brackets)
{
	struct buf *safe = &tree->scratch;

	if (!text || !*text)
		return tree->strings.copies.items[0];
	safe->size = 0;
	buf_fill(safe, '[', in_brackets);
	escape_text(safe, text, strlen(text));
	buf_fill(safe, ']', in_brackets);
	return safe->failed ? NULL : intern_table_add(&tree->strings, safe->data, safe->size);
}

/* Frames with no function are merged by module: each address by itself would be a sliver. */
static const char *keep_name(struct tree *tree, const struct mp_frame *frame)
{
	const char *module = basename(frame->module ?: "");

	if (frame->function && *frame->function)
		return keep_text(tree, frame->function, false);
	return keep_text(tree, *module ? module : "unknown", *module != '[');
}

static enum frame_kind kind_of(const struct mp_frame *frame)
{
	if (frame->flags & MP_FRAME_INLINED)
		return FRAME_INLINED;
	if (frame->flags & MP_FRAME_SCRIPT)
		return FRAME_SCRIPT;
	return frame->flags & MP_FRAME_KERNEL ? FRAME_KERNEL : FRAME_USER;
}

static const struct tree_frame *keep_frame(struct tree *tree, const struct mp_frame *from,
					   enum frame_kind kind, enum tree_detail detail)
{
	struct tree_frame frame = {
		.name = keep_name(tree, from),
		.module = keep_text(tree, detail == TREE_BY_NAME ? NULL : from->module, false),
		.file = keep_text(tree, detail == TREE_BY_NAME ? NULL : from->file, false),
		.offset = detail == TREE_BY_LINE && !from->function ? from->offset : 0,
		.line = detail == TREE_BY_NAME ? 0 : from->line,
		.kind = detail == TREE_BY_NAME ? FRAME_USER : kind,
	};

	if (!frame.name || !frame.module || !frame.file)
		return NULL;
	return intern_table_add(&tree->frames, &frame, sizeof(frame));
}

static const struct tree_frame *key_of(struct tree *tree, const struct tree_frame *frame)
{
	struct tree_frame key = { frame->name, frame->module, tree->strings.copies.items[0],
				  .kind = frame->kind };

	return tree->detail == TREE_BY_FUNCTION ?
		       intern_table_add(&tree->frames, &key, sizeof(key)) :
		       frame;
}

static int compare_frames(const void *first, const void *second)
{
	const struct tree_frame *a = first, *b = second;
	int order =
		COMPARE(a->kind == FRAME_SLICE ? a->line : 0, b->kind == FRAME_SLICE ? b->line : 0);

	order = order ?: strcmp(a->name, b->name);
	order = order ?: COMPARE(a->kind, b->kind);
	order = order ?: strcmp(a->module, b->module);
	order = order ?: strcmp(a->file, b->file);
	order = order ?: COMPARE(a->line, b->line);
	return order ?: COMPARE(a->offset, b->offset);
}

static u64 pair(u32 high, u32 low)
{
	return (u64)high << 32 | low;
}

/* Most nodes see one line only, so the heaviest is kept in the node and the others aside. */
static int weigh_line(struct tree *tree, struct tree_node *node, const struct tree_frame *frame,
		      u64 weight)
{
	u32 lighter = intern_number(frame);

	if (!node->line_total || node->frame == lighter) {
		node->frame = lighter;
		node->line_total += weight;
		return 0;
	}
	weight += (uintptr_t)map_get(&tree->other_lines, pair(node->number, lighter));
	if (weight > node->line_total ||
	    (weight == node->line_total && compare_frames(frame, tree_frame(tree, node)) < 0)) {
		u64 former = node->line_total;

		lighter = node->frame;
		node->frame = intern_number(frame);
		node->line_total = weight;
		weight = former;
	}
	return map_put(&tree->other_lines, pair(node->number, lighter), (void *)(uintptr_t)weight);
}

/* Moves @at to its child for this frame, and adds the weight there. */
static int descend(struct tree *tree, struct tree_node **at, const struct mp_frame *from,
		   enum frame_kind kind, u64 weight)
{
	const struct tree_frame *frame = keep_frame(tree, from, kind, tree->detail);
	const struct tree_frame *key = frame ? key_of(tree, frame) : NULL;
	struct call_node **slot;

	if (!key)
		return -ENOMEM;
	slot = call_tree_slot(&(*at)->links, key);
	*at = (struct tree_node *)*slot ?: new_node(tree, key);
	if (!*at)
		return -ENOMEM;
	*slot = &(*at)->links;
	(*at)->total += weight;
	return weigh_line(tree, *at, frame, weight);
}

int tree_add(struct tree *tree, bool in_slice, const char *root, const struct mp_frames *frames,
	     u64 weight)
{
	struct tree_node *top, *at;
	int err = 0;

	if (!weight)
		return 0;
	if (in_slice && !tree->slice)
		tree->slice = new_node(tree, NULL);
	at = top = in_slice ? tree->slice : tree->nodes.items[0];
	if (!top)
		return -ENOMEM;
	if (root)
		err = descend(tree, &at, &(struct mp_frame){ .function = root }, FRAME_ROOT,
			      weight);
	if (!err && frames->cut)
		err = descend(tree, &at, &(struct mp_frame){ .function = "[cut]" }, FRAME_CUT,
			      weight);
	for (size_t i = frames->nr; !err && i--;)
		err = descend(tree, &at, &frames->items[i], kind_of(&frames->items[i]), weight);
	/* A line of folded text needs one name at least. */
	if (!err && at == top)
		err = descend(tree, &at, &(struct mp_frame){}, FRAME_USER, weight);
	if (err)
		return err;
	at->self += weight;
	tree->nodes.items[0]->total += weight;
	if (in_slice)
		top->total += weight;
	return 0;
}

static void add_change(struct flame_change *sum, struct flame_change part)
{
	sum->old += part.old;
	sum->new += part.new;
}

int tree_add_change(struct tree *tree, const char *root, const struct mp_frames *frames,
		    struct flame_change change)
{
	u64 width = MAX(change.old, change.new);
	struct tree_node *at = tree->nodes.items[0];

	if (!width)
		return 0;
	at->total += width;
	/* The top, the root, and then the frames from the outermost */
	for (size_t depth = 0; depth < frames->nr + 2; depth++) {
		int err = 0;

		if (depth == 1)
			err = descend(tree, &at, &(struct mp_frame){ .function = root }, FRAME_ROOT,
				      width);
		else if (depth)
			err = descend(tree, &at, &frames->items[frames->nr + 1 - depth], FRAME_USER,
				      width);
		if (err || (at->number == tree->changes.nr && !vec_add(&tree->changes)))
			return err ?: -ENOMEM;
		add_change(&tree->changes.items[at->number].total, change);
	}
	at->self += width;
	add_change(&tree->changes.items[at->number].self, change);
	return 0;
}

int tree_add_call(struct tree *tree, u32 *at, const struct flame_call *call)
{
	enum frame_kind kind = call->is_root ? FRAME_ROOT : kind_of(&call->frame);
	struct tree_node *node = tree->nodes.items[*at];
	int err;

	if (!*at)
		node->total += call->total;
	err = descend(tree, &node, &call->frame, kind, call->total);
	if (err)
		return err;
	*at = node->number;
	node->self += call->self;
	node->calls += call->calls;
	tree->has_calls |= call->calls > 0;
	return 0;
}

int tree_end_slice(struct tree *tree, const char *name)
{
	struct tree_node *node = take(tree->slice);
	const struct tree_frame *frame;

	if (!node)
		return 0;
	frame = keep_frame(tree, &(struct mp_frame){ .function = name, .line = ++tree->nr_slices },
			   FRAME_SLICE, TREE_BY_LINE);
	if (!frame)
		return -ENOMEM;
	node->links.key = frame;
	node->frame = intern_number(frame);
	node->line_total = node->total;
	*call_tree_slot(&tree->nodes.items[0]->links, frame) = &node->links;
	return 0;
}

int tree_sort(struct tree *tree)
{
	return call_tree_list(&tree->nodes.items[0]->links, compare_frames, &tree->sorted);
}

static int compare_lines(const void *first, const void *second)
{
	const struct tree_line *a = first, *b = second;

	return COMPARE(a->position, b->position) ?: compare_frames(a->frame, b->frame);
}

int tree_list_other_lines(const struct tree *tree, tree_line_vec *lines)
{
	auto_free u32 *positions = calloc(tree->nodes.nr, sizeof(*positions));

	if (!positions)
		return -ENOMEM;
	tree_for_each(entry, tree)
		positions[((const struct tree_node *)entry->node)->number] =
			entry - tree->sorted.items;
	for (size_t i = 0; i < tree->other_lines.capacity; i++) {
		const struct map_slot *slot = &tree->other_lines.slots[i];
		u32 node = slot->key >> 32, frame = (u32)slot->key;

		/* A line that has since become the heaviest still has its old entry here. */
		if (!slot->value || frame == tree->nodes.items[node]->frame)
			continue;
		if (vec_push(lines,
			     (struct tree_line){ positions[node], tree->frames.copies.items[frame],
						 (uintptr_t)slot->value }))
			return -ENOMEM;
	}
	vec_sort(lines, compare_lines);
	return 0;
}

struct frame_group {
	const char *key;
	double area;
};

static int compare_groups(const void *first, const void *second)
{
	const struct frame_group *a = first, *b = second;

	return COMPARE(b->area, a->area) ?: strcmp(a->key, b->key);
}

int tree_rank(const struct tree *tree, const char *(*group_of)(const struct tree_frame *frame),
	      const char **keys, size_t room)
{
	auto_free struct frame_group *groups = calloc(tree->strings.copies.nr, sizeof(*groups));
	size_t nr = 0;

	if (!groups)
		return -ENOMEM;
	tree_for_each(entry, tree) {
		const struct tree_node *node = entry->node;
		const char *key = group_of(tree_frame(tree, node));

		if (*key) {
			groups[intern_number(key)].key = key;
			groups[intern_number(key)].area += (double)node->total;
		}
	}
	for (size_t i = 0; i < tree->strings.copies.nr; i++) {
		if (groups[i].key)
			groups[nr++] = groups[i];
	}
	qsort(groups, nr, sizeof(*groups), compare_groups);
	for (size_t i = 0; i < MIN(nr, room); i++)
		keys[i] = groups[i].key;
	return (int)nr;
}
