// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <float.h>
#include <math.h>

#include <memprof/record.h>

#include "core/lib/output/units.h"

static void put_scaled(struct buf *out, double value, double base, const char *suffixes)
{
	for (value /= base; value >= 999.5 && suffixes[1]; suffixes++)
		value /= base;
	buf_printf(out, "%.*f%c", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, *suffixes);
}

void units_put_count(struct buf *out, u64 count)
{
	if (count == MP_MISSING)
		buf_puts(out, "n/a");
	else if (count < 10000)
		buf_put_decimal(out, count, 0);
	else
		put_scaled(out, (double)count, 1000, "kMGTPE");
}

void units_put_exact(struct buf *out, u64 count)
{
	if (count >= 1000) {
		units_put_exact(out, count / 1000);
		buf_putc(out, ',');
	}
	buf_put_decimal(out, count % 1000, count >= 1000 ? 3 : 0);
}

void units_put_bytes(struct buf *out, u64 bytes)
{
	if (bytes == MP_MISSING)
		buf_puts(out, "n/a");
	else if (bytes < 1000)
		buf_printf(out, "%" PRIu64 "%s", bytes, bytes ? "B" : "");
	else
		put_scaled(out, (double)bytes, 1024, "KMGTPE");
}

void units_put_real(struct buf *out, double value)
{
	buf_puts(out, value < 0 ? "-" : "");
	value = fabs(value);
	if (value >= 1e18 || (value && value < 1e-4))
		buf_printf(out, "%.3e", value);
	else if (value >= 999.95)
		units_put_exact(out, (u64)rint(value));
	else
		buf_put_real_rounded(out, value, 4);
}

void buf_put_real_rounded(struct buf *out, double value, int digits)
{
	buf_printf(out, "%.*g", digits, value);
}

void buf_put_real(struct buf *out, double value, bool is_single)
{
	char text[32];

	for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) == value)
			break;
	}
	buf_puts(out, text);
}

/* Most values in tables have four decimals, and printf() would make saving a table slow. */
static bool put_four_decimals(struct buf *out, double value)
{
	double scaled = rint(fabs(value) * 1e4);
	u64 digits;

	if (scaled >= 1e15 || scaled / 1e4 != fabs(value))
		return false;
	digits = (u64)scaled;
	if (value < 0)
		buf_putc(out, '-');
	buf_put_decimal(out, digits / 10000, 0);
	buf_putc(out, '.');
	buf_put_decimal(out, digits % 10000, 4);
	for (int i = 0; i < 3 && !out->failed && out->data[out->size - 1] == '0'; i++)
		out->size--;
	return true;
}

void buf_put_real_with_point(struct buf *out, double value)
{
	size_t start = out->size;

	if (put_four_decimals(out, value))
		return;
	buf_put_real(out, value, false);
	if (!strpbrk(buf_string(out) + start, ".e"))
		buf_puts(out, ".0");
}

bool units_scan_bytes(const char *text, u64 *bytes)
{
	static const char units[] = "KMGT";
	char *end;
	double value = strtod(text, &end);
	const char *unit = *end ? strchr(units, toupper((u8)*end)) : NULL;

	if (end == text)
		return false;
	if (unit) {
		value *= (double)(UINT64_C(1) << 10 * (unit - units + 1));
		end += end[1] == 'i' ? 2 : 1;
	}
	end += toupper((u8)*end) == 'B';
	if (*end || !(value >= 0 && value < 0x1p63))
		return false;
	*bytes = (u64)value;
	return true;
}
