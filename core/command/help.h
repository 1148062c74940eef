/* SPDX-License-Identifier: GPL-2.0-only */
/* Help texts, made from the descriptors. */
#ifndef MEMPROF_CORE_COMMAND_HELP_H
#define MEMPROF_CORE_COMMAND_HELP_H

#include "core/base/buf.h"
#include "core/command/offer.h"

void help_put_overview(struct buf *out);
void help_put_command(struct buf *out, const struct offer *offer);

#endif
