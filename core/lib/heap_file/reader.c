// SPDX-License-Identifier: GPL-2.0-only
#include <endian.h>
#include <signal.h>
#include <zstd.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/cursor.h"
#include "core/lib/base/vec.h"
#include "core/lib/heap_file/layout.h"

#define MAX_RECORD_SIZE (HEAP_MAX_STRING + 16)

struct heap_reader {
	char *path;
	FILE *file;
	u32 version;
	ZSTD_DCtx *decompressor;
	ZSTD_inBuffer in;
	bool is_drained; /* nothing more will come from the file */
	bool is_sound;	 /* the compressed stream has ended, and its checksum is right */
	bool has_ended, is_whole;

	struct buf records;
	struct cursor cursor; /* which is overrun at a record that is cut or makes no sense */
	struct heap_context context;

	string_vec strings;
	VEC(struct mp_frame) frames, stack;
	VEC(u64) process_times_ns;
	u32 nr_stacks;
	char packed[64 << 10];
};

bool heap_file_matches(const void *start, size_t size)
{
	return size && memcmp(start, HEAP_MAGIC, MIN(size, HEAP_MAGIC_SIZE)) == 0;
}

/* Brings the rest of the file, or more than the largest record, under the cursor. */
static noinline int refill(struct heap_reader *reader)
{
	ZSTD_outBuffer out = { reader->records.data, 2 * MAX_RECORD_SIZE, reader->cursor.left };

	memmove(out.dst, reader->cursor.at, out.pos);
	while (!reader->is_drained && out.pos < out.size) {
		size_t before = out.pos, result;

		if (reader->in.pos == reader->in.size) {
			size_t size =
				fread(reader->packed, 1, sizeof(reader->packed), reader->file);

			if (ferror(reader->file))
				return mp_error(errno, "cannot read %s: %m", reader->path);
			reader->in = (ZSTD_inBuffer){ reader->packed, size };
		}
		result = ZSTD_decompressStream(reader->decompressor, &out, &reader->in);
		reader->is_sound = result == 0;
		reader->is_drained = reader->is_sound || ZSTD_isError(result) ||
				     (!reader->in.size && out.pos == before);
	}
	reader->cursor = cursor_over(out.dst, out.pos);
	return 0;
}

static __always_inline u64 get_number(struct cursor *cursor)
{
	u64 value = 0;

	for (int shift = 0; shift < 64; shift += 7) {
		const u8 *byte = cursor_take(cursor, 1);

		if (!byte)
			break;
		value |= (u64)(*byte & 0x7f) << shift;
		if (*byte < 0x80)
			return value;
	}
	cursor->overrun = true;
	return 0;
}

static __always_inline u64 get_below(struct cursor *cursor, u64 limit)
{
	u64 value = get_number(cursor);

	if (likely(value < limit))
		return value;
	cursor->overrun = true;
	return 0;
}

static __always_inline u64 get_difference(struct cursor *cursor, u64 *last)
{
	u64 value = get_number(cursor);

	return *last += value >> 1 ^ -(value & 1);
}

static const char *get_string(struct heap_reader *reader)
{
	u64 number = get_below(&reader->cursor, reader->strings.nr + 1);

	return number ? reader->strings.items[number - 1] : NULL;
}

static int read_string(struct heap_reader *reader)
{
	u64 size = get_below(&reader->cursor, HEAP_MAX_STRING + 1);
	const char *text = cursor_take(&reader->cursor, size);
	char **copy = text ? vec_add(&reader->strings) : NULL;

	if (!text)
		return 0;
	return copy && (*copy = strndup(text, size)) ? 0 : -ENOMEM;
}

static int read_frame(struct heap_reader *reader)
{
	struct mp_frame frame;

	frame.address = get_number(&reader->cursor);
	frame.function = get_string(reader);
	frame.module = get_string(reader);
	frame.offset = get_number(&reader->cursor);
	frame.file = get_string(reader);
	frame.line = get_number(&reader->cursor);
	frame.flags = get_number(&reader->cursor);
	return vec_push(&reader->frames, frame);
}

