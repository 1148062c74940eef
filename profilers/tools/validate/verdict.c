// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/tools/validate/verdict.h"

#define NORMAL_975 1.959964

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = { "n/a", "pass", "caution", "inconclusive", "fail" };

	return names[verdict];
}

enum verdict verdict_of(struct interval percent, struct limits limits)
{
	if (isnan(percent.estimate))
		return VERDICT_UNMEASURED;
	if (percent.high <= limits.target)
		return VERDICT_PASS;
	if (percent.low > limits.acceptable)
		return VERDICT_FAIL;
	if (percent.low > limits.target && percent.high <= limits.acceptable)
		return VERDICT_CAUTION;
	return VERDICT_INCONCLUSIVE;
}

const char *verdict_advice(struct interval percent, struct limits limits)
{
	if (verdict_of(percent, limits) != VERDICT_INCONCLUSIVE)
		return limits.advice[verdict_of(percent, limits)];
	if (percent.high <= limits.acceptable)
		return "acceptable, but more rounds are needed to show that the target is met; raise --repeat";
	if (percent.low > limits.target)
		return "misses the target, and more rounds are needed to show whether it is acceptable; raise --repeat";
	return "too noisy for a verdict; raise --repeat, or stop other work on the machine";
}

/* Wilson and Hilferty's approximation, at the normal deviate @z. */
static double chi_square_quantile(double freedom, double z)
{
	double spread = 2 / (9 * freedom);

	return freedom * pow(1 - spread + z * sqrt(spread), 3);
}

/* McKay's interval. */
static double variation_bound(double variation, double nr, double z)
{
	double chi_square = chi_square_quantile(nr - 1, z);
	double divisor = (chi_square / nr - 1) * variation * variation + chi_square / (nr - 1);

	return divisor > 0 ? variation / sqrt(divisor) : INFINITY;
}

struct interval variation_interval(const struct moments *sample)
{
	double nr = (double)sample->nr, variation;

	if (sample->nr < 3 || !(sample->mean > 0))
		return UNKNOWN_INTERVAL;
	variation = sample->deviation / sample->mean;
	return (struct interval){ 100 * variation, 100 * variation_bound(variation, nr, NORMAL_975),
				  100 * variation_bound(variation, nr, -NORMAL_975) };
}
