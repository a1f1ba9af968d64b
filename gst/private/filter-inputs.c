/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The sink pads of a GstDaqiriFilter: making them, knowing which are linked, and holding one back.
 */
#include "private/filter-inputs.h"

#include "base/lock.h"
#include "base/text.h"

typedef GstPadClass GstDaqiriInputClass;
static GType gst_daqiri_input_get_type(void);
G_DEFINE_TYPE(GstDaqiriInput, gst_daqiri_input, GST_TYPE_PAD)

static void finalize_input(GObject *object) {
  const GstDaqiriInput *self = (GstDaqiriInput *)object;
  if (self->own)
    self->free_own(self->own);
  G_OBJECT_CLASS(gst_daqiri_input_parent_class)->finalize(object);
}

static void gst_daqiri_input_class_init(GstDaqiriInputClass *klass) {
  G_OBJECT_CLASS(klass)->finalize = finalize_input;
}

static void gst_daqiri_input_init(GstDaqiriInput *self) {
}

static void see_link(GstDaqiriFilter *self) {
  g_atomic_int_set(&self->has_new_links, TRUE);
}

GstPad *gst_daqiri_filter_new_input(GstDaqiriFilter *self, GstPadTemplate *template,
                                    const char *name, guint number) {
  GstDaqiriInput *input = g_object_new(gst_daqiri_input_get_type(), "name", name, "direction",
                                       GST_PAD_SINK, "template", template, NULL);
  input->number = number;
  gst_daqiri_filter_prepare_input(GST_PAD(input));
  g_signal_connect_object(input, "linked", G_CALLBACK(see_link), self, G_CONNECT_SWAPPED);
  return gst_element_add_pad(GST_ELEMENT(self), GST_PAD(input)) ? GST_PAD(input) : NULL;
}

static GstPad *request_pad(GstElement *element, GstPadTemplate *template, const char *name,
                           const GstCaps *caps) {
  guint64 number = 1;
  if (name && !strchr(name, '%')) {
    if (!g_str_has_prefix(name, "sink_") ||
        !dq_text_to_number(name + strlen("sink_"), GST_DAQIRI_MAX_INPUTS - 1, &number))
      return NULL;
  } else {
    GST_OBJECT_LOCK(element);
    for (const GList *link = element->sinkpads; link; link = link->next)
      number = MAX(number, ((GstDaqiriInput *)link->data)->number + 1);
    /* The first pad that is asked for stands in for `sink`, unless that is in use. */
    const GList *pads = element->sinkpads;
    number = pads && !pads->next && !GST_PAD_IS_LINKED(pads->data) ? 0 : number;
    GST_OBJECT_UNLOCK(element);
  }
  g_autofree char *own = g_strdup_printf("sink_%lu", number);
  g_autoptr(GstPad) taken = gst_element_get_static_pad(element, own);
  return taken || number >= GST_DAQIRI_MAX_INPUTS
             ? NULL
             : gst_daqiri_filter_new_input((GstDaqiriFilter *)element, template, own, number);
}

static void release_pad(GstElement *element, GstPad *pad) {
  GstDaqiriFilter *self = (GstDaqiriFilter *)element;
  GstDaqiriInput *input = (GstDaqiriInput *)pad;
  {
    GST_DAQIRI_FILTER_LOCK(self);
    if (self->started && input->is_known && !input->has_ended)
      gst_daqiri_filter_end_input(self, input, NULL);
    for (guint i = 0; i < G_N_ELEMENTS(self->leaders); i++)
      self->leaders[i] = self->leaders[i] == input ? NULL : self->leaders[i];
    g_ptr_array_remove(self->inputs, input);
  }
  g_mutex_lock(&self->room.lock);
  input->is_full = FALSE;
  g_cond_broadcast(&self->room.cond);
  g_mutex_unlock(&self->room.lock);
  gst_pad_set_active(pad, FALSE);
  gst_element_remove_pad(element, pad);
}

void gst_daqiri_filter_allow_inputs(GstDaqiriFilterClass *klass) {
  g_autoptr(GstCaps) caps = gst_caps_new_any();
  gst_element_class_add_pad_template(
      &klass->parent, gst_pad_template_new("sink_%u", GST_PAD_SINK, GST_PAD_REQUEST, caps));
  /* A link that names no pad tries only the first template that fits, once `sink` is taken. */
  klass->parent.padtemplates = g_list_reverse(klass->parent.padtemplates);
  klass->parent.request_new_pad = request_pad;
  klass->parent.release_pad = release_pad;
}

