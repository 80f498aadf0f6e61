#pragma once

// Marks a function that a version script may export.
#define GPUTAP_EXPORT extern "C" __attribute__((visibility("default")))
