/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The search for holders. Each pointer is offered to the block that it points into, with a path and
 * a rank. The best offer claims the block, and the block's own pointers are offered in turn. So a
 * block belongs to its owner, and not to a cursor or a stale word that also leads to it.
 *
 * When memory runs out, @err is set and the search goes on with less, so that it is checked once.
 */
#ifndef MEMPROF_PROFILERS_SNAPSHOT_HOLDERS_SEARCH_H
#define MEMPROF_PROFILERS_SNAPSHOT_HOLDERS_SEARCH_H

#include "core/lib/types/containers.h"
#include "profilers/snapshot/holders/holders.h"

#define WORD sizeof(u64)
/* A shorter range is read without asking which of its pages were written. */
#define SKIPPED_BYTES 4096
/* A pointer may be past a header of this size, as of new[] or a string of redis. */
#define MAX_HEADER 24

/* How good a reason a pointer is to call its path the holder. The best comes first. */
enum rank {
	RANK_OWNER,	  /* a container or a unique pointer */
	RANK_SOLE,	  /* a typed pointer, and no block or global has another */
	RANK_SHARED,	  /* a pointer that counts references */
	RANK_LINK,	  /* from one node of a list or a tree to another */
	RANK_SOLE_WORD,	  /* as RANK_SOLE, with no type */
	RANK_POINTER,	  /* typed */
	RANK_LIST_END,	  /* typed, to a node that has one neighbour */
	RANK_LIST_MIDDLE, /* typed, to any other node */
	RANK_TABLE,	  /* in a large block with no type that is full of pointers */
	RANK_WORD,	  /* with no type; the next two follow it as they follow RANK_POINTER */
	RANK_WORD_LIST_END,
	RANK_WORD_LIST_MIDDLE,
	RANK_INTERIOR, /* to the middle of a block */
	/* These do not make a block shared. */
	RANK_LOCAL, /* a typed pointer of a function that may soon return */
	RANK_SOLE_STACK_WORD,
	RANK_POOL,    /* in a large block with no type that has few, and may have old contents */
	RANK_UNNAMED, /* in memory that is neither a module's nor a stack */
	RANK_STACK_WORD,
	RANK_WEAK,
	RANK_BUFFER, /* in what its pointer says are characters or numbers */
	RANK_STALE,  /* where the types say that there is no pointer */
	NR_RANKS,
};

/* What lies where a pointer points. */
enum extent {
	EXTENT_UNKNOWN, /* one object or an array, as for a pointer of C */
	EXTENT_ONE,
	EXTENT_ARRAY,
	EXTENT_DEAD,	    /* an object that has been destroyed */
	EXTENT_PYTHON_DATA, /* memory of a Python object, whose words make no steps */
};

/* One step of a path. The texts are interned in the result. */
struct step {
	const char *text, *file;
	u32 line;
};

struct path {
	u32 parent, depth;
	enum holder_kind kind;
	const char *root;
	struct step step;
	u64 source_size; /* of the block that a step with no type starts from */
	u64 address, size, nr_objects, weight;
};

struct offer {
	u64 pointer;
	struct shape *shape; /* NULL if the type is not known */
	enum extent extent;
	enum rank rank;
	u32 path;
	u32 type; /* an index in the result's types, if that is known and @shape is not */
};

/* What is known of a block until the tree is made. */
struct claim {
	u32 shape;  /* an index from 1 on, or 0 */
	u32 offset; /* of the object in the block */
	u32 rival;  /* of the other paths that lead here, the one that parts earliest */
	u8 rank;    /* of the best offer, or NR_RANKS */
	u8 extent;
	u8 nr_pointers; /* from blocks and globals, up to 255 */
	bool is_reachable : 1, is_claimed : 1, has_pointers : 1, has_vtable : 1, is_python : 1;
};

struct search {
	const struct holders_input *input;
	struct process_image *image;
	const struct reach_block *blocks;
	struct holders *result; /* until the end, its block_holders are indexes in @paths */
	int err;

	struct claim *claims;
	struct {
		VEC(u32) blocks;
		size_t next, prefetched;
	} queues[NR_RANKS];
	u64 nr_claimed, nr_reachable_left;
	const u32 *near; /* the targets of the block that is being read */
	size_t nr_near;
	u32 last_block;
	const struct process_piece *last_piece;
	bool is_guessing; /* only unreachable blocks are left, and they get only types */

	VEC(struct path) paths;
	struct map path_by_step, type_by_name, offset_steps;
	struct step stale_step, weak_step;

	struct types types;
	VEC(struct shape *) shapes;
	struct map shape_by_type, class_by_vtable;
	VEC(struct deferred_walk) deferred_walks;
	unsigned int walk_depth;

	struct python *python; /* NULL unless the process has a CPython whose layout is known */
};

/* The 8 bytes at @address, or 0. */
static inline u64 search_word(struct search *search, u64 address)
{
	const struct process_piece *piece = search->last_piece;
	u64 word;

	if (!piece || address < piece->start || address > piece->end - WORD) {
		piece = search->last_piece = process_image_piece(search->image, address);
		if (!piece || address > piece->end - WORD)
			return process_image_read(search->image, address, &word, WORD) ? word : 0;
	}
	memcpy(&word, piece->bytes + (address - piece->start), WORD);
	return word;
}

