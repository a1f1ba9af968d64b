/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What `inspect` prints. */
#include "tools/commands.h"

#include "packet/parse.h"
#include "tools/inspect/formats.h"
#include "tools/inspect/recording.h"
#include "tools/inspect/suggest.h"
#include "tools/units.h"

#include <stdio.h>

#define SHOWN_FLOWS 32
#define SHOWN_SIZES 6
#define SHOWN_COUNTERS 8

static void print_endpoint(const DqAddress *address, guint port) {
  printf(dq_address_is_ipv4(address) ? "%s:%u" : "[%s]:%u", dq_address_text(address).text, port);
}

static void print_title(const Flow *flow, guint number) {
  const DqTuple *tuple = &flow->tuple;
  printf("\nFlow %u: ", number);
  if (tuple->kind == DQ_KIND_UDP) {
    print_endpoint(&tuple->source, tuple->source_port);
    fputs(" to ", stdout);
    print_endpoint(&tuple->destination, tuple->destination_port);
  } else if (tuple->kind == DQ_KIND_ECPRI) {
    printf("eCPRI of type %u", tuple->ecpri_type);
  } else {
    fputs("all that came to the socket", stdout);
  }
  if (tuple->vlan != DQ_UNTAGGED)
    printf(", VLAN %u", tuple->vlan);
  if (flow->tunnel)
    printf(", inside %s", tunnel_name(flow->tunnel));
  putchar('\n');
}

static void print_traffic(const Flow *flow) {
  const double seconds = (double)(flow->last_time - flow->first_time) / DQ_SECOND;
  printf("  packets    %lu, with %s of payload\n", flow->packets,
         quantity((double)flow->bytes, "B").text);
  if (seconds > 0) {
    const double rate = (double)(flow->packets - 1) / seconds;
    printf("  rate       %s, %s, over %.3g s\n",
           quantity(rate * 8 * (double)flow->bytes / (double)flow->packets, "b/s").text,
           quantity(rate, "pps").text, seconds);
  }
  fputs("  sizes     ", stdout);
  for (guint i = 0; i < MIN(flow->sizes->len, SHOWN_SIZES); i++)
    printf("%s %u bytes x %lu", i ? "," : "", g_array_index(flow->sizes, Size, i).length,
           g_array_index(flow->sizes, Size, i).packets);
  puts(flow->sizes->len > SHOWN_SIZES ? ", and others" : "");
  if (flow->fragmented)
    printf(
        "  fragments  %lu of them came as IP fragments. A larger MTU would spare joining them.\n",
        flow->fragmented);
  if (flow->truncated)
    printf("  truncated  %lu of them, which cannot be recorded from here. Capture with tcpdump -s "
           "0.\n",
           flow->truncated);
}

static void print_merging(const Flow *flow) {
  const guint longest = flow->longest ? g_bytes_get_size(flow->longest) : 0;
  if (flow->segment_size)
    printf(
        "  merged     GSO or GRO merged these datagrams into %lu longer packets before they were\n"
        "             captured. The line splits them with segment-size, which a socket does not "
        "need.\n",
        flow->merged);
  else if (flow->detector.segment_size)
    printf("  note       A counter comes back every %u bytes. The checksums are right, so that is "
           "taken for\n             records in one datagram. If GSO or GRO merged datagrams, add "
           "segment-size=%u.\n",
           flow->detector.segment_size, flow->detector.segment_size);
  else if (flow->unfilled && longest > DQ_LARGEST_PLAIN_PAYLOAD)
    puts(
        "  note       The checksums are not filled in, so GSO or GRO may have merged datagrams. If "
        "the\n             sender's are shorter than these packets, give their size as "
        "segment-size.");
}

static const char *byte_order(const Candidate *number) {
  if (number->field.bytes == 1)
    return "one byte";
  if (number->varying == 1)
    return number->field.big_endian ? "likely big-endian" : "likely little-endian";
  return number->field.big_endian ? "big-endian" : "little-endian";
}

