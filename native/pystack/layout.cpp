#include "pystack/layout.h"

#include <initializer_list>

namespace gputap::pystack {
namespace {

constexpr uint32_t kLongerHeader = 16;

Layout python_3_10() {
  Layout layout{};
  layout.minor = 10;
  layout.runtime = {16, 32, 352};
  layout.interpreter = {0, 8, 856, 0, 816};
  layout.gil = {8, 16, 208};
  layout.thread = {8, 16, 176, 0, 24, 0, 48, 8};
  layout.frame = {24, 32, 96, 0, 0, 48, 352, 0};
  layout.code = {104, 112, 120, 40, 0, 0, 32, 72, 0, 0};
  layout.object.ascii_text = 48;
  layout.object.wide_text = 72;
  return layout;
}

Layout python_3_11() {
  Layout layout = python_3_10();
  layout.minor = 11;
  layout.runtime = {24, 40, 360};
  layout.interpreter = {0, 16, 888, 0, 848};
  layout.thread = {8, 16, 152, 160, 56, 8, 56, 16};
  layout.frame = {48, 32, 56, 69, 68, 8, 72, 0};
  layout.code = {112, 128, 136, 72, 184, 0, 68, 96, 40, 0};
  layout.object.shared_keys = 872;
  return layout;
}

Layout python_3_12() {
  Layout layout = python_3_11();
  layout.minor = 12;
  layout.runtime.gil = 0;
  layout.interpreter = {0, 72, 944, 384, 312};
  layout.thread = {8, 16, 136, 144, 56, 0, 0, 0};
  layout.frame = {8, 0, 56, 70, 0, 24, 72, 0};
  layout.code = {112, 128, 136, 68, 192, 0, 64, 96, 40, 92};
  layout.object.shared_keys = 880;
  layout.object.ascii_text = 40;
  layout.object.wide_text = 56;
  return layout;
}

void lengthen_headers(Layout& layout) {
  Layout::Objects& of = layout.object;
  for (uint32_t* offset : {&of.type,
                           &of.size,
                           &of.body,
                           &of.type_name,
                           &of.type_size,
                           &of.type_flags,
                           &of.dict_offset,
                           &of.shared_keys,
                           &of.bytes,
                           &of.tuple_items,
                           &of.digits,
                           &of.dict_keys,
                           &of.dict_values,
                           &of.text_state,
                           &of.ascii_text,
                           &of.wide_text,
                           &of.method_self,
                           &layout.code.stack_size,
                           &layout.code.handlers,
                           &layout.code.serial})
    *offset += kLongerHeader;
  layout.gil = {16, 24, 216};
}

// These offsets may move between patch releases, so they come from its _Py_DebugOffsets.
Layout self_described(const Memory& memory, Address runtime, int minor) {
  Layout layout = python_3_12();
  layout.minor = minor;
  layout.is_free_threaded = memory.get(runtime + 16);
  const auto entry = [&](uint32_t in_3_13, uint32_t in_3_14) {
    const uint32_t place = minor == 13 ? in_3_13 : in_3_14;
    return place ? memory.get<uint32_t>(runtime + place) : 0;
  };
  layout.runtime = {entry(32, 32), entry(40, 40), 0};
  layout.interpreter = {entry(64, 64), entry(72, 72), entry(88, 96), entry(112, 120),
                        entry(80, 88) + entry(576, 656)};
  layout.thread.next = entry(168, 192);
  layout.thread.interpreter = entry(176, 200);
  layout.thread.frame = entry(184, 208);
  layout.thread.pthread = entry(192, 216);
  layout.thread.native_id = entry(200, 224);
  layout.frame.previous = entry(232, 256);
  layout.frame.code = entry(240, 264);
  layout.frame.instruction = entry(248, 272);
  layout.frame.locals = entry(256, 280);
  layout.frame.owner = entry(264, 288);
  layout.frame.bytecode_copy = entry(0, 304);
  layout.code.file = entry(280, 320);
  layout.code.name = entry(296, 336);
  layout.code.lines = entry(304, 344);
  layout.code.first_line = entry(312, 352);
  layout.code.local_names = entry(328, 368);
  layout.code.bytecode = entry(344, 384);
  layout.code.bytecode_copies = entry(0, 392);
  if (minor >= 14) layout.object.tuple_items = 32;
  if (layout.is_free_threaded) lengthen_headers(layout);
  return layout;
}

}  // namespace

uint32_t declared_version(const Memory& memory, Address runtime) {
  char cookie[8];
  const bool has_cookie =
      memory.read(runtime, cookie, sizeof cookie) && !std::memcmp(cookie, "xdebugpy", 8);
  return has_cookie ? memory.get<uint32_t>(runtime + 8) : 0;
}

bool find_layout(const Memory& memory, Address runtime, uint32_t version, Layout& layout) {
  const int minor = version >> 16 & 0xff, level = version >> 4 & 0xf;
  constexpr int kReleaseCandidate = 0xc;
  if (version >> 24 != 3 || minor < kOldestMinor || minor > kNewestMinor) return false;
  if (level < kReleaseCandidate || (minor >= 13 && !declared_version(memory, runtime)))
    return false;
  layout = minor == 10   ? python_3_10()
           : minor == 11 ? python_3_11()
           : minor == 12 ? python_3_12()
                         : self_described(memory, runtime, minor);
  return true;
}

}  // namespace gputap::pystack
