/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tools/inspect/suggest.h"

#define OTHER_COUNTERS 3
#define SHORTER_SIZES 2
#define LONGEST_STATUS 256

typedef struct {
  const Flow *flow;
  const Excerpt *excerpt;
  GPtrArray *flows; /* Only @flow. */
  GArray *packets;  /* Of DqSeenPacket. */
} Search;

/* A line that has been tried. */
typedef struct {
  Line line;
  char *properties;
  Trial trial;
  guint packets; /* Of its sizes. */
} Attempt;

static void clear_attempt(Attempt *attempt) {
  g_clear_pointer(&attempt->properties, g_free);
  trial_clear(&attempt->trial);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attempt, clear_attempt)

static void replace(Attempt *best, Attempt *with) {
  clear_attempt(best);
  *best = *with;
  *with = (Attempt){0};
}

static guint count_within(const Search *self, DqRange sizes, guint64 *bytes) {
  guint count = 0;
  for (guint i = 0; i < self->packets->len; i++) {
    const guint length = g_array_index(self->packets, DqSeenPacket, i).length;
    count += dq_range_holds(sizes, length);
    *bytes += dq_range_holds(sizes, length) ? length : 0;
  }
  return count;
}

static Attempt try_line(const Search *self, const Order *order, Line line) {
  Attempt attempt = {.line = line,
                     .properties = write_properties(&line, order, self->flow),
                     .packets = count_within(self, line.sizes, &(guint64){0})};
  g_autofree char *text = g_strdup_printf("daqirisrc segment-size=%u ! cudareorder%s ! fakesink",
                                          self->flow->segment_size, attempt.properties);
  if (self->packets->len)
    attempt.trial = trial_run(text, NULL, self->excerpt, self->flows);
  else
    attempt.trial.failure = g_strdup("No whole packet of this flow was kept.");
  return attempt;
}

/* Whether it is surely a counter, in which a gap of any likely length would show. */
static gboolean counts_packets(const Counter *counter) {
  return counter->step == 1 && counter->number.field.width >= 16 && !counter->modulus;
}

/* Arrival order keeps every packet, with no hole or break. A real counter shows some of those, but
 * bytes that only look like one show them all the time. So the less sure a counter is, the fewer it
 * may show. */
static gboolean is_good(const Attempt *attempt) {
  const Trial *trial = &attempt->trial;
  const Counter *counter = attempt->line.counter;
  if (!counter || !trial_keeps(trial, attempt->packets, attempt->packets / 1000))
    return FALSE;
  if (counts_packets(counter))
    return trial->breaks <= trial->placed / 100 + (trial->missing * 4 <= trial->placed) &&
           (trial->missing < trial->placed || (counter->gaps + 1) * 10 <= counter->values);
  return trial->breaks <= trial->placed / 1000 &&
         trial->missing * (counter->number.field.width > 8 ? 1 : 20) <= trial->placed;
}

/* The best line for packets of these @sizes with one of the counters of @order. */
static Attempt try_counters(const Search *self, const Order *order, DqRange sizes, guint header) {
  Line line = {.sizes = sizes,
               .counter = order->counter,
               .has_lanes = cycle_exists(&order->lane),
               .header = header};
  Attempt best = try_line(self, order, line);
  for (guint i = 0, tried = 0; i < order->counters->len && tried < OTHER_COUNTERS; i++) {
    line.counter = &g_array_index(order->counters, Counter, i);
    if (!best.trial.has_begun || (is_good(&best) && !best.trial.loss))
      break;
    if (line.counter == order->counter || line.counter->most_repeats > 1 ||
        (is_good(&best) && !counts_packets(line.counter)))
      continue;
    tried++;
    g_auto(Attempt) other = try_line(self, order, line);
    if (is_good(&other) && (!other.trial.loss || (!is_good(&best) && counts_packets(line.counter))))
      replace(&best, &other);
  }
  return best;
}

static gboolean has_shared_counter(const Order *order) {
  return order->counter && !order->lanes_differ;
}

/* A long capture may end with a short packet, which no trial reaches. This tells whether @wider
 * takes a size that @narrower does not, and whose first packet carried the count on. */
static gboolean adds_later_data(const Flow *flow, const Line *wider, const Line *narrower) {
  const DqField field = wider->counter->number.field;
  for (guint i = 0; i < flow->sizes->len; i++) {
    const Size *size = &g_array_index(flow->sizes, Size, i);
    const guint64 advance =
        dq_field_read(field, (DqFieldView){.base = size->head, .end = SHORT_HEAD}) -
        dq_field_read(field, (DqFieldView){.base = size->head_before, .end = SHORT_HEAD});
    if (dq_range_holds(wider->sizes, size->length) &&
        !dq_range_holds(narrower->sizes, size->length) &&
        (double)(advance & dq_field_max(field)) == wider->counter->step)
      return TRUE;
  }
  return FALSE;
}

/* Packets of other sizes are data if the counter places them too, and shows no more loss for it. */
static gboolean try_wider(const Search *self, const Order *order, DqRange sizes, guint header,
                          Attempt *best) {
  if (!has_shared_counter(order))
    return FALSE;
  g_auto(Attempt) wider = try_counters(self, order, sizes, header);
  if (!is_good(&wider))
    return FALSE;
  const gboolean adds_data =
      wider.trial.placed > best->trial.placed ||
      (wider.packets == best->packets && adds_later_data(self->flow, &wider.line, &best->line));
  if (is_good(best) && (!adds_data || wider.trial.missing > best->trial.missing ||
                        wider.trial.breaks > best->trial.breaks))
    return FALSE;
  replace(best, &wider);
  return TRUE;
}