static void print_counter(const Counter *counter, const Order *order) {
  g_autofree char *text = counter_text(counter, order->packets);
  printf("  counter    %s: %s, step %.15g", text, byte_order(&counter->number), counter->step);
  if (counter->jitter)
    printf(" (varying by %lu)", counter->jitter);
  if (!counter->unit)
    printf(", from %lu", counter->first);
  if (counter->modulus)
    printf(", wraps after %lu", counter->base + counter->modulus - 1);
  if (counter->most_repeats > 1)
    printf(", the same in up to %u packets", counter->most_repeats);
  if (counter->gaps)
    printf(", %u gap%s with %lu missing", counter->gaps, counter->gaps > 1 ? "s" : "",
           counter->missing);
  else
    fputs(", no gaps", stdout);
  if (counter->backwards)
    printf(", %u out of order", counter->backwards);
  putchar('\n');
}

static void print_cycles(const Order *order) {
  const Cycle *place = &order->place, *lane = &order->lane;
  if (cycle_exists(place)) {
    g_autofree char *text = field_text(place->number.field, order->packets);
    printf("  place      %s: %s, step %lu, from %lu, %lu a frame, %lu missing\n", text,
           byte_order(&place->number), place->step, place->least, place->slots, order->missing);
  }
  if (cycle_exists(lane)) {
    g_autofree char *text = field_text(lane->number.field, order->packets);
    printf("  lanes      %s: %u values, %s\n", text, lane->count,
           order->lanes_differ ? "each with its own count" : "which share the counter");
  }
}

static void print_order(const Order *order, const Line *line, const Flow *flow) {
  for (guint i = 0, shown = 0; i < order->counters->len; i++) {
    const Counter *counter = &g_array_index(order->counters, Counter, i);
    const gboolean is_plain =
        counter->missing * 4 < counter->values &&
        (counter->most_repeats == 1 ||
         (counter->number.field.width >= 16 && counter->values > 2 && !counter->backwards));
    if (counter == order->counter || counter == line->counter ||
        (is_plain && shown++ < SHOWN_COUNTERS &&
         !(cycle_exists(&order->place) && counter_overlaps(counter, order->place.number.field))))
      print_counter(counter, order);
  }
  print_cycles(order);
  if (order->duplicates)
    printf("  copies     %u packets are the same as an earlier one\n", order->duplicates);
  if (!order->counter)
    puts("  counter    none is found, so the line keeps the order of arrival and cannot show loss");
  else if (order->is_within_packet)
    puts(
        "  note       That counts the records within one packet. Capture more packets to be sure.");
  else if (order->packets.count + order->duplicates < flow->packets)
    printf("  note       Counters and gaps are those of %u of the packets.\n",
           order->packets.count);
  if (order->counter && !order->numbers_frames && order->counter->first == 0 &&
      order->counter->step > 1)
    puts("  note       It starts at 0, and may do so in each frame. Capture several frames to be "
         "sure.");
}

static void print_setting(const char *name, const char *value) {
  g_autofree char *quoted = quote_value(value);
  printf(" %s=%s", name, quoted);
}

/* Says why the line does not use a counter that was found. */
static void print_doubts(const Suggestion *suggestion) {
  const Order *order = &suggestion->order;
  if (suggestion->rejected)
    printf("  note       The line with a counter %s\n"
           "             So this one keeps the order of arrival, and cannot show loss.\n",
           suggestion->rejected);
  if (!order->lanes_differ)
    return;
  g_autofree char *lane = field_text(order->lane.number.field, order->packets);
  g_autofree char *counter = counter_text(order->counter, order->packets);
  printf("  note       The lanes share no counter, so the line keeps the order of arrival, and "
         "cannot show\n             loss. To follow one lane, give match=%s=%lu sequence=%s.\n",
         lane, order->lane.values[0], counter);
}

static void print_omissions(const Suggestion *suggestion) {
  const Line *line = &suggestion->line;
  const guint trailer = guess_trailer(line, &suggestion->order);
  const guint copy = line->header && suggestion->order.counter
                         ? measure_copy(&suggestion->order, line->header)
                         : 0;
  if (suggestion->other_sizes)
    printf("  Its match leaves out %lu packet%s of other sizes, taken not to be data.\n",
           suggestion->other_sizes, suggestion->other_sizes == 1 ? "" : "s");
  if (line->header)
    printf("  It leaves out the first %u bytes of each packet, taken to be a header.\n",
           line->header);
  else
    puts("  It finds no header to leave out, so any header is recorded among the samples.");
  if (copy)
    printf(
        "  The next %u bytes repeat the counter. If they are header too, give payload-offset=%u.\n",
        copy, line->header + copy);
  if (trailer)
    printf("  It leaves out the last %u bytes of each packet, taken to be a trailer.\n", trailer);
}

