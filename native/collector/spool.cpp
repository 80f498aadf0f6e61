// Finds and copies records in a spool file. The Python side is gputap/_native/spool.py.
#include <cstring>

#include "export.h"
#include "wire/record.h"

using gputap::wire::Header;

// Lists the whole records at the start of `data`. The arrays need room for one in every 8 bytes.
GPUTAP_EXPORT int64_t gputap_spool_index(const char* data, int64_t size, int64_t* offsets,
                                         uint16_t* kinds, uint16_t* sizes) {
  int64_t count = 0;
  for (int64_t at = 0; at + int64_t{sizeof(Header)} <= size; ++count) {
    Header header;
    std::memcpy(&header, data + at, sizeof header);
    if (header.size < sizeof header || at + header.size > size) break;
    offsets[count] = at;
    kinds[count] = header.kind;
    sizes[count] = header.size;
    at += gputap::wire::aligned(header.size);
  }
  return count;
}

// Copies run i, which starts at `starts[i]`, to `out + places[i]` up to `places[i + 1]`.
GPUTAP_EXPORT void gputap_spool_gather(const char* data, const int64_t* starts,
                                       const int64_t* places, int64_t count, char* out) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(out + places[i], data + starts[i], places[i + 1] - places[i]);
}
