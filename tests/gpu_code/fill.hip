__attribute__((global)) void fill(int* out, int value) {
  const int at = __builtin_amdgcn_workitem_id_x();
  out[at] = value + at;
}
