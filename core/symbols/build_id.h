/* SPDX-License-Identifier: GPL-2.0-only */
/* Build ids, by which a file can be recognised after its process has gone. */
#ifndef MEMPROF_CORE_SYMBOLS_BUILD_ID_H
#define MEMPROF_CORE_SYMBOLS_BUILD_ID_H

#include "events/decode.h"

/*
 * Fills in the build id of a mapping of the process @pid, unless it has one. It stays empty if the
 * file has none, or is no longer the one that was mapped.
 */
void build_id_complete(struct mapping *mapping, int pid);

#endif
