#pragma once

// What pthread_atfork calls. Weak, because musl lacks it and would refuse to start the program.
extern "C" __attribute__((weak, visibility("default"))) int __register_atfork(void (*)(),
                                                                              void (*)(),
                                                                              void (*)(), void*);
