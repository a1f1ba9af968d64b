/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The poster of roceasink, from host threads and from a kernel.
 *
 * POSTER_HOST names the other end, as roce://192.0.2.1. The default is udp://127.0.0.1.
 * POSTER_SINK has more properties for the sink. */
#include "daqiri/rdma.h"
#include "elements/posting.h"
#include "elements/support/pipeline.h"

#define FRAME 20008

typedef enum { HOST_THREADS, KERNEL_PINNED, KERNEL_DEVICE } Who;

typedef struct {
  Who who;
  gboolean reliable;
  GstElement *receiver, *sender;
  GstDaqiriRdmaPoster *poster;
  GstDaqiriRdmaCompletionQueue *completions;
  Posting posting;
  Outcome outcomes[POSTERS], total;
  int next_poster;
  guint64 frames[POSTERS];
} Rig;

#define assert_refused(call, text)                                                                 \
  do {                                                                                             \
    g_autoptr(GError) error = NULL;                                                                \
    g_assert_false(call);                                                                          \
    g_assert_true(error->domain == GST_RESOURCE_ERROR);                                            \
    g_assert_cmpstr(strstr(error->message, text) ? (text) : error->message, ==, text);             \
  } while (0)

static void check_frame(GstElement *sink, GstBuffer *buffer, GstPad *pad, Rig *rig) {
  static guint64 words[FRAME / 8];
  g_assert_cmpuint(gst_buffer_extract(buffer, 0, words, G_MAXSIZE), ==, FRAME);
  const guint64 poster = words[0] >> 32;
  g_assert_cmpuint(poster, <, POSTERS);
  for (guint i = 0; i < G_N_ELEMENTS(words); i++)
    g_assert_cmphex(words[i], ==, frame_word(poster, rig->frames[poster], i));
  rig->frames[poster]++;
}

static void set_up(Rig *rig, gconstpointer who) {
  const char *host = g_getenv("POSTER_HOST") ? g_getenv("POSTER_HOST") : "udp://127.0.0.1";
  *rig = (Rig){GPOINTER_TO_INT(who), g_str_has_prefix(host, "roce")};
  rig->receiver = pipeline_new(
      "roceasrc name=source uri=%s:0 %s ! fakesink name=sink signal-handoffs=true async=false",
      host, rig->reliable ? "" : "idle-eos-ms=1000 frame-size=" G_STRINGIFY(FRAME));
  g_signal_connect(pipeline_element(rig->receiver, "sink"), "handoff", G_CALLBACK(check_frame),
                   rig);
  pipeline_set_state(rig->receiver, GST_STATE_PLAYING);
  rig->sender =
      pipeline_new("pipeline.( roceasink name=sink uri=%s:%u mode=post frame-size=%d rate=4e8 %s )",
                   host, pipeline_port(rig->receiver, "source"), FRAME,
                   g_getenv("POSTER_SINK") ? g_getenv("POSTER_SINK") : "");
  g_object_get(pipeline_element(rig->sender, "sink"), "poster", &rig->poster, NULL);
  if (rig->who == HOST_THREADS || post_on_gpu)
    rig->completions = gst_daqiri_rdma_completion_queue_new(rig->who ? 0 : -1, 8, NULL);
}

static void tear_down(Rig *rig, gconstpointer who) {
  g_clear_pointer(&rig->sender, pipeline_free);
  g_clear_pointer(&rig->receiver, pipeline_free);
  g_clear_object(&rig->poster);
  g_clear_object(&rig->completions);
}

static gboolean start(Rig *rig) {
  g_autoptr(GError) error = NULL;
  if (!rig->completions) {
    g_test_skip("there is no GPU");
    return FALSE;
  }
  pipeline_set_state(rig->sender, GST_STATE_PLAYING);
  if (gst_daqiri_rdma_poster_configure(rig->poster, rig->completions, 4, (gsize)POSTERS * FRAME,
                                       rig->who == KERNEL_DEVICE, &error) &&
      gst_daqiri_rdma_poster_start(rig->poster, &error))
    gst_daqiri_rdma_poster_get_handle(rig->poster, GST_DAQIRI_RDMA_LAYOUT, &rig->posting.handle,
                                      &error);
  g_assert_no_error(error);
  return TRUE;
}

static void stop(Rig *rig) {
  g_autoptr(GError) error = NULL;
  gst_daqiri_rdma_poster_stop(rig->poster, &error);
  g_assert_no_error(error);
  pipeline_wait_for_eos(rig->sender);
}

static gpointer post_on_host(gpointer data) {
  Rig *rig = data;
  const int poster = g_atomic_int_add(&rig->next_poster, 1);
  post(&rig->posting, poster, 0, 1, &rig->outcomes[poster]);
  return NULL;
}

