// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/format.h"
#include "core/lib/base/hash.h"
#include "core/lib/symbols/naming.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/tools/analyze/blame.h"
#include "profilers/tools/analyze/blame_event.h"
#include "profilers/tools/analyze/code_map.h"

enum {
	MAX_LIKE_NOTES = 3
};

void blame_fini(struct blame *blame)
{
	vec_for_each(ranking, &blame->rankings) {
		vec_fini(&ranking->culprits);
		vec_fini(&ranking->functions);
		map_fini(&ranking->tallies, free);
	}
	vec_fini(&blame->rankings);
	strings_fini(&blame->notes);
	interns_fini(&blame->texts);
	map_fini(&blame->index, NULL);
	map_fini(&blame->nr_noted, NULL);
}

static u64 ranking_key(const struct recorded_run *run, enum metric metric, u64 window_id)
{
	return hash_word(hash_word(hash_word(0, (uintptr_t)run), metric), window_id);
}

struct blame_ranking *blame_lookup(const struct blame *blame, const struct recorded_run *run,
				   enum metric metric, u64 window_id)
{
	size_t number = (size_t)map_get(&blame->index, ranking_key(run, metric, window_id));

	return number ? &blame->rankings.items[number - 1] : NULL;
}

const struct blame_ranking *blame_get(const struct blame *blame, const struct recorded_run *run,
				      enum metric metric, u64 window_id)
{
	const struct blame_ranking *ranking = blame_lookup(blame, run, metric, window_id);

	return ranking && ranking->culprits.nr ? ranking : NULL;
}

static int add_ranking(struct blame *blame, const struct recorded_run *run, enum metric metric,
		       u64 window_id)
{
	struct blame_ranking ranking = { run, metric, window_id,
					 .is_estimate = metric_is_sampled(metric) };

	if (vec_push(&blame->rankings, ranking))
		return -ENOMEM;
	return map_put(&blame->index, ranking_key(run, metric, window_id),
		       (void *)blame->rankings.nr);
}

int blame_make(struct blame *blame, const struct analysis *analysis)
{
	int err = 0;

	vec_for_each(found, &analysis->metrics) {
		if (!metric_has_events(found->metric))
			continue;
		vec_for_each(run, &analysis->runs) {
			if (!err && run->series[found->metric].points)
				err = add_ranking(blame, run->run, found->metric, BLAME_WHOLE_RUN);
		}
		vec_for_each(hot, &found->hot)
			err = err   ?:
				      add_ranking(blame, hot->run->run, hot->metric,
						  hot->window->id);
	}
	return err ?: blame_scan(blame);
}

void blame_note(struct blame *blame, const char *format, ...)
{
	auto_buf struct buf text = {};
	size_t nr = (size_t)map_get(&blame->nr_noted, (uintptr_t)format);

	if (nr > MAX_LIKE_NOTES)
		return;
	buf_put_arguments(&text, format);
	vec_for_each(note, &blame->notes) {
		if (strcmp(*note, buf_string(&text)) == 0)
			return;
	}
	if (nr == MAX_LIKE_NOTES)
		buf_puts(&text, " (any further notes of this kind are left out)");
	(void)map_put(&blame->nr_noted, (uintptr_t)format, (void *)(nr + 1));
	notes_add(&blame->notes, "%s", buf_string(&text));
}

static void note_unusable_file(struct blame *blame, struct mp_module *module)
{
	if (*module->name != '/' || module_image(module))
		return;
	if (module->mapping.build_id_size)
		blame_note(
			blame,
			"'%s' %s, so its code is shown as offsets; use --binary to give a copy of the file that ran",
			module->name,
			access(module->name, R_OK) ? "can no longer be read" :
						     "is not the build that ran");
	else
		blame_note(
			blame,
			"'%s' had no build id, and may have changed since the run, so its code is shown as offsets; link it with -Wl,--build-id",
			module->name);
}

/* Users know a system library's functions, but not the code that was inlined into them. */
static const struct mp_frame *frame_to_blame(const struct site *site)
{
	const char *module = site->module->name;

	return starts_with(module, "/usr/lib/") || starts_with(module, "/usr/lib64/") ?
		       &site->frames[site->nr_frames - 1] :
		       own_frame(site->frames);
}

