// Spreads each track's slices over lanes in which none cross, since Perfetto and OTF2 end whichever
// slice of a track began last. The Python side is gputap/_native/timeline.py.
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "export.h"

namespace {

using Lane = std::vector<int64_t>;  // the ends of its open slices, innermost last
using Tracks = std::unordered_map<int64_t, std::vector<Lane>>;

bool fits(Lane& lane, int64_t start, int64_t end, bool may_nest) {
  while (!lane.empty() && lane.back() <= start) lane.pop_back();
  return lane.empty() || (may_nest && end <= lane.back());
}

}  // namespace

GPUTAP_EXPORT Tracks* gputap_lanes_new() { return new Tracks; }

GPUTAP_EXPORT void gputap_lanes_delete(Tracks* tracks) { delete tracks; }

// `order` lists the rows by start, longest first. Later calls must bring later starts.
GPUTAP_EXPORT void gputap_lanes_assign(Tracks* tracks, const int64_t* track, const int64_t* start,
                                       const int64_t* end, const int64_t* order, int64_t count,
                                       bool may_nest, int64_t* assigned) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = order[i];
    std::vector<Lane>& lanes = (*tracks)[track[row]];
    std::size_t lane = 0;
    while (lane < lanes.size() && !fits(lanes[lane], start[row], end[row], may_nest)) ++lane;
    if (lane == lanes.size()) lanes.emplace_back();
    lanes[lane].push_back(end[row]);
    assigned[row] = lane;
  }
}
