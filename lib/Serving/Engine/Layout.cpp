#include "lib/Serving/Engine/Layout.h"

#include "lib/Serving/Support/Text.h"

#include <cstring>

namespace weft::serving {
namespace {

using Axes = std::span<const int64_t>;

//===- Reading a bundle -----------------------------------------------------------------------===//

Extents toExtents(weft_shape shape) { return {shape.extents, shape.extents + shape.rank}; }

std::vector<Layout::Port> readPorts(const weft_bundle_info &bundle,
                                    std::span<const weft_port_info *const> infos) {
  std::span padded(bundle.padded_dims, bundle.padded_dim_count);
  std::vector<Layout::Port> ports;
  for (const weft_port_info *info : infos) {
    ports.push_back({info->name, info->type, toExtents(info->shape), {}, info->pad_bits});
    for (std::string_view dim : std::span(info->dim_names, info->shape.rank))
      ports.back().paddedDims.emplace_back(std::ranges::count(padded, dim) ? dim : "");
  }
  return ports;
}

/// One for each set of shapes, whatever the targets.
std::vector<Layout::Variant> readVariants(const weft_bundle_info &bundle) {
  std::vector<Layout::Variant> variants;
  for (const weft_variant_info *info : std::span(bundle.variants, bundle.variant_count)) {
    Layout::Variant variant{.rows = 1};
    for (weft_shape shape : std::span(info->input_shapes, bundle.input_count))
      variant.inputs.push_back(toExtents(shape));
    for (weft_shape shape : std::span(info->output_shapes, bundle.output_count))
      variant.outputs.push_back(toExtents(shape));
    if (!std::ranges::count(variants, variant.inputs, &Layout::Variant::inputs))
      variants.push_back(std::move(variant));
  }
  return variants;
}

std::vector<Extents> dropAxes(std::vector<Extents> shapes, size_t count) {
  for (Extents &shape : shapes)
    shape.erase(shape.begin(), shape.begin() + count);
  return shapes;
}

/// Why the first axis cannot be a batch, or "".
std::string findObstacle(const weft_bundle_info &bundle,
                         std::span<const Layout::Variant> variants) {
  if (bundle.input_count == 0 || bundle.inputs[0]->shape.rank == 0)
    return "the model's first input has no axis";
  std::string_view dim = bundle.inputs[0]->dim_names[0];
  for (const Layout::Variant &variant : variants) {
    int64_t rows = variant.inputs[0][0];
    for (size_t port = 0; port < bundle.input_count + bundle.output_count; ++port) {
      size_t output = port - bundle.input_count;
      bool isInput = port < bundle.input_count;
      const weft_port_info &info = isInput ? *bundle.inputs[port] : *bundle.outputs[output];
      const Extents &shape = isInput ? variant.inputs[port] : variant.outputs[output];
      if (shape.empty() || shape[0] != rows || rows == 0)
        return std::format("'{}' is {} for a batch of {}", info.name, formatShape(shape), rows);
      if (!dim.empty() && std::count(info.dim_names + 1, info.dim_names + shape.size(), dim))
        return std::format("'{}' has the size '{}' on a later axis too", info.name, dim);
    }
  }
  for (const Layout::Variant &one : variants)
    for (const Layout::Variant &other : variants)
      if (dropAxes(one.inputs, 1) == dropAxes(other.inputs, 1) &&
          dropAxes(one.outputs, 1) != dropAxes(other.outputs, 1))
        return "the shape of an output's rows changes with the batch";
  return "";
}

//===- Copying --------------------------------------------------------------------------------===//

/// Calls `copy(offset in the whole, offset in the corner, bytes)` for each run of bytes of the
/// leading `corner` of an array of the shape `whole`.
void forEachRun(weft_type type, Axes whole, Axes corner, const auto &copy, size_t inWhole = 0,
                size_t inCorner = 0) {
  if (corner.empty() || std::ranges::equal(whole.subspan(1), corner.subspan(1)))
    return copy(inWhole, inCorner, countBytes(type, corner));
  size_t wholeStride = countBytes(type, whole.subspan(1));
  size_t cornerStride = countBytes(type, corner.subspan(1));
  for (int64_t index = 0; index < corner[0]; ++index)
    forEachRun(type, whole.subspan(1), corner.subspan(1), copy, inWhole + index * wholeStride,
               inCorner + index * cornerStride);
}

/// Repeats the first `period` bytes until there are `bytes`.
void repeat(char *data, size_t period, size_t bytes) {
  for (size_t filled = period; filled < bytes; filled *= 2)
    std::memcpy(data + filled, data, std::min(filled, bytes - filled));
}

size_t findPort(const std::vector<Layout::Port> &ports, std::string_view side,
                const std::string &name) {
  auto port = std::ranges::find(ports, name, &Layout::Port::name);
  if (port == ports.end())
    fail("the model has no {} '{:.200}'; it has '{}'", side, name,
         join(ports, "', '", &Layout::Port::name));
  return port - ports.begin();
}

} // namespace

bool namesBatch(std::string_view dimName) {
  return !std::ranges::search(dimName, std::string_view("batch"), {}, [](unsigned char c) {
            return std::tolower(c);
          }).empty();
}

Layout::Layout(const weft_bundle_info &bundle, std::optional<int> wanted)
    : inputs(readPorts(bundle, {bundle.inputs, bundle.input_count})),
      outputs(readPorts(bundle, {bundle.outputs, bundle.output_count})) {
  std::vector<Variant> variants = readVariants(bundle);
  std::string obstacle = findObstacle(bundle, variants);
  if (wanted > 0 && !obstacle.empty())
    fail("requests cannot be batched along the first axis, since {}; set max_batch_size to 0",
         obstacle);
  auto leadsWithBatch = [](const weft_port_info *port) { return namesBatch(port->dim_names[0]); };
  if (wanted ? *wanted > 0
             : obstacle.empty() && std::ranges::all_of(std::span(bundle.inputs, bundle.input_count),
                                                       leadsWithBatch)) {
    for (Variant &variant : variants) {
      variant.rows = static_cast<int>(variant.inputs[0][0]);
      maxBatch = std::max(maxBatch, variant.rows);
    }
    maxBatch = std::min(maxBatch, wanted.value_or(maxBatch));
    for (auto *ports : {&inputs, &outputs})
      for (Port &port : *ports) {
        port.shape[0] = -1;
        port.paddedDims[0].clear();
      }
  }
  formBuckets(std::move(variants));
}

void Layout::formBuckets(std::vector<Variant> variants) {
  std::ranges::stable_sort(variants, {}, [&](const Variant &variant) {
    size_t bytes = 0;
    for (size_t port = 0; port < inputs.size(); ++port)
      bytes += countBytes(inputs[port].type, variant.inputs[port]);
    return std::pair(bytes / variant.rows, variant.rows);
  });
  int limit = std::max(maxBatch, 1);
  for (Variant &variant : variants) {
    std::vector<Extents> rowShapes = dropAxes(variant.inputs, getFirstRowAxis());
    auto bucket = std::ranges::find(buckets, rowShapes, &Bucket::rowShapes);
    if (bucket == buckets.end())
      bucket = buckets.insert(bucket, {rowShapes});
    else if (bucket->maxBatch == limit)
      continue;
    bucket->maxBatch = std::min(variant.rows, limit);
    bucket->variants.push_back(std::move(variant));
  }
}

//===- Admitting a request --------------------------------------------------------------------===//

void Layout::admit(Request &request) const {
  orderInputs(request);
  if (maxBatch > 0) {
    const Tensor &first = request.inputs[0];
    for (const Tensor &input : request.inputs)
      if (input.shape[0] != first.shape[0])
        fail("input '{}' has a batch of {}, and '{}' one of {}; make them agree", first.name,
             first.shape[0], input.name, input.shape[0]);
    if (first.shape[0] < 1 || first.shape[0] > maxBatch)
      fail("the request has a batch of {}, and the model takes 1 to {}", first.shape[0], maxBatch);
    request.rows = static_cast<int>(first.shape[0]);
  }
  auto bucket = std::ranges::find_if(buckets, [&](const Bucket &b) { return takes(b, request); });
  if (bucket == buckets.end())
    refuseShapes(request);
  request.bucket = bucket - buckets.begin();
  for (const Port &port : inputs)
    for (const std::string &dim : port.paddedDims)
      if (!dim.empty())
        getPaddedSize(request, dim);
  shapeOutputs(request);
}

void Layout::orderInputs(Request &request) const {
  std::vector<Tensor> ordered(inputs.size());
  for (Tensor &input : request.inputs) {
    size_t index = findPort(inputs, "input", input.name);
    const Port &port = inputs[index];
    if (ordered[index].type == port.type)
      fail("input '{}' is given twice", port.name);
    if (input.type != port.type)
      fail("input '{}' must be {}, not {}", port.name, getDatatype(port.type),
           getDatatype(input.type));
    if (input.shape.size() != port.shape.size())
      fail("input '{}' must have the shape {}, not {}", port.name, formatShape(port.shape),
           formatShape(input.shape));
    size_t bytes = countBytes(input.type, input.shape), width = weft_type_bytes(input.type);
    if (input.bytes.size() != bytes)
      fail("input '{}' of shape {} needs {} elements ({} bytes), and has {:g} ({} bytes)",
           port.name, formatShape(input.shape), bytes / width, bytes,
           1.0 * input.bytes.size() / width, input.bytes.size());
    if (input.type == WEFT_TYPE_BOOL)
      std::ranges::replace_if(input.bytes, [](char byte) { return byte != 0; }, 1);
    ordered[index] = std::move(input);
  }
  for (size_t port = 0; port < inputs.size(); ++port)
    if (ordered[port].type != inputs[port].type)
      fail("the request lacks input '{}'", inputs[port].name);
  request.inputs = std::move(ordered);
}

bool Layout::takes(const Bucket &bucket, const Request &request) const {
  for (size_t port = 0; port < inputs.size(); ++port)
    for (size_t axis = getFirstRowAxis(); axis < inputs[port].shape.size(); ++axis) {
      int64_t extent = request.inputs[port].shape[axis];
      int64_t most = bucket.variants[0].inputs[port][axis];
      bool isPadded = !inputs[port].paddedDims[axis].empty() && 0 < extent && extent < most;
      if (extent != most && !isPadded)
        return false;
    }
  return request.rows <= bucket.maxBatch;
}

void Layout::refuseShapes(const Request &request) const {
  auto formatBucket = [&](const Bucket &bucket) {
    std::vector<std::string> shapes;
    for (size_t port = 0; port < inputs.size(); ++port) {
      std::vector<std::string> axes;
      for (int64_t most : bucket.variants[0].inputs[port]) {
        bool isBatch = axes.size() < getFirstRowAxis();
        bool isRange = isBatch || !inputs[port].paddedDims[axes.size()].empty();
        axes.push_back(std::format("{}{}", isRange ? "1.." : "", isBatch ? bucket.maxBatch : most));
      }
      shapes.push_back("[" + join(axes) + "]");
    }
    return join(shapes, " ");
  };
  auto formatInput = [](const Tensor &input) {
    return std::format("'{}' {}", input.name, formatShape(input.shape));
  };
  fail("the model is not compiled for {}; it takes {}", join(request.inputs, ", ", formatInput),
       join(buckets, " or ", formatBucket));
}

int64_t Layout::getPaddedSize(const Request &request, std::string_view dim) const {
  int64_t size = 0;
  for (size_t port = 0; port < inputs.size(); ++port)
    for (size_t axis = 0; int64_t extent : request.inputs[port].shape) {
      if (inputs[port].paddedDims[axis++] != dim)
        continue;
      if (size != 0 && extent != size)
        fail("the size '{}' is {} in input '{}', and {} before it; make them agree", dim, extent,
             inputs[port].name, size);
      size = extent;
    }
  return size;
}

void Layout::shapeOutputs(Request &request) const {
  if (request.outputs.empty())
    for (const Port &port : outputs)
      request.outputs.push_back({{.name = port.name}, request.wantsBinary});
  std::vector<bool> isWanted(outputs.size());
  for (Output &output : request.outputs) {
    output.port = findPort(outputs, "output", output.name);
    if (isWanted[output.port])
      fail("output '{}' is asked for twice", output.name);
    isWanted[output.port] = true;
    const Port &port = outputs[output.port];
    output.type = port.type;
    output.shape = buckets[request.bucket].variants[0].outputs[output.port];
    if (maxBatch > 0)
      output.shape[0] = request.rows;
    for (size_t axis = 0; axis < output.shape.size(); ++axis)
      if (!port.paddedDims[axis].empty())
        output.shape[axis] = getPaddedSize(request, port.paddedDims[axis]);
  }
}

//===- Batches --------------------------------------------------------------------------------===//

const Layout::Variant &Layout::getVariant(Batch batch) const {
  return *std::ranges::lower_bound(buckets[batch[0]->bucket].variants, countRows(batch), {},
                                   &Variant::rows);
}

void Layout::gather(Batch batch, size_t port, char *to) const {
  const Variant &variant = getVariant(batch);
  weft_type type = inputs[port].type;
  size_t allBytes = countBytes(type, variant.inputs[port]), rowBytes = allBytes / variant.rows;
  char *next = to;
  for (const Request *request : batch) {
    const Tensor &input = request->inputs[port];
    size_t bytes = request->rows * rowBytes;
    if (input.bytes.size() < bytes) {
      std::memcpy(next, &inputs[port].padBits, weft_type_bytes(type));
      repeat(next, weft_type_bytes(type), bytes);
    }
    forEachRun(type, variant.inputs[port], input.shape, [&](size_t whole, size_t own, size_t run) {
      std::memcpy(next + whole, input.bytes.data() + own, run);
    });
    next += bytes;
  }
  // A real row is valid for any model, where zeros or an earlier batch's rows might not be.
  repeat(next - rowBytes, rowBytes, to + allBytes - next + rowBytes);
}

void Layout::scatter(Batch batch, size_t port, const char *from) const {
  const Variant &variant = getVariant(batch);
  weft_type type = outputs[port].type;
  size_t rowBytes = countBytes(type, variant.outputs[port]) / variant.rows;
  for (Request *request : batch) {
    auto output = std::ranges::find(request->outputs, port, &Output::port);
    if (output != request->outputs.end()) {
      output->bytes.clear();
      output->bytes.reserve(countBytes(type, output->shape));
      forEachRun(type, variant.outputs[port], output->shape, [&](size_t whole, size_t, size_t run) {
        output->bytes.append(from + whole, run);
      });
    }
    from += request->rows * rowBytes;
  }
}

} // namespace weft::serving
