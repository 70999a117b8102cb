/* fma-peak THREADS prints the f32 GFLOP/s that so many threads get from independent multiply-adds
 * on the widest vectors. Compile it with -march=native. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
typedef float Vector __attribute__((ext_vector_type(kLanes)));

/* Two pipes of five cycles need ten chains. Twelve and their operands fit sixteen registers. */
enum { kChains = 12, kSteps = 4000000, kAttempts = 12 };

static void *multiplyAdd(void *unused) {
  /* Volatile, so that the compiler can neither fold the chains, merge them nor drop them. */
  volatile Vector opaque = 0.5f;
  Vector operand = opaque, chains[kChains];
  for (int chain = 0; chain < kChains; ++chain)
    chains[chain] = opaque;
  for (int step = 0; step < kSteps; ++step)
#pragma unroll
    for (int chain = 0; chain < kChains; ++chain)
      chains[chain] = chains[chain] * operand + operand;
  for (int chain = 0; chain < kChains; ++chain)
    opaque = chains[chain];
  return unused;
}

static double getSeconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int argc, char **argv) {
  int count = argc == 2 ? atoi(argv[1]) : 0;
  if (count < 1) {
    fputs("usage: fma-peak THREADS\n", stderr);
    return 2;
  }
  pthread_t threads[count];
  double best = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    double start = getSeconds();
    for (int index = 1; index < count; ++index)
      if (pthread_create(&threads[index], NULL, multiplyAdd, NULL) != 0) {
        fputs("error: cannot start a thread\n", stderr);
        return 1;
      }
    multiplyAdd(NULL);
    for (int index = 1; index < count; ++index)
      pthread_join(threads[index], NULL);
    double rate = 2e-9 * kLanes * kChains * kSteps * count / (getSeconds() - start);
    best = rate > best ? rate : best;
  }
  printf("%.1f\n", best);
  return 0;
}