/*
 * For a loop over objects of @stride bytes: @address, or else the first object after it that
 * reaches into a written page, or @end. A huge array may be mostly untouched.
 */
static inline u64 search_skip(const struct search *search, u64 address, u64 stride, u64 end)
{
	const struct process_piece *piece = search->last_piece,
				   *pieces = search->image->pieces.items;
	size_t index;

	if (end - address <= SKIPPED_BYTES || address >= end ||
	    (piece && address - piece->start < piece->end - piece->start))
		return address;
	index = bisect(i, search->image->pieces.nr, pieces[i].end <= address);
	if (index == search->image->pieces.nr || pieces[index].start >= end)
		return end;
	return address + (MAX(pieces[index].start, address) - address) / stride * stride;
}

/* Sets @at to each object from @start on that ends by @end, and may have been written. */
#define search_for_each(at, search, start, stride, end)                                           \
	for (u64 at = (start); at = search_skip(search, at, stride, end), at + (stride) <= (end); \
	     at += (stride))

/* Keeps the first error, and returns whether there is none in @err. */
static inline bool search_check(struct search *search, int err)
{
	search->err = search->err ?: err;
	return !err;
}

/* search.c */

/* The block that @pointer points into, or REACH_NONE. */
u32 search_find(struct search *search, u64 pointer);

/* The rank may be adjusted to what else points to @block, and to where in it the pointer points. */
void search_offer(struct search *search, u32 block, struct offer offer);

/* Claims a block at once, for an owner that reads it itself. False if it was claimed before. */
bool search_take(struct search *search, u32 block, u32 path, u32 type);

/* Claims blocks for as long as there are offers of @worst or a better rank. */
void search_run(struct search *search, enum rank worst);

/* Offers each word of a range, as @offer says but for its pointer. */
void search_offer_words(struct search *search, u64 start, u64 end, struct offer offer);

/* The same for a range of @block that has no type, with a step for each offset. For
 * RANK_WORD, the size of the block and its number of pointers may give another rank. */
void search_scan_untyped(struct search *search, u32 block, u64 start, u64 end, enum rank rank);

/* Claims the reachable blocks that are left, which only stale pointers lead to. */
void search_claim_rest(struct search *search);

/* paths.c */

/* Interned in the result. Never NULL. */
const char *search_text(struct search *search, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The index of a name in the result's types. */
u32 search_type(struct search *search, const char *name);

/* With the file and the line at which @die is declared, if it is not NULL and they are known. */
struct step step_at(struct search *search, const char *text, Dwarf_Die *die);

u32 path_root(struct search *search, enum holder_kind kind, const char *root, struct step step);

/* A step that @parent has taken before leads back to that place, which folds recursive types. */
u32 path_child(struct search *search, u32 parent, const struct step *step, u64 source_size);

/* The number of steps that two paths have in common. */
u32 path_common_depth(const struct search *search, u32 a, u32 b);

/* Counts an object that the path's step names. The one with the most @weight is kept. */
void path_note_object(struct search *search, u32 index, u64 address, u64 size, u64 weight);

/* The same for a container within such an object, which is not counted. */
void path_note_container(struct search *search, u32 index, u64 address, u64 size, u64 weight);

/* typed.c */

struct deferred_walk {
	struct shape *shape;
	u64 address;
	u32 path;
};

/* A variable that has a type. */
struct root_variable {
	enum holder_kind kind;
	const char *prefix, *name; /* as in "main(): " and "cache" */
	Dwarf_Die die;
	struct type *type;
	u64 address;
	const u8 *bytes; /* its value, if it has no address */
	bool is_transient;
};

void typed_scan_variable(struct search *search, struct root_variable *variable);
void typed_scan_block(struct search *search, u32 block);
void typed_walk(struct search *search, struct deferred_walk deferred);

/* Whether the pointers of an object at @address could be pointers. */
bool typed_is_plausible(struct search *search, const struct shape *shape, u64 address);

/* classes.c */

struct object_class {
	u32 type;	     /* 0 if it is no vtable */
	struct shape *shape; /* NULL without debug information */
	u64 offset;	     /* of the object from the vtable's pointer: see std::make_shared() */
};

/* The class of C++ that has this vtable, or NULL. */
const struct object_class *class_of_vtable(struct search *search, u64 vtable);

/* The type behind a trait object of Rust, or NULL. */
struct shape *shape_of_trait_object(struct search *search, u64 vtable);

/* guess.c */

/* Gives probable types to unreachable blocks, and then names by their sizes to reachable ones. */
void guess_types(struct search *search);

/* globals.c */

/* Offers the variables that have types; and later, the words of all other data. */
void globals_offer_typed(struct search *search);
void globals_offer_untyped(struct search *search);
void globals_offer_thread_locals(struct search *search);

/* The path for a root that nothing else has taken for a pointer. */
u32 globals_stale_path(struct search *search, u64 place);

/* stacks.c */

void stacks_offer(struct search *search);

/* tree.c */

/* Finds the dominators, and fills in the result. */
void tree_build(struct search *search);

#endif
