/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* All three stages of reordering. The input picks settings, and then has steps
 * that change a header and send it. It runs with the fast path and without. */
#include "fuzz.h"
#include "reorder/reorder.h"
#include "reorder/sequencer-state.h"

#define MOST_PACKETS 1024

typedef struct __attribute__((packed)) {
  guint64 sequence, frame;
  guint8 lane, extra, kind;
} Header;

typedef struct {
  DqReorderSettings settings;
  DqReport report;
  DqReorder *reorder;
  DqBurst *burst;
  gboolean has_failed;

  Header header, sent[MOST_PACKETS];
  guint size, count, packets, ends, sender, input, inputs;
  gint64 time;

  guint undelivered[MOST_PACKETS], undelivered_bytes[MOST_PACKETS];

  guint64 last_index, frames, slots, filled, setbacks;
  GByteArray *history; /* All that came out. */
} Run;

/* The linker sends the calls of the fast paths here. */
guint __real_dq_fast_frames(const DqSequencer *sequencer);
guint __wrap_dq_fast_frames(const DqSequencer *sequencer);
gboolean __real_dq_sequencer_take_tile(DqSequencer *sequencer, const DqSummarized *summarized);
gboolean __wrap_dq_sequencer_take_tile(DqSequencer *sequencer, const DqSummarized *summarized);
static gboolean may_be_fast;

gboolean __wrap_dq_sequencer_take_tile(DqSequencer *sequencer, const DqSummarized *summarized) {
  return may_be_fast && __real_dq_sequencer_take_tile(sequencer, summarized);
}

guint __wrap_dq_fast_frames(const DqSequencer *sequencer) {
  return may_be_fast ? __real_dq_fast_frames(sequencer) : 0;
}

static void take_fields(Input *input, DqReorderSettings *settings) {
  static char *const sequences[] = {"u8@0",
                                    "u16le@0",
                                    "u32le@0",
                                    "u64le@0",
                                    NULL,
                                    "u8@0.0-3",
                                    "u8@1*200+u8@0",
                                    "u48le@0",
                                    "u16le@0*3",
                                    "u8@0.0-0",
                                    "u64le@0*65536+u16le@8"};
  static char *const steps[] = {
      NULL, "2", "125/3", "1/2", "4294967295/4294967294", "18446744073709551615/4294967291"};
  static char *const frames[] = {NULL, "u8@8", "u64le@8", "u8@8.0-1", "u32le@8"};
  static char *const lanes[] = {NULL, "0-1", "2,0,7", "0"};
  static char *const shards[] = {NULL, "0/2", "2/3"};
  static const guint64 moduli[] = {0, 2, 12, 100, 1000, G_MAXUINT64};
  const guint flags = take_number(input, 1);
  settings->sequence = TAKE_ONE_OF(input, sequences);
  settings->sequence_step = TAKE_ONE_OF(input, steps);
  settings->sequence_modulus = TAKE_ONE_OF(input, moduli);
  settings->frame = TAKE_ONE_OF(input, frames);
  settings->lanes = TAKE_ONE_OF(input, lanes);
  settings->shard = TAKE_ONE_OF(input, shards);
  settings->lane = settings->lanes ? "u8@16" : NULL;
  settings->byte_offset =
      flags & 1 && settings->frame ? g_steal_pointer(&settings->sequence) : NULL;
  settings->header_length = flags & 2 ? "u8@17" : NULL;
  settings->match = flags & 4 ? "u8@18=0" : NULL;
  settings->sequence_base = flags & 8 ? 3 : 0;
  settings->time = flags & 16 && !settings->frame ? "u16le@8" : NULL;
  settings->sparse = flags >> 5 & 1;
  settings->packet_count = flags & 64 ? "u8@0" : NULL;
  settings->sequence_step = flags & 128 ? "auto" : settings->sequence_step;
}

