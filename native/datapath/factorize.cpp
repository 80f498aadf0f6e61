// Numbers the distinct strings of a column. The Python side is gputap/_native/sqlite.py.
#include <cstdint>
#include <new>
#include <string_view>
#include <unordered_map>

#include "export.h"

// Gives each row its string's code, and each code its first row. Returns the number of codes, or
// -1 if memory runs out.
GPUTAP_EXPORT int64_t gputap_factorize(const int64_t* offsets, const char* data, int64_t rows,
                                       int64_t* codes, int64_t* first_rows) try {
  std::unordered_map<std::string_view, int64_t> seen;
  for (int64_t row = 0; row < rows; ++row) {
    const std::string_view text(data + offsets[row], offsets[row + 1] - offsets[row]);
    const auto [entry, is_new] = seen.try_emplace(text, seen.size());
    if (is_new) first_rows[entry->second] = row;
    codes[row] = entry->second;
  }
  return seen.size();
} catch (const std::bad_alloc&) {
  return -1;
}
