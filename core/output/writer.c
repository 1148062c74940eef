// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/words.h"
#include "core/output/frames.h"
#include "core/output/json.h"
#include "core/output/writer.h"

void writer_init(struct writer *writer)
{
	*writer = (struct writer){};
	sink_init(&writer->sink);
	writer->sink.has_lines = true;
}

void writer_fini(struct writer *writer)
{
	sink_fini(&writer->sink);
	text_fini(&writer->text);
	csv_table_fini(&writer->csv);
	shown_clock_free(writer->clock);
}

int writer_choose_format(struct writer *writer, const char *name)
{
	static const char *const names[] = {
		[FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", [FORMAT_CSV] = "csv"
	};
	int format = words_choose("--format", name, names, ARRAY_SIZE(names));

	if (format < 0)
		return format;
	writer->format = format;
	return 0;
}

int writer_begin(struct writer *writer, const struct mp_event *const *events, size_t nr_events,
		 bool has_stacks)
{
	writer->csv.has_stacks = has_stacks;
	return writer->format == FORMAT_CSV ?
		       csv_begin(&writer->csv, &writer->sink.buf, events, nr_events) :
		       0;
}

int writer_put(struct writer *writer, const struct mp_record *record,
	       const struct mp_frames *frames)
{
	struct buf *out = &writer->sink.buf;
	u64 shown = writer->clock ? shown_clock_convert(writer->clock, record->time_ns) :
				    record->time_ns;

	if (writer->format == FORMAT_TEXT)
		text_record(&writer->text, out, record, shown);
	else if (writer->format == FORMAT_JSON)
		json_record(out, record, shown, frames);
	else
		csv_record(&writer->csv, out, record, shown, frames);
	if (frames && writer->format == FORMAT_TEXT)
		frames_put_text(out, frames);
	return sink_flush_if_full(&writer->sink);
}
