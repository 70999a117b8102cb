#include "Hopper.h"

struct Request {
  TensorMap maps[250];
  int map, rank, isIm2col, words, start[5];
  unsigned short offsets[3];
};

/// Copies a box to shared memory, and that as it lies to `out`.
extern "C" __global__ void copyBox(const __grid_constant__ Request request, int *out) {
  __shared__ alignas(1024) int box[1024];
  __shared__ Mbarrier full;
  full.init(1);
  asm volatile("mbarrier.expect_tx.b64 [%0], %1;" ::"l"(&full), "r"(request.words * 4) : "memory");

#define COPY(form, coordinates, offsets)                                                           \
  asm volatile(TMA(form) ".L2::cache_hint [%0], [%1, {" coordinates "}], [%2]" offsets ", 0;"      \
               :                                                                                   \
               : "r"(sharedAddress(box)), "l"(&request.maps[request.map]), "r"(full.address()),    \
                 "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(by[0]),           \
                 "h"(by[1]), "h"(by[2])                                                            \
               : "memory")
  const int *at = request.start;
  const unsigned short *by = request.offsets;
  if (request.isIm2col && request.rank == 4)
    COPY("4d.im2col", "%3, %4, %5, %6", ", {%8, %9}");
  else if (request.isIm2col)
    COPY("5d.im2col", "%3, %4, %5, %6, %7", ", {%8, %9, %10}");
  else if (request.rank == 1)
    COPY("1d", "%3", "");
  else if (request.rank == 2)
    COPY("2d.tile", "%3, %4", "");
  else
    COPY("5d", "%3, %4, %5, %6, %7", "");

  unsigned long long phase;
  asm volatile("mbarrier.arrive.b64 %0, [%1], 1;" : "=l"(phase) : "l"(&full) : "memory");
  asm volatile(
      "{ .reg .pred p; again: mbarrier.test_wait.b64 p, [%0], %1; @!p bra again; }" ::"l"(&full),
      "l"(phase)
      : "memory");
  for (int index = 0; index < request.words; ++index)
    out[index] = box[index];
}
