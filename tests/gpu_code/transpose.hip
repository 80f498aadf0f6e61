// Needs no HIP headers, so that a plain clang compiles it.
__attribute__((global)) void transpose(float* out, const float* in, int width) {
  const int x = __builtin_amdgcn_workgroup_id_x() * 16 + __builtin_amdgcn_workitem_id_x();
  const int y = __builtin_amdgcn_workgroup_id_y() * 16 + __builtin_amdgcn_workitem_id_y();
  const float value = in[y * width + x];
  out[x * width + y] = value;
}
