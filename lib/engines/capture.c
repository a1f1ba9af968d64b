/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "engines/capture.h"

#include "engines/dissector.h"

#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BUFFER (256 * 1024)
/* Control goes back this often, so that a long stretch of other traffic can be interrupted. */
#define RECORDS_A_CALL 65536
/* Times fit in 64 bits with room for differences: until the year 2106, as in pcap itself. */
#define LAST_SECOND G_MAXUINT32

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  char *path;
  int fd;
  pcap_t *pcap;
  DqDissector dissector;
  guint64 records;

  gboolean has_next; /* @next was read, and has not fitted into a burst or is not yet due. */
  DqPacket next;
  gboolean next_is_held; /* It lies in the dissector's hold queue. */
  DqStatus ending;       /* DQ_OK until the file has ended or failed. */
  GError *failure;

  double speed;
  gint64 started, first_time;
  char buffer[READ_BUFFER];
} Capture;

static DqStatus end_reading(Capture *capture, int result, GError **error) {
  dq_dissector_finish(&capture->dissector);
  if (result == PCAP_ERROR_BREAK)
    return DQ_END;
  if (feof(pcap_file(capture->pcap))) {
    dq_report_add(capture->context->report, DQ_RX_DROPPED_TRUNCATED, 1);
    dq_report_notice(capture->context->report, DQ_NOTICE_WARNING,
                     "The capture \"%s\" is cut off after %lu whole records (%s). Those are used; "
                     "copy the file again if it should be longer.",
                     capture->path, capture->records, pcap_geterr(capture->pcap));
    return DQ_END;
  }
  g_set_error(error, DQ_ERROR, DQ_ERROR_READ,
              "Cannot read \"%s\" past record %lu: %s. If its interfaces differ, convert it with "
              "`mergecap -F pcap`, or keep one with tshark. If it is damaged, try pcapfix.",
              capture->path, capture->records, pcap_geterr(capture->pcap));
  return DQ_FAILED;
}

static DqStatus read_record(Capture *capture, GError **error) {
  struct pcap_pkthdr *header;
  const guint8 *frame;
  int result = pcap_next_ex(capture->pcap, &header, &frame);
  if (result != 1)
    return end_reading(capture, result, error);

  capture->records++;
  gint64 time = (gint64)(header->ts.tv_sec & LAST_SECOND) * DQ_SECOND + (guint32)header->ts.tv_usec;
  DqWire wire = {frame, header->caplen, header->len, header->caplen, FALSE, DQ_UNTAGGED, time};
  capture->has_next = dq_dissect(&capture->dissector, &wire, &capture->next) == DQ_DISSECTED_PACKET;
  /* Somebody waits at the end of a pipe. In a file, held packets may take their time. */
  if (!capture->rx.size && dq_hold_queue_waits(&capture->dissector.held))
    dq_hold_queue_review(&capture->dissector.held, time);
  return DQ_OK;
}

/* The end of the file is told only after the packets that were held until then. */
static DqStatus find_next(Capture *capture, GError **error) {
  DqHoldQueue *held = &capture->dissector.held;
  if (!dq_hold_queue_has_released(held) && capture->ending == DQ_OK)
    capture->ending = read_record(capture, &capture->failure);
  capture->next_is_held = !capture->has_next && dq_hold_queue_has_released(held);
  if (capture->next_is_held)
    capture->next = *dq_hold_queue_peek(held, NULL);
  capture->has_next |= capture->next_is_held;
  if (capture->has_next)
    return DQ_OK;
  if (capture->failure)
    g_propagate_error(error, g_steal_pointer(&capture->failure));
  return capture->ending;
}

static gboolean is_due(Capture *capture) {
  if (capture->speed == 0)
    return TRUE;
  gint64 now = dq_now();
  if (!capture->started) {
    capture->started = now;
    capture->first_time = capture->next.time;
  }
  double wait = (double)(capture->next.time - capture->first_time) / capture->speed;
  capture->rx.due = capture->started + (gint64)CLAMP(wait, 0, 1e18);
  return capture->rx.due <= now;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  Capture *capture = (Capture *)rx;
  DqStatus status = DQ_OK;
  burst->has_headers = TRUE;
  for (guint i = 0; i < RECORDS_A_CALL && status == DQ_OK && !dq_burst_is_full(burst); i++) {
    if (!capture->has_next)
      status = find_next(capture, error);
    if (!capture->has_next)
      continue;
    status = is_due(capture) ? dq_arena_copy(capture->context->arena, burst, capture->next, error)
                             : DQ_AGAIN;
    capture->has_next = status != DQ_OK;
    if (status == DQ_OK && capture->next_is_held)
      dq_hold_queue_pop(&capture->dissector.held);
  }
  return status;
}

