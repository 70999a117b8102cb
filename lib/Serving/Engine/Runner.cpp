#include "lib/Serving/Engine/Runner.h"

#include <thread>

namespace weft::serving {
namespace {

void checkRun(weft_status status) {
  if (status == WEFT_ERROR_DEVICE)
    throw DeviceFailure(weft_last_error());
  if (status == WEFT_ERROR_DATA)
    fail("the model rejected the inputs: {}", weft_last_error());
  if (status != WEFT_OK)
    fail<Cause::Internal>("{}", weft_last_error());
}

/// One port's rows on the host, and on the device if the runner copies them there itself.
struct Staging {
  struct alignas(64) Line {
    char bytes[64];
  };

  Staging(const LoadedModel &loaded, size_t bytes) : lines(bytes / sizeof(Line) + 1) {
    if (loaded.overlapsCopies())
      onDevice.emplace(loaded.model, bytes);
  }

  char *getHostData() { return reinterpret_cast<char *>(lines.data()); }

  weft_tensor describe(weft_type type, const Extents &shape) {
    return {sizeof(weft_tensor),
            type,
            onDevice ? WEFT_MEMORY_DEVICE : WEFT_MEMORY_HOST,
            {shape.size(), shape.data()},
            onDevice ? weft_buffer_data(onDevice->get()) : getHostData()};
  }

  std::vector<Line> lines;
  std::optional<Buffer<uint8_t>> onDevice;
};

class BundleRunner : public Runner {
public:
  BundleRunner(const LoadedModel &loaded, size_t threads)
      : layout(loaded.layout), inputs(stage(loaded, layout.inputs, &Layout::Variant::inputs)),
        outputs(stage(loaded, layout.outputs, &Layout::Variant::outputs)),
        context(loaded.model, {threads}) {}

  void copyIn(Batch batch) override {
    const Layout::Variant &variant = layout.getVariant(batch);
    for (size_t port = 0; Staging &staging : inputs) {
      layout.gather(batch, port, staging.getHostData());
      if (staging.onDevice)
        checkRun(weft_buffer_write(staging.onDevice->get(), 0, staging.getHostData(),
                                   countBytes(layout.inputs[port].type, variant.inputs[port])));
      ++port;
    }
    if (bound == &variant)
      return;
    bound = nullptr;
    bind(weft_bind_input, layout.inputs, variant.inputs, inputs);
    bind(weft_bind_output, layout.outputs, variant.outputs, outputs);
    bound = &variant;
  }

  void compute(Batch) override { checkRun(weft_run(context.get())); }

  void copyOut(Batch batch) override {
    for (size_t port = 0; port < outputs.size(); ++port) {
      auto wants = [&](const Request *request) {
        return std::ranges::count(request->outputs, port, &Output::port) > 0;
      };
      if (std::ranges::none_of(batch, wants))
        continue;
      Staging &staging = outputs[port];
      size_t rowBytes = countBytes(layout.outputs[port].type, bound->outputs[port]) / bound->rows;
      if (staging.onDevice)
        checkRun(weft_buffer_read(staging.onDevice->get(), 0, staging.getHostData(),
                                  rowBytes * countRows(batch)));
      layout.scatter(batch, port, staging.getHostData());
    }
  }

private:
  static std::vector<Staging> stage(const LoadedModel &loaded,
                                    const std::vector<Layout::Port> &ports,
                                    std::vector<Extents> Layout::Variant::*shapes) {
    std::vector<Staging> staged;
    for (const Layout::Port &port : ports) {
      size_t mostBytes = 0;
      for (const Layout::Bucket &bucket : loaded.layout.buckets)
        mostBytes = std::max(
            mostBytes, countBytes(port.type, (bucket.variants.back().*shapes)[staged.size()]));
      staged.emplace_back(loaded, mostBytes);
    }
    return staged;
  }

  void bind(decltype(weft_bind_input) &function, const std::vector<Layout::Port> &ports,
            const std::vector<Extents> &shapes, std::vector<Staging> &staged) {
    for (size_t port = 0; port < ports.size(); ++port) {
      weft_tensor tensor = staged[port].describe(ports[port].type, shapes[port]);
      checkRun(function(context.get(), ports[port].name.c_str(), &tensor));
    }
  }

  const Layout &layout;
  std::vector<Staging> inputs, outputs;
  Context context;
  const Layout::Variant *bound = nullptr;
};

class SimulatedRunner final : public BundleRunner {
public:
  explicit SimulatedRunner(const LoadedModel &loaded)
      : BundleRunner(loaded, /*threads=*/1), latency(loaded.device.latency) {}

  void compute(Batch batch) override {
    double endMs = getNowMs() + latency.perRowMs * countRows(batch) + latency.perBatchMs;
    BundleRunner::compute(batch);
    std::this_thread::sleep_until(toTimePoint(endMs));
  }

private:
  Device::SimulatedLatency latency;
};

Model load(const Bundle &bundle, const Device &device) {
  try {
    return Model(bundle, {.device = device.getRuntimeName()});
  } catch (const Error &error) {
    throw Failure(error.status() == WEFT_ERROR_NO_VARIANT ? Cause::NotFound : Cause::Unavailable,
                  error.what());
  }
}

} // namespace

LoadedModel::LoadedModel(const Bundle &bundle, const Layout &layout, Device given)
    : layout(layout), device(std::move(given)), model(load(bundle, device)) {
  std::span loaded(model.info().variants, model.info().variant_count);
  for (const Layout::Bucket &bucket : layout.buckets)
    for (const Layout::Variant &wanted : bucket.variants) {
      auto isWanted = [&](const weft_variant_info *variant) {
        return std::ranges::equal(wanted.inputs,
                                  std::span(variant->input_shapes, wanted.inputs.size()),
                                  [](Shape one, Shape other) { return one == other; });
      };
      if (std::ranges::none_of(loaded, isWanted))
        fail<Cause::NotFound>("the variant for {} does not fit {}; add the target portable",
                              formatShape(wanted.inputs.at(0)), device.name);
    }
}

bool LoadedModel::overlapsCopies() const {
  const weft_model_info &info = model.info();
  return device.kind != Device::Kind::Cpu &&
         info.pinned_weight_bytes + info.pinned_context_bytes == 0;
}

std::unique_ptr<Runner> LoadedModel::createRunner(size_t threads) const {
  if (device.kind == Device::Kind::Simulated)
    return std::make_unique<SimulatedRunner>(*this);
  return std::make_unique<BundleRunner>(*this, threads);
}

} // namespace weft::serving
