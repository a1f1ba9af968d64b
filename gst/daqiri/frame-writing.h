/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making frames, and giving them to a pipeline. frame.h says who may use a frame, and when.
 *
 * A frame that is made like another gets its index, its times, its break and its validity. If the
 * two have the same shape, each sample is taken to stand for the one at the same place: the holes
 * stay where they are, and the lanes, the rate and the frequency are kept too. With another shape
 * nothing says where the holes went, so a frame with any hole gives one that is all missing. If you
 * move samples, or know better, call gst_daqiri_frame_set_valid() or gst_daqiri_frame_set_holes().
 */
#pragma once

#include "frame.h"

G_BEGIN_DECLS

/**
 * gst_daqiri_frame_new: (constructor)
 * @format: that of its numbers, such as "f32", "u16" or "s12be"
 * @is_complex: whether each sample is two numbers, I and Q
 * @shape: (array length=n_axes): the samples along each axis, slowest first
 * @n_axes: from 1 to 8
 * @gpu: the CUDA device whose memory is to hold it, or -1 for host memory
 * @error: return location for an error
 *
 * Its samples are undefined until you write them. It has no holes, its index is 0, and its times
 * are unknown.
 *
 * Returns: (transfer full): a writable frame, or NULL with @error set
 */
GstDaqiriFrame *gst_daqiri_frame_new(const char *format, gboolean is_complex, const guint64 *shape,
                                     guint n_axes, int gpu, GError **error);

/**
 * gst_daqiri_frame_new_like: (constructor)
 * @like: the frame that it is computed from
 * @format: (nullable): that of its numbers. With NULL, both this and @is_complex are as in @like
 * @is_complex: whether each sample is two numbers, I and Q
 * @shape: (array length=n_axes) (nullable): its shape, or NULL for that of @like
 * @n_axes: the length of @shape
 * @error: return location for an error
 *
 * It lies where @like does, on the host or on that GPU. Its samples are undefined until you write
 * them.
 *
 * Returns: (transfer full): a writable frame, or NULL with @error set
 */
GstDaqiriFrame *gst_daqiri_frame_new_like(GstDaqiriFrame *like, const char *format,
                                          gboolean is_complex, const guint64 *shape, guint n_axes,
                                          GError **error);

/**
 * gst_daqiri_frame_from_dlpack: (constructor)
 * @tensor: a DLManagedTensor. This call takes it, even if it fails
 * @stream: (nullable): for a tensor on a GPU, the CUstream whose queued work completes it; NULL for
 *   the default stream
 * @like: (nullable): the frame that it was computed from
 * @error: return location for an error
 *
 * Wraps a tensor without a copy, so nothing may change the tensor until its deleter is called.
 * If @like is exported with a last axis of 2 for I and Q, a tensor of that shape is complex too.
 *
 * A tensor with strides, such as a transposed one, is copied on the host and refused on a GPU. Its
 * samples are taken to have moved, even if it has the shape of @like.
 *
 * Returns: (transfer full): a writable frame, or NULL with @error set
 */
GstDaqiriFrame *gst_daqiri_frame_from_dlpack(gpointer tensor, gpointer stream, GstDaqiriFrame *like,
                                             GError **error);

/**
 * gst_daqiri_frame_copy_to:
 * @frame: a frame
 * @gpu: the CUDA device whose memory is to hold the copy, or -1 for host memory
 * @error: return location for an error
 *
 * A copy on a GPU is only queued, and has a ready event.
 *
 * Returns: (transfer full): a writable copy, or NULL with @error set
 */
GstDaqiriFrame *gst_daqiri_frame_copy_to(GstDaqiriFrame *frame, int gpu, GError **error);

/**
 * gst_daqiri_frame_is_writable:
 * @frame: a frame
 *
 * Returns: whether it may be changed
 */
gboolean gst_daqiri_frame_is_writable(GstDaqiriFrame *frame);

/**
 * gst_daqiri_frame_get_writable_address:
 * @frame: a writable frame
 *
 * Returns: (transfer none): its samples, in host memory or in the primary context of its GPU
 */
