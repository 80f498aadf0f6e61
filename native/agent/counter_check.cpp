#include "agent/counter_check.h"

#include <cstdio>

#include "agent/state.h"

namespace gputap::agent {

void request_counter_check(const char* gpu) {
  wire::Region* region = process->region;
  if (!region) return;
  wire::CounterCheck& check = region->counter_check;
  std::snprintf(check.gpu, sizeof check.gpu, "%s", gpu);
  ++check.asked;
}

uint64_t counter_check_result(char* refusal, size_t size) {
  const wire::Region* region = process->region;
  *refusal = '\0';
  if (!region) return 0;
  const wire::CounterCheck& check = region->counter_check;
  if (check.answered != check.asked) return 0;
  std::snprintf(refusal, size, "%.*s", int(sizeof check.refusal), check.refusal);
  return check.time;
}

}  // namespace gputap::agent
