// SPDX-License-Identifier: GPL-2.0-only
/* The local variables of the Python functions that are running. */
#include "profilers/snapshot/holders/python.h"

#define THREAD_NEXT 8
#define THREAD_INTERPRETER 16

/* The places of these two pointers change from release to release, so they are sought. */
#define RUNTIME_SEARCHED 1024
#define INTERPRETER_SEARCHED 8192

#define MAX_FRAMES 4096
#define MAX_LOCALS 1024

/* Offers the variables at @locals that the tuple @names names, and returns their number. */
static u64 offer_locals(struct search *search, const char *function, u64 names, u64 locals)
{
	u64 count = MIN(search_word(search, names + PYTHON_OBJECT_LENGTH), MAX_LOCALS);
	char name[PYTHON_MAX_IDENTIFIER];

	for (u64 i = 0; i < count; i++) {
		u64 place = locals + i * WORD;
		struct step step = {};

		if (search_find(search, search_word(search, place)) == REACH_NONE ||
		    !python_read_name(search, search_word(search, names + TUPLE_ITEMS + i * WORD),
				      name))
			continue;
		step.text = search_text(search, "%s(): %s", function, name);
		/* A function that is at work on an object has only borrowed it from its holder. */
		python_offer(search, place,
			     path_root(search, HOLDER_STACK, search_text(search, "%s", name), step),
			     search_word(search, search_word(search, place)) == 1 ? RANK_SOLE :
										    RANK_LOCAL);
	}
	return count;
}

static void offer_frame(struct search *search, u64 frame)
{
	const struct python_layout *layout = &search->python->layout;
	u64 code = search_word(search, frame + layout->frame_code), locals;
	const struct python_class *class = python_class_of(search, code);
	char function[PYTHON_MAX_IDENTIFIER];

	if (!class || class->kind != PYTHON_CODE ||
	    !python_read_name(search, search_word(search, code + layout->code_name), function))
		return;
	if (layout->minor >= 11) {
		offer_locals(search, function, search_word(search, code + 96), frame + 72);
		return;
	}
	/* co_varnames, and after those variables, co_cellvars */
	locals = frame + layout->type_size - WORD;
	locals += WORD * offer_locals(search, function, search_word(search, code + 72), locals);
	offer_locals(search, function, search_word(search, code + 88), locals);
}

static void offer_thread(struct search *search, u64 thread)
{
	const struct python_layout *layout = &search->python->layout;
	u64 frame = layout->thread_frame ? thread + layout->thread_frame :
					   search_word(search, thread + layout->thread_cframe) +
						   layout->cframe_frame;
	u64 frames[MAX_FRAMES];
	size_t count = 0;

	for (frame = search_word(search, frame); frame && count < MAX_FRAMES;
	     frame = search_word(search, frame + layout->frame_previous))
		frames[count++] = frame;
	while (count--)
		offer_frame(search, frames[count]);
}

/* The first thread of the interpreter has no previous one, and points back at the interpreter. */
static u64 first_thread(struct search *search, u64 interpreter)
{
	for (u64 at = 0; at < INTERPRETER_SEARCHED; at += WORD) {
		u64 thread = search_word(search, interpreter + at);

		if (thread && thread != interpreter && !search_word(search, thread) &&
		    search_word(search, thread + THREAD_INTERPRETER) == interpreter &&
		    search_word(search, thread + search->python->layout.thread_id))
			return thread;
	}
	return 0;
}

void python_offer_frames(struct search *search)
{
	u64 runtime = search->python->runtime, thread = 0;

	for (u64 at = 0; runtime && !thread && at < RUNTIME_SEARCHED; at += WORD) {
		u64 interpreter = search_word(search, runtime + at);

		if (process_image_piece(search->image, interpreter))
			thread = first_thread(search, interpreter);
	}
	/* A process may also have a thread of Python that has not started, or has just ended. */
	for (size_t i = 0; thread && i < 2 * search->image->threads.nr + 16; i++) {
		offer_thread(search, thread);
		thread = search_word(search, thread + THREAD_NEXT);
	}
}
