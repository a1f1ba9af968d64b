/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "packet/fragment-history.h"

#define DATAGRAMS 2048
#define FRAGMENTS 8192
#define SENDERS 256
/* Each new value moves a running mean by one eighth of their difference. */
#define WEIGHT 8

typedef struct {
  DqFragmentKey key; /* The key of the sender's last datagram that was in doubt. */
  DqJoinState *doubt;
  gboolean reverses;
} Sender;

struct DqFragmentHistory {
  DqPastDatagram datagrams[DATAGRAMS];
  guint64 fingerprints[FRAGMENTS];
  Sender senders[SENDERS];
};

DqFragmentHistory *dq_fragment_history_new(void) {
  return g_new0(DqFragmentHistory, 1);
}

static void end_doubt(Sender *sender, DqJoinState state) {
  if (sender->doubt)
    *sender->doubt = state;
  g_clear_pointer(&sender->doubt, g_rc_box_release);
}

void dq_fragment_history_free(DqFragmentHistory *history) {
  for (guint i = 0; i < SENDERS; i++)
    end_doubt(&history->senders[i], DQ_JOIN_CONFIRMED);
  g_free(history);
}

static guint64 mix(guint64 hash, guint64 word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

static guint64 hash_sender(const DqFragmentKey *key) {
  guint64 hash = key->is_gre;
  for (guint i = 0; i < 2; i++)
    hash = mix(mix(hash, key->source.words[i]), key->destination.words[i]);
  return hash;
}

/* A sender's consecutive ids never share a slot. */
static DqPastDatagram *slot_of(DqFragmentHistory *history, const DqFragmentKey *key) {
  return &history->datagrams[(hash_sender(key) + key->id) % DATAGRAMS];
}

DqPastDatagram *dq_fragment_history_find(DqFragmentHistory *history, const DqFragmentKey *key) {
  DqPastDatagram *past = slot_of(history, key);
  return past->generation && memcmp(&past->key, key, sizeof *key) == 0 ? past : NULL;
}

/* A pause counts as two periods at most, so that the means are soon right again after it. */
static void update_means(DqPastDatagram *past, gint64 period, gint64 span) {
  if (past->period <= 0) {
    past->period = period;
    past->jitter = period / 2;
    past->span = span;
    return;
  }
  period = CLAMP(period, 0, 2 * past->period);
  past->jitter += (ABS(period - past->period) - past->jitter) / WEIGHT;
  past->period += (period - past->period) / WEIGHT;
  past->span += (CLAMP(span, 0, past->period) - past->span) / WEIGHT;
}

DqPastDatagram *dq_fragment_history_add(DqFragmentHistory *history, const DqFragmentKey *key,
                                        gint64 time, guint64 packet, gint64 span) {
  DqPastDatagram *past = slot_of(history, key);
  if (dq_fragment_history_find(history, key))
    update_means(past, CLAMP(time - past->time, 0, G_MAXINT64 / 8), span);
  else
    *past = (DqPastDatagram){.key = *key};
  past->generation++;
  past->time = time;
  past->packet = packet;
  return past;
}

gboolean dq_past_datagram_is_outlasted(const DqPastDatagram *past, gint64 span) {
  const gboolean is_steady = past->period > 0 && past->jitter < past->period / 3;
  return is_steady && span - past->span > past->period * 2 / 3;
}

/* Identifies a fragment. With a @later of 0 it belongs to the last finished datagram with that key,
 * and with 1 to the datagram that is being joined. */
static guint64 fingerprint(DqFragmentHistory *history, const DqFragmentKey *key, guint64 digest,
                           guint later) {
  const DqPastDatagram *past = dq_fragment_history_find(history, key);
  return mix(mix(mix(hash_sender(key), key->id), digest), (past ? past->generation : 0) + later);
}

void dq_fragment_history_record(DqFragmentHistory *history, const DqFragmentKey *key,
                                guint64 digest) {
  const guint64 print = fingerprint(history, key, digest, 1);
  history->fingerprints[print % FRAGMENTS] = print;
}

gboolean dq_fragment_history_is_copy(DqFragmentHistory *history, const DqFragmentKey *key,
                                     guint64 digest) {
  const guint64 print = fingerprint(history, key, digest, 0);
  return history->fingerprints[print % FRAGMENTS] == print;
}

static gboolean is_from(const Sender *sender, const DqFragmentKey *key) {
  return memcmp(&sender->key, key, offsetof(DqFragmentKey, id)) == 0;
}

DqJoinState *dq_fragment_history_doubt(DqFragmentHistory *history, const DqFragmentKey *key,
                                       gboolean is_reversed) {
  Sender *sender = &history->senders[hash_sender(key) % SENDERS];
  if (is_reversed && sender->reverses && is_from(sender, key))
    return NULL;
  end_doubt(sender, DQ_JOIN_CONFIRMED);
  *sender = (Sender){.key = *key, .doubt = g_rc_box_new0(DqJoinState)};
  return g_rc_box_acquire(sender->doubt);
}

/* If the next fragment has the same id and is not a first fragment, it is the one that really
 * belonged to the datagram in doubt. That datagram was then spliced from two. */
void dq_fragment_history_settle(DqFragmentHistory *history, const DqFragmentKey *key,
                                gboolean is_first) {
  Sender *sender = &history->senders[hash_sender(key) % SENDERS];
  if (!sender->doubt || !is_from(sender, key))
    return;
  const gboolean has_same_id = key->id == sender->key.id;
  sender->reverses = !is_first && !has_same_id;
  end_doubt(sender, !is_first && has_same_id ? DQ_JOIN_SPLICED : DQ_JOIN_CONFIRMED);
}