static int read_stack(struct heap_reader *reader, struct heap_item *item)
{
	bool cut = get_number(&reader->cursor);
	u64 nr = get_below(&reader->cursor, HEAP_MAX_FRAMES + 1);

	if (vec_reserve(&reader->stack, nr))
		return -ENOMEM;
	for (u64 i = 0; i < nr; i++) {
		u64 number = get_below(&reader->cursor, reader->frames.nr + 1);

		if (!number) {
			reader->cursor.overrun = true;
			return 0;
		}
		reader->stack.items[i] = reader->frames.items[number - 1];
	}
	*item = (struct heap_item){ HEAP_STACK, .stack = { reader->nr_stacks++,
							   { reader->stack.items, nr, cut } } };
	return 1;
}

static int read_process(struct heap_reader *reader, struct heap_item *item)
{
	item->type = HEAP_PROCESS;
	item->process = reader->process_times_ns.nr;
	item->begin.pid = get_number(&reader->cursor);
	item->begin.parent_pid = get_number(&reader->cursor);
	item->begin.sample_bytes = get_number(&reader->cursor);
	item->begin.command = get_string(reader) ?: "";
	return vec_push(&reader->process_times_ns, 0);
}

static void read_block(struct heap_reader *reader, u8 tag, struct heap_item *item)
{
	struct heap_context *context = &reader->context;

	item->type = tag & TAG_ALLOC ? HEAP_ALLOC : HEAP_FREE;
	item->process = context->process;
	item->block = (typeof(item->block)){ .tid = context->tid,
					     .pool = tag & TAG_POOL,
					     .is_remainder = tag & TAG_REMAINDER };
	item->block.address = get_difference(&reader->cursor, &context->addresses[tag & TAG_POOL]);
	if (tag & TAG_ALLOC) {
		item->block.size = get_number(&reader->cursor);
		item->block.stack = get_below(&reader->cursor, reader->nr_stacks);
	}
}

static bool read_words(struct heap_reader *reader, u8 tag, struct heap_item *item)
{
	array_for_each(record, heap_word_records) {
		if (record->tag != tag)
			continue;
		item->type = record->type;
		for (int i = 0; i < record->nr_words; i++)
			item->words[i] = get_difference(&reader->cursor, &(u64){ 0 });
		if (item->type == HEAP_RENAMED)
			return MAX(item->renamed.stack, item->renamed.named_stack) <
				       reader->nr_stacks &&
			       item->renamed.pool < NR_HEAP_POOLS;
		if (heap_item_is_of_site(item))
			return item->site.stack < reader->nr_stacks;
		return item->type != HEAP_USAGE || item->usage.runtime < NR_HEAP_RUNTIMES;
	}
	return false;
}

static void read_status(struct heap_reader *reader, u8 tag, struct heap_item *item)
{
	struct cursor *cursor = &reader->cursor;

	item->process = get_number(cursor);
	switch (tag) {
	case TAG_RSS:
		item->type = HEAP_RSS;
		for (int i = 0; i < NR_HEAP_RSS_PARTS; i++)
			item->rss[i] = i == HEAP_RSS_SHMEM && reader->version < 2 ?
					       MP_MISSING :
					       get_number(cursor) - 1;
		break;
	case TAG_EXIT:
		item->type = HEAP_EXIT;
		item->end.how = get_below(cursor, ENDING_WITH_STATUS + 1);
		if (item->end.how == ENDING_WITH_STATUS)
			item->end = (struct heap_end){ HEAP_EXITED,
						       .exit_status = get_below(cursor, 256) };
		if (item->end.how == HEAP_KILLED)
			item->end.signal = get_below(cursor, NSIG);
		break;
	case TAG_LOST:
		item->type = HEAP_LOST;
		item->lost = get_number(cursor);
		break;
	case TAG_PEAK:
		item->type = HEAP_PEAK;
		item->peak.bytes = get_below(cursor, MP_MISSING);
		item->peak.is_lower_bound = get_number(cursor);
		break;
	case TAG_FAILED:
		item->type = HEAP_FAILED;
		item->block.pool = get_below(cursor, NR_HEAP_POOLS);
		item->block.size = get_number(cursor);
		item->block.stack = get_below(cursor, reader->nr_stacks);
		break;
	case TAG_UNREACHABLE:
		item->type = HEAP_UNREACHABLE;
		item->block.address =
			get_difference(cursor, &reader->context.addresses[HEAP_BLOCKS]);
		break;
	case TAG_POINTER:
		item->type = HEAP_POINTER;
		item->distance = (s64)get_difference(cursor, &(u64){ 0 });
		break;
	case TAG_MARKED:
		item->type = HEAP_MARKED;
		item->marking = get_below(cursor, NR_HEAP_MARKINGS);
		break;
	default:
		if (!read_words(reader, tag, item))
			cursor->overrun = true;
	}
}

