// SPDX-License-Identifier: GPL-2.0-only
/* The path from a root to a holder, as text and as a stack. */
#include "profilers/snapshot/snapshot.h"

void holder_path_advance(struct holder_path *path, const struct snapshot_holder *holder)
{
	path->steps[holder->depth] = holder;
	path->nr = holder->depth + 1;
}

void holder_path_find(struct holder_path *path, const struct snapshot_holder *holder)
{
	holder_path_advance(path, holder);
	for (u64 depth = holder->depth; depth;) {
		holder--;
		if (holder->depth < depth)
			path->steps[--depth] = holder;
	}
}

void holder_path_fini(struct holder_path *path)
{
	buf_fini(&path->text);
}

const char *holder_path_text(struct holder_path *path)
{
	path->text.size = 0;
	for (size_t i = 0; i < path->nr; i++)
		buf_printf(&path->text, "%s%s", i ? " -> " : "", path->steps[i]->step);
	return buf_string(&path->text);
}

int holder_path_stack(const struct holder_path *path, struct mp_node *node,
		      const struct mp_stack **stack)
{
	struct mp_frame frames[SNAPSHOT_MAX_DEPTH];

	*stack = NULL;
	if (!mp_has_graph(node) && !mp_needs_stacks(node))
		return 0;
	for (size_t i = 0; i < path->nr; i++) {
		const struct snapshot_holder *step = path->steps[path->nr - 1 - i];

		frames[i] = (struct mp_frame){ .function = step->step,
					       .file = *step->file ? step->file : NULL,
					       .line = step->line };
	}
	*stack = mp_stack_from_frames(node, &(struct mp_frames){ frames, path->nr });
	return *stack ? 0 : -ENOMEM;
}
