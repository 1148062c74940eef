// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <zstd.h>

#include <memprof/error.h>

#include "core/lib/base/cursor.h"
#include "core/lib/base/destination.h"
#include "core/lib/base/file.h"
#include "core/lib/base/recording_kind.h"
#include "core/lib/snapshot_file/snapshot_file.h"

#define FORMAT_VERSION 1
#define MAX_RESULTS_SIZE (256 << 20)
#define MAX_ROWS (4 << 20)
#define GRAPH_FRAME_SIZE (4 << 20)

struct file_header {
	char magic[sizeof(SNAPSHOT_MAGIC) - 1];
	u32 version, results_size;
	u64 nr_blocks;
};

/* Every table of struct snapshot has this layout. */
typedef VEC(void) row_vec;

struct row_layout {
	size_t nr_texts, size, table;
};

#define ROW(type, first_number) offsetof(type, first_number) / sizeof(char *), sizeof(type)
#define TABLE(member, type, first_number)                                  \
	{                                                                  \
		ROW(type, first_number), offsetof(struct snapshot, member) \
	}

static const struct row_layout summary_layout = { ROW(struct snapshot_summary, pid) };
static const struct row_layout tables[] = {
	TABLE(holders, struct snapshot_holder, depth),
	TABLE(types, struct snapshot_group, bytes),
	TABLE(leaks, struct snapshot_group, bytes),
	TABLE(pins, struct snapshot_group, bytes),
	TABLE(managed_heaps, struct snapshot_group, bytes),
	TABLE(arenas, struct snapshot_arena, live_bytes),
	TABLE(problems, struct snapshot_problem, address),
};

static row_vec get_table(const struct snapshot *snapshot, const struct row_layout *layout)
{
	row_vec rows;

	memcpy(&rows, (const char *)snapshot + layout->table, sizeof(rows));
	return rows;
}

void snapshot_fini(struct snapshot *snapshot)
{
	array_for_each(table, tables)
		free(get_table(snapshot, table).items);
	interns_fini(&snapshot->names);
	*snapshot = (struct snapshot){};
}

static void put_number(struct buf *out, u64 value)
{
	for (; value > 0x7f; value >>= 7)
		buf_putc(out, (char)(value | 0x80));
	buf_putc(out, (char)value);
}

static void put_rows(struct buf *out, const struct row_layout *layout, const char *rows,
		     size_t count)
{
	put_number(out, count);
	for (size_t at = 0; at < count * layout->size; at += sizeof(u64)) {
		const char *text;
		u64 number;

		memcpy(&text, rows + at, sizeof(text));
		memcpy(&number, rows + at, sizeof(number));
		if (at % layout->size < layout->nr_texts * sizeof(text))
			buf_put(out, text, strlen(text) + 1);
		else
			put_number(out, number);
	}
}

/* Empties @plain into a frame, which replaces the contents of @frame. */
static int compress(ZSTD_CCtx *zstd, struct buf *plain, struct buf *frame)
{
	size_t size = ZSTD_compressBound(plain->size);

	frame->size = 0;
	if (plain->failed || !buf_reserve(frame, size))
		return -ENOMEM;
	size = ZSTD_compress2(zstd, frame->data, size, plain->data, plain->size);
	plain->size = 0;
	frame->size = ZSTD_isError(size) ? 0 : size;
	return frame->size ? 0 : -ENOMEM;
}

static void put_block(struct buf *out, const struct snapshot_block *block, s64 index, u64 *end)
{
	put_number(out, block->address - *end);
	put_number(out, block->size);
	put_number(out, block->holder + 1);
	put_number(out, block->type);
	put_number(out, block->nr_targets << 1 | block->is_root);
	for (size_t i = 0; i < block->nr_targets; index = block->targets[i++]) {
		s64 distance = block->targets[i] - index;

		put_number(out, distance < 0 ? -2 * distance - 1 : 2 * distance);
	}
	*end = block->address + block->size;
}

static void free_compressor(ZSTD_CCtx **zstd)
{
	ZSTD_freeCCtx(*zstd);
}

