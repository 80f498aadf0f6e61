// Reads Python objects. Needs only libc. What cannot be read, or is of another type, gives zero.
#pragma once

#include "pystack/layout.h"

namespace gputap::pystack {

// Longer names and paths are truncated.
constexpr size_t kTextSize = 1024;

struct Text {
  size_t size = 0;
  char data[kTextSize];  // UTF-8, with a NUL after it

  bool is(const char* other) const { return size && !std::strcmp(data, other); }
  bool ends_with(const char* end) const {
    const size_t length = std::strlen(end);
    return size >= length && !std::memcmp(data + size - length, end, length);
  }
};

// Its lowest three bits are the size of a character.
template <class Reader>
uint32_t text_state(const Reader& memory, const Layout& layout, Address text) {
  const int skipped_bits = layout.is_free_threaded && layout.minor >= 14 ? 8 : 2;
  return memory.template get<uint32_t>(text + layout.object.text_state) >> skipped_bits;
}
constexpr uint32_t kTextIsCompact = 8, kTextIsAscii = 16;

class Objects {
 public:
  Objects(const Memory& memory, const Layout& layout) : memory(memory), layout(layout) {}

  Address type_of(Address object) const { return memory.get(object + layout.object.type); }
  bool is_a(Address object, const char* type_name) const;
  // Of a tuple, str or bytes.
  uint64_t size_of(Address object) const { return memory.get(object + layout.object.size); }
  Address tuple_item(Address tuple, uint64_t index) const;
  ByteStream bytes(Address object) const;
  bool text(Address object, Text& out) const;
  bool text_is(Address object, const char* ascii) const;
  uint64_t number(Address object) const;

  // Calls `visit(key, value)` until it returns false.
  template <class Visit>
  void for_items(Address dict, Visit visit) const {
    visit_table(table_of_dict(dict), visit);
  }
  template <class Visit>
  void for_attributes(Address object, Visit visit) const {
    visit_table(table_of_instance(object), visit);
  }
  Address item(Address dict, const char* key) const { return find(table_of_dict(dict), key); }
  // Only what is in an instance's own `__dict__`.
  Address attribute(Address object, const char* name) const {
    return find(table_of_instance(object), name);
  }
  // A local variable or, after them, a slot of the frame's value stack.
  Address local(Address frame, uint32_t index) const;

  const Memory& memory;
  const Layout& layout;

 private:
  struct Table {
    Address first_key;
    Address values;  // zero if each follows its key
    uint64_t count;
    uint32_t stride;
  };

  template <class Visit>
  void visit_table(const Table& table, Visit visit) const {
    for (uint64_t index = 0; index < table.count; ++index) {
      const Address place = table.first_key + index * table.stride;
      const Address key = memory.get(place);
      const Address value = memory.get(table.values ? table.values + 8 * index : place + 8);
      if (key && value && !visit(key, value)) return;
    }
  }

  uint64_t flags_of(Address object) const;
  Table table(Address keys, Address values) const;
  Table table_of_dict(Address dict) const;
  Table table_of_instance(Address object) const;
  Address find(const Table& table, const char* key) const;
};

}  // namespace gputap::pystack
