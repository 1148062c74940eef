/* SPDX-License-Identifier: GPL-2.0-only */
/* What the launcher of the portable archive passes to preload.so. */
#ifndef MEMPROF_CORE_PACKAGING_PORTABLE_HANDOVER_H
#define MEMPROF_CORE_PACKAGING_PORTABLE_HANDOVER_H

/*
 * The type of an entry in the auxiliary vector, far above the kernel's types. Its value is the
 * address of the user's environment.
 */
#define AT_USER_ENVIRONMENT 0x6d656d70

#endif
