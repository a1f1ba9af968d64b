/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/validator.h"

#include "engines/engine.h"
#include "packet/parse.h"

#define MOST_RECORDS 16384
/* One wrong checksum in 65,536 is right by chance, so a single right one proves nothing. */
#define RIGHT_TO_VERIFY 2
#define WRONG_TO_EXEMPT 32
#define WRONG_IN_A_HURRY 2
/* A host is never right if at most one of so many of its checksums is. */
#define WRONG_FOR_EACH_RIGHT 256
#define SUM_SLOTS 4096

/* Of a flow, or with only a source address, of all the flows of one host. */
struct DqFlowRecord {
  DqEnds ends;
  GList link;
  DqFlowState state;
  guint64 right, wrong; /* Once it is never right, @right counts only those in a row. */
  guint users;
};

struct DqValidator {
  DqReport *report;
  GHashTable *records;
  GQueue by_age; /* The one that was seen last is at the tail. */
  /* Verified flows, by the sum of their addresses and ports. */
  const DqFlowRecord *by_sum[SUM_SLOTS];
  guint decisions;
  gboolean told_unfilled[DQ_NOTICE_WARNING + 1], told_never_right, told_missing;
};

static guint hash_ends(gconstpointer key) {
  const DqEnds *ends = key;
  return dq_sender_id(&(DqTuple){.source = ends->source,
                                 .destination = ends->destination,
                                 .source_port = ends->source_port,
                                 .destination_port = ends->destination_port});
}

static gboolean ends_are_equal(gconstpointer a, gconstpointer b) {
  return dq_ends_equal(a, b);
}

DqValidator *dq_validator_new(DqReport *report) {
  DqValidator *self = g_new0(DqValidator, 1);
  self->report = report;
  self->records = g_hash_table_new(hash_ends, ends_are_equal);
  return self;
}

void dq_validator_free(DqValidator *self) {
  for (GList *link; (link = g_queue_pop_head_link(&self->by_age));)
    g_free(link->data);
  g_hash_table_unref(self->records);
  g_free(self);
}

/* Fewer packets can wait than there are records, so one is always free. */
static DqFlowRecord *make_record(DqValidator *self) {
  if (self->by_age.length < MOST_RECORDS)
    return g_new(DqFlowRecord, 1);
  for (;;) {
    DqFlowRecord *oldest = g_queue_pop_head_link(&self->by_age)->data;
    if (!oldest->users) {
      g_hash_table_remove(self->records, &oldest->ends);
      return oldest;
    }
    g_queue_push_tail_link(&self->by_age, &oldest->link);
  }
}

static DqFlowRecord *get_record(DqValidator *self, const DqEnds *ends) {
  DqFlowRecord *record = self->by_age.tail ? self->by_age.tail->data : NULL;
  if (record && dq_ends_equal(&record->ends, ends))
    return record;
  record = g_hash_table_lookup(self->records, ends);
  if (record) {
    g_queue_unlink(&self->by_age, &record->link);
  } else {
    record = make_record(self);
    *record = (DqFlowRecord){.ends = *ends, .link.data = record};
    g_hash_table_add(self->records, record);
  }
  g_queue_push_tail_link(&self->by_age, &record->link);
  return record;
}

static DqFlowRecord *get_host(DqValidator *self, const DqEnds *ends) {
  return get_record(self, &(DqEnds){.source = ends->source});
}

static void set_state(DqValidator *self, DqFlowRecord *record, DqFlowState state) {
  record->state = state;
  record->right = 0;
  self->decisions += record->users > 0;
}

static void exempt(DqValidator *self, DqFlowRecord *record) {
  set_state(self, record, DQ_FLOW_NEVER_RIGHT);
  if (!self->told_never_right)
    dq_report_notice(self->report, DQ_NOTICE_WARNING,
                     "The UDP checksums from %s port %u to port %u are never right, so those "
                     "packets pass unchecked and damage to them cannot be seen. A capture on the "
                     "sending host looks like this. Otherwise have the sender make right "
                     "checksums, or set verify-checksums=false.",
                     dq_address_text(&record->ends.source).text, record->ends.source_port,
                     record->ends.destination_port);
  self->told_never_right = TRUE;
}

/* In the arithmetic of the checksum, where 0xFFFF is 0. */
static guint sum_ends(const DqEnds *ends, guint16 more) {
  guint64 sum = (guint64)htons(ends->source_port) + htons(ends->destination_port) + more;
  sum = dq_checksum_add(sum, ends->source.bytes, sizeof ends->source.bytes);
  return dq_checksum_add(sum, ends->destination.bytes, sizeof ends->destination.bytes) % 0xFFFF;
}

/* Damage to an address or a port makes a packet look like the first of a new flow. It shows in a
 * checksum that would be right in a verified flow that differs in that one field. */
static gboolean has_damaged_ends(const DqValidator *self, const DqChecksumCheck *check) {
  const DqEnds *seen = &check->ends;
  const guint sum = sum_ends(seen, check->residue);
  const DqFlowRecord *flow = self->by_sum[sum % SUM_SLOTS];
  if (!flow || flow->state != DQ_FLOW_VERIFIED || sum_ends(&flow->ends, 0) != sum)
    return FALSE;
  const guint addresses =
      (memcmp(seen->source.bytes, flow->ends.source.bytes, sizeof(DqAddress)) != 0) +
      (memcmp(seen->destination.bytes, flow->ends.destination.bytes, sizeof(DqAddress)) != 0);
  const guint ports = (seen->source_port != flow->ends.source_port) +
                      (seen->destination_port != flow->ends.destination_port);
  return addresses + ports == 1 && !(addresses && check->addresses_are_right);
}

