// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/digits.h"
#include "core/lib/base/error.h"
#include "core/lib/types/containers.h"
#include "profilers/bp-watch/path.h"

/* No flexible array is larger, and no index leads further. */
#define MAX_OBJECT_BYTES (UINT64_C(1) << 46)
/* Of smart pointers and wrappers around one another. A damaged type may contain itself. */
#define MAX_UNWRAPPING 16

/* The path so far leads to the part of object->variable that @members names. */
struct path_walk {
	struct watch_object *object;
	struct anchors *anchors;
	struct types *types;
	struct anchored start; /* of the variable */
	struct buf members;
	struct buf text; /* the path so far */

	/* After a cast or "&": the path is a pointer to the part, and no variable holds that
	 * pointer. */
	bool is_address;
	/* After a cast with several stars: the part is a pointer, with so many levels, to @cast. */
	u32 nr_stars;
	struct cast_type cast;
};

static struct type *type_here(struct path_walk *walk)
{
	return types_get(walk->types, walk->object->part.type);
}

static struct anchored place_here(const struct path_walk *walk, u64 offset)
{
	return (struct anchored){ walk->start.anchor,
				  walk->start.offset + walk->object->part.offset + offset };
}

/* Goes on from a new object, whose name is the path so far. */
static int enter(struct path_walk *walk, struct anchored start, struct cast_type type)
{
	struct watch_object *object = walk->object;
	int err;

	copy_string(object->name, buf_string(&walk->text));
	object->variable = (struct variable){ object->name, .size = type.size, .type = type.die };
	walk->start = start;
	walk->members.size = 0;
	err = variable_follow(&object->variable, "", &object->part);
	if (!type.die.addr)
		object->part.kind = type.kind;
	return err;
}

static int enter_type(struct path_walk *walk, struct anchored start, const struct type *type)
{
	return enter(walk, start, (struct cast_type){ type->die, type->size });
}

static int enter_cast(struct path_walk *walk, struct anchored start)
{
	return enter(walk, start,
		     walk->nr_stars ?
			     (struct cast_type){ .size = sizeof(u64), .kind = PART_POINTER } :
			     walk->cast);
}

/* Returns the anchor of the word at @offset of the part, or an error. */
static int add_pointer(struct path_walk *walk, u64 offset)
{
	struct anchor anchor = { .kind = ANCHOR_POINTER, .base = place_here(walk, offset) };

	if (anchor.base.offset % sizeof(u64))
		return mp_usage_error(
			"the pointer '%s' is not aligned, so one debug register cannot follow it; give the object's address",
			buf_string(&walk->text));
	copy_string(anchor.name, buf_string(&walk->text));
	return anchors_add(walk->anchors, &anchor);
}

static int enter_target(struct path_walk *walk, u64 pointer_at, u64 offset, const struct type *type)
{
	int anchor = add_pointer(walk, pointer_at);

	return anchor < 0 ? anchor : enter_type(walk, (struct anchored){ anchor, offset }, type);
}

static int take_member(struct path_walk *walk, const char *step)
{
	struct variable variable = walk->object->variable;
	size_t size = walk->members.size;
	struct part part;
	int err;

	/* Behind a pointer, a flexible array may have any length. */
	if (variable.name == walk->object->name)
		variable.size = MAX(variable.size, *step == '[' && size ? MAX_OBJECT_BYTES : 0);
	buf_puts(&walk->members, step);
	err = variable_follow(&variable, buf_string(&walk->members), &part);
	if (err)
		walk->members.size = size;
	else
		walk->object->part = part;
	return err;
}

/* Enters what a pointer, a smart pointer or a wrapper holds. Returns 0 for any other type. */
static int unwrap(struct path_walk *walk)
{
	struct type *type = type_here(walk);
	const struct container *container = type_container(type);
	int anchor;

	if (walk->nr_stars) {
		anchor = add_pointer(walk, 0);
		walk->nr_stars--;
		return anchor < 0 ? anchor : enter_cast(walk, (struct anchored){ anchor }) ?: 1;
	}
	if (container && container->kind == CONTAINER_INLINE)
		return enter_type(walk, place_here(walk, container->element_at), container->element) ?:
			       1;
	if (container && container->kind <= CONTAINER_WEAK)
		return enter_target(walk, container->pointer_at, container->element_at, container->element) ?:
			       1;
	return type->kind == TYPE_POINTER ? enter_target(walk, 0, 0, type_target(type)) ?: 1 : 0;
}

static bool is_wrapper(struct path_walk *walk)
{
	const struct container *container = type_container(type_here(walk));

	return container && container->kind == CONTAINER_INLINE;
}

