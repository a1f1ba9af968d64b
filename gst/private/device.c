/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "private/device.h"

#include "private/properties.h"

#define QUERY "daqiri-memory"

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
  const GstStructure *asked = gst_query_get_structure(query);
  if (GST_QUERY_TYPE(query) != GST_QUERY_CUSTOM || !asked || !gst_structure_has_name(asked, QUERY))
    return FALSE;
  if (offer) {
    g_autoptr(GBytes) box = g_bytes_new_with_free_func(
        offer, sizeof *offer, (GDestroyNotify)dq_region_unref, dq_region_ref(offer));
    gst_structure_set(gst_query_writable_structure(query), "offer", G_TYPE_BYTES, box, NULL);
  }
  if (gpu)
    gst_structure_set(gst_query_writable_structure(query), "gpu", G_TYPE_UINT, gpu->ordinal, NULL);
  return TRUE;
}

static gboolean ask_for_gpu(GstPad *srcpad, guint *ordinal, DqRegion **offered) {
  g_autoptr(GBytes) box = NULL;
  g_autoptr(GstQuery) query =
      gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(QUERY));
  gst_pad_peer_query(srcpad, query);
  if (gst_structure_get(gst_query_get_structure(query), "offer", G_TYPE_BYTES, &box, NULL))
    *offered = dq_region_ref((DqRegion *)g_bytes_get_data(box, NULL));
  return gst_structure_get_uint(gst_query_get_structure(query), "gpu", ordinal);
}

void gst_daqiri_memory_choice_clear(GstDaqiriMemoryChoice *choice) {
  g_clear_pointer(&choice->offered, dq_region_unref);
}

gboolean gst_daqiri_choose_memory(GstDaqiriMemoryChoice *choice, GstPad *srcpad, int node,
                                  DqMemory *memory, GError **error) {
  g_autoptr(GError) reason = NULL;
  guint ordinal = choice->gpu;
  *memory = (DqMemory){choice->kind, node, NULL};
  if (choice->kind == DQ_MEMORY_AUTO)
    memory->kind =
        ask_for_gpu(srcpad, &ordinal, &choice->offered) ? DQ_MEMORY_PINNED : DQ_MEMORY_HOST;
  memory->within = memory->kind == DQ_MEMORY_HOST ? choice->offered : NULL;
  if (memory->kind != DQ_MEMORY_PINNED && memory->kind != DQ_MEMORY_DEVICE)
    return TRUE;
  memory->gpu = dq_gpu_get(ordinal, &reason);
  return memory->gpu || dq_fail(error, reason->code,
                                "memory=%s cannot use GPU %u: %s. Mend that, or set memory=host.",
                                dq_memory_name(memory->kind), ordinal, reason->message);
}
