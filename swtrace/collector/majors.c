// SPDX-License-Identifier: MIT
/* The classic major codes, as a view of the collector's settings. */
#include <perfutil.h>

#include "swtrace/collector/collector.h"

#define BIT(code) (UINT64_C(1) << (code))

static const struct {
	unsigned int code;
	bool fixed; /* Always recorded. */
	const char *name;
} majors[] = {
	{ TRACE_MAJOR_INTERRUPTS, false, "interrupts" },
	{ TRACE_MAJOR_SAMPLES, false, "samples (tprof)" },
	{ 0x11, true, "system information" },
	{ 0x12, true, "dispatches" },
	{ 0x19, true, "module and process maps" },
	{ TRACE_MAJOR_KERNEL, false, "kernel instructions" },
	{ TRACE_MAJOR_USER, false, "user instructions" },
	{ 0x2c, true, "task switches" },
	{ 0x2e, true, "trace on" },
	{ 0x2f, true, "trace off" },
	{ TRACE_MAJOR_DATA, false, "data addresses" },
};

static bool sees_kernel(const struct collector *collector)
{
	const struct engine_ops *engine;
	struct nrm_error *error = collector_engine(collector, &engine);

	nrm_error_free(error);
	return !error && (engine->capabilities & NRM_CAP_KERNEL);
}

static uint64_t switched_on(const struct collector *collector)
{
	const struct trace_options *options = &collector->settings.options;

	if (!collector->armed)
		return 0;
	if (collector->settings.samples)
		return BIT(TRACE_MAJOR_SAMPLES);
	return BIT(TRACE_MAJOR_USER) | (options->no_data ? 0 : BIT(TRACE_MAJOR_DATA)) |
	       (options->interrupts ? BIT(TRACE_MAJOR_INTERRUPTS) : 0) |
	       (!options->user_only && sees_kernel(collector) ? BIT(TRACE_MAJOR_KERNEL) : 0);
}

uint64_t majors_list(const struct collector *collector, GString *out)
{
	uint64_t enabled = switched_on(collector);

	for (size_t i = 0; i < G_N_ELEMENTS(majors); i++) {
		if (majors[i].fixed)
			enabled |= BIT(majors[i].code);
		if (enabled & BIT(majors[i].code))
			g_string_append_printf(out, "%2u 0x%02x %s%s\n", majors[i].code,
					       majors[i].code, majors[i].name,
					       majors[i].fixed ? " (always)" : "");
	}
	return enabled;
}

static struct nrm_error *check_codes(uint64_t codes, bool enable, GString *out)
{
	for (size_t i = 0; i < G_N_ELEMENTS(majors); i++) {
		if (!enable && majors[i].fixed && (codes & BIT(majors[i].code)))
			g_string_append_printf(out,
					       "disabling %u (%s) has no effect: what the engine "
					       "sees of them is always recorded\n",
					       majors[i].code, majors[i].name);
		codes &= ~BIT(majors[i].code);
	}
	if (codes)
		return nrm_error_coded(EINVAL,
				       "major code %d has no meaning today; swtrace-classic(1) "
				       "lists those that do",
				       __builtin_ctzll(codes));
	return NULL;
}

static struct nrm_error *enable_codes(struct collector *collector, uint64_t codes, GString *out)
{
	struct settings settings = collector->settings;
	bool instructions = codes & (BIT(TRACE_MAJOR_USER) | BIT(TRACE_MAJOR_KERNEL));
	bool samples = codes & BIT(TRACE_MAJOR_SAMPLES);

	if (instructions && samples)
		return nrm_error_coded(EINVAL,
				       "a trace holds samples or instructions, not both; enable "
				       "16, or 32 and 33");
	if (instructions || samples)
		settings.samples = samples;
	settings.options.interrupts |= !!(codes & BIT(TRACE_MAJOR_INTERRUPTS));
	settings.options.user_only &= !(codes & BIT(TRACE_MAJOR_KERNEL));
	settings.options.no_data &= !(codes & BIT(TRACE_MAJOR_DATA));
	NRM_TRY(collector_configure(collector, &settings));
	collector->armed |= instructions || samples;
	if ((codes & BIT(TRACE_MAJOR_KERNEL)) && !sees_kernel(collector))
		g_string_append(out,
				"kernel instructions (32) need the driver engine; load it with "
				"pi_load.sh\n");
	return NULL;
}

static struct nrm_error *disable_codes(struct collector *collector, uint64_t codes)
{
	struct settings settings = collector->settings;

	if (codes & BIT(settings.samples ? TRACE_MAJOR_SAMPLES : TRACE_MAJOR_USER)) {
		selection_off(collector);
		collector->armed = false;
		return NULL;
	}
	settings.options.interrupts &= !(codes & BIT(TRACE_MAJOR_INTERRUPTS));
	settings.options.user_only |= !!(codes & BIT(TRACE_MAJOR_KERNEL));
	settings.options.no_data |= !!(codes & BIT(TRACE_MAJOR_DATA));
	return collector_configure(collector, &settings);
}

struct nrm_error *majors_switch(struct collector *collector, uint64_t codes, bool enable,
				GString *out)
{
	NRM_TRY(check_codes(codes, enable, out));
	if (!enable)
		return disable_codes(collector,
				     codes ? codes
					   : BIT(TRACE_MAJOR_SAMPLES) | BIT(TRACE_MAJOR_USER));
	if (codes)
		return enable_codes(collector, codes, out);
	/* All: whatever goes with the kind of trace that is chosen. */
	if (collector->settings.samples)
		return enable_codes(collector, BIT(TRACE_MAJOR_SAMPLES), out);
	return enable_codes(collector, BIT(TRACE_MAJOR_USER) | BIT(TRACE_MAJOR_DATA), out);
}