static void close_capture(DqRx *rx) {
  Capture *capture = (Capture *)rx;
  dq_dissector_clear(&capture->dissector);
  g_clear_pointer(&capture->pcap, pcap_close);
  if (capture->fd >= 0)
    close(capture->fd);
  g_clear_error(&capture->failure);
  g_free(capture->path);
  g_free(capture);
}

static gboolean find_link(Capture *capture, DqLink *link, GError **error) {
  int type = pcap_datalink(capture->pcap);
  switch (type) {
  case DLT_EN10MB: *link = DQ_LINK_ETHERNET; return TRUE;
  case DLT_LINUX_SLL: *link = DQ_LINK_COOKED; return TRUE;
  case DLT_LINUX_SLL2: *link = DQ_LINK_COOKED2; return TRUE;
  case DLT_RAW:
  case DLT_IPV4:
  case DLT_IPV6: *link = DQ_LINK_RAW_IP; return TRUE;
  case DLT_NULL:
  case DLT_LOOP: *link = DQ_LINK_LOOPBACK; return TRUE;
  default:
    return dq_fail(error, DQ_ERROR_READ,
                   "The capture \"%s\" has link type %d (%s), which cannot be read. Capture on "
                   "Ethernet, loopback, a raw IP interface or \"any\".",
                   capture->path, type, pcap_datalink_val_to_description_or_dlt(type));
  }
}

/* A pipe can stay quiet for ever, so there a wake-up counts as the end of the file. */
static ssize_t read_bytes(void *cookie, char *to, size_t size) {
  Capture *capture = cookie;
  DqWaker *waker = capture->context->waker;
  gboolean ready = dq_waker_wait(NULL, capture->fd, POLLIN, 0) == DQ_OK ||
                   (!dq_waker_heed_finish(waker) &&
                    dq_waker_wait(waker, capture->fd, POLLIN, DQ_NEVER) == DQ_OK);
  const ssize_t count = ready ? read(capture->fd, to, size) : 0;
  __atomic_add_fetch(&capture->rx.position, MAX(count, 0), __ATOMIC_RELAXED);
  return count;
}

static gboolean open_file(Capture *capture, const char *uri, GError **error) {
  char reason[PCAP_ERRBUF_SIZE];
  capture->path = g_filename_from_uri(uri, NULL, NULL);
  if (!capture->path)
    return dq_refuse(error, "uri=%s is no file. Write file:///ABSOLUTE/PATH, or use location.",
                     uri);
  capture->fd = open(capture->path, O_RDONLY | O_CLOEXEC);
  if (capture->fd < 0)
    return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_READ),
                   "Cannot open the capture \"%s\": %s. Check location and the file's permissions.",
                   capture->path, g_strerror(errno));
  struct stat status;
  capture->rx.size = fstat(capture->fd, &status) == 0 ? status.st_size : 0;
  FILE *file = fopencookie(capture, "r", (cookie_io_functions_t){.read = read_bytes});
  setvbuf(file, capture->buffer, _IOFBF, sizeof capture->buffer);
  capture->pcap =
      pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, reason);
  if (capture->pcap)
    return TRUE;
  fclose(file);
  return dq_fail(error, DQ_ERROR_READ,
                 "Cannot read \"%s\" as a capture: %s. Give a pcap or pcapng file, uncompressed.",
                 capture->path, reason);
}

DqRx *dq_capture_open(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  Capture *capture = g_new0(Capture, 1);
  DqLink link;
  capture->rx = (DqRx){.receive = receive, .close = close_capture, .fd = -1, .due = DQ_NEVER};
  capture->context = context;
  capture->fd = -1;
  capture->speed = settings->speed;
  if (!open_file(capture, settings->link.uri, error) || !find_link(capture, &link, error)) {
    close_capture(&capture->rx);
    return NULL;
  }
  dq_dissector_init(&capture->dissector, link, context);
  capture->dissector.holds = capture->dissector.is_capture = TRUE;
  dq_report_label(context->report, "checksums", context->verify_checksums ? "software" : "off");
  return &capture->rx;
}