static gpointer run_posters(gpointer data) {
  Rig *rig = data;
  GThread *threads[POSTERS] = {0};
  if (rig->who != HOST_THREADS)
    g_assert_cmpint(post_on_gpu(&rig->posting, rig->outcomes), ==, 0);
  for (guint i = 0; i < POSTERS && rig->who == HOST_THREADS; i++)
    threads[i] = g_thread_new("poster", post_on_host, rig);
  for (guint i = 0; i < POSTERS; i++)
    g_clear_pointer(&threads[i], g_thread_join);
  for (guint i = 0; i < POSTERS; i++) {
    rig->total.failures += rig->outcomes[i].failures;
    rig->total.old_values += rig->outcomes[i].old_values;
    rig->total.ids += rig->outcomes[i].ids;
    rig->total.completions += rig->outcomes[i].completions;
  }
  return NULL;
}

static void test_frames(Rig *rig, gconstpointer who) {
  if (!start(rig))
    return;
  rig->posting.count = 100;
  run_posters(rig);
  stop(rig);
  pipeline_wait_for_eos(rig->receiver);
  g_assert_cmpuint(rig->total.failures, ==, 0);
  for (guint i = 0; i < POSTERS; i++)
    g_assert_cmpuint(rig->frames[i], ==, 100);
  g_assert_cmpuint(pipeline_counter(rig->receiver, "source", "lost-frames"), ==, 0);
  g_assert_cmpuint(pipeline_counter(rig->sender, "sink", "bytes"), ==, 100UL * POSTERS * FRAME);
}

static void test_atomics(Rig *rig, gconstpointer who) {
  const GstDaqiriRdmaHandle *handle = &rig->posting.handle;
  const guint64 count = 50, all = POSTERS * count;
  guint64 words[2];
  if (!start(rig))
    return;
  rig->posting.scenario = POST_ATOMICS;
  rig->posting.count = count;
  run_posters(rig);
  g_assert_cmpuint(rig->total.failures, ==, 0);
  g_assert_cmpuint(rig->total.old_values, ==, 3 * all * (all - 1) / 2);
  g_assert_cmpuint(rig->total.completions, ==, all);
  g_assert_cmpuint(rig->total.ids, ==, POSTERS * count * (count + 1) / 2);
  g_assert_true(gst_daqiri_rdma_wait(
      handle, gst_daqiri_rdma_read(handle, handle->memory, handle->scratch, sizeof words, 0)));
  if (rig->who == HOST_THREADS)
    memcpy(words, handle->memory, sizeof words);
  else
    g_assert_cmpint(fetch_from_gpu(words, handle->memory, sizeof words), ==, 0);
  g_assert_cmpuint(words[0], ==, 3 * all);
  g_assert_cmpuint(words[1], ==, all);
  stop(rig);
  pipeline_wait_for_eos(rig->receiver);
}

static void await_a_frame(Rig *rig) {
  while (pipeline_counter(rig->receiver, "source", "buffers") == 0)
    g_usleep(1000);
}

static void test_stopping_the_sink_frees_posters(Rig *rig, gconstpointer who) {
  if (!start(rig))
    return;
  rig->posting.count = 3000;
  GThread *thread = g_thread_new("posters", run_posters, rig);
  await_a_frame(rig);
  pipeline_set_state(rig->receiver, GST_STATE_PAUSED);
  pipeline_assert_stops_quickly(g_steal_pointer(&rig->sender));
  g_signal_handlers_disconnect_by_data(pipeline_element(rig->receiver, "sink"), rig);
  g_thread_join(thread);
  g_assert_cmpuint(rig->total.failures, >, 0);
  assert_refused(gst_daqiri_rdma_poster_stop(rig->poster, &error), "stopped before its poster");
}

static void test_a_peer_that_leaves(Rig *rig, gconstpointer who) {
  if (!start(rig))
    return;
  rig->posting.count = 3000;
  GThread *thread = g_thread_new("posters", run_posters, rig);
  await_a_frame(rig);
  g_clear_pointer(&rig->receiver, pipeline_free);
  g_thread_join(thread);
  g_assert_cmpuint(rig->total.failures, >, 0);
  assert_refused(gst_daqiri_rdma_poster_stop(rig->poster, &error), "went away");
}

