/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* daqiripack: gathers buffers of one packet each into bursts.
 *
 *   gst-launch-1.0 udpsrc address=127.0.0.1 port=4096 ! daqiripack \
 *     ! cudareorder sequence=u32be@0 payload-offset=8 ! fakesink
 */
#include "elements.h"

#include "data/uploader.h"
#include "net/link.h"

#define MAX_PACKET (DQ_ALLOCATOR_BLOCK / 2)

enum { PACKETS, BYTES, BURSTS, DROPPED_OVERSIZE };
static const char *const counters[] = {"packets", "bytes", "bursts", "dropped-oversize", NULL};

struct _GstDaqiriPack {
  GstDaqiriFilter parent;
  guint burst_size, timeout_us;
  guint64 pool_size;
  GstDaqiriMemoryChoice memory;

  DqUploader uploader;
  DqBurst *burst;
  gint64 began;     /* When that got its first packet. */
  gboolean discont; /* For the next burst that leaves. */
};
G_DEFINE_TYPE(GstDaqiriPack, gst_daqiri_pack, gst_daqiri_filter_get_type())

static gboolean start(GstDaqiriFilter *filter, GError **error) {
  GstDaqiriPack *self = GST_DAQIRI_PACK(filter);
  DqMemory memory;
  gst_daqiri_output_set_latency(&filter->output, self->timeout_us * GST_USECOND);
  gboolean started = gst_daqiri_choose_memory(&self->memory, filter->srcpad, -1, &memory, error) &&
                     dq_uploader_init(&self->uploader, memory, self->pool_size, DQ_SECOND,
                                      &filter->stats.report, &filter->waker, error);
  gst_daqiri_memory_choice_clear(&self->memory);
  return started;
}

static void stop(GstDaqiriFilter *filter) {
  GstDaqiriPack *self = GST_DAQIRI_PACK(filter);
  if (self->burst && self->burst->count)
    dq_report_notice(&filter->stats.report, DQ_NOTICE_WARNING,
                     "%u packets were discarded, because the stream was cut off. End it with end "
                     "of stream (gst-launch-1.0 -e) to keep them.",
                     self->burst->count);
  g_clear_pointer(&self->burst, dq_burst_unref);
  dq_uploader_clear(&self->uploader);
}

static DqStatus send_burst(GstDaqiriFilter *filter, GError **error) {
  GstDaqiriPack *self = GST_DAQIRI_PACK(filter);
  DqReport *report = &filter->stats.report;
  gst_daqiri_filter_set_deadline(filter, DQ_NEVER);
  if (!self->burst || self->burst->count == 0)
    return DQ_OK;
  self->burst->discont = self->discont;
  DqStatus status = dq_uploader_seal(&self->uploader, &self->burst, error);
  if (status != DQ_OK)
    return status;
  self->discont = FALSE;
  dq_report_add(report, PACKETS, self->burst->count);
  dq_report_add(report, BYTES, self->burst->bytes);
  dq_report_add(report, BURSTS, 1);
  dq_report_publish(report);

  if (gst_daqiri_output_needs_caps(&filter->output))
    gst_daqiri_output_set_caps(&filter->output, gst_pad_get_pad_template_caps(filter->srcpad));
  gint64 time = self->burst->packets[0].time;
  GstBuffer *buffer = gst_daqiri_buffer_new_burst(g_steal_pointer(&self->burst));
  gst_daqiri_filter_stamp(filter, buffer, time);
  gst_daqiri_output_push(&filter->output, buffer);
  return DQ_OK;
}

static DqStatus drain(GstDaqiriFilter *filter, gboolean end, GError **error) {
  return send_burst(filter, error);
}

static void set_deadline(GstDaqiriPack *self) {
  gst_daqiri_filter_set_deadline(&self->parent, self->began + self->timeout_us * DQ_MICROSECOND);
}

/* The new timeout also holds for the burst that is being filled. */
static gboolean apply_timeout(GstElement *element, GError **error) {
  GstDaqiriPack *self = GST_DAQIRI_PACK(element);
  if (self->burst)
    set_deadline(self);
  if (gst_daqiri_output_set_latency(&self->parent.output, self->timeout_us * GST_USECOND))
    gst_daqiri_downstream_announce_latency(self->parent.srcpad);
  return TRUE;
}

/* After DQ_FULL the burst has left, and the packet is still to be added. */
static DqStatus add_packet(GstDaqiriPack *self, DqPacket packet, GError **error) {
  if (!self->burst) {
    self->burst = dq_burst_new(self->burst_size);
    self->began = gst_daqiri_filter_now(&self->parent);
    set_deadline(self);
  }
  DqStatus added = dq_burst_add_copy(self->burst, &self->uploader.allocator, packet, error),
           sent = DQ_OK;
  if (added == DQ_FULL ||
      (added == DQ_OK && (dq_burst_is_full(self->burst) ||
                          gst_daqiri_filter_now(&self->parent) >= self->parent.deadline)))
    sent = send_burst(&self->parent, error);
  return sent == DQ_OK ? added : sent;
}

static DqStatus process(GstDaqiriFilter *filter, DqBurst *burst, GError **error) {
  g_autoptr(DqBurst) readable = dq_burst_on_host(burst, error);
  DqStatus status = readable ? DQ_OK : DQ_FAILED;
  /* A burst can only show a gap before its first packet. */
  if (readable && filter->follows_gap) {
    status = send_burst(filter, error);
    GST_DAQIRI_PACK(filter)->discont = TRUE;
  }
  for (guint i = 0; status == DQ_OK && i < readable->count; i++) {
    DqPacket packet = readable->packets[i];
    if (packet.length > MAX_PACKET) {
      dq_report_loss(&filter->stats.report, DROPPED_OVERSIZE, 1,
                     "A buffer of %u bytes was dropped because a packet holds at most %zu. Make "
                     "upstream send smaller buffers.",
                     packet.length, MAX_PACKET);
      dq_report_publish(&filter->stats.report);
      continue;
    }
    do
      status = add_packet(GST_DAQIRI_PACK(filter), packet, error);
    while (status == DQ_FULL);
  }
  return status;
}

#define AT(member) klass, offsetof(GstDaqiriPack, member)

static void gst_daqiri_pack_class_init(GstDaqiriPackClass *klass) {
  GstDaqiriFilterClass *filter = &klass->parent_class;
  filter->counters = counters;
  filter->start = start;
  filter->stop = stop;
  filter->process = process;
  filter->drain = drain;
  filter->expire = send_burst;
  gst_daqiri_add_uint(AT(burst_size), "burst-size", 1024, "The most packets in a buffer");
  gst_daqiri_add_uint(AT(timeout_us), "timeout-us", 1000,
                      "A part burst leaves this long after its first packet");
  add_pool_size_property(AT(pool_size));
  gst_daqiri_add_memory_choice(AT(memory));
  gst_daqiri_set_range(klass, "burst-size", 1, DQ_MAX_BURST);

  gst_daqiri_allow_changes(klass, "burst-size", NULL);
  gst_daqiri_allow_changes(klass, "timeout-us", apply_timeout);
  gst_daqiri_add_pad_template(klass, GST_PAD_SRC, GST_DAQIRI_BURST_CAPS);
  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Burst packer", "Filter/Network",
                                        "Gathers buffers of one packet each into bursts", AUTHOR);
}

static void gst_daqiri_pack_init(GstDaqiriPack *self) {
}
