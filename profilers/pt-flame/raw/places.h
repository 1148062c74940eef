/* SPDX-License-Identifier: GPL-2.0-only */
/* One decoding thread's view of the code: libipt's images, and what is at each address. */
#ifndef MEMPROF_PROFILERS_PT_FLAME_RAW_PLACES_H
#define MEMPROF_PROFILERS_PT_FLAME_RAW_PLACES_H

#include <intel-pt.h>

#include "profilers/pt-flame/raw/code.h"

enum {
	NO_BRANCH = 0xff,
	PLACES_BITS = 13,
};

struct place {
	u64 ip;
	const struct address_space *space;
	const struct function *function;
	u8 flags;	       /* BRANCH_TO_ENTRY, or 0 */
	u8 kind;	       /* enum branch_kind of its instruction, or NO_BRANCH */
	u8 fall_through;       /* the size of a conditional jump; else 0 */
	bool stays_inside;     /* it is a conditional jump within its function */
	bool switches_threads; /* the kernel goes on with another stack here */
};

struct places {
	struct traced_code *code;
	const struct address_space *space;
	struct pt_image_section_cache *sections;
	struct map images; /* by space */
	bool failed;	   /* memory has run out */
	struct map known;  /* places, by a hash; those that collide in the cache are found here */
	struct place cache[1 << PLACES_BITS];
};

struct places *places_new(struct traced_code *code);
void places_free(struct places *places);

/* Frees the images and places if there are very many. No decoder may be using them. */
void places_trim(struct places *places);

/* Makes @space, which may be NULL, the present one. Returns its image, or NULL without memory. */
struct pt_image *places_enter(struct places *places, const struct address_space *space);

void places_fill(struct places *places, struct place *place, u64 ip);

/* Valid until the next call. */
static inline const struct place *places_get(struct places *places, u64 ip)
{
	const struct address_space *space = address_is_in_kernel(ip) ? NULL : places->space;
	struct place *place = &places->cache[(ip ^ ip >> PLACES_BITS) % (1 << PLACES_BITS)];

	if (unlikely(place->ip != ip || place->space != space || !place->function))
		places_fill(places, place, ip);
	return place;
}

#endif
