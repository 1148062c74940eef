// SPDX-License-Identifier: GPL-2.0-only
/* What a node can ask of --input and --record. */
#include "core/capture/recorder.h"
#include "core/run/run.h"

bool mp_is_replay(const struct mp_node *node)
{
	return node->run->replay;
}

const char *mp_recording_name(const struct mp_node *node)
{
	return node->run->replay ? node->run->replay->name : NULL;
}

void mp_save_fact(struct mp_node *node, const char *key, const char *value)
{
	recorder_note(node->run->stream.recorder, key, value);
}

const char *mp_recorded_fact(const struct mp_node *node, const char *key)
{
	return node->run->replay ? recording_fact(node->run->replay->recording, key) : NULL;
}

int mp_open_recording(struct mp_node *node, const char *path)
{
	struct run *run = node->run;

	if (node->parent || run->replay || run->capture.sources.list.nr)
		return mp_usage_error(
			"%s cannot take the recording %s as an operand in this run; give the recording with --input",
			node->profiler->name, path);
	node->settings.input = path;
	target_fini(&run->target);
	return run_choose_input(run);
}

void mp_set_offline(struct mp_node *node)
{
	node->run->is_offline = true;
}
