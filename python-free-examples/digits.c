/* Reads ten handwritten digits with a compiled model, and draws each above the model's answer. Then
 * lists the targets in the bundle, and times each one that this machine runs.
 *
 *   weft compile test/models/digits/model.onnx --dim batch=10 -o digits.weft
 *   weft-digits digits.weft test/models/digits/samples.txt [DEVICE]
 *
 * The exit status is 0 only if every answer is right. */

#include <weft/weft.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSamples = 10, kClasses = 10, kSide = 8, kFullInk = 16, kPerRow = 5, kTimedRuns = 1001 };

typedef struct Samples {
  int labels[kSamples];
  float ink[kSamples][kSide * kSide];
  float probabilities[kSamples][kClasses];
} Samples;

static void check(weft_status status) {
  if (status != WEFT_OK) {
    fprintf(stderr, "error: %s\n", weft_last_error());
    exit(EXIT_FAILURE);
  }
}

static int readNumber(FILE *file, const char *path, int limit) {
  int number = 0;
  /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nine digits fit an int. */
  if (fscanf(file, "%9d", &number) != 1 || number < 0 || number > limit) {
    fprintf(stderr, "error: %s must hold %d lines, each a digit and %d pixels from 0 to %d\n", path,
            kSamples, kSide * kSide, kFullInk);
    exit(EXIT_FAILURE);
  }
  return number;
}

static void readSamples(const char *path, Samples *samples) {
  FILE *file = fopen(path, "r");
  if (!file) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  for (int i = 0; i < kSamples; ++i) {
    samples->labels[i] = readNumber(file, path, kClasses - 1);
    for (int pixel = 0; pixel < kSide * kSide; ++pixel)
      samples->ink[i][pixel] = (float)readNumber(file, path, kFullInk);
  }
  fclose(file);
}

/* On `device` if one is named. Otherwise on a GPU or the CPU, and as a last resort the emulator. */
static weft_model *openModel(const char *path, const char *device) {
  weft_model_options options = {.struct_size = sizeof options, .device = device};
  weft_model *model = NULL;
  weft_status status = weft_model_open(path, &options, &model);
  if (status == WEFT_ERROR_NO_DEVICE && !device) {
    printf("The bundle has code only for GPUs and none is usable, so it runs on the emulator.\n");
    options.device = "emulator";
    status = weft_model_open(path, &options, &model);
  }
  check(status);
  return model;
}

static weft_context *bindSamples(const weft_model *model, Samples *samples) {
  const weft_tensor ink = {
      .struct_size = sizeof ink,
      .type = WEFT_TYPE_F32,
      .shape = {4, (int64_t[]){kSamples, 1, kSide, kSide}},
      .data = samples->ink,
  };
  const weft_tensor probabilities = {
      .struct_size = sizeof probabilities,
      .type = WEFT_TYPE_F32,
      .shape = {2, (int64_t[]){kSamples, kClasses}},
      .data = samples->probabilities,
  };
  weft_context *context = NULL;
  check(weft_context_create(model, NULL, &context));
  check(weft_bind_input(context, "ink", &ink));
  check(weft_bind_output(context, "probabilities", &probabilities));
  return context;
}

static int compareTimes(const void *first, const void *second) {
  const double a = *(const double *)first, b = *(const double *)second;
  return (a > b) - (a < b);
}

/* The median of many runs, in milliseconds. */
static double timeRuns(const weft_model *model, Samples *samples) {
  double times[kTimedRuns];
  weft_context *context = bindSamples(model, samples);
  for (int run = 0; run < kTimedRuns; ++run)
    check(weft_run_timed(context, &times[run]));
  weft_context_free(context);
  qsort(times, kTimedRuns, sizeof *times, compareTimes);
  return times[kTimedRuns / 2];
}

/* With no device named, the runtime takes a real one that runs the target, or says why it cannot.
 */
static void printTarget(const char *path, const weft_variant_info *variant, Samples *samples) {
  const weft_model_options options = {.struct_size = sizeof options, .target = variant->target};
  weft_model *model = NULL;
  const weft_status status = weft_model_open(path, &options, &model);
  printf("%-11s %-9s %7zu  ", variant->target, variant->precision, variant->launch_count);
  if (status == WEFT_ERROR_NO_DEVICE || status == WEFT_ERROR_NO_VARIANT) {
    printf("built, but this machine has no %s for it\n", variant->instruction_set ? "CPU" : "GPU");
    return;
  }
  check(status);
  const weft_device_info *device = weft_model_describe(model)->device;
  printf("%.3f ms on %s (%s)\n", timeRuns(model, samples), device->name, device->card);
  weft_model_free(model);
}

static void printTargets(const char *path, const weft_bundle_info *bundle, Samples *samples) {
  printf("\n%-11s %-9s %7s  %s\n", "target", "precision", "kernels", "time for the ten digits");
  /* The variants of one target, one for each set of shapes, lie together. */
  for (size_t i = 0; i < bundle->variant_count; ++i)
    if (i == 0 || strcmp(bundle->variants[i]->target, bundle->variants[i - 1]->target) != 0)
      printTarget(path, bundle->variants[i], samples);
}

static int likeliest(const float *probabilities) {
  int best = 0;
  for (int digit = 1; digit < kClasses; ++digit)
    if (probabilities[digit] > probabilities[best])
      best = digit;
  return best;
}

/* Draws kPerRow samples side by side, two characters to a pixel, and counts the right answers. */
static int drawRow(const Samples *samples, int first) {
  static const char *const kShades[] = {"  ", "░░", "▒▒", "▓▓", "██"};
  for (int y = 0; y < kSide; ++y) {
    for (int i = first; i < first + kPerRow; ++i)
      for (int x = 0; x < kSide; ++x)
        fputs(kShades[(int)(samples->ink[i][y * kSide + x] * 4 / kFullInk + 0.5F)], stdout);
    putchar('\n');
  }
  int right = 0;
  for (int i = first; i < first + kPerRow; ++i) {
    const int answer = likeliest(samples->probabilities[i]);
    const int isRight = answer == samples->labels[i];
    printf("   %d %3.0f%% %-6s", answer, 100 * samples->probabilities[i][answer],
           isRight ? "" : "wrong");
    right += isRight;
  }
  printf("\n\n");
  return right;
}

int main(int argc, char **argv) {
  if (argc != 3 && argc != 4) {
    fprintf(stderr, "usage: weft-digits MODEL.weft SAMPLES.txt [DEVICE]\n");
    return 2;
  }
  Samples samples = {0};
  readSamples(argv[2], &samples);

  weft_model *model = openModel(argv[1], argc == 4 ? argv[3] : NULL);
  const weft_model_info *info = weft_model_describe(model);
  printf("Running %zu kernels on %s (%s).\n\n", info->variants[0]->launch_count, info->device->name,
         info->device->card);
  weft_context *context = bindSamples(model, &samples);
  check(weft_run(context));
  weft_context_free(context);

  int right = 0;
  for (int first = 0; first < kSamples; first += kPerRow)
    right += drawRow(&samples, first);
  printf("%d of %d digits read correctly.\n", right, kSamples);
  printTargets(argv[1], info->bundle, &samples);
  weft_model_free(model);
  return right == kSamples ? EXIT_SUCCESS : EXIT_FAILURE;
}
