// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/pt-flame/raw/scout.h"

static void read_first_time(struct scout *scout)
{
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(scout->config);
	struct pt_packet packet = {};
	u64 tsc = 0;

	for (int status = pt_pkt_sync_set(decoder, 0); status >= 0 && packet.type != ppt_psbend;
	     status = pt_pkt_next(decoder, &packet, sizeof(packet))) {
		if (packet.type == ppt_tsc)
			tsc = packet.payload.tsc.tsc;
		if (packet.type == ppt_tma) {
			scout->first_tsc.tsc = tsc;
			scout->first_tma = packet.payload.tma;
		}
	}
	pt_pkt_free_decoder(decoder);
}

static void take_event(struct scout *scout)
{
	struct pt_event event = {};

	scout->status = pt_qry_event(scout->decoder, &event, sizeof(event));
	if (event.type == ptev_exec_mode)
		scout->mode = event.variant.exec_mode.mode;
	if (event.type == ptev_enabled)
		scout->ip = event.variant.enabled.ip;
	else if (event.type == ptev_async_branch && !event.ip_suppressed)
		scout->ip = event.variant.async_branch.to;
	else if (event.type != ptev_exec_mode)
		scout->ip = 0;
}

/* Leaves the address 0 where it is not known. */
static void step(struct scout *scout)
{
	int taken;

	if (scout->status < 0) {
		scout->status = pt_qry_sync_forward(scout->decoder, &scout->ip);
		scout->ip = 0;
	} else if (scout->status & pts_event_pending) {
		take_event(scout);
	} else {
		scout->ip = 0;
		scout->status = pt_qry_cond_branch(scout->decoder, &taken);
		if (scout->status == -pte_bad_query)
			scout->status = pt_qry_indirect_branch(scout->decoder, &scout->ip);
	}
	pt_qry_get_offset(scout->decoder, &scout->offset);
}

bool scout_next(struct scout *scout, u64 after, u64 limit)
{
	if (!scout->decoder) {
		scout->decoder = pt_qry_alloc_decoder(scout->config);
		scout->status = -pte_nosync;
		scout->mode = ptem_64bit;
		read_first_time(scout);
	}
	while (scout->decoder && scout->status != -pte_eos && scout->offset < limit) {
		step(scout);
		/* It has already read the first packets of a pending event. */
		if (scout->status == 0 && scout->ip && scout->offset > after &&
		    scout->offset < limit) {
			pt_qry_time(scout->decoder, &scout->tsc, NULL, NULL);
			return true;
		}
	}
	return false;
}

/*
 * The time is set one MTC period back. If it were ahead of the next MTC packet, as an estimate may
 * be, that would count as a whole turn of its counter.
 */
static void describe_time(const struct scout *scout, struct pt_packet *tsc, struct pt_packet *tma)
{
	const struct pt_config *config = scout->config;
	u64 base = scout->first_tsc.tsc - scout->first_tma.fc, crystal;

	*tsc = (struct pt_packet){ ppt_tsc, .payload.tsc = { scout->tsc } };
	if (!scout->first_tsc.tsc || !config->cpuid_0x15_eax || !config->cpuid_0x15_ebx)
		return;
	crystal = (MAX(scout->tsc, base) - base) * config->cpuid_0x15_eax / config->cpuid_0x15_ebx;
	crystal -= MIN(crystal, UINT64_C(1) << config->mtc_freq);
	tsc->payload.tsc.tsc = base + crystal * config->cpuid_0x15_ebx / config->cpuid_0x15_eax;
	*tma = (struct pt_packet){ ppt_tma, .payload.tma = { scout->first_tma.ctc + crystal } };
}

bool scout_plant_psb(struct scout *scout, u64 *offset)
{
	struct pt_packet packets[] = {
		{ ppt_psb },
		{ ppt_pad },
		{ ppt_pad },
		{ ppt_pad },
		{ ppt_mode, .payload.mode = { pt_mol_exec, { pt_set_exec_mode(scout->mode) } } },
		{ ppt_fup, .payload.ip = { pt_ipc_full, scout->ip } },
		{ ppt_psbend },
	};
	struct pt_config config = *scout->config;
	struct pt_encoder *encoder;
	u64 size = 0;
	u8 bytes[64];
	u32 ratio;

	describe_time(scout, &packets[1], &packets[2]);
	if (pt_qry_core_bus_ratio(scout->decoder, &ratio) >= 0)
		packets[3] = (struct pt_packet){ ppt_cbr, .payload.cbr = { ratio } };
	config.begin = bytes;
	config.end = bytes + sizeof(bytes);
	encoder = pt_alloc_encoder(&config);
	array_for_each(packet, packets)
		pt_enc_next(encoder, packet);
	pt_enc_get_offset(encoder, &size);
	pt_free_encoder(encoder);
	if (!size || size >= scout->offset)
		return false;
	*offset = scout->offset - size;
	memcpy(scout->config->begin + *offset, bytes, size);
	return true;
}

void scout_fini(struct scout *scout)
{
	pt_qry_free_decoder(scout->decoder);
}
