// SPDX-License-Identifier: GPL-2.0-only
#include <sys/stat.h>
#include <zstd.h>

#include "core/lib/base/error.h"
#include "events/perf_data/reader.h"
#include "events/perf_data/recording_parts.h"

enum {
	/* Several of the largest records, yet small enough to stay in the cache. */
	WINDOW_SIZE = 256 << 10
};

/* The bytes from @start to @end are yet to be taken. */
struct window {
	char *data;
	size_t start, end;
};

struct perf_reader {
	int fd;
	char *name;
	struct recording recording;
	bool has_header, is_file, in_pipe_mode;
	u64 file_size;

	struct window input;
	u64 input_offset;  /* of input.end */
	u64 data_end;	   /* in file mode; otherwise UINT64_MAX */
	u64 record_offset; /* of the present record, or of the compressed one that holds it */

	/* What follows a record without counting in its size. */
	u64 payload_left;
	bool payload_is_formats;
	struct buf formats;

	ZSTD_DStream *zstd;
	ZSTD_inBuffer compressed; /* within the input window, which stays put meanwhile */
	bool inflating;
	struct window inflated;

	const struct perf_event_header *first; /* the record that ended the start */
	/* The word with the id: from the start of a sample, and from the end of another record. */
	unsigned int id_word, trailer_id_word;
	u64 latest_ns; /* of all records so far */

	/*
	 * A final error; or damage after the records, which is reported once they have been read.
	 */
	int err, later_err;
	char *message;
	u64 aligned[(UINT16_MAX + 1) / sizeof(u64)];
	u64 rewritten[(UINT16_MAX + 1) / sizeof(u64)];
};

struct perf_reader *perf_reader_new(int fd, const char *name)
{
	struct perf_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return NULL;
	reader->fd = fd;
	reader->data_end = UINT64_MAX;
	reader->name = strdup(name);
	reader->input.data = malloc(WINDOW_SIZE);
	if (reader->name && reader->input.data)
		return reader;
	perf_reader_free(reader);
	return NULL;
}

void perf_reader_free(struct perf_reader *reader)
{
	if (!reader)
		return;
	recording_fini(&reader->recording);
	ZSTD_freeDStream(reader->zstd);
	buf_fini(&reader->formats);
	free(reader->input.data);
	free(reader->inflated.data);
	free(reader->message);
	free(reader->name);
	free(reader);
}

struct recording *perf_reader_recording(struct perf_reader *reader)
{
	return &reader->recording;
}

u64 perf_reader_offset(const struct perf_reader *reader)
{
	return reader->record_offset;
}

static size_t window_size(const struct window *window)
{
	return window->end - window->start;
}

/* This also restores the alignment after a record of an odd size. */
static void window_compact(struct window *window)
{
	memmove(window->data, window->data + window->start, window_size(window));
	window->end -= window->start;
	window->start = 0;
}

struct perf_reader *perf_reader_renew(struct perf_reader *reader)
{
	struct perf_reader *next = perf_reader_new(reader->fd, reader->name);
	const struct window *input = &reader->input;

	if (next) {
		next->input.end = window_size(input);
		next->input_offset = reader->input_offset;
		memcpy(next->input.data, input->data + input->start, next->input.end);
	}
	return next;
}

static noinline int refuse_record(struct perf_reader *reader, struct perf_event_header header)
{
	if (memcmp(&header, PERF_DATA_MAGIC, sizeof(header)) == 0 && reader->in_pipe_mode &&
	    !reader->inflating) {
		mp_error(EALREADY, "another recording starts at byte %" PRIu64,
			 reader->record_offset);
		return -EALREADY;
	}
	mp_error(EBADMSG, "a record has an invalid type (%u) or size (%u)", header.type,
		 header.size);
	return -EBADMSG;
}

/* Returns 1 with a record, 0 if none is whole yet, or an error. */
static __always_inline int take_record(struct perf_reader *reader, struct window *window,
				       const struct perf_event_header **record)
{
	struct perf_event_header header;
	const char *at;

	if (window_size(window) < sizeof(header))
		return 0;
	at = window->data + window->start;
	memcpy(&header, at, sizeof(header));
	if (unlikely(header.size < sizeof(header) || header.type - 1 >= RECORD_TYPE_LIMIT))
		return refuse_record(reader, header);
	if (window_size(window) < header.size)
		return 0;
	*record = window->start % sizeof(u64) ? memcpy(reader->aligned, at, header.size) :
						(const void *)at;
	window->start += header.size;
	return 1;
}