int snapshot_file_write(const char *path, const struct snapshot *snapshot, size_t nr_blocks,
			void (*get_block)(void *context, size_t index,
					  struct snapshot_block *block),
			void *context)
{
	struct file_header header = { .version = FORMAT_VERSION, .nr_blocks = nr_blocks };
	guarded(free_compressor) ZSTD_CCtx *zstd = ZSTD_createCCtx();
	auto_close int fd = destination_create_recording(path, O_WRONLY);
	auto_buf struct buf plain = {}, frame = {};
	u64 end = 0;
	int err;

	if (fd < 0 || !zstd)
		return fd < 0 ? fd : -ENOMEM;
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	put_rows(&plain, &summary_layout, (const char *)&snapshot->summary, 1);
	array_for_each(table, tables)
		put_rows(&plain, table, get_table(snapshot, table).items,
			 get_table(snapshot, table).nr);
	err = plain.size > MAX_RESULTS_SIZE ? -EFBIG : compress(zstd, &plain, &frame);
	memcpy(header.magic, SNAPSHOT_MAGIC, sizeof(header.magic));
	header.results_size = frame.size;
	err = err ?: file_write_all(fd, &header, sizeof(header));
	err = err ?: file_write_all(fd, frame.data, frame.size);
	for (size_t i = 0; !err && i < nr_blocks; i++) {
		struct snapshot_block block;

		get_block(context, i, &block);
		put_block(&plain, &block, (s64)i, &end);
		if (plain.size >= GRAPH_FRAME_SIZE || i + 1 == nr_blocks)
			err = compress(zstd, &plain, &frame) ?:
				      file_write_all(fd, frame.data, frame.size);
	}
	if (!err && close(take_fd(&fd)))
		err = -errno;
	return err ? mp_error(-err, "cannot write %s: %m", path) : 0;
}

static int read_row(struct cursor *cursor, const struct row_layout *layout, char *row,
		    struct interns *names)
{
	for (size_t i = 0; i < layout->nr_texts; i++) {
		const char *text = intern_string(names, cursor_string(cursor));

		if (!text)
			return -ENOMEM;
		memcpy(row + i * sizeof(text), &text, sizeof(text));
	}
	for (size_t at = layout->nr_texts * sizeof(char *); at < layout->size; at += sizeof(u64))
		memcpy(row + at, &(u64){ cursor_uleb(cursor) }, sizeof(u64));
	return cursor->overrun ? -EBADMSG : 0;
}

static int read_table(struct cursor *cursor, const struct row_layout *layout,
		      struct snapshot *snapshot)
{
	u64 count = cursor_uleb(cursor);
	row_vec rows = { NULL, count, count };
	int err = 0;

	if (cursor->overrun || count > MIN(cursor->left / (layout->size / sizeof(u64)), MAX_ROWS))
		return -EBADMSG;
	rows.items = calloc(count + 1, layout->size);
	if (!rows.items)
		return -ENOMEM;
	memcpy((char *)snapshot + layout->table, &rows, sizeof(rows));
	for (u64 i = 0; !err && i < count; i++)
		err = read_row(cursor, layout, (char *)rows.items + i * layout->size,
			       &snapshot->names);
	return err;
}

static bool is_tree(const struct snapshot *snapshot)
{
	u64 max_depth = 0;

	vec_for_each(holder, &snapshot->holders) {
		if (holder->depth > max_depth || (holder->shared_with != MP_MISSING &&
						  holder->shared_with >= snapshot->holders.nr))
			return false;
		max_depth = MIN(holder->depth + 1, SNAPSHOT_MAX_DEPTH - 1);
	}
	return true;
}

static int read_results(FILE *file, size_t frame_size, struct snapshot *snapshot)
{
	auto_free char *frame = frame_size > MAX_RESULTS_SIZE ? NULL : malloc(frame_size + 1);
	auto_free char *plain = NULL;
	struct cursor cursor;
	u64 size;
	int err;

	if (!frame || fread(frame, 1, frame_size, file) != frame_size)
		return -EBADMSG;
	size = ZSTD_getFrameContentSize(frame, frame_size);
	plain = size > MAX_RESULTS_SIZE ? NULL : malloc(size + 1);
	if (!plain || ZSTD_decompress(plain, size, frame, frame_size) != size)
		return -EBADMSG;
	cursor = cursor_over(plain, size);
	err = cursor_uleb(&cursor) == 1 ? read_row(&cursor, &summary_layout,
						   (char *)&snapshot->summary, &snapshot->names) :
					  -EBADMSG;
	array_for_each(table, tables)
		err = err ?: read_table(&cursor, table, snapshot);
	return err ?: is_tree(snapshot) ? 0 : -EBADMSG;
}

int snapshot_file_read(const char *path, struct snapshot *snapshot)
{
	auto_fclose FILE *file = fopen(path, "re");
	struct file_header header = {};
	int err;

	if (!file || (!fread(&header, sizeof(header), 1, file) && ferror(file)))
		return mp_error(errno, "cannot read %s: %m", path);
	if (memcmp(header.magic, "\177ELF", 4) == 0)
		return mp_error(EBADMSG, "%s is not a saved snapshot; give a core file to --core",
				path);
	if (memcmp(header.magic, SNAPSHOT_MAGIC, sizeof(header.magic)) != 0)
		return recording_refuse_other_kinds(path, RECORDING_SNAPSHOT) ?:
										mp_error(EBADMSG,
											 "%s is not a file that 'memprof snapshot --save' wrote",
											 path);
	if (header.version > FORMAT_VERSION)
		return mp_error(EBADMSG,
				"%s has version %u of the format, which needs a newer memprof",
				path, header.version);
	err = read_results(file, header.results_size, snapshot);
	return err == -EBADMSG ? mp_error(EBADMSG, "%s is cut short or damaged", path) : err;
}
