/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The file:// engine, which reads pcap and pcapng files. */
#include "engines/capture/reader.h"
#include "engines/dissector.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

/* Control goes back this often, so that a long stretch of other traffic can be interrupted. */
#define RECORDS_A_CALL 65536
/* The dissector is given no more of a frame. No UDP or eCPRI packet is so long. */
#define LARGEST_FRAME 262144

enum {
  LINKTYPE_NULL = 0,
  LINKTYPE_ETHERNET = 1,
  LINKTYPE_OLD_RAW = 12,
  LINKTYPE_OPENBSD_RAW = 14,
  LINKTYPE_RAW = 101,
  LINKTYPE_LOOP = 108,
  LINKTYPE_LINUX_SLL = 113,
  LINKTYPE_IPV4 = 228,
  LINKTYPE_IPV6 = 229,
  LINKTYPE_LINUX_SLL2 = 276,
};

typedef struct {
  DqRx rx;
  const DqRxContext *context;
  char *path;
  int fd;
  gboolean is_regular;
  DqCaptureInput input;
  DqCaptureReader *reader;
  DqDissector dissector;
  gboolean told_unknown_link, told_untimed;

  gboolean has_next; /* @next was read, and has not fitted into a burst or is not yet due. */
  DqPacket next;
  gboolean next_is_held; /* It lies in the dissector's hold queue. */
  DqStatus ending;       /* DQ_OK until the file has ended or failed. */
  GError *failure;

  double speed;
  gint64 started, first_time;
  gboolean has_times; /* A record has had a time, and the first such was @first_record_time. */
  gint64 first_record_time;
} Capture;

static void end_reading(Capture *capture, DqStatus ending) {
  const DqCaptureReader *reader = capture->reader;
  capture->ending = ending;
  dq_dissector_finish(&capture->dissector);
  if (!reader->cut_off)
    return;
  dq_report_add(capture->context->report, DQ_RX_DROPPED_TRUNCATED, 1);
  dq_report_notice(capture->context->report, DQ_NOTICE_WARNING,
                   "The capture \"%s\" is cut off after %lu whole records (%s). Those records are "
                   "used; copy the file again if it should be longer.",
                   capture->path, reader->records, reader->cut_off);
  __atomic_store_n(&capture->rx.position, capture->rx.size, __ATOMIC_RELAXED);
}

static gboolean find_link(guint link_type, DqLink *link) {
  switch (link_type) {
  case LINKTYPE_ETHERNET: *link = DQ_LINK_ETHERNET; return TRUE;
  case LINKTYPE_LINUX_SLL: *link = DQ_LINK_COOKED; return TRUE;
  case LINKTYPE_LINUX_SLL2: *link = DQ_LINK_COOKED2; return TRUE;
  case LINKTYPE_OLD_RAW:
  case LINKTYPE_OPENBSD_RAW:
  case LINKTYPE_RAW:
  case LINKTYPE_IPV4:
  case LINKTYPE_IPV6: *link = DQ_LINK_RAW_IP; return TRUE;
  case LINKTYPE_NULL:
  case LINKTYPE_LOOP: *link = DQ_LINK_LOOPBACK; return TRUE;
  default: return FALSE;
  }
}

static void count_unknown_link(Capture *capture, guint link_type) {
  dq_report_add(capture->context->report, DQ_RX_DROPPED_PROTOCOL, 1);
  if (!capture->told_unknown_link)
    dq_report_notice(capture->context->report, DQ_NOTICE_WARNING,
                     "The capture \"%s\" has packets of link type %u, which cannot be read. Such "
                     "packets are counted as dropped-protocol. If they are wanted, capture on "
                     "Ethernet, loopback, a raw IP interface or \"any\".",
                     capture->path, link_type);
  capture->told_unknown_link = TRUE;
}

static void track_time(Capture *capture, const DqCaptureRecord *record) {
  if (record->is_untimed && !capture->told_untimed) {
    capture->told_untimed = TRUE;
    dq_report_notice(capture->context->report, DQ_NOTICE_INFO,
                     "The capture \"%s\" has simple packet blocks, which have no time. Each gets "
                     "the time of the packet before it.",
                     capture->path);
  } else if (!record->is_untimed && !capture->has_times) {
    capture->has_times = TRUE;
    capture->first_record_time = record->time;
  }
}

static void dissect_record(Capture *capture, const DqCaptureRecord *record) {
  track_time(capture, record);
  if (!find_link(record->link_type, &capture->dissector.link)) {
    count_unknown_link(capture, record->link_type);
    return;
  }
  const guint size = MIN(record->size, LARGEST_FRAME);
  const DqRawFrame input = {.data = record->data,
                            .size = size,
                            .wire_size = MAX(record->wire_size, record->size),
                            .readable = size,
                            .vlan = DQ_UNTAGGED,
                            .time = record->time};
  capture->has_next =
      dq_dissect(&capture->dissector, &input, &capture->next) == DQ_DISSECTED_PACKET;
  /* Somebody waits at the end of a pipe. In a file, held packets may take their time. */
  if (!capture->is_regular && dq_hold_queue_waits(&capture->dissector.held))
    dq_hold_queue_review(&capture->dissector.held, record->time);
}

/* Returns FALSE if the pipe is quiet. */
static gboolean read_record(Capture *capture) {
  DqCaptureRecord record;
  const DqStatus status = capture->reader->next(capture->reader, &record, &capture->failure);
  if (status == DQ_OK) {
    dissect_record(capture, &record);
  } else if (status == DQ_AGAIN) {
    capture->rx.fd = capture->fd;
    capture->rx.deadline = DQ_NEVER;
  } else {
    end_reading(capture, status);
  }
  return status != DQ_AGAIN;
}

