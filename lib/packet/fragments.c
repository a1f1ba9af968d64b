/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Fragments belong together by their addresses and IP id, and many instruments use one id again and
 * again. After a loss, fragments of two datagrams then fit each other, and joining them would
 * splice the two. A right UDP checksum rules that out. Without one, their order and times must. */
#include "packet/fragments.h"

#include "base/clock.h"
#include "packet/checksum.h"

#define LIFETIME (30 * DQ_SECOND)
/* A fast sender uses all 65,536 ids well inside the lifetime, so age also counts in packets. */
#define LIFETIME_PACKETS 32768
/* When a live run ends, the rest of a younger datagram may still be on its way. */
#define IN_FLIGHT (100 * DQ_MILLISECOND)
#define MAX_DATAGRAMS 256
/* So many fragments of a sender's other datagrams may pass between two of one datagram, as in
 * Linux's ipfrag_max_dist. */
#define MAX_DISTANCE 64
#define HEADROOM 4096
#define UNIT 8
#define UNITS (65536 / UNIT)

typedef DqFragmentKey Key;

typedef struct {
  GList link;
  Key key;
  gint64 born;
  guint64 born_packet;
  gint64 noticed; /* When dq_fragments_review() first saw it, or 0. */

  guint fragments;
  guint copies; /* How many of those the last datagram with this key had too. */
  /* How many fragments of the sender's other datagrams have been joined since this one last got a
   * fragment, and the largest value that this has had. */
  guint distance, most_distance;
  gboolean is_disordered, is_suspect;
  gboolean is_contested; /* Its first piece contradicted another datagram, whose rest may yet come.
                          * */

  guint received, reach;
  guint total;   /* 0 until the last fragment has come. */
  DqParsed head; /* The first fragment, whose headers lie directly before the data. */
  guint8 present[UNITS];
  guint8 bytes[HEADROOM + UNITS * UNIT];
} Datagram;

struct DqFragments {
  GQueue open; /* Oldest first. */
  GQueue spare;
  gint64 time;
  guint64 packets;
  guint lost;
  gboolean caller_verifies;
  DqFragmentHistory *history; /* It is NULL until the first fragment comes. */
};

/* One fragment. */
typedef struct {
  const guint8 *frame;
  const DqParsed *parsed;
  Key key;
  guint64 digest;
  gboolean is_copy, is_suspect;
} Piece;

DqFragments *dq_fragments_new(gboolean caller_verifies) {
  DqFragments *fragments = g_new0(DqFragments, 1);
  fragments->caller_verifies = caller_verifies;
  return fragments;
}

void dq_fragments_free(DqFragments *fragments) {
  dq_fragments_flush(fragments);
  for (GList *link; (link = g_queue_pop_head_link(&fragments->spare));)
    g_free(link->data);
  g_clear_pointer(&fragments->history, dq_fragment_history_free);
  g_free(fragments);
}

static void retire(DqFragments *fragments, Datagram *datagram) {
  g_queue_unlink(&fragments->open, &datagram->link);
  g_queue_push_head_link(&fragments->spare, &datagram->link);
}

static gboolean has_only_copies(const Datagram *datagram) {
  return datagram->copies == datagram->fragments;
}

static DqPastDatagram *remember(DqFragments *fragments, const Datagram *datagram) {
  return dq_fragment_history_add(fragments->history, &datagram->key, datagram->born,
                                 datagram->born_packet, fragments->time - datagram->born);
}

/* Late copies of a finished datagram's fragments are no loss. */
static void give_up(DqFragments *fragments, Datagram *datagram) {
  if (!has_only_copies(datagram)) {
    fragments->lost++;
    remember(fragments, datagram);
  }
  retire(fragments, datagram);
}

/* Time may also jump back, in captures that were joined together. */
static gboolean is_long_ago(const DqFragments *fragments, gint64 time, guint64 packet) {
  return ABS(fragments->time - time) > LIFETIME || fragments->packets - packet > LIFETIME_PACKETS;
}

static gboolean has_expired(const DqFragments *fragments, const Datagram *datagram) {
  return is_long_ago(fragments, datagram->born, datagram->born_packet);
}

void dq_fragments_tick(DqFragments *fragments, gint64 time) {
  fragments->time = time;
  fragments->packets++;
  while (fragments->open.head && has_expired(fragments, fragments->open.head->data))
    give_up(fragments, fragments->open.head->data);
}