/* The ranges of sizes that may all be data, with the widest first. */
static guint list_ranges(const Flow *flow, DqRange usual, guint header,
                         DqRange ranges[1 + SHORTER_SIZES]) {
  guint count = 0;
  ranges[0] = (DqRange){.first = MAX(flow->least_length, header + 1), .last = flow->most_length};
  count += ranges[0].first < usual.first || ranges[0].last > usual.last;
  for (guint i = MIN(flow->sizes->len - 1, SHORTER_SIZES); i > 0; i--) {
    const DqRange range = {.first = g_array_index(flow->sizes, Size, i).length, .last = usual.last};
    if (range.first < usual.first && range.first > header &&
        memcmp(&range, ranges, sizeof range) != 0)
      ranges[count++] = range;
  }
  return count;
}

static void widen(const Search *self, Order *order, Attempt *best) {
  const guint header = best->line.header;
  DqRange ranges[1 + SHORTER_SIZES];
  const guint count = list_ranges(self->flow, order->sizes, header, ranges);
  for (guint i = 0; i < count; i++) {
    g_auto(Order) wide = {0};
    order_find(&wide, self->flow, ranges[i]);
    const guint guess = order->counter || !wide.counter ? header : guess_header(&wide);
    if (try_wider(self, &wide, ranges[i], guess, best)) {
      order_clear(order);
      *order = wide;
      wide = (Order){0};
      return;
    }
    if (try_wider(self, order, ranges[i], header, best))
      return;
  }
}

/* Whether it leaves out only what may be a sensor's status packets, which are few and small beside
 * its data. */
static gboolean takes_all_data(const Search *self, const Attempt *attempt) {
  const DqRange sizes = attempt->line.sizes;
  guint64 kept = 0, all = 0, large = 0;
  for (guint i = 0; i < self->packets->len; i++) {
    const guint length = g_array_index(self->packets, DqSeenPacket, i).length;
    large += !dq_range_holds(sizes, length) && length > MAX(LONGEST_STATUS, sizes.last / 4);
  }
  count_within(self, sizes, &kept);
  count_within(self, (DqRange){.last = G_MAXUINT64}, &all);
  return 10 * kept >= 9 * all && large <= self->packets->len / 1000;
}

static char *explain_rejection(const Attempt *attempt) {
  const Trial *trial = &attempt->trial;
  if (trial->failure)
    return g_strdup_printf("fails: %s", trial->failure);
  if (is_good(attempt))
    return g_strdup("cannot place the packets of other sizes, which seem to be data.");
  return g_strdup_printf("places %lu of %u packets%s%s.", trial->placed, attempt->packets,
                         trial->loss ? ", with loss: " : "", trial->loss ? trial->loss : "");
}

static Attempt try_arrival_order(const Search *self, const Order *order) {
  const Flow *flow = self->flow;
  Line line = {.sizes = {.first = MIN(MAX(flow->least_length, 1), flow->most_length),
                         .last = flow->most_length},
               .has_lanes = order->lanes_differ};
  Attempt attempt = try_line(self, order, line);
  if (!line.has_lanes || !attempt.trial.has_begun ||
      (trial_keeps(&attempt.trial, attempt.packets, 0) && !attempt.trial.loss))
    return attempt;
  clear_attempt(&attempt);
  line.has_lanes = FALSE;
  return try_line(self, order, line);
}

static guint64 count_outside(const Flow *flow, DqRange sizes) {
  guint64 count = 0;
  for (guint i = 0; i < flow->sizes->len; i++) {
    const Size *size = &g_array_index(flow->sizes, Size, i);
    count += dq_range_holds(sizes, size->length) ? 0 : size->packets;
  }
  return count;
}

void suggestion_find(Suggestion *suggestion, const Flow *flow, const Excerpt *excerpt) {
  g_autoptr(GPtrArray) flows = g_ptr_array_new();
  g_ptr_array_add(flows, (gpointer)flow);
  g_autoptr(GArray) packets = excerpt_list(excerpt, flows);
  const Search search = {.flow = flow, .excerpt = excerpt, .flows = flows, .packets = packets};
  const guint usual = g_array_index(flow->sizes, Size, 0).length;
  Order *order = &suggestion->order;
  Attempt best = {0};
  order_find(order, flow, (DqRange){.first = usual, .last = usual});
  if (has_shared_counter(order))
    best = try_counters(&search, order, order->sizes, guess_header(order));
  const gboolean is_untried = best.properties && !best.trial.has_begun;
  if (!is_untried)
    widen(&search, order, &best);
  if (!is_untried && !(is_good(&best) && takes_all_data(&search, &best))) {
    suggestion->rejected = best.properties ? explain_rejection(&best) : NULL;
    clear_attempt(&best);
    best = try_arrival_order(&search, order);
  }
  suggestion->line = best.line;
  suggestion->properties = best.properties;
  suggestion->trial = best.trial;
  suggestion->packets = packets->len;
  suggestion->other_sizes = MAX(packets->len - best.packets, count_outside(flow, best.line.sizes));
}

void suggestion_clear(Suggestion *suggestion) {
  order_clear(&suggestion->order);
  trial_clear(&suggestion->trial);
  g_clear_pointer(&suggestion->properties, g_free);
  g_clear_pointer(&suggestion->rejected, g_free);
}
