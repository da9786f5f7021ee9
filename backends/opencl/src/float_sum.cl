// NVIDIA's atomic sum of floats takes subnormals for zero. That changes nothing if the addend is this large:
// a subnormal is under half its last place, and a sum that cancels leaves none.
inline float atomic_add_float(volatile global float *total, float addend) {
  float old;
  if (fabs(addend) >= 0x1p-100f) {
    asm volatile("atom.global.add.f32 %0, [%1], %2;" : "=f"(old) : "l"(total), "f"(addend) : "memory");
    return old;
  }
  uint expected, found = as_uint(*total);
  do {
    expected = found;
    old = as_float(expected);
    uint sum = as_uint(old + addend);
    if (sum != expected) found = atomic_cmpxchg((volatile global uint *)total, expected, sum);
  } while (found != expected);
  return old;
}
