/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Failures and diagnostics.
 *
 * A function that can fail returns a negative errno. The place that knows the cause also leaves a
 * message for the user, which names the action, the cause and the remedy. Callers pass the code
 * upward, and main() prints the message once.
 */
#ifndef MEMPROF_ERROR_H
#define MEMPROF_ERROR_H

#define MP_API __attribute__((visibility("default")))
#define MP_PRINTF(format_, args_) __attribute__((format(printf, format_, args_)))

/* Leaves the message, in which %m describes @errnum, and returns -@errnum. */
MP_API int mp_error(int errnum, const char *format, ...) MP_PRINTF(2, 3);

/* The same for a mistake on the command line, which makes the exit status 2. Returns -EINVAL. */
MP_API int mp_usage_error(const char *format, ...) MP_PRINTF(1, 2);

/* Prints one line on standard error now: a fallback, a loss, or why a figure is missing. */
MP_API void mp_note(const char *format, ...) MP_PRINTF(1, 2);

#endif
