#include "pystack/objects.h"

#include <algorithm>

namespace gputap::pystack {
namespace {

constexpr uint64_t kHasInlineValues = 1 << 2, kHasManagedDict = 1 << 4;
constexpr uint64_t kIsInt = 1 << 24, kIsText = 1 << 28, kIsDict = 1 << 29;
constexpr uint64_t kMaxItems = 1 << 17;

void append_utf8(Text& text, uint32_t point) {
  char* out = text.data + text.size;
  // os.fsdecode keeps a byte that is not UTF-8 as a lone surrogate.
  if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) return *out = point, void(++text.size);
  const int followers = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  *out++ = 0xff80 >> followers | point >> 6 * followers;
  for (int left = followers; left--;) *out++ = 0x80 | (point >> 6 * left & 0x3f);
  text.size += followers + 1;
}

}  // namespace

uint64_t Objects::flags_of(Address object) const {
  return memory.get(type_of(object) + layout.object.type_flags);
}

bool Objects::is_a(Address object, const char* type_name) const {
  const Address name = memory.get(type_of(object) + layout.object.type_name);
  // Byte by byte, since a shorter name may end a page.
  for (size_t index = 0; memory.get<char>(name + index) == type_name[index]; ++index)
    if (!type_name[index]) return true;
  return false;
}

Address Objects::tuple_item(Address tuple, uint64_t index) const {
  return index < size_of(tuple) ? memory.get(tuple + layout.object.tuple_items + 8 * index) : 0;
}

ByteStream Objects::bytes(Address object) const {
  constexpr uint64_t kMaxBytes = 1 << 24;
  return {memory, object + layout.object.bytes, std::min(size_of(object), kMaxBytes)};
}

bool Objects::text(Address object, Text& out) const {
  out.data[out.size = 0] = 0;
  if (!(flags_of(object) & kIsText)) return false;
  const uint32_t state = text_state(memory, layout, object);
  const uint32_t width = state & 7;
  const bool is_compact = state & kTextIsCompact, is_ascii = state & kTextIsAscii;
  if (width != 1 && width != 2 && width != 4) return false;
  const Address start =
      !is_compact ? memory.get(object + layout.object.wide_text)
                  : object + (is_ascii ? layout.object.ascii_text : layout.object.wide_text);
  ByteStream units(memory, start, std::min<uint64_t>(size_of(object), kTextSize) * width);
  while (!units.is_at_end() && out.size + 4 < kTextSize) {
    uint32_t point = 0;
    for (uint32_t byte = 0; byte < width; ++byte) point |= uint32_t{units.next()} << 8 * byte;
    append_utf8(out, point);
  }
  out.data[out.size] = 0;
  return true;
}

bool Objects::text_is(Address object, const char* ascii) const {
  char found[64];
  const size_t size = std::strlen(ascii);
  return size <= sizeof found && flags_of(object) & kIsText && size_of(object) == size &&
         memory.read(object + layout.object.ascii_text, found, size) &&
         !std::memcmp(found, ascii, size);
}

uint64_t Objects::number(Address object) const {
  if (!(flags_of(object) & kIsInt)) return 0;
  const uint64_t digits = layout.minor >= 12 ? size_of(object) >> 3 : size_of(object);
  uint64_t value = 0;
  for (uint64_t index = digits <= 3 ? digits : 0; index--;)
    value = value << 30 | memory.get<uint32_t>(object + layout.object.digits + 4 * index);
  return value;
}

Address Objects::local(Address frame, uint32_t index) const {
  const Address value = memory.get(frame + layout.frame.locals + 8 * index);
  constexpr Address kTagBits = 3, kIsSmallInt = 3;
  return (value & kTagBits) == kIsSmallInt ? 0 : value & ~kTagBits;
}

Objects::Table Objects::table(Address keys, Address values) const {
  if (layout.minor == 10) {
    const uint64_t slots = memory.get(keys + 8);
    const uint64_t index_size = slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4;
    return {keys + 40 + slots * index_size + 8, values, std::min(memory.get(keys + 32), kMaxItems),
            24};
  }
  const Address entries = keys + 32 + (uint64_t{1} << (memory.get<uint8_t>(keys + 9) & 31));
  const bool has_hashes = memory.get<uint8_t>(keys + 10) == 0;
  // Since 3.13, four bytes of counts and flags come before the values.
  return {entries + (has_hashes ? 8 : 0), values && layout.minor >= 13 ? values + 8 : values,
          std::min(memory.get(keys + 24), kMaxItems), has_hashes ? 24u : 16u};
}

Objects::Table Objects::table_of_dict(Address dict) const {
  if (!(flags_of(dict) & kIsDict)) return {};
  return table(memory.get(dict + layout.object.dict_keys),
               memory.get(dict + layout.object.dict_values));
}

Objects::Table Objects::table_of_instance(Address object) const {
  const Address type = type_of(object);
  const uint64_t flags = flags_of(object);
  if (layout.minor == 10 || !(flags & kHasManagedDict)) {
    const int64_t offset = memory.get<int64_t>(type + layout.object.dict_offset);
    return offset > 0 ? table_of_dict(memory.get(object + offset)) : Table{};
  }
  // Until someone asks for its `__dict__`, an instance has only values, and its type has the keys.
  const Address dict = memory.get(object - (layout.is_free_threaded ? 8 : 24));
  Address values = 0;
  if (layout.minor == 11) values = memory.get(object - 32);
  if (layout.minor == 12 && dict & 1) values = dict + 1;
  if (layout.minor >= 13 && flags & kHasInlineValues) {
    values = object + memory.get(type + layout.object.type_size);
    if (const bool is_valid = memory.get<uint8_t>(values + 3); !is_valid) values = 0;
  }
  return values ? table(memory.get(type + layout.object.shared_keys), values) : table_of_dict(dict);
}

Address Objects::find(const Table& table, const char* key) const {
  Address found = 0;
  visit_table(table, [&](Address name, Address value) {
    if (text_is(name, key)) found = value;
    return !found;
  });
  return found;
}

}  // namespace gputap::pystack
