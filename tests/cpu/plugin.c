// Built twice under two names, which then load at the same address.
#include "spin.h"

void NAME(long microseconds) { spin(microseconds); }

void call_back(void (*function)(void)) { function(); }
