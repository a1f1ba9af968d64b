/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The records of wire=framed: their bytes, and what is made of damaged ones. */
#include "rdma/framed/records.h"

static GByteArray *write_buffer(gboolean has_packets) {
  g_auto(DqControlRecord) record = {DQ_CONTROL_RECORD_BUFFER, .buffer = DQ_RDMA_BUFFER_INIT};
  DqRdmaBuffer *buffer = &record.buffer;
  GByteArray *bytes = g_byte_array_new();
  buffer->frame.size = 700;
  buffer->caps = g_ref_string_new("a/b");

  if (has_packets) {
    buffer->burst = dq_burst_new(2);
    dq_burst_add(buffer->burst, (DqPacket){NULL, 5, 300});
    dq_burst_add(buffer->burst, (DqPacket){NULL, 6, 400});
  } else {
    buffer->frame.info = dq_frame_info_new(70);
    dq_frame_info_set(buffer->frame.info, 69);
  }
  dq_control_record_write(&record, bytes);
  return bytes;
}

/* From memory of exactly that size, so that a sanitizer sees a read past it. */
static DqStatus read_copy(const guint8 *bytes, gsize size, DqControlRecord *record) {
  g_autofree guint8 *copy = g_memdup2(bytes, size);
  const char *problem = NULL;
  const DqStatus status = dq_control_record_read(copy, size, record, &problem);
  g_assert_cmpint(problem != NULL, ==, status == DQ_FAILED);
  return status;
}

static void assert_consistent(const DqControlRecord *record, gsize size) {
  const DqRdmaBuffer *buffer = &record->buffer;
  guint holes = 0;
  g_assert_cmpuint(record->length, <=, size);
  if (buffer->burst)
    g_assert_cmpuint(buffer->burst->bytes, ==, buffer->frame.size);
  if (!buffer->frame.info)
    return;
  for (guint first = 0, count; (count = dq_frame_info_next_hole(buffer->frame.info, &first));
       first += count)
    holes += count;
  g_assert_cmpuint(holes, ==, buffer->frame.info->missing);
  g_assert_cmpuint(buffer->frame.info->slots, <=, buffer->frame.size);
}

static void test_damage(gconstpointer has_packets) {
  g_autoptr(GByteArray) bytes = write_buffer(has_packets != NULL);
  guint refused = 0;
  for (guint size = 0; size <= bytes->len; size++) {
    g_auto(DqControlRecord) record = {0};
    g_assert_cmpint(read_copy(bytes->data, size, &record), ==,
                    size < bytes->len ? DQ_AGAIN : DQ_OK);
  }
  for (guint at = 0; at < bytes->len; at++) {
    for (guint change = 1; change < 256; change++) {
      g_auto(DqControlRecord) record = {0};
      bytes->data[at] ^= change;
      const DqStatus status = read_copy(bytes->data, bytes->len, &record);
      if (status == DQ_OK)
        assert_consistent(&record, bytes->len);
      refused += status == DQ_FAILED;
      bytes->data[at] ^= change;
    }
  }
  g_assert_cmpuint(refused, >, 2000);
}

/* Other hosts run other releases. These are the bytes of docs/reference/roce-protocol.md. */
static void test_layout(void) {
  g_autoptr(GByteArray) bytes = write_buffer(FALSE);
  g_autoptr(GString) hex = g_string_new(NULL);
  dq_control_record_write(&(DqControlRecord){DQ_CONTROL_RECORD_GRANT, .extent = {1, 2, 3}}, bytes);
  dq_control_record_write(&(DqControlRecord){DQ_CONTROL_RECORD_STATE, .state = {4, 5, 6, TRUE}},
                          bytes);
  dq_control_record_write(&(DqControlRecord){DQ_CONTROL_RECORD_END, .count = 7}, bytes);
  for (guint i = 0; i < bytes->len; i++)
    g_string_append_printf(hex, "%02x", bytes->data[i]);
#define NONE "ffffffffffffffff"
#define WORD(byte) "00000000000000" byte
  /* clang-format off */
  g_assert_cmpstr(hex->str, ==,
      "010100000000006b" "00000000000002bc" NONE NONE NONE NONE NONE WORD("00") WORD("00")
      "00000003" "612f62" WORD("00") WORD("00") "00000046" WORD("00") WORD("20")
      "0300000000000014" WORD("01") WORD("02") "00000003"
      "0400000000000019" WORD("04") WORD("05") WORD("06") "01"
      "0200000000000008" WORD("07"));
  /* clang-format on */
}

static void test_sensor_part(void) {
  g_auto(DqControlRecord) record = {DQ_CONTROL_RECORD_BUFFER, .buffer = DQ_RDMA_BUFFER_INIT,
                                    .has_sensor_part = TRUE};
  g_autoptr(GByteArray) bytes = g_byte_array_new();
  DqFrameInfo *info = dq_frame_info_set_fields(dq_frame_info_new(0), (const char *[]){"n"}, 1, 2);
  info = dq_frame_info_set_retunes(info, &(DqRetune){.sample = -1, .frequency = 2, .rate = 1}, 1);
  dq_frame_info_set_value(info, 0, 1, 7);
  info->sensor_time = 9;
  record.buffer.frame.info = info;
  dq_control_record_write(&record, bytes);
  g_autoptr(GString) hex = g_string_new(NULL);
  for (guint i = 0; i < bytes->len; i++)
    g_string_append_printf(hex, "%02x", bytes->data[i]);
  g_assert_true(g_str_has_prefix(hex->str, "01010008000000d2"));
  /* clang-format off */
  g_assert_true(g_str_has_suffix(hex->str,
      WORD("09") "0001" "0001" "00000002" NONE "4000000000000000" "3ff0000000000000"
      "6e00000000000000" WORD("00") WORD("00") WORD("00") WORD("00") WORD("00") WORD("00") WORD("00")
      "00" WORD("00") "01" WORD("07")));
  /* clang-format on */

  /* A negative time, a wrong count, a negative rate, a bad name, and a name without an end. */
  static const guint places[] = {0, 9, 32, 40, 103};
  for (guint i = 0; i < G_N_ELEMENTS(places); i++) {
    g_auto(DqControlRecord) read = {0};
    bytes->data[96 + places[i]] ^= 0x80;
    g_assert_cmpint(read_copy(bytes->data, bytes->len, &read), ==, DQ_FAILED);
    bytes->data[96 + places[i]] ^= 0x80;
  }
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/records/layout", test_layout);
  g_test_add_func("/records/sensor-part", test_sensor_part);
  g_test_add_data_func("/records/damaged-frame", NULL, test_damage);
  g_test_add_data_func("/records/damaged-burst", "", test_damage);
  return g_test_run();
}