gpointer gst_daqiri_frame_get_writable_address(GstDaqiriFrame *frame);

/**
 * gst_daqiri_frame_record_ready_event:
 * @frame: a writable frame
 * @stream: (nullable): the CUstream that writes it; NULL for the default stream
 * @error: return location for an error
 *
 * Says that the frame is complete once the work now queued on @stream has ended. Whatever reads it
 * then waits for that in its own stream. If its address was taken after the last such call, making
 * a buffer of a frame on a GPU waits for all work on that GPU. It does nothing to a frame in host
 * memory.
 *
 * Returns: FALSE with @error set if CUDA refuses
 */
gboolean gst_daqiri_frame_record_ready_event(GstDaqiriFrame *frame, gpointer stream,
                                             GError **error);

/**
 * gst_daqiri_frame_set_index:
 * @frame: a writable frame
 * @index: its number in the stream
 */
void gst_daqiri_frame_set_index(GstDaqiriFrame *frame, guint64 index);

/**
 * gst_daqiri_frame_set_time:
 * @frame: a writable frame
 * @time: when it arrived, in nanoseconds since 1970, or 0
 */
void gst_daqiri_frame_set_time(GstDaqiriFrame *frame, gint64 time);

/**
 * gst_daqiri_frame_set_sensor_time:
 * @frame: a writable frame
 * @time: that of its first sample by the sensor's clock, in nanoseconds since 1970 (UTC), or
 *   GST_DAQIRI_NO_SENSOR_TIME
 */
void gst_daqiri_frame_set_sensor_time(GstDaqiriFrame *frame, gint64 time);

/**
 * gst_daqiri_frame_set_fields:
 * @frame: a writable frame
 * @fields: (nullable): header values, as gst_daqiri_frame_get_fields() gives them. A floating
 *   reference is taken.
 * @error: return location for an error
 *
 * Replaces all its header values. There are up to 8 names, each with the same number of lanes. A
 * name is a letter, and then up to 62 letters, digits, - and _. One value for two lanes is
 * `g_variant_new_parsed("{'bunch': [just %t, nothing]}", bunch)`.
 *
 * Returns: FALSE with @error set if @fields breaks these rules
 */
gboolean gst_daqiri_frame_set_fields(GstDaqiriFrame *frame, GVariant *fields, GError **error);

/**
 * gst_daqiri_frame_set_pts:
 * @frame: a writable frame
 * @pts: its buffer's presentation time
 */
void gst_daqiri_frame_set_pts(GstDaqiriFrame *frame, GstClockTime pts);

/**
 * gst_daqiri_frame_set_discont:
 * @frame: a writable frame
 * @is_discont: whether it does not follow on from the frame before
 */
void gst_daqiri_frame_set_discont(GstDaqiriFrame *frame, gboolean is_discont);

/**
 * gst_daqiri_frame_set_rate:
 * @frame: a writable frame
 * @rate: the samples a second in each lane, or 0
 *
 * A rate other than the frame had removes its retunes.
 */
void gst_daqiri_frame_set_rate(GstDaqiriFrame *frame, double rate);

/**
 * gst_daqiri_frame_set_frequency:
 * @frame: a writable frame
 * @frequency: the centre frequency in Hz, or 0
 *
 * A frequency other than the frame had removes its retunes.
 */
void gst_daqiri_frame_set_frequency(GstDaqiriFrame *frame, double frequency);

/**
 * gst_daqiri_frame_set_valid:
 * @frame: a writable frame
 * @mask: (array length=size): a byte for each entry, which is 0 if its box of samples is missing
 * @size: the number of entries
 * @shape: (array length=n_axes): the shape of the mask, as for gst_daqiri_frame_get_valid()
 * @n_axes: as many as the frame has
 * @error: return location for an error
 *
 * Replaces its validity. In a frame with interleaved lanes, a hole spreads to whole slots.
 *
 * Returns: FALSE with @error set if the mask does not fit
 */
gboolean gst_daqiri_frame_set_valid(GstDaqiriFrame *frame, const guint8 *mask, gsize size,
                                    const guint64 *shape, guint n_axes, GError **error);

