#include "pystack/locks.h"

#include <algorithm>

namespace gputap::pystack {
namespace {

constexpr uint32_t kMaxSlots = 512, kMaxAttributes = 256;
// In the frame object of 3.10, whose blocks are a kind, a handler and a depth.
constexpr uint32_t kValueStack = 64, kBlockCount = 104, kBlocks = 112, kBlockSize = 12;

// The exception table's varints are big-endian.
uint32_t read_varint(ByteStream& table) {
  uint32_t value = 0;
  uint8_t byte;
  do {
    byte = table.next();
    value = value << 6 | (byte & 63);
  } while (byte & 64);
  return value;
}

}  // namespace

// The lock that a value is, or whose method it is.
Address LockFinder::lock_in(Address value) {
  if (objects_.is_a(value, "builtin_function_or_method") || objects_.is_a(value, "builtin_method"))
    value = objects_.memory.get(value + objects_.layout.object.method_self);
  return objects_.is_a(value, "_thread.lock") || objects_.is_a(value, "_thread.RLock") ? value : 0;
}

void LockFinder::add_variable(Address name, Address value, Named& found) {
  if (objects_.is_a(value, "cell"))
    value = objects_.memory.get(value + objects_.layout.object.body);
  const auto to_string = [&](Address text) {
    Text out;
    objects_.text(text, out);
    return std::string(out.data, out.size);
  };
  if (const Address lock = lock_in(value)) return found.push_back({lock, to_string(name)});
  if (objects_.is_a(value, "module") || objects_.is_a(value, "type")) return;
  uint32_t left = kMaxAttributes;
  objects_.for_attributes(value, [&](Address key, Address member) {
    if (const Address lock = lock_in(member))
      found.push_back({lock, to_string(name) + "." + to_string(key)});
    return --left > 0;
  });
}

const LockFinder::Named& LockFinder::globals(Address dict) {
  const auto [place, is_new] = globals_.try_emplace(dict);
  Named& found = place->second;
  if (is_new)
    objects_.for_items(dict, [&](Address name, Address value) {
      add_variable(name, value, found);
      return true;
    });
  return found;
}

// How much of the value stack an exception would leave. Each open `with` has its exit in there,
// while what lies above may be left over from earlier.
uint32_t LockFinder::live_slots(const RawFrame& frame) {
  const auto& [memory, layout] = objects_;
  if (layout.minor == 10) {
    const uint32_t blocks = memory.get<uint32_t>(frame.address + kBlockCount);
    return blocks ? memory.get<uint32_t>(frame.address + kBlocks + blocks * kBlockSize - 4) : 0;
  }
  const int64_t position = position_of(objects_, frame);
  for (ByteStream table = objects_.bytes(memory.get(frame.code + layout.code.handlers));
       !table.is_at_end();) {
    const uint32_t start = read_varint(table), length = read_varint(table);
    read_varint(table);
    const uint32_t depth = read_varint(table) >> 1;
    if (position >= start && position < start + length) return depth;
  }
  return 0;
}

std::vector<LockReference> LockFinder::search(const Thread& thread, uint32_t max_frames) {
  const auto& [memory, layout] = objects_;
  std::vector<RawFrame> frames;
  std::vector<LockReference> found;
  if (!process_.raw_stack(thread, frames)) return found;
  uint32_t depth = 0;
  for (const RawFrame& frame : frames) {
    if (Text function, file;
        !read_names(objects_, frame.code, function, file) || is_trampoline(file))
      continue;
    const Address names = memory.get(frame.code + layout.code.local_names);
    const uint32_t locals = std::min<uint64_t>(objects_.size_of(names), kMaxSlots);
    Named named;
    for (uint32_t slot = 0; slot < locals; ++slot)
      add_variable(objects_.tuple_item(names, slot), objects_.local(frame.address, slot), named);
    const Named& shared = globals(memory.get(frame.address + layout.frame.globals));
    named.insert(named.end(), shared.begin(), shared.end());
    for (const auto& [lock, name] : named) found.push_back({lock, depth, name, false});

    const uint32_t first =
        layout.minor > 10
            ? locals
            : (memory.get(frame.address + kValueStack) - frame.address - layout.frame.locals) / 8;
    const uint32_t live = live_slots(frame);
    const uint32_t slots = depth ? live : memory.get<uint32_t>(frame.code + layout.code.stack_size);
    for (uint32_t slot = 0; slot < std::min(slots, kMaxSlots); ++slot)
      if (const Address lock = lock_in(objects_.local(frame.address, first + slot)))
        found.push_back({lock, depth, "", slot < live});
    if (++depth == max_frames) break;
  }
  return found;
}

uint64_t LockFinder::number_of_self(const Thread& thread, const char* attribute) {
  std::vector<RawFrame> frames;
  if (!process_.raw_stack(thread, frames) || frames.empty()) return 0;
  return objects_.number(objects_.attribute(objects_.local(frames[0].address, 0), attribute));
}

}  // namespace gputap::pystack
