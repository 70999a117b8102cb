// What a context accepts as tensors, and how they reach the kernels.

#include "Caller.h"
#include "Spy.h"

#include <numeric>

namespace weft::test {
namespace {

using BindingTest = Fixture;

TEST_F(BindingTest, WrongTensorGivesExpectedAndFoundAndKeepsTheOldOne) {
  load(kBinary, {makeSum(4), makeSum(8)});
  Floats x = {1, 2, 3, 4}, y(4);
  bind("x", x);
  bind("z", x);
  bind("y", y);
  auto refuses = [](weft_status status, std::string_view phrase) {
    return fails(status, WEFT_ERROR_ARGUMENT, {phrase});
  };
  void *other = y.data();
  EXPECT_TRUE(refuses(bindInput("y", makeTensor(other, {4})), "no input 'y'; it has 'x', 'z'"));
  EXPECT_TRUE(refuses(bindOutput("x", makeTensor(other, {4})), "no output 'x'; it has 'y'"));
  EXPECT_TRUE(refuses(bindInput("x", makeTensor(other, {2, 2})),
                      "input 'x': expected shape [4] or [8], found [2, 2]"));
  EXPECT_TRUE(refuses(bindOutput("y", makeTensor(other, {})),
                      "output 'y': expected shape [4] or [8], found []"));
  EXPECT_TRUE(refuses(bindInput("x", makeTensor(other, {4}, WEFT_MEMORY_HOST, WEFT_TYPE_I32)),
                      "input 'x': expected type f32, found i32"));
  EXPECT_TRUE(refuses(bindInput("x", makeTensor(other, {4}, WEFT_MEMORY_HOST, weft_type(0))),
                      "found an unknown type"));
  EXPECT_TRUE(refuses(bindInput("x", makeTensor(other, {4}, WEFT_MEMORY_DEVICE)),
                      "bind host memory as WEFT_MEMORY_HOST"));
  EXPECT_TRUE(refuses(bindInput("x", makeTensor(nullptr, {4})), "the data is NULL"));
  check(weft_run(context.get()));
  EXPECT_EQ(y, (Floats{12, 24, 36, 48}));
}

TEST_F(BindingTest, RefusesAnotherCardsMemory) {
  load(kUnary, {makeReverse(4)});
  check(tryLoad("emulator:3"));
  Handle<weft_buffer> x = upload(Floats(4));
  EXPECT_TRUE(fails(bindInput("x", makeTensor(weft_buffer_data(x.get()), {4}, WEFT_MEMORY_DEVICE)),
                    WEFT_ERROR_ARGUMENT,
                    {"expected memory on emulator:1, found memory on emulator:3"}));
}

TEST_F(BindingTest, NamesEveryUnboundPort) {
  load(kBinary, {makeSum()});
  Floats x(4);
  EXPECT_TRUE(fails(weft_run(context.get()), WEFT_ERROR_ARGUMENT, {"input 'x', input 'z'"}));
  bind("x", x);
  bind("z", x);
  EXPECT_TRUE(
      fails(weft_run(context.get()), WEFT_ERROR_ARGUMENT, {"output 'y'", "weft_bind_output"}));
}

TEST_F(BindingTest, NullArgumentsAreErrors) {
  load(kBinary, {makeSum()});
  weft_context *created = context.get();
  weft_shape shape{};
  for (weft_status status :
       {weft_bundle_open(nullptr, nullptr), weft_model_load(nullptr, nullptr, nullptr),
        weft_context_create(nullptr, nullptr, &created),
        weft_bind_input(context.get(), "x", nullptr),
        weft_output_shape(context.get(), nullptr, &shape), weft_enqueue(nullptr, nullptr),
        weft_wait(nullptr), weft_run_timed(context.get(), nullptr),
        weft_device_describe("emulator", nullptr), weft_buffer_read(nullptr, 0, nullptr, 0)})
    EXPECT_TRUE(fails(status, WEFT_ERROR_ARGUMENT, {"is NULL"}));
  EXPECT_EQ(created, nullptr);
}

TEST_F(BindingTest, InputShapesSelectTheVariant) {
  load(kBinary, {makeSum(2), makeSum(3)});
  Floats x2 = {1, 2}, y2(2), x3 = {1, 2, 3}, y3(3);
  bind("x", x2);
  bind("z", x2);
  bind("y", y2);
  check(weft_run(context.get()));
  EXPECT_EQ(y2, (Floats{12, 24}));

  bind("x", x3);
  EXPECT_TRUE(
      fails(weft_run(context.get()), WEFT_ERROR_ARGUMENT,
            {"found ('x' [3], 'z' [2]), expected ('x' [2], 'z' [2]) or ('x' [3], 'z' [3])"}));
  bind("z", x3);
  const weft_variant_info *variant = nullptr;
  weft_shape shape{};
  check(weft_context_variant(context.get(), &variant));
  check(weft_output_shape(context.get(), "y", &shape));
  EXPECT_EQ(variant->index, 1u);
  EXPECT_EQ(Shape(shape.extents, shape.extents + shape.rank), Shape{3});
  EXPECT_TRUE(fails(weft_run(context.get()), WEFT_ERROR_ARGUMENT,
                    {"output 'y': expected shape [3] for the inputs bound, found [2]"}));
  bind("y", y3);
  check(weft_run(context.get()));
  EXPECT_EQ(y3, (Floats{12, 24, 36}));
}

TEST_F(BindingTest, CarriesEveryTypeAndEmptyAndScalarTensors) {
  const std::tuple<ElementType, const char *, size_t> types[] = {
      {ElementType::F32, "f32", 4},  {ElementType::F64, "f64", 8},   {ElementType::F16, "f16", 2},
      {ElementType::I8, "i8", 1},    {ElementType::BF16, "bf16", 2}, {ElementType::I16, "i16", 2},
      {ElementType::I32, "i32", 4},  {ElementType::I64, "i64", 8},   {ElementType::U8, "u8", 1},
      {ElementType::U16, "u16", 2},  {ElementType::U32, "u32", 4},   {ElementType::U64, "u64", 8},
      {ElementType::Bool, "bool", 1}};
  const char *name = "onnx::Add 0/ü\"%s\n";
  for (auto [type, typeName, typeBytes] : types) {
    auto cType = static_cast<weft_type>(type);
    EXPECT_STREQ(weft_type_name(cType), typeName);
    EXPECT_EQ(weft_type_bytes(cType), typeBytes);
    for (const auto &[shape, count] : {std::pair<Shape, size_t>({3, 1}, 3), {{}, 1}, {{2, 0}, 0}}) {
      size_t bytes = count * typeBytes;
      startBundle();
      Launch copy = makeLaunch("copyBytes", 32,
                               {Argument::input(0), Argument::output(0), Argument::scalar(bytes)});
      load({{{name, type}}, {{name, type}}}, {makeVariant({shape}, {shape}, {copy})});
      std::vector<uint8_t> in(bytes), out(bytes);
      std::iota(in.begin(), in.end(), 1);
      check(bindInput(name, makeTensor(in.data(), shape, WEFT_MEMORY_HOST, cType)));
      check(bindOutput(name, makeTensor(out.data(), shape, WEFT_MEMORY_HOST, cType)));
      check(weft_run(context.get()));
      EXPECT_EQ(out, in) << typeName;
    }
  }
}

// Covers tensors that are apart, the same, partly overlapping, aligned and misaligned.
TEST_F(BindingTest, InputAndOutputMayLieAnywhereInOneBuffer) {
  load(kUnary, {makeReverse(8)});
  Floats initial(20);
  std::iota(initial.begin(), initial.end(), 0);
  for (size_t in = 0; in <= 12; ++in) {
    for (size_t out = 0; out <= 12; ++out) {
      Handle<weft_buffer> buffer = upload(initial);
      bind("x", buffer, 8, in * sizeof(float));
      bind("y", buffer, 8, out * sizeof(float));
      check(weft_run(context.get()));
      Floats expected = initial;
      std::reverse_copy(&initial[in], &initial[in] + 8, &expected[out]);
      ASSERT_EQ(download(buffer, 20), expected) << in << " to " << out;
    }
  }
}

TEST_F(BindingTest, HostOutputMayBeTheInput) {
  load(kUnary, {makeReverse(4)});
  Floats values = {1, 2, 3, 4};
  bind("x", values);
  bind("y", values);
  check(weft_run(context.get()));
  EXPECT_EQ(values, (Floats{4, 3, 2, 1}));
}

TEST_F(BindingTest, PinnedMemoryIsDeviceMemoryOnlyAtItsDeviceAddress) {
  load(kUnary, {makeReverse(4)});
  Caller caller;
  void *pinned = nullptr;
  Caller::require(cuMemHostAlloc(&pinned, 4 * sizeof(float), CU_MEMHOSTALLOC_DEVICEMAP));
  const Shape shape = {4};
  EXPECT_TRUE(isOk(bindInput("x", makeTensor(pinned, shape, WEFT_MEMORY_DEVICE))));

  Spy spy;
  spy.getTable().cuPointerGetAttributes = [](unsigned count, CUpointer_attribute *attributes,
                                             void **values, CUdeviceptr address) {
    CUresult result = cuPointerGetAttributes(count, attributes, values, address);
    for (unsigned i = 0; i < count; ++i)
      if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        *static_cast<CUdeviceptr *>(values[i]) += 4096;
    return result;
  };
  EXPECT_TRUE(fails(bindInput("x", makeTensor(pinned, shape, WEFT_MEMORY_DEVICE)),
                    WEFT_ERROR_ARGUMENT, {"input 'x'", "pinned host memory", "WEFT_MEMORY_HOST"}));
  EXPECT_TRUE(isOk(bindInput("x", makeTensor(pinned, shape))));
  Caller::require(cuMemFreeHost(pinned));
}

TEST_F(BindingTest, RefusesOverlappingOutputs) {
  load({{}, {{"y0"}, {"y1"}}}, {makeVariant({}, {{4}, {4}}, {})});
  Handle<weft_buffer> buffer = upload(Floats(8));
  bind("y0", buffer, 4);
  bind("y1", buffer, 4, 12);
  EXPECT_TRUE(fails(weft_run(context.get()), WEFT_ERROR_ARGUMENT, {"'y1' overlaps output 'y0'"}));
  bind("y1", buffer, 4, 16);
  EXPECT_TRUE(isOk(weft_run(context.get())));
}

TEST_F(BindingTest, RebindingPatchesOnlyTheNodesThatUseThePort) {
  load(kBinary, {makeSum()});
  Handle<weft_buffer> a = upload({1, 2, 3, 4}), b = upload({5, 5, 5, 5}), y = upload(Floats(4));
  auto countPatches = [&](const Floats &expected) {
    int patches = 0;
    {
      Spy spy;
      check(weft_run(context.get()));
      EXPECT_EQ(spy.calls["cuGraphLaunch"], 1);
      EXPECT_EQ(spy.calls["cuMemcpyAsync"] + spy.calls["cuMemsetD8Async"], 0);
      patches = spy.calls["cuGraphExecKernelNodeSetParams"];
    }
    EXPECT_EQ(download(y, 4), expected);
    return patches;
  };
  bind("x", a, 4);
  bind("z", a, 4);
  bind("y", y, 4);
  EXPECT_EQ(countPatches({12, 24, 36, 48}), 2);
  EXPECT_EQ(countPatches({12, 24, 36, 48}), 0);
  bind("z", a, 4);
  EXPECT_EQ(countPatches({12, 24, 36, 48}), 0);
  bind("z", b, 4);
  EXPECT_EQ(countPatches({16, 27, 38, 49}), 1);
}

TEST_F(BindingTest, BufferRefusesACopyPastItsEnd) {
  load(kUnary, {makeReverse()});
  Handle<weft_buffer> buffer = upload({1, 2});
  float value = 0;
  check(weft_buffer_read(buffer.get(), 4, &value, 4));
  EXPECT_EQ(value, 2);
  EXPECT_TRUE(fails(weft_buffer_read(buffer.get(), 5, &value, 4), WEFT_ERROR_ARGUMENT,
                    {"4 bytes at offset 5 of a buffer of 8"}));
  EXPECT_TRUE(fails(weft_buffer_write(buffer.get(), SIZE_MAX, &value, 4), WEFT_ERROR_ARGUMENT, {}));
}

} // namespace
} // namespace weft::test
