/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Preloaded under TSan. GLib and GStreamer are not instrumented, and lock with futexes and atomics
 * of their own, so this tells TSan of the order that their calls promise. */
#include <dlfcn.h>
#include <gst/gst.h>
#include <pthread.h>
#include <sanitizer/tsan_interface.h>

#define MOST_MEMORIES 16 /* Of a GstBuffer. */
#define REAL(name)                                                                                 \
  ({                                                                                               \
    static __typeof__(name) *real;                                                                 \
    real ? real : (real = dlsym(RTLD_NEXT, #name));                                                \
  })

void g_mutex_lock(GMutex *mutex) {
  REAL(g_mutex_lock)(mutex);
  __tsan_acquire(mutex);
}

gboolean g_mutex_trylock(GMutex *mutex) {
  const gboolean locked = REAL(g_mutex_trylock)(mutex);
  if (locked)
    __tsan_acquire(mutex);
  return locked;
}

void g_mutex_unlock(GMutex *mutex) {
  __tsan_release(mutex);
  REAL(g_mutex_unlock)(mutex);
}

void g_rec_mutex_lock(GRecMutex *rec_mutex) {
  REAL(g_rec_mutex_lock)(rec_mutex);
  __tsan_acquire(rec_mutex);
}

/* TSan sees the POSIX mutex within when it is unlocked, but ignores GLib's own try to lock it. */
gboolean g_rec_mutex_trylock(GRecMutex *rec_mutex) {
  if (!rec_mutex->p)
    REAL(g_rec_mutex_lock)(rec_mutex);
  else if (pthread_mutex_trylock(rec_mutex->p))
    return FALSE;
  __tsan_acquire(rec_mutex);
  return TRUE;
}

void g_rec_mutex_unlock(GRecMutex *rec_mutex) {
  __tsan_release(rec_mutex);
  REAL(g_rec_mutex_unlock)(rec_mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex) {
  __tsan_release(mutex);
  REAL(g_cond_wait)(cond, mutex);
  __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time) {
  __tsan_release(mutex);
  const gboolean signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
  __tsan_acquire(mutex);
  return signalled;
}

gboolean(g_once_init_enter)(volatile void *location) {
  const gboolean is_first = REAL(g_once_init_enter)(location);
  __tsan_acquire((void *)location);
  return is_first;
}

void(g_once_init_leave)(volatile void *location, gsize result) {
  __tsan_release((void *)location);
  REAL(g_once_init_leave)(location, result);
}

static gpointer acquired(gpointer data) {
  if (data)
    __tsan_acquire(data);
  return data;
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data) {
  __tsan_release(data);
  REAL(g_async_queue_push)(queue, data);
}

void g_async_queue_push_front(GAsyncQueue *queue, gpointer item) {
  __tsan_release(item);
  REAL(g_async_queue_push_front)(queue, item);
}

gpointer g_async_queue_pop(GAsyncQueue *queue) {
  return acquired(REAL(g_async_queue_pop)(queue));
}

gpointer g_async_queue_try_pop(GAsyncQueue *queue) {
  return acquired(REAL(g_async_queue_try_pop)(queue));
}

typedef struct {
  GFunc work;
  gpointer user_data;
} Pool;

/* A pool of one thread does its tasks in order, though not always on the same thread. */
static void work(gpointer data, gpointer user_data) {
  Pool *pool = acquired(user_data);
  pool->work(acquired(data), pool->user_data);
  __tsan_release(pool);
}

GThreadPool *g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads, gboolean exclusive,
                               GError **error) {
  Pool *pool = g_memdup2(&(Pool){func, user_data}, sizeof(Pool));
  __tsan_release(pool);
  return REAL(g_thread_pool_new)(work, pool, max_threads, exclusive, error);
}

gboolean g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error) {
  __tsan_release(data);
  return REAL(g_thread_pool_push)(pool, data, error);
}

void g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_) {
  gpointer ours = pool->user_data;
  REAL(g_thread_pool_free)(pool, immediate, wait_);
  if (wait_)
    __tsan_acquire(ours);
}

static _Thread_local GDestroyNotify clearing;

static void clear(gpointer box) {
  __tsan_acquire(box);
  if (clearing)
    clearing(box);
}

void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func) {
  __tsan_release(mem_block);
  clearing = clear_func;
  REAL(g_atomic_rc_box_release_full)(mem_block, clear);
}

void g_atomic_rc_box_release(gpointer mem_block) {
  g_atomic_rc_box_release_full(mem_block, NULL);
}

/* Only the last reference goes to GStreamer, so that it can be known to be the last. */
static gboolean drop_unless_last(GstMiniObject *mini_object) {
  __tsan_release(mini_object);
  for (int count; (count = g_atomic_int_get(&mini_object->refcount)) > 1;)
    if (g_atomic_int_compare_and_exchange(&mini_object->refcount, count, count - 1))
      return TRUE;
  __tsan_acquire(mini_object);
  return FALSE;
}

void gst_mini_object_unref(GstMiniObject *mini_object) {
  if (drop_unless_last(mini_object))
    return;
  /* Copies of a buffer share its memories, whose references GStreamer would drop unseen. */
  GstMemory *memories[MOST_MEMORIES];
  GstBuffer *buffer = GST_IS_BUFFER(mini_object) ? GST_BUFFER_CAST(mini_object) : NULL;
  const guint count = buffer && !buffer->pool ? gst_buffer_n_memory(buffer) : 0;
  for (guint i = 0; i < count; i++)
    memories[i] = gst_buffer_get_memory(buffer, i);
  REAL(gst_mini_object_unref)(mini_object);
  for (guint i = 0; i < count; i++)
    if (!drop_unless_last(GST_MINI_OBJECT_CAST(memories[i])))
      REAL(gst_mini_object_unref)(GST_MINI_OBJECT_CAST(memories[i]));
}

/* GStreamer's own would drop the old reference without calling the function above. */
gboolean gst_mini_object_replace(GstMiniObject **olddata, GstMiniObject *newdata) {
  if (newdata)
    gst_mini_object_ref(newdata);
  GstMiniObject *replaced = __atomic_exchange_n(olddata, newdata, __ATOMIC_SEQ_CST);
  if (replaced)
    gst_mini_object_unref(replaced);
  return replaced != newdata;
}
