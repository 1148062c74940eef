// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <math.h>

#include <memprof/error.h>

#include "core/output/duration.h"

static const char *const units[] = { "ns", "us", "ms", "s" };

void duration_put(struct buf *out, u64 duration_ns)
{
	double value = (double)duration_ns;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	buf_printf(out, "%.*f%s", unit ? (value < 9.995) + (value < 99.95) : 0, value, units[unit]);
}

int duration_parse(const char *option, const char *text, u64 *duration_ns)
{
	char *end;
	double value = strtod(text, &end);
	const char *typed = end + strspn(end, " ");

	array_for_each(unit, units) {
		if ((isdigit((u8)*text) || *text == '.') && end != text && value < 1e18 &&
		    (!*typed || strcmp(typed, *unit) == 0)) {
			*duration_ns = llround(value);
			return 0;
		}
		value *= 1000;
	}
	return mp_usage_error(
		"%s takes a time in ns, us, ms or s, such as 100us or 1.5ms, not '%s'", option,
		text);
}
