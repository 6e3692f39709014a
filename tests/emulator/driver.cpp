// The driver's streams and events. Work on stream 0 happens at once. A copy on another stream
// happens as late as its events allow, so a buffer that is reused too early gives wrong data.

#include <cstring>
#include <deque>
#include <mutex>

struct Copy {
  void *destination, *source;
  size_t n_bytes;
};

struct Stream {
  std::deque<Copy> pending;
  size_t n_done = 0;
};

struct Event {
  Stream* stream = nullptr;
  size_t n_copies = 0;
};

static std::mutex mutex;

extern "C" {

int cuStreamCreate(Stream** stream, unsigned) { return *stream = new Stream, 0; }
int cuEventCreate(Event** event, unsigned) { return *event = new Event, 0; }
int cuEventDestroy_v2(Event* event) { return delete event, 0; }

int cuMemcpyAsync(void* destination, void* source, size_t n_bytes, Stream* stream) {
  std::lock_guard lock(mutex);
  if (!stream) return std::memcpy(destination, source, n_bytes), 0;
  stream->pending.push_back({destination, source, n_bytes});
  return 0;
}

int cuEventRecord(Event* event, Stream* stream) {
  std::lock_guard lock(mutex);
  *event = {stream, stream ? stream->n_done + stream->pending.size() : 0};
  return 0;
}

int cuEventSynchronize(Event* event) {
  std::lock_guard lock(mutex);
  for (Stream* stream = event->stream; stream && stream->n_done < event->n_copies; stream->n_done++) {
    const Copy copy = stream->pending.front();
    std::memcpy(copy.destination, copy.source, copy.n_bytes);
    stream->pending.pop_front();
  }
  return 0;
}

int cuStreamWaitEvent(Stream*, Event* event, unsigned) { return cuEventSynchronize(event); }
}