static int refuse(struct path_walk *walk, const char *what_it_is_not)
{
	const char *text = buf_string(&walk->text);

	if (!walk->object->part.type.addr && !walk->object->part.kind)
		return mp_usage_error(
			"the type of '%s' is not known; build with -g, or give a type, as in '((struct name *)%s)->member'",
			text, text);
	return mp_usage_error("'%s' is not %s", text, what_it_is_not);
}

static int dereference(struct path_walk *walk)
{
	int result = 0;

	if (walk->is_address) {
		walk->is_address = false;
		return 0;
	}
	if (type_here(walk)->kind == TYPE_ARRAY)
		return take_member(walk, "[0]");
	/* Such as std::atomic<T *> or Option<Box<T>>; but *optional<int> is the number. */
	for (int depth = 0; result >= 0 && depth < MAX_UNWRAPPING; depth++) {
		bool was_wrapper = is_wrapper(walk);

		result = unwrap(walk);
		if (!result && !depth)
			return refuse(walk, "a pointer, so it cannot be dereferenced");
		if (!was_wrapper)
			break;
	}
	return MIN(result, 0);
}

/* As in gdb and in Rust, a dot leads through pointers too. */
static int step_to_member(struct path_walk *walk, const char *step)
{
	for (int depth = 0;; depth++) {
		struct type *type = type_here(walk);
		const struct container *container = type_container(type);
		int err;

		if (type->kind == TYPE_OPAQUE && !walk->nr_stars)
			return refuse(
				walk,
				"a known structure, so its members cannot be found; give a type with a cast");
		if (type->kind == TYPE_POINTER && type_target(type)->kind < TYPE_POINTER)
			return mp_usage_error("'%s' is a pointer to %s, which has no known members",
					      buf_string(&walk->text),
					      type_name(type_target(type)));
		err = take_member(walk, step);
		if (!err || depth == MAX_UNWRAPPING ||
		    (container ? container->kind > CONTAINER_WEAK :
				 type->kind != TYPE_POINTER && !walk->nr_stars))
			return err;
		error_clear();
		err = unwrap(walk);
		if (err < 0)
			return err;
	}
}

/*
 * The bound is the capacity where there is one. It changes far less often than the size, and the
 * write that appends an element comes before the size grows.
 */
static int enter_element(struct path_walk *walk, const struct container *container, u64 index)
{
	struct anchor bounded = { .kind = ANCHOR_BOUNDED,
				  .needed = index + 1,
				  .limit_is_count = true };
	int pointer = add_pointer(walk, container->pointer_at), limit, anchor;
	u64 limit_at = 0;

	if (container->end_at != CONTAINER_ABSENT) {
		limit_at = container->end_at + sizeof(u64);
		bounded.needed *= container->stride;
		bounded.limit_is_count = false;
	} else if (!type_find_member(type_here(walk), "cap", &limit_at)) {
		limit_at = container->count_at;
	}
	limit = pointer < 0 ? pointer : add_pointer(walk, limit_at);
	if (limit < 0)
		return limit;
	bounded.base.anchor = pointer;
	bounded.limit = limit;
	anchor = anchors_add(walk->anchors, &bounded);
	return anchor < 0 ? anchor :
			    enter_type(walk, (struct anchored){ anchor, index * container->stride },
				       container->element);
}

/* Goes to the element @index of an array whose first element the part is. */
static int skip_elements(struct path_walk *walk, u64 index)
{
	const struct part *part = &walk->object->part;

	if (!part->size)
		return mp_usage_error(
			"the size of what '%s' points to is not known; give a type, as in '((long *)%s)[1]'",
			buf_string(&walk->text), buf_string(&walk->text));
	if (index >= MAX_OBJECT_BYTES / part->size)
		return mp_usage_error("the index %" PRIu64 " is too large", index);
	return enter(walk, place_here(walk, index * part->size),
		     (struct cast_type){ part->type, part->size, part->kind });
}

