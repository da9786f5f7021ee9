// Each kernel is compiled for one size: N is its first input's length, and H and W are its first and last extents.
#define KERNEL kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define IN(type) global const type *restrict
#define OUT(type) global type *restrict
#define ID ((uint)get_global_id(0))
#define ITEM ((uint)get_local_id(0))
#define GROUP ((uint)get_group_id(0))
#define UNROLL _Pragma("unroll")
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)

#ifdef IS_axpy
KERNEL run(IN(float4) a, IN(float4) b, OUT(float4) out) { out[ID] = a[ID] * 2.5f + b[ID]; }
#endif

#ifdef IS_black_scholes
float4 cdf(float4 d) {
  float4 k = 1.0f / (fabs(d) * 0.2316419f + 1.0f);
  float4 series = ((((k * 1.330274429f - 1.821255978f) * k + 1.781477937f) * k - 0.356563782f) * k + 0.31938153f) * k;
  float4 tail = exp(d * d * -0.5f) * 0.3989423f * series;
  return d > 0.0f ? 1.0f - tail : tail;
}
KERNEL run(IN(float4) spots, IN(float4) strikes, IN(float4) terms, OUT(float4) out) {
  float4 spot = spots[ID], strike = strikes[ID], years = terms[ID], spread = sqrt(years) * 0.3f;
  float4 d = (log(spot / strike) + years * 0.065f) / spread;
  out[ID] = spot * cdf(d) - strike * exp(years * -0.02f) * cdf(d - spread);
}
#endif

#ifdef IS_pi
KERNEL run(IN(float4) xs, IN(float4) ys, global int *out) {
  local int total;
  if (ITEM == 0) total = 0;
  WAIT;
  int4 inside = 0;
  UNROLL for (uint turn = 0; turn < 16; turn++) {
    uint at = GROUP * 4096 + turn * 256 + ITEM;
    inside -= xs[at] * xs[at] + ys[at] * ys[at] <= 1.0f;
  }
  atomic_add(&total, inside.x + inside.y + inside.z + inside.w);
  WAIT;
  if (ITEM == 0) atomic_add(out, total);
}
#endif

#ifdef IS_life
// A word holds four cells, and a work-item walks down eight rows of one word.
KERNEL run(IN(uint) cells, OUT(uint) out) {
  const uint words = W / 4, x = ID % words, top = ID / words * 8;
  uint own[10], trio[10];
  UNROLL for (uint k = 0; k < 10; k++) {
    uint row = (top + k + H - 1) % H * words;
    uint left = cells[row + (x + words - 1) % words], right = cells[row + (x + 1) % words];
    own[k] = cells[row + x];
    trio[k] = own[k] + (own[k] << 8 | left >> 24) + (own[k] >> 8 | right << 24);
  }
  UNROLL for (uint k = 1; k < 9; k++) {
    uint zero_if_alive = ((trio[k - 1] + trio[k] + trio[k + 1] - own[k]) | own[k]) ^ 0x03030303u;
    out[(top + k - 1) * words + x] = (0x10101010u - zero_if_alive) >> 4 & 0x01010101u;
  }
}
#endif

#ifdef IS_blur
#define TAPS(a, b, c, d, e) (((a) + (e)) * 0.0625f + ((b) + (d)) * 0.25f + (c) * 0.375f)
// A work-item walks down eight rows of four columns.
KERNEL run(IN(float4) image, OUT(float4) out) {
  const uint quads = W / 4, x = ID % quads, top = min(ID / quads * 8, H - 12u);
  if (x == quads - 1) return;
  float4 across[12];
  UNROLL for (uint k = 0; k < 12; k++) {
    float8 p = (float8)(image[(top + k) * quads + x], image[(top + k) * quads + x + 1]);
    across[k] = TAPS(p.s0123, p.s1234, p.s2345, p.s3456, p.s4567);
  }
  UNROLL for (uint k = 0; k < 8; k++)
    out[(top + k) * (quads - 1) + x] = TAPS(across[k], across[k + 1], across[k + 2], across[k + 3], across[k + 4]);
}
#endif

#ifdef IS_rotate
KERNEL run(IN(float4) image, OUT(float4) out) {
  uint i = GROUP / (H / 16) * 16 + ITEM / 16, j = GROUP % (H / 16) * 16 + ITEM % 16;
  float centre = H / 2, row = i - centre, column = j - centre;
  float x = clamp(column * 0.8660254f - row * 0.5f + centre, 0.0f, H - 1.01f);
  float y = clamp(row * 0.8660254f + column * 0.5f + centre, 0.0f, H - 1.01f);
  uint at = (uint)y * H + (uint)x;
  float u = y - floor(y), v = x - floor(x);
  out[i * H + j] = mix(mix(image[at], image[at + 1], v), mix(image[at + H], image[at + H + 1], v), u);
}
#endif

#ifdef IS_mandelbrot
KERNEL run(IN(float) xs, IN(float) ys, OUT(int) out) {
  // Neighbours in a patch escape at more similar times than neighbours in a line.
  uint i = GROUP / (N / 8) * 32 + ITEM / 8, j = GROUP % (N / 8) * 8 + ITEM % 8;
  float re = xs[j], im = ys[i], x = re, y = im;
  int trips = 0;
  _Pragma("unroll 15") for (; trips < 255; trips++) {
    float yy = y * y;
    if (fma(x, x, yy) >= 4.0f) break;
    y = fma(x + x, y, im);
    x = fma(x, x, re - yy);
  }
  out[i * N + j] = trips;
}
#endif