static void print_line(const Survey *survey, guint index, const Suggestion *suggestion,
                       const char *source, gboolean is_known) {
  Flow *flow = survey->flows->pdata[index];
  g_autofree char *rule = write_rule(flow, survey->flows);
  g_autoptr(GPtrArray) flows = g_ptr_array_new();
  g_ptr_array_add(flows, flow);
  printf("  %s%s:\n    daqirisrc", is_known ? "Only if it is not that format" : "To start from",
         suggestion->line.header ? ", with payload-offset as a guess" : "");
  print_setting("uri", source);
  if (rule)
    print_setting("flows", rule);
  if (flow->segment_size)
    printf(" segment-size=%u", flow->segment_size);
  printf("\n    ! cudareorder%s\n    ! filesink-gds location=flow%u.raw\n", suggestion->properties,
         index + 1);
  trial_print(&suggestion->trial, suggestion->packets, flows);
  print_omissions(suggestion);
}

static void print_flow(const Survey *survey, const Formats *formats, guint index,
                       const char *source) {
  const Flow *flow = survey->flows->pdata[index];
  g_auto(Suggestion) suggestion = {0};
  suggestion_find(&suggestion, flow, survey->excerpt);
  print_title(flow, index + 1);
  print_traffic(flow);
  print_merging(flow);
  /* A known format is surer than the search, so a guess that contradicts it is left out. */
  const gboolean is_known = formats_know(formats, index);
  if (is_known &&
      !(suggestion.line.counter && formats_confirm(formats, index, &suggestion.trial))) {
    formats_print(formats, index);
    return;
  }
  print_order(&suggestion.order, &suggestion.line, flow);
  print_doubts(&suggestion);
  formats_print(formats, index);
  print_line(survey, index, &suggestion, source, is_known);
}

static void print_totals(const Survey *survey, const char *source) {
  const guint64 *counts = survey->counts.counters;
  printf("%s: %lu packets in %u flow%s", source, counts[DQ_RX_PACKETS], survey->flows->len,
         survey->flows->len == 1 ? "" : "s");
  if (survey->unlisted)
    printf(", of which %lu packets in yet other flows", survey->unlisted);
  for (guint i = 0; dq_rx_counters[i]; i++)
    if (counts[i] && g_str_has_prefix(dq_rx_counters[i], "dropped-"))
      printf("; %s %lu", dq_rx_counters[i], counts[i]);
  putchar('\n');
}

static int inspect_packets(const char *source, const Options *options) {
  g_autofree char *uri = dq_uri_from_text(source);
  g_autoptr(GError) error = NULL;
  g_auto(Survey) survey = {0};
  const gboolean is_whole = survey_take(&survey, uri, options->seconds, &error);
  const guint count = survey.flows ? survey.flows->len : 0;
  if (survey.flows && (is_whole || count))
    print_totals(&survey, source);
  g_autoptr(Formats) formats =
      count ? formats_find(&survey, MIN(count, SHOWN_FLOWS), source) : NULL;
  for (guint i = 0; i < MIN(count, SHOWN_FLOWS); i++)
    print_flow(&survey, formats, i, source);
  if (count > SHOWN_FLOWS)
    printf("\n%u smaller flows are not shown.\n", count - SHOWN_FLOWS);
  fflush(stdout);
  if (error)
    fprintf(stderr, "ERROR: %s\n", error->message);
  else if (count == 0)
    fputs("There is no UDP or eCPRI packet to look at.\n", stderr);
  return is_whole ? EXIT_SUCCESS : EXIT_FAILURE;
}

int inspect_source(const char *source, const Options *options) {
  g_autoptr(GError) error = NULL;
  if (!is_recording(source))
    return inspect_packets(source, options);
  if (print_recording(source, &error))
    return EXIT_SUCCESS;
  fflush(stdout);
  fprintf(stderr, "ERROR: %s\n", error->message);
  return EXIT_FAILURE;
}