static int step_to_element(struct path_walk *walk, const char *step)
{
	auto_free char *digits = strndup(step + 1, strcspn(step + 1, "]"));
	u64 index;

	if (!digits)
		return -ENOMEM;
	if (!ends_with(step, "]") || !digits_parse(digits, &index))
		return mp_usage_error("'%s%s' needs an index of 0 or more between [ and ]",
				      buf_string(&walk->text), step);
	for (int depth = 0; depth < MAX_UNWRAPPING; depth++) {
		struct type *type = type_here(walk);
		const struct container *container = type_container(type);
		int err;

		if (walk->is_address || walk->nr_stars ||
		    (container ? container->is_array : type->kind == TYPE_POINTER))
			return dereference(walk) ?: skip_elements(walk, index);
		if (type->is_library && strstr(type->scoped_name, "::array<") && !container)
			return take_member(walk, type_find_member(type, "_M_elems", &(u64){ 0 }) ? "._M_elems" : ".__elems_") ?:
				       take_member(walk, step);
		if (!container)
			break;
		if (container->kind == CONTAINER_ARRAY &&
		    !(container->is_text && container->is_libcxx))
			return index < MAX_OBJECT_BYTES / container->stride ?
				       enter_element(walk, container, index) :
				       mp_usage_error("the index %" PRIu64 " is too large", index);
		if (container->kind > CONTAINER_WEAK)
			return mp_usage_error(
				"'%s' is a %s, whose elements cannot be followed; watch an element's address, or its block with alloc(FILE:LINE)",
				buf_string(&walk->text), container->name);
		err = unwrap(walk);
		if (err < 0)
			return err;
	}
	return take_member(walk, step);
}

/* Takes steps such as "->limits[2].max". */
static int take_steps(struct path_walk *walk, const char *steps)
{
	while (*steps) {
		bool is_arrow = starts_with(steps, "->");
		size_t size = *steps == '[' ? MIN(strcspn(steps, "]") + 1, strlen(steps)) :
					      1 + is_arrow + strcspn(steps + 1 + is_arrow, ".[-");
		auto_free char *step = strndup(steps + is_arrow, size - is_arrow);
		int err;

		if (!step)
			return -ENOMEM;
		if (*step == '[') {
			err = step_to_element(walk, step);
		} else if (*steps == '.' || is_arrow) {
			*step = '.';
			err = is_arrow || walk->is_address ? dereference(walk) : 0;
			err = err ?: step_to_member(walk, step);
		} else {
			err = mp_usage_error(
				"'%s' can be followed by .MEMBER, ->MEMBER or [INDEX], but not by '%s'",
				buf_string(&walk->text), steps);
		}
		if (err)
			return err;
		buf_put(&walk->text, steps, size);
		/* An element behind a pointer is an object of its own. */
		if (!walk->members.size)
			copy_string(walk->object->name, buf_string(&walk->text));
		steps += size;
	}
	return 0;
}

static int cast(struct path_walk *walk, const char *type)
{
	/* A template's arguments may have stars too. */
	const char *stars = strchr(strrchr(type, '>') ?: type, '*');
	auto_free char *name = strndup(type, stars - type);
	struct anchored target = place_here(walk, 0);
	int err = name ? cast_find_type(walk->types, name, &walk->cast) : -ENOMEM;

	if (!err && !walk->is_address && type_here(walk)->kind != TYPE_ARRAY) {
		if (walk->object->part.size != sizeof(u64))
			return refuse(
				walk,
				"a pointer; to give it another type, cast its address, with &");
		err = add_pointer(walk, 0);
		target = (struct anchored){ err };
	}
	if (err < 0)
		return err;
	walk->nr_stars = 0;
	while ((stars = strchr(stars + 1, '*')))
		walk->nr_stars++;
	walk->is_address = true;
	return enter_cast(walk, target);
}

static int take_operator(struct path_walk *walk, const struct path_operator *operator)
{
	auto_free char *inner = strdup(buf_string(&walk->text));
	int err = 0;

	if (!inner)
		return -ENOMEM;
	if (operator->kind == PATH_STEPS)
		return take_steps(walk, operator->text);
	if (operator->kind == PATH_ADDRESS) {
		walk->is_address = true;
		return 0;
	}
	err = operator->kind == PATH_CAST ? cast(walk, operator->text) : dereference(walk);
	if (operator->kind == PATH_DEREFERENCE) {
		walk->text.size = 0;
		buf_printf(&walk->text, "(*%s)", inner);
	}
	if (!walk->members.size)
		copy_string(walk->object->name, buf_string(&walk->text));
	return err;
}

int path_follow(struct watch_object *object, const struct watch_request *request,
		const char *members, struct anchors *anchors, struct types *types)
{
	struct path_walk walk = { object,
				  anchors,
				  types,
				  { object->anchor, object->address },
				  .is_address = !object->variable.name };
	int err = walk.is_address ? 0 : variable_follow(&object->variable, "", &object->part);

	buf_put(&walk.text, request->what, strlen(request->what) - strlen(members));
	err = err ?: take_steps(&walk, members);
	for (u32 i = request->nr_operators; !err && i--;)
		err = take_operator(&walk, &request->operators[i]);
	object->anchor = walk.start.anchor;
	object->address = place_here(&walk, 0).offset;
	object->size = object->part.size;
	if (walk.text.failed || walk.members.failed || types->failed)
		err = err ?: -ENOMEM;
	buf_fini(&walk.text);
	buf_fini(&walk.members);
	return err;
}
