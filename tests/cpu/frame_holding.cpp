// usage: frame_holding ADDRESS STACK_POINTER...   Prints the index of the frame, or -1.
#include <cstdio>
#include <cstdlib>

#include "sampler/sample.h"

int main(int count, char** words) {
  gputap::unwind::Stack stack;
  for (int i = 2; i < count; ++i)
    stack.frames.push_back({{}, 0, std::strtoul(words[i], {}, 0), {}});
  const auto found = gputap::sampler::frame_holding(stack, std::strtoul(words[1], {}, 0));
  std::printf("%d\n", found ? int(*found) : -1);
}
