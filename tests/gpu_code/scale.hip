__attribute__((device, always_inline)) static float cubed(float value) {
  const float square = value * value;
  return square * value;
}

extern "C" __attribute__((global)) void scale(float* values, float factor) {
  const int i = __builtin_amdgcn_workitem_id_x();
  values[i] = cubed(values[i]) + factor;
}

extern "C" __attribute__((global)) void clear(float* values) {
  const int i = __builtin_amdgcn_workitem_id_x();
  values[i] = 0;
}