void dq_fragments_review(DqFragments *fragments, gint64 now, gboolean last) {
  for (GList *link = fragments->open.head, *next; link; link = next) {
    Datagram *datagram = link->data;
    next = link->next;
    datagram->noticed = datagram->noticed ? datagram->noticed : now;
    if (now - datagram->noticed > (last ? IN_FLIGHT : LIFETIME))
      give_up(fragments, datagram);
    else if (last)
      retire(fragments, datagram);
  }
}

gboolean dq_fragments_wait(const DqFragments *fragments) {
  return fragments->open.head != NULL;
}

void dq_fragments_flush(DqFragments *fragments) {
  while (fragments->open.head)
    give_up(fragments, fragments->open.head->data);
}

guint dq_fragments_take_lost(DqFragments *fragments) {
  guint lost = fragments->lost;
  fragments->lost = 0;
  return lost;
}

static Datagram *find(DqFragments *fragments, const Key *key) {
  for (GList *link = fragments->open.tail; link; link = link->prev)
    if (memcmp(&((Datagram *)link->data)->key, key, sizeof *key) == 0)
      return link->data;
  return NULL;
}

static Datagram *begin(DqFragments *fragments, const Key *key) {
  if (fragments->open.length == MAX_DATAGRAMS)
    give_up(fragments, fragments->open.head->data);
  GList *spare = g_queue_pop_head_link(&fragments->spare);
  Datagram *datagram = spare ? spare->data : g_new(Datagram, 1);
  memset(datagram, 0, offsetof(Datagram, bytes));
  datagram->link.data = datagram;
  datagram->key = *key;
  datagram->born = fragments->time;
  datagram->born_packet = fragments->packets;
  g_queue_push_tail_link(&fragments->open, &datagram->link);
  return datagram;
}

typedef enum { FITS, REPEATS, CONFLICTS } Fit;

static Fit try_fit(const Datagram *datagram, const guint8 *data, const DqParsed *parsed) {
  guint start = parsed->fragment.offset, length = parsed->tuple.length, end = start + length;
  const guint8 *present = datagram->present + start / UNIT;
  guint units = (length + UNIT - 1) / UNIT;
  if ((datagram->total && end > datagram->total) ||
      (!parsed->fragment.more && end < datagram->reach))
    return CONFLICTS;
  if (!memchr(present, TRUE, units))
    return FITS;
  return !memchr(present, FALSE, units) && !memcmp(datagram->bytes + HEADROOM + start, data, length)
             ? REPEATS
             : CONFLICTS;
}

/* IPv6's fragment header is left out. */
static guint header_size(const DqParsed *head) {
  return head->payload - (head->ethertype == DQ_ETHERTYPE_IPV6 ? DQ_IPV6_FRAGMENT_HEADER : 0);
}

static void add_piece(DqFragments *fragments, Datagram *datagram, const Piece *piece) {
  const guint8 *frame = piece->frame;
  const DqParsed *parsed = piece->parsed;
  guint start = parsed->fragment.offset, length = parsed->tuple.length;
  dq_fragment_history_record(fragments->history, &piece->key, piece->digest);
  datagram->fragments++;
  datagram->copies += piece->is_copy;
  datagram->distance = 0;
  datagram->is_disordered |= start != datagram->received;
  datagram->is_suspect |= piece->is_suspect;
  memcpy(datagram->bytes + HEADROOM + start, frame + parsed->payload, length);
  memset(datagram->present + start / UNIT, TRUE, (length + UNIT - 1) / UNIT);
  datagram->received += length;
  datagram->reach = MAX(datagram->reach, start + length);
  if (!parsed->fragment.more)
    datagram->total = start + length;
  if (start == 0) {
    datagram->head = *parsed;
    memcpy(datagram->bytes + HEADROOM - header_size(parsed), frame, header_size(parsed));
  }
}

/* Rewrites the headers as those of a datagram that was never fragmented. */
static const guint8 *finish(Datagram *datagram, guint *size) {
  const DqParsed *head = &datagram->head;
  guint8 *frame = datagram->bytes + HEADROOM - header_size(head);
  *size = header_size(head) + datagram->total;
  if (head->ethertype == DQ_ETHERTYPE_IPV4)
    dq_write_be16(frame + head->network + 6, 0);
  else
    frame[head->fragment.protocol_at] = head->fragment.protocol;
  dq_ip_set_length(frame + head->network, *size - head->network);
  return frame;
}