/* Offsets stay even, so that any two bytes of a frame name their packet. */
static void take_extensions(Input *input, DqReorderSettings *settings) {
  static char *const offsets[] = {"u8@0*2", "u16le@0*6+2", "u64le@0*2"};
  static char *const steps[] = {NULL, NULL, "auto", "7", "5/2"};
  const guint flags = take_number(input, 1);
  settings->frame_step = settings->frame ? TAKE_ONE_OF(input, steps) : NULL;
  if (flags & 1 || (settings->byte_offset && !settings->payload_size)) {
    settings->byte_offset = TAKE_ONE_OF(input, offsets);
    settings->sequence = settings->sequence_step = NULL;
    settings->sequence_modulus = settings->sequence_base = 0;
  }
  settings->short_packets = flags & 2 ? DQ_SHORT_KEEP : DQ_SHORT_MALFORMED;
  settings->input_format = flags & 4 ? "u16le" : NULL;
  settings->output_format = flags & 4 ? "u16" : NULL;
  settings->time = flags & 8 ? "u16le@8" : settings->time;
  settings->time_unit = flags & 8 ? "1/3" : NULL;
  settings->keep = flags & 16 ? "a:u8@0,b:pad" : NULL;
  settings->context_match = flags & 32 ? "u8@18=1" : NULL;
  settings->frequency_from = settings->sample_rate_from = flags & 32 ? "u8@17" : NULL;
  settings->num_frames = flags & 64 ? 5 : 0;
}

static DqReorderSettings take_settings(Input *input) {
  DqReorderSettings settings = {
      .payload_offset = sizeof(Header), .scale = 1, .channels = 1, .backend = DQ_BACKEND_CPU};
  take_fields(input, &settings);
  const guint flags = take_number(input, 1);
  const guint lanes = settings.lanes && settings.lanes[1] ? 2 + (settings.lanes[0] == '2') : 1;
  settings.packets_per_frame = 1 + take_number(input, 1) % 70;
  settings.window = flags & 64 ? 0 : 1 + take_number(input, 1) % 9;
  settings.max_gap = take_number(input, 1) % 20;
  settings.resync_after = flags & 128 ? 0 : 1 + take_number(input, 1) % 70;
  settings.origin = flags & 1;
  settings.lane_layout = flags >> 1 & 1;
  settings.incomplete = flags >> 2 & 1;
  settings.payload_size = flags & 8 ? 0 : 6;
  settings.first_size = flags & 16 ? 4 : 0;
  if (flags & 32)
    settings.frame_size = (6UL * settings.packets_per_frame - (flags & 16 ? 6 : 4)) * lanes;
  take_extensions(input, &settings);
  return settings;
}

/* Where the settings leave no doubt about a packet's place. */
static void check_place(const Run *run, const Header *header, guint place, guint lane) {
  const DqReorderSettings *settings = &run->settings;
  const guint places = settings->packets_per_frame;
  if (g_strcmp0(settings->lanes, "0-1") == 0)
    g_assert_cmpuint(header->lane, ==, lane);
  if (g_strcmp0(settings->sequence, "u8@0") != 0 || settings->sequence_step ||
      settings->sequence_base || settings->sequence_modulus)
    return;
  if (settings->frame)
    g_assert_cmpuint(header->sequence % 256, ==, place);
  else if (settings->origin == DQ_ORIGIN_ZERO && 256 % places == 0)
    g_assert_cmpuint(header->sequence % places, ==, place);
}

/* A packet's samples are its number from 1, over and over. */
static void check_slot(Run *run, const DqFrame *frame, guint place, guint lane) {
  const DqLayout *layout = dq_reorder_layout(run->reorder);
  const guint8 *bytes = frame->data + dq_layout_offset(layout, place, lane);
  const guint size = layout->out_size[dq_layout_kind(layout, place)];
  const guint number = bytes[0] | bytes[1] << 8;
  g_assert(memcmp(bytes, bytes + 2, size - 2) == 0);
  g_assert(dq_frame_info_has(frame->info, dq_layout_slot(layout, place, lane)) == (number != 0));
  if (!number)
    return;
  g_assert(number <= run->count && run->undelivered[number - 1]);
  run->undelivered[number - 1]--;
  run->filled++;
  check_place(run, &run->sent[number - 1], place, lane);
}

static gboolean has_fine_masks(const DqReorderSettings *settings) {
  return settings->short_packets == DQ_SHORT_KEEP ||
         (settings->byte_offset && !(settings->frame && settings->payload_size));
}

static void check_bytes(Run *run, const DqFrame *frame) {
  g_autoptr(GArray) holes = dq_validity_get_holes(frame);
  g_array_append_val(holes, ((DqHole){.offset = frame->size, .size = 1}));
  const DqHole *hole = (const DqHole *)holes->data;
  g_assert(dq_frame_type_has_slots(frame->type, frame->info->slots));
  for (gsize at = 0; at < frame->size; at += 2) {
    const guint number = frame->data[at] | frame->data[at + 1] << 8;
    hole += at >= hole->offset + hole->size;
    g_assert((at >= hole->offset) == (number == 0));
    g_assert(!number || (number <= run->count && run->undelivered_bytes[number - 1]));
    if (number)
      run->undelivered_bytes[number - 1] -= 2;
  }
}