/* Returns the number of new bytes, 0 at the end, or an error. */
static int refill(struct perf_reader *reader)
{
	struct window *input = &reader->input;
	ssize_t size;

	window_compact(input);
	do {
		size = read(reader->fd, input->data + input->end,
			    MIN(WINDOW_SIZE - input->end, reader->data_end - reader->input_offset));
	} while (size < 0 && errno == EINTR);
	/* That is how a terminal, or a peer that was killed, hangs up. */
	if (size < 0)
		return !reader->is_file && (errno == EIO || errno == ECONNRESET) ? 0 : -errno;
	input->end += size;
	reader->input_offset += size;
	return (int)size;
}

static int seek(struct perf_reader *reader, u64 offset)
{
	reader->input.start = reader->input.end = 0;
	reader->input_offset = offset;
	return lseek(reader->fd, (off_t)offset, SEEK_SET) < 0 ? -errno : 0;
}

static int check_end(struct perf_reader *reader)
{
	bool in_file_mode = reader->data_end != UINT64_MAX;

	if (window_size(&reader->input) || window_size(&reader->inflated) || reader->payload_left)
		return mp_error(EBADMSG, "%s",
				reader->input_offset == reader->data_end ?
					"a record runs past the end of the data" :
					"the file is cut short in the middle of a record");
	if (in_file_mode && reader->input_offset < reader->data_end)
		return mp_error(
			EBADMSG,
			"the file is cut short; its records should continue to byte %" PRIu64,
			reader->data_end);
	return 0;
}

static int take_payload(struct perf_reader *reader)
{
	struct window *input = &reader->input;
	size_t size = MIN(window_size(input), reader->payload_left);
	struct buf *formats = &reader->formats;
	int err;

	if (reader->payload_is_formats)
		buf_put(formats, input->data + input->start, size);
	input->start += size;
	reader->payload_left -= size;
	if (!reader->payload_is_formats || reader->payload_left)
		return 0;
	err = formats->failed ? -ENOMEM :
				recording_add_feature(&reader->recording, FEATURE_TRACING_DATA,
						      cursor_over(formats->data, formats->size));
	buf_fini(formats);
	return err;
}

/* A hardware trace may be gigabytes. The last byte is read, to find out whether it is there. */
static int skip_payload(struct perf_reader *reader)
{
	u64 end = MIN(reader->data_end, reader->file_size);
	u64 size = MIN(reader->payload_left - 1, end - MIN(end, reader->input_offset));

	reader->payload_left -= size;
	reader->input_offset += size;
	return lseek(reader->fd, (off_t)size, SEEK_CUR) < 0 ? -errno : 0;
}

static int begin_inflating(struct perf_reader *reader, u32 type, struct cursor *body)
{
	u64 size = type == RECORD_COMPRESSED2 ? cursor_u64(body) : body->left;

	reader->compressed = (ZSTD_inBuffer){ cursor_take(body, size), size };
	if (body->overrun)
		return mp_error(EBADMSG, "a compressed record is shorter than its stated size");
	reader->zstd = reader->zstd ?: ZSTD_createDStream();
	reader->inflated.data = reader->inflated.data ?: malloc(WINDOW_SIZE);
	reader->inflating = true;
	return reader->zstd && reader->inflated.data ? 0 : -ENOMEM;
}

static int inflate_more(struct perf_reader *reader)
{
	struct window *window = &reader->inflated;
	ZSTD_outBuffer out;
	size_t result;

	window_compact(window);
	out = (ZSTD_outBuffer){ window->data, WINDOW_SIZE, window->end };
	result = ZSTD_decompressStream(reader->zstd, &out, &reader->compressed);
	if (ZSTD_isError(result))
		return mp_error(EBADMSG, "a record cannot be decompressed (%s)",
				ZSTD_getErrorName(result));
	reader->inflating =
		out.pos > window->end || reader->compressed.pos < reader->compressed.size;
	window->end = out.pos;
	return 0;
}

static bool is_container(u32 type)
{
	return type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2 ||
	       type == RECORD_TRACING_DATA || type == RECORD_AUXTRACE;
}

