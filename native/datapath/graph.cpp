// The loops over a dependency graph that cannot be written as array operations. Edge i leads from
// node source[i] to node target[i]. The Python side is gputap/_native/graph.py.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <new>
#include <numeric>
#include <vector>

#include "export.h"

namespace {

constexpr int64_t kNull = std::numeric_limits<int64_t>::min();

enum class Visit : uint8_t { kNew, kOpen, kDone };

}  // namespace

// Lists the edges so that each comes after all that lead to its source, and returns their number.
// An edge that would close a cycle is left out. Returns -1 if memory runs out.
GPUTAP_EXPORT int64_t gputap_graph_sort(int64_t nodes, const int64_t* source, const int64_t* target,
                                        int64_t edges, int64_t* sorted) try {
  std::vector<int64_t> first(nodes + 1), incoming(edges);
  for (int64_t edge = 0; edge < edges; ++edge) ++first[target[edge] + 1];
  std::partial_sum(first.begin(), first.end(), first.begin());
  std::vector<int64_t> next(first), stack;
  for (int64_t edge = 0; edge < edges; ++edge) incoming[next[target[edge]]++] = edge;
  next = first;

  std::vector<Visit> visits(nodes);
  int64_t count = 0;
  for (int64_t root = 0; root < nodes; ++root) {
    if (visits[root] == Visit::kNew) stack.push_back(root);
    while (!stack.empty()) {
      const int64_t node = stack.back();
      visits[node] = Visit::kOpen;
      if (next[node] == first[node + 1]) {
        visits[node] = Visit::kDone;
        stack.pop_back();
        continue;
      }
      const int64_t edge = incoming[next[node]];
      if (visits[source[edge]] == Visit::kNew) {
        stack.push_back(source[edge]);
        continue;
      }
      if (visits[source[edge]] == Visit::kDone) sorted[count++] = edge;
      ++next[node];
    }
  }
  return count;
} catch (const std::bad_alloc&) {
  return -1;
}

// Raises each node's value to the largest of its sources' values plus lags. Takes sorted edges.
GPUTAP_EXPORT void gputap_graph_relax(const int64_t* source, const int64_t* target,
                                      const int64_t* lag, int64_t edges, int64_t* values) {
  for (int64_t edge = 0; edge < edges; ++edge) {
    int64_t value = values[source[edge]];
    if (value == kNull || (lag && __builtin_add_overflow(value, lag[edge], &value))) continue;
    values[target[edge]] = std::max(values[target[edge]], value);
  }
}

// Walks back from `node` over each node's chosen edge until `time` is at most `since`.
GPUTAP_EXPORT int64_t gputap_graph_walk(const int64_t* chosen, const int64_t* source,
                                        const int64_t* time, int64_t node, int64_t since,
                                        int64_t* path) {
  int64_t count = 0;
  for (; time[node] > since && chosen[node] >= 0; node = source[chosen[node]]) {
    path[count++] = chosen[node];
  }
  return count;
}

// For each of some ascending times, the last-started interval that is open then, or -1.
// Intervals come sorted by start.
GPUTAP_EXPORT void gputap_graph_innermost(const int64_t* start, const int64_t* end,
                                          int64_t intervals, const int64_t* time, int64_t times,
                                          int64_t* found) {
  std::vector<int64_t> open;
  for (int64_t i = 0, next = 0; i < times; ++i) {
    while (next < intervals && start[next] <= time[i]) open.push_back(next++);
    while (!open.empty() && end[open.back()] <= time[i]) open.pop_back();
    found[i] = open.empty() ? -1 : open.back();
  }
}