static gboolean add_if_linked(GstElement *element, GstPad *pad, gpointer list) {
  if (gst_pad_is_linked(pad))
    g_ptr_array_add(list, gst_object_ref(pad));
  return TRUE;
}

static GPtrArray *list_linked(GstDaqiriFilter *self) {
  GPtrArray *pads = g_ptr_array_new_with_free_func(gst_object_unref);
  gst_element_foreach_sink_pad(GST_ELEMENT(self), add_if_linked, pads);
  return pads;
}

GArray *gst_daqiri_filter_list_inputs(GstDaqiriFilter *self, GError **error) {
  g_autoptr(GPtrArray) pads = list_linked(self);
  g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(guint));
  guint zeros = 0;
  for (guint i = 0; i < pads->len; i++) {
    const GstDaqiriInput *input = pads->pdata[i];
    g_array_append_val(numbers, input->number);
    zeros += input->number == 0;
  }
  return zeros < 2 || dq_refuse(error, "The pads sink and sink_0 are both linked, and both are "
                                       "input 0. Name each input's pad, as sink_0 and sink_1.")
             ? g_steal_pointer(&numbers)
             : NULL;
}

void gst_daqiri_filter_update_inputs(GstDaqiriFilter *self) {
  const GstDaqiriFilterClass *klass = GST_DAQIRI_FILTER_CLASS_OF(self);
  if (!self->started || !g_atomic_int_get(&self->has_new_links))
    return;
  g_atomic_int_set(&self->has_new_links, FALSE);
  g_autoptr(GPtrArray) pads = list_linked(self);
  for (guint i = 0; i < pads->len; i++) {
    GstDaqiriInput *input = pads->pdata[i];
    if (!g_ptr_array_find(self->inputs, input, NULL))
      g_ptr_array_add(self->inputs, gst_object_ref(input));
    if (!input->is_known && klass->add_input)
      klass->add_input(self, input);
    input->is_known = TRUE;
  }
}

static gboolean reset_input(GstElement *element, GstPad *pad, gpointer unused) {
  GstDaqiriInput *input = (GstDaqiriInput *)pad;
  input->is_known = input->has_ended = FALSE;
  input->epoch = 0;
  return TRUE;
}

void gst_daqiri_filter_reset_inputs(GstDaqiriFilter *self) {
  gst_daqiri_filter_review_room(self);
  gst_element_foreach_sink_pad(GST_ELEMENT(self), reset_input, NULL);
  g_ptr_array_set_size(self->inputs, 0);
  memset(self->leaders, 0, sizeof self->leaders);
  see_link(self);
}

gboolean gst_daqiri_filter_has_other_inputs(GstDaqiriFilter *self, const GstDaqiriInput *input) {
  gst_daqiri_filter_update_inputs(self);
  for (guint i = 0; i < self->inputs->len; i++) {
    GstDaqiriInput *other = self->inputs->pdata[i];
    if (other != input && !other->has_ended && gst_pad_is_linked(GST_PAD(other)))
      return TRUE;
  }
  return FALSE;
}

void gst_daqiri_filter_review_room(GstDaqiriFilter *self) {
  const GstDaqiriFilterClass *klass = GST_DAQIRI_FILTER_CLASS_OF(self);
  for (guint i = 0; self->inputs->len > 1 && i < self->inputs->len; i++) {
    GstDaqiriInput *input = self->inputs->pdata[i];
    const gboolean is_full = self->started && !self->broken && self->output.flow == GST_FLOW_OK &&
                             klass->is_full(self, input->number);
    if (input->is_full == is_full)
      continue;
    DQ_LOCK(&self->room.lock);
    input->is_full = is_full;
    g_cond_broadcast(&self->room.cond);
  }
}

void gst_daqiri_filter_wait_for_room(GstDaqiriFilter *self, GstDaqiriInput *input) {
  DQ_LOCK(&self->room.lock);
  while (input->is_full && !dq_waker_is_raised(&self->waker, DQ_WAKE_UNLOCK))
    g_cond_wait(&self->room.cond, &self->room.lock);
}

void gst_daqiri_filter_unlock(GstDaqiriFilter *self) {
  dq_waker_raise(&self->waker, DQ_WAKE_UNLOCK);
  DQ_LOCK(&self->room.lock);
  g_cond_broadcast(&self->room.cond);
}
