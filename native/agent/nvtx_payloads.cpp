#include "agent/nvtx_payloads.h"

#include <algorithm>
#include <cstdlib>

#include "agent/state.h"

namespace gputap::agent::nvtx {

// nvtxPayloadSchemaEntry_t
struct SchemaEntry {
  enum : uint64_t { kIsPointer = 1 << 1, kIsMessage = 1 << 10 };
  enum : uint64_t { kArrayKind = 7 << 4, kIsTerminated = 2 << 4 };
  enum : uint64_t { kString = 75, kUtf8 = 76, kRegisteredString = 80 };
  uint64_t flags, type;
  const char *name, *description;
  uint64_t length, offset;
  const void *semantics, *reserved;
};

// nvtxPayloadSchemaAttr_t
struct SchemaAttributes {
  enum : uint64_t { kHasName = 1 << 1, kHasEntries = 1 << 4, kHasCount = 1 << 5, kHasId = 1 << 8 };
  uint64_t fields;
  const char* name;
  uint64_t type, flags;
  const SchemaEntry* entries;
  size_t count, size, alignment;
  uint64_t id;
};

namespace {

// Never freed, as domains are not.
struct Schema {
  Schema* next;
  const void* domain;
  uint64_t id;
  const char* name;
  SchemaEntry message;  // all zero if there is none
};

std::atomic<Schema*> schemas;
std::atomic<uint64_t> next_id{uint64_t{1} << 32};

SchemaEntry find_message(const SchemaAttributes& given) {
  if (!(given.fields & given.kHasEntries) || !given.entries) return {};
  const size_t count = given.fields & given.kHasCount ? given.count : SIZE_MAX;
  for (size_t i = 0; i < count && given.entries[i].type; ++i) {
    const SchemaEntry& entry = given.entries[i];
    const bool is_text = entry.type == entry.kString || entry.type == entry.kUtf8 ||
                         entry.type == entry.kRegisteredString;
    // Of arrays, only those whose length is fixed or ends with a NUL.
    if ((entry.flags & entry.kArrayKind) > entry.kIsTerminated) continue;
    // After the first entry, an offset of zero means that the tool must work out the layout.
    if (entry.flags & entry.kIsMessage && is_text && (i == 0 || entry.offset)) return entry;
  }
  return {};
}

}  // namespace

uint64_t register_schema(const void* domain, const SchemaAttributes* given) {
  KeepErrno keep;
  auto* schema = static_cast<Schema*>(given ? std::malloc(sizeof(Schema)) : nullptr);
  if (!schema) return 0;
  const uint64_t id = given->fields & given->kHasId && given->id ? given->id : next_id++;
  const char* name = given->fields & given->kHasName && given->name ? strdup(given->name) : nullptr;
  *schema = {schemas, domain, id, name, find_message(*given)};
  while (!schemas.compare_exchange_weak(schema->next, schema)) continue;
  return id;
}

PayloadName::PayloadName(const void* domain, const Payload* payloads, size_t count) {
  for (size_t i = 0; payloads && i < count; ++i) {
    const Payload& payload = payloads[i];
    const Schema* schema = schemas;
    while (schema && (schema->id != payload.schema || schema->domain != domain))
      schema = schema->next;
    if (!schema) continue;
    if (schema->name) name_ = schema->name;
    const SchemaEntry& message = schema->message;
    if (!message.type || !payload.data || message.offset >= payload.size) continue;
    const char* field = payload.data + message.offset;
    size_t room = payload.size - message.offset;
    if (message.type == message.kRegisteredString || message.flags & message.kIsPointer) {
      if (room < sizeof field) continue;
      std::memcpy(&field, field, sizeof field);
      if (!field) continue;
      room = SIZE_MAX;
    }
    if (message.length) room = std::min<size_t>(room, message.length);
    const size_t length = strnlen(field, std::min(room, sizeof text_ - 1));
    std::memcpy(text_, field, length);
    text_[length] = '\0';
    name_ = text_;
    return;
  }
}

}  // namespace gputap::agent::nvtx