/* Takes back the piece that was stored last. */
static void remove_piece(Datagram *datagram, const Piece *piece) {
  const guint length = piece->parsed->tuple.length;
  memset(datagram->present + piece->parsed->fragment.offset / UNIT, FALSE,
         (length + UNIT - 1) / UNIT);
  datagram->received -= length;
  datagram->fragments--;
  datagram->copies -= piece->is_copy;
}

/* The datagram that had this key shortly before, or NULL. */
static const DqPastDatagram *find_past(DqFragments *fragments, const Key *key) {
  const DqPastDatagram *past = dq_fragment_history_find(fragments->history, key);
  return past && !is_long_ago(fragments, past->time, past->packet) ? past : NULL;
}

static DqChecksumResult check_sum(const Datagram *datagram) {
  const guint8 *udp = datagram->bytes + HEADROOM;
  const guint8 *ip = udp - header_size(&datagram->head) + datagram->head.network;
  if (datagram->head.fragment.protocol != IPPROTO_UDP || dq_checksum_field(udp) == 0)
    return DQ_CHECKSUM_NONE;
  const guint length = CLAMP(dq_read_be16(udp + 4), DQ_UDP_HEADER, datagram->total);
  return dq_checksum_udp(ip, udp, length) == 0 ? DQ_CHECKSUM_RIGHT : DQ_CHECKSUM_WRONG;
}

/* For a datagram without a right checksum. A sender that uses an id again finishes one datagram
 * before it begins the next, so its fragments must have come in order and close together. */
static gboolean may_be_spliced(const DqFragments *fragments, const Datagram *datagram,
                               const DqPastDatagram *past, DqChecksumResult checksum) {
  if (!past)
    return datagram->most_distance > MAX_DISTANCE;
  if (datagram->is_disordered || datagram->most_distance > 0)
    return TRUE;
  if (checksum == DQ_CHECKSUM_WRONG && past->was_right)
    return !fragments->caller_verifies || datagram->copies > 0 || !past->was_in_order;
  return !datagram->copies && dq_past_datagram_is_outlasted(past, fragments->time - datagram->born);
}

/* The sender's other datagrams have been overtaken by the one that is @joined. */
static void add_distance(DqFragments *fragments, const Datagram *joined) {
  for (GList *link = fragments->open.head, *next; link; link = next) {
    Datagram *datagram = link->data;
    next = link->next;
    if (memcmp(&datagram->key, &joined->key, offsetof(Key, id)) != 0)
      continue;
    datagram->distance += joined->fragments;
    datagram->most_distance = MAX(datagram->most_distance, datagram->distance);
    if (has_only_copies(datagram) && datagram->distance > MAX_DISTANCE)
      retire(fragments, datagram);
  }
}

/* Discards a datagram that may be spliced. The piece that completed it most likely belongs to the
 * next datagram, so it begins a new one. */
static void refuse(DqFragments *fragments, Datagram *datagram, Piece piece, gboolean is_reused) {
  if (piece.is_copy && !has_only_copies(datagram)) {
    remove_piece(datagram, &piece);
    return;
  }
  piece.is_copy |= !is_reused;
  if (datagram->copies)
    retire(fragments, datagram);
  else
    give_up(fragments, datagram);
  add_piece(fragments, begin(fragments, &piece.key), &piece);
}

/* If @doubted turns out to be spliced, a part of it belongs to the next datagram, and is kept for
 * that: the first fragment if that came last, or else all but the last. The part is marked as
 * copies, so that no loss is counted if nothing more comes. */
static void keep_true_part(DqFragments *fragments, const Datagram *doubted, Piece last) {
  Datagram *part = begin(fragments, &last.key);
  if (last.parsed->fragment.offset == 0) {
    add_piece(fragments, part, &last);
  } else {
    const gsize start = offsetof(Datagram, fragments);
    memcpy((guint8 *)part + start, (const guint8 *)doubted + start, sizeof *part - start);
    remove_piece(part, &last);
  }
  part->copies = part->fragments;
}