/* Handles one of perf's own records. Returns 1 if it is consumed, or 0 if it is the caller's. */
static noinline int absorb(struct perf_reader *reader, const struct perf_event_header *header)
{
	struct cursor body = cursor_over(header + 1, header->size - sizeof(*header));

	if (!is_container(header->type))
		return recording_add_record(&reader->recording, header);
	if (reader->inflating)
		return mp_error(EBADMSG,
				"a record of type %u is not allowed inside a compressed record",
				header->type);
	if (header->type == RECORD_COMPRESSED || header->type == RECORD_COMPRESSED2) {
		/* Read from the window, since decompressed records may overwrite @aligned. */
		body.at = reader->input.data + reader->input.start - body.left;
		return begin_inflating(reader, header->type, &body) ?: 1;
	}
	reader->payload_is_formats = header->type == RECORD_TRACING_DATA;
	reader->payload_left = reader->payload_is_formats ? cursor_u32(&body) : cursor_u64(&body);
	if (reader->payload_is_formats && reader->payload_left > MAX_SECTION_SIZE)
		return mp_error(EBADMSG, "its tracepoint formats exceed the limit of %d MiB",
				MAX_SECTION_SIZE >> 20);
	return reader->payload_is_formats;
}

/* Returns 1 with a record that is for the caller, 0 at the end, or an error. */
static __always_inline int next_record(struct perf_reader *reader,
				       const struct perf_event_header **record)
{
	for (;;) {
		int got = 0;

		*record = NULL;

		if (reader->inflating) {
			got = take_record(reader, &reader->inflated, record);
			got = got ?: inflate_more(reader);
		} else if (unlikely(reader->payload_left) && window_size(&reader->input)) {
			got = take_payload(reader);
		} else {
			if (!reader->payload_left) {
				reader->record_offset =
					reader->input_offset - window_size(&reader->input);
				got = take_record(reader, &reader->input, record);
			}
			if (reader->payload_left && reader->is_file && !reader->payload_is_formats)
				got = skip_payload(reader);
			if (!got) {
				got = refill(reader);
				if (got <= 0)
					return got ?: check_end(reader);
				continue;
			}
		}
		if (got < 0 || (*record && likely((*record)->type < RECORD_ATTR)))
			return got;
		if (*record && (got = absorb(reader, *record)) <= 0)
			return got ?: 1;
	}
}

static void keep_message(struct perf_reader *reader, int err, u64 offset)
{
	auto_buf struct buf text = {};

	if (err == -EBADMSG)
		buf_printf(&text, "%s is damaged at byte %" PRIu64 ": %s", reader->name, offset,
			   error_message(err));
	else
		buf_printf(&text, "cannot read %s: %s", reader->name, error_message(err));
	free(reader->message);
	reader->message = strdup(buf_string(&text));
	error_clear();
}

static noinline int fail(struct perf_reader *reader, int err)
{
	if (err == -EAGAIN)
		return err;
	if (!reader->err)
		keep_message(reader, err, reader->record_offset);
	reader->err = err;
	return mp_error(-err, "%s", reader->message ?: strerror(-err));
}

static int start_file_mode(struct perf_reader *reader)
{
	struct sections file = { .fd = reader->fd, .file_size = reader->file_size };
	const struct file_section *data = &file.header.data;
	int err;

	if (!reader->is_file)
		return mp_error(
			ESPIPE,
			"this kind of perf.data describes its events at the end of the file, so it cannot be read from a pipe; give the file's path, or record with 'perf record -o -'");
	err = sections_read_events(&file, &reader->recording);
	reader->record_offset = file.offset;
	if (err)
		return err;
	reader->recording.unfinished = !data->size;
	if (data->size) {
		reader->data_end = data->offset + data->size;
		reader->later_err = sections_read_features(&file, &reader->recording);
	}
	if (reader->later_err)
		keep_message(reader, reader->later_err, file.offset);
	return seek(reader, MIN(data->offset, file.file_size));
}

static int check_magic(const char *magic, size_t size)
{
	if (memcmp(magic, PERF_DATA_MAGIC, MIN(size, 8)) == 0)
		return 0;
	if (size >= 8 && memcmp(magic, "2ELIFREP", 8) == 0)
		return mp_error(
			ENOTSUP,
			"it was recorded on a big-endian machine; read it with 'perf script' instead");
	return mp_error(
		ENOEXEC,
		"it is not perf.data; give an uncompressed file that --record, push= or 'perf record' wrote");
}

static int read_header(struct perf_reader *reader)
{
	struct window *input = &reader->input;
	struct stat status;
	int err, got = 1;
	u64 size;

	if (fstat(reader->fd, &status))
		return -errno;
	if (S_ISDIR(status.st_mode))
		return mp_error(
			EISDIR,
			"it is a folder, such as 'perf record --threads' and --kcore write; record without those options");
	reader->is_file = S_ISREG(status.st_mode);
	reader->file_size = status.st_size;
	while (got > 0 && window_size(input) < PIPE_HEADER_SIZE)
		got = refill(reader);
	err = got < 0 ? got : check_magic(input->data, input->end);
	if (err)
		return err;
	if (!got)
		return input->end ? check_end(reader) : mp_error(ENODATA, "it is empty");
	reader->has_header = true;
	memcpy(&size, input->data + 8, sizeof(size));
	input->start = PIPE_HEADER_SIZE;
	reader->in_pipe_mode = size == PIPE_HEADER_SIZE;
	return reader->in_pipe_mode ? 0 : start_file_mode(reader);
}

