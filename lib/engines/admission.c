/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/admission.h"

/* Of a tunnelled packet, a NIC may mean either checksum. */
static gboolean is_verified(const DqDissected *frame) {
  return frame->is_summed || (frame->input.is_verified && !frame->tunnel.kind &&
                              frame->parsed.tuple.destination_port != DQ_VXLAN_PORT);
}

void dq_admission_check_udp(const DqDissected *frame, DqChecksumCheck *check) {
  const DqParsed *parsed = &frame->parsed;
  const guint8 *ip = frame->input.data + parsed->network;
  const guint8 *udp = frame->input.data + parsed->payload - DQ_UDP_HEADER;
  const guint length = DQ_UDP_HEADER + parsed->tuple.length;
  const gboolean is_ipv4 = parsed->ethertype == DQ_ETHERTYPE_IPV4;
  if (dq_checksum_field(udp) == 0 && is_ipv4)
    return;
  check->ends = dq_ends_of(&parsed->tuple);
  if (dq_checksum_field(udp) == 0) {
    check->result = DQ_CHECKSUM_MISSING;
    return;
  }
  const gboolean is_readable = parsed->payload + parsed->tuple.length <= frame->input.readable;
  check->residue = is_verified(frame) || !is_readable ? 0 : dq_checksum_udp(ip, udp, length);
  const gboolean is_right = is_verified(frame) || (is_readable && check->residue == 0);
  if (dq_checksum_is_unfilled(ip, udp, length))
    check->result = is_right ? DQ_CHECKSUM_NONE : DQ_CHECKSUM_UNFILLED;
  else
    check->result = is_right ? DQ_CHECKSUM_RIGHT : DQ_CHECKSUM_WRONG;
  check->addresses_are_right = !is_right && is_ipv4 && dq_checksum_ipv4_is_right(ip);
}

/* The kernel has checked what comes from a socket, which has no headers here. */
void dq_admission_check_tunnel(DqDissected *frame) {
  const DqParsed *parsed = &frame->parsed;
  const guint8 *gre = frame->input.data + parsed->payload, has_checksum = 0x80;
  if (frame->result != DQ_PARSED_PAYLOAD || !parsed->payload)
    return;
  if (parsed->tuple.kind == DQ_KIND_UDP) {
    dq_admission_check_udp(frame, &frame->tunnel_check);
  } else if (gre[0] & has_checksum) {
    const gboolean is_right = !dq_checksum_finish(dq_checksum_add(0, gre, parsed->tuple.length));
    frame->tunnel_check =
        (DqChecksumCheck){.result = is_right ? DQ_CHECKSUM_RIGHT : DQ_CHECKSUM_WRONG,
                          .ends = dq_ends_of(&parsed->tuple)};
  }
}

/* A fragment cannot be held, so one whose tunnel checksum is in doubt marks its datagram. */
DqVerdict dq_admission_check_fragment(DqDissector *dissector, const DqDissected *frame) {
  DqFlowRecord *record = NULL;
  const DqVerdict verdict = dq_validator_check(dissector->validator, &frame->tunnel_check, &record);
  g_clear_pointer(&record, dq_flow_record_release);
  if (verdict == DQ_VERDICT_DROP)
    dq_validator_count_drop(dissector->validator);
  return verdict;
}

static DqVerdict check_checksums(DqDissector *dissector, DqDissected *frame,
                                 const DqChecksumCheck *check) {
  DqValidator *validator = dissector->validator;
  DqVerdict verdict = DQ_VERDICT_PASS;
  /* A sending host makes the tunnel's checksum as if the one inside were filled in already. */
  if (frame->tunnel_check.result != DQ_CHECKSUM_NONE && check->result != DQ_CHECKSUM_UNFILLED)
    verdict = dq_validator_check(validator, &frame->tunnel_check, &frame->doubts.flows[0]);
  if (check->result != DQ_CHECKSUM_NONE) {
    const DqVerdict inner = dq_validator_check(validator, check, &frame->doubts.flows[1]);
    verdict = MAX(verdict, inner);
  }
  return verdict == DQ_VERDICT_WAIT && !dissector->holds ? DQ_VERDICT_DROP : verdict;
}

/* The validator must see every packet of a flow that it has not verified. */
static void choose_expected(const DqDissector *dissector, DqDissected *frame,
                            const DqChecksumCheck *check) {
  if (!dissector->context->verify_checksums) {
    frame->is_learnable = TRUE;
  } else if (check->result == DQ_CHECKSUM_RIGHT) {
    frame->expected = DQ_EXPECT_RIGHT;
    frame->is_learnable =
        dq_validator_state(dissector->validator, &check->ends) == DQ_FLOW_VERIFIED;
  } else {
    frame->expected = DQ_EXPECT_SAME;
    frame->is_learnable =
        check->result == DQ_CHECKSUM_NONE ||
        (check->result == DQ_CHECKSUM_UNFILLED && !dq_merge_watch_is_busy(&dissector->merge_watch));
  }
}

gboolean dq_admission_decide(DqDissector *dissector, DqDissected *frame,
                             const DqChecksumCheck *check, const DqPacket *packet) {
  const DqVerdict verdict = check_checksums(dissector, frame, check);
  const gboolean is_readable = frame->input.readable == frame->input.size;
  if (verdict == DQ_VERDICT_DROP) {
    dq_validator_count_drop(dissector->validator);
    return FALSE;
  }
  if (G_UNLIKELY(dq_hold_queue_waits(&dissector->held)))
    dq_hold_queue_advance(&dissector->held);
  const gboolean waits = verdict == DQ_VERDICT_WAIT || frame->doubts.join || frame->is_segment ||
                         (dq_hold_queue_blocks(&dissector->held) && is_readable);
  if (G_LIKELY(!waits || !dissector->holds)) {
    if (dissector->learns)
      choose_expected(dissector, frame, check);
    return TRUE;
  }
  /* The packets that will decide about this one must not pass the validator by. */
  if (verdict == DQ_VERDICT_WAIT && dissector->known.flows)
    dq_flow_cache_clear(&dissector->known);
  const DqEnds ends = dq_ends_of(&frame->outer);
  dq_hold_queue_add(&dissector->held, packet, &ends, &frame->doubts);
  return FALSE;
}

gboolean dq_admission_needs_payload(const DqDissector *dissector, const DqDissected *frame) {
  DqChecksumCheck check = {.result = DQ_CHECKSUM_NONE};
  if (dissector->context->verify_checksums)
    dq_admission_check_udp(frame, &check);
  return check.result == DQ_CHECKSUM_WRONG &&
         dq_validator_state(dissector->validator, &check.ends) != DQ_FLOW_NEVER_RIGHT;
}