static void count_right(DqValidator *self, const DqEnds *ends) {
  DqFlowRecord *record = get_record(self, ends);
  if (G_LIKELY(record->state == DQ_FLOW_VERIFIED))
    return;
  const gboolean is_proven = ++record->right == RIGHT_TO_VERIFY;
  if (is_proven) {
    set_state(self, record, DQ_FLOW_VERIFIED);
    self->by_sum[sum_ends(ends, 0) % SUM_SLOTS] = record;
  }
  DqFlowRecord *host = get_host(self, ends);
  host->right++;
  host->state = is_proven ? DQ_FLOW_VERIFIED : host->state;
}

static DqVerdict check_wrong(DqValidator *self, const DqChecksumCheck *check,
                             DqFlowRecord **waiting) {
  DqFlowRecord *record = get_record(self, &check->ends);
  if (record->state == DQ_FLOW_NEVER_RIGHT)
    record->right = 0;
  if (record->state != DQ_FLOW_UNDECIDED)
    return dq_flow_record_verdict(record);
  if (has_damaged_ends(self, check))
    return DQ_VERDICT_DROP;
  if (++record->wrong >= WRONG_TO_EXEMPT) {
    exempt(self, record);
    return DQ_VERDICT_PASS;
  }
  record->users++;
  *waiting = record;
  get_host(self, &check->ends)->wrong++;
  return DQ_VERDICT_WAIT;
}

static void warn_unfilled(DqValidator *self, const DqChecksumCheck *check) {
  const DqEnds *ends = &check->ends;
  const DqNoticeLevel level = check->is_harmless ? DQ_NOTICE_INFO : DQ_NOTICE_WARNING;
  if (!self->told_unfilled[level])
    dq_report_notice(self->report, level,
                     "The UDP checksums from %s port %u to port %u are not filled in, so those "
                     "packets pass unchecked. They were taken on the sending host or a virtual "
                     "link, or after GRO. There GSO or GRO can also merge several datagrams into "
                     "one packet: `gst-daqiri inspect` looks for that.",
                     dq_address_text(&ends->source).text, ends->source_port,
                     ends->destination_port);
  self->told_unfilled[level] = TRUE;
}

static DqVerdict check_missing(DqValidator *self, const DqEnds *ends) {
  if (dq_validator_state(self, ends) == DQ_FLOW_VERIFIED)
    return DQ_VERDICT_DROP;
  if (!self->told_missing)
    dq_report_notice(self->report, DQ_NOTICE_INFO,
                     "Packets from %s have no UDP checksum, though IPv6 requires one. They pass "
                     "unchecked, where a socket would drop them.",
                     dq_address_text(&ends->source).text);
  self->told_missing = TRUE;
  return DQ_VERDICT_PASS;
}

DqVerdict dq_validator_check(DqValidator *self, const DqChecksumCheck *check,
                             DqFlowRecord **record) {
  switch (check->result) {
  case DQ_CHECKSUM_WRONG: return check_wrong(self, check, record);
  case DQ_CHECKSUM_MISSING: return check_missing(self, &check->ends);
  case DQ_CHECKSUM_RIGHT: count_right(self, &check->ends); break;
  case DQ_CHECKSUM_UNFILLED: warn_unfilled(self, check); break;
  case DQ_CHECKSUM_NONE: break;
  }
  return DQ_VERDICT_PASS;
}

void dq_validator_count_drop(DqValidator *self) {
  dq_report_loss(self->report, DQ_RX_DROPPED_CHECKSUM, 1,
                 "A packet was dropped because its checksum is wrong, so it was damaged on its "
                 "way. Check the cables, the optics and the sender. verify-checksums=false keeps "
                 "such packets.");
}

DqFlowState dq_validator_state(const DqValidator *self, const DqEnds *ends) {
  const DqFlowRecord *record = self->by_age.tail ? self->by_age.tail->data : NULL;
  if (!record || !dq_ends_equal(&record->ends, ends))
    record = g_hash_table_lookup(self->records, ends);
  return record ? record->state : DQ_FLOW_UNDECIDED;
}

guint dq_validator_decisions(const DqValidator *self) {
  return self->decisions;
}

DqVerdict dq_flow_record_verdict(const DqFlowRecord *record) {
  return record->state == DQ_FLOW_UNDECIDED  ? DQ_VERDICT_WAIT
         : record->state == DQ_FLOW_VERIFIED ? DQ_VERDICT_DROP
                                             : DQ_VERDICT_PASS;
}

/* One packet is no evidence about its flow, so then the other flows of its host decide. */
void dq_validator_hurry(DqValidator *self, DqFlowRecord *record) {
  if (record->state != DQ_FLOW_UNDECIDED || record->right)
    return;
  const DqFlowRecord *host =
      g_hash_table_lookup(self->records, &(DqEnds){.source = record->ends.source});
  const gboolean host_is_never_right =
      host && host->state != DQ_FLOW_VERIFIED &&
      host->wrong >= MAX(WRONG_IN_A_HURRY, host->right * WRONG_FOR_EACH_RIGHT);
  if (record->wrong >= WRONG_IN_A_HURRY || host_is_never_right)
    exempt(self, record);
}

void dq_flow_record_release(DqFlowRecord *record) {
  record->users--;
}