static int read_event(struct heap_reader *reader, u8 tag, struct heap_item *item)
{
	item->time_ns = get_difference(&reader->cursor, &reader->context.time_ns);
	if ((tag & ~(TAG_POOL | TAG_REMAINDER)) == TAG_ALLOC || (tag & ~TAG_POOL) == TAG_FREE)
		read_block(reader, tag, item);
	else if (tag != TAG_PROCESS)
		read_status(reader, tag, item);
	else if (read_process(reader, item))
		return -ENOMEM;

	if (item->process >= reader->process_times_ns.nr ||
	    item->time_ns < reader->process_times_ns.items[item->process])
		reader->cursor.overrun = true;
	else
		reader->process_times_ns.items[item->process] = item->time_ns;
	return 1;
}

/* Returns 1 if the record makes an item. */
static int read_record(struct heap_reader *reader, struct heap_item *item)
{
	const u8 *tag = cursor_take(&reader->cursor, 1);

	switch (tag ? *tag : TAG_END) {
	case TAG_END:
		reader->has_ended = true;
		reader->is_whole = tag && reader->is_sound && !reader->cursor.left;
		return 0;
	case TAG_STRING:
		return read_string(reader);
	case TAG_FRAME:
		return read_frame(reader);
	case TAG_STACK:
		return read_stack(reader, item);
	case TAG_THREAD:
		reader->context.process = get_number(&reader->cursor);
		reader->context.tid = get_number(&reader->cursor);
		return 0;
	default:
		return read_event(reader, *tag, item);
	}
}

int heap_reader_next(struct heap_reader *reader, struct heap_item *item)
{
	int result = 0;

	*item = (struct heap_item){};
	while (!result && !reader->has_ended) {
		if (!reader->is_drained && reader->cursor.left < MAX_RECORD_SIZE)
			result = refill(reader);
		result = result ?: read_record(reader, item);
		if (reader->cursor.overrun) {
			reader->has_ended = true;
			return MIN(result, 0);
		}
	}
	return result;
}

bool heap_reader_is_partial(const struct heap_reader *reader)
{
	return !reader->is_whole;
}

static int read_header(struct heap_reader *reader)
{
	char header[HEAP_HEADER_SIZE];
	size_t size = fread(header, 1, sizeof(header), reader->file);
	u32 version;

	if (ferror(reader->file))
		return mp_error(errno, "cannot read %s: %m", reader->path);
	if (size && !heap_file_matches(header, size))
		return mp_error(EINVAL,
				"%s is not a heap recording; record one with 'memprof heap --save'",
				reader->path);
	if (size < sizeof(header))
		return 0;
	memcpy(&version, header + HEAP_MAGIC_SIZE, sizeof(version));
	reader->version = le32toh(version);
	if (!reader->version || reader->version > HEAP_FILE_VERSION)
		return mp_error(
			EINVAL,
			"%s has format version %u, and this memprof reads versions 1 to %d; use a newer memprof",
			reader->path, reader->version, HEAP_FILE_VERSION);
	return 0;
}

int heap_reader_open(const char *path, struct heap_reader **out)
{
	struct heap_reader *reader = *out = calloc(1, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	if (recording_refuse_other_kinds(path, RECORDING_HEAP))
		return -EBADMSG;
	reader->file = fopen(path, "re");
	if (!reader->file)
		return mp_error(errno, "cannot open %s: %m", path);
	reader->path = strdup(path);
	reader->decompressor = ZSTD_createDCtx();
	if (!reader->path || !reader->decompressor ||
	    !buf_reserve(&reader->records, 2 * MAX_RECORD_SIZE))
		return -ENOMEM;
	reader->cursor = cursor_over(reader->records.data, 0);
	return read_header(reader);
}

void heap_reader_free(struct heap_reader *reader)
{
	if (!reader)
		return;
	close_file(&reader->file);
	ZSTD_freeDCtx(reader->decompressor);
	buf_fini(&reader->records);
	strings_fini(&reader->strings);
	vec_fini(&reader->frames);
	vec_fini(&reader->stack);
	vec_fini(&reader->process_times_ns);
	free(reader->path);
	free(reader);
}