static void test_wrong_states(Rig *rig, gconstpointer who) {
  g_autoptr(GstDaqiriRdmaPoster) other = g_object_new(GST_TYPE_DAQIRI_RDMA_POSTER, NULL);
  GstDaqiriRdmaPoster *poster = rig->poster;
  GstDaqiriRdmaCompletionQueue *queue = rig->completions;
  GstDaqiriRdmaHandle *handle = &rig->posting.handle;
  uint64_t id;
  assert_refused(gst_daqiri_rdma_completion_queue_new(-1, 0, &error), "depth");
  assert_refused(gst_daqiri_rdma_completion_queue_new(999, 8, &error), "GPU 999");
  assert_refused(gst_daqiri_rdma_poster_start(poster, &error), "not configured");
  assert_refused(gst_daqiri_rdma_poster_configure(poster, queue, 8, 0, FALSE, &error),
                 "memory_size");
  assert_refused(gst_daqiri_rdma_poster_configure(poster, queue, 8, 8, TRUE, &error), "for a GPU");
  g_assert_true(gst_daqiri_rdma_poster_configure(poster, queue, 8, 8, FALSE, NULL));
  assert_refused(gst_daqiri_rdma_poster_configure(other, queue, 8, 8, FALSE, &error), "belongs to");
  assert_refused(gst_daqiri_rdma_poster_get_handle(poster, 1, handle, &error), "not started");
  assert_refused(gst_daqiri_rdma_poster_stop(poster, &error), "not started");
  assert_refused(gst_daqiri_rdma_poster_start(poster, &error), "no connection");
  start(rig);
  assert_refused(gst_daqiri_rdma_poster_start(poster, &error), "already started");
  assert_refused(gst_daqiri_rdma_poster_configure(poster, queue, 8, 8, FALSE, &error),
                 "already started");
  assert_refused(gst_daqiri_rdma_poster_get_handle(poster, 2, handle, &error), "layout 2");
  g_assert_cmpint(gst_daqiri_rdma_poll(handle, &id), ==, 0);
  stop(rig);
  g_assert_cmpint(gst_daqiri_rdma_poll(handle, &id), ==, -1);
  g_assert_cmpuint(gst_daqiri_rdma_write(handle, handle->memory, 0, 8, 0), ==, 0);
  assert_refused(gst_daqiri_rdma_poster_stop(poster, &error), "has stopped");
  g_assert_true(gst_daqiri_rdma_poster_configure(poster, queue, 8, 8, FALSE, NULL));
  assert_refused(gst_daqiri_rdma_poster_start(poster, &error), "connection has ended");
}

static uint64_t post_bad_request(const Rig *rig, guint which, const char **reason) {
  const GstDaqiriRdmaHandle *handle = &rig->posting.handle;
  guint8 *local = handle->memory;
  const char *const reasons[] = {"local bytes",     "local bytes",
                                 "past the peer's", "end of a frame",
                                 "no page",         rig->reliable ? "multiples of 8" : "reliable"};
  *reason = reasons[which];
  switch (which) {
  case 0: return gst_daqiri_rdma_write(handle, &which, 0, 4, 0);
  case 1: return gst_daqiri_rdma_write(handle, local + handle->memory_size - 1, 0, 2, 0);
  case 2: return gst_daqiri_rdma_write(handle, local, G_MAXUINT64 - 3, 8, 0);
  case 3: return gst_daqiri_rdma_write(handle, local, FRAME - 1, 2, 0);
  case 4: return gst_daqiri_rdma_write_immediate(handle, local, 0, 8, handle->page_count, 0);
  default: return gst_daqiri_rdma_fetch_add(handle, handle->memory, 4, 1, 0);
  }
}

static void test_bad_requests(Rig *rig, gconstpointer who) {
  for (guint which = 0; which < 6; which++) {
    const char *reason;
    start(rig);
    g_assert_false(
        gst_daqiri_rdma_wait(&rig->posting.handle, post_bad_request(rig, which, &reason)));
    assert_refused(gst_daqiri_rdma_poster_stop(rig->poster, &error), reason);
    tear_down(rig, who);
    set_up(rig, who);
  }
}

static void test_completions_that_are_not_polled(Rig *rig, gconstpointer who) {
  const GstDaqiriRdmaHandle *handle = &rig->posting.handle;
  uint64_t ticket = 0, id;
  g_signal_handlers_disconnect_by_data(pipeline_element(rig->receiver, "sink"), rig);
  start(rig);
  for (guint i = 1; i <= 9; i++)
    ticket = gst_daqiri_rdma_write(handle, handle->memory, 0, 8, 100 + i);
  g_assert_false(gst_daqiri_rdma_wait(handle, ticket));
  assert_refused(gst_daqiri_rdma_poster_stop(rig->poster, &error), "has been full");
  for (guint i = 1; i <= 8; i++)
    g_assert_true(gst_daqiri_rdma_poll(handle, &id) == 1 && id == 100 + i);
  g_assert_cmpint(gst_daqiri_rdma_poll(handle, &id), ==, -1);
}

static void add(Who who, const char *name, void (*test)(Rig *, gconstpointer)) {
  static const char *const posters[] = {"host", "kernel-pinned", "kernel-device"};
  g_autofree char *path = g_strdup_printf("/poster/%s/%s", posters[who], name);
  g_test_add(path, Rig, GINT_TO_POINTER(who), set_up, test, tear_down);
}

int main(int argc, char **argv) {
  gst_init(NULL, NULL);
  g_test_init(&argc, &argv, NULL);
  for (Who who = HOST_THREADS; who <= KERNEL_DEVICE; who++) {
    add(who, "frames", test_frames);
    add(who, "stopping-the-sink", test_stopping_the_sink_frees_posters);
    /* udp:// only writes. */
    if (g_getenv("POSTER_HOST")) {
      add(who, "atomics", test_atomics);
      add(who, "a-peer-that-leaves", test_a_peer_that_leaves);
    }
  }
  add(HOST_THREADS, "wrong-states", test_wrong_states);
  add(HOST_THREADS, "bad-requests", test_bad_requests);
  add(HOST_THREADS, "completions-not-polled", test_completions_that_are_not_polled);
  return run_tests();
}
