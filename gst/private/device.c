/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/device.h"

#include "private/log.h"
#include "private/properties.h"

/* The type of the context that says where downstream wants packets. It has the fields `gpu`, the
 * number of a GPU that will read them, and `offer`, a DqRegion that a sink can send from in place.
 * An allocation query cannot ask this, because it needs caps, and a source takes its memory before
 * there are any. */
#define MEMORY_CONTEXT "gst.daqiri.memory"

void gst_daqiri_add_memory_choice(gpointer klass, guint offset) {
  static const GEnumValue kinds[] = {
      {DQ_MEMORY_AUTO, "Pinned if a GPU reads the packets, or else host", "auto"},
      {DQ_MEMORY_HOST, "Ordinary memory", "host"},
      {DQ_MEMORY_HUGE, "Reserved huge pages", "huge"},
      {DQ_MEMORY_PINNED, "Host memory that a GPU reads in place", "pinned"},
      {DQ_MEMORY_DEVICE, "GPU memory", "device"},
      {0},
  };
  gst_daqiri_add_enum(klass, offset + offsetof(GstDaqiriMemoryChoice, kind), "memory",
                      "GstDaqiriMemoryKind", kinds, "Where packets are put");
  gst_daqiri_add_uint(klass, offset + offsetof(GstDaqiriMemoryChoice, gpu), "gpu", 0,
                      "The CUDA device for pinned and device memory");
}

gboolean gst_daqiri_answer_memory_query(GstQuery *query, DqGpu *gpu, DqRegion *offer) {
  const char *type = NULL;
  GstContext *earlier = NULL;
  if (GST_QUERY_TYPE(query) != GST_QUERY_CONTEXT || !gst_query_parse_context_type(query, &type) ||
      !g_str_equal(type, MEMORY_CONTEXT))
    return FALSE;
  /* Another branch of a tee may have given a part of the answer. */
  gst_query_parse_context(query, &earlier);
  g_autoptr(GstContext) context =
      earlier ? gst_context_copy(earlier) : gst_context_new(MEMORY_CONTEXT, FALSE);
  GstStructure *fields = gst_context_writable_structure(context);
  if (offer) {
    g_autoptr(GBytes) box = g_bytes_new_with_free_func(
        offer, sizeof *offer, (GDestroyNotify)dq_region_unref, dq_region_ref(offer));
    gst_structure_set(fields, "offer", G_TYPE_BYTES, box, NULL);
  }
  if (gpu)
    gst_structure_set(fields, "gpu", G_TYPE_UINT, gpu->ordinal, NULL);
  if (offer || gpu)
    gst_query_set_context(query, context);
  return TRUE;
}

/* Returns whether a GPU will read the packets. An offer leaves the query unanswered, so that it
 * goes on to the other branches of a tee, and the context counts whatever the query returns. */
static gboolean ask_downstream(GstPad *srcpad, guint *ordinal, DqRegion **offered) {
  g_autoptr(GstQuery) query = gst_query_new_context(MEMORY_CONTEXT);
  g_autoptr(GBytes) box = NULL;
  GstContext *context = NULL;
  gst_pad_peer_query(srcpad, query);
  gst_query_parse_context(query, &context);
  if (!context)
    return FALSE;
  if (gst_structure_get(gst_context_get_structure(context), "offer", G_TYPE_BYTES, &box, NULL))
    *offered = dq_region_ref((DqRegion *)g_bytes_get_data(box, NULL));
  return gst_structure_get_uint(gst_context_get_structure(context), "gpu", ordinal);
}

static const char *explain_choice(const GstDaqiriMemoryChoice *choice, const DqMemory *memory) {
  if (choice->kind != DQ_MEMORY_AUTO)
    return "the memory property says so";
  if (memory->kind == DQ_MEMORY_PINNED)
    return "a GPU downstream reads the packets";
  return memory->within ? "a sink downstream offers memory that it sends from in place"
                        : "no GPU downstream reads the packets";
}

void gst_daqiri_memory_choice_clear(GstDaqiriMemoryChoice *choice) {
  g_clear_pointer(&choice->offered, dq_region_unref);
}

gboolean gst_daqiri_choose_memory(GstDaqiriMemoryChoice *choice, GstPad *srcpad, int node,
                                  DqMemory *memory, GError **error) {
  g_autoptr(GError) reason = NULL;
  guint ordinal = choice->gpu;
  *memory = (DqMemory){.kind = choice->kind, .node = node};
  if (choice->kind == DQ_MEMORY_AUTO)
    memory->kind =
        ask_downstream(srcpad, &ordinal, &choice->offered) ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST;
  memory->within = memory->kind == DQ_MEMORY_HOST ? choice->offered : NULL;
  GST_DAQIRI_INFO(GST_PAD_PARENT(srcpad), "using %s memory, because %s",
                  dq_memory_name(memory->kind), explain_choice(choice, memory));
  if (memory->kind != DQ_MEMORY_PINNED && memory->kind != DQ_MEMORY_DEVICE)
    return TRUE;
  memory->gpu = dq_gpu_get(ordinal, &reason);
  return memory->gpu || dq_fail(error, reason->code,
                                "memory=%s cannot use GPU %u: %s. Mend that, or set memory=host.",
                                dq_memory_name(memory->kind), ordinal, reason->message);
}
