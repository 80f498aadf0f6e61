add_library(fake_nvml SHARED fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 C_VISIBILITY_PRESET default)