static gboolean deliver(DqFrame *frame, gpointer data) {
  Run *run = data;
  const DqLayout *layout = dq_reorder_layout(run->reorder);
  const DqFrameInfo *info = frame->info;
  const guint shards = run->settings.shard ? run->settings.shard[2] - '0' : 1;
  check_mask(info);
  run->slots += info->slots;
  /* A frame that has waited for context may be older than the layout. */
  if (has_fine_masks(&run->settings) || run->settings.context_match)
    check_bytes(run, frame);
  else
    for (guint slot = 0; slot < layout->slots; slot++)
      check_slot(run, frame, slot / layout->lanes, slot % layout->lanes);
  g_assert(info->discont || (run->frames && info->index == run->last_index + shards));
  run->setbacks += run->frames++ && (gint64)(info->index - run->last_index) <= 0;
  run->last_index = info->index;
  g_byte_array_append(run->history, (const guint8 *)info, offsetof(DqFrameInfo, retunes));
  g_byte_array_append(run->history, (const guint8 *)info->mask,
                      dq_frame_info_size(info) - sizeof *info);
  g_byte_array_append(run->history, frame->data, frame->size);
  dq_frame_clear(frame);
  return TRUE;
}

static void conclude(Run *run, DqStatus status, GError **error) {
  const DqSnapshot seen = dq_report_read(&run->report);
  guint64 fates = 0;
  g_assert(status != DQ_END || run->frames == 5 || run->settings.incomplete == DQ_INCOMPLETE_DROP);
  run->has_failed = status == DQ_END || !check_outcome(status == DQ_OK, error);
  for (guint counter = DQ_REORDER_PLACED; counter <= DQ_REORDER_MALFORMED; counter++)
    fates += seen.counters[counter];
  g_assert_cmpuint(seen.counters[DQ_REORDER_PACKETS], ==, fates);
  g_assert(run->has_failed || fates + seen.counters[DQ_REORDER_HELD] == run->packets);
  /* After num-frames, the fast path may have taken more packets of frames that nobody wants. */
  const gsize first = status == DQ_END ? DQ_REORDER_PLACED + 1 : 0,
              end = DQ_REORDER_HELD + (status != DQ_END);
  g_byte_array_append(run->history, (const guint8 *)(seen.counters + first),
                      (end - first) * sizeof *seen.counters);
}

/* Its packets are freed, so the sequencer must have copied those that it holds. */
static void push(Run *run) {
  GError *error = NULL;
  if (!run->has_failed && run->burst->count)
    conclude(run, dq_reorder_push(run->reorder, run->input, run->burst, NULL, &error), &error);
  while (run->burst->count)
    g_free((gpointer)run->burst->packets[--run->burst->count].data);
}

static void idle(Run *run, DqIdle how) {
  GError *error = NULL;
  push(run);
  if (!run->has_failed)
    conclude(run, dq_reorder_idle(run->reorder, how, &error), &error);
}

static void end(Run *run) {
  GError *error = NULL;
  push(run);
  run->ends++;
  if (!run->has_failed)
    conclude(run, dq_reorder_end(run->reorder, &error), &error);
}

/* The input that gave the last packets may end, or the silent ones be given up. */
static void change_input(Run *run, guint choice) {
  GError *error = NULL;
  push(run);
  if (!run->has_failed && choice % 8 == 1)
    conclude(run, dq_reorder_end_input(run->reorder, run->input, &error), &error);
  if (!run->has_failed && choice % 8 == 2)
    conclude(run, dq_reorder_skip_silent(run->reorder, &error), &error);
  run->input = choice / 8 % run->inputs;
}

/* Changes who sends, or when. */
static void change_circumstances(Run *run, guint amount, int change) {
  if (amount % 4 == 0)
    run->sender = change & 3;
  else if (amount % 4 == 1)
    run->time += (gint64)change * (1000L << amount / 4 * 3);
  else if (amount % 4 == 2)
    run->size = amount / 4 % 5 * 2;
  else
    change_input(run, change);
}