#ifdef IS_softmax
#define COMBINE(value, with) \
  WAIT; scratch[ITEM] = value; WAIT; \
  if (ITEM < 16) { UNROLL for (uint k = 16; k < 256; k += 16) value = with(value, scratch[ITEM + k]); scratch[ITEM] = value; } \
  WAIT; value = scratch[0]; \
  UNROLL for (uint k = 1; k < 16; k++) value = with(value, scratch[k]);
#define PLUS(a, b) ((a) + (b))
// A group keeps one row in its registers.
KERNEL run(IN(float4) a, OUT(float4) out) {
  local float scratch[256];
  uint first = GROUP * (W / 4) + ITEM;
  float4 row[W / 1024], tops = -INFINITY, sums = 0.0f;
  UNROLL for (uint k = 0; k < W / 1024; k++) tops = fmax(tops, row[k] = a[first + k * 256]);
  float top = fmax(fmax(tops.x, tops.y), fmax(tops.z, tops.w));
  COMBINE(top, fmax)
  UNROLL for (uint k = 0; k < W / 1024; k++) sums += row[k] = exp(row[k] - top);
  float sum = sums.x + sums.y + sums.z + sums.w;
  COMBINE(sum, PLUS)
  UNROLL for (uint k = 0; k < W / 1024; k++) out[first + k * 256] = row[k] * (1.0f / sum);
}
#endif

#ifdef IS_histogram
KERNEL run(IN(int4) keys, global int *out) {
  local int counts[256];
  counts[ITEM] = 0;
  WAIT;
  _Pragma("unroll 4") for (uint turn = 0; turn < 32; turn++) {
    int4 key = keys[GROUP * 8192 + turn * 256 + ITEM];
    atomic_inc(counts + key.x), atomic_inc(counts + key.y), atomic_inc(counts + key.z), atomic_inc(counts + key.w);
  }
  WAIT;
  atomic_add(out + ITEM, counts[ITEM]);
}
#endif

#ifdef IS_matmul
// A group computes 128 by 128 results, and a work-item 8 by 8. Eight terms are fetched while eight are in use.
KERNEL run(global const float4 *a, global const float4 *b, global float4 *out) {
  local float4 left[2][8][33], right[2][8][32];
  const uint quads = W / 4, top = GROUP / (W / 128) * 128, side = GROUP % (W / 128) * 32, i = ITEM / 16, j = ITEM % 16;
  a += (top + ITEM / 2) * quads + ITEM % 2;
  b += ITEM / 32 * quads + side + ITEM % 32;
  float4 sums[8][2], from_a = *a, from_b = *b;
  UNROLL for (uint k = 0; k < 8; k++) sums[k][0] = sums[k][1] = 0.0f;
  for (uint chunk = 0; chunk < W / 8; chunk++) {
    uint turn = chunk % 2;
    local float *column = (local float *)left[turn][ITEM % 2 * 4] + ITEM / 2;
    column[0] = from_a.x, column[132] = from_a.y, column[264] = from_a.z, column[396] = from_a.w;
    right[turn][ITEM / 32][ITEM % 32] = from_b;
    uint next = min(chunk + 1, W / 8 - 1u);
    from_a = a[next * 2], from_b = b[next * 8 * quads];
    WAIT;
    UNROLL for (uint term = 0; term < 8; term++) {
      float4 p = left[turn][term][i], q = left[turn][term][i + 16];
      float4 near = right[turn][term][j], far = right[turn][term][j + 16];
      float rows[8] = {p.x, p.y, p.z, p.w, q.x, q.y, q.z, q.w};
      UNROLL for (uint k = 0; k < 8; k++) sums[k][0] += rows[k] * near, sums[k][1] += rows[k] * far;
    }
  }
  UNROLL for (uint k = 0; k < 8; k++) {
    uint at = (top + k / 4 * 64 + i * 4 + k % 4) * quads + side + j;
    out[at] = sums[k][0], out[at + 16] = sums[k][1];
  }
}
#endif

#ifdef IS_nbody
// Eight work-items share a body. OpenCL's `rsqrt` is within 2 ULP, where Fusewire rounds a root and a quotient correctly.
KERNEL run(IN(float4) xs, IN(float4) ys, IN(float4) zs, OUT(float) ax, OUT(float) ay, OUT(float) az) {
  local float3 parts[256];
  uint body = GROUP * 32 + ITEM % 32;
  float x = ((global const float *)xs)[body], y = ((global const float *)ys)[body], z = ((global const float *)zs)[body];
  float4 sx = 0.0f, sy = 0.0f, sz = 0.0f;
  _Pragma("unroll 4") for (uint turn = 0; turn < N / 32; turn++) {
    uint at = ITEM / 32 * (N / 32) + turn;
    float4 dx = xs[at] - x, dy = ys[at] - y, dz = zs[at] - z;
    float4 nearness = rsqrt(dx * dx + (dy * dy + (dz * dz + 1e-3f))), pull = nearness * nearness * nearness;
    sx += dx * pull, sy += dy * pull, sz += dz * pull;
  }
  parts[ITEM] = (float3)(dot(sx, (float4)1.0f), dot(sy, (float4)1.0f), dot(sz, (float4)1.0f));
  WAIT;
  if (ITEM >= 32) return;
  float3 total = 0.0f;
  for (uint k = ITEM; k < 256; k += 32) total += parts[k];
  ax[body] = total.x, ay[body] = total.y, az[body] = total.z;
}
#endif

kernel void pick(IN(RESULT) result, IN(uint) positions, OUT(RESULT) picked) { picked[ID] = result[positions[ID]]; }
