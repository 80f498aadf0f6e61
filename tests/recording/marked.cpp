// usage: marked [ROUNDS]   Uses all of gputap.h once for each line of input, or floods it.
#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

#include "gputap.h"

int main(int count, char** arguments) {
  for (long left = count > 1 ? std::atol(arguments[1]) : 0; left--;) gputap::Range range("flood");
  for (std::string line; std::getline(std::cin, line);) {
    errno = EDOM;
    {
      const gputap_argument described[] = {gputap_int("size", -3), gputap_real("rate", 0.5),
                                           gputap_text("line", line.c_str())};
      gputap::Range outer("outer", described, 3);
      gputap_push(line.c_str());
      gputap_mark("instant");
      gputap_pop();
    }
    const bool kept_errno = errno == EDOM;
    std::thread(gputap_end, gputap_start("handed over")).join();
    std::cout << kept_errno << std::endl;
  }
}