/* The id has the same place in the records of all events. 0 means that there is none. */
static void locate_ids(struct perf_reader *reader)
{
	const u64 before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	const struct layout *layout = &reader->recording.events.items[0]->layout;

	if (reader->recording.events.nr == 1)
		return;
	if (layout->type & PERF_SAMPLE_IDENTIFIER) {
		reader->id_word = reader->trailer_id_word = 1;
	} else if (layout->type & PERF_SAMPLE_ID) {
		reader->id_word = 1 + __builtin_popcountll(layout->type & before);
		reader->trailer_id_word = 1 + !!(layout->type & PERF_SAMPLE_STREAM_ID) +
					  !!(layout->type & PERF_SAMPLE_CPU);
	}
	if (!layout->trailer_type)
		reader->trailer_id_word = 0;
}

int perf_reader_start(struct perf_reader *reader)
{
	const struct perf_event_header *first = NULL;
	int err = reader->err;

	if (!err && reader->recording.described)
		return 0;
	if (!err && !reader->has_header)
		err = read_header(reader);
	/* In pipe mode the descriptions are records, and the first of another kind ends them. */
	if (!err && reader->in_pipe_mode)
		err = next_record(reader, &first);
	reader->first = err > 0 ? first : NULL;
	if (err >= 0)
		err = recording_complete(&reader->recording);
	if (err)
		return fail(reader, err);
	locate_ids(reader);
	return 0;
}

/* Records that perf made up have the id 0, and the first event's layout. */
static u64 id_of(const struct perf_reader *reader, const struct perf_event_header *header)
{
	bool is_sample = header->type == PERF_RECORD_SAMPLE;
	size_t word = is_sample ? reader->id_word : reader->trailer_id_word;
	size_t nr_words = header->size / sizeof(u64);

	if (!word || word >= nr_words)
		return 0;
	return ((const u64 *)header)[is_sample ? word : nr_words - word];
}

static int identify(struct perf_reader *reader, struct perf_item *item)
{
	const struct perf_event_header *header = item->header;
	struct recording *recording = &reader->recording;
	bool is_sample = header->type == PERF_RECORD_SAMPLE;
	u64 id = id_of(reader, header);
	struct decoded decoded;

	item->event = id ? map_get(&recording->ids, id) : NULL;
	if (unlikely(id && !item->event && is_sample))
		return mp_error(EBADMSG,
				"a sample has the id %" PRIu64 ", which belongs to no event", id);
	item->event = item->event ?: recording->events.items[0];
	if (unlikely(item->event->is_off_cpu) && is_sample) {
		if (off_cpu_rewrite(item->event, header, reader->latest_ns, reader->rewritten))
			return mp_error(EBADMSG, "an off-CPU sample is too short for its fields");
		header = item->header = (const void *)reader->rewritten;
	}
	if (unlikely(header->size % sizeof(u64) && is_sample) ||
	    (is_sample ? decode_sample : decode_sideband)(&item->event->layout, header, &decoded))
		return mp_error(EBADMSG, "a record of type %u is too short for its fields",
				header->type);
	recording->sampled |= is_sample;
	item->time_ns = decoded.record.time_ns;
	reader->latest_ns = MAX(reader->latest_ns, item->time_ns);
	return 0;
}

int perf_reader_next(struct perf_reader *reader, struct perf_item *item)
{
	int got;

	if (unlikely(reader->err || !reader->recording.described)) {
		got = perf_reader_start(reader);
		if (got)
			return got;
	}
	*item = (struct perf_item){ take(reader->first) };
	got = item->header ? 1 : next_record(reader, &item->header);
	if (unlikely(got <= 0 || !item->header)) {
		if (!got)
			got = reader->err = reader->later_err;
		return got ? fail(reader, got) : 0;
	}
	if (likely(item->header->type < RECORD_ATTR)) {
		got = identify(reader, item);
		return unlikely(got) ? fail(reader, got) : 1;
	}
	if (item->header->type == RECORD_AUXTRACE)
		item->aux = (struct file_section){ reader->record_offset + item->header->size,
						   reader->payload_left };
	return 1;
}