static void put_nameless(struct buf *out, const struct mp_frame *frame)
{
	if (strcmp(frame->module, KERNEL_MODULE) == 0)
		buf_puts(out, KERNEL_MODULE);
	else if (strcmp(frame->module, UNKNOWN_MODULE) == 0)
		buf_printf(out, "0x%" PRIx64, frame->offset);
	else
		buf_printf(out, "%s+0x%" PRIx64, basename(frame->module), frame->offset);
}

static int name_tally(struct blame *blame, const struct tally *tally, struct culprit *culprit)
{
	auto_buf struct buf nameless = {};
	const struct mp_frame *frame;

	if (!tally->site->frames)
		site_name(tally->site);
	if (!tally->site->frames)
		return -ENOMEM;
	frame = frame_to_blame(tally->site);
	if (!frame->function)
		put_nameless(&nameless, frame);
	*culprit = (struct culprit){
		.pid = tally->pid,
		.comm = tally->comm,
		.function = intern_string(&blame->texts, frame->function ?: buf_string(&nameless)),
		.file = intern_string(&blame->texts, frame->file),
		.nameless_in = frame->function ? NULL : tally->site->module,
		.line = frame->line,
		.count = tally->count,
		.line_count = tally->count,
		.nr_events = tally->nr_events,
	};
	if (strcmp(frame->module, UNKNOWN_MODULE) != 0)
		culprit->module = intern_string(&blame->texts, frame->module);
	return culprit->function ? 0 : -ENOMEM;
}

static int compare_texts(const char *a, const char *b)
{
	return a == b ? 0 : strcmp(a ?: "", b ?: "");
}

/* Static functions of different files may share a name. */
static int compare_functions(const struct culprit *a, const struct culprit *b)
{
	int order = COMPARE(a->pid, b->pid);

	order = order ?: compare_texts(a->function, b->function);
	order = order ?: compare_texts(a->module, b->module);
	return order ?: compare_texts(a->file, b->file);
}

static int compare_lines(const void *left, const void *right)
{
	const struct culprit *a = left, *b = right;
	int order = compare_functions(a, b);

	order = order ?: COMPARE(a->line, b->line);
	order = order ?: COMPARE(b->count, a->count);
	return order ?: strcmp(a->comm, b->comm);
}

static int compare_counts(const void *left, const void *right)
{
	const struct culprit *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: compare_functions(a, b);
}

/* From an item for each site to one for each line, or from that to one for each function. */
static void merge(culprit_vec *culprits, bool by_line)
{
	struct culprit *items = culprits->items, *last = NULL;
	size_t kept = 0;

	vec_for_each(item, culprits) {
		if (!last || compare_functions(last, item) ||
		    (by_line && last->line != item->line)) {
			last = &items[kept++];
			*last = *item;
			continue;
		}
		last->count += item->count;
		last->nr_events += item->nr_events;
		if (by_line) {
			last->line_count = last->count;
		} else if (item->line_count > last->line_count) {
			last->line = item->line;
			last->line_count = item->line_count;
		}
	}
	culprits->nr = kept;
}

static void keep_top(culprit_vec *sites, size_t top, u64 total)
{
	double listed = 0;

	vec_sort(sites, compare_lines);
	merge(sites, true);
	merge(sites, false);
	vec_sort(sites, compare_counts);
	sites->nr = MIN(sites->nr, top);
	vec_for_each(culprit, sites)
		listed += (double)culprit->count;
	vec_for_each(culprit, sites) {
		culprit->share = (double)culprit->count / (double)total;
		culprit->fraction = (double)culprit->count / listed;
	}
}

int blame_rank(struct blame *blame, struct blame_ranking *ranking)
{
	const struct tally *tally;

	map_for_each(tally, &ranking->tallies) {
		struct culprit *culprit = vec_add(&ranking->culprits);

		if (!culprit || name_tally(blame, tally, culprit) ||
		    vec_push(&ranking->functions, *culprit))
			return -ENOMEM;
		ranking->total += tally->count;
	}
	map_fini(&ranking->tallies, free);
	/* The order of the tallies varies, and must not decide which notes are shown. */
	vec_sort(&ranking->culprits, compare_counts);
	vec_for_each(culprit, &ranking->culprits) {
		if (culprit->nameless_in)
			note_unusable_file(blame, culprit->nameless_in);
	}
	vec_for_each(function, &ranking->functions)
		function->pid = MP_MISSING;
	keep_top(&ranking->culprits, blame->options->top, ranking->total);
	keep_top(&ranking->functions, blame->options->top, ranking->total);
	return 0;
}
