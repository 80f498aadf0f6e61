// Asks an agent's idle thread for a recording.
#include <cstring>

#include "collector/shared_memory.h"
#include "export.h"
#include "wire/region.h"

using namespace gputap;

// Returns a wire::Control::Answer, or minus an errno.
GPUTAP_EXPORT int gputap_control_ask(int fd, const char* options, size_t size, int milliseconds,
                                     int* region_fd) {
  if (size > wire::kOptionsSize - 2) return -E2BIG;
  wire::Control* control = map_sealed<wire::Control>(fd);
  if (!control) return -errno;
  std::memset(control->options, 0, sizeof control->options);
  std::memcpy(control->options, options, size);
  const uint32_t asked = wire::ring(control->asked);
  for (uint32_t seen; (seen = control->answered) != asked && milliseconds > 0; milliseconds -= 50)
    wire::wait(control->answered, seen, 50);
  const int answer = control->answered == asked ? int(control->answer) : -ETIMEDOUT;
  *region_fd = control->region_fd;
  munmap(control, sizeof *control);
  return answer;
}