static void add_packet(Run *run, guint index) {
  const guint length = sizeof(Header) + run->size;
  guint8 *bytes = g_malloc(length);
  *(Header *)bytes = run->sent[index];
  for (guint i = 0; i < run->size; i++)
    bytes[sizeof(Header) + i] = (index + 1) >> i % 2 * 8;
  run->undelivered[index]++;
  run->undelivered_bytes[index] += run->size;
  run->packets++;
  run->time += 1000;
  dq_burst_add(
      run->burst,
      (DqPacket){.data = bytes, .time = run->time, .length = length, .sender = run->sender});
}

static void send_packet(Run *run) {
  if (run->packets == MOST_PACKETS)
    return;
  run->header.extra &= ~1;
  run->sent[run->count] = run->header;
  add_packet(run, run->count++);
}

/* Sends copies of earlier packets. */
static void send_again(Run *run, guint count, guint back) {
  for (guint i = run->count - MIN(back % 128, run->count);
       count-- && i < run->count && run->packets < MOST_PACKETS; i++)
    add_packet(run, i);
}

static void take_step(Run *run, Input *input) {
  const guint step = take_number(input, 1), amount = step / 8;
  const int change = (int)(take_number(input, 1) ^ 128) - 128;
  switch (step % 8) {
  case 0:
    for (guint i = 0; i <= amount; i++, run->header.sequence += change)
      send_packet(run);
    break;
  case 1: run->header.sequence += (guint64)change << 2 * amount; break;
  case 2:
    run->header.frame += (guint64)change << 2 * amount;
    run->header.sequence = 0;
    break;
  case 3: ((guint8 *)&run->header)[amount % sizeof(Header)] = change; break;
  case 4:
    for (run->header.lane = 0; run->header.lane <= amount % 8; run->header.lane++)
      send_packet(run);
    run->header.lane = 0;
    run->header.sequence += change;
    break;
  case 5: change_circumstances(run, amount, change); break;
  case 6: send_again(run, amount, change); break;
  default: amount ? idle(run, amount % 3) : end(run);
  }
}

static void check_totals(Run *run) {
  const DqSnapshot seen = dq_report_read(&run->report);
  const guint64 *counters = seen.counters;
  g_assert_cmpuint(counters[DQ_REORDER_HELD], ==, 0);
  g_assert_cmpuint(counters[DQ_REORDER_FRAMES], ==, run->frames);
  g_assert_cmpuint(counters[DQ_REORDER_EDGE], <=, counters[DQ_REORDER_MISSING]);
  g_assert_cmpuint(run->setbacks, <, counters[DQ_REORDER_RESYNCS] + run->ends);
  if (run->settings.incomplete == DQ_INCOMPLETE_DROP || !run->frames ||
      has_fine_masks(&run->settings) || run->settings.context_match)
    return;
  g_assert_cmpuint(counters[DQ_REORDER_PLACED], ==, run->filled);
  /* Slots that a break leaves out are missing too. */
  g_assert_cmpuint(run->filled + counters[DQ_REORDER_MISSING], >=, run->slots);
  g_assert(counters[DQ_REORDER_RESYNCS] ||
           run->filled + counters[DQ_REORDER_MISSING] == run->slots);
}

static GBytes *run_once(Input input, gboolean is_fast) {
  g_autofree Run *run = g_new0(Run, 1);
  g_autoptr(DqBurst) burst = dq_burst_new(MOST_PACKETS);
  run->burst = burst;
  GError *error = NULL;
  may_be_fast = is_fast;
  run->settings = take_settings(&input);
  run->size = 6;
  run->history = g_byte_array_new();
  report_init(&run->report);
  run->reorder = dq_reorder_new(&run->settings, &run->report, NULL, deliver, run, &error);
  run->has_failed = !check_outcome(run->reorder != NULL, &error);
  const guint kind = take_number(&input, 1);
  run->inputs = 1 + kind % 3;
  for (guint i = 0; !run->has_failed && i < run->inputs; i++)
    dq_reorder_add_input(run->reorder, i, kind >> (3 + i) & 1);
  while (input.left && !run->has_failed)
    take_step(run, &input);
  end(run);
  if (!run->has_failed)
    check_totals(run);
  g_clear_pointer(&run->reorder, dq_reorder_free);
  dq_report_clear(&run->report);
  return g_byte_array_free_to_bytes(run->history);
}

void fuzz_tracker(Input *input) {
  g_autoptr(GBytes) general = run_once(*input, FALSE), fast = run_once(*input, TRUE);
  g_assert(g_bytes_equal(general, fast));
}