static void complete(DqFragments *fragments, Datagram *datagram, Piece piece,
                     DqChecksumResult checksum, DqJoined *joined) {
  const DqPastDatagram *before = find_past(fragments, &piece.key);
  const gboolean is_new = !has_only_copies(datagram), is_right = checksum == DQ_CHECKSUM_RIGHT;
  const gboolean is_reversed = piece.parsed->fragment.offset == 0;
  const gboolean ends_with_copy = piece.is_copy && before && !before->had_copies;
  *joined = (DqJoined){.is_right = is_right,
                       .is_unprotected = before && is_new && checksum == DQ_CHECKSUM_NONE,
                       .is_suspect = datagram->is_suspect};
  if (!is_right && is_new && (is_reversed || ends_with_copy || datagram->is_contested))
    joined->doubt = dq_fragment_history_doubt(fragments->history, &piece.key, is_reversed);

  DqPastDatagram *past = remember(fragments, datagram);
  past->was_right |= is_right;
  past->was_in_order = !datagram->is_disordered;
  past->had_copies = datagram->copies > 0;
  g_queue_unlink(&fragments->open, &datagram->link);
  add_distance(fragments, datagram);
  if (joined->doubt && !datagram->is_contested)
    keep_true_part(fragments, datagram, piece);
  g_queue_push_head_link(&fragments->spare, &datagram->link);
  joined->frame = finish(datagram, &joined->size);
}

/* Whether the datagram holds only late copies of the last one's final fragments. A new datagram
 * must not be joined to those. */
static gboolean is_leftover(DqFragments *fragments, const Datagram *datagram, const Piece *piece) {
  const DqPastDatagram *past = find_past(fragments, &piece->key);
  return !piece->is_copy && has_only_copies(datagram) && datagram->is_disordered && past &&
         past->was_in_order;
}

/* The datagram that takes @piece, or NULL if that has it already. */
static Datagram *choose_datagram(DqFragments *fragments, const Piece *piece) {
  Datagram *datagram = find(fragments, &piece->key);
  if (!datagram)
    return begin(fragments, &piece->key);
  const Fit fit = has_expired(fragments, datagram) || is_leftover(fragments, datagram, piece)
                      ? CONFLICTS
                      : try_fit(datagram, piece->frame + piece->parsed->payload, piece->parsed);
  if (fit != CONFLICTS)
    return fit == FITS ? datagram : NULL;
  /* A late copy is no reason to give up the datagram that has begun since. */
  if (piece->is_copy && !has_only_copies(datagram) && piece->parsed->fragment.offset > 0)
    return NULL;
  const gboolean is_contested = !has_only_copies(datagram) && !has_expired(fragments, datagram);
  give_up(fragments, datagram);
  datagram = begin(fragments, &piece->key);
  datagram->is_contested = is_contested;
  return datagram;
}

/* Hashes a fragment. Unlike a checksum, the hash changes when blocks of the data change places. */
static guint64 digest(const guint8 *data, const DqParsed *parsed) {
  const guint length = parsed->tuple.length, block = 8 * DQ_CHECKSUM_BLOCK;
  guint64 digest = (guint64)parsed->fragment.offset << 32 | length;
  for (guint at = 0; at < length; at += block)
    digest = digest * 0x9E3779B97F4A7C15 + dq_checksum_add(0, data + at, MIN(length - at, block));
  return digest;
}

gboolean dq_fragments_add(DqFragments *fragments, const guint8 *frame, const DqParsed *parsed,
                          gboolean is_suspect, DqJoined *joined) {
  Piece piece = {.frame = frame,
                 .parsed = parsed,
                 .key = {.source = parsed->tuple.source,
                         .destination = parsed->tuple.destination,
                         .id = parsed->fragment.id,
                         .is_gre = parsed->fragment.protocol == IPPROTO_GRE},
                 .digest = digest(frame + parsed->payload, parsed),
                 .is_suspect = is_suspect};
  if (!fragments->history)
    fragments->history = dq_fragment_history_new();
  piece.is_copy = find_past(fragments, &piece.key) &&
                  dq_fragment_history_is_copy(fragments->history, &piece.key, piece.digest);
  if (!piece.is_copy)
    dq_fragment_history_settle(fragments->history, &piece.key, parsed->fragment.offset == 0);
  Datagram *datagram = choose_datagram(fragments, &piece);
  if (!datagram)
    return FALSE;
  add_piece(fragments, datagram, &piece);
  if (datagram->received != datagram->total)
    return FALSE;

  const DqPastDatagram *past = find_past(fragments, &piece.key);
  const DqChecksumResult checksum = check_sum(datagram);
  if (checksum != DQ_CHECKSUM_RIGHT && may_be_spliced(fragments, datagram, past, checksum)) {
    refuse(fragments, datagram, piece, past != NULL);
    return FALSE;
  }
  complete(fragments, datagram, piece, checksum, joined);
  return TRUE;
}