/**
 * gst_daqiri_frame_set_holes:
 * @frame: a writable frame
 * @holes: (array length=n_numbers) (nullable): the byte offset and then the size of each hole
 * @n_numbers: the length of that list, which is twice the number of holes
 * @error: return location for an error
 *
 * Replaces its validity. A hole spreads to whole samples, or with interleaved lanes to whole slots.
 *
 * Returns: FALSE with @error set if a hole lies outside the frame
 */
gboolean gst_daqiri_frame_set_holes(GstDaqiriFrame *frame, const guint64 *holes, gsize n_numbers,
                                    GError **error);

/**
 * gst_daqiri_frame_set_coarse_holes:
 * @frame: a writable frame
 * @holes: (array length=n_numbers) (nullable): as for gst_daqiri_frame_set_holes()
 * @n_numbers: the length of that list
 * @slot_samples: the samples that one entry of the mask covers, counted from the start of each lane
 * @error: return location for an error
 *
 * The same with a smaller mask, in which a hole spreads to whole entries. The frame's caps depend
 * on @slot_samples, so change that seldom.
 *
 * Returns: FALSE with @error set if a hole lies outside the frame
 */
gboolean gst_daqiri_frame_set_coarse_holes(GstDaqiriFrame *frame, const guint64 *holes,
                                           gsize n_numbers, guint64 slot_samples, GError **error);

/**
 * gst_daqiri_frame_set_moved:
 * @frame: a writable frame
 * @like: the frame that it was made like
 *
 * Says that it is the one result of @like, whose samples it has at other places. It keeps the index
 * and the frequency, and has one lane, no rate and no holes. Set its holes afterwards.
 */
void gst_daqiri_frame_set_moved(GstDaqiriFrame *frame, GstDaqiriFrame *like);

/**
 * gst_daqiri_frame_set_signals:
 * @frame: a writable frame, after gst_daqiri_frame_set_moved()
 * @like: the frame that it was made like
 * @lanes: how many of the lanes of @like it has, each whole and in the order of time
 * @run: the samples after which those take turns, as gst_daqiri_frame_get_lane_run() gives it
 *
 * Gives it the rate and the retunes of @like back. Spectra get them only if each is still one row
 * of the last axis. Set its holes afterwards.
 */
void gst_daqiri_frame_set_signals(GstDaqiriFrame *frame, GstDaqiriFrame *like, guint lanes,
                                  guint64 run);

/**
 * gst_daqiri_frame_set_spectra:
 * @frame: a writable frame
 * @lanes: 1, or the length of its first axis if that counts signals
 *
 * Says that its last axis is frequency, as gst_daqiri_frame_has_spectra() describes. It then has no
 * holes, so set those afterwards.
 */
void gst_daqiri_frame_set_spectra(GstDaqiriFrame *frame, guint lanes);

/**
 * gst_daqiri_frame_set_holes_unknown:
 * @frame: a writable frame
 *
 * Removes its mask, for a frame that is computed from one whose holes are unknown.
 */
void gst_daqiri_frame_set_holes_unknown(GstDaqiriFrame *frame);

/**
 * gst_daqiri_frame_to_buffer:
 * @frame: a frame, which is read-only afterwards
 * @error: return location for an error
 *
 * Returns: (transfer full): a buffer that shares its memory, for a pad with the caps of
 *   gst_daqiri_frame_get_caps(); or NULL with @error set
 */
GstBuffer *gst_daqiri_frame_to_buffer(GstDaqiriFrame *frame, GError **error);

/**
 * gst_daqiri_frame_to_sample:
 * @frame: a frame, which is read-only afterwards
 * @accepted: (nullable) (transfer none): the caps that downstream takes, or NULL for any
 * @error: return location for an error
 *
 * The sample has the frame's own caps if those are accepted, and otherwise those of audio, grey
 * video or tensors.
 *
 * Returns: (transfer full): a sample for an appsrc, or NULL with @error set
 */
GstSample *gst_daqiri_frame_to_sample(GstDaqiriFrame *frame, GstCaps *accepted, GError **error);

G_END_DECLS