/* The end of the file is told only after the packets that were held until then. */
static DqStatus find_next(Capture *capture, GError **error) {
  DqHoldQueue *held = &capture->dissector.held;
  if (!dq_hold_queue_has_released(held) && capture->ending == DQ_OK && !read_record(capture))
    return DQ_AGAIN;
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
  if (capture->speed == 0 || !capture->has_times)
    return TRUE;
  gint64 now = dq_now();
  if (!capture->started) {
    capture->started = now;
    capture->first_time = capture->next.time ? capture->next.time : capture->first_record_time;
  }
  double wait = (double)(capture->next.time - capture->first_time) / capture->speed;
  capture->rx.deadline = capture->started + (gint64)CLAMP(wait, 0, 1e18);
  return capture->rx.deadline <= now;
}

static void set_speed(DqRx *rx, double speed) {
  Capture *capture = (Capture *)rx;
  capture->started = speed == capture->speed ? capture->started : 0;
  capture->speed = speed;
}

static DqStatus receive(DqRx *rx, DqBurst *burst, GError **error) {
  Capture *capture = (Capture *)rx;
  DqStatus status = DQ_OK;
  burst->has_headers = TRUE;
  rx->fd = -1;
  for (guint i = 0; i < RECORDS_A_CALL && status == DQ_OK && !dq_burst_is_full(burst); i++) {
    if (!capture->has_next)
      status = find_next(capture, error);
    if (!capture->has_next)
      continue;
    status = is_due(capture)
                 ? dq_burst_add_copy(burst, capture->context->allocator, capture->next, error)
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
  if (capture->reader)
    capture->reader->free(capture->reader);
  dq_capture_input_clear(&capture->input);
  if (capture->fd >= 0)
    close(capture->fd);
  g_clear_error(&capture->failure);
  g_free(capture->path);
  g_free(capture);
}

/* A pipe can stay quiet for ever, so there a request to finish counts as the end of the file. */
static DqStatus read_bytes(gpointer user_data, guint8 *to, gsize size, gsize *count,
                           GError **error) {
  Capture *capture = user_data;
  if (!capture->is_regular && dq_waker_wait(NULL, capture->fd, POLLIN, 0) != DQ_OK)
    return dq_waker_heed_finish(capture->context->waker) ? DQ_END : DQ_AGAIN;
  const gssize result = TEMP_FAILURE_RETRY(read(capture->fd, to, size));
  if (result < 0)
    return dq_fail_status(error, DQ_ERROR_READ,
                          "Cannot read the capture \"%s\": %s. Check location, and the disk.",
                          capture->path, g_strerror(errno));
  *count = result;
  __atomic_add_fetch(&capture->rx.position, result, __ATOMIC_RELAXED);
  return result ? DQ_OK : DQ_END;
}

static gboolean open_file(Capture *capture, const char *uri, GError **error) {
  capture->path = g_filename_from_uri(uri, NULL, NULL);
  if (!capture->path)
    return dq_refuse(error, "uri=%s is no file. Write file:///ABSOLUTE/PATH, or use location.",
                     uri);
  capture->fd = open(capture->path, O_RDONLY | O_CLOEXEC);
  if (capture->fd < 0)
    return dq_fail(error, dq_error_from_errno(errno, DQ_ERROR_READ),
                   "Cannot open the capture \"%s\": %s. Check the name and the file's permissions.",
                   capture->path, g_strerror(errno));
  struct stat status;
  capture->is_regular = fstat(capture->fd, &status) == 0 && S_ISREG(status.st_mode);
  if (!capture->is_regular)
    return TRUE;
  capture->rx.size = status.st_size;
  /* A recorder does not overwrite a file that has this lock. */
  fcntl(capture->fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
  return TRUE;
}

static gboolean open_reader(Capture *capture, GError **error) {
  DqWaker *waker = capture->context->waker;
  DqStatus status;
  capture->input = (DqCaptureInput){.read = read_bytes, .user_data = capture};
  while ((status = dq_capture_reader_open(&capture->input, capture->path, &capture->reader,
                                          error)) == DQ_AGAIN) {
    if (dq_waker_is_raised(waker, DQ_WAKE_UNLOCK))
      return dq_fail(error, DQ_ERROR_READ,
                     "The source was stopped before \"%s\" gave a capture's header. Check what "
                     "writes to that pipe.",
                     capture->path);
    dq_waker_wait(waker, capture->fd, POLLIN, DQ_NEVER);
  }
  return status == DQ_OK;
}

DqRx *dq_capture_open(const DqRxSettings *settings, const DqRxContext *context, GError **error) {
  Capture *capture = g_new0(Capture, 1);
  capture->rx = (DqRx){.receive = receive, .close = close_capture, .fd = -1, .deadline = DQ_NEVER};
  capture->rx.set_speed = set_speed;
  capture->context = context;
  capture->fd = -1;
  capture->speed = settings->speed;
  if (!open_file(capture, settings->link.uri, error) || !open_reader(capture, error)) {
    close_capture(&capture->rx);
    return NULL;
  }
  dq_dissector_init(&capture->dissector, DQ_LINK_ETHERNET, context);
  capture->dissector.holds = capture->dissector.is_capture = TRUE;
  dq_report_label(context->report, "checksums", context->verify_checksums ? "software" : "off");
  return &capture->rx;
}
