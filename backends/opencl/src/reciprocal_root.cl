// Bit for bit `1.0f / sqrt(x)`, with both correctly rounded, and without a branch.
inline float reciprocal_root(float x) {
  bool tiny = x < 0x1p-100f;
  float scaled = tiny ? x * 0x1p64f : x, guess, inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(scaled));
  float root = scaled * guess, slope = 0.5f * guess;
  root = fma(fma(-root, root, scaled), slope, root);
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(root));
  // Zeros and infinity make NaN of the first operand, and for them the second is the answer.
  inverse = fmax(fma(fma(-root, inverse, 1.0f), inverse, inverse), slope);
  return tiny ? inverse * 0x1p32f : inverse;
}
